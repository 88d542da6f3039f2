"""Documents to JSON records, column text and brat annotations."""

import re
from typing import Any

from ner.data.document import Document
from ner.data.tags import spans_to_tags


def to_record(document: Document) -> dict[str, Any]:
    """`{"text", "entities"}` in characters, after the document's own fields."""
    document = document.with_text()
    assert document.text is not None
    confidences = iter([value for sentence in document.sentences for value in sentence.confidences or []])
    entities = []
    for start, end, label in document.entities:
        entity = {"start": start, "end": end, "label": label, "text": document.text[start:end]}
        confidence = next(confidences, None)
        entities.append(entity if confidence is None else entity | {"score": round(confidence, 6)})
    ours: dict[str, Any] = {"text": document.text, "entities": entities}
    if document.linked:
        ours["relations"] = _relation_records(document)
    # A field that has one of our names is kept under another.
    return {f"input_{key}" if key in ours else key: value for key, value in document.fields.items()} | ours


def _relation_records(document: Document) -> list[dict[str, Any]]:
    """The head and the tail are places in the list of entities."""
    place = {span: index for index, span in enumerate(document.entities)}
    confidences = iter([value for sentence in document.sentences for value in sentence.relation_confidences or []])
    records = []
    for head, tail, label in document.relations:
        record, confidence = {"head": place[head], "tail": place[tail], "label": label}, next(confidences, None)
        records.append(record if confidence is None else record | {"score": round(confidence, 6)})
    return records


def to_columns(predicted: Document, gold: Document | None, marked: bool) -> str:
    """Word, gold tag if there is gold, and predicted tag. `marked` opens the document with -DOCSTART-."""
    versions = [predicted] if gold is None else [gold, predicted]
    blocks = ["-DOCSTART-" + "\tO" * len(versions) + "\n"] if marked else []
    for sentences in zip(*(version.sentences for version in versions), strict=True):
        words = [re.sub(r"[\t\r\n]", " ", word) for word in sentences[0].words]
        columns = [spans_to_tags(sentence.spans, len(words)) for sentence in sentences]
        blocks.append("".join("\t".join(row) + "\n" for row in zip(words, *columns, strict=True)))
    return "".join(block + "\n" for block in blocks)


def to_brat(document: Document) -> tuple[str, str]:
    """The content of the .txt and .ann files. brat wants an entity that crosses lines as a fragment a line."""
    document = document.with_text()
    assert document.text is not None
    lines = []
    for number, (start, end, label) in enumerate(document.entities, 1):
        fragments = list(re.compile(r"[^\r\n]+").finditer(document.text, start, end))
        places = ";".join(f"{fragment.start()} {fragment.end()}" for fragment in fragments)
        lines.append(f"T{number}\t{label.replace(' ', '_')} {places}\t{' '.join(part[0] for part in fragments)}\n")
    for number, each in enumerate(_relation_records(document), 1):
        lines.append(
            f"R{number}\t{each['label'].replace(' ', '_')} Arg1:T{each['head'] + 1} Arg2:T{each['tail'] + 1}\n"
        )
    return document.text, "".join(lines)
