"""Tell abbreviations and initials, whose dot need not end a sentence, from other words."""

import re
import unicodedata

from ner.text.letters import UNSPACED


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# These come before a name or a number, so a sentence does not end at them.
TITLES = word_set(
    "Mr Mrs Ms Mx Dr Prof Rev Gen Sen Rep Gov Lt Col Sgt Capt Maj Adm Hon Pres St Mt Ft Sra Srta Dra Mme Mlle Hr Dhr "
    "Fig Figs Eq Vol vs cf approx ca Jan Feb Aug Sep Sept Oct Nov Dec"
)
# These may also be the last word of a sentence.
ABBREVIATIONS = word_set("Inc Ltd Corp Co Bros Jr Sr Dept Univ Ave Blvd Rd Calif etc")
REFERENCES = word_set("al No no p pp")  # et al. 2020; No. 5
# All of the above and these are known in any letter case.
ANY_CASE = word_set("mfg pty pvt intl natl assn assoc inst hosp govt cie esq ул им проф डॉ प्रो श्री")
ANY_CASE |= {word.casefold() for word in TITLES | ABBREVIATIONS}
# Hindi writes an initial as the name of the Latin letter, and ends many sentences with a verb of one syllable.
HINDI_LETTER_NAMES = word_set("एफ एफ़ एच आई एल एम एन क्यू आर एस डब्ल्यू एक्स वाई जेड ज़ेड")
HINDI_VERBS = word_set("है हैं हूँ हूं हो था थी थे थीं की दी ली दें लें")
SYLLABLE = re.compile(f"[{UNSPACED}\uac00-\ud7a3]")  # with Hangul; one of these is a word, and not an initial
NO_VOWELS = re.compile(r"[b-df-hj-np-tv-xz]{2,5}", re.IGNORECASE)


def count_letters(word: str) -> int:
    """Count a word's letters without their combining marks. A word that holds anything else has none."""
    categories = [unicodedata.category(character)[0] for character in word]
    return categories.count("L") if set(categories) <= {"L", "M"} else 0


def follows_a_number(words: list[str], index: int) -> bool:
    return index > 0 and words[index - 1][-1].isdigit()


def is_initial(words: list[str], index: int) -> bool:
    """Say whether the word at `index`, which a dot follows, is an initial in any script."""
    word = words[index]
    if SYLLABLE.match(word) or word in HINDI_VERBS or follows_a_number(words, index):
        return False
    if count_letters(word) == 1 or word in HINDI_LETTER_NAMES:
        return True
    # Other scripts without capitals spell a Latin initial in two letters. It shows by standing beside another.
    if count_letters(word) != 2 or word.lower() != word.upper():
        return False
    neighbours = (other for other in (index - 2, index + 2) if other >= 0 and words[other + 1 : other + 2] == ["."])
    return any(count_letters(words[other]) in (1, 2) for other in neighbours)


def is_abbreviation(words: list[str], index: int) -> bool:
    """Say whether the word at `index`, which a dot and another word follow, is an abbreviation in any letter case."""
    word = words[index]
    if word in ABBREVIATIONS:
        return True
    if word.casefold() in ANY_CASE:
        return not follows_a_number(words, index)  # "24 hr." and "6 ft." are units
    # An unknown word without vowels is one too, unless it is an acronym among ordinary words, as in "on CNN. Tom".
    among_capitals = word.isupper() and len(words[index + 2]) > 1 and words[index + 2].isupper()
    return NO_VOWELS.fullmatch(word) is not None and (word.istitle() or among_capitals)
