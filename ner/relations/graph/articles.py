"""Reads the input of `ner graph`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ner.data.formats.common.cells import parse_labels
from ner.data.formats.common.names import SPAN_KEYS
from ner.data.formats.common.spans import Record, ids_of, parts_of, whole_number
from ner.data.source import Source
from ner.messages import warn
from ner.serving.output import id_of, read_input
from ner.text.document import Concept, Document, Span


def title_of(document: Document) -> str | None:
    return title if isinstance(title := document.fields.get("title"), str) and document.groups is not None else None


def concepts_in_row(document: Document) -> dict[Span, Concept]:
    """Returns the ids of the entities that a table's row lists, as one that `ner predict` wrote does."""
    concepts = {}
    for cell in filter(None, map(document.fields.get, SPAN_KEYS)):
        items = parse_labels(cell, Record(document.line, {})) if isinstance(cell, str) else cell
        for item in items if isinstance(items, list) else ():
            start, end, label, _ = parts_of(item)
            start, end = whole_number(start), whole_number(end)
            if (ids := ids_of(item)) and start is not None and end is not None:
                concepts[Span(start, end, str(label))] = Concept(ids)
    return concepts


def read_articles(sources: Sequence[Source], outs: Sequence[Path]) -> Iterator[Document]:
    """Yields the input of `ner graph`. Each article gets an `id` of its own: its record's, or else its place."""
    times_seen: Counter[str] = Counter()
    for source in sources:
        count = 0
        for part in read_input([source], "files", outs):
            for document in part.documents:
                if not document.word_count:
                    continue
                count += 1
                name = id_of(document) or title_of(document) or f"{source.path}:{document.line or count}"
                times_seen[name] += 1
                fields = {"id": name if times_seen[name] == 1 else f"{name}#{times_seen[name]}"}
                yield replace(document, fields=fields, concepts=document.concepts or concepts_in_row(document))
        if not count:
            warn(f"{source.path}: found no text")
