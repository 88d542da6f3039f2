"""Divide a table's rows into its header and its body, and find its columns by name."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ner.data.formats.common.cells import SPAN_LIST
from ner.data.formats.common.evidence import tag_evidence
from ner.data.formats.common.names import LABEL_COLUMNS, TEXT_KEYS, WORD_KEYS, find_column, plain_name
from ner.data.source import GUESSED_HEADER, Corpus, Source

CONTENT_COLUMNS = frozenset({*WORD_KEYS, *TEXT_KEYS, "form"})
HEADER_WITHIN = 30  # rows
LONGEST_TITLE = 3  # words
TOO_MANY_CELLS = "more cells than the header has, as if a cell that holds the separator had no quotes round it"


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def used_width(self) -> int:
        """The number of cells up to the last that is not blank."""
        for width in range(len(self.cells), 0, -1):
            if self.cells[width - 1].strip():
                return width
        return 0


class Table:
    """A header's titles, and the rows below it, all of one width."""

    def __init__(self, rows: list[Row], corpus: Corpus) -> None:
        self.corpus = corpus
        header = choose_header(rows, corpus)
        titles = header.cells if header else []
        # A header that comes again is where two files were joined, and a lone cell after "# " is a comment.
        body = [row for row in rows if not header or (row.line > header.line and row.cells != titles)]
        body = [row for row in body if not (len(titles) > 1 and len(row.cells) == 1 and row.cells[0].startswith("# "))]

        # In a text file, a cell beyond the header comes from a separator that was not quoted.
        self.faults: dict[int, str] = {}
        if titles and corpus.unit == "line":
            self.width = len(titles)
            self.faults = {row.line: TOO_MANY_CELLS for row in body if row.used_width > self.width}
        else:
            self.width = max([len(titles), *(row.used_width for row in body)])

        self.rows = [Row(line, (cells + [""] * self.width)[: self.width]) for line, cells in body]
        self.filled = [row for row in self.rows if row.used_width or row.line in self.faults]
        self.titles = [title.strip() for title in titles] + [""] * (self.width - len(titles))
        self.names = [plain_name(title) for title in self.titles]
        self.keys = distinct_names(self.titles)

    def column(self, given: str | None, usual: Iterable[str]) -> int | None:
        """Find the column that an option names or numbers, or else the first that has one of the `usual` names."""
        if given:
            return find_column(given, self.titles, self.corpus)
        return next((self.names.index(name) for name in usual if name in self.names), None)

    def values(self, column: int) -> Counter[str]:
        return Counter(row.cells[column].strip() for row in self.filled if row.line not in self.faults)


def distinct_names(titles: Iterable[str]) -> list[str]:
    """Give each column a name of its own. One without a title is named by its number."""
    names: dict[str, None] = {}
    for number, title in enumerate(titles, 1):
        name = title or f"column {number}"
        while name in names:
            name += f" {number}"
        names[name] = None
    return list(names)


def choose_header(rows: list[Row], corpus: Corpus) -> Row | None:
    """Choose the row with familiar titles, or else one that looks like a header. Tell of any rows above it."""
    rows = [row for row in rows if row.used_width]
    index = find_header(rows, corpus.source, need_labels=True)
    if index is None:
        index = find_header(rows, corpus.source, need_labels=False)
    if index is None:
        index = find_unfamiliar_header(rows)
        if index is None:
            return None
        if not corpus.labelled and any(cell.startswith(" ") for cell in rows[index].cells):
            return None  # a space after the comma makes it prose
        if not corpus.labelled:  # no labels below it bear the guess out
            corpus.remark(GUESSED_HEADER, rows[index].line, repr(" ".join(rows[index].cells)[:60]))
    if rows[index].line:  # the titles of records stand on no line
        corpus.how["header"] = f"{corpus.unit} {rows[index].line}"
    if index:
        corpus.remark("rows above the header, not read", rows[0].line, repr(" ".join(rows[0].cells).strip()[:60]))
    return rows[index]


def find_header(rows: list[Row], source: Source, need_labels: bool) -> int | None:
    """Find the first row that names a column of words or text, and one of labels if needed. Titles may precede it."""
    content = CONTENT_COLUMNS | {plain_name(name) for name in (source.word_column, source.text_column) if name}
    labels = {*LABEL_COLUMNS, plain_name(source.tag_column or "tags")}
    for index, (_, cells) in enumerate(rows[:HEADER_WITHIN]):
        if tag_evidence(Counter(cell for cell in cells[-1:] if not cell.isdecimal() and cell != "out")):
            return None  # the data has begun
        names = {plain_name(cell) for cell in cells if not cell.strip().isdecimal()}
        if names & content and (names & labels or not need_labels):
            return index
    return None


def find_unfamiliar_header(rows: list[Row]) -> int | None:
    """Find a first full row of short cells without labels, above rows that have labels or longer texts."""
    widths = Counter(row.used_width for row in rows)
    width = max(widths, key=widths.__getitem__, default=0)
    for index, row in enumerate(rows[:-1]):
        cells = [cell.strip() for cell in row.cells]
        if any(map(looks_like_labels, cells)) or any(cell[:1].isdigit() for cell in cells[1:]):
            return None
        if row.used_width >= width:
            # A cell that comes again below it is a bare tag, and not a title.
            comes_again = any(
                title and title == cell
                for later in rows[index + 1 :]
                for title, cell in zip(row.cells[1:width], later.cells[1:], strict=False)
            )
            is_text = max(len(cell.split()) for cell in cells) > (LONGEST_TITLE if width > 1 else 1)
            return None if comes_again or is_text else index
    return None


def looks_like_labels(cell: str) -> bool:
    if SPAN_LIST.fullmatch(cell) or cell.startswith("["):
        return True
    return cell != "0" and bool(tag_evidence(Counter(cell.split())))
