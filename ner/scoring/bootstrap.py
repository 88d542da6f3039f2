"""The bootstrap, as matrix products."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000
BLOCK = 2**22  # numbers held at once


def resample(units: Sequence[tuple[int, ...]], cells: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The units' totals, [cells], and those of each resample, [RESAMPLES, cells]. A unit lists the cells it adds to.

    Most units look alike, so it is enough to draw how often each distinct kind of unit comes up.
    """
    kinds = sorted(Counter(units).items())
    table = np.zeros((len(kinds), cells))
    for row, (kind, _) in enumerate(kinds):
        np.add.at(table[row], list(kind), 1)
    frequency = np.array([count for _, count in kinds], dtype=float)
    if not kinds:
        return np.zeros(cells), np.zeros((RESAMPLES, cells))
    generator, rows = np.random.default_rng(seed), max(BLOCK // len(kinds), 1)
    blocks = [
        generator.multinomial(len(units), frequency / len(units), size=min(rows, RESAMPLES - done)) @ table
        for done in range(0, RESAMPLES, rows)
    ]
    return frequency @ table, np.concatenate(blocks)


def interval(values: np.ndarray) -> list[float]:
    """The central 95%."""
    return np.percentile(values, [2.5, 97.5]).tolist()
