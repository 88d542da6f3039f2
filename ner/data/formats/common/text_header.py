"""Name the cells of a table of texts by its header. Any titles will do, since no labels are looked for."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from statistics import median

from ner.data.formats.common.evidence import is_tag
from ner.data.formats.common.header import HEADER_WITHIN, LONGEST_TITLE, TOO_MANY_CELLS, Row, distinct_names
from ner.data.formats.common.names import TEXT_KEYS, plain_name
from ner.data.formats.common.text_rows import TEXT_NAMES, Numbered, count_words
from ner.data.source import GUESSED_HEADER, Corpus, Fault


def under_header(rows: Iterator[Row], delimiter: str, corpus: Corpus) -> Iterator[Numbered]:
    """Names each row's cells by the table's header, or by their numbers if it has none."""
    head = list(islice(rows, HEADER_WITHIN))
    header = _find_header(head, corpus)
    if header is None:
        widths = {len(row.cells) for row in head if row.used_width}
        titles = [""] * (widths.pop() if len(widths) == 1 else 1)  # uneven rows are prose, with commas in it
    else:
        titles = [title.strip() for title in header.cells]
        if above := next((row for row in head if row.line < header.line and row.used_width), None):
            corpus.remark("rows above the header, not read", above.line, repr(" ".join(above.cells).strip()[:60]))
    names = distinct_names(titles)
    for row in chain((row for row in head if header is None or row.line > header.line), rows):
        if len(names) == 1:
            yield row.line, {names[0]: delimiter.join(row.cells)}
        elif len(row.cells) > len(names) and row.used_width > len(names):
            yield row.line, Fault(row.line, TOO_MANY_CELLS)
        elif len(row.cells) > 1 or row.used_width:  # an empty line is a row only where a row has one cell
            yield row.line, dict(zip(names, chain(row.cells, [""] * len(names)), strict=False))


def _find_header(head: list[Row], corpus: Corpus) -> Row | None:
    """Finds the header, which is wider than any title above it."""
    filled = [row for row in head if row.used_width]
    given = corpus.source.text_column or ""
    known = {*TEXT_KEYS, *TEXT_NAMES, plain_name(given) if given.strip("-0123456789") else "text"}
    widest = 0
    for row in filled:
        is_numbered_text = row.cells[0].isdecimal() and max(map(count_words, row.cells)) > LONGEST_TITLE
        if row.used_width > widest and not is_numbered_text and not known.isdisjoint(map(plain_name, row.cells)):
            return row
        widest = max(widest, row.used_width)
    if not filled:
        return None
    usual_width = Counter(row.used_width for row in filled).most_common(1)[0][0]
    first = next(row for row in filled if row.used_width >= min(usual_width, 2))
    if _is_data(first.cells, [row.cells for row in filled if row.line > first.line]):
        return None
    corpus.remark(GUESSED_HEADER, first.line, repr(" ".join(first.cells)[:60]))
    return first


def _is_data(cells: list[str], below: list[list[str]]) -> bool:
    """Says whether a first row with no familiar title is like the rows below it, and so is no header."""
    if cells[0].isdecimal() or any(is_tag(cell) and cell.isupper() for cell in cells):
        return True
    for title, *column in zip(cells, *below, strict=False):
        is_above_numbers = column and all(cell[:1].isdecimal() for cell in column) and title[:1].isalpha()
        if is_above_numbers or plain_name(title) == "id":
            return False  # however long the other titles are
    if any(row != cells and any(title == cell != "" for title, cell in zip(cells, row, strict=False)) for row in below):
        return True  # a title does not come again in its column, as a class such as `spam` does
    words = max(map(count_words, cells))
    usual_words = median(max(map(count_words, row)) for row in below or [cells])
    return words > LONGEST_TITLE or (len(cells) == 1 and 2 * words > max(usual_words, 2))


def sheet_rows(rows: list[Row], corpus: Corpus) -> Iterator[Numbered]:
    """Gives a sheet's rows one width, and leaves out the blank ones at its end, which only hold formatting."""
    width = max((row.used_width for row in rows), default=0)
    last = max((row.line for row in rows if row.used_width), default=0)
    return under_header((Row(line, (cells + [""] * width)[:width]) for line, cells in rows[:last]), "", corpus)
