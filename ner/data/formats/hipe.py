"""The tables of the HIPE shared tasks on historical texts: https://github.com/hipe-eval/HIPE-2022-data

A header names several columns of tags. Comments open each document, and a flag in MISC ends each sentence.
"""

import re

from ner.data.formats.common.file import InputFile
from ner.data.formats.common.names import find_column
from ner.data.formats.common.word_rows import Blocks, read_blocks, split_at_tabs
from ner.data.source import Corpus
from ner.text.document import Document

HEADER = re.compile(r"TOKEN\s*\t\s*NE-")
NEW_DOCUMENT = re.compile(r"#\s*(?:\w+:)?document_id\b")
SENTENCE_ENDS = frozenset({"EndOfSentence", "PySBDSegment"})  # in 2022 and in 2020
EMPTY = "_"  # in a column that the corpus does not annotate


def matches(file: InputFile, corpus: Corpus) -> bool:
    return HEADER.match(file.first_line) is not None


def read(file: InputFile, corpus: Corpus) -> list[Document]:
    header = split_at_tabs(file.first_line)
    lines = file.lines()
    rows = [split_at_tabs(line) for line in lines]
    word = find_column(corpus.source.word_column or "1", header, corpus)
    tag = choose_tag_column(header, [cells for cells in rows if len(cells) == len(header) and cells != header], corpus)
    corpus.how["format"] = "HIPE"

    blocks = Blocks()
    after_flag = False
    for number, (line, cells) in enumerate(zip(lines, rows, strict=True), 1):
        if not line.strip() or cells == header:
            blocks.end_sentence()
        elif not is_comment(cells, len(header)):
            if len(cells) > len(header):
                blocks.faults[number] = f"{line[:60]!r} has more cells than the header"
            row = (cells + [""] * len(header))[: len(header)]
            if tag is not None and row[tag] == EMPTY:
                row[tag] = "O"
            # The sentence flags were set by a program, and some fall within a name.
            if after_flag and (tag is None or not row[tag].startswith(("I-", "E-"))):
                blocks.end_sentence()
            after_flag = "MISC" in header and not SENTENCE_ENDS.isdisjoint(row[header.index("MISC")].split("|"))
            blocks.add(row, number)
        elif NEW_DOCUMENT.match(line):
            blocks.open_document()
    documents = read_blocks(blocks, corpus, word, tag, header)
    corpus.label_columns = [] if tag is None else [header[tag]]  # the others are layers of the gold, never predictions
    return documents


def is_comment(cells: list[str], width: int) -> bool:
    """Say whether a line is a comment. The token # has a full row, and a spreadsheet may put tabs into a comment."""
    return cells[0].startswith("#") and ("=" in cells or (len(cells) < width and cells[0] != "#") or len(cells) == 1)


def choose_tag_column(header: list[str], rows: list[list[str]], corpus: Corpus) -> int | None:
    """Choose the column that is named, or else the first that is annotated, which is NE-COARSE-LIT as a rule."""
    if corpus.source.tag_column:
        return find_column(corpus.source.tag_column, header, corpus)
    for column, title in enumerate(header):
        if title.startswith("NE-") and any(cells[column] != EMPTY for cells in rows):
            return column
    if corpus.labelled and rows:
        raise corpus.no_labels(0, "no tags: every column of entities is masked; use the unmasked file")
    return None
