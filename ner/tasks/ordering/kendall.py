"""Kendall's tau, pooled over notebooks as Kaggle's AI4Code does."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from ner.scoring.bootstrap import RESAMPLES, interval
from ner.scoring.compare import judge
from ner.tasks.ordering.notebook import Notebook

Orders = Sequence[Sequence[int]]  # for each notebook, places in it; its own order is the true one

ENGLISH = re.compile("the|and|of|to|is|we|that|this|with|for|are|you|it|can|be")
# Common in the other languages that are written in Latin letters, and rare in English.
OTHER = re.compile("de|l[ae]s?|el|que|en|los|un[ae]?|para|des|et|est|pour|dans|du|und|der|die|das|ist|não|uma")


def inversions(order: Sequence[int]) -> int:
    seen: list[int] = []
    total = 0
    for place in order:
        index = bisect_right(seen, place)
        total += len(seen) - index
        seen.insert(index, place)
    return total


def is_english(notebook: Notebook) -> bool:
    """A rough test of the markdown, by its script and its commonest words."""
    text = re.sub(r"\S{60,}", " ", " ".join(notebook.cells[at].text for at in notebook.markdown)).lower()
    words = re.findall(r"[^\W\d_]+", text)
    letters = "".join(words)
    latin = sum(letter < "\u0250" for letter in letters) >= 0.9 * len(letters)
    english, other = (sum(1 for word in words if common.fullmatch(word)) for common in (ENGLISH, OTHER))
    return latin and english >= other


def count_inversions(notebooks: Sequence[Notebook], orders: Orders) -> np.ndarray:
    """[notebooks, 2] of inversions and cells."""
    scored = ([at for at in order if each.cells[at].modelled] for each, order in zip(notebooks, orders, strict=True))
    return np.array([(inversions(order), len(order)) for order in scored], dtype=np.int64).reshape(-1, 2)


def resampled_taus(counts: np.ndarray) -> np.ndarray:
    """The tau of all notebooks, and then of each resample of them. The seed is fixed, so two systems' are paired."""
    terms, generator = np.stack([counts[:, 0], counts[:, 1] * (counts[:, 1] - 1)], axis=1), np.random.default_rng(0)
    sums = np.array(
        [terms.sum(0), *(terms[generator.integers(len(terms), size=len(terms))].sum(0) for _ in range(RESAMPLES))]
    )
    return 1 - 4 * sums[:, 0] / np.maximum(sums[:, 1], 1)


def pooled_tau(counts: np.ndarray) -> dict[str, Any]:
    if not (counts[:, 1] > 1).any():
        return {"kendall_tau": None, "interval": None, "notebooks": len(counts)}
    taus = resampled_taus(counts)
    return {"kendall_tau": float(taus[0]), "interval": interval(taus[1:]), "notebooks": len(counts)}


def score_orders(notebooks: Sequence[Notebook], orders: Orders) -> dict[str, Any]:
    counts, english = count_inversions(notebooks, orders), np.array(list(map(is_english, notebooks)), dtype=bool)
    return pooled_tau(counts) | {"english": pooled_tau(counts[english]), "other": pooled_tau(counts[~english])}


def compare_orders(notebooks: Sequence[Notebook], first: Sequence[Orders], second: Sequence[Orders]) -> dict[str, Any]:
    """Each side has the orders of one seed or several. The difference is B's mean tau less A's."""
    taus = np.stack([resampled_taus(count_inversions(notebooks, orders)) for orders in (*first, *second)], axis=1)
    return judge("kendall_tau", taus[0], taus[1:], len(first)) | {"resampled": "notebooks"}
