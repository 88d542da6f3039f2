"""Turn records into documents: find the keys of the words or text and of the tags or spans, and read each record."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ner.data.formats.common.docred import read_articles
from ner.data.formats.common.evidence import Evidence, holds_chunks, tag_evidence
from ner.data.formats.common.names import PREDICTED, SPAN_KEYS, TAG_KEYS, TEXT_KEYS, WORD_KEYS
from ner.data.formats.common.offsets import RawSpan, read_raw_texts
from ner.data.formats.common.spans import (
    Record,
    is_span,
    items_under,
    parse_item,
    parse_relations,
    parts_of,
    to_raw_text,
    whole_number,
)
from ner.data.formats.common.tagged import TaggedSentence, read_tagged
from ner.data.source import Corpus, flag, option
from ner.messages import UserError, counted
from ner.text.document import Document, Group, Mention, Relation, Sentence, Span

SAMPLE_RECORDS = 2000  # enough to tell the keys apart
NEVER_LABELS = (*WORD_KEYS, "sents", "sentences", "relations")  # though their items may have a start, an end and a tag


class LabelKeys(NamedTuple):
    tags: str | None
    spans: str | None
    candidates: list[str]  # every key that holds labels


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
    text = next((key for key in text_keys if any(isinstance(record.values.get(key), str) for record in records)), None)
    tags, spans, candidates = keys.find_labels(label_key)
    if text and tags and not words and not spans and split_to_match_tags(records, text, tags, corpus):
        words = text
    if content_key and not corpus.labelled and all(record.values.get(content_key) is None for record in records):
        text = content_key
    if not (words or text):
        raise keys.no_content(content_key)
    if not (tags or spans) and corpus.labelled:
        raise keys.no_labels(label_key)

    corpus.label_column = tags if words and tags else spans
    if corpus.label_column and (unread := [repr(key) for key in candidates if key != corpus.label_column]):
        choice = f"took labels from {corpus.label_column!r}, and not {' and '.join(unread)}"
        corpus.note_choice(f"{choice}; choose with {option('tag_column')}")

    if words and tags:
        corpus.how["records"] = f"words in {words!r}, tags in {tags!r}"
        return read_words_with_tags(records, words, tags, corpus)
    if spans and corpus.labelled:
        check_span_key(records, spans, corpus)
    if text and (not words or spans_count_characters(records, text, words, spans, corpus)):
        corpus.how["records"] = f"text in {text!r}" + (f", character spans in {spans!r}" if spans else "")
        return read_texts_with_spans(records, text, spans, corpus)
    assert words
    corpus.how["records"] = f"words in {words!r}" + (f", word spans in {spans!r}" if spans else "")
    return read_words_with_spans(records, words, spans, corpus)


class Keys:
    """The keys of a file's records, and what stands under them."""

    def __init__(self, records: list[Record], corpus: Corpus) -> None:
        self.records = records
        self.corpus = corpus
        self.names = list(dict.fromkeys(key for record in records for key in record.values))

    def listed(self) -> str:
        return ", ".join(map(repr, self.names))

    def find(self, name: str) -> str | None:
        if name in self.names:
            return name
        return next((key for key in self.names if key.strip().lower() == name.lower()), None)

    def among(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(key for name in names if (key := self.find(name))))

    def require(self, name: str | None) -> str | None:
        """Find the key that an option names."""
        if name and self.find(name) is None:
            raise self.corpus.error(self.records[0].line, f"there is no key or column {name!r}; found {self.listed()}")
        return self.find(name) if name else None

    def no_content(self, given: str | None) -> UserError:
        place = f"under {given!r}" if given else f"among {self.listed()}"
        remedy = f"name {'another' if given else 'a'} key with {option('text_column')} or {option('word_column')}"
        return self.corpus.error(self.records[0].line, f"found no text and no list of words {place}; {remedy}")

    def no_labels(self, given: str | None) -> UserError:
        if given:
            found = f'no list under {given!r}; write one such as ["B-PER", "O"] or [[0, 3, "PER"]]'
        else:
            found = f"no tags and no spans among {self.listed()}; name their key with {option('tag_column')}"
        return self.corpus.no_labels(self.records[0].line, found)

    def lists(self, key: str, records: list[Record]) -> list[list[Any]]:
        return [record.values[key] for record in records if isinstance(record.values.get(key), list)]

    def first_item(self, key: str) -> Any:
        """Return the first item of the first list under the key that has one, or else None."""
        lists = (record.values.get(key) for record in self.records)
        return next((items[0] for items in lists if isinstance(items, list) and items), None)

    def tag_counts(self, key: str) -> Counter[str]:
        return Counter(str(tag) for tags in self.lists(key, self.records[:SAMPLE_RECORDS]) for tag in tags)

    def find_labels(self, given: str | None) -> LabelKeys:
        """Choose the key of tags and the key of spans, unless one is `given`.

        Where labels are optional, a list that holds neither is just another field.
        """
        corpus = self.corpus
        predicted = [key for key in self.names if PREDICTED.search(key)]
        tag_keys = [given] if given else self.among([*TAG_KEYS, *predicted])
        span_keys = [given] if given else self.among([*SPAN_KEYS, *predicted])
        first = {key: self.first_item(key) for key in self.names}

        tags = [key for key in tag_keys if isinstance(first[key], str | int)]
        evidence = {key: tag_evidence(self.tag_counts(key)) for key in tags}
        # Predictions come last, and before them lists of strings that are no tags, such as parts of speech.
        tags.sort(key=lambda key: (key in predicted, not evidence[key] and isinstance(first[key], str)))
        spans = [key for key in span_keys if isinstance(first[key], list | dict)]
        spans = [key for key in spans if corpus.labelled or is_span(first[key])]
        empty = [key for key in span_keys if first[key] is None and self.lists(key, self.records)]
        corpus.label_columns = [key for key in self.names if key in (*spans, *empty) or evidence.get(key)]

        # Labels under an unusual key show by their shape.
        unusual = [] if given else [key for key in self.names if key not in (*tags, *spans, *NEVER_LABELS)]
        unusual_spans = [key for key in unusual if is_span(first[key])]
        unusual_tags = [key for key in unusual if isinstance(first[key], str) and self.holds_entity_tags(key)]
        candidates = [key for key in tags if evidence[key] >= Evidence.ALL_OUTSIDE]
        candidates += spans + unusual_spans + unusual_tags
        if spans:  # beside these, a list of strings without an outside tag holds topics or parts of speech
            tags = [key for key in tags if evidence[key]]
        if not tags:
            spans += empty
        if corpus.labelled and not (tags or spans):
            tags = [] if unusual_spans else unusual_tags
            spans = unusual_spans

        return LabelKeys(next(iter(tags), None), next(iter(spans), None), candidates)

    def holds_entity_tags(self, key: str) -> bool:
        counts = self.tag_counts(key)
        return tag_evidence(counts) == Evidence.PREFIXED_TAGS and not holds_chunks(counts)


