"""Writes a document as the JSON record that `ner predict` gives."""

import math
from collections.abc import Collection
from typing import Any

from ner.text.document import Concept, Document, Mention

SCORE_DIGITS = 6


def to_record(document: Document) -> dict[str, Any]:
    """Write a document's own fields, and then its text, its entities in characters, and any relations."""
    document = document.with_text()
    assert document.text is not None
    entities = [
        {"start": start, "end": end, "label": label, "text": document.text[start:end]}
        for start, end, label in document.entities
    ]
    add_scores(entities, [value for sentence in document.sentences for value in sentence.confidences or []])
    for entity, span in zip(entities, document.entities, strict=True):
        if document.concepts and span in document.concepts:
            entity |= concept_fields(document.concepts[span])
    record: dict[str, Any] = {"text": document.text, "entities": entities}
    if document.linked:
        record["relations"] = relation_records(document)
    if document.supports is not None:
        record |= fact_records(document)
    return finite(set_aside(document.fields, record)) | record if document.fields else record


def concept_fields(concept: Concept) -> dict[str, Any]:
    """Write a concept as keys of its entity. Several ids are joined by `|`, and gold has only `id`."""
    fields = {"id": "|".join(concept.ids) or None}
    if concept.score is None:
        return fields
    return fields | {"name": concept.name, "id_score": round(concept.score, SCORE_DIGITS)}


def set_aside(fields: dict[str, Any], ours: Collection[str]) -> dict[str, Any]:
    """Give each field that has one of our names another that is free: `entities` becomes `input_entities`."""

    def free_name(name: str) -> str:
        return free_name(f"input_{name}") if name in ours or name in fields else name

    return {free_name(name) if name in ours else name: value for name, value in fields.items()}


def finite(value: Any) -> Any:
    """Replace the numbers that JSON lacks: a NaN with None, and an infinity with the text `inf` or `-inf`."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(finite, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def relation_records(document: Document) -> list[dict[str, Any]]:
    """Write a document's relations. The head and the tail are places in its list of entities."""
    place = {span: index for index, span in enumerate(document.entities)}
    records = [{"head": place[head], "tail": place[tail], "label": label} for head, tail, label in document.relations]
    add_scores(records, [value for sentence in document.sentences for value in sentence.relation_confidences or []])
    return records


def fact_records(document: Document) -> dict[str, list[Any]]:
    """Write the groups as places in the list of entities, and the facts between places in the list of groups."""
    mentions = [Mention(index, span) for index, sentence in enumerate(document.sentences) for span in sentence.spans]
    place = {mention: index for index, mention in enumerate(mentions)}
    facts = [fact._asdict() for fact in document.facts or []]
    for record, (confidence, head, tail) in zip(facts, document.supports or [], strict=False):
        record |= {"score": round(confidence, SCORE_DIGITS), "evidence": [place[head], place[tail]]}
    return {"groups": [[place[mention] for mention in group] for group in document.groups or []], "facts": facts}


def add_scores(records: list[dict[str, Any]], confidences: list[float]) -> None:
    """Give each predicted record its confidence. Gold has none."""
    for record, confidence in zip(records, confidences, strict=False):
        record["score"] = round(confidence, SCORE_DIGITS)
