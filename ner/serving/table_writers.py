"""Write tagged documents as JSON Lines, CSV or Parquet: first in parts, which are then joined into one file."""

import csv
import io
import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ner.data.to_record import to_record
from ner.messages import import_extra
from ner.report.escaping import for_spreadsheet
from ner.storage import as_json_line
from ner.text.document import Document

NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?")
SURROGATE = re.compile("[\ud800-\udfff]")
ROW_GROUP_BYTES = 2**24
OUR_COLUMNS = ("entities", "relations", "groups", "facts")


class TableFormat(NamedTuple):
    render: Callable[[Sequence[Document], Any], bytes]  # some documents, and the Arrow schema of their input if any
    join: Callable[[Sequence[Path], Path], None]


def to_row(document: Document) -> dict[str, Any]:
    """Write the input's own columns, under their own names, and then the entities and any relations."""
    record = to_record(document)
    if document.row is None:
        return record
    ours = to_record(replace(document, fields={}))
    del ours["text"]
    if record["text"] and record["text"] not in document.row.values():  # the offsets count a text that was made
        ours = {"text": record["text"]} | ours
    return {f"input_{key}" if key in ours else key: value for key, value in document.row.items()} | ours


def render_json(documents: Sequence[Document], schema: Any) -> bytes:
    return _as_lines(list(map(to_record, documents)))


def join_json(parts: Sequence[Path], out: Path) -> None:
    with out.open("wb") as file:
        for part in parts:
            with part.open("rb") as content:
                shutil.copyfileobj(content, file)


def render_csv(documents: Sequence[Document], schema: Any) -> bytes:
    """Write each row's cells as JSON, since the header is known only once all parts are."""
    rows = []
    for document in documents:
        row = to_row(document)
        text = document.with_text().text or ""
        if shift := len(_cell(text)) - len(text):  # so that text[start:end] holds for the cell as it is written
            row["entities"] = [
                entity | {"start": entity["start"] + shift, "end": entity["end"] + shift} for entity in row["entities"]
            ]
        rows.append({key: _cell(value) for key, value in row.items()})
    return _as_lines(rows)


def _cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return as_json_line(value)
    text = "" if value is None else str(value)
    return text if NUMBER.fullmatch(text) else for_spreadsheet(text)


def join_csv(parts: Sequence[Path], out: Path, delimiter: str = ",") -> None:
    def rows() -> Iterator[dict[str, str]]:
        for part in parts:
            yield from map(json.loads, part.read_bytes().splitlines())

    columns = _ours_last(dict.fromkeys(key for row in rows() for key in row) or ("text", "entities"))
    with out.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(for_spreadsheet, columns))
        writer.writerows([row.get(key, "") for key in columns] for row in rows())


def render_parquet(documents: Sequence[Document], schema: Any) -> bytes:
    """Write a Parquet file. Columns that came from Parquet keep their types."""
    pa, parquet = _arrow()
    rows = list(map(to_row, documents))
    types = {}
    for field in schema or ():
        types[field.name] = types[f"input_{field.name}"] = field.type
    if any("input_text" in row for row in rows) or "text" not in types:
        types["text"] = pa.string()
    labelled = [("label", pa.string()), ("text", pa.string()), ("score", pa.float64())]
    types["entities"] = pa.list_(pa.struct([("start", pa.int64()), ("end", pa.int64()), *labelled]))
    if any(document.linked for document in documents):
        types["relations"] = pa.list_(pa.struct([("head", pa.int64()), ("tail", pa.int64()), *labelled[::2]]))

    columns = {}
    for key in dict.fromkeys(key for row in rows for key in row) or ("text", "entities"):
        values = [row.get(key) for row in rows]
        try:
            columns[key] = pa.array(values, types.get(key))
        except UnicodeError:  # JSON can hold half of an emoji, and Parquet cannot
            mended = SURROGATE.sub("\ufffd", json.dumps(values, ensure_ascii=False))
            columns[key] = pa.array(json.loads(mended), types.get(key))
        except (pa.ArrowException, OverflowError):
            columns[key] = _as_text(values)
        if "struct<>" in str(columns[key].type):  # nor can it hold an empty object
            columns[key] = _as_text(values)
    content = io.BytesIO()
    parquet.write_table(pa.table(columns), content)
    return content.getvalue()


def join_parquet(parts: Sequence[Path], out: Path) -> None:
    """Join the parts under one schema. A column whose types cannot be reconciled becomes text."""
    pa, parquet = _arrow()
    if not parts:
        out.write_bytes(render_parquet([], None))
        return
    fields: dict[str, Any] = {}
    as_text = set()
    for field in (field for part in parts for field in parquet.read_schema(part)):
        known = fields.setdefault(field.name, field)
        if known.type != field.type and field.name not in as_text:
            try:
                both = [pa.schema([known]), pa.schema([field])]
                fields[field.name] = pa.unify_schemas(both, promote_options="permissive").field(0)
            except pa.ArrowException:
                fields[field.name] = pa.field(field.name, pa.string())
                as_text.add(field.name)
    schema = pa.schema([fields[name] for name in _ours_last(fields)])

    def column(table: Any, field: Any) -> Any:
        if field.name not in table.column_names:
            return pa.nulls(table.num_rows, field.type)
        found = table[field.name]
        if field.name in as_text:
            return _as_text(found.to_pylist())
        return found if found.type == field.type else pa.array(found.to_pylist(), field.type)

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


def _arrow() -> tuple[Any, Any]:
    return import_extra("pyarrow", "writing Parquet"), import_extra("pyarrow.parquet", "writing Parquet")


def _as_text(values: list[Any]) -> Any:
    pa, _ = _arrow()
    texts = [value if value is None or isinstance(value, str) else as_json_line(value) for value in values]
    return pa.array(texts, pa.string())


def _as_lines(records: list[dict[str, Any]]) -> bytes:
    return "".join(as_json_line(record) + "\n" for record in records).encode(errors="backslashreplace")


def _ours_last(columns: Any) -> list[str]:
    return sorted(columns, key=lambda name: name in OUR_COLUMNS)


# By the value of `--to`, which the suffix of `--out` implies.
TABLE_FORMATS = {
    "json": TableFormat(render_json, join_json),
    "csv": TableFormat(render_csv, join_csv),
    "tsv": TableFormat(render_csv, lambda parts, out: join_csv(parts, out, "\t")),
    "parquet": TableFormat(render_parquet, join_parquet),
}
