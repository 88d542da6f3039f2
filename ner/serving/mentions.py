"""`--to mentions`: a table with a row for each entity."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ner.data.source import Corpus
from ner.data.to_record import set_aside, to_record
from ner.serving.output import id_of, tag_parts
from ner.serving.rows import Rows
from ner.serving.table_writers import Row
from ner.tagging.predictor import Predictor
from ner.text.document import Document

COLUMNS = {  # with their types in Parquet
    "document": "string",
    "line": "int64",
    "start": "int64",
    "end": "int64",
    "label": "string",
    "text": "string",
    "score": "double",
    "id": "string",
    "name": "string",
    "id_score": "double",
}


def mention_rows(tagger: Predictor, min_confidence: float) -> Rows:
    def rows_of(part: Corpus) -> list[Row]:
        return [row for item in tag_parts(tagger, [part], min_confidence) for row in _rows_of(item.predicted)]

    return Rows("mentions", COLUMNS, rows_of)


def _rows_of(document: Document) -> Iterator[Row]:
    """Yields each entity between the name of its document and that document's other cells."""
    place = {"document": _name_of(document), "line": document.line or None}
    cells = {key: cell for key, cell in document.fields.items() if key != "id" and _is_plain(cell)}
    cells = set_aside(cells, COLUMNS)
    for entity in to_record(replace(document, fields={}))["entities"]:
        yield dict.fromkeys(COLUMNS) | place | entity | cells


def _name_of(document: Document) -> str:
    """Returns the document's id, or else its file and line."""
    return id_of(document) or ":".join(str(part) for part in (document.fields.get("file"), document.line) if part)


def _is_plain(cell: Any) -> bool:
    """Tells a value from a list or an object, such as the input's own entities, which every row would repeat."""
    return not isinstance(cell, list | dict)
