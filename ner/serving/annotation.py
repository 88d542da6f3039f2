"""Writes tagged documents for the labelling tools, and as column text."""

import re
from typing import Any

from ner.data.to_record import relation_records, to_record
from ner.text.document import Document
from ner.text.tags import spans_to_tags

LINE_OF_TEXT = re.compile(r"[^\r\n]+")


def to_label_studio(document: Document) -> dict[str, Any]:
    """Write a task whose entities are a prediction, for the labelling template with the names `label` and `text`."""
    data = to_record(document)
    results = []
    for number, entity in enumerate(data.pop("entities")):
        value = {"start": entity["start"], "end": entity["end"], "text": entity["text"], "labels": [entity["label"]]}
        result = {"id": f"e{number}", "from_name": "label", "to_name": "text", "type": "labels", "value": value}
        results.append(result | {"score": entity["score"]})
    for relation in data.pop("relations") if document.linked else ():
        ends = {"from_id": f"e{relation['head']}", "to_id": f"e{relation['tail']}"}
        results.append({"type": "relation", **ends, "direction": "right", "labels": [relation["label"]]})
    return {"data": data, "predictions": [{"model_version": "ner-lab", "result": results}]}


def to_doccano(document: Document) -> dict[str, Any]:
    """Write a line for doccano's sequence labelling, which keeps any other keys as the example's metadata."""
    record = to_record(document)
    spans = [[entity["start"], entity["end"], entity["label"]] for entity in record.pop("entities")]
    if document.linked:
        del record["relations"]
    return {"input_label" if key == "label" else key: value for key, value in record.items()} | {"label": spans}


def to_columns(predicted: Document, gold: Document | None, marked: bool) -> str:
    """Write each word, its gold tag if there is gold, and its predicted tag. `marked` opens with -DOCSTART-."""
    versions = [predicted] if gold is None else [gold, predicted]
    blocks = []
    if marked:
        blocks.append("-DOCSTART-" + "\tO" * len(versions) + "\n")
    for sentences in zip(*(version.sentences for version in versions), strict=True):
        words = [re.sub(r"[\t\r\n]", " ", word) for word in sentences[0].words]
        columns = [spans_to_tags(sentence.spans, len(words)) for sentence in sentences]
        blocks.append("".join("\t".join(row) + "\n" for row in zip(words, *columns, strict=True)))
    return "".join(block + "\n" for block in blocks)


def to_brat(document: Document) -> tuple[str, str]:
    """Write the content of a document's .txt and .ann files."""
    document = document.with_text()
    assert document.text is not None
    lines = []
    for number, (start, end, label) in enumerate(document.entities, 1):
        # brat wants an entity that crosses lines as one fragment for each line.
        fragments = list(LINE_OF_TEXT.finditer(document.text, start, end))
        offsets = ";".join(f"{fragment.start()} {fragment.end()}" for fragment in fragments)
        mention = " ".join(fragment[0] for fragment in fragments)
        lines.append(f"T{number}\t{label.replace(' ', '_')} {offsets}\t{mention}\n")
    for number, relation in enumerate(relation_records(document), 1):
        label = relation["label"].replace(" ", "_")
        lines.append(f"R{number}\t{label} Arg1:T{relation['head'] + 1} Arg2:T{relation['tail'] + 1}\n")
    return document.text, "".join(lines)
