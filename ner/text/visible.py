"""Turn a raw text into what a person sees in it, and keep the way back to its offsets."""

import re
from collections.abc import Iterator

from ner.text import markup
from ner.text.edits import Edit, EditedText
from ner.text.letters import plain_letters

# A text without any of these is seen as it is written, which most are.
MAY_DIFFER = re.compile(r"[<>&#\[*_~`\r\n\x80-\U0010ffff]")
# In order. A step is skipped unless the text has one of its characters.
MARKUP_STEPS = (
    ("<", markup.tag_edits),
    ("&", markup.escape_edits),
    (">", markup.quote_edits),
    ("#", markup.heading_edits),
    ("[", markup.link_edits),
    ("[", markup.link_edits),  # a label may hold a picture, which is written as a link
    ("*_~`", markup.emphasis_edits),
)

RAISED_DIGIT = "[⁰¹²³⁴-⁹]"
FOOTNOTE_MARK = re.compile(
    rf"(?P<raised>{RAISED_DIGIT}+(?:[,˒⁻–-]{RAISED_DIGIT}+)*)|(?P<markdown>\[\^[\w-]+\])|(?:\[[1-9][0-9]{{0,2}}\])+"
)
# These take an exponent. So does any single letter, and any two that start in lower case.
RAISED_TO_A_POWER = re.compile(r".|[a-zµμ].|Km|KM|chi|cos|sin|tan|log|sec|min|mol|inch|feet|(?:mile|\w*met(?:er|re))s?")
YEAR = re.compile(r"(?:1[5-9]|20)[0-9]{2}")
CLOSING_PUNCTUATION = ".,;:!?\"'”’»"

LINE_END_HYPHEN = re.compile(r"([-\u2010\u00ad])(?<=\w.)[ \t]*(?:\r\n?|\n)[ \t]*(?=(\w{1,40}))")
WORD = re.compile(r"[\w-]*")
LONGEST_WORD = 40
# English words that are usually joined to another by a hyphen, and not part of it.
FIRST_PARTS = re.compile("non|self|well|half|(?:.*-)?[0-9].*|(?:.*-)(?:year|of|the|to|in|and)")
LAST_PARTS = re.compile(
    "associated|backed|based|born|bound|brokered|built|controlled|dependent|dominated|deficient|free|funded|held"
    "|induced|led|like|linked|listed|made|mediated|negative|old|owned|positive|related|ruled|run|speaking|specific"
    "|sponsored|style|type"
)
CONJUNCTIONS = ("and", "or", "und", "oder")  # pre- and post-war


def as_seen(text: str) -> EditedText:
    """Return a text as a person reads it."""
    return with_whole_words(as_shown(text))


def as_shown(text: str) -> EditedText:
    """Return a text in plain letters, without markup or footnote marks. Its lines are still as they are shown."""
    shown = EditedText.of(text)
    if not MAY_DIFFER.search(text):
        return shown
    for characters, find_edits in MARKUP_STEPS:
        if any(character in shown.text for character in characters):
            shown = shown.edited(find_edits(shown.text))
    shown = plain_letters(shown)
    return shown.edited(footnote_edits(shown.text)) if "[" in shown.text or not shown.text.isascii() else shown


def with_whole_words(shown: EditedText) -> EditedText:
    """Join the words that a hyphen breaks at the end of a line."""
    return shown.edited(hyphen_edits(shown.text)) if "\n" in shown.text or "\r" in shown.text else shown


def word_before(text: str, position: int) -> str:
    """Return the word that ends at a position, with any hyphens in it."""
    backwards = WORD.match(text[max(position - LONGEST_WORD, 0) : position][::-1])
    assert backwards is not None
    return backwards[0][::-1]


def footnote_edits(text: str) -> Iterator[Edit]:
    """Yield the edits that remove the marks of `Berg¹` and `Berg.[2]`, but not of `m²`, `Ca²⁺`, `¹⁴C` or `argv[1]`."""
    for mark in FOOTNOTE_MARK.finditer(text):
        start, end = mark.span()
        after = text[end : end + 1]
        if start == 0 or after.isalnum() or after in ("⁺", "⁻", "+"):
            continue
        word = word_before(text, start).rpartition("-")[2]
        if mark["markdown"]:
            is_footnote = not text[start - 1].isspace()
        elif not word.isalpha():
            is_footnote = text[start - 1] in CLOSING_PUNCTUATION or YEAR.fullmatch(word) is not None
        elif mark["raised"]:
            is_footnote = not RAISED_TO_A_POWER.fullmatch(word)
        else:
            is_footnote = len(word) > 1 and word[0].isupper()
        if is_footnote:
            yield Edit(start, end)


def hyphen_edits(text: str) -> Iterator[Edit]:
    """Yield the edits that close up `Fer-⏎nandez` without its hyphen, and `Jean-⏎Paul` with it."""
    hyphens = list(LINE_END_HYPHEN.finditer(text))
    unbroken = set(WORD.findall(LINE_END_HYPHEN.sub("_", text).lower())) if hyphens else set()
    for hyphen in hyphens:
        first = word_before(text, hyphen.start())
        last = hyphen[2]
        if hyphen[1] == "\u00ad" or is_one_word(first, last, unbroken):
            yield Edit(*hyphen.span())
        elif last not in CONJUNCTIONS:
            yield Edit(hyphen.end(1), hyphen.end())


def is_one_word(first: str, last: str, unbroken: set[str]) -> bool:
    """Say whether the hyphen between two parts is there only to break the line. The text's other words know best."""
    if f"{first}-{last}".lower() in unbroken:
        return False
    if (first + last).lower() in unbroken and last.isalpha():
        return True
    are_words = all(len(part) > 2 and part.lower() in unbroken for part in (first, last))
    is_compound = are_words or FIRST_PARTS.fullmatch(first) or LAST_PARTS.fullmatch(last) or last in CONJUNCTIONS
    return len(first) > 1 and first[-1].islower() and last[0].islower() and not is_compound
