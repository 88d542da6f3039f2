"""Spell each letter in one way: with its accents composed, and neither full-width nor part of a ligature.

NFKC is not applied to all of a text, since it would turn `m²` into `m2`, and Chinese punctuation into English.
"""

import re
import unicodedata

from ner.text.edits import EditedText

# Scripts without spaces get a word for each character: Thai and Lao, Myanmar, Khmer, kana, Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
UNSPACED += "\U00020000-\U000323af"
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
CHARACTERS_PER_WORD = 2  # in those scripts, roughly
MARKS = "".join(chr(code) for code in range(0x300, 0x10000) if unicodedata.category(chr(code))[0] == "M")

# Full-width letters and digits, ligatures, Arabic's positional forms, half-width kana, and bold or italic letters.
STYLED_LETTER = re.compile(
    "[０-９Ａ-Ｚａ-ｚ\ufb00-\ufb06\ufb50-\ufbb1\ufbd3-\ufbff\ufe80-\ufefc\uff66-\uff9f\U0001d400-\U0001d7ff]"
)
FULL_WIDTH = re.compile("[！-～]+")
UNSEEN = "[\u00ad\u200b\u2060\ufeff]"  # the soft hyphen, and three spaces without width
UNSEEN_IN_A_WORD = re.compile(rf"({UNSEEN}(?<=\w.){UNSEEN}*)(?=\w)")
# A letter with its marks or Hangul's jamo. Normalising a run of any length would take quadratic time.
MAY_COMPOSE = re.compile(rf"\S?[{MARKS}\u1160-\u11ff]{{1,30}}|[^\x00-\u02ff]")
SURROGATE = re.compile("[\ud800-\udfff]")


def plain_letters(text: EditedText) -> EditedText:
    text = text.sub(STYLED_LETTER, usual_form).without(UNSEEN_IN_A_WORD)
    if unicodedata.is_normalized("NFC", text.text):
        return text
    return text.sub(MAY_COMPOSE, lambda letter: unicodedata.normalize("NFC", letter[0]))


def plain_punctuation(text: EditedText) -> EditedText:
    """Narrow full-width punctuation, unless the text is in a script that is usually written with it."""
    return text if UNSPACED_CHARACTER.search(text.text) else text.sub(FULL_WIDTH, usual_form)


def plain_word(word: str) -> str:
    return word if word.isascii() else plain_letters(EditedText.of(word)).text


def whole_characters(text: str) -> str:
    """Replace each surrogate, such as half of an emoji. JSON can hold one, and UTF-8 cannot."""
    return SURROGATE.sub("\ufffd", text)


def usual_form(found: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", found[0])
