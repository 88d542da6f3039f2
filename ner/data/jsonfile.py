"""JSON and JSON Lines files to records."""

import json
import re
from typing import Any

from ner.data.document import Document
from ner.data.records import WORD_KEYS, read_records
from ner.data.source import Corpus, pick_splits, standard_split
from ner.data.textfile import unify_line_ends

OPENING = re.compile(r'\s*(?:\{\s*"[^"\n]*"\s*:|\[\s*(?:[{\[]\s*["{\[]|\]\s*$|"[^"\n]*"\s*,\s*"))')
BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
MAX_NESTING = 100


def looks_like_json(text: str) -> bool:
    return OPENING.match(text) is not None


def parse_values(text: str, corpus: Corpus, lines_before: int = 0) -> list[tuple[int, Any]]:
    """Every JSON value in the text with its line, whether there is one, one a line, or several that are indented."""
    text, decoder = unify_line_ends(text), json.JSONDecoder(strict=False)
    values: list[tuple[int, Any]] = []
    position, counted, line = 0, 0, lines_before + 1
    while (position := BETWEEN_VALUES.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, end = decoder.raw_decode(text, position)
            too_deep = text.count("[", position, end) + text.count("{", position, end) > MAX_NESTING and _too_deep(
                value
            )
        except RecursionError:
            too_deep = True
        except ValueError as error:
            # In JSON Lines an unclosed record is only noticed on the next line, but the fault is on its own.
            at = line if values or text.startswith('{"', position) else lines_before + getattr(error, "lineno", line)
            reason = getattr(error, "msg", str(error))
            raise corpus.error(at, f"not valid JSON ({reason}); mend it or export it again") from error
        if too_deep:
            raise corpus.error(line, f"nested past the limit of {MAX_NESTING} levels; export flat records")
        values.append((line, value))
        position = end
    return values


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        if not (level := [item for item in inner if isinstance(item, list | dict)]):
            return False
    return True


def read_json(text: str, corpus: Corpus, split: str | None) -> list[Document]:
    values = parse_values(text, corpus)
    records = _unwrap(values[0][1], corpus, split) if len(values) == 1 else None
    corpus.how["format"] = "JSON Lines" if records is None else "JSON"
    if records is None:
        return read_records(values, corpus)
    corpus.unit = "record"
    return read_records([(number, record) for number, record in enumerate(records, 1) if record is not None], corpus)


def _unwrap(value: Any, corpus: Corpus, split: str | None) -> list[Any] | None:
    """The records within a file's only value, or None if that value is itself a record."""
    match value:
        case [str(), dict()]:
            return None
        case list():
            return value
        case dict() if not {*WORD_KEYS, "sentences", "paragraphs"} & set(map(str.lower, value)):
            lists = {key: items for key, items in value.items() if isinstance(items, list)}
            if splits := [key for key in lists if standard_split(key) or key == corpus.source.split]:
                return [record for key in pick_splits(splits, split, corpus) for record in lists[key]]
            nested = [items for items in lists.values() if items and isinstance(items[0], list | dict)]
            lone = len(nested) == 1 and not any(
                isinstance(item, str | dict) and len(item) > 40 for item in value.values()
            )
            return (
                nested[0]
                if lone and not isinstance(value.get("data"), dict) and not corpus.source.text_column
                else None
            )
        case dict():  # a list a column, as `datasets` and pandas write
            columns = {key: items for key, items in value.items() if isinstance(items, list)}
            listed = any(columns.get(key) and isinstance(columns[key][0], list) for key in WORD_KEYS)
            if listed and len({len(items) for items in columns.values()}) == 1:
                return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return None
