"""Split raw text into sentences and words, by the same rules in training and in prediction.

Only what shows nothing is left out.
"""

import re
import unicodedata
from functools import cache
from itertools import accumulate

from ner.text.document import INVISIBLE, Document, Sentence

Offsets = list[tuple[int, int]]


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
# After an abbreviation or an initial, only such a word shows that a new sentence has begun.
STARTERS = word_set("The A An He She It They We I You This That These Those In On At But However There If When")

# Scripts without spaces get a word for each character: Thai and Lao, Myanmar, Khmer, kana, Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
UNSPACED += "\U00020000-\U000323af"
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
SYLLABLE = re.compile(f"[{UNSPACED}\uac00-\ud7a3]")  # with Hangul; one of these is a word, and not an initial
NO_VOWELS = re.compile(r"[b-df-hj-np-tv-xz]{2,5}", re.IGNORECASE)

ALWAYS_FINAL = frozenset("。！？｡።፧।॥؟۔။។")
FINAL = re.compile(r"[.!?…]+")
CLOSING = frozenset("\"'”’»›)]}」』）】》")
MAY_BE_LAST = ALWAYS_FINAL | CLOSING | frozenset(".!?…")  # a quick test that most words fail
MOST_CLOSING_MARKS = 3  # that may follow a sentence's final punctuation
LIST_MARKER = re.compile(r"[-*•·▪‣◦–—#]+\s|\(?(?:\d{1,3}|[a-zA-Z]|[ivx]{1,4})[.)]\s")
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
SHORT_LINE = 0.7  # of the width of its neighbours
# No name is this long without a break; the cap keeps a blob such as base64 from being a single word.
LONGEST_RUN = 200


def split_text(text: str) -> Document:
    """Split a text into a document without labels, whose words keep their offsets in the text."""
    visible = blank_invisible_words(text)
    offsets = [found.span() for found in word_pattern().finditer(visible)]
    words = [text[start:end] for start, end in offsets]
    layout_breaks = find_layout_breaks(visible)

    sentences = []
    first = 0
    for index in range(1, len(words) + 1):
        if (
            index == len(words)
            or offsets[index][0] in layout_breaks
            or (words[index - 1][-1] in MAY_BE_LAST and sentence_ends_before(index, first, words, offsets))
        ):
            sentences.append(Sentence(words[first:index], offsets=offsets[first:index]))
            first = index
    for sentence in sentences:
        detach_final_dot(sentence)
    return Document(sentences, text)


@cache
def word_pattern() -> re.Pattern[str]:
    """Build the pattern whose successive matches are a text's words."""
    # `\w` leaves out combining marks, and with them the vowels of many scripts.
    marks = "".join(chr(code) for code in range(0x300, 0x10000) if unicodedata.category(chr(code))[0] == "M")
    joined = f"[{marks}\u00ad\u200c\u200d\U0001f3fb-\U0001f3ff]"
    letter = rf"[^\W_{UNSPACED}]"
    run = rf"{letter}(?:{letter}|{joined}|(?<=\d)[.,](?=\d)){{0,{LONGEST_RUN}}}"
    # The dot of `Inc.` is a word of its own, so that a name may stop on either side of it.
    with_dot = "|".join(sorted(TITLES))
    return re.compile(
        rf"(?:{with_dot}|Ph\.D)\.|(?:[A-Za-z]\.){{2,12}}(?![a-z])"  # Dr.  U.S.  b.i.d.
        rf"|[OD]['’](?=[A-Z]){run}"  # O'Brien
        rf"|(?i:[cdjlmnst]|qu)['’](?={letter}{{2}})"  # l'Europe
        rf"|(?<={letter})['’][a-z]{{1,4}}(?!{letter})"  # Parkinson's
        rf"|{run}|\.{{2,}}|--+|\S{joined}*"
    )


def blank_invisible_words(text: str) -> str:
    """Put spaces in place of whatever would be a word that shows nothing. A joiner within a word stays."""
    if not INVISIBLE.search(text):
        return text
    return word_pattern().sub(lambda word: " " * len(word[0]) if INVISIBLE.fullmatch(word[0]) else word[0], text)


def last_before_closing_marks(words: list[str], first: int, end: int) -> int:
    """Return the index of the last word in `words[first:end]` that is not a closing quote or bracket."""
    last = end - 1
    while last > max(first, end - 1 - MOST_CLOSING_MARKS) and words[last] in CLOSING:
        last -= 1
    return last


def sentence_ends_before(index: int, first: int, words: list[str], offsets: Offsets) -> bool:
    """Say whether punctuation ends the sentence that began at `first` just before the word at `index`."""
    following = words[index]
    touches = offsets[index - 1][1] == offsets[index][0]
    last = last_before_closing_marks(words, first, index)
    word = words[last]
    if word in ALWAYS_FINAL:
        return not (following in ALWAYS_FINAL or (touches and following in CLOSING))
    if word[-1] not in ".!?…" or touches or following[0].islower() or FINAL.fullmatch(following):
        return False

    is_starter = following.capitalize() in STARTERS
    if not FINAL.fullmatch(word):  # an abbreviation that holds its dot
        return word[:-1] not in TITLES and is_starter
    if word == "." and last > first:
        before = words[last - 1]
        if before.isdigit() and last - 1 == first:  # the number of a list item
            return False
        shortened = (len(before) == 1 and before.isupper()) or before in REFERENCES
        if shortened or is_initial(words, last - 1) or is_abbreviation(words, last - 1):
            starter_is_initial = words[index + 1 : index + 2] == ["."]  # J. A. Smith
            return is_starter and not starter_is_initial
    return True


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


def detach_final_dot(sentence: Sentence) -> None:
    """Make a word of the dot that ends both an abbreviation and its sentence, so that a name may stop before it."""
    assert sentence.offsets is not None
    last = last_before_closing_marks(sentence.words, 0, len(sentence.words))
    word = sentence.words[last]
    if word.endswith(".") and word[0].isalpha():
        start, end = sentence.offsets[last]
        sentence.words[last : last + 1] = [word[:-1], "."]
        sentence.offsets[last : last + 1] = [(start, end - 1), (end - 1, end)]


def find_layout_breaks(text: str) -> set[int]:
    """Find the lines that start something new: after a blank line, as a list item, or after a line that stops short.

    Each is given as the offset of its first word. Other line breaks are taken for wrapping.
    """
    if "\n" not in text and "\r" not in text:
        return set()
    raw_lines = LINE.findall(text)
    lines = [line.strip() for line in raw_lines]
    starts = [0, *accumulate(map(len, raw_lines))]
    breaks = set()
    for number in range(1, len(lines)):
        previous = lines[number - 1]
        line = lines[number]
        if not line:
            continue
        width = max(map(len, lines[max(number - 3, 0) : number + 3]))
        next_word = 1 if UNSPACED_CHARACTER.match(line) else len(line.split(maxsplit=1)[0])
        stopped_short = len(previous) + next_word < SHORT_LINE * width and not line[0].islower()
        if not previous or LIST_MARKER.match(line) or stopped_short:
            indent = len(raw_lines[number]) - len(raw_lines[number].lstrip())
            breaks.add(starts[number] + indent)
    return breaks
