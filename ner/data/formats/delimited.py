"""Tables in text files, such as CSV and TSV. Bare rows of words and tags between tabs are a column file instead."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ner.data.formats.common.cells import SPAN_LIST
from ner.data.formats.common.evidence import Evidence, cannot_be_prose, tag_evidence
from ner.data.formats.common.file import HEAD_LINES, InputFile
from ner.data.formats.common.header import Row, find_header
from ner.data.formats.common.tables import read_table
from ner.data.formats.common.text_header import under_header
from ner.data.formats.common.text_rows import read_texts
from ner.data.source import Corpus
from ner.data.textfile import MAX_LINE
from ner.messages import UserError
from ner.text.document import Document

DELIMITERS = "\t,;|"
DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?\s')  # Excel's first line
SHORT_TITLE = re.compile(r"(?:[\w#]+(?:[ .-][\w#]+){0,2})?")
WIDEST_SPACED_TABLE = 6  # columns
FEWEST_SWALLOWED = 4  # lines; fewer may well be one cell, even if each of them looks like a row
STRAY_QUOTES = "row whose quotes break the rules of CSV, and are read as text"


def matches(file: InputFile, corpus: Corpus) -> bool:
    return find_delimiter(file, corpus, is_table=file.suffix == ".csv" or bool(corpus.source.text_column)) is not None


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    delimiter = find_delimiter(file, corpus, is_table=True) or "\t"
    corpus.how["separator"] = {"\t": "tab", " ": "space"}.get(delimiter, repr(delimiter))
    lines = file.lines()
    rows, stray_quotes = parse_rows(lines if lines[-1] else lines[:-1], delimiter, corpus.where)
    for line in stray_quotes:
        corpus.remark(STRAY_QUOTES, line)
    rows = rows[1:] if DECLARED_DELIMITER.match(file.text) else rows
    texts = None if delimiter == " " else read_texts(under_header(iter(rows), delimiter, corpus), corpus)
    return texts or read_table(rows, corpus)


def parse_rows(lines: list[str], delimiter: str, where: str = "the table") -> tuple[list[Row], list[int]]:
    """Parse lines that have no line ends. Also return those where a quote is an ordinary character."""
    if delimiter == " ":
        return [Row(number, list(filter(None, line.split(" ")))) for number, line in enumerate(lines, 1)], []
    parsed = list(stream_rows((line + "\n" for line in lines), delimiter, where))
    return [row for row, _ in parsed], [row.line for row, is_stray in parsed if is_stray]


def stream_rows(lines: Iterable[str], delimiter: str, where: str) -> Iterator[tuple[Row, bool]]:
    """Yield each row, and whether its quotes break the rules of CSV. The lines have their line ends."""
    lines = iter(lines)
    head = list(islice(lines, HEAD_LINES))
    closing = ['"'] if len(head) == HEAD_LINES else []  # of a cell that goes on past the head
    quoted = {number for number, line in enumerate(head, 1) if has_opening_quote(line, delimiter)}
    trial = split_rows([*head, *closing], delimiter, where, writer_quotes=None)
    # Whatever wrote the file does not quote, if its quotes break the rules more often than they keep them.
    balance = sum(-1 if is_stray else 1 for row, is_stray in trial if row.line in quoted)
    return split_rows(chain(head, lines), delimiter, where, writer_quotes=balance > 0 if balance else None)


def has_opening_quote(line: str, delimiter: str) -> bool:
    return line.startswith('"') or f'{delimiter}"' in line


def split_rows(
    lines: Iterable[str], delimiter: str, where: str, writer_quotes: bool | None
) -> Iterator[tuple[Row, bool]]:
    """Parse by the rules of CSV. A row that breaks them is one line, in which quotes are text.

    `writer_quotes` says whether the file's writer keeps those rules, and is None if the file's start does not show.
    """
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    remaining = enumerate(lines, 1)
    put_back: deque[tuple[int, str]] = deque()

    def lines_of_row(taken: list[tuple[int, str]]) -> Iterator[str]:
        yield taken[0][1]
        # From any but the last of the lines that were put back, an open quote would run into the same fault.
        while not put_back and (following := next(remaining, None)):
            taken.append(following)
            yield following[1]

    width = 0  # of the row before
    while first := put_back.popleft() if put_back else next(remaining, None):
        number, line = first
        cells = line.rstrip("\r\n").split(delimiter)
        is_stray = False
        if has_opening_quote(line, delimiter) and (writer_quotes is not False or len(cells) != width):
            taken = [first]
            try:
                quoted = next(csv.reader(lines_of_row(taken), delimiter=delimiter, strict=True))
            except csv.Error:
                quoted = None
            if len(taken) > 1 and are_rows([line for _, line in taken], delimiter, width, writer_quotes):
                quoted = None
            elif quoted is None and sum(len(line) for _, line in taken) > MAX_LINE:
                problem = f"a quoted cell is past the limit of {MAX_LINE:,} characters; close its quote, or divide it"
                raise UserError(f"{where}, line {number}: {problem}")
            is_stray = quoted is None
            cells = quoted or cells
            put_back.extend(taken[1:] if is_stray else ())
        width = len(cells) if any(cells) else width
        yield Row(number, cells), is_stray and writer_quotes is not False


def are_rows(lines: list[str], delimiter: str, width: int, writer_quotes: bool | None) -> bool:
    """Say whether lines that pass for one quoted row are really rows, which two stray quotes would swallow."""
    rows = [line.rstrip("\r\n").split(delimiter) for line in lines if line.strip()]
    first, last = rows[0], rows[-1]
    if not writer_quotes and len(first) == len(last) > 1 and ('"', '"') in zip(first, last, strict=True):
        return True  # each quote is a whole cell, as in a table of words
    # In prose, a space follows each comma.
    fit = [len(cells) == width > 1 and not any(cell.startswith(" ") for cell in cells) for cells in rows]
    are_numbered = not writer_quotes and len({cells[0] for cells in rows if cells[0].isdecimal()}) == len(rows)
    return (len(rows) >= FEWEST_SWALLOWED or are_numbered) and fit[0] and sum(fit) >= 0.9 * len(fit)


class Trial:
    """The start of a file, as one delimiter would divide it."""

    def __init__(self, lines: list[str], delimiter: str) -> None:
        self.delimiter = delimiter
        self.rows = [row for row in parse_rows(lines, delimiter)[0] if any(row.cells)]
        widths = Counter(len(row.cells) for row in self.rows)
        self.width = max(widths, key=widths.__getitem__, default=0)
        self.full = [row.cells for row in self.rows if len(row.cells) == self.width]
        self.regularity = len(self.full) / len(self.rows) if self.width > 1 else 0.0

    def has_labels(self, may_be_prose: bool, skip: int = 0) -> bool:
        """Say whether a column holds spans or tags. Where the file may be prose, that must be beyond doubt."""
        for column in zip(*self.full[skip:], strict=True):
            cells = Counter(map(str.strip, column))
            spans = sum(count for cell, count in cells.items() if SPAN_LIST.fullmatch(cell))
            if may_be_prose:
                has_no_spaces = not any(" " in cell for cell in cells)
                all_spans = spans > 1 and spans + cells[""] == cells.total() and has_no_spaces
                if all_spans or cannot_be_prose(cells, rows_without_prefixes=1 if skip else 4):
                    return True
            elif spans or tag_evidence(cells) >= Evidence.BARE_TAGS:
                return True
        return False

    def has_labels_in_one_cell(self) -> bool:
        """Say whether a row is a text with a list of spans, or a sentence with all its tags in the last cell."""
        if any(SPAN_LIST.fullmatch(cell) for cells in self.full for cell in cells):
            return True
        tags = Counter(tag for cells in self.full for tag in cells[-1].split())
        return tags.total() > 1.5 * len(self.full) and tags["O"] > 0 and tag_evidence(tags) == Evidence.PREFIXED_TAGS

    def opens_with_short_titles(self) -> bool:
        """Prose has commas too, and may begin "Note, ...". A header comes first, and is nothing but short names."""
        return all(map(SHORT_TITLE.fullmatch, self.rows[0].cells)) and self.regularity > 0.95 and len(self.full) > 1


def find_delimiter(file: InputFile, corpus: Corpus, is_table: bool) -> str | None:
    """Find the delimiter under which the file is a table. If it is known to be one, the most regular will do."""
    if declared := DECLARED_DELIMITER.match(file.text):
        return declared[1]
    trials = [Trial(file.head, delimiter) for delimiter in DELIMITERS]
    named_a_table = is_table or file.suffix == ".tsv"
    may_be_prose = not (corpus.labelled or named_a_table)

    # The best evidence is a header that names both the content and the labels.
    for trial in [*trials, Trial(file.head, " ")]:
        header = find_header(trial.rows, corpus.source, need_labels=True)
        if header is None:
            continue
        if trial.delimiter == " ":
            is_regular = header == 0 and trial.regularity > 0.8 and trial.width <= WIDEST_SPACED_TABLE
            if is_regular and (not may_be_prose or trial.has_labels(may_be_prose, skip=1)):
                return " "
        elif not may_be_prose or (header == 0 and len(trial.rows) > 1) or trial.has_labels(may_be_prose, skip=1):
            return trial.delimiter

    for trial in sorted(trials, key=lambda trial: trial.regularity < 1):  # first those that fit every row
        if trial.regularity < 0.6:
            continue
        if trial.delimiter == "\t" and trial.has_labels_in_one_cell():
            return "\t"
        if trial.has_labels(may_be_prose):
            if trial.delimiter == "\t" and not is_table:
                return None
            return trial.delimiter
        names_its_text = find_header(trial.rows[:3], corpus.source, need_labels=False) is not None
        if names_its_text and (named_a_table or trial.opens_with_short_titles()):
            return trial.delimiter

    tabs, *others = trials
    if file.suffix == ".tsv" and not corpus.labelled and tabs.regularity > 0.95:
        return "\t"
    if not is_table:
        return None
    if file.first_line.strip(' "').lower() in ("text", corpus.source.text_column):  # a table of one column
        return "\t" if file.suffix == ".tsv" else ","
    # A cell that is longer than the file's head hides all rows but the header.
    in_order = trials if file.suffix == ".tsv" else [*others, tabs]
    return max(in_order, key=lambda trial: (trial.delimiter in file.first_line, trial.regularity)).delimiter
