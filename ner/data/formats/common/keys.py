"""Find the keys under which a file's records keep their text, their labels and the types of their spans."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from ner.data.formats.common.cells import LIST_OPENINGS, holds_labels, parse_labels
from ner.data.formats.common.evidence import Evidence, holds_chunks, tag_evidence
from ner.data.formats.common.names import (
    CONCEPT_KEYS,
    END_KEYS,
    GOLD,
    GOLD_COLUMNS,
    MENTION_KEYS,
    PREDICTED,
    SPAN_KEYS,
    START_KEYS,
    TAG_KEYS,
    TEXT_KEYS,
    TYPE_KEYS,
    WORD_KEYS,
    check_one_gold,
    find_column,
    likely_gold,
    plain_name,
)
from ner.data.formats.common.spans import Record, is_span, parts_of, ungroup
from ner.data.formats.common.strings import is_string
from ner.data.source import Corpus, option

SAMPLE = 2000  # records or spans; enough to tell the keys apart
NEVER_LABELS = (*WORD_KEYS, "sents", "sentences", "relations")  # though their items may have a start, an end and a tag


class Keys:
    """The keys of a file's records, and what stands under them."""

    def __init__(self, records: list[Record], corpus: Corpus) -> None:
        self.records = records
        self.corpus = corpus
        self.names = list(dict.fromkeys(key for record in records for key in record.values))
        self.listed = ", ".join(map(repr, self.names))
        self.written_out = [key for key in self.names if corpus.labelled and self.has_lists_in_strings(key)]

    def among(self, names: Sequence[str]) -> list[str]:
        """List the keys that have these names, in any letter case."""
        return [key for name in dict.fromkeys(names) for key in self.names if key.strip().lower() == name.lower()]

    def require(self, name: str | None) -> str | None:
        """Find the key that an option names."""
        if not name or name in self.names:
            return name
        return self.names[find_column(name, self.names, self.corpus)]

    def strings(self, key: str) -> Iterator[str]:
        return (value for record in self.records if isinstance(value := record.values.get(key), str))

    def has_lists_in_strings(self, key: str) -> bool:
        if key.lower() in (*TEXT_KEYS, *NEVER_LABELS):
            return False
        cells = Counter(cell.strip() for cell in islice(self.strings(key), SAMPLE))
        return any(cell.startswith(LIST_OPENINGS) for cell in cells) or holds_labels(cells)

    def list_in(self, record: Record, key: str) -> Any:
        """Return a value as a list, if it is one that is written in a string or grouped by type."""
        value = record.values.get(key)
        if isinstance(value, str) and key in self.written_out:
            return parse_labels(value.strip(), record)
        return ungroup(value) if isinstance(value, dict) else value

    def items(self, key: str) -> Iterator[tuple[Any, Record]]:
        """Yield each item of the lists under a key, with its record."""
        for record in self.records:
            # A copy takes the faults, since this key may not be the one that is read.
            items = self.list_in(Record(record.line, record.values), key)
            if isinstance(items, list):
                yield from ((item, record) for item in items)

    def first_item(self, key: str) -> Any:
        return next((item for item, _ in self.items(key)), None)

    def tag_counts(self, key: str) -> Counter[str]:
        return Counter(str(tag) for tag, _ in islice(self.items(key), 20 * SAMPLE))

    def find_labels(self, given: str | None, text: str | None, has_words: bool) -> str | None:
        """Choose the key of the tags or spans, unless one is `given`, and tell of any other that holds labels.

        Where labels are optional, a list that holds neither is just another field.
        """
        corpus = self.corpus
        first = {key: self.first_item(key) for key in self.names}
        predicted = list(filter(PREDICTED.search, self.names))
        tag_keys = [given] if given else self.among([*GOLD_COLUMNS, *TAG_KEYS, *predicted])
        span_keys = [given] if given else self.among([*GOLD_COLUMNS, *SPAN_KEYS, *predicted])

        lists = [key for key in tag_keys if isinstance(first[key], str | int)]  # some hold topics or parts of speech
        tags = [key for key in lists if tag_evidence(self.tag_counts(key))]
        spans = [key for key in span_keys if isinstance(first[key], list | dict)]
        spans = [key for key in spans if corpus.labelled or is_span(first[key])]
        usual = tags + spans if has_words else spans + tags
        empty = [key for key in span_keys if first[key] is None and (self.has_a_list(key) or "gold_" in key)]
        others = [key for key in self.names if key not in (*usual, *NEVER_LABELS) and corpus.labelled and not given]
        unusual = [key for key in others if self.shows_labels(key, text)]

        # Spans with scores are a model's, wherever there are others without.
        scored = list(filter(self.has_scores, usual + unusual))
        has_unscored = any(key not in (*scored, *predicted) for key in usual + unusual)
        ranked = [key for key in usual + empty + unusual if not (has_unscored and key in scored)]
        gold = likely_gold(ranked or lists, corpus)
        chosen = next(iter(gold), None)
        if chosen:
            alike = (tags if chosen in tags else spans) + unusual  # many data sets have both tags and spans
            check_one_gold([chosen, *(key for key in gold if key in alike and self.differ(key, chosen))], corpus)

        columns = [key for key in self.names if key in usual + empty + unusual]
        corpus.label_columns = sorted(columns, key=lambda key: (not GOLD.search(key), key in scored))
        corpus.note_rivals("labels", chosen or "", usual + unusual)
        return chosen

    def has_scores(self, key: str) -> bool:
        return any(has_a_score(item) for item, _ in islice(self.items(key), SAMPLE))

    def differ(self, key: str, other: str) -> bool:
        """Say whether some record has both keys, with different values."""
        rows = (record.values for record in self.records)
        return any(key in row and other in row and row[key] != row[other] for row in rows)

    def has_a_list(self, key: str) -> bool:
        kinds = list | dict if self.corpus.labelled else list
        is_a_list = any(isinstance(record.values.get(key), kinds) for record in self.records)
        return is_a_list or key in self.written_out

    def shows_labels(self, key: str, text: str | None) -> bool:
        """Say whether an unusual key holds labels, as their shape shows."""
        item, record = next(self.items(key), (None, self.records[0]))
        if isinstance(item, str):
            counts = self.tag_counts(key)
            return tag_evidence(counts) == Evidence.PREFIXED_TAGS and not holds_chunks(counts)
        _, _, label, mention = parts_of(item)
        is_quoted = isinstance(mention, str) and mention in str(record.values.get(text or "", ""))
        has_spans = any(is_span(other) for other, _ in islice(self.items(key), SAMPLE))
        return has_spans or (is_string(item) and is_quoted and label is not None)

    def find_longest_text(self) -> str | None:
        """Find the key with the most text. One that every record repeats, such as a prompt, comes last."""
        texts = {key: set(self.strings(key)) for key in self.names if key not in self.written_out}
        keys = sorted(filter(texts.get, texts), key=lambda key: (len(texts[key]) > 1, sum(map(len, texts[key]))))
        if not keys:
            return None
        prose = [key for key in keys if any(" " in text for text in texts[key])]
        self.corpus.note_rivals("the text", keys[-1], prose, "text_column")
        return keys[-1]

    def find_type_key(self, span_key: str, text: str | None) -> str | None:
        """Find the key of the spans' types, if it is not a usual one. It holds strings that do not quote the text."""
        spans = [(item, record) for item, record in islice(self.items(span_key), SAMPLE) if isinstance(item, dict)]
        keys = list(dict.fromkeys(str(key) for item, _ in spans for key in item))
        if given := self.corpus.source.type_key:
            if spans and given not in keys:
                raise self.corpus.error(spans[0][1].line, f"no span has the key {given!r}; found {str(keys)[1:-1]}")
            return given

        def may_be_the_type(key: str) -> bool:
            strings = [(item[key], record) for item, record in spans if isinstance(item.get(key), str)]
            return 2 * sum(value not in str(record.values.get(text or "")) for value, record in strings) > len(spans)

        # Under "entity" some tools put the type, and others the words.
        usual = [key for key in keys if plain_name(key) in TYPE_KEYS]
        has_gold = any(GOLD.search(key) and may_be_the_type(key) for key in keys)
        if not has_gold and any(plain_name(key) not in MENTION_KEYS or may_be_the_type(key) for key in usual):
            return None
        known = ("id", *CONCEPT_KEYS, *START_KEYS, *END_KEYS, *MENTION_KEYS)
        unknown = [key for key in keys if plain_name(key) not in known]
        candidates = likely_gold(list(filter(may_be_the_type, unknown)), self.corpus, "type_key")
        if len(candidates) > 1:
            problem = f"a span's type could be under {' or '.join(map(repr, candidates))}"
            raise self.corpus.error(spans[0][1].line, f"{problem}; choose with {option('type_key', candidates[0])}")
        return next(iter(candidates), None)


def has_a_score(item: Any) -> bool:
    """Say whether a span has a model's confidence. Argilla gives a person's spans the score 1."""
    return isinstance(item, dict) and item.get("score", item.get("confidence")) not in (None, 1)
