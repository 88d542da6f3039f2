"""Column files: a word a line, and a blank line between sentences."""

import re
from collections import Counter
from typing import NamedTuple

from ner.data.document import Document, Sentence
from ner.data.layout import (
    choose_tag_column,
    choose_word_column,
    numbered_column,
    sentence_starts_by_number,
    tag_evidence,
)
from ner.data.source import Corpus, option
from ner.data.tagged import Tagged, to_sentences
from ner.data.tags import OUTSIDE, PREFIXED, split_tag, tidy_tags
from ner.data.textfile import split_lines

QUOTED = re.compile(r'"(?:[^"]|"")+"')
SAMPLE_SENTENCES = 2000  # enough to tell the columns apart


class Block(NamedTuple):
    """A sentence's rows."""

    rows: list[list[str]]
    lines: list[int]
    opens_document: bool


def read_columns(text: str, corpus: Corpus) -> list[Document]:
    blocks, width = _blocks(split_lines(text, corpus.where), corpus)
    return documents_from_blocks(blocks, width, corpus)


def _cells(line: str, tabs: bool) -> list[str]:
    """Only tabs and ASCII spaces separate: a no-break space can be a word."""
    if tabs and "\t" in (kept := line.rstrip(" \t")):
        cells = kept.split("\t")
        return [cell.strip(" ") or cell for cell in cells] if " " in kept else cells
    cells = line.replace("\t", " ").split(" ")
    return [cell for cell in cells if cell] if "" in cells else cells


def rows_of(lines: list[str]) -> tuple[list[list[str]], int, bool]:
    """Each line's cells, the usual number of them, and whether tabs separate them."""
    lines = [line.lstrip("\ufeff") if line.startswith("\ufeff") and line[1:2] not in "\t " else line for line in lines]
    filled = [line.strip(" \t") for line in lines[:5000] if line.strip(" \t") and line[0] != "#"]
    tabs = 2 * sum("\t" in line for line in filled) >= len(filled)
    rows = [_cells(line, tabs) for line in lines]
    words = [row for row in rows if row and not row[0].startswith(("#", "-DOCSTART-"))] or [row for row in rows if row]
    widths = Counter(map(len, words))
    # Among equals the narrowest is the layout, since a word may hold a space; but one cell alone is a missing tag.
    width = max(widths, key=lambda width: (widths[width], width > 1, -width), default=0)
    return rows, width, tabs


def _blocks(lines: list[str], corpus: Corpus) -> tuple[list[Block], int]:
    rows, width, tabs = rows_of(lines)
    corpus.how["separator"] = "tab" if tabs else "space"
    if tabs and any('""' in line or '","' in line or '"\t"' in line for line in lines):
        rows = _without_quoting(rows)
    is_comment = CommentTest(rows, width, tabs)
    blocks: list[Block] = []
    inside = opens = False
    for number, row in enumerate(rows, 1):
        if not row:
            inside = False
        elif row[0][:1] in "#-" and "-DOCSTART-" in row[0]:
            inside, opens = False, True
        elif row[0][:1] == "#" and is_comment(row, "\t" in lines[number - 1].rstrip(), inside):
            opens = opens or (not inside and re.match(r"#\s*newdoc\b", lines[number - 1]) is not None)
        elif len(row) == 10 and re.fullmatch(r"\d+-\d+", row[0]) and row[2] == "_":
            continue  # CoNLL-U lists a contraction first whole, and then as the words that carry the tags
        else:
            if not inside:
                blocks.append(Block([], [], opens))
                inside, opens = True, False
            if len(row) != width:
                row = _fit_row(row, lines[number - 1], width, tabs, number, corpus)
            blocks[-1].rows.append(row)
            blocks[-1].lines.append(number)
    return blocks, width


def _without_quoting(rows: list[list[str]]) -> list[list[str]]:
    """A spreadsheet quotes every cell that holds a quote. Where a single one is bare, quotes are just words."""
    if all(QUOTED.fullmatch(cell) for row in rows for cell in row if '"' in cell):
        return [[cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in row] for row in rows]
    return rows


class CommentTest:
    """A line that starts with # is a word if it has the file's shape and one of its tags, and otherwise a comment."""

    def __init__(self, rows: list[list[str]], width: int, tabs: bool) -> None:
        self.width, self.tabs = width, tabs
        plain = [row for row in rows[:20_000] if len(row) == width and row and row[0][:1] != "#"]
        columns = [Counter(row[column] for row in plain) for column in range(1, width)]
        self.tags = {value for values in columns if tag_evidence(values) for value in values} | {"O"}

    def __call__(self, row: list[str], has_tab: bool, inside: bool) -> bool:
        if len(row) == 1:
            return self.width > 1 and not inside and not re.fullmatch(r"#\w+", row[0])
        if len(row) == self.width and "=" not in row[1:2]:
            tagged = any(cell in self.tags or PREFIXED.fullmatch(cell) for cell in row[1:])
            return not (tagged or (inside and not self.tabs) or (self.tabs and has_tab and not re.match("#+ ", row[0])))
        return not (self.tabs and has_tab and _is_tag(row[-1]))


