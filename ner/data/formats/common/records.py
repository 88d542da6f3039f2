"""Turn records into documents, whether they hold words with tags, or words or a text with spans."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ner.data.formats.common.docred import read_articles
from ner.data.formats.common.evidence import PADDING, tag_evidence
from ner.data.formats.common.exports import NOT_ANNOTATED
from ner.data.formats.common.keys import SAMPLE, Keys
from ner.data.formats.common.names import PREDICTED, SPAN_KEYS, TEXT_KEYS, WORD_KEYS
from ner.data.formats.common.offsets import AS_GIVEN, SHIFTS, RawSpan, concepts_of, read_raw_texts
from ner.data.formats.common.spans import (
    Record,
    items_under,
    parse_item,
    parse_relations,
    parts_of,
    to_raw_text,
    whole_number,
)
from ner.data.formats.common.strings import is_string, read_strings
from ner.data.formats.common.tagged import TaggedSentence, read_tagged
from ner.data.source import Corpus, flag, option
from ner.messages import counted
from ner.text.document import Document, Group, Mention, Relation, Sentence, Span

AS_STRINGS = 'give the entities of each text together, as in {"PER": ["Ada"], "LOC": ["Oslo"]}'
LINK = re.compile(r"(?:[\w-]+://|/data/)\S+")  # the second is a file on Label Studio's own server


def read_records(
    records: list[Record], corpus: Corpus, content_key: str | None = None, label_key: str | None = None
) -> list[Document]:
    """Read records that all have the same shape. A table gives the keys of its content and its labels."""
    if not records:
        return []
    source = corpus.source
    if content_key is None:
        content_key = source.word_column or source.text_column
        label_key = source.tag_column
    keys = Keys(records, corpus)
    content_key = keys.require(content_key)
    label_key = keys.require(label_key)
    if not content_key and {"sents", "vertexSet"} <= set(keys.names):
        return read_articles(records, corpus)
    if not content_key and "sentences" in keys.names and isinstance(keys.first_item("sentences"), list):
        corpus.how["records"] = "sentences with inclusive word spans (SciERC)"
        return [document for record in records if (document := read_abstract(record, corpus))]

    word_keys = [content_key] if content_key else keys.among(WORD_KEYS)
    text_keys = [content_key] if content_key else keys.among(TEXT_KEYS)
    words = next((key for key in word_keys if isinstance(keys.first_item(key), str | int | float)), None)
    text = next((key for key in text_keys if next(keys.strings(key), None) is not None), None)
    is_text_guessed = corpus.labelled and not (content_key or words or text)
    if is_text_guessed:
        text = keys.find_longest_text()
    labels = corpus.label_column = keys.find_labels(label_key, text, has_words=bool(words))
    tags = labels if labels and isinstance(keys.first_item(labels), str | int) else None
    spans = None if tags else labels
    if is_text_guessed and not spans:  # only spans can bear the guess out
        text = None
    if not (words or text):
        place = f"under {content_key!r}" if content_key else f"among {keys.listed}"
        remedy = f"name {'another' if content_key else 'a'} key with {option('text_column')} or {option('word_column')}"
        raise corpus.no_labels(records[0].line, f"no text and no list of words {place}; {remedy}")
    if labels:
        prepare_labels(keys, labels, text)
    elif corpus.labelled and label_key:
        found = f'no list under {label_key!r}; write one such as ["B-PER", "O"] or [[0, 3, "PER"]]'
        raise corpus.no_labels(records[0].line, found)
    elif corpus.labelled:
        remedy = f"name their key or column with {option('tag_column')}, or {AS_STRINGS}"
        raise corpus.no_labels(records[0].line, f"no tags and no spans among {keys.listed}; {remedy}")
    corpus.settle(tag_column=labels)

    if text and tags and not words and split_to_match_tags(records, text, tags, corpus):
        words = text
    if words and tags:
        corpus.settle(word_column=words)
        corpus.how["records"] = f"words in {words!r}, tags in {tags!r}"
        return read_words_with_tags(records, words, tags, corpus)
    if text and spans and corpus.labelled and are_strings(keys, spans):
        corpus.settle(text_column=text)
        corpus.how["records"] = f"text in {text!r}, entities as strings in {spans!r}"
        return read_strings(list(with_texts(records, text, spans, corpus)), text, spans, corpus)
    if text and (not words or spans_count_characters(records, text, words, spans, corpus)):
        corpus.settle(text_column=text)
        corpus.how["records"] = f"text in {text!r}" + (f", character spans in {spans!r}" if spans else "")
        is_doccano = "Comments" in keys.names or (spans == "label" and isinstance(keys.first_item(spans), list))
        texts = [to_raw_text(record, text, spans, corpus) for record in with_texts(records, text, spans, corpus)]
        return read_raw_texts(texts, corpus, likelier_unit="utf-16" if is_doccano else AS_GIVEN)
    assert words
    corpus.settle(word_column=words)
    corpus.how["records"] = f"words in {words!r}" + (f", word spans in {spans!r}" if spans else "")
    return read_words_with_spans(records, words, spans, corpus)


def prepare_labels(keys: Keys, label_key: str, text_key: str | None) -> None:
    """Make each record's labels a plain list, with any types under "label", and tell of each record that has none."""
    corpus = keys.corpus
    type_key = keys.find_type_key(label_key, text_key)
    if type_key:
        corpus.settle(type_key=type_key)
        corpus.how["types"] = f"in {type_key!r}"
    # Beside a model's guesses, and among Argilla's responses, labels that are missing are still to be made.
    awaits_a_person = label_key.endswith("responses") or any(map(PREDICTED.search, set(keys.names) - {label_key}))
    awaits_a_person |= "gold_" in label_key and len(corpus.label_columns) > 1
    for record in keys.records:
        items = keys.list_in(record, label_key)
        if type_key and isinstance(items, list):
            items = [item | {"label": item.get(type_key)} if isinstance(item, dict) else item for item in items]
        if items is not None:
            record.values[label_key] = items
        elif corpus.labelled and awaits_a_person:
            record.add_fault(NOT_ANNOTATED)
        elif corpus.labelled and label_key not in record.values and not record.fault:
            elsewhere = [key for key in SPAN_KEYS if isinstance(record.values.get(key), list) and record.values[key]]
            if elsewhere:
                record.add_fault(f"this record has {elsewhere[0]!r} where the others have {label_key!r}; rename it")
            else:
                corpus.remark(f"record without {label_key!r}, read as having no entities", record.line)


