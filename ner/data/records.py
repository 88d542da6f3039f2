"""Records to documents. They may come from JSON, from a table's rows or from `datasets`."""

from collections.abc import Sequence
from typing import Any

from ner.data.characters import to_documents
from ner.data.document import Document, Relation, Sentence, Span
from ner.data.exports import SPAN_KEYS, TEXT_KEYS, flatten_export, parse_mark, to_marked
from ner.data.source import Corpus, option
from ner.data.tagged import Tagged, to_sentences

Row = tuple[int, dict[str, Any]]  # a record and its line
WORD_KEYS = ("tokens", "words", "tokenized_text", "token", "word", "sentence", "text")
TAG_KEYS = ("ner_tags", "tags", "labels", "ner", "label", "tag", "ner_labels", "bio", "bio_tags", "iob", "entities")


def read_records(
    records: Sequence[tuple[int, Any]], corpus: Corpus, content: str | None = None, labels: str | None = None
) -> list[Document]:
    """`content` and `labels` are the keys of the words or text and of the tags or spans, if the caller knows them."""
    rows = [(line, flat) for line, record in records for flat in flatten_export(record, line, corpus)]
    if not rows:
        return []
    source = corpus.source
    keys = list(dict.fromkeys(key for _, record in rows for key in record))
    known_labels = labels if content else source.tag_column
    content = content or source.word_column or source.text_column
    for given in (content, known_labels):
        if given and _match(given, keys) is None:
            raise corpus.error(rows[0][0], f"there is no key or column {given!r}; found {', '.join(keys)}")
    if "sentences" in keys and _holds(rows, "sentences", list) and not content:
        corpus.how["records"] = "sentences with inclusive word spans (SciERC)"
        return [_abstract(record, line, corpus) for line, record in rows]

    words = _find(rows, keys, content, WORD_KEYS, (str, int, float))
    tags = _find(rows, keys, known_labels, TAG_KEYS, (str, int))
    spans = _find(rows, keys, known_labels, SPAN_KEYS, (list, dict), or_empty=not tags)
    texts = (_match(name, keys) for name in ([content] if content else TEXT_KEYS))
    text = next((key for key in texts if key and any(isinstance(record.get(key), str) for _, record in rows)), None)
    if text and not words and tags and not spans:  # a sentence and its tags, each separated by spaces
        split = [(line, record | {text: str(record.get(text) or "").split()}) for line, record in rows]
        if corpus.labelled or all(len(record[text]) == len(record.get(tags) or ()) for _, record in split):
            rows, words = split, text
    if not (words or text):
        remedy = f"name one with {option('text_column')} or {option('word_column')}"
        raise corpus.error(rows[0][0], f"found no text and no list of words among {', '.join(keys)}; {remedy}")
    if not (tags or spans) and corpus.labelled:
        remedy = f"name their key with {option('tag_column')}"
        raise corpus.error(rows[0][0], f"found no tags and no spans among {', '.join(keys)}; {remedy}")

    if words and tags:
        corpus.how["records"] = f"words in {words!r}, tags in {tags!r}"
        return _words_with_tags(rows, words, tags, corpus)
    if words and not (text and _counts_characters(rows, words, spans, corpus)):
        corpus.how["records"] = f"words in {words!r}" + (f", word spans in {spans!r}" if spans else "")
        return _words_with_spans(rows, words, spans, corpus)
    assert text
    corpus.how["records"] = f"text in {text!r}" + (f", character spans in {spans!r}" if spans else "")
    return to_documents([to_marked(record, text, spans, line, corpus) for line, record in rows], corpus)


def _match(name: str, keys: list[str]) -> str | None:
    return name if name in keys else next((key for key in keys if key.strip().lower() == name.lower()), None)


def _holds(rows: list[Row], key: str, kinds: Any) -> bool | None:
    """Whether the key's lists hold items of these kinds. None if it has only empty lists."""
    values = [record[key] for _, record in rows if isinstance(record.get(key), list)]
    first = next((value[0] for value in values if value), None)
    return None if values and first is None else isinstance(first, kinds)


def _find(
    rows: list[Row], keys: list[str], given: str | None, usual: Sequence[str], kinds: Any, or_empty: bool = False
) -> str | None:
    held = {key: _holds(rows, key, kinds) for name in ([given] if given else usual) if (key := _match(name, keys))}
    empty = [key for key, holds in held.items() if holds is None and or_empty]
    return next(iter([key for key, holds in held.items() if holds] + empty), None)


def _list(record: dict[str, Any], key: str, line: int, corpus: Corpus) -> list[Any]:
    if not isinstance(record.get(key), list):
        raise corpus.error(line, f"this record has no list under {key!r}, as the others do; add it")
    return record[key]


