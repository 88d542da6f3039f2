"""Parse the spans and relations within a record, in the many shapes that tools write them."""

import re
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ner.data.formats.common.names import (
    CONCEPT_KEYS,
    END_KEYS,
    MENTION_KEYS,
    RANGE_KEYS,
    START_KEYS,
    TYPE_KEYS,
    plain_name,
)
from ner.data.formats.common.offsets import RawRelation, RawSpan, RawText, parse_ids
from ner.data.source import Corpus, Fault

LINE = "\0line"  # the key under which a span from a table keeps the line of its row; no file can have it
GROUPED = "\0grouped"  # marks an entity that stood under its type, and so not in the order of the text
SPAN_NAME = re.compile(r"[Te]\d+")  # how brat and its like number the spans of a text


@dataclass
class Record:
    """One example's keys and values, from JSON, from a table's row or from `datasets`."""

    line: int
    values: dict[str, Any]
    fault: Fault | None = None

    def add_fault(self, problem: str, line: int = 0) -> None:
        """Ruin the record. Only its first fault is told."""
        self.fault = self.fault or Fault(line or self.line, problem)

    def others(self, *used: str | None) -> dict[str, Any]:
        """Return the fields that are carried through with the document."""
        return {key: value for key, value in self.values.items() if key not in used}


def whole_number(value: Any) -> int | None:
    """Read 7, 7.0 or "7" as a number."""
    if type(value) is int:
        return value
    digits = str(value).strip().removesuffix(".0")
    return int(digits) if digits.removeprefix("-").isdecimal() and len(digits) < 18 else None