def _is_tag(cell: str) -> bool:
    return cell in OUTSIDE or PREFIXED.fullmatch(cell) is not None


def _fit_row(row: list[str], line: str, width: int, tabs: bool, number: int, corpus: Corpus) -> list[str]:
    """Mend a row with too many or too few cells, where only one reading is possible."""
    filled = [cell for cell in row if cell.strip(" ")]
    for cells in (filled, _cells(line, tabs=False)):
        if len(cells) == width:
            return cells
    if len(row) == width - 1 and line[0] == " " and _is_tag(row[-1]):
        corpus.remark("word that is a space", number)
        return [" ", *row]
    if len(row) > width == 4 and row[1] == "-X-":  # Label Studio allows a space in a type's name
        return [*row[:3], " ".join(row[3:])]
    spaced = not tabs or "\t" not in line.strip()
    if len(row) > width > 1 and spaced and _is_tag(row[-1]) and not any(map(_is_tag, row[1 : len(row) - width + 1])):
        word = " ".join(row[: len(row) - width + 1])
        corpus.remark("word that holds a space", number, word)
        return [word, *row[len(row) - width + 1 :]]
    if (len(row) > width > 1 and not spaced) or 1 < len(row) < width:
        # Spare cells come and go. If the tag is not where the other rows have it, that is caught later.
        corpus.remark("row with another number of columns", number, f"{len(row)} in place of {width}")
        return (row + [""] * width)[:width]
    problem = "has no tag; add one (O for outside)" if len(row) < width else f"has {len(row)} columns, not {width}"
    raise corpus.error(number, f"{line.strip()[:60]!r} {problem}")


def _starts_with_header(blocks: list[Block], tag: int) -> bool:
    """Whether the first row's "tag" is a title: it never comes again, and is unlike the tags that do."""
    title, *others = (row[tag] for block in blocks[:SAMPLE_SENTENCES] for row in block.rows)
    tags = set(tidy_tags(others).values()) - OUTSIDE
    if not title or not tags or title in others or tag_evidence(Counter([title])):
        return False
    if all(map(PREFIXED.fullmatch, tags)):
        return title not in {split_tag(each)[1] for each in tags}
    return all(map(str.isupper, tags)) and not title.isupper() and title.upper() not in tags


def _divide(block: Block, columns: list[int], corpus: Corpus) -> list[Block]:
    starts = sentence_starts_by_number(block.rows, columns)
    if len(starts) > 1:
        corpus.how["sentences"] = "by a column of numbers"
    elif len(block.rows) > 50:
        corpus.remark("no sentence breaks, so all is one sentence; add blank lines or a column of ids", block.lines[0])
    parts = (slice(start, end) for start, end in zip(starts, [*starts[1:], None], strict=True))
    return [Block(block.rows[part], block.lines[part], block.opens_document and not part.start) for part in parts]


def documents_from_blocks(
    blocks: list[Block], width: int, corpus: Corpus, word: int | None = None, tag: int | None = None
) -> list[Document]:
    """Columns that are not given are taken from the options, or else chosen by their content."""
    if not blocks:
        return []
    source, sample = corpus.source, [block.rows for block in blocks[:: len(blocks) // SAMPLE_SENTENCES + 1]]
    if tag is None and source.tag_column:
        tag = numbered_column(source.tag_column, width, corpus)
    tag = choose_tag_column(sample, width, corpus, tag)
    if tag is None and corpus.labelled:
        raise corpus.no_labels(blocks[0].lines[0], f"no column of tags; name one with {option('tag_column', 'N')}")
    if tag is not None and "header" not in corpus.how and _starts_with_header(blocks, tag):
        corpus.remark("first row taken for a header", blocks[0].lines[0], " ".join(blocks[0].rows[0]))
        del blocks[0].rows[0], blocks[0].lines[0]
        blocks = [block for block in blocks if block.rows]
    if len(blocks) == 1:
        blocks = _divide(blocks[0], [at for at in range(width) if at not in (word, tag)] if width > 2 else [], corpus)
    corpus.label_column = None if tag is None else str(tag + 1)
    sample = [block.rows for block in blocks[:: len(blocks) // SAMPLE_SENTENCES + 1]]
    if word is None:
        given = source.word_column
        word = numbered_column(given, width, corpus) if given else choose_word_column(sample, width, tag)
    corpus.how["columns"] = f"words in {word + 1}, " + ("no tags" if tag is None else f"tags in {tag + 1}")

    if tag is None:
        sentences = [Sentence([row[word] for row in block.rows], line=block.lines[0]) for block in blocks]
    else:
        tagged = [Tagged([row[word] for row in rows], [row[tag] for row in rows], lines) for rows, lines, _ in blocks]
        sentences = to_sentences(tagged, corpus)
    # Without document marks nothing says that neighbours belong together, so each sentence stands alone.
    marked = any(block.opens_document for block in blocks)
    documents: list[Document] = []
    for block, sentence in zip(blocks, sentences, strict=True):
        if block.opens_document or not marked or not documents:
            documents.append(Document([], line=sentence.line))
        documents[-1].sentences.append(sentence)
    return documents
