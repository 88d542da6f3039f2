"""Spells names so that those which mean the same look alike, and divides composite ones."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from ner.text.document import INVISIBLE
from ner.text.letters import MARKS

ACCENT = re.compile("[\u0300-\u036f]")
POSSESSIVE = re.compile(r"\s?['’]s\b")
WORD = re.compile(rf"\d+|(?:[^\W\d_]|[{MARKS}])+")
SUBTYPE = re.compile(r"(?<=type )(i{1,3}|iv|vi{0,3})([a-h])\b")  # "type IIb" is "type 2B"
EMPTY_WORDS = frozenset({"of", "the"})
ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii", "xiii")
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
SAME_WORDS = {word: str(number) for words in (ROMAN, ORDINALS) for number, word in enumerate(words, 1)}
del SAME_WORDS["x"]  # trisomy X is not trisomy 10
SAME_WORDS |= {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "κ": "kappa"}
# English plurals and British spellings. Both sides of a match get them, so a word need not come out right.
RESPELLINGS = [
    (re.compile(r"(?<=...)ies$"), "y"),
    (re.compile(r"(?<=..[^sui])s$"), ""),
    (re.compile(r"(?<=...)our$"), "or"),
    (re.compile(r"[ao]e(?=..)"), "e"),
]

CONJUNCTION = re.compile(r"/|\b(?:and|or)\b", re.IGNORECASE)
BETWEEN_PARTS = re.compile(rf"(?:(?:,\s|{CONJUNCTION.pattern})\s*)+", re.IGNORECASE)
MOST_SHARED_WORDS = 3
LONGEST_COMPOSITE = 200  # characters


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """Returns a name's words in alphabetical order, without case, accents, punctuation and plurals."""
    if not name.isascii():
        name = ACCENT.sub("", unicodedata.normalize("NFKD", INVISIBLE.sub("", name)))
    words = WORD.findall(SUBTYPE.sub(r"\1 \2", POSSESSIVE.sub("", name.casefold())))
    return " ".join(sorted(_respelt(word) for word in words if word not in EMPTY_WORDS))


@lru_cache(maxsize=2**17)
def _respelt(word: str) -> str:
    for pattern, replacement in RESPELLINGS:
        word = pattern.sub(replacement, word)
    return SAME_WORDS.get(word, word)


def are_other_subtypes(words: set[str], other_words: set[str]) -> bool:
    """Tells whether each of two names has a number, or a lone letter, that the other lacks: hepatitis B is not C."""
    sides = (words - other_words, other_words - words)
    has_numbers = all(any(word.isdecimal() for word in side) for side in sides)
    return has_numbers or all(any(len(word) == 1 and word.isalpha() for word in side) for side in sides)


def divisions(name: str) -> Iterator[list[str]]:
    """Yields each way to read a name as several, whose parts share some first or last words.

    One for "breast and ovarian cancer" is "breast cancer" and "ovarian cancer". Those that share more come first.
    """
    if len(name) > LONGEST_COMPOSITE or not CONJUNCTION.search(name):  # a comma is not enough: "Paris, Texas"
        return
    parts = [part.split() for part in BETWEEN_PARTS.split(name)]
    if not all(parts):
        return
    first, *middle, last = parts
    counts = [reversed(range(min(len(words), MOST_SHARED_WORDS + 1))) for words in (first, last)]
    for opening_words, closing_words in product(*counts):
        opening = first[:opening_words]
        closing = last[len(last) - closing_words :]
        wholes = [first + closing, *(opening + words + closing for words in middle), opening + last]
        yield [" ".join(words) for words in wholes]
