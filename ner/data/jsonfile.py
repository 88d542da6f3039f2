"""JSON and JSON Lines files to records."""

import json
import re
from typing import Any

from ner.data.document import Document
from ner.data.exports import TEXT_KEYS, is_mark
from ner.data.records import WORD_KEYS
from ner.data.source import Corpus, pick_splits, standard_split
from ner.data.tables import read_rows_or_records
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
        return read_rows_or_records(values, corpus)
    corpus.unit = "record"
    return read_rows_or_records(
        [(number, record) for number, record in enumerate(records, 1) if record is not None], corpus
    )


def _unwrap(value: Any, corpus: Corpus, split: str | None) -> list[Any] | None:
    """The records within a file's only value, or None if that value is itself a record."""
    match value:
        case [str(), dict()]:
            return None
        case list():
            return value
        case {"columns": list(columns), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, columns), row, strict=False)) for row in rows]  # pandas, as are the next two
        case dict() if value and all(
            isinstance(inner, dict) and all(map(str.isdecimal, inner)) for inner in value.values()
        ):
            indexes = dict.fromkeys(index for inner in value.values() for index in inner)
            return [{key: inner.get(index) for key, inner in value.items()} for index in indexes]
        case dict() if value and all(key.isdecimal() and isinstance(inner, dict) for key, inner in value.items()):
            return list(value.values())
        case dict():
            return _listed_within(value, corpus, split)
    return None


def _listed_within(value: dict[str, Any], corpus: Corpus, split: str | None) -> list[Any] | None:
    lists = {key: items for key, items in value.items() if isinstance(items, list)}
    nested = [key for key, items in lists.items() if items and isinstance(items[0], list | dict)]
    doubly = any(isinstance(item, list) and item and isinstance(item[0], list) for key in nested for item in lists[key])
    by_column = any(isinstance(lists[key][0], list) for key in nested if key in WORD_KEYS) or (
        doubly and "text" in lists
    )
    if by_column and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    content = {*WORD_KEYS, *TEXT_KEYS, "sentences", "paragraphs", corpus.source.text_column, corpus.source.word_column}
    if any((key in content or key.lower() in content) and not (key == "data" and key in lists) for key in value):
        return None
    if splits := [key for key in lists if standard_split(key) or key == corpus.source.split]:
        return [record for key in pick_splits(splits, split, corpus) for record in lists[key]]
    return lists[nested[0]] if len(nested) == 1 and not is_mark(lists[nested[0]][0]) else None
