"""Place entities that are given as strings, without offsets, in their text."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ner.text.document import Document, Span, sentence_key
from ner.text.units import SCRIPTS, split_words

LONGEST_STRING = 500  # characters; a longer one is not looked for, which keeps the time linear in the text

Extent = tuple[int, int]  # a start and an end, in characters


class Placement(NamedTuple):
    spans: list[Span | None]  # one for each string, in characters; None if the text does not hold it
    repeats: list[Span]  # where a string comes again later in the text, without having been listed again


def place_strings(document: Document, strings: Sequence[tuple[str, str]], in_order: bool = True) -> Placement:
    """Find a span for each (string, type), in a document whose text has been split into words.

    A string covers whole words. Its white space and Unicode form do not count, and its letter case counts only if the
    text has it in that case. It takes its first unused occurrence after the previous string, or else its first unused
    one. An occurrence within a longer string comes last, so "Paris" is nested in "Paris Hilton" only if it must be.
    A string that is listed more often than it occurs is also looked for without Korean particles and Hebrew or Arabic
    prefixes, as 서울 in 서울에서. Failing that, it gets its last span again.
    """
    text = document.text or ""
    distinct = {string for string, _ in strings}
    listed = Counter(key_of(string) for string, _ in strings if len(string) <= LONGEST_STRING)
    by_key = find_occurrences(document, listed)
    if lacking := [key for key in listed if not key.isascii() and len(by_key.get(key, [])) < listed[key]]:
        by_key |= find_occurrences(split_words(document, tuple(SCRIPTS)), lacking)
    occurrences = {string: prefer_same_case(by_key.get(key_of(string), []), string, text) for string in distinct}
    nested = find_nested({extent for extents in occurrences.values() for extent in extents})
    apart = {string: [extent for extent in occurrences[string] if extent not in nested] for string in distinct}
    within = {string: [extent for extent in occurrences[string] if extent in nested] for string in distinct}

    spans: list[Span | None] = []
    latest: dict[str, Span] = {}
    position = 0
    for string, label in strings:
        if unused := apart[string] or within[string]:
            following = bisect_left(unused, (position, 0))
            latest[string] = Span(*unused.pop(following if following < len(unused) else 0), label)
            position = latest[string].start if in_order else 0
        spans.append(latest[string]._replace(label=label) if string in latest else None)

    taken = {span[:2] for span in spans if span}
    repeats = {
        Span(start, end, span.label)
        for string, span in latest.items()
        for start, end in apart[string]
        if start >= span.end and (start, end) not in taken
    }
    return Placement(spans, sorted(repeats))


def key_of(string: str) -> str:
    """Spell a string as it is compared. Language models and word processors change one kind of quote into another."""
    return sentence_key([string]).replace("’", "'").replace("“", '"').replace("”", '"')


def find_occurrences(document: Document, keys: Collection[str]) -> dict[str, list[Extent]]:
    """List, for each key, the runs of whole words that spell it."""
    text = document.text or ""
    offsets = [pair for sentence in document.sentences for pair in sentence.offsets or []]
    words = [key_of(text[start:end]) for start, end in offsets]
    ordered = sorted(keys)
    found = defaultdict(list)
    for first in range(len(words)):
        run = ""
        for last in range(first, len(words)):
            run += words[last]
            nearest = bisect_left(ordered, run)  # if any key begins with the run, this one does
            if not run or nearest == len(ordered) or not ordered[nearest].startswith(run):
                break
            if ordered[nearest] == run:
                found[run].append((offsets[first][0], offsets[last][1]))
    return found


def prefer_same_case(extents: list[Extent], string: str, text: str) -> list[Extent]:
    """Keep the occurrences that have the string's own capitals, if there are any, so that "US" is not "us"."""
    capitals = list(filter(str.isupper, string))
    return [(start, end) for start, end in extents if list(filter(str.isupper, text[start:end])) == capitals] or extents


def find_nested(extents: Collection[Extent]) -> set[Extent]:
    """Find the extents that lie within another."""
    nested = set()
    reach = 0
    for start, end in sorted(extents, key=lambda extent: (extent[0], -extent[1])):
        if end <= reach:
            nested.add((start, end))
        reach = max(reach, end)
    return nested
