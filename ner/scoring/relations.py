"""Prepares relations for the strict scorer, which counts anything that has a label and can be put in a set."""

from collections.abc import Sequence
from typing import Any

from ner.messages import suggest, warn
from ner.scoring.passages import Passage
from ner.text.document import Relation


def has_relations(passages: Sequence[Passage]) -> bool:
    """Tell whether there are relations to score, which takes a gold and a prediction that both looked for them."""
    return any(passage.predicted_relations is not None for passage in passages)


def undirected(passages: list[Passage], symmetric: Sequence[str], check: bool = False) -> list[Passage]:
    """Put the ends of each `symmetric` relation in the order of the text, so that its direction cannot be wrong.

    With `check`, a name in `symmetric` that matches no relation gets a warning.
    """
    if not symmetric:
        return passages
    if check:
        _warn_of_unknown_labels(passages, symmetric)

    converted = []
    for passage in passages:
        gold = [relation.undirected(symmetric) for relation in passage.gold_relations]
        predicted = passage.predicted_relations
        if predicted is not None:
            predicted = [relation.undirected(symmetric) for relation in predicted]
        converted.append(passage._replace(gold_relations=gold, predicted_relations=predicted))
    return converted


def _warn_of_unknown_labels(passages: Sequence[Passage], labels: Sequence[str]) -> None:
    present: set[str] = set()
    for passage in passages:
        present.update(relation.label for relation in passage.gold_relations)
        present.update(relation.label for relation in passage.predicted_relations or ())
    for label in labels:
        if label not in present:
            warn(f"there is no relation {label!r}; {suggest(label, sorted(present))}")


def relations_as_spans(passages: Sequence[Passage], typed: bool = True) -> list[Passage]:
    """Return passages that hold their relations in the place of their spans.

    Unless `typed`, the entity types of each relation's ends are blanked, so that only their boundaries count.
    """

    def convert(relations: Sequence[Relation]) -> list[Any]:
        if typed:
            return list(relations)
        return [Relation(head._replace(label=""), tail._replace(label=""), label) for head, tail, label in relations]

    return [
        passage._replace(gold=convert(passage.gold_relations), predicted=convert(passage.predicted_relations or ()))
        for passage in passages
    ]