def first_of(item: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def parts_of(item: Any, text: str = "") -> tuple[Any, Any, Any, Any]:
    """Find the start, the end, the type and the mention of a span, with None for each that it lacks."""
    match item:
        case dict():
            return parts_of_mapping({plain_name(str(key)): value for key, value in item.items()})
        case [str(label), int(start), int(end), *_] if not label.isdecimal():
            return start, end, label, None
        case [int(start), int(end), str(mention), str(label)] if mention == text[start:end]:
            return start, end, label, mention
        case [start, end, label, *_]:
            return start, end, label, None
    return None, None, None, None


def parts_of_mapping(item: dict[str, Any]) -> tuple[Any, Any, Any, Any]:
    label = first_of(item, TYPE_KEYS)
    mention = next((item[key] for key in MENTION_KEYS if key in item and item[key] is not label), None)
    start = first_of(item, START_KEYS)
    end = first_of(item, END_KEYS)
    if start is not None and end is not None:
        return start, end, label, mention
    match item:
        case {"index": [int(), *_] as indices} if all(type(index) is int for index in indices):  # W2NER
            return min(indices), max(indices) + 1, label, None
        case {"offset": int(start), "length": int(length)} | {"start": int(start), "length": int(length)}:
            return start, start + length, label, mention
    match first_of(item, RANGE_KEYS):
        case [int(start), int(end)] | [[int(start), int(end)]]:
            return start, end, label, mention or item.get("name")
        case dict(inner):
            return first_of(inner, START_KEYS), first_of(inner, END_KEYS), label, mention
    return start, end, label, mention


def ungroup(labels: dict[str, Any]) -> list[Any]:
    """List the entities of a mapping from each type to its strings, its pairs of offsets, or both as in CLUENER."""
    if isinstance(wrapped := labels.get("entities"), list | dict):
        return wrapped if isinstance(wrapped, list) else ungroup(wrapped)
    has_a_list_for_each_key = all(isinstance(column, list) for column in labels.values())
    if has_a_list_for_each_key and labels.keys() & TYPE_KEYS and labels.keys() & {*START_KEYS, *MENTION_KEYS}:
        return [dict(zip(labels, row, strict=True)) for row in zip_longest(*labels.values())]  # as `datasets` has them
    items: list[Any] = []
    for label, group in labels.items():
        if isinstance(group, dict) and all(isinstance(pairs, list) for pairs in group.values()):
            items += [{"span": pair, "label": label, "text": words} for words in group for pair in group[words]]
        elif isinstance(group, list):
            for one in group:
                entity = one if isinstance(one, dict) else {"span" if isinstance(one, list) else "text": one}
                items.append(entity | {"label": label, GROUPED: True})
        elif group:
            items.append([group, label])  # either may be the type
    return items


def is_span(item: Any) -> bool:
    start, end, label, _ = parts_of(item)
    return whole_number(start) is not None and whole_number(end) is not None and label is not None


def parse_item(item: Any, record: Record, corpus: Corpus, text: str = "") -> list[RawSpan]:
    """Parse one item of a list of spans. It gives a span for each of its types, or else ruins the record."""
    line = item.get(LINE, 0) if isinstance(item, dict) else 0
    if isinstance(item, dict) and item.get("answer") in ("reject", "ignore"):
        corpus.remark("span that Prodigy's user did not accept, left out", record.line)
        return []
    start, end, label, mention = parts_of(item, text)
    start = whole_number(start)
    end = whole_number(end)
    labels = [name_type(name, corpus) for name in (label if isinstance(label, list) else [label])]
    if start is None or end is None or not labels or not all(labels):
        if isinstance(item, dict):
            item = {key: value for key, value in item.items() if key not in (LINE, GROUPED)}
        remedy = "--labels names types that are numbers" if type(label) is int else "--type-key names the type's key"
        problem = f"a span needs a start, an end and the name of its type, but is {str(item)[:80]}"
        record.add_fault(problem if start is None or end is None else f"{problem}; {remedy}", line)
        return []
    if isinstance(item, dict) and isinstance(item.get("index"), list) and len(item["index"]) < end - start:
        corpus.remark("discontinuous span, read from its first word to its last", record.line, labels[0])
    mention = mention if isinstance(mention, str) else None
    return [RawSpan(start, end, name, mention, line, ids_of(item)) for name in labels]


def ids_of(item: Any) -> tuple[str, ...] | None:
    """Find the ids of a span's concepts. Labelling tools use the key `id` to number the spans themselves."""
    if not isinstance(item, dict):
        return None
    given = first_of({plain_name(str(key)): value for key, value in item.items()}, CONCEPT_KEYS)
    is_label_studio = "labels" in item
    if given is None and "id" in item and not is_label_studio:
        given = item["id"]
        if given is None:
            return ()
        if isinstance(given, int) or SPAN_NAME.fullmatch(str(given)):
            return None
    if given is None:
        return None
    return parse_ids("|".join(map(str, given)) if isinstance(given, list) else str(given))


def name_type(label: Any, corpus: Corpus) -> str:
    """Return the name of a span's type, which is empty if it has none. A number is looked up in the `labels` option."""
    if type(label) is int and 0 <= label < len(corpus.source.labels):
        return corpus.source.labels[label]
    return label.strip() if isinstance(label, str) else ""


def items_under(key: str | None, record: Record) -> list[Any]:
    """Return a record's list of spans, as written."""
    items = record.values.get(key or "") or []
    if not isinstance(items, list):
        record.add_fault(f"{key!r} should be a list of spans, not {str(items)[:60]!r}")
        return []
    return items


def to_raw_text(record: Record, text_key: str, span_key: str | None, corpus: Corpus) -> RawText:
    """Parse the spans and the relations of a record whose spans count the characters of its text."""
    text = record.values[text_key]
    items = items_under(span_key, record)
    parsed = [parse_item(item, record, corpus, text) for item in items]
    spans = [span for some in parsed for span in some]
    relations = parse_relations(record, items, parsed, corpus)
    return RawText(text, record.line, spans, relations, record.others(text_key, span_key), record.fault)


def parse_relations(
    record: Record, items: list[Any], parsed: list[list[RawSpan]], corpus: Corpus
) -> list[RawRelation] | None:
    """Parse a record's relations, if it has that key, given its span `items` and what each was `parsed` to.

    Ends are named by their ids (doccano, Label Studio), their offsets (Prodigy) or their places in the list (SpERT).
    """
    given = record.values.get("relations")
    if given is None:
        return None
    by_place = {place: spans[-1] for place, spans in enumerate(parsed) if spans}
    by_id = {str(items[place].get("id")): span for place, span in by_place.items() if isinstance(items[place], dict)}
    by_offsets = {(str(span.start), str(span.end)): span for span in by_place.values()}

    relations = []
    for relation in given if isinstance(given, list) else [given]:
        head = tail = None
        match relation:
            case {"from_id": first, "to_id": second}:
                head, tail = by_id.get(str(first)), by_id.get(str(second))
            case {"head_span": dict(first), "child_span": dict(second)}:
                head, tail = (by_offsets.get((str(end.get("start")), str(end.get("end")))) for end in (first, second))
            case {"head": int(first), "tail": int(second)}:
                head, tail = by_place.get(first), by_place.get(second)
        named = first_of(relation, ("labels", "label", "type")) if isinstance(relation, dict) else None
        names = named if isinstance(named, list) else [named]
        labels = [name.strip() for name in names if isinstance(name, str) and name.strip()]
        if head is None or tail is None or not labels:
            corpus.remark("relation without a type or two entities, not read", record.line, repr(str(relation)[:80]))
            continue
        direction = relation.get("direction")  # Label Studio's
        for label in labels:
            if direction != "left":
                relations.append(RawRelation(head, tail, label))
            if direction in ("left", "bi"):
                relations.append(RawRelation(tail, head, label))
    return relations
