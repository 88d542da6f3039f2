"""Data that a Python program holds: a DataFrame, a `datasets.Dataset`, a list of records, or documents."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ner.data.formats import arrow
from ner.data.formats.common.cells import cell_text
from ner.data.formats.common.header import Row
from ner.data.formats.common.names import TEXT_KEYS, WORD_KEYS
from ner.data.formats.common.tables import read_table
from ner.data.source import Corpus
from ner.messages import UserError
from ner.text.document import Document

PREFIX = "memory:"
ROWS_AT_ONCE = 1000


class InMemory(str):
    """Stands where a source has its path, and carries the data. What a run records of it is only this name."""

    content: Any

    def __new__(cls, content: Any) -> "InMemory":
        name = super().__new__(cls, PREFIX + type(content).__name__)
        name.content = content
        return name

    def __deepcopy__(self, memo: object) -> "InMemory":
        return self


def is_table(value: Any) -> bool:
    """Say whether a value is a DataFrame, a Dataset or a DatasetDict, without importing their libraries."""
    return hasattr(type(value), "columns") or hasattr(type(value), "column_names")


def is_record(item: Any) -> bool:
    """Say whether an item of a list is data, and not a source with its options."""
    if isinstance(item, Mapping):
        return "path" not in item or any(key in item for key in (*TEXT_KEYS, *WORD_KEYS))
    is_spacy_tuple = isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Mapping)
    return isinstance(item, Document) or (is_spacy_tuple and isinstance(item[0], str) and "entities" in item[1])


def as_path(value: Any) -> Any:
    """Return data in memory as the path of a source, and any other value as it is."""
    is_records = isinstance(value, list | tuple) and len(value) > 0 and is_record(value[0])
    return InMemory(value) if is_table(value) or is_records else value


def read(content: Any, corpus: Corpus, split: str | None) -> list[Document]:
    corpus.unit = "row"
    corpus.how["format"] = "in memory"
    if hasattr(content, "features") or isinstance(content, Mapping):  # a Dataset, or a DatasetDict
        documents = arrow.read_splits(content, corpus, split)
    elif is_table(content):
        documents = _read_frame(content, corpus)
    elif isinstance(content[0], Document):
        return _copied(content, corpus)
    else:
        documents = arrow.read_rows(list(map(plain, content)), {}, corpus)
    for document in documents:
        document.origin = f"{corpus.where}, row"
    return documents


def rows_of(table: Any, corpus: Corpus) -> Iterator[dict[str, Any]]:
    """Yield the rows of a DataFrame, an Arrow table, a Dataset or a DatasetDict."""
    if isinstance(table, Mapping):
        for split in table.values():
            yield from rows_of(split, corpus)
    elif hasattr(table, "features"):
        for some in table.with_format("arrow").iter(ROWS_AT_ONCE):
            yield from arrow.arrow_rows(some)
    elif hasattr(table, "to_arrow") or hasattr(table, "to_pylist"):  # of Polars or of Arrow
        yield from arrow.arrow_rows(table.to_arrow() if hasattr(table, "to_arrow") else table)
    elif table.columns.has_duplicates:
        raise corpus.error(0, "two columns have the same name; rename one")
    else:
        yield from plain(table.astype(object).where(table.notna(), None).to_dict("records"))


def _read_frame(frame: Any, corpus: Corpus) -> list[Document]:
    rows = list(rows_of(frame, corpus))
    is_flat = not any(isinstance(cell, list | dict) for row in rows for cell in row.values())
    if not (rows and is_flat and corpus.labelled):
        return arrow.read_rows(rows, {}, corpus)
    # As it came from a CSV file, with any lists of labels written out as text.
    cells = ([cell_text(cell) for cell in row.values()] for row in rows)
    return read_table([Row(0, list(rows[0])), *map(Row, range(1, len(rows) + 1), cells)], corpus)


def _copied(documents: Sequence[Any], corpus: Corpus) -> list[Document]:
    """Copy documents, since a source's options change them in place."""
    for index, document in enumerate(documents):
        if not isinstance(document, Document):
            raise UserError(f"{corpus.where}[{index}] is {document!r:.60}, where the others are documents")
    return copy.deepcopy(list(documents))


def plain(value: Any) -> Any:
    """Return a value as JSON would give it: with lists for tuples and arrays, and None for a NaN."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and math.isnan(value) else value
