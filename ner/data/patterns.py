"""Patterns that are more than a fixed term: regular expressions, and the token patterns of spaCy's EntityRuler."""

import json
import re
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from ner.messages import UserError

SECONDS_FOR_A_PATTERN = 5  # on one buffer of documents, which a sound pattern searches in milliseconds
LONGEST_MATCH = 50  # words that a token pattern may take, which keeps the time linear in the text

# Nothing can interrupt Python's `re` in every thread and on every system, so it runs in a process with a watchdog.
SEARCH = """
import faulthandler, json, re, sys
patterns, texts, seconds = json.load(sys.stdin)
for pattern in map(re.compile, patterns):
    faulthandler.dump_traceback_later(seconds, exit=True)
    print([[row, *match.span()] for row, text in enumerate(texts) for match in pattern.finditer(text)], flush=True)
"""

FORMS: dict[str, Callable[[str], Any]] = {
    "ORTH": str,
    "TEXT": str,
    "LOWER": str.lower,
    "LENGTH": len,
    "IS_ALPHA": str.isalpha,
    "IS_DIGIT": str.isdigit,
    "IS_LOWER": str.islower,
    "IS_UPPER": str.isupper,
    "IS_TITLE": str.istitle,
    "IS_PUNCT": lambda word: not any(map(str.isalnum, word)),
}
REPEATS = {"": (1, 1), "?": (0, 1), "*": (0, LONGEST_MATCH), "+": (1, LONGEST_MATCH)}  # the fewest and the most


class Regex(NamedTuple):
    source: str
    place: str  # its file and line


class Test(NamedTuple):
    """One condition on a word: a form of it is among some values, or is not, or holds a match."""

    form: str
    wanted: Regex | tuple[Any, ...]
    is_negated: bool = False


class Token(NamedTuple):
    tests: tuple[Test, ...]
    fewest: int
    most: int


class Pattern(NamedTuple):
    """Either a regular expression, which is searched for in the text, or tokens, which are matched word by word."""

    rule: Regex | tuple[Token, ...]
    label: str
    line: int
    id: str | None = None


def checked_regex(source: str, place: str) -> Regex:
    try:
        re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        raise UserError(f"{place}: {source!r:.60} is not a regular expression: {error}") from None
    return Regex(source, place)


def search(regexes: Sequence[Regex], texts: Sequence[str]) -> list[list[list[int]]]:
    """Returns each expression's matches, as [the text's number, start, end]. One that takes too long is an error."""
    if not regexes:
        return []
    seconds = SECONDS_FOR_A_PATTERN * (1 + sum(map(len, texts)) / 2**20)
    request = json.dumps([[regex.source for regex in regexes], list(texts), seconds])
    done = subprocess.run([sys.executable, "-I", "-S", "-c", SEARCH], input=request, capture_output=True, text=True)
    lines = done.stdout.split("\n")[:-1]
    if len(lines) < len(regexes):
        slow = regexes[len(lines)]
        remedy = "rewrite it without a repeat inside a repeat, as in (a+)+"
        raise UserError(f"{slow.place}: the pattern {slow.source!r:.60} was stopped after {seconds:.0f} s; {remedy}")
    return list(map(json.loads, lines))


def read_token(token: Any, place: str) -> Token:
    """Reads one token of a spaCy pattern. What would need a lemmatiser or a parser is refused."""
    given = {str(key).upper(): value for key, value in token.items()} if isinstance(token, dict) else {"": token}
    repeats = REPEATS.get(str(given.pop("OP", "")))
    tests = []
    for form, value in given.items():
        match value if form in FORMS else None:
            case str() | int():
                tests.append(Test(form, (value,)))
            case {"IN": list(values), **rest} if not rest:
                tests.append(Test(form, tuple(values)))
            case {"NOT_IN": list(values), **rest} if not rest:
                tests.append(Test(form, tuple(values), is_negated=True))
            case {"REGEX": str(source), **rest} if not rest:
                tests.append(Test(form, checked_regex(source, place)))
            case _:
                repeats = None
    if not repeats:
        known = f"the keys are {', '.join(FORMS)}, each with a value, IN, NOT_IN or REGEX, and OP with ?, * or +"
        raise UserError(f"{place}: cannot match the token {str(token)[:60]}; {known}")
    return Token(tuple(tests), *repeats)


def words_that_pass(tokens: Collection[Token], words: Collection[str]) -> list[set[str]]:
    """Returns, for each token, those of the words that pass all of its tests."""
    tests = [test for token in tokens for test in token.tests]
    forms = {form: {word: FORMS[form](word) for word in words} for form in {test.form for test in tests}}
    regexes = list({test.wanted for test in tests if isinstance(test.wanted, Regex)})
    texts = list({str(value) for by_word in forms.values() for value in by_word.values()})
    searched = zip(regexes, search(regexes, texts), strict=True)
    found = {regex: {texts[row] for row, _, _ in matches} for regex, matches in searched}

    def passes(test: Test, word: str) -> bool:
        value = forms[test.form][word]
        if isinstance(test.wanted, Regex):
            return str(value) in found[test.wanted]
        return (value in test.wanted) != test.is_negated

    return [{word for word in words if all(passes(test, word) for test in token.tests)} for token in tokens]


def match_tokens(
    tokens: Sequence[Token], passing: Sequence[set[str]], words: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """Yields the longest match that starts at each word. `passing` is what `words_that_pass` gave for the tokens."""
    for start in range(len(words)):
        limit = min(start + LONGEST_MATCH, len(words))
        ends = {start}  # of all the ways in which the tokens so far can match
        for index, token in enumerate(tokens):
            reached = set() if token.fewest else set(ends)
            for _ in range(token.most):
                ends = {end + 1 for end in ends if end < limit and words[end] in passing[index]} - reached
                reached |= ends
                if not ends:
                    break
            ends = reached
        if ends and max(ends) > start:
            yield start, max(ends)
