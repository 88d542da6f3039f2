"""Find a name in a text again, whatever its case, accents, spacing or escapes."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import unquote

from ner.text.document import INVISIBLE
from ner.text.edits import EditedText
from ner.text.letters import MARKS, UNSPACED, plain_letters, plain_punctuation
from ner.text.markup import ESCAPE, unescaped
from ner.text.units import SCRIPTS, cuts_in

T = TypeVar("T")

# As a URL, quoted-printable mail and a program's string write a character.
BYTE_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+|=[C-F][0-9A-F](?:=[89AB][0-9A-F])+")
STRING_ESCAPE = re.compile(r"\\(?:u([0-9A-Fa-f]{4})|[nrt](?![a-z]))")
BROKEN_LINE = re.compile(r"(?<=[^\W\d])[-=\u2010][ \t]*(?:\r\n?|\n)[ \t>]*(?=[^\W\d])")
LETTER = rf"[^\W\d_{UNSPACED}]"
PIECE = re.compile(rf"{LETTER}(?:{LETTER}|[{MARKS}]){{0,200}}|\d+|[{UNSPACED}](?<=\w)[{MARKS}]*")
OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f]")  # accents, and Semitic vowels
BARE_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
WIDEST_GAP = 3  # characters between two pieces of a name, not counting white space
LONGEST_SPELLING = 100  # characters

SHORTEST_STEM = 4
LONGEST_ENDING = 3


class Piece(NamedTuple):
    """A run of letters or of digits. A name starts and ends where a piece does."""

    start: int
    end: int
    spelling: str


class Spellings(Generic[T]):
    """Maps the spellings of names to values, and finds them in time that is linear in a text's length."""

    def __init__(self) -> None:
        self.values: dict[str, T] = {}
        self.prefixes: set[str] = set()
        self.stems: dict[str, T] = {}

    def add(self, name: str, value: T) -> None:
        """Add a name, unless it is there already. `Müller` is also found as `Mueller`."""
        for spelling in (spelling_of(name), spelling_of(name.lower().translate(SPELT_OUT))):
            if 0 < len(spelling) <= LONGEST_SPELLING:
                self.values.setdefault(spelling, value)
                self.prefixes.update(spelling[:end] for end in range(1, len(spelling) + 1))
            for stem in (spelling, spelling[:-1] if spelling.endswith((*"aeiosаяь",)) else spelling):
                if len(stem) >= SHORTEST_STEM and not stem.isdigit():
                    self.stems.setdefault(stem, value)

    def find(self, text: str) -> Iterator[tuple[int, int, T]]:
        """Yield the start, the end and the value of each use of a name, be it inflected. Uses may overlap."""
        pieces = list(pieces_of(text))
        for first, piece in enumerate(pieces):
            spelling = piece.spelling
            last = first
            while spelling in self.prefixes:
                if spelling in self.values:
                    yield piece.start, pieces[last].end, self.values[spelling]
                last += 1
                if last == len(pieces) or not _are_close(pieces[last - 1], pieces[last], text):
                    break
                spelling += pieces[last].spelling
            if piece.spelling not in self.values and (stem := self._stem_of(piece, text)):
                yield piece.start, piece.end, self.stems[stem]

    def _stem_of(self, piece: Piece, text: str) -> str | None:
        """Return the name that a word inflects, as `Lunds` and `Ивановой` do. One in lower case may only add an s."""
        spelling = piece.spelling
        if text[piece.start].islower():
            stem = spelling.removesuffix("s")
            return stem if stem in self.stems and stem in self.values else None
        stems = (spelling[: len(spelling) - ending] for ending in range(min(LONGEST_ENDING + 1, len(spelling))))
        return next(filter(self.stems.__contains__, stems), None)

    def occur_within(self, text: str, shortest: int) -> bool:
        """Say whether a text holds a name of at least this length, even inside a word."""
        letters = spelling_of(text)
        for start in range(len(letters)):
            for end in range(start + shortest, len(letters) + 1):
                if letters[start:end] in self.values:
                    return True
                if letters[start:end] not in self.prefixes:
                    break
        return False


def _are_close(before: Piece, after: Piece, text: str) -> bool:
    return len("".join(text[before.end : after.start].split())) <= WIDEST_GAP


def spelling_of(name: str) -> str:
    """Return a name's letters and digits alone, without case or accents."""
    return "".join(map(_folded, PIECE.findall(name)))


@lru_cache(maxsize=1 << 16)
def _folded(letters: str) -> str:
    bare = OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", letters).casefold())
    return unicodedata.normalize("NFC", bare).translate(BARE_LETTERS)


def pieces_of(text: str) -> Iterator[Piece]:
    for found in PIECE.finditer(text):
        for start, end, spelling in _pieces_of_word(found[0]):
            yield Piece(found.start() + start, found.start() + end, spelling)


@lru_cache(maxsize=1 << 16)
def _pieces_of_word(word: str) -> list[Piece]:
    """Divide a word before an inner capital, as in `MariaLund`, and wherever its script may attach a particle."""
    cuts = {0, len(word), *(() if word.isascii() else cuts_in(word, tuple(SCRIPTS)))}
    for index in range(1, len(word)):
        if word[index].isupper() and (word[index - 1].islower() or word[index + 1 : index + 2].islower()):
            cuts.add(index)
    return [Piece(start, end, _folded(word[start:end])) for start, end in pairwise(sorted(cuts))]


def decoded(text: str) -> EditedText:
    """Return all of a text, its markup included, with its escapes undone and its broken words closed up."""
    plain = EditedText.of(text)
    for _ in range(2):  # text is often escaped twice
        plain = plain.sub(ESCAPE, unescaped).sub(BYTE_ESCAPES, _from_bytes)
    plain = plain.sub(STRING_ESCAPE, lambda escape: chr(int(escape[1], 16)) if escape[1] else " ")
    plain = plain.sub(BROKEN_LINE, lambda _: "").sub(INVISIBLE, lambda _: "")
    return plain if plain.text.isascii() else plain_punctuation(plain_letters(plain))


def _from_bytes(escapes: re.Match[str]) -> str:
    """Return what escaped bytes spell in UTF-8, or else in Latin-1."""
    quoted = escapes[0].replace("=", "%")
    try:
        return unquote(quoted, errors="strict")
    except UnicodeError:
        return unquote(quoted, encoding="latin-1")
