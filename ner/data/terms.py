"""A list of terms with their types: reading one, and finding its terms in text."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ner.data.formats import xlsx
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.header import HEADER_WITHIN, Row
from ner.data.formats.common.names import plain_name
from ner.data.formats.delimited import DELIMITERS, parse_rows
from ner.data.formats.json_records import parse_values
from ner.data.source import Corpus
from ner.text.document import INVISIBLE, Document, Span, without_overlaps
from ner.text.letters import UNSPACED
from ner.text.tags import usual_spellings

# Terms and text are compared in pieces that no tokeniser divides, so "5-FU" matches "5 - FU" too.
PIECE = re.compile(rf"[^\W_{UNSPACED}]+|\S")
TERM_HEADERS = ("term", "terms", "name", "pattern", "text", "phrase", "word", "mention", "entity")
TYPE_HEADERS = ("type", "label", "tag", "class", "category", "entity_type")
EXACT_KEYS = ("ORTH", "TEXT")  # of a token in one of spaCy's patterns


class Piece(NamedTuple):
    text: str
    in_any_case: bool


class Term(NamedTuple):
    pieces: tuple[Piece, ...]
    label: str
    line: int


@lru_cache(maxsize=2**16)
def pieces_of(text: str) -> tuple[str, ...]:
    return tuple(PIECE.findall(unicodedata.normalize("NFC", INVISIBLE.sub("", text)).replace("’", "'")))


class TermList:
    """Finds terms by longest match. A term in lower case matches in any case, and any other only as it is written."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.types = frozenset(term.label for term in terms)
        self.by_key: dict[tuple[str, ...], list[Term]] = defaultdict(list)
        self.prefixes: set[tuple[str, ...]] = set()
        for term in terms:
            key = tuple(piece.text.casefold() for piece in term.pieces)
            self.by_key[key].append(term)
            self.prefixes.update(key[:length] for length in range(1, len(key) + 1))

    def label(self, document: Document) -> Document:
        """Returns a copy of a document with the matches in place of its own spans."""
        sentences = [
            replace(sentence, spans=self.find(sentence.words), relations=[]) for sentence in document.sentences
        ]
        return document.with_sentences(sentences)

    def find(self, words: Sequence[str]) -> list[Span]:
        matches = []
        for start in range(len(words)):
            pieces: tuple[str, ...] = ()
            for end in range(start + 1, len(words) + 1):
                pieces += pieces_of(words[end - 1])
                key = tuple(map(str.casefold, pieces))
                if key not in self.prefixes:
                    break
                if label := self._type_of(pieces, self.by_key.get(key, [])):
                    matches.append(Span(start, end, label))
        return without_overlaps(matches)

    @staticmethod
    def _type_of(pieces: Sequence[str], terms: Sequence[Term]) -> str | None:
        """Returns the type under which these pieces are listed most often, or None if there is none or a tie."""
        votes = Counter(
            term.label
            for term in terms
            if all(
                wanted.in_any_case or wanted.text == piece for wanted, piece in zip(term.pieces, pieces, strict=True)
            )
        ).most_common(2)
        is_tie = len(votes) == 2 and votes[0][1] == votes[1][1]
        return votes[0][0] if votes and not is_tie else None


def read_terms(path: Path, corpus: Corpus, known_types: Collection[str] = ()) -> TermList:
    """Reads a table of terms and types, or spaCy's patterns. `corpus` gets the file's digest and its oddities."""
    file = InputFile.load(path, corpus)
    if xlsx.matches(file, corpus):
        terms = list(_from_table(xlsx.read_rows(file, corpus), corpus))
    elif re.match(r'\s*\[?\s*\{\s*"', file.text):
        terms = list(_from_patterns(file.text, corpus))
    else:
        delimiter = max(DELIMITERS, key=lambda delimiter: sum(delimiter in line for line in file.head))
        terms = list(_from_table(parse_rows(file.lines(), delimiter)[0], corpus))
    if not terms:
        raise corpus.error(0, "found no terms")

    spellings = usual_spellings(Counter(term.label for term in terms), known_types)
    first_type: dict[tuple[Piece, ...], str] = {}
    for term in terms:
        label = spellings[term.label]
        if label != term.label:
            corpus.remark("type spelt another way", term.line, f"{term.label!r} is read as {label!r}")
        if first_type.setdefault(term.pieces, label) != label:
            kind = "term with two types, which takes the more frequent, and in a tie is not matched"
            corpus.remark(kind, term.line, " ".join(piece.text for piece in term.pieces))
    return TermList([term._replace(label=spellings[term.label]) for term in terms])


