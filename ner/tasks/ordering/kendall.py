"""Kendall's tau, pooled over notebooks as Kaggle's AI4Code does."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from ner.scoring.bootstrap import RESAMPLES, interval
from ner.tasks.ordering.notebook import Notebook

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


def pooled_tau(counts: np.ndarray) -> dict[str, Any]:
    """From [notebooks, 2] of inversions and cells. The interval resamples notebooks."""
    terms = np.stack([counts[:, 0], counts[:, 1] * (counts[:, 1] - 1)], axis=1)
    if not terms[:, 1].any():
        return {"kendall_tau": None, "interval": None, "notebooks": len(counts)}
    generator = np.random.default_rng(0)
    sums = np.array(
        [terms.sum(0), *(terms[generator.integers(len(terms), size=len(terms))].sum(0) for _ in range(RESAMPLES))]
    )
    taus = 1 - 4 * sums[:, 0] / np.maximum(sums[:, 1], 1)
    return {"kendall_tau": float(taus[0]), "interval": interval(taus[1:]), "notebooks": len(counts)}


def score_orders(notebooks: Sequence[Notebook], orders: Sequence[Sequence[int]]) -> dict[str, Any]:
    """An order lists places in its notebook, whose own order is the true one."""
    scored = ([at for at in order if each.cells[at].modelled] for each, order in zip(notebooks, orders, strict=True))
    counts = np.array([(inversions(order), len(order)) for order in scored], dtype=np.int64).reshape(-1, 2)
    english = np.array(list(map(is_english, notebooks)), dtype=bool)
    return pooled_tau(counts) | {"english": pooled_tau(counts[english]), "other": pooled_tau(counts[~english])}