def split_to_match_tags(records: list[Record], text: str, tags: str, corpus: Corpus) -> bool:
    """Split each text into words in place, where it has a tag for each word or for each character."""
    texts = [str(record.values.get(text) or "") for record in records]
    counts = [len(some) if isinstance(some := record.values.get(tags), list) else 0 for record in records]
    by_character = sum(len(whole) == count for whole, count in zip(texts, counts, strict=True))
    by_word = sum(len(whole.split()) == count for whole, count in zip(texts, counts, strict=True))
    if not corpus.labelled and max(by_character, by_word) < len(records):
        return False  # the list is of something else, such as topics
    for record, whole in zip(records, texts, strict=True):
        record.values[text] = list(whole) if by_character > by_word else whole.split()
    return True


def check_span_key(records: list[Record], span_key: str, corpus: Corpus) -> None:
    """Tell of each record that lacks the key under which the others have their spans."""
    for record in records:
        if span_key in record.values or record.fault:
            continue
        if elsewhere := [key for key in SPAN_KEYS if isinstance(record.values.get(key), list) and record.values[key]]:
            record.add_fault(f"this record has {elsewhere[0]!r} where the others have {span_key!r}; rename it")
        else:
            corpus.remark(f"record without {span_key!r}, read as having no entities", record.line)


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


def read_texts_with_spans(records: list[Record], text_key: str, span_key: str | None, corpus: Corpus) -> list[Document]:
    texts = []
    for record in records:
        text = record.values.get(text_key)
        if text is None and not corpus.labelled and not record.values.get(span_key or ""):
            corpus.remark("record with no text", record.line)
            text = ""
        if type(text) not in (str, int, float):
            corpus.skip_row(record.line, f"this record has no text under {text_key!r}, as the others do")
            continue
        texts.append(to_raw_text(record, str(text), span_key, corpus))
        texts[-1].fields = record.others(text_key, span_key)
    return read_raw_texts(texts, corpus)


def spans_count_characters(
    records: list[Record], text_key: str, word_key: str, span_key: str | None, corpus: Corpus
) -> bool:
    """Decide whether the spans of records that have both a text and its words count characters, or else words."""
    # For each reading, how many spans are possible, and how many of those look like the name that they should be.
    possible: Counter[str] = Counter()
    likely: Counter[str] = Counter()
    for record in records[:SAMPLE_RECORDS]:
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
    convention = corpus.source.offsets or ("0-inclusive" if inclusive else "0-exclusive")
    corpus.how["offsets"] = f"{convention}, in words"
    to_start = -1 if convention.startswith("1") else 0
    to_end = to_start + 1 if convention.endswith("inclusive") else to_start

    documents = []
    for index, record in enumerate(records):
        words = words_of(record.values.get(word_key), record.line, corpus)
        if words is None:
            continue
        placed = place_word_spans(written[index], to_start, to_end, len(words), record)
        relations = parse_relations(record, items[index], parsed[index], corpus)
        sentence = Sentence(words, sorted(placed[span] for span in written[index] if span in placed), line=record.line)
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
