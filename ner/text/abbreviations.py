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
# These, and TITLES and ABBREVIATIONS, are known in any letter case.
ANY_CASE = word_set("mfg pty pvt intl natl assn assoc inst hosp govt cie esq ул им проф डॉ प्रो श्री")
ANY_CASE |= {word.casefold() for word in TITLES | ABBREVIATIONS}
# These stand within an address or before a name in other languages, even after a number. In capitals they are acronyms.
WITHIN_A_NAME = word_set(
    "apdo apto av avd avda avv bd bld blv boul burg cdad cra crta ctra depto dott dpto drs edf edif eng gral hnos ing "
    "ir lic mevr pl pza pzza sig sta ste sto str trav ul urb"
)
BEFORE_A_NUMBER = word_set("abs apt art esc ext km no nr num núm tel telf tfno tlf")
# German writes an ordinal with a dot, and the noun after it with a capital.
AFTER_AN_ORDINAL = word_set(
    "Januar Jänner Februar März April Mai Juni Juli August September Oktober November Dezember Jahrhundert Jahrhunderts"
)
LONGEST_OPENER = 4  # letters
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
    if not word.isupper() and (word.casefold() in WITHIN_A_NAME or word.endswith("str")):  # Hauptstr. 5
        return True
    # An unknown word without vowels is one too, unless it is an acronym among ordinary words, as in "on CNN. Tom".
    among_capitals = word.isupper() and len(words[index + 2]) > 1 and words[index + 2].isupper()
    return NO_VOWELS.fullmatch(word) is not None and (word.istitle() or among_capitals)


def dot_is_inner(words: list[str], index: int, first: int) -> bool:
    """Say whether the words around it show that the dot after `words[index]` is within the sentence from `first`."""
    word = words[index]
    following = words[index + 2]
    if word.isdigit():
        is_list_item = index == first
        is_floor = following[0].isdigit() and len(following) <= 2 and words[index + 3 : index + 4] != ["."]  # 87. 9F
        return is_list_item or (len(word) <= 2 and (is_floor or following in AFTER_AN_ORDINAL))
    if word == "/":  # C/. Mayor
        return index > first and count_letters(words[index - 1]) == 1
    if word.casefold() in BEFORE_A_NUMBER and following[0].isdigit():
        return not follows_a_number(words, index)
    return all(len(each) == 2 and each.isupper() and each[0] == each[1] for each in (word, following))  # EE. UU.


def may_be_shortened(words: list[str], index: int, first: int) -> bool:
    """Say whether the dot after `words[index]` may be that word's own, in the sentence that began at `first`."""
    word = words[index]
    if (len(word) == 1 and word.isupper()) or word in REFERENCES:
        return True
    # A short, capitalised word is seldom a whole sentence or a whole field.
    opens = (index == first or words[index - 1] == ":") and words[index + 2][0].isalnum()
    is_short_opener = opens and word.istitle() and 0 < count_letters(word) <= LONGEST_OPENER
    return is_short_opener or is_initial(words, index) or is_abbreviation(words, index)