def _from_table(rows: list[Row], corpus: Corpus) -> Iterator[Term]:
    """Reads the two columns that a header names, or else the only two: the terms, and then their types."""
    rows = [Row(line, [cell.strip() for cell in cells]) for line, cells in rows if any(map(str.strip, cells))]
    term_column, type_column, width = 0, 1, 2
    has_header = False
    for index, (_, cells) in enumerate(rows[:HEADER_WITHIN]):
        header = list(map(plain_name, cells))
        terms = [header.index(name) for name in TERM_HEADERS if name in header]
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
            rows = rows[index + 1 :]
            break

    for line, cells in rows:
        cells = cells + [""] * (width - len(cells))
        if any(cells[width:]):
            remedy = "quote a term that holds the separator, or add a header that names the columns `term` and `type`"
            raise corpus.error(line, f"expected {width} columns; {remedy}")
        if not (pieces_of(cells[term_column]) and cells[type_column]):
            raise corpus.error(line, "expected a term and its type, such as `aspirin,Drug`")
    distinct_terms, distinct_types = (len({row.cells[column] for row in rows}) for column in (term_column, type_column))
    if not has_header and 2 * distinct_terms < distinct_types:
        raise corpus.error(0, "the types seem to come before the terms; add a header such as `type,term`")
    for line, cells in rows:
        text = cells[term_column]
        yield Term(_pieces(text, in_any_case=text == text.lower()), cells[type_column], line)


def _is_unlike_the_rest(index: int, rows: list[Row]) -> bool:
    """Says whether a row is the first with two cells, and has neither a term nor a type that comes again."""
    cells = rows[index].cells
    if len(cells) != 2 or not all(cells) or any(row.used_width > 1 for row in rows[:index]):
        return False
    return all(set(cells).isdisjoint(row.cells) for row in rows[index + 1 :])


def _from_patterns(text: str, corpus: Corpus) -> Iterator[Term]:
    """Reads the patterns of spaCy's EntityRuler: a string, which is exact, or tokens with ORTH, TEXT or LOWER."""
    for line, value in parse_values(text, corpus):
        for record in value if isinstance(value, list) else [value]:
            match record:
                case {"label": str(label), "pattern": str(phrase)} if label and pieces_of(phrase):
                    yield Term(_pieces(phrase, in_any_case=False), label, line)
                case {"label": str(label), "pattern": [_, *_] as tokens} if label:
                    pieces = tuple(piece for token in tokens for piece in _token_pieces(token, line, corpus))
                    yield Term(pieces, label, line)
                case _:
                    raise corpus.error(line, f'expected {{"label": ..., "pattern": ...}}, not {str(record)[:60]}')


def _token_pieces(token: Any, line: int, corpus: Corpus) -> tuple[Piece, ...]:
    match list(token.items()) if isinstance(token, dict) else None:
        case [(key, str(text))] if key.upper() in (*EXACT_KEYS, "LOWER"):
            return _pieces(text, in_any_case=key.upper() == "LOWER")
    problem = f"cannot match the token {str(token)[:60]}, since only a fixed ORTH, TEXT or LOWER is known"
    raise corpus.error(line, f"{problem}; spell the pattern out, or remove it")


def _pieces(text: str, in_any_case: bool) -> tuple[Piece, ...]:
    return tuple(Piece(piece, in_any_case) for piece in pieces_of(text))
