"""Column files, as in CoNLL-2003: a word on each line, and a blank line between sentences.

These have no specification, so the separator, the columns and the comments are all judged from the content.
"""

import re
from collections import Counter
from typing import NamedTuple

from ner.data.formats.common.evidence import Evidence, cannot_be_prose, is_tag, tag_evidence
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.word_rows import Blocks, read_blocks, split_at_tabs
from ner.data.formats.conllu import NEW_DOCUMENT
from ner.data.source import Corpus
from ner.text.document import Document
from ner.text.tags import PREFIXED

QUOTED = re.compile(r'"(?:[^"]|"")+"')
METADATA = re.compile(r"#\s*\w[\w.: -]*=(?:\s|$)")  # as in "# sent_id = 4"
RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
SAMPLE_LINES = 20_000  # enough to learn the separator and the tags
# Lines of prose could end in what looks like a tag a few times in a row, but not many times.
FEW_ROWS = 4
MANY_ROWS = 20
WIDEST_WITHOUT_TAGS = 4  # wider lines are prose, unless a column holds tags


class Layout(NamedTuple):
    rows: list[list[str]]  # the cells of each line
    width: int  # the usual number of cells
    tabs: bool  # whether tabs separate the cells, and not spaces


def matches(file: InputFile, corpus: Corpus) -> bool:
    rows, width, tabs = find_layout(file.head)
    rows = [row for row in rows if row and not (row[0] == "#" and len(row) != width)]
    source = corpus.source
    has_marks = any(row[0] == "-DOCSTART-" and (corpus.labelled or count_prose_cells(row) == 0) for row in rows)
    if source.tag_column or source.word_column or has_marks:
        return True
    full = [row for row in rows if len(row) == width]
    if width < 2 or len(full) < 0.4 * len(rows):
        return False
    columns = [Counter(row[column] for row in full) for column in range(width)]
    if corpus.labelled:
        return width <= WIDEST_WITHOUT_TAGS or any(map(tag_evidence, columns))

    # Where labels are optional this may be prose, which would lose all but one word of each line to a wrong guess.
    if not tabs and len(full) < 0.9 * len(rows):
        return False
    if not tabs and len(full) < MANY_ROWS and any(count_prose_cells(row) > 1 for row in full):
        return False
    if source.labels and tag_evidence(columns[-1]) == Evidence.NUMBERS:
        return True
    rows_without_prefixes = 1 if tabs else FEW_ROWS if width == 2 else MANY_ROWS
    # "O" opens many a Portuguese sentence, so in the first column it proves nothing without B- or I- beside it.
    if tag_evidence(columns[0]) != Evidence.PREFIXED_TAGS:
        columns = columns[1:]
    return any(cannot_be_prose(cells, rows_without_prefixes) for cells in columns)


def count_prose_cells(row: list[str]) -> int:
    """Count the cells that hold ordinary words, as tags, parts of speech and numbers do not."""
    return sum(not (cell.isupper() or is_tag(cell)) and any(map(str.isalpha, cell)) for cell in row)


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    lines = file.lines()
    layout = find_layout(lines)
    corpus.how["separator"] = "tab" if layout.tabs else "space"
    if layout.tabs and any(sign in file.text for sign in ('""', '","', '"\t"')):
        layout = layout._replace(rows=without_quoting(layout.rows))
    tags = tags_in_use(layout)

    blocks = Blocks()
    for number, (line, row) in enumerate(zip(lines, layout.rows, strict=True), 1):
        if not row:
            blocks.end_sentence()
        elif row[0][:1] in "#-" and "-DOCSTART-" in row[0]:
            blocks.open_document()
        elif row[0][:1] == "#" and is_comment(line, row, layout, tags, in_sentence=bool(blocks.current.rows)):
            if not blocks.current.rows and NEW_DOCUMENT.match(line):
                blocks.open_document()
            elif len(row) == layout.width and row[0] != "#" and "=" not in line:
                corpus.remark("line taken for a comment, since it has no tag", number, repr(line[:60]))
        elif len(row) == 10 and RANGE_OR_EMPTY_NODE.fullmatch(row[0]) and row[6] == "_":
            continue  # CoNLL-U's rows that are not words, in a file too irregular for that reader
        elif len(row) == layout.width:
            blocks.add(row, number)
        elif mended := mend_row(row, line, layout, number, corpus):
            blocks.add(mended, number)
        else:
            is_short = len(row) < layout.width
            problem = "no tag; add one (O for outside)" if is_short else f"{len(row)} columns, not {layout.width}"
            blocks.faults[number] = f"{line.strip()[:60]!r} has {problem}"
            blocks.add([" ".join(row)] + [""] * (layout.width - 1), number)  # the whole line is kept as one word
    return read_blocks(blocks, corpus)


