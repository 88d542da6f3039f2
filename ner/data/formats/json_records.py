"""JSON and JSON Lines. This file finds the records, and `common.records` reads them."""

import json
import re
from typing import Any

from ner.data.formats.common.exports import is_tagged_words
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.names import TEXT_KEYS, WORD_KEYS
from ner.data.formats.common.spans import parts_of, whole_number
from ner.data.formats.common.tables import read_values
from ner.data.formats.common.text_rows import are_texts
from ner.data.source import Corpus, flag, pick_splits, standard_split
from ner.data.textfile import unify_line_ends
from ner.text.document import Document

# An object's first key, or a list of records or strings. A line of prose may open with "[1]".
OPENING = re.compile(r'\s*(?:\{\s*"[^"\n]*"\s*:|\[\s*(?:[{\[]\s*["{\[]|\]\s*$|"[^"\n]*"\s*,\s*"))')
NEXT_VALUE = re.compile(r"[^\s\ufeff]")
LINE_OF_ITS_OWN = re.compile(r"^[{\[].*[^,\s][ \t]*$", re.MULTILINE)
MAX_NESTING = 100


def matches(file: InputFile, corpus: Corpus) -> bool:
    is_named_json = file.suffix in (".json", ".jsonl") and re.search(r'[{["]', file.text[:1000]) is not None
    return is_named_json or OPENING.match(file.text) is not None


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    values = parse_values(file.text, corpus)
    records = records_within(values[0][1], corpus, file.split) if len(values) == 1 else None
    if records is None:
        corpus.how["format"] = "JSON Lines"
        return read_values(values, corpus)
    corpus.how["format"] = "JSON"
    corpus.unit = "record"
    return read_values([(number, record) for number, record in enumerate(records, 1) if record is not None], corpus)


def parse_values(text: str, corpus: Corpus, lines_before: int | None = None) -> list[tuple[int, Any]]:
    """Parse every JSON value, each after its line. There may be one, one on each line, or several that are indented."""
    text = unify_line_ends(text)
    decoder = json.JSONDecoder(strict=False)
    values: list[tuple[int, Any]] = []
    is_json_lines = None if lines_before is None else True  # if not known, it is worked out at the first fault
    line = (lines_before or 0) + 1
    start = end = 0
    while found := NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
            brackets = text.count("[", start, end) + text.count("{", start, end)
            if brackets > MAX_NESTING and is_too_deep(value):
                raise RecursionError
        except RecursionError:
            raise corpus.error(line, f"nested past the limit of {MAX_NESTING} levels; export flat records") from None
        except ValueError as error:
            problem = f"not valid JSON ({getattr(error, 'msg', error)})"
            if is_json_lines is None:
                is_json_lines = has_a_value_on_each_line(text)
            if not is_json_lines:
                raise corpus.error(getattr(error, "lineno", line), f"{problem}; mend it or export it again") from error
            # An unclosed record is only noticed on the next line, but the fault is on its own.
            corpus.skip_row(line, problem)
            end = text.find("\n", start) + 1 or len(text)
        else:
            values.append((line, value))
    return values


def has_a_value_on_each_line(text: str) -> bool:
    lines = [line for line in text.split("\n") if line.strip()]
    return len(lines) > 1 and lines[0].strip() != "[" and 2 * len(LINE_OF_ITS_OWN.findall(text)) >= len(lines)


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        level = [item for item in inner if isinstance(item, list | dict)]
        if not level:
            return False
    return True


def records_within(value: Any, corpus: Corpus, split: str | None) -> list[Any] | None:
    """Find the records within a file's only value. Return None if that value is itself a record."""
    match value:
        case [str(), dict()]:  # one of spaCy's training tuples
            return None
        case list():
            return None if is_tagged_words(value) else value
        case {"columns": list(columns), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, columns), row, strict=False)) for row in rows]  # pandas' "split"
        case dict() if value and all(map(is_keyed_by_number, value.values())):
            indexes = dict.fromkeys(index for column in value.values() for index in column)
            return [{key: column.get(index) for key, column in value.items()} for index in indexes]  # its "columns"
        case dict() if value and is_keyed_by_number(value) and all(isinstance(row, dict) for row in value.values()):
            return list(value.values())  # its "index"
        case dict():
            return records_under_keys(value, corpus, split)
    return None


def is_keyed_by_number(value: Any) -> bool:
    return isinstance(value, dict) and all(map(str.isdecimal, value))


def records_under_keys(value: dict[str, Any], corpus: Corpus, split: str | None) -> list[Any] | None:
    """Find the records of an object that has a list for each column, a list for each split, or one list of them."""
    source = corpus.source
    lists = {key: items for key, items in value.items() if isinstance(items, list)}
    nested = [key for key, items in lists.items() if items and isinstance(items[0], list | dict)]

    has_word_lists = any(
        isinstance(lists[key][0], list) and not is_tagged_words(lists[key]) for key in nested if key in WORD_KEYS
    )
    has_span_lists = any(
        isinstance(item, list) and item and isinstance(item[0], list) for key in nested for item in lists[key]
    )
    has_texts = len(lists) == len(value) and any(are_texts(lists[key]) for key in lists if not standard_split(key))
    has_columns = has_word_lists or has_texts or (has_span_lists and "text" in lists)
    if has_columns and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]

    content_keys = {*WORD_KEYS, *TEXT_KEYS, "sentences", "sents", "paragraphs", source.text_column, source.word_column}
    if "data" in lists:
        content_keys.remove("data")
    is_wrapped = any(isinstance(value.get(key), dict) for key in ("task", "fields"))  # by Label Studio or Argilla
    if is_wrapped or any(key in content_keys or key.lower() in content_keys for key in value):
        return None

    if splits := [key for key in lists if standard_split(key) or key == source.split]:
        for key in value:
            if key not in splits and (key in nested or isinstance(value[key], dict)):
                remedy = f"; to read it, use {flag('split', key)}" if key in nested else ""
                corpus.remark("key beside the splits, not read", 0, f"{key!r}{remedy}")
        return [record for key in pick_splits(splits, split, corpus) for record in lists[key]]
    if len(nested) == 1 and whole_number(parts_of(lists[nested[0]][0])[0]) is None:  # not a list of spans
        return lists[nested[0]]
    return None
