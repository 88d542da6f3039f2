"""Turn a raw text into what a person sees in it, and keep the way back to its offsets."""

import re

from ner.text.edits import EditedText
from ner.text.letters import plain_letters, plain_punctuation
from ner.text.markup import without_html, without_markdown

# A text without any of these is seen as it is written, which most are.
MAY_DIFFER = re.compile(r"[<>&#\[*_~`\r\n\x80-\U0010ffff]")

RAISED_DIGIT = "[⁰¹²³⁴-⁹]"
MAY_BE_A_FOOTNOTE = re.compile(r"[\[⁰¹²³⁴-⁹]")
FOOTNOTE_MARK = re.compile(
    rf"(?<=\S)(?:(?P<raised>{RAISED_DIGIT}+(?:[,˒⁻–-]{RAISED_DIGIT}+)*)"
    r"|(?P<markdown>\[\^[\w-]+\])|(?:\[[1-9][0-9]{0,2}\])+)(?=(?P<more>[\w⁺⁻+])?)"
)
# These take an exponent. So does any single letter, and any two that start in lower case.
RAISED_TO_A_POWER = re.compile(r".|[a-zµμ].|Km|KM|chi|cos|sin|tan|log|sec|min|mol|inch|feet|(?:mile|\w*met(?:er|re))s?")
YEAR = re.compile(r"(?:1[5-9]|20)[0-9]{2}")
CLOSING_PUNCTUATION = ".,;:!?\"'”’»"

LINE_END_HYPHEN = re.compile(r"([-\u2010\u00ad])(?<=\w.)[ \t]*(?:\r\n?|\n)[ \t]*(?!and |or |und )(?=(\w[\w-]{0,40}))")
WORD = re.compile(r"[\w-]+")
LONGEST_WORD = 40
# English words that are usually joined to another by a hyphen, and not part of it; and links, as in `one-on-one`.
FIRST_PARTS = re.compile("non|self|well|half|(?:.*-)?[0-9].*|.*-[a-z]{1,4}")
LAST_PARTS = re.compile(
    "associated|backed|based|born|bound|brokered|built|controlled|dependent|dominated|deficient|free|funded|held"
    "|induced|led|like|linked|listed|made|mediated|negative|old|owned|positive|related|ruled|run|speaking|specific"
    "|sponsored|style|type|[a-z]{1,3}-.+"
)


def as_seen(text: str) -> EditedText:
    """Return a text as a person reads it."""
    return with_whole_words(as_shown(text))


def as_shown(text: str) -> EditedText:
    """Return a text in plain letters, without markup or footnote marks. Its lines are still as they are shown."""
    shown = EditedText.of(text)
    if not MAY_DIFFER.search(text):
        return shown
    shown = without_markdown(without_html(shown))
    if not shown.text.isascii():
        shown = plain_punctuation(plain_letters(shown))
    if not MAY_BE_A_FOOTNOTE.search(shown.text):
        return shown
    return shown.sub(FOOTNOTE_MARK, lambda mark: "" if is_footnote(mark) else mark[0])


def with_whole_words(shown: EditedText) -> EditedText:
    """Close up `Fer-⏎nandez` without its hyphen, and `Jean-⏎Paul` with it. `pre-⏎and post-war` stays apart."""
    if not LINE_END_HYPHEN.search(shown.text):
        return shown
    unbroken = set(WORD.findall(LINE_END_HYPHEN.sub("_", shown.text).lower()))
    return shown.sub(LINE_END_HYPHEN, lambda hyphen: "" if only_breaks_the_line(hyphen, unbroken) else hyphen[1])


def word_before(found: re.Match[str]) -> str:
    """Return the word that ends where a match starts, with any hyphens in it."""
    return re.split(r"[^\w-]", found.string[max(found.start() - LONGEST_WORD, 0) : found.start()])[-1]


def is_footnote(mark: re.Match[str]) -> bool:
    """Tell the marks of `Berg¹` and `Berg.[2]` from those of `m²`, `Ca²⁺`, `¹⁴C` and `argv[1]`."""
    if mark["more"]:
        return False
    word = word_before(mark).rpartition("-")[2]
    if mark["markdown"] or mark.string[mark.start() - 1] in CLOSING_PUNCTUATION or YEAR.fullmatch(word):
        return True
    if mark["raised"]:
        return word.isalpha() and not RAISED_TO_A_POWER.fullmatch(word)
    return word.isalpha() and len(word) > 1 and word[0].isupper()


def only_breaks_the_line(hyphen: re.Match[str], unbroken: set[str]) -> bool:
    """Say whether a hyphen at a line's end is no part of its word. The text's `unbroken` words know best."""
    first = word_before(hyphen)
    last = hyphen[2]
    if f"{first}-{last}".lower() in unbroken:
        return False
    if hyphen[1] == "\u00ad" or ((first + last).lower() in unbroken and last.isalpha()):
        return True
    are_words = all(len(part) > 2 and part.lower() in unbroken for part in (first, last))
    is_compound = are_words or FIRST_PARTS.fullmatch(first) or LAST_PARTS.fullmatch(last)
    return len(first) > 1 and first[-1].islower() and last[0].islower() and not is_compound
