"""Write tagged documents, or other rows, as JSON Lines, CSV or Parquet: in parts, which are then joined."""

import csv
import gzip
import io
import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ner.data.formats.arrow import ArrowCell, arrow_values
from ner.data.formats.common.header import distinct_names
from ner.data.to_record import finite, set_aside, to_record
from ner.messages import import_extra
from ner.report.escaping import for_spreadsheet
from ner.storage import as_json_line, replacing
from ner.text.document import Document
from ner.text.letters import whole_characters

NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?")
ROW_GROUP_BYTES = 2**24
DOCUMENT_COLUMNS = ("text", "entities")
OUR_COLUMNS = ("entities", "relations", "groups", "facts")

Row = dict[str, Any]
Columns = dict[str, str]  # each column's name, with the name of its Arrow type


class TableFormat(NamedTuple):
    render: Callable[[Sequence[Document], Any], bytes]  # some documents, and the Arrow schema of their input if any
    render_rows: Callable[[list[Row], Columns, Any], bytes]  # some rows, our own columns among theirs, and that schema
    join: Callable[[Sequence[Path], Path, Columns], None]  # the parts, the file, and any columns of an empty table


@contextmanager
def writing(out: Path) -> Iterator[Path]:
    """Yield a scratch path, which becomes `out` once it is complete, and is gzipped if that name ends in .gz."""
    with replacing(out) as scratch:
        is_gzipped = out.suffix.lower() == ".gz" and scratch != out
        plain = scratch.with_suffix("") if is_gzipped else scratch
        yield plain
        if is_gzipped:
            with plain.open("rb") as content, gzip.GzipFile(scratch, "wb", compresslevel=6, mtime=0) as packed:
                shutil.copyfileobj(content, packed)


def to_row(document: Document) -> dict[str, Any]:
    """Write the input's own columns, under their own names, and then the entities and any relations."""
    if document.row is None:
        return to_record(document)
    ours = _our_cells(document)
    return set_aside(document.row, ours) | ours


def _our_cells(document: Document) -> dict[str, Any]:
    cells = to_record(replace(document, fields={}))
    row = document.row or {}
    # The offsets may count a text that is in no cell: one made of the row's words, or from within an object.
    if document.text is not None and ("text" in row or document.text in ("", *map(str, row.values()))):
        del cells["text"]
    return cells


def render_json(documents: Sequence[Document], schema: Any) -> bytes:
    return _as_lines(list(map(to_record, documents)))


def render_json_rows(rows: list[Row], columns: Columns, schema: Any) -> bytes:
    return _as_lines(finite(rows))


def join_json(parts: Sequence[Path], out: Path, columns: Columns) -> None:
    with out.open("wb") as file:
        for part in parts:
            with part.open("rb") as content:
                shutil.copyfileobj(content, file)


def render_csv(documents: Sequence[Document], schema: Any) -> bytes:
    rows = []
    for document in documents:
        row = to_row(document)
        text = document.with_text().text or ""
        entities = row["entities"]
        if shift := len(_cell(text)) - len(text):  # so that text[start:end] holds for the cell as it is written
            entities = [each | {"start": each["start"] + shift, "end": each["end"] + shift} for each in entities]
        row["entities"] = as_json_line(entities)  # these hold no NaN, and to look for one is slow
        rows.append(row)
    return render_csv_rows(rows, {}, schema)


def render_csv_rows(rows: list[Row], columns: Columns, schema: Any) -> bytes:
    """Write each row's cells as JSON, since the header is known only once all parts are."""
    return _as_lines([{key: _cell(value) for key, value in row.items()} for row in rows])


def _cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return as_json_line(finite(value))
    text = "" if value is None else str(value)
    return text if NUMBER.fullmatch(text) else for_spreadsheet(text)


def join_csv(parts: Sequence[Path], out: Path, columns: Columns, delimiter: str = ",") -> None:
    def rows() -> Iterator[dict[str, str]]:
        for part in parts:
            yield from map(json.loads, part.read_bytes().splitlines())

    header = _ours_last(dict.fromkeys(key for row in rows() for key in row) or columns or DOCUMENT_COLUMNS)
    with out.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(for_spreadsheet, header))
        writer.writerows([row.get(key, "") for key in header] for row in rows())


def render_parquet(documents: Sequence[Document], schema: Any) -> bytes:
    """Write a Parquet file. Columns that came from Parquet keep their types."""
    pa, _ = _arrow()
    types = set_aside(_types_of(schema), _our_cells(documents[0]) if documents else ())
    types.setdefault("text", None if documents else pa.string())
    labelled = [("label", pa.string()), ("text", pa.string()), ("score", pa.float64())]
    has_ids = any(sentence.concepts for document in documents for sentence in document.sentences)
    linked = [("id", pa.string()), ("name", pa.string()), ("id_score", pa.float64())] if has_ids else []
    types["entities"] = pa.list_(pa.struct([("start", pa.int64()), ("end", pa.int64()), *labelled, *linked]))
    if any(document.linked for document in documents):
        types["relations"] = pa.list_(pa.struct([("head", pa.int64()), ("tail", pa.int64()), *labelled[::2]]))
    return _as_parquet(list(map(to_row, documents)), types, DOCUMENT_COLUMNS)


