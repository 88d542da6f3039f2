"""Reads the input of `ner graph`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ner.data.source import Source
from ner.messages import warn
from ner.serving.output import id_of, read_input
from ner.text.document import Document


def title_of(document: Document) -> str | None:
    return title if isinstance(title := document.fields.get("title"), str) and document.groups is not None else None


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
                yield replace(document, fields={"id": name if times_seen[name] == 1 else f"{name}#{times_seen[name]}"})
        if not count:
            warn(f"{source.path}: found no text")