def find_layout(lines: list[str]) -> Layout:
    # Files that were joined end to end may have a byte order mark before any line.
    lines = [line.lstrip("\ufeff") if line.startswith("\ufeff") and line[1:2] not in "\t " else line for line in lines]
    filled = [line.strip(" \t") for line in lines[:SAMPLE_LINES] if line.strip(" \t") and line[0] != "#"]
    tabs = 2 * sum("\t" in line for line in filled) >= len(filled)
    rows = [split_cells(line, tabs) for line in lines]
    word_rows = [row for row in rows if row and not row[0].startswith(("#", "-DOCSTART-"))]
    widths = Counter(map(len, word_rows or filter(None, rows)))
    # Among equals the narrowest is the layout, since a word may hold a space; but one cell alone is a missing tag.
    width = max(widths, key=lambda width: (widths[width], width > 1, -width), default=0)
    return Layout(rows, width, tabs)


def split_cells(line: str, tabs: bool) -> list[str]:
    """Split a line at tabs or at ASCII spaces. A no-break space can be a word."""
    if tabs and "\t" in line.rstrip(" \t"):
        return split_at_tabs(line)
    cells = line.replace("\t", " ").split(" ")
    return [cell for cell in cells if cell] if "" in cells else cells


def without_quoting(rows: list[list[str]]) -> list[list[str]]:
    """Undo a spreadsheet's quoting of every cell that holds a quote. Where a single one is bare, quotes are words."""
    if all(QUOTED.fullmatch(cell) for row in rows for cell in row if '"' in cell):
        return [[cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in row] for row in rows]
    return rows


def tags_in_use(layout: Layout) -> set[str]:
    """Collect the tags of the rows that cannot be comments."""
    rows = [row for row in layout.rows[:SAMPLE_LINES] if row and len(row) == layout.width and row[0][:1] != "#"]
    columns = [Counter(row[column] for row in rows) for column in range(1, layout.width)]
    return {"O", *(cell for cells in columns if tag_evidence(cells) for cell in cells)}


def is_comment(line: str, row: list[str], layout: Layout, tags: set[str], in_sentence: bool) -> bool:
    """Say whether a line that starts with # is a comment. It is a word if it has the file's shape and a tag."""
    has_tabs = layout.tabs and "\t" in line.rstrip()
    if len(row) == 1:
        is_hashtag = re.fullmatch(r"#\w+", row[0]) is not None
        return layout.width > 1 and not in_sentence and not is_hashtag
    if not has_tabs and (METADATA.match(line) or row[1] == "="):
        return True
    if len(row) != layout.width:
        return not (has_tabs and is_tag(row[-1]))
    if any(cell in tags or PREFIXED.fullmatch(cell) for cell in row[1:]):
        return False
    if layout.tabs:
        return not has_tabs or re.match("#+ ", row[0]) is not None
    # Among bare tags, a type such as HASHTAG may stand on no other kind of word.
    may_be_a_new_type = not any(map(PREFIXED.fullmatch, tags)) and (row[0].strip("#") != "" or row[-1].isupper())
    return not (in_sentence or may_be_a_new_type)


def mend_row(row: list[str], line: str, layout: Layout, number: int, corpus: Corpus) -> list[str] | None:
    """Mend a row with too many or too few cells, if only one reading is possible."""
    width = layout.width
    for cells in ([cell for cell in row if cell.strip(" ")], split_cells(line, tabs=False)):
        if len(cells) == width:
            return cells
    if len(row) == width - 1 and line[0] == " " and is_tag(row[-1]):
        corpus.remark("word that is a space", number)
        return [" ", *row]
    if len(row) > width == 4 and row[1] == "-X-":  # Label Studio allows a space in a type's name
        return [*row[:3], " ".join(row[3:])]

    is_spaced = not layout.tabs or "\t" not in line.strip()
    word_parts = len(row) - width + 1
    if len(row) > width > 1 and is_spaced and is_tag(row[-1]) and not any(map(is_tag, row[1:word_parts])):
        word = " ".join(row[:word_parts])
        corpus.remark("word that holds a space", number, word)
        return [word, *row[word_parts:]]
    if (len(row) > width > 1 and not is_spaced) or 1 < len(row) < width:
        # Spare cells come and go. If the tag is not where the other rows have it, that is caught later.
        corpus.remark("row with another number of columns", number, f"{len(row)} in place of {width}")
        return (row + [""] * width)[:width]
    return None
