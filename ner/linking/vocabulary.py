"""Reads the concepts that entities are linked to, from a table or from an OBO file."""

import html
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ner.data.corpora import locate
from ner.data.formats import xlsx
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.header import Row
from ner.data.formats.common.names import plain_name
from ner.data.formats.delimited import DELIMITERS, STRAY_QUOTES, parse_rows, stream_rows
from ner.data.source import Corpus, Source
from ner.messages import UserError
from ner.text.tags import type_key

# The titles of a table's columns, in lower case and with nothing between their words. The earlier one is preferred.
ID_TITLES = ("id", "conceptid", "identifier", "cui", "kbid", "code", "diseaseid", "chemicalid", "geneid", "classid")
NAME_TITLES = (
    "name", "preferredname", "preferredterm", "preferredlabel", "preflabel", "canonicalname", "conceptname",
    "diseasename", "chemicalname", "genename", "term", "label", "title", "names",
)  # fmt: skip
SYNONYM_TITLE = re.compile(r"(?:synonyms?|alias(?:es)?|alt(?:ernative)?(?:names?|labels?)|abbreviations?)\d*")
OTHER_ID_TITLE = re.compile(r"(?:alt(?:ernative)?|other)(?:disease|gene)?ids?")
TYPE_TITLES = ("type", "entitytype")
HEADER_WITHIN = 50  # rows

OBO_STANZA = re.compile(r"^\[Term\]\s*$", re.MULTILINE)
OBO_QUOTED = re.compile(r'"((?:\\.|[^"\\])*)"\s*(\w*)')
OBO_TRAILER = re.compile(r"\s(?:!|\{[\w:]+=)")  # a comment, or modifiers
OBO_ESCAPES = {"n": " ", "t": " ", "W": " "}


class Entry(NamedTuple):
    """One concept."""

    ids: list[str]  # its own comes first
    names: list[str]  # the preferred one comes first
    type: str = ""  # of the entities that it is for, if the vocabulary says


class Vocabulary:
    """A list of concepts. Everywhere else in this folder, a concept is its place in that list."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.types = frozenset(entry.type for entry in entries if entry.type)

    def types_for(self, label: str) -> set[str]:
        """Returns the types of concept that an entity may be: its own, or any if the vocabulary lacks that, or none."""
        return {"", *([name for name in self.types if type_key(name) == type_key(label)] or self.types)}

    def find(self, identifier: str) -> int | None:
        """Returns the concept of an id. Either side may lack the prefix, so `MESH:D001943` finds `D001943`."""
        prefix, _, local = identifier.rpartition(":")
        found = self._by_id.get(_id_key(identifier))
        if found is None:
            return self._by_id.get(local) if prefix else self._by_local_id.get(local)
        return found

    @cached_property
    def _by_id(self) -> dict[str, int]:
        others = {_id_key(other): concept for concept, entry in enumerate(self.entries) for other in entry.ids[1:]}
        return others | {_id_key(entry.ids[0]): concept for concept, entry in enumerate(self.entries)}

    @cached_property
    def _by_local_id(self) -> dict[str, int | None]:
        """Maps what follows a prefix to its concept, or to None if two concepts share it."""
        concepts: dict[str, int | None] = {}
        for identifier, concept in self._by_id.items():
            prefix, _, local = identifier.rpartition(":")
            if prefix:
                concepts[local] = concept if concepts.get(local, concept) == concept else None
        return concepts


def _id_key(identifier: str) -> str:
    prefix, colon, local = identifier.rpartition(":")
    return prefix.upper() + colon + local


def locate_vocabulary(name: str) -> Path:
    """Finds a file or a folder as data is found: from the working folder, and then from $NER_DATA."""
    if path := locate(Source(name)):
        return path
    raise UserError(f"{name}: no such file or folder")


def read_vocabulary(file: InputFile, corpus: Corpus) -> Vocabulary:
    """Reads a vocabulary in which rows with the same id are one concept. `corpus` gets the file's oddities."""
    if xlsx.matches(file, corpus):
        entries = _from_table(iter(xlsx.read_rows(file, corpus)), corpus)
    elif OBO_STANZA.search("\n".join(file.head)):
        entries = _from_obo(file.lines(), corpus)
    else:
        entries = _from_table(_rows(file, corpus), corpus)

    by_id: dict[str, Entry] = {}
    for line, entry in entries:
        if not entry.ids[0] or "|" in entry.ids[0]:
            raise corpus.error(line, "a concept needs one id, without a `|`; put any others in a column `alt_ids`")
        if not (entry.names or entry.ids[0] in by_id):
            raise corpus.error(line, f"{entry.ids[0]!r:.60} has no name; give it one, or leave it out")
        first = by_id.setdefault(entry.ids[0], entry)
        if first is not entry:
            first.ids.extend(entry.ids[1:])
            first.names.extend(entry.names)
    if not by_id:
        raise corpus.error(0, "found no concepts; give a row for each, below a header such as `id,name,synonyms`")
    return Vocabulary(list(by_id.values()))


def _rows(file: InputFile, corpus: Corpus) -> Iterator[Row]:
    """Yields a text file's rows, divided by the delimiter under which it has a header."""
    head = list(filter(str.strip, file.head))[:HEADER_WITHIN]
    fitting = (mark for mark in DELIMITERS if any(_is_header(row.cells) for row in parse_rows(head, mark)[0]))
    for row, is_stray in stream_rows((line + "\n" for line in file.lines()), next(fitting, "\t"), corpus.where):
        if is_stray:
            corpus.remark(STRAY_QUOTES, row.line)
        yield row


