"""Divides a large CSV or Parquet file into parts, if each of its rows is a document."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ner.data.formats import arrow
from ner.data.formats.common.file import InputFile
from ner.data.formats.common.header import Row, Table
from ner.data.formats.common.names import LABEL_COLUMNS, TEXT_KEYS, WORD_COLUMNS, WORD_KEYS, plain_name
from ner.data.formats.common.tables import choose_text_column, find_span_columns, has_a_word_a_row, read_text_rows
from ner.data.formats.delimited import find_delimiter, parse_rows
from ner.data.source import Corpus
from ner.messages import import_extra
from ner.text.document import Document

ReadPart = Callable[[Corpus], list[Document]]  # reads one part's documents, and tells the corpus what it finds

PART_CHARACTERS = 2**15
PART_ROWS = 512  # at most
PARQUET_BUFFER_BYTES = 2**20


def parquet_parts(path: Path, corpus: Corpus) -> Iterator[ReadPart] | None:
    """Return the parts of a Parquet file, or None if it has a word in each row, and so must be read whole."""
    parquet = import_extra("pyarrow.parquet", f"reading {path}")
    with arrow.explained_parquet_errors(corpus):
        file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=PARQUET_BUFFER_BYTES)
    schema = file.schema_arrow
    strings = {plain_name(field.name): field.name for field in schema if str(field.type).endswith("string")}
    if "text" not in strings and not strings.keys().isdisjoint(WORD_COLUMNS):
        return None
    source = corpus.source
    has_words = any(field.name.lower() in (*WORD_KEYS, "sentences") and "list" in str(field.type) for field in schema)
    if not (source.text_column or source.word_column or has_words):
        # Named once, so that a part whose texts are all missing is still read as the others are.
        source = replace(source, text_column=next((strings[key] for key in TEXT_KEYS if key in strings), None))

    def read(batch: Any, rows_before: int, part: Corpus) -> list[Document]:
        part.source = source
        part.arrow_schema = schema
        return arrow.read_rows(batch.to_pylist(), arrow.features_of(schema), part, rows_before)

    def parts() -> Iterator[ReadPart]:
        rows_before = 0
        with arrow.explained_parquet_errors(corpus):
            for batch in file.iter_batches(PART_ROWS, use_threads=False):
                rows_per_part = max(1, batch.num_rows * 2 * PART_CHARACTERS // max(batch.nbytes, 1))
                for first in range(0, batch.num_rows, rows_per_part):
                    yield partial(read, batch.slice(first, rows_per_part), rows_before + first)
                rows_before += batch.num_rows

    return parts()


class CsvLayout:
    """What the start of a table settles for all its parts: the delimiter, the header, and the column of text."""

    def __init__(self, start: InputFile, trial: Corpus) -> None:
        self.delimiter = find_delimiter(start, trial, is_table=True) or "\t"
        lines = start.lines()[:-1]  # the last may be cut off
        rows, _ = parse_rows(lines, self.delimiter)
        self.has_quotes = any(row.cells != lines[row.line - 1].split(self.delimiter) for row in rows) or not any(
            cell.startswith('"') for row in rows for cell in row.cells
        )
        table = Table(rows, trial)
        self.header = table.header
        word = table.column(trial.source.word_column, WORD_COLUMNS)
        self.labels = table.column(trial.source.tag_column, LABEL_COLUMNS)
        has_text_rows = trial.source.text_column or not has_a_word_a_row(table, word, self.labels)
        self.is_streamable = bool(has_text_rows and not find_span_columns(table, word) and self.delimiter != " ")
        self.text = choose_text_column(table, self.labels if trial.source.tag_column else None) if table.filled else 0

    def parts(self, lines: Iterable[str]) -> Iterator[ReadPart]:
        rows: list[tuple[Row, bool]] = []
        size = 0
        for row, is_stray in self._rows(lines):
            if self.header and row.line <= self.header.line:
                continue
            rows.append((row, is_stray))
            size += sum(map(len, row.cells))
            if size >= PART_CHARACTERS or len(rows) >= PART_ROWS:
                yield partial(self._read, rows)
                rows = []
                size = 0
        yield partial(self._read, rows)

    def _rows(self, lines: Iterable[str]) -> Iterator[tuple[Row, bool]]:
        """Yield each row, and whether its quotes break the rules of CSV, in which case they are read as text."""
        remaining = enumerate(lines, 1)
        put_back: deque[tuple[int, str]] = deque()

        def following(taken: list[tuple[int, str]]) -> Iterator[str]:
            yield taken[0][1] + "\n"
            while numbered := put_back.popleft() if put_back else next(remaining, None):
                taken.append(numbered)
                yield numbered[1] + "\n"

        while first := put_back.popleft() if put_back else next(remaining, None):
            number, line = first
            if not (self.has_quotes and '"' in line):
                yield Row(number, line.split(self.delimiter)), False
                continue
            taken = [first]
            try:
                yield Row(number, next(csv.reader(following(taken), delimiter=self.delimiter, strict=True))), False
            except csv.Error:
                put_back.extendleft(reversed(taken[1:]))
                yield Row(number, line.split(self.delimiter)), True

    def _read(self, rows: list[tuple[Row, bool]], part: Corpus) -> list[Document]:
        for row, is_stray in rows:
            if is_stray:
                part.remark("row whose quotes break the rules of CSV, and are read as text", row.line)
        part.source = replace(part.source, text_column=str(self.text + 1))
        table = Table([row for row, _ in rows], part, known_header=[self.header] if self.header else [])
        return read_text_rows(table, self.labels) if table.filled else []
