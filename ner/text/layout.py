"""Find where a text's layout ends a sentence, and tell that from the line breaks of wrapped prose."""

import re
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from ner.text.abbreviations import ABBREVIATIONS, word_set
from ner.text.document import INVISIBLE
from ner.text.edits import EditedText
from ner.text.letters import CHARACTERS_PER_WORD, UNSPACED_CHARACTER

LIST_MARKER = re.compile(r"[-*•·▪‣◦–—#]+\s|\(?(?:\d{1,3}|[a-zA-Z]|[ivx]{1,4})[.)]\s")
FIELD_NAME = re.compile(r"[A-Z][\w-]*:\s")  # as in an e-mail's header
CELL_GAP = re.compile(r"\t\s*|    \s*")
BROKEN_WORD = re.compile(r"\w[-\u2010]")
NO_PROSE = re.compile(r"@|www\.|:")  # in the first word of a line, such as tom@example.com or tel:
FINAL_MARKS = tuple(".!?。！？।؟")
NAME_PARTICLES = word_set("of for and the de del della di da du des la le van von der den bin ibn al el y")

NEIGHBOURS = 3  # lines on each side that are looked at
STOPS_SHORT = 0.7  # of the width of its neighbours
NARROWEST_COLUMN = 28  # characters; narrower lines are often equally long by chance
MOST_WORDS_IN_AN_ENTRY = 6  # of a list or a signature
MOST_WORDS_IN_A_NAME = 4
MOST_WORDS_IN_A_TERM = 3  # for a list in lower case


class Line(NamedTuple):
    text: str  # without white space at its ends
    start: int  # in the original
    source_width: int  # with its markup, which counted when the line was wrapped
    words: list[str]
    size: float  # in words, which are estimated in a script without spaces

    @property
    def first_word_width(self) -> int:
        return 1 if UNSPACED_CHARACTER.match(self.text) else len(self.words[0])

    @property
    def continues(self) -> bool:
        """Say whether the line starts in the middle of a sentence."""
        return self.text[0].islower() and not NO_PROSE.search(self.words[0])

    @property
    def ends_a_sentence(self) -> bool:
        last = self.words[-1].rstrip("\"'”’)")
        return last.endswith(FINAL_MARKS) and last[:-1] not in ABBREVIATIONS and "." not in last[:-1]

    @property
    def is_name(self) -> bool:
        """Say whether the line could be a name, a title or an address, and nothing else."""
        in_lower_case = {word for word in self.words if word.isalpha() and word.islower()}
        return in_lower_case <= NAME_PARTICLES and self.words[-1] not in in_lower_case and not self.ends_a_sentence


def find_layout_breaks(shown: EditedText) -> set[int]:
    """Find the words that start a paragraph, a cell or a line that stands alone, as offsets in the original."""
    if shown.text.isprintable():  # so it has no tab or line break
        return set()
    text = INVISIBLE.sub(lambda found: "\u00a0" * len(found[0]), shown.text)  # a space that parts no cells
    lines = []
    breaks: set[int] = set()
    raw_lines = text.splitlines(keepends=True)
    for raw, position in zip(raw_lines, accumulate(map(len, raw_lines), initial=0), strict=False):
        line = raw.strip()
        first = position + len(raw) - len(raw.lstrip())
        source_width = shown.ends[position + len(raw) - 1] - (shown.ends[position - 1] if position else 0)
        hidden = max(source_width - len(raw), 0)
        words = line.split()
        size = len(words) + (0 if line.isascii() else len(UNSPACED_CHARACTER.findall(line)) / CHARACTERS_PER_WORD)
        lines.append(Line(line, shown.starts[first] if line else 0, len(line) + hidden, words, size))
        breaks.update(shown.starts[first + gap.end()] for gap in CELL_GAP.finditer(line))
    return breaks.union(line_breaks(lines))


def line_breaks(lines: list[Line]) -> Iterator[int]:
    """Yield the start of each line that begins a paragraph, or that wrapping does not explain."""
    # A line of one word, such as a URL, may run past the margin. So may one like `On Monday, Tom wrote:`.
    widths = [len(line.text) if line.size > 1 and line.text[-1] != ":" else 0 for line in lines]
    for has_words, numbers in groupby(range(len(lines)), lambda number: bool(lines[number].text)):
        if not has_words:
            continue
        first, *others = numbers
        yield lines[first].start
        is_column = fill_a_column(lines[first : first + len(others) + 1])
        for number in others:
            if BROKEN_WORD.fullmatch(lines[number - 1].text[-2:]) and lines[number].text[0].isalnum():
                continue
            width = max(widths[max(number - NEIGHBOURS, 0) : number + NEIGHBOURS])
            above = lines[max(number - NEIGHBOURS, first) : number]
            below = lines[number : min(number + NEIGHBOURS, others[-1] + 1)]
            if starts_anew(above, below, width) or (not is_column and is_run_of_short_lines(above, below)):
                yield lines[number].start


def starts_anew(above: list[Line], below: list[Line], width: int) -> bool:
    """Say whether a line is a list item, a row or a field, or follows one that stops well short of the `width`."""
    previous, line = above[-1], below[0]
    needed = previous.source_width + line.first_word_width
    if LIST_MARKER.match(line.text):
        # Wrapping may put a dash or an initial first by chance, as in `John⏎F. Kennedy`.
        items = [other for other in above + below if LIST_MARKER.match(other.text)]
        return len(items) > 1 or needed < max(width, NARROWEST_COLUMN)
    are_fields = FIELD_NAME.match(previous.text) and FIELD_NAME.match(line.text)
    return bool(are_fields or CELL_GAP.search(line.text) or (needed < STOPS_SHORT * width and not line.continues))


def is_run_of_short_lines(above: list[Line], below: list[Line]) -> bool:
    """Say whether the lines that meet here belong to a list or a signature, and not to a narrow column of prose."""
    pair = (above[-1], below[0])
    if any(line.size > MOST_WORDS_IN_AN_ENTRY for line in pair):
        return False
    lines = above + below
    is_open_run = len(lines) > 2 and not any(line.ends_a_sentence for line in below)  # prose would end one
    are_names = all(line.is_name for line in pair)
    if any(line.continues for line in lines):
        are_terms = all(line.size <= MOST_WORDS_IN_A_TERM and not line.ends_a_sentence for line in lines)
        return (is_open_run and are_terms) or (are_names and not below[0].continues and not are_full(lines))
    has_a_name = any(line.is_name for line in pair)
    return (are_names or (is_open_run and has_a_name)) and not fill_a_column(lines)


def fill_a_column(lines: list[Line]) -> bool:
    """Say whether lines were evidently wrapped: they are several, all full, and wide or the end of a sentence."""
    are_names = all(line.is_name and line.size <= MOST_WORDS_IN_A_NAME and "," not in line.text for line in lines[:-1])
    if len(lines) <= 2 or are_names:
        return False
    is_wide = any(len(line.text) >= NARROWEST_COLUMN for line in lines)
    return (is_wide or lines[-1].ends_a_sentence) and are_full(lines)


def are_full(lines: list[Line]) -> bool:
    """Say whether each line ends just where the next word would not have fitted."""
    width = max(len(line.text) for line in lines)
    return all(len(line.text) + following.first_word_width >= width for line, following in pairwise(lines))
