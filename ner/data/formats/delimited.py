"""Tables in text files, such as CSV and TSV. Bare rows of words and tags between tabs are a column file instead."""

import csv
import re
from collections import Counter

from ner.data.formats.common.cells import SPAN_LIST
from ner.data.formats.common.evidence import Evidence, cannot_be_prose, tag_evidence
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.header import Row, find_header
from ner.data.formats.common.tables import read_table
from ner.data.source import Corpus
from ner.data.textfile import MAX_LINE
from ner.text.document import Document

DELIMITERS = "\t,;|"
DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?\s')  # Excel's first line
SHORT_TITLE = re.compile(r"(?:[\w#]+(?:[ .-][\w#]+){0,2})?")
WIDEST_SPACED_TABLE = 6  # columns


def matches(file: InputFile, corpus: Corpus) -> bool:
    return find_delimiter(file, corpus, is_table=file.suffix == ".csv" or bool(corpus.source.text_column)) is not None


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    delimiter = find_delimiter(file, corpus, is_table=True) or "\t"
    corpus.how["separator"] = {"\t": "tab", " ": "space"}.get(delimiter, repr(delimiter))
    rows, stray_quotes = parse_rows(file.lines(), delimiter)
    for line in stray_quotes:
        corpus.remark("row whose quotes break the rules of CSV, and are read as text", line)
    return read_table(rows[1:] if DECLARED_DELIMITER.match(file.text) else rows, corpus)


def parse_rows(lines: list[str], delimiter: str) -> tuple[list[Row], list[int]]:
    """Parse by the rules of CSV. Also return the lines that break them, where a quote is an ordinary character."""
    literal = [Row(number, line.split(delimiter)) for number, line in enumerate(lines, 1)]
    if delimiter == " ":
        return [Row(number, [cell for cell in cells if cell]) for number, cells in literal], []

    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    rows = []
    stray_quotes = []
    quoted_rows = 0
    index = 0
    while index < len(lines):
        row = literal[index]
        length = 1
        if any(cell.startswith('"') for cell in row.cells):
            if parsed := parse_quoted_row(lines, index, delimiter):
                cells, length = parsed
                row = Row(row.line, cells)
                quoted_rows += 1
            else:
                stray_quotes.append(row.line)
        rows.append(row)
        index += length
    if len(stray_quotes) > quoted_rows:  # whatever wrote this file does not quote
        return literal, []
    return rows, stray_quotes


def parse_quoted_row(lines: list[str], first: int, delimiter: str) -> tuple[list[str], int] | None:
    """Return the cells of the row that starts at `first`, and its number of lines, if its quotes are in order."""
    reader = csv.reader((lines[index] + "\n" for index in range(first, len(lines))), delimiter=delimiter, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    # Two words that are lone quotes would pass for one long quoted cell, and swallow the rows between.
    first_cells = lines[first].split(delimiter)
    last_cells = lines[first + reader.line_num - 1].split(delimiter)
    if reader.line_num > 1 and len(first_cells) > 1 and '"' in first_cells and len(first_cells) == len(last_cells):
        return None
    return cells, reader.line_num


class Trial:
    """The start of a file, as one delimiter would divide it."""

    def __init__(self, lines: list[str], delimiter: str) -> None:
        self.delimiter = delimiter
        self.rows = [row for row in parse_rows(lines, delimiter)[0] if any(row.cells)]
        widths = Counter(len(row.cells) for row in self.rows)
        self.width = max(widths, key=widths.__getitem__, default=0)
        self.full = [row.cells for row in self.rows if len(row.cells) == self.width]
        self.regularity = len(self.full) / len(self.rows) if self.width > 1 else 0.0

    def columns(self, skip: int = 0) -> list[Counter[str]]:
        return [Counter(cells[column].strip() for cells in self.full[skip:]) for column in range(self.width)]

    def has_labels(self, may_be_prose: bool, skip: int = 0) -> bool:
        """Say whether a column holds spans or tags. Where the file may be prose, that must be beyond doubt."""
        for cells in self.columns(skip):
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
    return max([*others, tabs], key=lambda trial: trial.regularity).delimiter if is_table else None