def _words(values: list[Any], line: int, corpus: Corpus) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str | int | float) for value in values):
        raise corpus.error(line, f"words should be a list of strings, not {str(values)[:60]}")
    return list(map(str, values))


def _others(record: dict[str, Any], *used: str | None) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in used}


def _words_with_tags(rows: list[Row], words: str, tags: str, corpus: Corpus) -> list[Document]:
    tagged = []
    for line, record in rows:
        these, their = _list(record, words, line, corpus), _list(record, tags, line, corpus)
        if len(these) != len(their):
            raise corpus.error(line, f"{len(these)} words but {len(their)} tags; give each word one tag")
        names = ["" if tag is None else str(tag).strip() for tag in their]
        tagged.append(Tagged(_words(these, line, corpus), names, [line] * len(these)))
    return [
        Document([sentence], fields=_others(record, words, tags), line=line)
        for (line, record), sentence in zip(rows, to_sentences(tagged, corpus), strict=True)
    ]


def _counts_characters(rows: list[Row], words: str, spans: str | None, corpus: Corpus) -> bool:
    """For records that have both a text and its words: only character offsets can pass the number of words."""
    marked = [(line, record) for line, record in rows if spans and record.get(spans)]
    return not marked or any(
        parse_mark(item, line, corpus).end > len(record.get(words) or [])
        for line, record in marked
        for item in record[spans or ""]
    )


def _word_span(start: int, end: int, label: str, length: int, line: int, corpus: Corpus) -> Span:
    if not 0 <= start < end <= length:
        remedy = f"mend it, or say how positions count with {option('offsets')}"
        raise corpus.error(line, f"a span of {label} does not lie within its sentence of {length} words; {remedy}")
    return Span(start, end, label)


def _words_with_spans(rows: list[Row], words: str, key: str | None, corpus: Corpus) -> list[Document]:
    """SpERT's records, and their like. A span that starts where it ends shows that ends are inclusive."""
    marks = [[parse_mark(item, line, corpus) for item in record.get(key or "") or []] for line, record in rows]
    inclusive = any(mark.start == mark.end for some in marks for mark in some)
    convention = corpus.source.offsets or ("0-inclusive" if inclusive else "0-exclusive")
    shift, widen = -(convention[0] == "1"), convention.endswith("inclusive")
    corpus.how["offsets"] = f"{convention}, in words"
    documents = []
    for (line, record), some in zip(rows, marks, strict=True):
        these = _words(_list(record, words, line, corpus), line, corpus)
        spans = [_word_span(a + shift, b + shift + widen, label, len(these), line, corpus) for a, b, label, _ in some]
        relations = [_indexed_relation(item, spans, line, corpus) for item in record.get("relations") or []]
        sentence = Sentence(these, sorted(spans), relations=relations, line=line)
        documents.append(Document([sentence], fields=_others(record, words, key, "relations"), line=line))
    return documents


def _indexed_relation(item: Any, spans: list[Span], line: int, corpus: Corpus) -> Relation:
    match item:
        case {"head": int(head), "tail": int(tail), **rest} if 0 <= min(head, tail) <= max(head, tail) < len(spans):
            if label := rest.get("type") or rest.get("label"):
                return Relation(spans[head], spans[tail], str(label))
    raise corpus.error(line, f"the relation {item} needs a type, and a head and tail that index the record's entities")


def _abstract(record: dict[str, Any], line: int, corpus: Corpus) -> Document:
    """SciERC counts words across the whole abstract, and includes the end."""
    texts = [_words(words, line, corpus) for words in _list(record, "sentences", line, corpus)]
    entities = _list(record, "ner", line, corpus) if corpus.labelled or "ner" in record else [[]] * len(texts)
    links = record.get("relations") or [[]] * len(texts)
    sentences, first = [], 0
    try:
        for words, items, pairs in zip(texts, entities, links, strict=True):
            marks = [parse_mark(item, line, corpus) for item in items]
            spans = [_word_span(a - first, b - first + 1, label, len(words), line, corpus) for a, b, label, _ in marks]
            at = {(mark.start, mark.end): span for mark, span in zip(marks, spans, strict=True)}
            relations = [Relation(at[pair[0], pair[1]], at[pair[2], pair[3]], str(pair[4])) for pair in pairs]
            sentences.append(Sentence(words, sorted(spans), relations=relations, line=line))
            first += len(words)
    except (KeyError, IndexError, TypeError) as error:
        raise corpus.error(line, "each relation should be [start, end, start, end, type], between entities") from error
    except ValueError as error:
        if len(texts) == len(entities) == len(links):
            raise
        raise corpus.error(line, "'ner' and 'relations' should each have one list a sentence") from error
    return Document(sentences, fields=_others(record, "sentences", "ner", "relations"), line=line)
