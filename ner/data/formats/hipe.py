"""The tables of the HIPE shared tasks on historical texts: https://github.com/hipe-eval/HIPE-2022-data

A header names several columns of tags. Comments open each document, and a flag in MISC ends each sentence.
"""

import re

from ner.data.formats.common.file import InputFile
from ner.data.formats.common.tagged import TaggedSentence, read_tagged
from ner.data.formats.common.word_rows import named_column, split_at_tabs
from ner.data.source import Corpus, Fault, option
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
    word = header.index(named_column(corpus.source.word_column or "1", header, corpus))
    tag = choose_tag_column(header, [cells for cells in rows if len(cells) == len(header) and cells != header], corpus)
    misc = header.index("MISC") if "MISC" in header else None
    corpus.how["format"] = "HIPE"
    corpus.how["columns"] = f"words in {header[word]}, " + ("no tags" if tag is None else f"tags in {header[tag]}")

    sentences: list[TaggedSentence] = []
    word_lines: list[int] = []
    after_break = True  # a blank line, or a new document
    after_flag = False
    opens_document = False
    for number, (line, cells) in enumerate(zip(lines, rows, strict=True), 1):
        if not line.strip() or cells == header:
            after_break = True
            continue
        if is_comment(cells, len(header)):
            if NEW_DOCUMENT.match(line):
                after_break = opens_document = True
            continue
        cells = cells + [""] * (len(header) - len(cells))
        # The sentence flags were set by a program, and some fall within a name.
        continues_entity = tag is not None and cells[tag].startswith(("I-", "E-"))
        if after_break or (after_flag and not continues_entity):
            word_lines = []
            sentences.append(TaggedSentence([], None if tag is None else [], word_lines, opens_document))
            after_break = opens_document = False
        after_flag = misc is not None and not SENTENCE_ENDS.isdisjoint(cells[misc].split("|"))

        sentence = sentences[-1]
        sentence.words.append(cells[word])
        word_lines.append(number)
        if tag is not None and sentence.tags is not None:
            sentence.tags.append("O" if cells[tag] == EMPTY else cells[tag])
        if len(cells) > len(header):
            sentence.fault = sentence.fault or Fault(number, f"{line[:60]!r} has more cells than the header")
    return read_tagged(sentences, corpus)


def is_comment(cells: list[str], width: int) -> bool:
    """Say whether a line is a comment. The token # has a full row, and a spreadsheet may put tabs into a comment."""
    return cells[0].startswith("#") and ("=" in cells or (len(cells) < width and cells[0] != "#") or len(cells) == 1)


def choose_tag_column(header: list[str], rows: list[list[str]], corpus: Corpus) -> int | None:
    """Choose the column that is named, or else the first that is annotated, which is NE-COARSE-LIT as a rule."""
    values = {column: {cells[column] for cells in rows} for column, name in enumerate(header) if name.startswith("NE-")}
    annotated = [column for column, tags in values.items() if tags - {EMPTY}]
    given = corpus.source.tag_column
    chosen = header.index(named_column(given, header, corpus)) if given else None
    if chosen is None and annotated:
        chosen = annotated[0]
        if others := [header[column] for column in annotated[1:] if values[column] - {EMPTY, "O"}]:
            corpus.note_choice(
                f"took tags from {header[chosen]}, and not {' or '.join(others)}; choose with {option('tag_column')}"
            )
    if chosen is None and corpus.labelled and rows:
        raise corpus.no_labels(0, "no tags: every column of entities is masked; use the unmasked file")
    if chosen is not None:
        corpus.label_column = header[chosen]
        corpus.label_columns = [header[chosen]]  # the others are layers of the gold, never predictions
    return chosen
