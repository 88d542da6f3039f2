"""Split raw text into sentences and words, by the same rules in training and in prediction.

The words are those that a person sees, so a word may differ from the characters at its offsets.
"""

import re
from functools import cache

from ner.text.abbreviations import TITLES, dot_is_inner, may_be_shortened, word_set
from ner.text.document import INVISIBLE, Document, Sentence
from ner.text.layout import find_layout_breaks
from ner.text.letters import MARKS, UNSPACED
from ner.text.visible import as_seen, as_shown, with_whole_words

Offsets = list[tuple[int, int]]

# After an abbreviation or an initial, only such a word shows that a new sentence has begun.
STARTERS = word_set("The A An He She It They We I You This That These Those In On At But However There If When")

ALWAYS_FINAL = frozenset("。！？｡።፧।॥؟۔။។")
FINAL = re.compile(r"[.!?…]+")
CLOSING = frozenset("\"'”’»›)]}」』）】》")
MAY_BE_LAST = ALWAYS_FINAL | CLOSING | frozenset(".!?…")  # a quick test that most words fail
MOST_CLOSING_MARKS = 3  # that may follow a sentence's final punctuation
# No name is this long without a break; the cap keeps a blob such as base64 from being a single word.
LONGEST_RUN = 200

URL_START = r"(?i:(?:https?|ftps?|file)://|www\.|(?:[a-z0-9-]{1,63}\.){1,4}(?:com|org|net|edu|gov|io)/)"
URL_CHARACTER = rf"(?![{UNSPACED}\uac00-\ud7a3])[\w/#%&+=~@$*.,;:!?'-]"
URL = rf"{URL_START}(?:{URL_CHARACTER}|\(\w*\)){{1,2000}}(?<![*.,;:!?'-])(?<!'s)"
ADDRESS_LETTER = rf"[^\W{UNSPACED}\uac00-\ud7a3]"
DOMAIN = rf"(?:(?:{ADDRESS_LETTER}|-){{1,63}}\.){{1,8}}[A-Za-z]{{2,24}}"
EMAIL = rf"(?=[^\s@]{{1,64}}@){ADDRESS_LETTER}+(?:[.+%'-]{ADDRESS_LETTER}+)*@{DOMAIN}"
MAY_HOLD_AN_ADDRESS = re.compile(r"@|://|\.(?:(?<=[wW]{3}\.)|[a-z]{2,3}/)")


def split_text(text: str) -> Document:
    """Split a text into a document without labels, whose words keep their offsets in the text."""
    shown = as_shown(text)
    layout_breaks = find_layout_breaks(shown)
    seen = with_whole_words(shown)
    positions = find_words(seen.text)
    words = [seen.text[start:end] for start, end in positions]
    breaks = {seen.position_of(offset) for offset in layout_breaks}

    sentences = []
    first = 0
    for index in range(1, len(words) + 1):
        if (
            index == len(words)
            or positions[index][0] in breaks
            or (words[index - 1][-1] in MAY_BE_LAST and sentence_ends_before(index, first, words, positions))
        ):
            sentences.append(Sentence(words[first:index], offsets=positions[first:index]))
            first = index
    for sentence in sentences:
        detach_final_dot(sentence)
        sentence.offsets = seen.to_original(sentence.offsets or [])
    return Document(sentences, text)


def find_words(seen: str) -> Offsets:
    """Find the words of a text that is already as a person sees it. A joiner within a word stays."""
    words = word_pattern(with_addresses=MAY_HOLD_AN_ADDRESS.search(seen) is not None).finditer(seen)
    if INVISIBLE.search(seen):
        return [word.span() for word in words if not INVISIBLE.fullmatch(word[0])]
    return [word.span() for word in words]


@cache
def word_pattern(with_addresses: bool) -> re.Pattern[str]:
    """Build the pattern whose successive matches are a text's words. Looking for addresses makes it slower."""
    # `\w` leaves out combining marks, and with them the vowels of many scripts.
    joined = f"[{MARKS}\u00ad\u200c\u200d\U0001f3fb-\U0001f3ff]"
    letter = rf"[^\W_{UNSPACED}]"
    run = rf"{letter}(?:{letter}|{joined}|(?<=\d)[.,](?=\d)){{0,{LONGEST_RUN}}}"
    # The dot of `Inc.` is a word of its own, so that a name may stop on either side of it.
    with_dot = "|".join(sorted(TITLES))
    addresses = f"{URL}|{EMAIL}|" if with_addresses else ""
    return re.compile(
        rf"{addresses}(?:{with_dot}|Ph\.D)\.|(?:[A-Za-z]\.){{2,12}}(?![a-z])"  # Dr.  U.S.  b.i.d.
        rf"|[OD]['’](?=[A-Z]){run}"  # O'Brien
        rf"|(?i:[cdjlmnst]|qu)['’](?={letter}{{2}})"  # l'Europe
        rf"|(?<={letter})['’][a-z]{{1,4}}(?!{letter})"  # Parkinson's
        rf"|{run}|\.{{3,}}|--+|\S{joined}*"
    )


def blank_invisible_words(text: str) -> str:
    """Put spaces in place of the marks between words that a person does not see, such as those of emphasis.

    Tags and the like stay, since a span that holds their letters is checked against its mention.
    """
    seen = as_seen(text)
    if seen.is_original and not INVISIBLE.search(text):
        return text
    pieces = []
    position = 0
    for start, end in [*seen.to_original(find_words(seen.text)), (len(text), len(text))]:
        gap = text[position:start]
        pieces += [gap if any(map(str.isalnum, gap)) else " " * len(gap), text[max(start, position) : end]]
        position = end
    return "".join(pieces)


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
        if dot_is_inner(words, last - 1, first):
            return False
        if may_be_shortened(words, last - 1, first):
            starter_is_initial = words[index + 1 : index + 2] == ["."]  # J. A. Smith
            return is_starter and not starter_is_initial
    return True


def detach_final_dot(sentence: Sentence) -> None:
    """Make a word of the dot that ends both an abbreviation and its sentence, so that a name may stop before it."""
    assert sentence.offsets is not None
    last = last_before_closing_marks(sentence.words, 0, len(sentence.words))
    word = sentence.words[last]
    if word.endswith(".") and word[0].isalpha():
        start, end = sentence.offsets[last]
        sentence.words[last : last + 1] = [word[:-1], "."]
        sentence.offsets[last : last + 1] = [(start, end - 1), (end - 1, end)]