def are_strings(keys: Keys, span_key: str) -> bool:
    """Say whether a file's entities have no offsets. Where only some lack them, those are faults."""
    has_offsets = any(parts_of(item)[0] is not None for item, _ in keys.items(span_key))
    return not has_offsets and any(is_string(item) for item, _ in keys.items(span_key))


def split_to_match_tags(records: list[Record], text: str, tags: str, corpus: Corpus) -> bool:
    """Split each text into words in place, where it has a tag for each word or for each character."""
    texts = [str(record.values.get(text) or "") for record in records]
    counts = [len(some) if isinstance(some := record.values.get(tags), list) else 0 for record in records]
    by_character = sum(len(whole) == count for whole, count in zip(texts, counts, strict=True))
    by_word = sum(len(whole.split()) == count for whole, count in zip(texts, counts, strict=True))
    if not corpus.labelled and max(by_character, by_word) < len(records):
        return False  # the list is of something else, such as topics
    if not tag_evidence(Keys(records, corpus).tag_counts(tags)) and 2 * max(by_character, by_word) < len(records):
        raise corpus.no_labels(records[0].line, f"neither tags nor types under {tags!r}; {AS_STRINGS}")
    for record, whole in zip(records, texts, strict=True):
        record.values[text] = list(whole) if by_character > by_word else whole.split()
    return True


def words_of(values: Any, line: int, corpus: Corpus) -> list[str] | None:
    """Return a list of words as strings, or None for a row that is skipped."""
    if not isinstance(values, list) or not all(isinstance(value, str | int | float) for value in values):
        corpus.skip_row(line, f"words should be a list of strings, not {str(values)[:60]!r}")
        return None
    return list(map(str, values))


