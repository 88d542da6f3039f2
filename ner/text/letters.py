"""Spell each letter in one way: with its accents composed, and neither full-width nor part of a ligature.

NFKC is not applied to all of a text, since it would turn `m²` into `m2`, and Chinese punctuation into English.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from ner.text.edits import Edit, EditedText

# Scripts without spaces get a word for each character: Thai and Lao, Myanmar, Khmer, kana, Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
UNSPACED += "\U00020000-\U000323af"
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
CHARACTERS_PER_WORD = 2  # in those scripts, roughly

# Latin ligatures, Arabic's positional forms, half-width kana, and the bold and italic letters of mathematics.
STYLED = "\ufb00-\ufb06\ufb50-\ufbb1\ufbd3-\ufbff\ufe80-\ufefc\uff66-\uff9f\U0001d400-\U0001d7ff"
UNSEEN = "\u00ad\u200b\u2060\ufeff"  # the soft hyphen, and three spaces without width
VARIANT = re.compile(f"(?P<wide>[\uff01-\uff5e]+)|[{STYLED}]|(?P<unseen>[{UNSEEN}]+)")
MOST_MARKS = 30  # on one letter; normalising a longer run at once would take quadratic time


def plain_letters(text: EditedText) -> EditedText:
    if text.text.isascii():
        return text
    text = text.edited(variant_edits(text.text))
    return text.edited(accent_edits(text.text))


def plain_word(word: str) -> str:
    return word if word.isascii() else plain_letters(EditedText.of(word)).text


@cache
def combining_marks() -> str:
    return "".join(chr(code) for code in range(0x300, 0x10000) if unicodedata.category(chr(code))[0] == "M")


def variant_edits(text: str) -> Iterator[Edit]:
    """Yield the edits that give styled letters their usual form, and that close up a word around what shows nothing."""
    for found in VARIANT.finditer(text):
        start, end = found.span()
        before = text[start - 1 : start]
        after = text[end : end + 1]
        if found["unseen"]:
            if before.isalnum() and after.isalnum():
                yield Edit(start, end)
            continue
        # Full-width punctuation is ordinary in Chinese and Japanese. It changes only along with a Latin word.
        is_latin = any(map(str.isalnum, found[0])) and not UNSPACED_CHARACTER.search(before + after)
        for position, character in enumerate(found[0], start):
            if character.isalnum() or is_latin:
                yield Edit(position, position + 1, unicodedata.normalize("NFKC", character))


def accent_edits(text: str) -> Iterator[Edit]:
    """Yield the edits that put a text into NFC, a letter at a time."""
    if unicodedata.is_normalized("NFC", text):
        return
    for letter in letter_pattern().finditer(text):
        composed = unicodedata.normalize("NFC", letter[0])
        if composed != letter[0]:
            yield Edit(*letter.span(), composed)


@cache
def letter_pattern() -> re.Pattern[str]:
    """Build the pattern of what NFC may change: a letter with marks or Hangul's jamo, or one beyond Latin."""
    return re.compile(rf"\S?[{combining_marks()}\u1160-\u11ff]{{1,{MOST_MARKS}}}|[^\x00-\u02ff]")
