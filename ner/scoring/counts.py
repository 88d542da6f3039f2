"""Counts of correct, predicted and gold entities, and the scores that follow from them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ner.scoring.passages import Passage

CORRECT, PREDICTED, GOLD = range(3)
ENOUGH_DOCUMENTS = 30  # with fewer, the bootstrap resamples sentences


def units_of(passages: Sequence[Passage]) -> tuple[str, list[int]]:
    """What to resample, and the unit of each passage. A document's sentences are not independent of each other."""
    documents = [passage.document for passage in passages]
    if ENOUGH_DOCUMENTS <= len(set(documents)) < len(passages):
        return "documents", documents
    return "sentences", list(range(len(passages)))


def types_of(passages: Sequence[Passage]) -> list[str]:
    return sorted({span.label for passage in passages for side in (passage.gold, passage.predicted) for span in side})


def tally(passages: Sequence[Passage], units: list[int], types: list[str]) -> list[tuple[int, ...]]:
    """For each unit, the cells of a flattened [types, 3] table to which it adds one. A repeated span counts once."""
    row = {name: 3 * index for index, name in enumerate(types)}
    cells: dict[int, list[int]] = defaultdict(list)
    for passage, unit in zip(passages, units, strict=True):
        own = cells[unit]
        gold, predicted = set(passage.gold), set(passage.predicted)
        for span in gold:
            cell = row[span.label]
            own += (cell + CORRECT, cell + GOLD) if span in predicted else (cell + GOLD,)
        for span in predicted:
            own.append(row[span.label] + PREDICTED)
    return [tuple(sorted(own)) for own in cells.values()]


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return above / np.where(below == 0, 1, below)


def precision_recall_f1(counts: np.ndarray) -> np.ndarray:
    """[..., 3] of counts -> [..., 3] of scores."""
    correct, predicted, gold = np.moveaxis(counts, -1, 0)
    return np.stack([ratio(correct, predicted), ratio(correct, gold), ratio(2 * correct, predicted + gold)], axis=-1)


def averages(counts: np.ndarray) -> dict[str, np.ndarray]:
    """[..., types, 3] of counts -> [..., 3] of scores. Macro is over the types that are in the gold or predicted."""
    scores = precision_recall_f1(counts)
    weights = {"macro": counts.any(axis=-1, keepdims=True), "weighted": counts[..., GOLD:]}
    means = {name: ratio((scores * weight).sum(axis=-2), weight.sum(axis=-2)) for name, weight in weights.items()}
    return {"micro": precision_recall_f1(counts.sum(axis=-2))} | means


def named(scores: np.ndarray) -> dict[str, float]:
    return dict(zip(("precision", "recall", "f1"), scores.tolist(), strict=True))
