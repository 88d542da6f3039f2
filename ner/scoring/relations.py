"""Relations for the one scorer, which counts anything that has a label and can be compared."""

from collections.abc import Sequence
from typing import Any

from ner.data.document import Relation
from ner.messages import suggest, warn
from ner.scoring.passages import Passage


def has_relations(passages: Sequence[Passage]) -> bool:
    return any(each.predicted_relations is not None for each in passages)


def undirected(passages: list[Passage], symmetric: Sequence[str], check: bool = False) -> list[Passage]:
    """With `check`, a name that matches no relation gets a warning."""
    symmetric = [symmetric] if isinstance(symmetric, str) else symmetric
    if not symmetric:
        return passages
    present = sorted({one.label for each in passages for side in each[-2:] for one in side or ()})
    for name in symmetric if check else ():
        if name not in present:
            warn(f"there is no relation {name!r}; {suggest(name, present)}")
    return [
        each._replace(
            gold_relations=[one.undirected(symmetric) for one in each.gold_relations],
            predicted_relations=each.predicted_relations
            and [r.undirected(symmetric) for r in each.predicted_relations],
        )
        for each in passages
    ]


def relations_as_spans(passages: Sequence[Passage], typed: bool = True) -> list[Passage]:
    """Passages with their relations in the place of their spans. Unless `typed`, the ends' types are blanked."""

    def convert(relations: Sequence[Relation] | None) -> list[Any]:
        if typed:
            return list(relations or ())
        return [Relation(a._replace(label=""), b._replace(label=""), label) for a, b, label in relations or ()]

    return [
        each._replace(gold=convert(each.gold_relations), predicted=convert(each.predicted_relations))
        for each in passages
    ]
