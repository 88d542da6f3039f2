"""CSV, TSV and xlsx files to rows of strings, and finding their header."""

import csv
import datetime
import io
import re
import zipfile
from collections import Counter
from typing import Any

from ner.data.exports import SPAN_KEYS, TEXT_KEYS
from ner.data.layout import BARE_TAGS, PREFIXED_TAGS, tag_evidence
from ner.data.records import TAG_KEYS, WORD_KEYS
from ner.data.source import Corpus, Source, option
from ner.data.textfile import MAX_LINE, check_size, split_lines
from ner.messages import UserError, import_extra

Rows = list[tuple[int, list[str]]]  # each with its line
# start:end:type, but not a time of day
SPAN_LIST = re.compile(r"[\s,;|]*\d+\s*:\s*\d+\s*:\s*(?!\d\d(?:\W|$|[AaPpZ]))\S.*", re.DOTALL)
CONTENT_NAMES = frozenset({*WORD_KEYS, *TEXT_KEYS, "form"})
LABEL_NAMES = (*TAG_KEYS, *SPAN_KEYS, "ner_tag", "entity", "bio_tag", "iob_tag", "gold", "ne")
HEADER_WITHIN = 30  # rows


def plain_name(cell: str) -> str:
    """`Sentence #` as `sentence_id`, `NER Tag` as `ner_tag`."""
    return re.sub(r"[\W_]+", "_", cell.lower().replace("#", " id")).strip("_")


def find_header(rows: Rows, source: Source, need_labels: bool) -> int | None:
    """The first row that names a column of words or text, and one of labels if those are needed. Titles may precede."""
    content = CONTENT_NAMES | {plain_name(name) for name in (source.word_column, source.text_column) if name}
    labels = {*LABEL_NAMES, plain_name(source.tag_column or "tags")}
    for index, (_, cells) in enumerate(rows[:HEADER_WITHIN]):
        if tag_evidence(Counter(cell for cell in cells[-1:] if not cell.isdecimal() and cell != "out")):
            return None  # the data has begun
        names = {plain_name(cell) for cell in cells if not cell.strip().isdecimal()}
        if names & content and (names & labels or not need_labels):
            return index
    return None


def parse_rows(lines: list[str], delimiter: str) -> Rows:
    """By the rules of CSV. Where the quotes don't follow them, a quote is an ordinary character."""
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    literal = [(number, line.split(delimiter)) for number, line in enumerate(lines, 1)]
    if delimiter == " ":
        return [(number, [cell for cell in cells if cell]) for number, cells in literal]
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, strict=True)
    rows: Rows = []
    try:
        line = 1
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        return literal
    # Two words that are lone quotes would pass for one long quoted cell, and swallow the rows between.
    swallowed = any(cell.startswith((delimiter, "\n")) and "\n" in cell for _, cells in rows for cell in cells)
    return literal if swallowed and any('"' in cells and len(cells) > 1 for _, cells in literal) else rows


def detect_delimiter(text: str, corpus: Corpus, suffix: str) -> str | None:
    """The delimiter under which the text is a table, or None. Bare rows of words and tabs are a column file."""
    if declared := re.match(r'"?sep=(.)"?\s', text):
        return declared[1]
    lines = split_lines(text[:200_000], corpus.where)[:2000]
    parsed = {mark: [row for row in parse_rows(lines, mark) if any(row[1])] for mark in "\t,;| "}
    shapes = {
        mark: Counter(len(cells) for _, cells in rows).most_common(1) or [(0, 0)] for mark, rows in parsed.items()
    }
    regular = {mark: shape[0][1] / len(parsed[mark]) if shape[0][0] > 1 else 0.0 for mark, shape in shapes.items()}
    headers = {mark: find_header(rows, corpus.source, need_labels=True) for mark, rows in parsed.items()}
    for mark, header in headers.items():
        if header is not None and (mark != " " or (header == 0 and regular[mark] > 0.8 and shapes[mark][0][0] < 7)):
            return mark
    for mark in "\t,;|":
        width = shapes[mark][0][0]
        full = [cells for _, cells in parsed[mark] if len(cells) == width]
        columns = [Counter(cells[column].strip() for cells in full) for column in range(width)]
        if regular[mark] < 0.6:
            continue
        if any(SPAN_LIST.fullmatch(value) for values in columns for value in values):
            return mark
        in_cells = Counter(tag for cells in full for tag in cells[-1].split())
        if (
            in_cells.total() > 1.5 * len(full)
            and in_cells["O"]
            and tag_evidence(in_cells) == PREFIXED_TAGS
            and mark == "\t"
        ):
            return mark  # a sentence, and its tags in one cell
        if any(tag_evidence(values) >= BARE_TAGS for values in columns):
            return None if mark == "\t" else mark
        # Prose has commas too, and may begin "Note, ...". A header comes first, and is nothing but short names.
        titles = parsed[mark][0][1]
        is_header = all(re.fullmatch(r"(?:[\w#]+(?:[ .-][\w#]+){0,2})?", title) for title in titles)
        is_header = is_header and regular[mark] > 0.95 and len(full) > 1
        if (is_header or suffix in (".csv", ".tsv")) and find_header(
            parsed[mark][:3], corpus.source, False
        ) is not None:
            return mark
    if suffix == ".tsv" and not corpus.labelled and regular["\t"] > 0.95:
        return "\t"
    if suffix == ".csv" or corpus.source.format == "table" or corpus.source.text_column:
        return max(",;\t|", key=regular.__getitem__)
    return None


def text_rows(text: str, corpus: Corpus, delimiter: str) -> Rows:
    corpus.how |= {"format": "table", "separator": {"\t": "tab", " ": "space"}.get(delimiter, repr(delimiter))}
    rows = parse_rows(split_lines(text, corpus.where), delimiter)
    return rows[1:] if re.match(r'"?sep=', text) else rows


def sheet_rows(data: bytes, corpus: Corpus) -> Rows:
    openpyxl = import_extra("openpyxl", f"reading {corpus.where}")
    try:
        check_size(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()), corpus.where)
        sheets = {}
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers store a wrong size, which would hide rows
            sheets[sheet.title] = list(sheet.iter_rows(values_only=True))
    except UserError:
        raise
    except Exception as error:  # a broken workbook raises whatever its zip or XML layer does
        raise corpus.error(0, f"not a readable xlsx workbook ({error}); save it again as xlsx or CSV") from error
    filled = [name for name, rows in sheets.items() if any(cell is not None for row in rows for cell in row)]
    name = corpus.source.sheet or max(filled, key=lambda name: len(sheets[name]), default=next(iter(sheets)))
    if name not in sheets:
        raise corpus.error(0, f"there is no sheet {name!r}; found {', '.join(sheets)}")
    corpus.unit = "row"
    corpus.how |= {"format": "xlsx", "sheet": name}
    if len(filled) > 1 and not corpus.source.sheet:
        corpus.how["ambiguity"] = f"read only the longest of the sheets {', '.join(filled)}; see {option('sheet')}"
    return [(line, [_cell_text(cell, line, corpus) for cell in row]) for line, row in enumerate(sheets[name], 1)]


def _cell_text(value: Any, line: int, corpus: Corpus) -> str:
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        corpus.remark("cell that the spreadsheet holds as a date or time", line, str(value))
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).upper() if isinstance(value, bool) else str(value)
