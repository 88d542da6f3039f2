"""Which mentions are the same thing. When in doubt, they are kept apart. docs/relations.md states the rules."""

import re
import unicodedata
from collections.abc import Sequence

from ner.data.document import Span

PERSON_TYPES = {"per", "pers", "person", "persons", "peop", "people"}
SMALL_WORDS = {"a", "an", "and", "at", "de", "for", "in", "of", "on", "the", "to", "&"}
ACRONYM = r"((?:[^\W\d_]\.?){2,10})"
ACRONYM_AFTER, ACRONYM_BEFORE = re.compile(rf"\s*\(\s*{ACRONYM}\s*\)"), re.compile(rf"(?<![\w.]){ACRONYM}\s*\(\s*$")
TITLE = re.compile(r"(?:Mr|Mrs|Ms|Miss|Mme|Madame|Dr|Prof|Professor|President|Sir|Lord|Lady|Herr|Frau)\.?\s+")
# These tell one member of a family from another.
RELATIVE_BEFORE = re.compile(r"\b(Mrs|Mme|Madame|Lady|Frau)\.?\s*$")
RELATIVE_AFTER = re.compile(r",?\s*(Jr|Sr|Junior|Senior|II|III)\b")
WHOLE_NAME_IN_A_WORD = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{3,}")  # Japanese, Chinese and Korean


def key_of(name: str) -> str:
    """Letter case, white space and the encoding of accents make no difference."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def identity(text: str, span: Span, name: str, document: int) -> tuple[str, str, str, int]:
    """Mentions are one node if this is equal. `name` is the mention's full name."""
    if span.label.casefold() not in PERSON_TYPES:
        return span.label, key_of(name), "", 0
    # Another document's person of the same one-word name need not be this one.
    lone = len(TITLE.sub("", name).split()) == 1 and not WHOLE_NAME_IN_A_WORD.fullmatch(name)
    return span.label, key_of(name), _relative(text, span), document if lone else 0


def _relative(text: str, span: Span) -> str:
    found = RELATIVE_AFTER.match(text, span.end) or RELATIVE_BEFORE.search(text[max(span.start - 12, 0) : span.start])
    return found[1] if found else ""


def full_names(text: str, entities: Sequence[Span]) -> dict[Span, str]:
    """For each mention of one document, the fullest name that the document is sure to mean by it."""
    names = {span: " ".join(text[span.start : span.end].split()) for span in sorted(entities)}
    definitions: dict[tuple[str, str], dict[str, str]] = {}  # by type and acronym, the names by their keys
    bearers: dict[tuple[str, str], dict[str, Span]] = {}  # by type and word, the first mention of each full name
    for span, name in names.items():
        if acronym := _defined_acronym(text, span, name):
            definitions.setdefault((span.label, acronym), {}).setdefault(key_of(name), name)
        words = key_of(name).split()
        for word in words if span.label.casefold() in PERSON_TYPES and len(words) > 1 else ():
            bearers.setdefault((span.label, word), {}).setdefault(key_of(name), span)

    resolved = dict(names)
    for span, name in names.items():
        if len(defined := definitions.get((span.label, name.replace(".", "")), {})) == 1:
            (resolved[span],) = defined.values()
        elif len(people := bearers.get((span.label, key_of(name)), {})) == 1:
            ((key, first),) = people.items()
            relative = _relative(text, span) or _relative(text, first)
            if first.start < span.start and key.split()[-1] == key_of(name) and not relative:
                resolved[span] = names[first]
    return resolved


def _defined_acronym(text: str, span: Span, name: str) -> str | None:
    """As in `World Health Organization (WHO)` or `WHO (World Health Organization)`."""
    found = ACRONYM_AFTER.match(text, span.end)
    if not found and text[span.end : span.end + 3].lstrip().startswith(")"):
        found = ACRONYM_BEFORE.search(text[max(span.start - 30, 0) : span.start])
    acronym, words = found[1].replace(".", "") if found else "", re.split(r"[\s-]+", name.strip("-"))
    # Every word gives its initial, though a small one may not.
    initials = "".join(re.escape(word[:1]) + "?" * (word.casefold() in SMALL_WORDS) for word in words)
    spelt = len(words) <= 16 and sum(map(str.isupper, acronym)) > 1 and re.fullmatch(initials, acronym, re.IGNORECASE)
    return acronym if spelt else None
