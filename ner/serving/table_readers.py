"""Yields the rows of CSV, JSON and Parquet files as they stand, each after its line."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from ner.data.formats import json_records
from ner.data.formats.arrow import arrow_rows, explained_parquet_errors
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.header import Row
from ner.data.formats.common.text_rows import Numbered
from ner.data.formats.delimited import DECLARED_DELIMITER, STRAY_QUOTES, stream_rows
from ner.data.source import Corpus
from ner.messages import import_extra

PARQUET_BUFFER_BYTES = 2**20
PARQUET_BATCH_ROWS = 512


def csv_rows(lines: Iterable[str], delimiter: str, corpus: Corpus) -> Iterator[Row]:
    for row, is_stray in stream_rows(lines, delimiter, corpus.where):
        if is_stray:
            corpus.remark(STRAY_QUOTES, row.line)
        elif len(row.cells) == 1 and row.cells[0].startswith(("\r", "\n")):
            corpus.remark("lone quote, read as opening one cell of several lines", row.line, "if not, delete it")
        if row.line > 1 or not DECLARED_DELIMITER.match(delimiter.join(row.cells) + "\n"):
            yield row


def is_json_lines(start: InputFile) -> bool:
    """Says whether a JSON file has a record on each line. A pipe may have brought only the first so far."""
    line = start.first_line.strip()
    is_record = line.endswith("}") and (start.suffix == ".jsonl" or line.startswith(('{"text": "', '{"text":"')))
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
