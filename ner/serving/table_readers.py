"""Yields the rows of CSV, xlsx, JSON and Parquet files as they stand, each after its line."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path
from statistics import median
from typing import Any

from ner.data.formats import json_records, xlsx
from ner.data.formats.arrow import arrow_rows, explained_parquet_errors
from ner.data.formats.common.evidence import is_tag
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.header import HEADER_WITHIN, LONGEST_TITLE, Row, distinct_names
from ner.data.formats.common.names import TEXT_KEYS, plain_name
from ner.data.formats.delimited import DECLARED_DELIMITER, STRAY_QUOTES, stream_rows
from ner.data.rows import TEXT_NAMES, Numbered, count_words
from ner.data.source import Corpus, Fault
from ner.messages import import_extra

PARQUET_BUFFER_BYTES = 2**20
PARQUET_BATCH_ROWS = 512
TOO_MANY_CELLS = "more cells than the header has, as if a cell that holds the separator had no quotes round it"


def csv_rows(lines: Iterable[str], delimiter: str, corpus: Corpus) -> Iterator[Row]:
    for row, is_stray in stream_rows(lines, delimiter, corpus.where):
        if is_stray:
            corpus.remark(STRAY_QUOTES, row.line)
        elif len(row.cells) == 1 and row.cells[0].startswith(("\r", "\n")):
            corpus.remark("lone quote, read as opening one cell of several lines", row.line, "if not, delete it")
        if row.line > 1 or not DECLARED_DELIMITER.match(delimiter.join(row.cells) + "\n"):
            yield row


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
        if row.used_width > widest and not known.isdisjoint(map(plain_name, row.cells)):
            return row
        widest = max(widest, row.used_width)
    if not filled:
        return None
    usual_width = Counter(row.used_width for row in filled).most_common(1)[0][0]
    first = next(row for row in filled if row.used_width >= min(usual_width, 2))
    if _is_data(first.cells, [row.cells for row in filled if row.line > first.line]):
        return None
    corpus.remark("first row taken for a header", first.line, repr(" ".join(first.cells)[:60]))
    return first


def _is_data(cells: list[str], below: list[list[str]]) -> bool:
    """Says whether a first row with no familiar title is like the rows below it, and so is no header."""
    if cells[0].isdecimal() or any(is_tag(cell) and cell.isupper() for cell in cells):
        return True
    for title, *column in zip(cells, *below, strict=False):
        if column and all(cell[:1].isdecimal() for cell in column) and title[:1].isalpha():
            return False  # a name above numbers or dates, however long the other titles are
    words = max(map(count_words, cells))
    usual_words = median(max(map(count_words, row)) for row in below or [cells])
    return words > LONGEST_TITLE or (len(cells) == 1 and 2 * words > max(usual_words, 2))


def sheet_rows(file: InputFile, corpus: Corpus) -> Iterator[Numbered]:
    """Gives a sheet's rows one width, and leaves out the blank ones at its end, which only hold formatting."""
    rows = xlsx.read_rows(file, corpus)
    width = max((row.used_width for row in rows), default=0)
    last = max((row.line for row in rows if row.used_width), default=0)
    return under_header((Row(line, (cells + [""] * width)[:width]) for line, cells in rows[:last]), "", corpus)


def is_json_lines(start: InputFile) -> bool:
    """Says whether a JSON file has a record on each line. A pipe may have brought only the first so far."""
    line = start.first_line.strip()
    is_record = line.endswith("}") and (start.suffix == ".jsonl" or line.startswith('{"text"'))
    return line.startswith("{") and (is_record or json_records.has_a_value_on_each_line("\n".join(start.head)))


def json_lines_rows(lines: Iterable[str], corpus: Corpus) -> Iterator[Numbered]:
    for lines_before, line in enumerate(lines):
        yield from json_records.parse_values(line, corpus, lines_before)


def json_rows(file: InputFile, corpus: Corpus) -> Iterable[Numbered]:
    values = json_records.parse_values(file.text, corpus)
    records = json_records.records_within(values[0][1], corpus, None) if len(values) == 1 else None
    if records is None:
        return values
    corpus.unit = "record"
    return enumerate(records, 1)


def parquet_rows(files: list[Any], folder: Path | None, corpus: Corpus) -> Iterator[Numbered]:
    """Yields the rows of one table's files. In a `folder`, a path such as `year=2020/` gives a column too."""
    parquet = import_extra("pyarrow.parquet", f"reading {corpus.where}")
    corpus.unit = "row"
    numbers = count(1)
    with explained_parquet_errors(corpus):
        corpus.arrow_schema, partitions = _data_set(files, folder) if folder else (parquet.read_schema(files[0]), [{}])
        for path, partition in zip(files, partitions, strict=True):
            with parquet.ParquetFile(path, pre_buffer=False, buffer_size=PARQUET_BUFFER_BYTES) as file:
                for batch in file.iter_batches(PARQUET_BATCH_ROWS, use_threads=False):
                    yield from ((next(numbers), row | (partition | row)) for row in arrow_rows(batch))


def _data_set(files: list[Path], folder: Path) -> tuple[Any, list[dict[str, Any]]]:
    """Returns a schema with the columns of all the files, and the values that each file's path gives."""
    pa, ds = (import_extra(name, f"reading {folder}") for name in ("pyarrow", "pyarrow.dataset"))
    data_set = ds.dataset(list(map(str, files)), partitioning="hive", partition_base_dir=str(folder))
    fragments = list(data_set.get_fragments())
    schemas = [data_set.schema, *(fragment.physical_schema for fragment in fragments)]
    partitions = [ds.get_partition_keys(fragment.partition_expression) for fragment in fragments]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive"), partitions
    except pa.ArrowTypeError as error:
        raise ValueError(f"its files are not of one table: {error}") from error
