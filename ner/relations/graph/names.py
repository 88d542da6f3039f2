"""Decides which mentions name the same thing. When in doubt, it keeps them apart. docs/relations.md has the rules."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ner.text.acronyms import defined_acronym, stands_for
from ner.text.document import Span

PERSON_TYPES = {"per", "pers", "person", "persons", "peop", "people"}
TITLE = re.compile(r"(?:Mr|Mrs|Ms|Miss|Mme|Madame|Dr|Prof|Professor|President|Sir|Lord|Lady|Herr|Frau)\.?\s+")
CJK_FULL_NAME = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{3,}")  # written as one word

# A family marker tells one member of a family from another.
FAMILY_MARKER_BEFORE = re.compile(r"\b(Mrs|Mme|Madame|Lady|Frau)\.?\s*$")
FAMILY_MARKER_AFTER = re.compile(r",?\s*(Jr|Sr|Junior|Senior|II|III)\b")
FAMILY_MARKER_LOOKBEHIND = 12  # characters
MOST_NAMES_COMPARED = 20  # of a node's commonest


class NodeKey(NamedTuple):
    """Two mentions are one node if their keys are equal."""

    type: str
    name: str
    family_marker: str = ""
    document: int | None = None  # given if the name means one thing only within that document


def name_at(span: Span, text: str) -> str:
    return " ".join(text[span.start : span.end].split())


def normalise(name: str) -> str:
    """Spell a name so that letter case, white space and the encoding of accents make no difference."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def node_key(text: str, span: Span, name: str, document: int) -> NodeKey:
    """Return the key of the node for a mention, given its full `name` and the number of its document."""
    if not is_person(span.label):
        return NodeKey(span.label, normalise(name))
    # A person of the same one-word name in another document need not be this one.
    is_one_word = len(TITLE.sub("", name).split()) == 1 and not CJK_FULL_NAME.fullmatch(name)
    return NodeKey(span.label, normalise(name), _family_marker(text, span), document if is_one_word else None)


def full_names(text: str, entities: Sequence[Span]) -> dict[Span, str]:
    """Map each mention in one document to the fullest name that the document is sure to mean by it."""
    names = {span: name_at(span, text) for span in sorted(entities)}

    # Both map a type and a short form to the names that it could stand for, and each name to its first mention.
    by_acronym: dict[tuple[str, str], dict[str, Span]] = defaultdict(dict)
    by_word: dict[tuple[str, str], dict[str, Span]] = defaultdict(dict)
    for span, name in names.items():
        normalised = normalise(name)
        if acronym := defined_acronym(text, span):
            by_acronym[span.label, text[acronym.start : acronym.end].replace(".", "")].setdefault(normalised, span)
        words = normalised.split()
        if is_person(span.label) and len(words) > 1:
            for word in words:
                by_word[span.label, word].setdefault(normalised, span)

    resolved = dict(names)
    for span, name in names.items():
        definition = _only_mention(by_acronym[span.label, name.replace(".", "")])
        person = _only_mention(by_word[span.label, normalise(name)])
        if definition:
            resolved[span] = names[definition]
        elif person and _is_later_surname(text, span, person):
            resolved[span] = names[person]
    return resolved


def commonest_full_name(names: Counter[str], label: str) -> str:
    """Return the commonest of an entity's names that is not short for another. In a tie the longest wins."""
    candidates = [name for name, _ in names.most_common(MOST_NAMES_COMPARED)]

    def is_short(name: str) -> bool:
        if " " in TITLE.sub("", name):
            return False
        is_one_of_two_names = is_person(label) and any(" " in TITLE.sub("", other) for other in candidates)
        return is_one_of_two_names or any(stands_for(name, other) for other in candidates)

    return max(candidates, key=lambda name: (not is_short(name), names[name], len(name)))


def _only_mention(candidates: dict[str, Span]) -> Span | None:
    """Return the first mention of the one candidate name, or None if there are several or none."""
    return next(iter(candidates.values())) if len(candidates) == 1 else None


def _is_later_surname(text: str, span: Span, full: Span) -> bool:
    """Tell whether `span` repeats the last word of the earlier name `full`, and could not be a relative's."""
    surname = normalise(text[full.start : full.end]).split()[-1]
    if span.start <= full.start or normalise(text[span.start : span.end]) != surname:
        return False
    return not _family_marker(text, span) and not _family_marker(text, full)


def is_person(label: str) -> bool:
    return label.casefold() in PERSON_TYPES


def _family_marker(text: str, span: Span) -> str:
    """Return the word such as `Jr` or `Mrs` that stands next to a mention, or an empty string."""
    preceding = text[max(span.start - FAMILY_MARKER_LOOKBEHIND, 0) : span.start]
    match = FAMILY_MARKER_AFTER.match(text, span.end) or FAMILY_MARKER_BEFORE.search(preceding)
    return match[1] if match else ""
