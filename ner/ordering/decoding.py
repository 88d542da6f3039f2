"""Turns the model's three tables of probabilities into the markdown cells of each gap, in order."""

from collections.abc import Sequence

import numpy as np

# One notebook's probabilities: `before` and `inside`, [markdown, gaps], and `precedes`, [markdown, markdown].
Tables = Sequence[np.ndarray]


def decode(tables: Tables, decoding: str = "expected") -> list[list[int]]:
    """Return, for each gap, the rows of its markdown cells in their predicted order.

    "expected" puts a cell where it is expected to be on the wrong side of the fewest code cells. "argmax" puts it in
    its most probable gap.
    """
    before, inside, precedes = (table.astype(float) for table in tables)
    if decoding == "expected":
        # Moving a cell on into gap j takes it past one code cell. That is one misplacement more if it belongs before
        # gap j, and otherwise one fewer, so the expected change is p - (1 - p).
        expected_misplacements = np.cumsum(2 * before - 1, axis=1)
        chosen_gaps = expected_misplacements.argmin(axis=1)
    else:
        chosen_gaps = inside.argmax(axis=1)
    return [_sort_within_gap(np.flatnonzero(chosen_gaps == gap), precedes) for gap in range(before.shape[1])]


def _sort_within_gap(cells: np.ndarray, precedes: np.ndarray) -> list[int]:
    """Sort cells by how many of the others are expected to come before them, minus how many after."""
    within = precedes[np.ix_(cells, cells)]
    lateness = (within.T - within).sum(axis=1)
    return cells[np.argsort(lateness, kind="stable")].tolist()
