"""Find e-mail addresses, phone numbers and the names in an e-mail's headers, by rule. In doubt, a rule matches."""

import re
from collections.abc import Iterator

from ner.text.document import Span
from ner.text.letters import MARKS, UNSPACED

LETTER = rf"(?:(?![{UNSPACED}\uac00-\ud7a3])[\w{MARKS}])"  # or a digit
AT = r"(?:[@＠]| ?[\[({]at[\])}] ?)"
DOT = r"(?:[.．]| ?[\[({]dot[\])}] ?)"
MAILBOX = rf"(?<!{LETTER}){LETTER}(?:{LETTER}|{DOT}|[+%'’&-]){{0,100}}+|[{UNSPACED}\uac00-\ud7a3]{{1,4}}"
HOST = rf"{LETTER}(?:{LETTER}|-){{0,63}}+"
# An address may lack a dot, or have a space after its @, but not both.
EMAIL = re.compile(
    rf"(?:{MAILBOX})(?:{AT}{HOST}(?:{DOT}{HOST})*|\s?{AT}\s{{1,2}}(?:{HOST}{DOT}){{1,8}}[a-z]{{2,24}})", re.IGNORECASE
)
MAY_HOLD_AN_EMAIL = re.compile(AT, re.IGNORECASE)

DASHES = "\u2010-\u2015\u2212－-"
DIGIT_GROUPS = re.compile(rf"\(?[+＋]?\d+(?:[\s()（）./{DASHES}]{{1,3}}\d+)*(?: ?(?:x|ext\.?) ?\d+)?")
YEAR = r"(?:1[89]|20)\d\d"
DATE = re.compile(
    rf"(?<![\d+])(?:{YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{YEAR}|{YEAR}\D{{1,3}}{YEAR})(?![-.]?\d)"
)
QUANTITY = re.compile(r"\(?\+?(?:\d{1,2}(?:\.\d{3}){2}|\d{1,2}\.\d+|\d+\.\d{1,3})")  # 1.250.000 and 3.141592
FEWEST_PHONE_DIGITS = 7

ADDRESS_HEADER = re.compile(
    r"^[> \t]*(?:from|to|cc|bcc|reply-to|sender):(.*(?:\n[ \t]+\S.*)*)", re.IGNORECASE | re.MULTILINE
)
DISPLAY_NAME = re.compile(r"\b[^\W\d_](?:[^<>\[\]();\"\0\n]*[^\W_])?")


def find_contacts(text: str) -> Iterator[Span]:
    """Yield spans of the types EMAIL, PHONE and NAME, which may overlap."""
    if MAY_HOLD_AN_EMAIL.search(text):
        yield from (Span(*address.span(), "EMAIL") for address in EMAIL.finditer(text))
        yield from _correspondents(text)
    for number in DIGIT_GROUPS.finditer(text):
        digits = sum(map(str.isdigit, DATE.sub("", number[0])))
        if digits >= FEWEST_PHONE_DIGITS and not QUANTITY.fullmatch(number[0]):
            is_in_brackets = number[0][0] == "(" and ")" not in number[0]
            yield Span(number.start() + is_in_brackets, number.end(), "PHONE")


def _correspondents(text: str) -> Iterator[Span]:
    """Yield the names beside the addresses of a header, which has no sentence around them for a tagger to go by."""
    for header in ADDRESS_HEADER.finditer(text):
        rest, addresses = EMAIL.subn(lambda address: "\0" * len(address[0]), header[1].replace("mailto:", "\0" * 7))
        for name in DISPLAY_NAME.finditer(rest) if addresses else ():
            yield Span(header.start(1) + name.start(), header.start(1) + name.end(), "NAME")
