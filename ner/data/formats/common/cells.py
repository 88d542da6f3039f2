"""Parse the spans or tags that stand together in one cell of a table."""

import ast
import json
import re
from collections import Counter
from typing import Any

from ner.data.formats.common.evidence import Evidence, tag_evidence
from ner.data.formats.common.spans import Record, ungroup

# A cell that opens with start:end:type, which is not a time of day.
SPAN_LIST = re.compile(r"[\s,;|]*\d+\s*:\s*\d+\s*:\s*(?!\d\d(?:\W|$|[AaPpZ]))\S.*", re.DOTALL)
LIST_OPENINGS = ("[", "{", "```json")  # language models put their JSON between fences
SPAN_ITEM = re.compile(r"\s*(\d+)\s*:\s*(\d+)\s*:\s*(\S.*?)\s*")
BETWEEN_ITEMS = re.compile(r"[,;|\n]|\s(?=\d+:\d+:)")
SPAN_IN_A_LIST = re.compile(r"""\d\s*,\s*\d+\s*,\s*['"]|['"](?:start|begin)""")
TAG_IN_A_LIST = re.compile(r"""[^\s,;'"\[\]]+""")
NUMPY_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+"""
NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{NUMPY_ITEM})(?:\s+|(?=\])))*\]")


def cell_text(value: Any) -> str:
    """Write a value as a CSV file would hold it. A spreadsheet or a DataFrame keeps whole numbers as floats."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def holds_labels(cells: Counter[str]) -> bool:
    """Say whether a column has spans, or a tag for each word. A list of topics or a time of day is neither."""
    if any(SPAN_LIST.fullmatch(cell) or (cell[:1] in "[{" and SPAN_IN_A_LIST.search(cell)) for cell in cells):
        return True
    tags = Counter(tag for cell in cells for tag in TAG_IN_A_LIST.findall(cell))
    evidence = tag_evidence(tags)
    if evidence == Evidence.NUMBERS:
        return any(cell.startswith("[") for cell in cells)
    several_in_a_cell = tags.total() > 1.5 * len(cells) and tags["O"] > 0
    return evidence == Evidence.PREFIXED_TAGS or (evidence > Evidence.NONE and several_in_a_cell)


def parse_labels(cell: str, record: Record) -> list[Any]:
    """Parse a cell of tags or of spans into a list. What cannot be parsed ruins the record."""
    if cell.startswith(LIST_OPENINGS):
        items = parse_list(cell.removeprefix("```json").removesuffix("```").strip())
        if items is None:
            record.add_fault(f"{cell[:60]!r} is not a complete list; write it as JSON")
        return items or []
    tags = TAG_IN_A_LIST.findall(cell)
    if tags and not re.search(r"\d\s*:", cell) and (tag_evidence(Counter(tags)) or all(map(str.isdecimal, tags))):
        return tags
    spans = []
    for item in BETWEEN_ITEMS.split(cell):
        if found := SPAN_ITEM.fullmatch(item):
            spans.append(list(found.groups()))
        elif item.strip():
            record.add_fault(f"{item[:40]!r} is not start:end:type")
    return spans


def parse_list(cell: str) -> list[Any] | None:
    """Parse a list as JSON, Python or NumPy prints it, without commas. Entities by type make a list too."""
    if NUMPY_LIST.fullmatch(cell):
        cell = f"[{','.join(re.findall(NUMPY_ITEM, cell))}]"
    for parse in (json.loads, ast.literal_eval):
        try:
            value = json.loads(json.dumps(parse(cell)))  # with lists for Python's tuples
            return ungroup(value) if isinstance(value, dict) else list(value)
        except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            continue
    return None