def render_parquet_rows(rows: list[Row], columns: Columns, schema: Any) -> bytes:
    pa, _ = _arrow()
    ours = {name: pa.type_for_alias(alias) for name, alias in columns.items()}
    return _as_parquet(rows, set_aside(_types_of(schema), ours) | ours, columns)


def _types_of(schema: Any) -> dict[str, Any]:
    return dict(zip(distinct_names(schema.names), schema.types, strict=True)) if schema else {}


def _as_parquet(rows: list[Row], types: dict[str, Any], header_if_empty: Iterable[str]) -> bytes:
    pa, parquet = _arrow()
    columns = {}
    for key in dict.fromkeys(key for row in rows for key in row) or header_if_empty:
        columns[whole_characters(key)] = _to_array([row.get(key) for row in rows], types.get(key))
    content = io.BytesIO()
    parquet.write_table(pa.table(columns), content)
    return content.getvalue()


def _to_array(values: list[Any], arrow_type: Any) -> Any:
    """Make a column of the given type, or else of the one that its values share, or else of text."""
    pa, _ = _arrow()
    kinds = {float if type(value) is int else type(value) for value in values if value is not None}
    if arrow_type is None and len(kinds) > 1:
        return _as_text(values)
    try:
        array = pa.array([value.scalar if isinstance(value, ArrowCell) else value for value in values], arrow_type)
    except UnicodeError:
        return _to_array(json.loads(whole_characters(json.dumps(values, ensure_ascii=False))), arrow_type)
    except (pa.ArrowException, OverflowError):
        return _as_text(values)
    return _as_text(values) if "struct<>" in str(array.type) else array  # Parquet cannot hold an empty object


def join_parquet(parts: Sequence[Path], out: Path, columns: Columns) -> None:
    """Join the parts under one schema. A column whose types cannot be reconciled becomes text."""
    pa, parquet = _arrow()
    if not parts:
        out.write_bytes(render_parquet_rows([], columns, None) if columns else render_parquet([], None))
        return
    types = _common_types(parts)
    schema = pa.schema([(name, types[name] or pa.string()) for name in _ours_last(types)])

    def column(table: Any, field: Any) -> Any:
        if field.name not in table.column_names:
            return pa.nulls(table.num_rows, field.type)
        found = table[field.name]
        if types[field.name] is None:
            return _as_text(arrow_values(found))
        return found if found.type == field.type else _to_array(arrow_values(found), field.type)

    with parquet.ParquetWriter(out, schema) as writer:
        group: list[Any] = []
        size = 0
        for number, part in enumerate(parts, 1):
            table = parquet.ParquetFile(part).read(use_threads=False)
            group.append(pa.table([column(table, field) for field in schema], schema=schema))
            size += table.nbytes
            if size >= ROW_GROUP_BYTES or number == len(parts):
                writer.write_table(pa.concat_tables(group))
                group = []
                size = 0


def _common_types(parts: Sequence[Path]) -> dict[str, Any]:
    """Find for each column a type that holds its values in all the parts, or None if there is none."""
    pa, parquet = _arrow()
    found: dict[str, set[Any]] = {}
    for field in (field for part in parts for field in parquet.read_schema(part)):
        found.setdefault(field.name, set()).add(field.type)
    common = {}
    for name, types in found.items():
        try:
            schemas = [pa.schema([(name, one)]) for one in sorted(types, key=str)]
            common[name] = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
            for part in parts if len(types - {pa.null()}) > 1 else ():  # a float cannot hold every integer
                for column in parquet.ParquetFile(part).read([name]).columns:
                    pa.array(column.to_pylist(), common[name])
        except (pa.ArrowException, OverflowError):
            common[name] = None
    return common


def _arrow() -> tuple[Any, Any]:
    return import_extra("pyarrow", "writing Parquet"), import_extra("pyarrow.parquet", "writing Parquet")


def _as_text(values: list[Any]) -> Any:
    pa, _ = _arrow()
    texts = [value if value is None or isinstance(value, str) else as_json_line(finite(value)) for value in values]
    return pa.array([text and whole_characters(text) for text in texts], pa.string())


def _as_lines(records: list[dict[str, Any]]) -> bytes:
    return "".join(as_json_line(record) + "\n" for record in records).encode(errors="backslashreplace")


def _ours_last(columns: Any) -> list[str]:
    return sorted(columns, key=lambda name: name in OUR_COLUMNS)


# By the value of `--to`, which the suffix of `--out` implies.
TABLE_FORMATS = {
    "json": TableFormat(render_json, render_json_rows, join_json),
    "csv": TableFormat(render_csv, render_csv_rows, join_csv),
    "tsv": TableFormat(render_csv, render_csv_rows, partial(join_csv, delimiter="\t")),
    "parquet": TableFormat(render_parquet, render_parquet_rows, join_parquet),
}