def read_words_with_tags(records: list[Record], word_key: str, tag_key: str, corpus: Corpus) -> list[Document]:
    tagged = []
    fields = []
    for record in records:
        words = words_of(record.values.get(word_key), record.line, corpus)
        if words is None:
            continue
        tags = record.values.get(tag_key)
        if isinstance(tags, list) and all(PADDING.fullmatch(str(tag)) for tag in tags[len(words) :]):
            tags = tags[: len(words)]
        if not isinstance(tags, list) or len(tags) != len(words):
            given = counted(len(tags), "tag") if isinstance(tags, list) else f"no list under {tag_key!r}"
            record.add_fault(f"{counted(len(words), 'word')} but {given}; give each word one tag")
            tags = [None] * len(words)
        if record.values.get("relations"):
            corpus.remark("relations beside tags, not read; give the entities as a list of spans", record.line)
        names = ["" if tag is None else str(tag).strip() for tag in tags]
        tagged.append(TaggedSentence(words, names, [record.line] * len(words), fault=record.fault))
        fields.append((record.line, record.others(word_key, tag_key)))
    documents = read_tagged(tagged, corpus)
    for document, (line, others) in zip(documents, fields, strict=True):
        document.line = line
        document.fields = others
    return documents


def with_texts(records: list[Record], text_key: str, span_key: str | None, corpus: Corpus) -> Iterator[Record]:
    """Yield the records with their texts as strings, and skip those that have none."""
    for record in records:
        text = record.values.get(text_key)
        if text is None and not corpus.labelled and not record.values.get(span_key or ""):
            corpus.remark("record with no text", record.line)
            text = ""
        if type(text) not in (str, int, float):
            corpus.skip_row(record.line, f"this record has no text under {text_key!r}, as the others do")
        elif corpus.labelled and is_link_to_text(str(text), items_under(span_key, record)):
            problem = f"the text is only a URL, {str(text)[:80]!r}, as when Label Studio loads a task from a file"
            corpus.skip_row(record.line, f"{problem}, so that file's content must take its place")
        else:
            record.values[text_key] = str(text)
            yield record


def is_link_to_text(text: str, items: list[Any]) -> bool:
    """Say whether a text only stands for another. Label Studio's spans then do not quote it."""
    regions = (item for item in items if isinstance(item, dict) and "labels" in item)
    return bool(LINK.fullmatch(text)) and any(str(region.get("text")) not in text for region in regions)


def spans_count_characters(
    records: list[Record], text_key: str, word_key: str, span_key: str | None, corpus: Corpus
) -> bool:
    """Decide whether the spans of records that have both a text and its words count characters, or else words."""
    # For each reading, how many spans are possible, and how many of those look like the name that they should be.
    possible: Counter[str] = Counter()
    likely: Counter[str] = Counter()
    for record in records[:SAMPLE]:
        text = str(record.values.get(text_key))
        words = record.values.get(word_key)
        for item in items_under(span_key, record):
            start, end, _, mention = parts_of(item)
            start = whole_number(start)
            end = whole_number(end)
            if start is None or end is None or not isinstance(words, list):
                continue
            covered = {}
            cuts_a_word = any(re.fullmatch(r"\w\w", text[max(edge - 1, 0) : edge + 1]) for edge in (start, end) if edge)
            if end > len(words) or not cuts_a_word:
                covered["characters"] = text[start:end].split()
            if end <= len(words):
                covered["words"] = list(map(str, words[start:end]))
            for reading, parts in covered.items():
                possible[reading] += 1
                if mention:
                    likely[reading] += "".join(parts) == "".join(str(mention).split())
                else:
                    likely[reading] += bool(parts) and parts[0][:1].isupper() and parts[-1][:1].isupper()
    in_characters = (possible["characters"], likely["characters"]) >= (possible["words"], likely["words"])
    if possible["characters"] == possible["words"] > 0:
        other = flag("word_column", word_key) if in_characters else flag("text_column", text_key)
        corpus.note_choice(f"took the spans to count {'characters' if in_characters else 'words'}; if not, use {other}")
    return in_characters


