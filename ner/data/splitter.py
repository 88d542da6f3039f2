"""Raw text to sentences and words, by the same rules in training and in prediction. Only white space is left out."""

import re
import unicodedata
from functools import cache
from itertools import accumulate

from ner.data.document import Document, Sentence

# These come before a name or a number, so a sentence does not end at them.
TITLES = (
    "Mr Mrs Ms Mx Dr Prof Rev Gen Sen Rep Gov Lt Col Sgt Capt Maj Adm Hon Pres St Mt Ft Sra Srta Dra Mme Mlle Hr Dhr "
    "Fig Figs Eq Vol vs cf approx ca Jan Feb Aug Sep Sept Oct Nov Dec"
)
# These may also be the last word of a sentence.
ABBREVIATIONS = "Inc Ltd Corp Co Bros Jr Sr Dept Univ Ave Blvd Rd Calif etc Ph\\.D"
# Scripts without spaces get a word for each character: Thai and Lao, Myanmar, Khmer, kana, Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
UNSPACED += "\U00020000-\U000323af"
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
ALWAYS_FINAL = frozenset("。！？｡።፧।॥؟۔။។")
FINAL = re.compile(r"[.!?…]+")
CLOSING = frozenset("\"'”’»›)]}」』）】》")
LIST_MARKER = re.compile(r"[-*•·▪‣◦–—#]+\s|\(?(?:\d{1,3}|[a-zA-Z]|[ivx]{1,4})[.)]\s")
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
# After an abbreviation or an initial, only such a word shows that a new sentence has begun.
STARTER = re.compile("The|An?|He|She|It|They|We|I|You|This|That|These|Those|In|On|At|But|However|There|If|When")
# No name is this long without a break; the cap keeps a blob such as base64 from being a single word.
LONGEST_RUN = 200


@cache
def _word_pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, and with them the vowels of many scripts.
    marks = "".join(chr(code) for code in range(0x300, 0x10000) if unicodedata.category(chr(code))[0] == "M")
    joined = f"[{marks}\u00ad\u200c\u200d\U0001f3fb-\U0001f3ff]"
    letter = rf"[^\W_{UNSPACED}]"
    run = rf"{letter}(?:{letter}|{joined}|(?<=\d)[.,](?=\d)){{0,{LONGEST_RUN}}}"
    dotted = "|".join([*TITLES.split(), *ABBREVIATIONS.split()])
    return re.compile(
        rf"(?:{dotted})\.|(?:[A-Za-z]\.){{2,12}}(?![a-z])"  # Dr.  U.S.  b.i.d.
        rf"|[OD]['’](?=[A-Z]){run}"  # O'Brien
        rf"|(?i:[cdjlmnst]|qu)['’](?={letter}{{2}})"  # l'Europe
        rf"|(?<={letter})['’][a-z]{{1,4}}(?!{letter})"  # Parkinson's
        rf"|{run}|\.{{2,}}|--+|\S{joined}*"
    )


def split_text(text: str) -> Document:
    offsets = [found.span() for found in _word_pattern().finditer(text)]
    words = [text[start:end] for start, end in offsets]
    layout_breaks = _layout_breaks(text)
    sentences, first = [], 0
    for index in range(1, len(words) + 1):
        if index == len(words) or offsets[index][0] in layout_breaks or _ends_before(index, first, words, offsets):
            sentences.append(Sentence(words[first:index], offsets=offsets[first:index]))
            first = index
    return Document(sentences, text)


def _ends_before(index: int, first: int, words: list[str], offsets: list[tuple[int, int]]) -> bool:
    """Whether punctuation ends the sentence that began at `first` just before the word at `index`."""
    following, touches = words[index], offsets[index - 1][1] == offsets[index][0]
    last = index - 1
    while last > max(first, index - 4) and words[last] in CLOSING:
        last -= 1
    word = words[last]
    if word in ALWAYS_FINAL:
        return not (following in ALWAYS_FINAL or (touches and following in CLOSING))
    if word[-1] not in ".!?…" or touches or following[0].islower() or FINAL.fullmatch(following):
        return False
    if not FINAL.fullmatch(word):
        return word[:-1] not in TITLES.split() and bool(STARTER.fullmatch(following))
    if word == "." and last > first:
        before = words[last - 1]
        if before.isdigit() and last - 1 == first:  # the number of a list item
            return False
        if (len(before) == 1 and before.isupper()) or before in ("al", "No", "no", "p", "pp"):  # J. Smith; No. 5
            return bool(STARTER.fullmatch(following)) and words[index + 1 : index + 2] != ["."]
    return True


def _layout_breaks(text: str) -> set[int]:
    """Where a line starts something new: after a blank line, as a list item, or after a line that stopped short."""
    if "\n" not in text and "\r" not in text:
        return set()
    raw = LINE.findall(text)
    lines, starts = [line.strip() for line in raw], [0, *accumulate(map(len, raw))]
    breaks = set()
    for number in range(1, len(lines)):
        previous, line = lines[number - 1], lines[number]
        if not line:
            continue
        width = max(map(len, lines[max(number - 3, 0) : number + 3]))
        next_word = 1 if UNSPACED_CHARACTER.match(line) else len(line.split(maxsplit=1)[0])
        stopped_short = len(previous) + next_word < 0.7 * width and not line[0].islower()
        if not previous or LIST_MARKER.match(line) or stopped_short:
            breaks.add(starts[number] + len(raw[number]) - len(raw[number].lstrip()))
    return breaks
