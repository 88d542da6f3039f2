"""What a run keeps of its data: the documents that it is scored on, and digests of those that it was trained on.

So a run's scores depend neither on its files staying as they were, nor on the readers.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ner import migrations, schema
from ner.data.source import Corpus, Source
from ner.messages import UserError
from ner.scoring.familiarity import TrainingText
from ner.storage import check_format, read_json, write_text
from ner.text.document import Concept, Document, Fact, Mention, Relation, Sentence, Span

FORMAT = 3
FILE = "sets.json"
DESCRIBED = ("name", "where", "labelled", "skipped_rows")  # the fields of a set that are kept as they are


@dataclass
class KeptSets:
    dev: list[Corpus]
    test: list[Corpus]
    training: TrainingText | None = None


def write_kept(sets: KeptSets, path: Path) -> None:
    content = {"format": FORMAT, "dev": list(map(_set_to_json, sets.dev)), "test": list(map(_set_to_json, sets.test))}
    if sets.training:
        content["training"] = {kind: sorted(digests) for kind, digests in vars(sets.training).items()}
    write_text(path, json.dumps(content, separators=(",", ":")))


def read_kept(path: Path) -> KeptSets:
    stored = read_json(path)
    check_format(stored, FORMAT, path)
    try:
        stored = migrations.kept_sets(stored)
        digests = {kind: set(digests) for kind, digests in stored.get("training", {}).items()}
        training = TrainingText(**digests) if digests else None
        return KeptSets(list(map(_set, stored["dev"])), list(map(_set, stored["test"])), training)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error!r}); restore it") from error


def _set_to_json(corpus: Corpus) -> dict[str, Any]:
    described = {key: getattr(corpus, key) for key in DESCRIBED}
    documents = list(map(document_to_json, corpus.documents))
    return described | {"source": schema.changed_fields(corpus.source), "documents": documents}


def _set(stored: dict[str, Any]) -> Corpus:
    described = {"where": stored["name"]} | {key: stored[key] for key in DESCRIBED if key in stored}
    documents = list(map(document_from_json, stored["documents"]))
    return Corpus(schema.build(Source, stored["source"]), documents=documents, **described)


def document_to_json(document: Document) -> dict[str, Any]:
    """Keeps a document's text, words and labels, and none of its record's other fields."""
    sentences = [
        {key: getattr(sentence, key) for key in ("words", "spans", "offsets", "relations")} | _ids_to_json(sentence)
        for sentence in document.sentences
    ]
    labels = {key: getattr(document, key) for key in ("entities", "relations", "linked", "groups", "facts")}
    annotated = None if document.annotated is None else sorted(document.annotated)
    return {"sentences": sentences, "text": document.text, "annotated": annotated} | labels | _ids_to_json(document)


def _ids_to_json(holder: Document | Sentence) -> dict[str, Any]:
    return {"ids": [(span, concept.ids) for span, concept in holder.concepts.items()]} if holder.concepts else {}


def document_from_json(stored: dict[str, Any]) -> Document:
    sentences = []
    for sentence in stored["sentences"]:
        spans = [Span(*span) for span in sentence["spans"]]
        offsets = sentence["offsets"] and [(start, end) for start, end in sentence["offsets"]]
        relations = _relations(sentence)
        sentences.append(Sentence(sentence["words"], spans, offsets, relations=relations, concepts=_concepts(sentence)))
    groups, facts = stored.get("groups"), stored.get("facts")
    return Document(
        sentences,
        stored["text"],
        entities=[Span(*span) for span in stored["entities"]],
        annotated=None if stored["annotated"] is None else frozenset(stored["annotated"]),
        relations=_relations(stored),
        linked=stored.get("linked", False),
        groups=groups and [tuple(Mention(index, Span(*span)) for index, span in group) for group in groups],
        facts=facts and [Fact(*fact) for fact in facts],
        concepts=_concepts(stored),
    )


def _concepts(stored: dict[str, Any]) -> dict[Span, Concept] | None:
    return {Span(*span): Concept(tuple(ids)) for span, ids in stored.get("ids", ())} or None


def _relations(stored: dict[str, Any]) -> list[Relation]:
    return [Relation(Span(*head), Span(*tail), label) for head, tail, label in stored.get("relations", ())]
