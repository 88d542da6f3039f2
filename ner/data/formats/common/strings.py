"""Read entities that are given as strings without offsets, as language models and spreadsheets give them."""

from typing import Any

from ner.data.formats.common.names import MENTION_KEYS, plain_name
from ner.data.formats.common.offsets import AS_GIVEN, RawSpan, RawText, Row, to_document
from ner.data.formats.common.spans import GROUPED, LINE, Record, ids_of, items_under, parse_relations, parts_of
from ner.data.source import Corpus
from ner.text.document import Document
from ner.text.placing import place_strings
from ner.text.splitter import split_text


def is_string(item: Any) -> bool:
    """Say whether an item of a list of entities has strings for its words and its type, and no offsets."""
    if isinstance(item, dict) and len(item) == 1:  # {"PER": "Ada"}
        item = list(*item.items())
    values = list(item.values()) if isinstance(item, dict) else item if isinstance(item, list) else []
    return sum(isinstance(value, str) for value in values) > 1 and parts_of(item)[:2] == (None, None)


def string_of(item: Any, text: str) -> tuple[str, str]:
    """Return an entity's words and its type. The text tells them apart, and either is empty if it is missing."""
    match item:
        case dict() if len(item) == 1:
            return string_of(list(*item.items()), text)
        case [str(first), str(second)]:
            words, label = (second, first) if second in text and first not in text else (first, second)
        case dict() if isinstance(label := parts_of(item)[2], str):
            strings = {plain_name(str(key)): value for key, value in item.items() if isinstance(value, str)}
            named = [strings[key] for key in MENTION_KEYS if strings.get(key, label) != label]
            others = [value for key, value in strings.items() if value != label and key != "id"]
            words = next(iter(named or [value for value in others if value in text] or others), "")
        case _:
            return "", ""
    return words.strip(), label.strip()


def read_strings(records: list[Record], text_key: str, span_key: str, corpus: Corpus) -> list[Document]:
    """Place each record's strings in its text. One that the text does not hold ruins the record."""
    listed = [[string_of(item, one.values[text_key]) for item in items_under(span_key, one)] for one in records]
    # A file that lists a name twice for one text lists every mention. Any other may list each name only once.
    lists_every_mention = any(len(set(strings)) < len(strings) for strings in listed)
    documents = []
    for record, strings in zip(records, listed, strict=True):
        text = record.values[text_key]
        items = items_under(span_key, record)
        document = split_text(text)
        in_order = not any(isinstance(item, dict) and GROUPED in item for item in items)
        placement = place_strings(document, strings, in_order)
        parsed = []
        for item, (words, label), span in zip(items, strings, placement.spans, strict=True):
            line = item.get(LINE, record.line) if isinstance(item, dict) else record.line
            parsed.append([RawSpan(*span, ids=ids_of(item))] if span and label else [])
            if not (words and label):
                record.add_fault(f"an entity needs its words and its type, but has {words[:60]!r} and {label!r}", line)
            elif not span:
                record.add_fault(
                    f"the text does not hold {words[:60]!r} as whole words; spell it as the text does", line
                )
                corpus.remark("string that could not be placed", line, repr(words[:60]))
        if not in_order and len(dict(strings)) < len(set(strings)):
            corpus.remark("string under several types, which are given out in the order of the record", record.line)

        spans = {span for some in parsed for span in some}
        for repeat in placement.repeats:
            outcome = "left unmarked" if lists_every_mention else "marked too"
            corpus.remark(f"unlisted repeat of a string, {outcome}", record.line, repr(text[repeat.start : repeat.end]))
            if repeat.label and not lists_every_mention:
                spans.add(RawSpan(*repeat))
        relations = parse_relations(record, items, parsed, corpus)
        raw = RawText(text, record.line, list(spans), relations, record.others(text_key, span_key), record.fault)
        documents.append(to_document(Row(raw, document), AS_GIVEN, corpus))
    return documents
