"""From the three tables of probabilities to the markdown cells of each gap, in order."""

from collections.abc import Sequence

import numpy as np

Tables = Sequence[np.ndarray]  # before, inside and precedes, as in the model's outputs


def decode(tables: Tables, decoding: str = "expected") -> list[list[int]]:
    before, inside, precedes = (table.astype(float) for table in tables)
    # Moving a cell on into gap j misplaces it against one more code cell if it belongs before j, and else one fewer.
    misplacements = np.cumsum(2 * before - 1, axis=1)
    chosen = misplacements.argmin(axis=1) if decoding == "expected" else inside.argmax(axis=1)
    gaps = []
    for gap in range(before.shape[1]):
        members = np.flatnonzero(chosen == gap)
        among = precedes[np.ix_(members, members)]
        gaps.append(members[np.argsort((among.T - among).sum(axis=1), kind="stable")].tolist())
    return gaps


def average(members: Sequence[Tables], weights: Sequence[float]) -> Tables:
    return [np.average(tables, axis=0, weights=weights) for tables in zip(*members, strict=True)]
