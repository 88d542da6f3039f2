"""Finds the acronyms that a text defines, as "Wilson disease (WD)" and "WD (Wilson disease)" do."""

import re
from collections.abc import Iterable, Mapping

from ner.text.document import Span

# It may hold digits, dots and hyphens, as SCA3, U.N. and A-T do. Text that came as words has spaces around a hyphen.
ACRONYM = r"([^\W_](?:[^\W_]|\.| ?- ?){1,11})"
ACRONYM_AFTER = re.compile(rf"\s*\(\s*{ACRONYM}\s*[);]")
ACRONYM_BEFORE = re.compile(rf"(?<![\w.]){ACRONYM}\s*\(\s*$")
CLOSING_BRACKET = re.compile(r"\s{0,2}\)")
IN_BRACKETS = re.compile(rf"\(\s{{0,2}}{ACRONYM}\s{{0,2}}[);,]")
CLAUSE_END = re.compile(r"[.;:]\s|[()]")
HYPHENATED = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
LOOKBEHIND = 30  # characters
LONGEST_NAME = 200  # characters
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


def is_acronym(name: str) -> bool:
    return re.fullmatch(ACRONYM, name) is not None and sum(map(str.isupper, name)) > sum(map(str.islower, name))


def definitions(text: str, names: Iterable[Span]) -> dict[str, str]:
    """Maps each acronym in a text to what it stands for.

    That is the one of the `names` that it is defined beside, or else the words before it in brackets. A name that is
    an acronym and has no definition stands for another name of its type, if it has all of that name's initials.
    """
    written = {span: text[span.start : span.end] for span in sorted(names)}
    defined: dict[str, str] = {}
    for span, name in written.items():
        if acronym := defined_acronym(text, span):
            defined.setdefault(text[acronym.start : acronym.end], name)
    for bracket in IN_BRACKETS.finditer(text):
        if long_form := _long_form(bracket[1], text[max(bracket.start() - LONGEST_NAME, 0) : bracket.start()]):
            defined.setdefault(bracket[1], long_form)

    alike: dict[tuple[str, str], dict[str, None]] = {}  # the distinct names of each type and first letter
    for span, name in written.items():
        alike.setdefault((span.label, name[:1].casefold()), {})[name] = None
    for group in alike.values():
        for short in filter(is_acronym, group):
            if long_form := next((name for name in group if _has_initials(short, name)), None):
                defined.setdefault(short, long_form)
    return defined


def _has_initials(acronym: str, name: str) -> bool:
    words = WORD.findall(name)
    letters = iter(acronym.casefold())
    has_all = len(words) > 1 and acronym not in name and all(word[0].casefold() in letters for word in words)
    return has_all and stands_for(acronym, name)


def _long_form(acronym: str, before: str) -> str | None:
    """Returns the fewest words at the end of `before` that an acronym stands for."""
    clause = CLAUSE_END.split(before)[-1]
    most_words = min(len(acronym) + 5, 2 * len(acronym))  # as Schwartz and Hearst have it
    starts = [word.start() for word in WORD.finditer(clause)][-most_words:]
    return next((clause[start:].strip() for start in reversed(starts) if stands_for(acronym, clause[start:])), None)


def spelt_out(name: str, defined: Mapping[str, str]) -> str:
    """Returns a name with its acronyms replaced by what they stand for, and without any that it defines itself."""
    name = IN_BRACKETS.sub(lambda bracket: "" if bracket[1] in defined else bracket[0], name)
    if name in defined:
        name = defined[name]  # which may hold another, as "attenuated FAP (AFAP)" does

    def long_form(word: re.Match[str]) -> str:
        return defined.get(word[0]) or defined.get(word[0].removesuffix("s")) or word[0]

    return WORD.sub(long_form, HYPHENATED.sub(long_form, name))
