"""Writes tagged documents for the labelling tools, and as column text."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

from ner.data.to_record import relation_records, set_aside, to_record
from ner.text.document import Document
from ner.text.tags import spans_to_tags

# brat reads an .ann file by Unicode's lines, which also end at a form feed and its like.
LINE_OF_TEXT = re.compile("[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
NOT_IN_A_FILE = re.compile("[\0\ud800-\udfff]")  # JSON can hold these, and a text file cannot


def to_label_studio(document: Document) -> dict[str, Any]:
    """Write a task whose entities are a prediction, for the labelling template with the names `label` and `text`."""
    data = to_record(document)
    results = []
    for number, entity in enumerate(data.pop("entities")):
        value = {"start": entity["start"], "end": entity["end"], "text": entity["text"], "labels": [entity["label"]]}
        result = {"id": f"e{number}", "from_name": "label", "to_name": "text", "type": "labels", "value": value}
        results.append(result | ({"score": entity["score"]} if "score" in entity else {}))
    for relation in data.pop("relations") if document.linked else ():
        ends = {"from_id": f"e{relation['head']}", "to_id": f"e{relation['tail']}"}
        results.append({"type": "relation", **ends, "direction": "right", "labels": [relation["label"]]})
    return {"data": data, "predictions": [{"model_version": "ner-lab", "result": results}]}


def to_doccano(document: Document) -> dict[str, Any]:
    """Write a line for doccano's sequence labelling, which keeps any other keys as the example's metadata."""
    record = to_record(document)
    # doccano's page counts UTF-16 units, as JavaScript does, and most emoji take two.
    wide = [index for index, character in enumerate(record["text"]) if character > "\uffff"]
    spans = [
        [*(offset + bisect_left(wide, offset) for offset in (entity["start"], entity["end"])), entity["label"]]
        for entity in record.pop("entities")
    ]
    if document.linked:
        del record["relations"]
    return set_aside(record, ["label"]) | {"label": spans}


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
    text = NOT_IN_A_FILE.sub("\N{REPLACEMENT CHARACTER}", document.text or "")
    lines = []
    for number, (start, end, label) in enumerate(document.entities, 1):
        # brat wants an entity that crosses lines as one fragment for each line.
        fragments = [found.span() for found in LINE_OF_TEXT.finditer(text, start, end)] or [(start, start)]
        offsets = ";".join(f"{first} {last}" for first, last in fragments)
        mention = " ".join(text[first:last] for first, last in fragments)
        lines.append(f"T{number}\t{_brat_name(label)} {offsets}\t{mention}\n")
    for number, relation in enumerate(relation_records(document), 1):
        label = _brat_name(relation["label"])
        lines.append(f"R{number}\t{label} Arg1:T{relation['head'] + 1} Arg2:T{relation['tail'] + 1}\n")
    return text, "".join(lines)


def brat_configuration(entity_types: Iterable[str], relation_types: Iterable[str]) -> str:
    """Write the annotation.conf that makes brat offer these types, and allow entities to overlap."""
    ends = "Arg1:<ENTITY>, Arg2:<ENTITY>"
    entities = sorted(set(map(_brat_name, entity_types)))
    relations = [f"{name}\t{ends}" for name in sorted(set(map(_brat_name, relation_types)))]
    overlap = f"<OVERLAP>\t{ends}, <OVL-TYPE>:<ANY>"
    return "\n".join(["[entities]", *entities, "[relations]", *relations, overlap, "[events]", "[attributes]", ""])


def _brat_name(label: str) -> str:
    return re.sub(r"\s", "_", label)
