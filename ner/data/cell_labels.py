"""Spans or tags that stand together in one cell of a table."""

import ast
import json
import re
from collections import Counter
from typing import Any

from ner.data.cells import SPAN_LIST
from ner.data.exports import UNUSABLE
from ner.data.layout import ALL_OUTSIDE, NUMBERS, PREFIXED_TAGS, tag_evidence
from ner.data.source import Corpus

SPAN_ITEM = re.compile(r"\s*(\d+)\s*:\s*(\d+)\s*:\s*(\S.*?)\s*")


def holds_labels(values: Counter[str]) -> bool:
    """Whether a column has spans, or a tag for each word. A list of topics or a time of day is neither."""
    listed = (value for value in values if value[:1] in "[{")
    spans = re.compile(r"""\d\s*,\s*\d+\s*,\s*['"]|['"](?:start|begin)""")
    tags = Counter(tag for value in values for tag in re.findall(r"""[^\s,'"\[\]]+""", value))
    evidence = tag_evidence(tags)
    numbered = evidence == NUMBERS and any(value[:1] == "[" for value in values)
    several = evidence >= ALL_OUTSIDE and (
        evidence == PREFIXED_TAGS or tags.total() > 1.5 * len(values) and tags["O"] > 0
    )
    return any(map(SPAN_LIST.fullmatch, values)) or any(map(spans.search, listed)) or numbered or several


def parse_labels(cell: str, key: str, line: int, corpus: Corpus) -> dict[str, Any]:
    if wrapped := re.fullmatch(
        r"""\{\s*['"]entities['"]\s*:\s*(\[.*\])\s*\}""", cell, re.DOTALL
    ):  # as spaCy writes them
        cell = wrapped[1]
    if cell.startswith("["):
        return {key: parse_list(cell, line, corpus)}
    tags = cell.replace(",", " ").split()
    if not re.search(r"\d\s*:", cell) and (tag_evidence(Counter(tags)) or (tags and all(map(str.isdecimal, tags)))):
        return {key: tags}
    items = [item for item in re.split(r"[,;|\n]|\s(?=\d+:\d+:)", cell) if item.strip()]
    spans = [list(found.groups()) for found in map(SPAN_ITEM.fullmatch, items) if found]
    bad = [item for item in items if not SPAN_ITEM.fullmatch(item)]
    return {key: spans} | ({UNUSABLE: f"{bad[0][:40]!r} is not start:end:type"} if bad else {})


def parse_list(cell: str, line: int, corpus: Corpus) -> list[Any]:
    """A list as JSON, Python or NumPy prints it. NumPy leaves out the commas."""
    quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+"""
    if re.fullmatch(rf"\[\s*(?:(?:{quoted})(?:\s+|(?=\])))*\]", cell):
        cell = f"[{','.join(re.findall(quoted, cell))}]"
    for parse in (json.loads, ast.literal_eval):
        try:
            return [list(item) if isinstance(item, tuple) else item for item in parse(cell)]
        except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            continue
    raise corpus.error(line, f"{cell[:60]!r} is not a complete list; write it as JSON")
