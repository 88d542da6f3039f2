"""Divide words into smaller units, for a model whose gold often starts or ends inside a word, as in 서울에서.

A word is divided wherever a name could start or end. Whether the ב of ברלין is a prefix is then the model's decision.
Checkpoints store the names of their units, so what a name means must stay as it is.
"""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from ner.text.document import INVISIBLE, Document
from ner.text.projection import with_words_cut
from ner.text.splitter import find_words
from ner.text.visible import as_seen

Units = tuple[str, ...]  # keys of SCRIPTS, prefixes such as "al-" and suffixes such as "-ssa"; none for whole words

# Words are divided if that mends this many cuts for each gold span. Slips in annotation stay well below it.
LEAST_CUTS_PER_SPAN = 0.02
LEAST_CUTS_PER_SPAN_FOR_ONE_UNIT = 0.001
# A unit must have been cut from this many different stems.
LEAST_STEMS_FOR_A_SCRIPT = 2
LEAST_STEMS_FOR_AN_AFFIX = 3
LONGEST_AFFIX = 6  # letters
SHORTEST_STEM = 2
MOST_AFFIXES_SHOWN = 5

LEADING_JAMO = re.compile("[\u1100-\u115f\ua960-\ua97c]")
# Hangul's vowels and final consonants, the Arabic tatweel, and the skin tones of emoji.
CONTINUES_A_LETTER = re.compile("[\u1160-\u11ff\ud7b0-\ud7ff\u0640\U0001f3fb-\U0001f3ff]")
HANGUL = re.compile("[\u1100-\u11ff\ua960-\ua97c]")  # what a syllable decomposes into
# A conjunction, a relative particle, a preposition and an article. One letter may be left, as in בת"א.
HEBREW_PREFIXES = re.compile("ו?(?:ל?כש|מ?ש)?(?:מ?[בכל]|מ)?ה?(?=.)")
# A conjunction and a preposition. The article is usually part of the name.
ARABIC_PREFIXES = re.compile("[وف]?[بكل]?(?=..)")


class Script(NamedTuple):
    """A script whose affixes are known. `cuts` takes a word's base letters, and counts those before each cut."""

    description: str
    cuts: Callable[[str], list[int]]


def around_syllables(bases: str) -> list[int]:
    return [index for index in range(1, len(bases)) if HANGUL.search(bases, index - 1, index + 1)]


def after_each_letter(prefixes: re.Pattern[str], bases: str) -> list[int]:
    found = prefixes.match(bases)
    return list(range(1, found.end() + 1)) if found else []


SCRIPTS = {
    "hangul": Script("Hangul syllables", around_syllables),
    "hebrew": Script("Hebrew prefixes", lambda bases: after_each_letter(HEBREW_PREFIXES, bases)),
    "arabic": Script("Arabic prefixes", lambda bases: after_each_letter(ARABIC_PREFIXES, bases)),
}


def learn_units(documents: Sequence[Document]) -> Units:
    """Choose the units that training data calls for. There are none unless its character spans often cut words."""
    span_count = sum(len(document.entities) for document in documents)
    cut_counts: Counter[str] = Counter()
    stems = defaultdict(set)
    for document in documents:
        for word, position, is_start in gold_cuts(document):
            if unit := unit_for(word, position, is_start):
                cut_counts[unit] += 1
                stems[unit].add(folded(word[position:] if is_start else word[:position]))
    units = []
    for unit, count in cut_counts.most_common():
        least_stems = LEAST_STEMS_FOR_A_SCRIPT if unit in SCRIPTS else LEAST_STEMS_FOR_AN_AFFIX
        if len(stems[unit]) >= least_stems and count >= LEAST_CUTS_PER_SPAN_FOR_ONE_UNIT * span_count:
            units.append(unit)
    is_worth_it = sum(cut_counts[unit] for unit in units) >= LEAST_CUTS_PER_SPAN * span_count
    return tuple(units) if is_worth_it else ()


def split_words(document: Document, units: Sequence[str]) -> Document:
    """Return the document with its words divided into units. A document that came as words is left as it is."""
    if document.text is None or not units:
        return document
    # The cuts depend on the text alone, so words that are already divided stay as they are.
    seen = as_seen(document.text)
    cuts = [start + cut for start, end in find_words(seen.text) for cut in cuts_in(seen.text[start:end], tuple(units))]
    cuts = [cut for cut in cuts if seen.ends[cut - 1] <= seen.starts[cut]]  # a ligature has no offset inside it
    return with_words_cut(document, seen, cuts)


def describe_units(units: Sequence[str]) -> str:
    """Describe units in a phrase, such as "words divided at Hangul syllables"."""
    parts = [SCRIPTS[unit].description for unit in units if unit in SCRIPTS]
    if affixes := [unit for unit in units if unit not in SCRIPTS]:
        shown = ", ".join(affixes[:MOST_AFFIXES_SHOWN])
        hidden = len(affixes) - MOST_AFFIXES_SHOWN
        parts.append(f"{shown} and {hidden} more affixes" if hidden > 0 else shown)
    return f"words divided at {' and at '.join(parts)}" if parts else "whole words"


def gold_cuts(document: Document) -> Iterator[tuple[str, int, bool]]:
    """Yield each word that a gold span cuts, the position of the cut in it, and whether the span starts there."""
    if not document.entities:
        return
    seen = as_seen(document.text or "")
    words = find_words(seen.text)
    for span in document.entities:
        for offset in (span.start, span.end):
            edge = seen.position_of(offset)
            index = bisect_left(words, (edge, edge)) - 1
            if index >= 0 and edge < words[index][1]:
                start, end = words[index]
                yield seen.text[start:end], edge - start, offset == span.start


def unit_for(word: str, position: int, is_start: bool) -> str | None:
    """Name the unit that would divide a word at `position`, if any would."""
    affix = folded(word[:position] if is_start else word[position:])
    candidates = list(SCRIPTS)
    if all(unicodedata.category(character)[0] in "LM" for character in affix):
        candidates.append(f"{affix}-" if is_start else f"-{affix}")
    return next((unit for unit in candidates if position in cuts_in(word, (unit,))), None)


@lru_cache(maxsize=1 << 16)
def cuts_in(word: str, units: Units) -> tuple[int, ...]:
    """List the positions at which the units divide a word, in order."""
    letters = letters_of(word)
    bases = "".join(unicodedata.normalize("NFKD", letter)[0] for letter in letters)
    cuts = {cut for name, script in SCRIPTS.items() if name in units for cut in script.cuts(bases)}
    for length in range(1, min(LONGEST_AFFIX, len(letters) - SHORTEST_STEM) + 1):
        if folded("".join(letters[:length])) + "-" in units:
            cuts.add(length)
        if "-" + folded("".join(letters[-length:])) in units:
            cuts.add(len(letters) - length)
    positions = [0, *accumulate(map(len, letters))]
    return tuple(positions[cut] for cut in sorted(cuts))


def letters_of(word: str) -> list[str]:
    """Divide a word into letters as a reader sees them: each with its marks, and a Hangul syllable whole."""
    letters = [word[0]]
    for before, character in pairwise(word):
        is_mark = unicodedata.category(character)[0] == "M" or INVISIBLE.match(character)
        if is_mark or CONTINUES_A_LETTER.match(character) or LEADING_JAMO.match(before):
            letters[-1] += character
        else:
            letters.append(character)
    return letters


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())
