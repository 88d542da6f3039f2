"""Reads a list of terms and patterns with their types, from a table or from spaCy's JSON Lines."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ner.data.formats import xlsx
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.header import HEADER_WITHIN, Row
from ner.data.formats.common.names import plain_name
from ner.data.formats.delimited import DELIMITERS, parse_rows
from ner.data.formats.json_records import parse_values
from ner.data.matching import Piece, Term, TermList, pieces_of
from ner.data.patterns import Pattern, checked_regex, read_token
from ner.data.source import Corpus
from ner.text.tags import usual_spellings

TERM_HEADERS = ("term", "terms", "name", "pattern", "text", "phrase", "word", "mention", "entity")
REGEX_HEADERS = ("regex", "regexp", "regular_expression")
TYPE_HEADERS = ("type", "label", "tag", "class", "category", "entity_type")
ID_HEADERS = ("id", "identifier", "concept_id", "kb_id", "cui", "code")
FIXED_KEYS = ("ORTH", "TEXT", "LOWER")  # of a token in one of spaCy's patterns
LOOKS_LIKE_A_REGEX = re.compile(r"\\[dwsb]|\[(0-9|A-Z|a-z)")


def read_terms(path: Path, corpus: Corpus, known_types: Collection[str] = ()) -> TermList:
    """Reads a table of terms and types, or spaCy's patterns. `corpus` gets the file's digest and its oddities."""
    file = InputFile.load(path, corpus)
    if xlsx.matches(file, corpus):
        rules = _from_table(xlsx.read_rows(file, corpus), corpus)
    elif re.match(r'\s*\[?\s*\{\s*"', file.text):
        rules = list(_from_patterns(file.text, corpus))
    else:
        delimiter = max(DELIMITERS, key=lambda delimiter: sum(delimiter in line for line in file.head))
        rules = _from_table(parse_rows(file.lines(), delimiter, corpus.where)[0], corpus)
    if not rules:
        raise corpus.error(0, "found no terms")

    spellings = usual_spellings(Counter(rule.label for rule in rules), known_types)
    terms = []
    patterns = []
    first_type: dict[tuple[Piece, ...], str] = {}
    for rule in rules:
        label = spellings[rule.label]
        if label != rule.label:
            corpus.remark("type spelt another way", rule.line, f"{rule.label!r} is read as {label!r}")
        if isinstance(rule, Pattern):
            patterns.append(rule._replace(label=label))
            continue
        terms.append(rule._replace(label=label))
        if first_type.setdefault(rule.pieces, label) != label:
            kind = "term with two types, which takes the more frequent, and in a tie is not matched"
            corpus.remark(kind, rule.line, " ".join(piece.text for piece in rule.pieces))
    return TermList(terms, patterns)


def _from_table(rows: list[Row], corpus: Corpus) -> list[Term | Pattern]:
    """Reads the columns that a header names, or else the only two: the terms, and then their types."""
    rows = [Row(line, [cell.strip() for cell in cells]) for line, cells in rows if any(map(str.strip, cells))]
    term_column, type_column, width = 0, 1, 2
    regex_column = id_column = None
    has_header = False
    for index, (_, cells) in enumerate(rows[:HEADER_WITHIN]):
        header = list(map(plain_name, cells))
        terms = [header.index(name) for name in (*TERM_HEADERS, *REGEX_HEADERS) if name in header]
        types = [header.index(name) for name in TYPE_HEADERS if name in header]
        if index == 0:  # such as "Semantic type"; further down, "blood type" is a term
            types += [column for column, name in enumerate(header) if column and name.split("_")[-1] in TYPE_HEADERS]
            is_above_capitals = len(rows) > 2 and all(row.cells[-1].isupper() for row in rows[1:])
            if is_above_capitals and not (terms or types or cells[-1].isupper()):  # as `Typ` is above `DRUG`
                types = [1]
        if bool(terms) != bool(types) and _is_unlike_the_rest(index, rows):
            # One usual title is then enough, as in `disease,entity_type`.
            terms, types = terms or [1 - types[0]], types or [1 - terms[0]]
            corpus.remark("row taken for a header", rows[index].line, ", ".join(cells))
        if has_header := bool(terms and types):
            if index:
                corpus.remark("rows above the header, not read", rows[0].line)
            term_column, type_column, width = terms[0], types[0], len(header)
            regex_column = next((header.index(name) for name in REGEX_HEADERS if name in header), None)
            id_column = next((header.index(name) for name in ID_HEADERS if name in header), None)
            rows = rows[index + 1 :]
            break

    rules: list[Term | Pattern] = []
    for line, cells in rows:
        cells = cells + [""] * (width - len(cells))
        if any(cells[width:]):
            remedy = "quote a term that holds the separator, or add a header that names the columns, as `term,type,id`"
            raise corpus.error(line, f"expected {width} columns; {remedy}")
        text, label = cells[term_column], cells[type_column]
        regex = "" if regex_column is None else cells[regex_column]
        identifier = None if id_column is None else cells[id_column] or None
        if not ((regex or pieces_of(text)) and label):
            raise corpus.error(line, "expected a term and its type, such as `aspirin,Drug`")
        if regex:
            rules.append(Pattern(checked_regex(regex, corpus.place(line)), label, line, identifier))
        elif LOOKS_LIKE_A_REGEX.search(text):
            raise corpus.error(line, f"{text!r:.60} looks like a regular expression; put it in a column named `regex`")
        else:
            rules.append(Term(_pieces(text, in_any_case=text == text.lower()), label, line, identifier))
    if not has_header and 2 * len({row.cells[0] for row in rows}) < len({row.cells[1] for row in rows}):
        raise corpus.error(0, "the types seem to come before the terms; add a header such as `type,term`")
    return rules


def _is_unlike_the_rest(index: int, rows: list[Row]) -> bool:
    """Says whether a row is the first with two cells, and has neither a term nor a type that comes again."""
    cells = rows[index].cells
    if len(cells) != 2 or not all(cells) or any(row.used_width > 1 for row in rows[:index]):
        return False
    return all(set(cells).isdisjoint(row.cells) for row in rows[index + 1 :])


def _from_patterns(text: str, corpus: Corpus) -> Iterator[Term | Pattern]:
    """Reads the patterns of spaCy's EntityRuler, which are exact strings or tokens, and records with a `regex`."""
    for line, value in parse_values(text, corpus):
        for record in value if isinstance(value, list) else [value]:
            identifier = str(record["id"]) if isinstance(record, dict) and record.get("id") else None
            match record:
                case {"label": str(label), "regex": str(regex)} if label:
                    yield Pattern(checked_regex(regex, corpus.place(line)), label, line, identifier)
                case {"label": str(label), "pattern": str(phrase)} if LOOKS_LIKE_A_REGEX.search(phrase):
                    raise corpus.error(line, f'{phrase!r:.60} looks like a regular expression; give it as "regex"')
                case {"label": str(label), "pattern": str(phrase)} if label and pieces_of(phrase):
                    yield Term(_pieces(phrase, in_any_case=False), label, line, identifier)
                case {"label": str(label), "pattern": [_, *_] as tokens} if label and all(map(_fixed_pieces, tokens)):
                    pieces = tuple(piece for token in tokens for piece in _fixed_pieces(token))
                    yield Term(pieces, label, line, identifier)
                case {"label": str(label), "pattern": [_, *_] as tokens} if label:
                    rule = tuple(read_token(token, corpus.place(line)) for token in tokens)
                    yield Pattern(rule, label, line, identifier)
                case _:
                    raise corpus.error(line, f'expected {{"label": ..., "pattern": ...}}, not {str(record)[:60]}')


def _fixed_pieces(token: Any) -> tuple[Piece, ...]:
    """Returns the pieces of a token that stands for one word alone, or else none."""
    match list(token.items()) if isinstance(token, dict) else None:
        case [(key, str(text))] if key.upper() in FIXED_KEYS:
            return _pieces(text, in_any_case=key.upper() == "LOWER")
    return ()


def _pieces(text: str, in_any_case: bool) -> tuple[Piece, ...]:
    return tuple(Piece(piece, in_any_case) for piece in pieces_of(text))