def read_words_with_spans(records: list[Record], word_key: str, span_key: str | None, corpus: Corpus) -> list[Document]:
    """Read SpERT's records and their like, whose spans count words."""
    items = [items_under(span_key, record) for record in records]
    parsed = [[parse_item(item, record, corpus) for item in some] for record, some in zip(records, items, strict=True)]
    written = [[span for spans in some for span in spans] for some in parsed]

    # Ends are inclusive in GLiNER's records, and where spans start at their end. One such among many is only a fault.
    empty = sum(span.start == span.end for spans in written for span in spans)
    inclusive = word_key == "tokenized_text" or empty > 0.05 * sum(map(len, written))
    convention = corpus.source.offsets or ("0-inclusive" if inclusive else AS_GIVEN)
    corpus.settle(offsets=convention)
    corpus.how["offsets"] = f"{convention}, in words"
    to_start, to_end = SHIFTS.get(convention, (0, 0))

    documents = []
    for index, record in enumerate(records):
        words = words_of(record.values.get(word_key), record.line, corpus)
        if words is None:
            continue
        placed = place_word_spans(written[index], to_start, to_end, len(words), record)
        relations = parse_relations(record, items[index], parsed[index], corpus)
        sentence = Sentence(words, sorted(placed[span] for span in written[index] if span in placed), line=record.line)
        sentence.concepts = concepts_of(written[index], placed)
        sentence.relations = [
            Relation(placed[head], placed[tail], label)
            for head, tail, label in relations or []
            if head in placed and tail in placed
        ]
        fields = record.others(word_key, span_key, "relations")
        documents.append(Document([sentence], fields=fields, line=record.line, linked="relations" in record.values))
        if record.fault:
            corpus.ruin(documents[-1], record.fault)
    return documents


def place_word_spans(
    spans: list[RawSpan], to_start: int, to_end: int, length: int, record: Record
) -> dict[RawSpan, Span]:
    """Shift spans into a sentence of `length` words. One that does not fit is left out, and ruins the record."""
    placed = {}
    for span in spans:
        if 0 <= span.start + to_start < span.end + to_end <= length:
            placed[span] = Span(span.start + to_start, span.end + to_end, span.label)
        else:
            record.add_fault(
                f"the span {span.start}:{span.end} does not lie within its sentence of {counted(length, 'word')}"
            )
    return placed


def read_abstract(record: Record, corpus: Corpus) -> Document | None:
    """Read a record of SciERC, which counts words through the whole abstract and includes a span's end."""
    given = record.values.get("sentences")
    sentences = []
    for values in given if isinstance(given, list) else [given]:
        words = words_of(values, record.line, corpus)
        if words is None:
            return None
        sentences.append(Sentence(words, line=record.line))

    nothing: list[Any] = [[]] * len(sentences)
    entities: Any = record.values.get("ner", None if corpus.labelled else nothing)
    relations = record.values.get("relations") or nothing
    if not all(is_list_of_lists(value, len(sentences)) for value in (entities, relations)):
        record.add_fault("'ner' and 'relations' should each have one list for each sentence")
        entities = relations = nothing

    first_word = 0
    mentions: dict[tuple[int, int], Mention] = {}
    for index, (sentence, items, links) in enumerate(zip(sentences, entities, relations, strict=True)):
        written = [span for item in items for span in parse_item(item, record, corpus)]
        placed = place_word_spans(written, -first_word, 1 - first_word, len(sentence.words), record)
        sentence.spans = sorted(placed[span] for span in written if span in placed)
        by_ends = {(span.start, span.end): placed[span] for span in written if span in placed}
        mentions |= {ends: Mention(index, span) for ends, span in by_ends.items()}
        for link in links:
            match link:
                case [int(a), int(b), int(c), int(d), label, *_] if (a, b) in by_ends and (c, d) in by_ends:
                    sentence.relations.append(Relation(by_ends[a, b], by_ends[c, d], str(label)))
                case _:
                    record.add_fault("each relation should be [start, end, start, end, type], between entities")
        first_word += len(sentence.words)

    document = Document(sentences, fields=record.others("sentences", "ner", "relations"), line=record.line)
    if mentions and isinstance(clusters := record.values.get("clusters"), list):
        document.groups = [group for cluster in clusters if (group := read_cluster(cluster, mentions, record, corpus))]
    if record.fault:
        corpus.ruin(document, record.fault)
    return document


def read_cluster(cluster: Any, mentions: dict[tuple[int, int], Mention], record: Record, corpus: Corpus) -> Group:
    """Read the mentions of one entity, each as its first and last word."""
    group = set()
    for ends in cluster if isinstance(cluster, list) else [cluster]:
        match ends:
            case [int(start), int(end)] if (start, end) in mentions:
                group.add(mentions[start, end])
            case _:
                corpus.remark("member of a cluster that is not an entity, not read", record.line, str(ends)[:40])
    return tuple(sorted(group))


def is_list_of_lists(value: Any, length: int) -> bool:
    return isinstance(value, list) and len(value) == length and all(isinstance(item, list) for item in value)