def _titles(cells: list[str]) -> list[str]:
    return [plain_name(cell.lstrip("# ")).replace("_", "") for cell in cells]


def _is_header(cells: list[str]) -> bool:
    titles = set(_titles(cells))
    return not titles.isdisjoint(ID_TITLES) and not titles.isdisjoint(NAME_TITLES)


def _from_table(rows: Iterator[Row], corpus: Corpus) -> Iterator[tuple[int, Entry]]:
    """Yields each row's line and its concept. A title or comments may stand above the header."""
    rows = (row for row in rows if row.used_width)
    header = next((row for row in islice(rows, HEADER_WITHIN) if _is_header(row.cells)), None)
    if header is None:
        raise corpus.error(0, "a vocabulary is an OBO file, or a table with a header such as `id,name,synonyms`")
    titles = _titles(header.cells)
    id_column, name_column, type_column = (
        next((titles.index(title) for title in wanted if title in titles), None)
        for wanted in (ID_TITLES, NAME_TITLES, TYPE_TITLES)
    )
    assert id_column is not None and name_column is not None
    synonym_columns = [column for column, title in enumerate(titles) if SYNONYM_TITLE.fullmatch(title)]
    other_id_columns = [column for column, title in enumerate(titles) if OTHER_ID_TITLE.fullmatch(title)]
    used = {id_column, name_column, type_column, *synonym_columns, *other_id_columns}
    if unread := [cell for column, cell in enumerate(header.cells) if column not in used and cell.strip()]:
        corpus.remark("columns that are not read", header.line, ", ".join(map(repr, unread)))

    body = list(rows)
    in_names = {name_column: r"\|"} | {column: _separator(body, column) for column in synonym_columns}
    in_other_ids = {column: _separator(body, column) for column in other_id_columns}
    for row in body:
        if row.cells == header.cells or (row.used_width == 1 and row.cells[0].startswith("#")):
            continue
        if row.used_width > len(titles):
            remedy = "quote a cell that holds the separator, and put `|` between synonyms"
            raise corpus.error(row.line, f"expected {len(titles)} columns; {remedy}")
        # Vocabularies that were made from XML often keep its escapes, as in `Pick&apos;s disease`.
        cells = [re.sub(r"&#?\w+;", lambda found: html.unescape(found[0]), cell.strip()) for cell in row.cells]
        cells += [""] * (len(titles) - len(cells))
        ids = [cells[id_column], *_items(cells, in_other_ids)]
        yield row.line, Entry(ids, _items(cells, in_names), "" if type_column is None else cells[type_column])


def _separator(rows: list[Row], column: int) -> str:
    """Returns what divides a column's lists: bars if it has any, and else semicolons. Names hold commas."""
    return r"\|" if any("|" in cell for row in rows for cell in row.cells[column : column + 1]) else "[;\n]"


def _items(cells: list[str], separators: dict[int, str]) -> list[str]:
    items = (item.strip() for column, separator in separators.items() for item in re.split(separator, cells[column]))
    return list(filter(None, items))


def _from_obo(lines: list[str], corpus: Corpus) -> Iterator[tuple[int, Entry]]:
    """Yields each term's line and its concept, without obsolete terms and without broader synonyms."""
    for line, tags in _obo_terms(lines, corpus):
        if tags.get("is_obsolete") != ["true"]:
            ids = [tags.get("id", [""])[0], *tags.get("alt_id", [])]
            names = [name for tag in ("name", "exact_synonym", "synonym") for name in tags.get(tag, []) if name]
            if names or not ids[0]:
                yield line, Entry(ids, names)
            else:  # an ontology lists the terms that it takes from others in this way
                corpus.remark("term without a name, left out", line, ids[0])


def _obo_terms(lines: list[str], corpus: Corpus) -> Iterator[tuple[int, dict[str, list[str]]]]:
    """Yields the line of each [Term], and the values of each of its tags."""
    start = 0  # of the term that is being read, if one is
    tags: dict[str, list[str]] = {}
    for number, line in enumerate(map(str.strip, [*lines, "[]"]), 1):
        tag, colon, value = line.partition(":")
        if line.startswith("["):
            if start:
                yield start, tags
            start = number if line == "[Term]" else 0
            tags = {}
        elif start and line and not colon and not line.startswith("!"):
            raise corpus.error(number, "expected a tag and its value, such as `name: asthma`")
        elif start and tag in ("id", "alt_id", "name", "synonym", "exact_synonym", "is_obsolete"):
            text, scope = _obo_value(value.strip(), is_quoted=tag.endswith("synonym"))
            if scope != "BROAD":
                tags.setdefault(tag, []).append(text)


def _obo_value(value: str, is_quoted: bool) -> tuple[str, str]:
    """Returns a value without its quotes, escapes, modifiers and comment, and a synonym's scope."""
    quoted = OBO_QUOTED.match(value) if is_quoted else None
    text, scope = quoted.groups() if quoted else (OBO_TRAILER.split(value, maxsplit=1)[0], "")
    return re.sub(r"\\(.)", lambda found: OBO_ESCAPES.get(found[1], found[1]), text).strip(), scope
