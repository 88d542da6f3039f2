"""Records to documents. They may come from JSON, from a table's rows or from `datasets`."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ner.data.characters import to_documents
from ner.data.document import Document, Relation, Sentence, Span
from ner.data.exports import LINKS, SPAN_KEYS, TEXT_KEYS, UNUSABLE, flatten_export, is_mark, parse_mark, to_marked
from ner.data.layout import ALL_OUTSIDE, tag_evidence
from ner.data.source import Corpus, option
from ner.data.tagged import Tagged, to_sentences
from ner.messages import counted

Row = tuple[int, dict[str, Any]]  # a record and its line
WORD_KEYS = ("tokens", "words", "tokenized_text", "token", "word", "sentence", "text")
TAG_KEYS = ("ner_tags", "tags", "labels", "ner", "label", "tag", "ner_labels", "bio", "bio_tags", "iob", "entities")
PREDICTED = re.compile(r"(?<![a-z])pred(?:s|icted|ictions?)?(?![a-z])", re.IGNORECASE)


def read_records(
    records: Sequence[tuple[int, Any]], corpus: Corpus, content: str | None = None, labels: str | None = None
) -> list[Document]:
    """`content` and `labels` are the keys of the words or text and of the tags or spans, if the caller knows them."""
    rows = [(line, flat) for line, record in records for flat in flatten_export(record, line, corpus)]
    if not rows:
        return []
    source = corpus.source
    keys = list(dict.fromkeys(key for _, record in rows for key in record))
    listed = ", ".join(str(key) for key in keys if key not in (UNUSABLE, LINKS))
    known_labels = labels if content else source.tag_column
    content = content or source.word_column or source.text_column
    for given in (content, known_labels):
        if given and _match(given, keys) is None:
            raise corpus.error(rows[0][0], f"there is no key or column {given!r}; found {listed}")
    if "sentences" in keys and isinstance(_first_item(rows, "sentences"), list) and not content:
        corpus.how["records"] = "sentences with inclusive word spans (SciERC)"
        return [_abstract(record, line, corpus) for line, record in rows]

    word_keys = _present([content] if content else WORD_KEYS, keys)
    words = next((key for key in word_keys if isinstance(_first_item(rows, key), str | int | float)), None)
    tags, spans = _find_labels(rows, keys, known_labels, corpus)
    texts = _present([content] if content else TEXT_KEYS, keys)
    text = next((key for key in texts if any(isinstance(record.get(key), str) for _, record in rows)), None)
    if text and not words and tags and not spans:  # a sentence and its tags, a tag a word or a character
        by_character = all(len(str(record.get(text))) == len(record.get(tags) or ()) for _, record in rows)
        divide: Any = list if by_character else str.split
        split = [(line, record | {text: divide(str(record.get(text) or ""))}) for line, record in rows]
        if corpus.labelled or all(len(record[text]) == len(record.get(tags) or ()) for _, record in split):
            rows, words = split, text
    if not (words or text):
        remedy = f"name one with {option('text_column')} or {option('word_column')}"
        raise corpus.error(rows[0][0], f"found no text and no list of words among {listed}; {remedy}")
    if not (tags or spans) and corpus.labelled:
        remedy = f"name their key with {option('tag_column')}"
        raise corpus.no_labels(rows[0][0], f"no tags and no spans among {listed}; {remedy}")

    corpus.label_column = tags if words and tags else spans
    if words and tags:
        corpus.how["records"] = f"words in {words!r}, tags in {tags!r}"
        return _words_with_tags(rows, words, tags, corpus)
    if words and not (text and _counts_characters(rows, text, words, spans, corpus)):
        corpus.how["records"] = f"words in {words!r}" + (f", word spans in {spans!r}" if spans else "")
        return _words_with_spans(rows, words, spans, corpus)
    assert text
    corpus.how["records"] = f"text in {text!r}" + (f", character spans in {spans!r}" if spans else "")
    return to_documents([to_marked(record, text, spans, line, corpus) for line, record in rows], corpus)


def _match(name: str, keys: list[str]) -> str | None:
    return name if name in keys else next((key for key in keys if key.strip().lower() == name.lower()), None)


def _first_item(rows: list[Row], key: str) -> Any:
    """Of the first list under the key that has one. If all are empty, an empty tuple; with no lists, None."""
    values = [record[key] for _, record in rows if isinstance(record.get(key), list)]
    return next((value[0] for value in values if value), () if values else None)


def _present(names: Sequence[str], keys: list[str]) -> list[str]:
    return [key for name in names if (key := _match(name, keys))]


def _find_labels(rows: list[Row], keys: list[str], given: str | None, corpus: Corpus) -> tuple[str | None, str | None]:
    """The keys of tags and of spans. Where labels are optional, a list that holds neither is just another field."""
    predicted = [key for key in keys if PREDICTED.search(key)]
    tag_keys, span_keys = (
        _present([given] if given else [*usual, *predicted], keys) for usual in (TAG_KEYS, SPAN_KEYS)
    )
    first = {key: _first_item(rows, key) for key in (*tag_keys, *span_keys)}
    lists = {key: [record[key] for _, record in rows[:2000] if isinstance(record.get(key), list)] for key in first}
    evidence = {key: tag_evidence(Counter(str(tag) for tags in lists[key] for tag in tags)) for key in tag_keys}
    tags = [key for key in tag_keys if isinstance(first[key], str | int)]
    tags.sort(
        key=lambda key: (key in predicted, not evidence[key] and isinstance(first[key], str))
    )  # parts of speech last
    spans = [
        key for key in span_keys if isinstance(first[key], list | dict) and (corpus.labelled or is_mark(first[key]))
    ]
    empty = [key for key in span_keys if first[key] == ()]
    corpus.label_columns = [key for key in keys if key in (*spans, *empty) or (key in tags and evidence[key])]
    rivals = [key for key in (*tags, *spans) if key in spans or evidence[key] >= ALL_OUTSIDE]
    if len(rivals) > 1:
        corpus.how["ambiguity"] = (
            f"{' and '.join(map(repr, rivals))} hold labels; took the first; see {option('tag_column')}"
        )
    return next(iter(tags), None), next(iter(spans + ([] if tags else empty)), None)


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
            raise corpus.error(
                line, f"{counted(len(these), 'word')} but {counted(len(their), 'tag')}; give each word one tag"
            )
        if record.get("relations"):
            corpus.remark("relations beside tags, not read; give the entities as a list of spans", line)
        names = ["" if tag is None else str(tag).strip() for tag in their]
        tagged.append(Tagged(_words(these, line, corpus), names, [line] * len(these)))
    return [
        Document([sentence], fields=_others(record, words, tags), line=line)
        for (line, record), sentence in zip(rows, to_sentences(tagged, corpus), strict=True)
    ]


def _counts_characters(rows: list[Row], text: str, words: str, spans: str | None, corpus: Corpus) -> bool:
    """For records with a text and its words: whether spans pass the number of words, or all fit the text."""
    marks = [
        (record, parse_mark(item, line, corpus)) for line, record in rows for item in record.get(spans or "") or []
    ]

    def at_boundary(record: dict[str, Any], place: int) -> bool:
        return place == 0 or not re.fullmatch(r"\w\w", str(record.get(text))[place - 1 : place + 1])

    fits = all(at_boundary(record, mark.start) and at_boundary(record, mark.end) for record, mark in marks)
    return fits or any(mark.end > len(record.get(words) or []) for record, mark in marks)


def _word_span(start: int, end: int, label: str, length: int, line: int, corpus: Corpus) -> Span:
    if not 0 <= start < end <= length:
        remedy = f"mend it, or say how positions count with {option('offsets')}"
        raise corpus.error(
            line, f"a span of {label} does not lie within its sentence of {counted(length, 'word')}; {remedy}"
        )
    return Span(start, end, label)


def _words_with_spans(rows: list[Row], words: str, key: str | None, corpus: Corpus) -> list[Document]:
    """SpERT's records, and their like. Ends are inclusive in GLiNER's, and if a span starts where it ends."""
    marks = [[parse_mark(item, line, corpus) for item in record.get(key or "") or []] for line, record in rows]
    inclusive = words == "tokenized_text" or any(mark.start == mark.end for some in marks for mark in some)
    convention = corpus.source.offsets or ("0-inclusive" if inclusive else "0-exclusive")
    shift, widen = -(convention[0] == "1"), convention.endswith("inclusive")
    corpus.how["offsets"] = f"{convention}, in words"
    documents = []
    for (line, record), some in zip(rows, marks, strict=True):
        these = _words(_list(record, words, line, corpus), line, corpus)
        spans = [_word_span(a + shift, b + shift + widen, label, len(these), line, corpus) for a, b, label, _ in some]
        relations = [_indexed_relation(item, spans, line, corpus) for item in record.get("relations") or []]
        sentence = Sentence(these, sorted(spans), relations=relations, line=line)
        fields = _others(record, words, key, "relations")
        documents.append(Document([sentence], fields=fields, line=line, linked="relations" in record))
    return documents


def _indexed_relation(item: Any, spans: list[Span], line: int, corpus: Corpus) -> Relation:
    match item:
        case {"head": int(head), "tail": int(tail), **rest} if 0 <= min(head, tail) <= max(head, tail) < len(spans):
            if label := rest.get("type") or rest.get("label"):
                return Relation(spans[head], spans[tail], str(label).strip())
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
