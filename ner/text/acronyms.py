"""Finds the acronym that a text defines for a name, as "Wilson disease (WD)" and "WD (Wilson disease)" do."""

import re

from ner.text.document import Span

# It may hold digits, dots and hyphens, as SCA3, U.N. and A-T do. Text that came as words has spaces around a hyphen.
ACRONYM = r"([^\W_](?:[^\W_]|\.| ?- ?){1,11})"
ACRONYM_AFTER = re.compile(rf"\s*\(\s*{ACRONYM}\s*[);]")
ACRONYM_BEFORE = re.compile(rf"(?<![\w.]){ACRONYM}\s*\(\s*$")
CLOSING_BRACKET = re.compile(r"\s{0,2}\)")
LOOKBEHIND = 30  # characters
WORD = re.compile(r"[^\W_]+")


def defined_acronym(text: str, name: Span) -> Span | None:
    """Returns the acronym that is defined beside a name, with the name's type. Both spans count characters."""
    match = ACRONYM_AFTER.match(text, name.end)
    if not match and CLOSING_BRACKET.match(text, name.end):
        match = ACRONYM_BEFORE.search(text, max(name.start - LOOKBEHIND, 0), name.start)
    if match and stands_for(match[1], text[name.start : name.end]):
        return Span(match.start(1), match.end(1), name.label)
    return None


def stands_for(acronym: str, name: str) -> bool:
    """Tells whether an acronym has two capitals, and is made of a name's letters.

    Either they come in the name's order, from its first letter on (Schwartz and Hearst 2003), or they are its initials
    in any order, as in "myotonic dystrophy (DM)".
    """
    letters = "".join(WORD.findall(acronym)).casefold()
    words = WORD.findall(name.casefold())
    if sum(character.isupper() or character.isdigit() for character in acronym) < 2 or letters.isdigit():
        return False
    if len(letters) >= len("".join(words)):
        return False
    if sorted(letters) == sorted(word[0] for word in words):
        return True
    if words[0] == "the" and not letters.startswith("t"):
        words = words[1:]
    remaining = iter("".join(words))
    return next(remaining, "") == letters[0] and all(letter in remaining for letter in letters[1:])
