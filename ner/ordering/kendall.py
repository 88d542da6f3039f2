"""Kendall's tau, pooled over notebooks as in Kaggle's AI4Code competition.

    tau = 1 - 2 * (pairs of cells in the wrong order) / (pairs of cells)

Both counts are summed over all notebooks before they are divided, so a long notebook weighs more than a short one.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from ner.ordering.notebook import Notebook
from ner.report.terminal import Table, format_table
from ner.scoring.bootstrap import interval, resample
from ner.scoring.compare import paired_test

# For each notebook, the indices of its cells in their predicted order. The notebook's own order is the true one.
RunOrders = Sequence[Sequence[int]]

ENGLISH_WORD = re.compile("the|and|of|to|is|we|that|this|with|for|are|you|it|can|be")
# These are common in the other languages that are written in Latin letters, and rare in English.
OTHER_WORD = re.compile("de|l[ae]s?|el|que|en|los|un[ae]?|para|des|et|est|pour|dans|du|und|der|die|das|ist|não|uma")
LINK_OR_IMAGE = re.compile(r"\S{60,}")
LETTERS = re.compile(r"[^\W\d_]+")
LAST_LATIN_LETTER = "\u024f"
MIN_LATIN_SHARE = 0.9


class Tau(TypedDict):
    kendall_tau: float | None  # None if no notebook has two cells
    interval: list[float] | None
    notebooks: int


class TauByLanguage(Tau):
    english: Tau
    other: Tau


def inversions(order: Sequence[int]) -> int:
    """Count the pairs in which the larger number comes first."""
    values = np.array(order)
    return int(np.triu(values[:, None] > values).sum())


def score_orders(notebooks: Sequence[Notebook], orders: RunOrders) -> TauByLanguage:
    """Return the tau of all notebooks with its interval, and the same for the English ones and for the others."""
    counts = _count_pairs(notebooks, [orders])
    english = np.array([is_english(notebook) for notebook in notebooks], dtype=bool)
    of_all, of_english, of_others = map(_tau_with_interval, (counts, counts[english], counts[~english]))
    return {**of_all, "english": of_english, "other": of_others}


def compare_orders(notebooks: Sequence[Notebook], a: Sequence[RunOrders], b: Sequence[RunOrders]) -> dict[str, Any]:
    """Compare two systems, each with one seed's orders or several. The difference is B's mean tau minus A's."""
    taus, resampled_taus = _resample_taus(_count_pairs(notebooks, [*a, *b]))
    return paired_test("kendall_tau", taus, resampled_taus, runs_of_a=len(a)) | {"resampled": "notebooks"}


def _count_pairs(notebooks: Sequence[Notebook], runs: Sequence[RunOrders]) -> np.ndarray:
    """Count each notebook's pairs of scored cells, then how many of them each run inverts: [notebooks, 1 + runs]."""
    rows = []
    for notebook, *orders in zip(notebooks, *runs, strict=True):
        scored_orders = [[index for index in order if notebook.cells[index].modelled] for order in orders]
        cells = len(scored_orders[0])
        rows.append([cells * (cells - 1) // 2, *map(inversions, scored_orders)])
    return np.array(rows, dtype=np.int64).reshape(len(notebooks), 1 + len(runs))


def _tau(totals: np.ndarray) -> np.ndarray:
    """Turn totals of pairs and inversions, [..., 1 + runs], into each run's tau, [..., runs]."""
    pairs, inverted = np.split(totals, [1], axis=-1)
    return 1 - 2 * inverted / np.maximum(pairs, 1)


def _resample_taus(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each run's tau, [runs], and its taus on the same resamples of the notebooks, [resamples, runs]."""
    units = [tuple(row) for row in counts.tolist()]
    totals, resampled_totals = resample(units, np.array, counts.shape[1:])
    return _tau(totals), _tau(resampled_totals)


def _tau_with_interval(counts: np.ndarray) -> Tau:
    """Score one run's counts, [notebooks, 2]."""
    if not counts.any():
        return {"kendall_tau": None, "interval": None, "notebooks": len(counts)}
    taus, resampled_taus = _resample_taus(counts)
    return {"kendall_tau": taus.item(), "interval": interval(resampled_taus), "notebooks": len(counts)}


def is_english(notebook: Notebook) -> bool:
    """Guess whether a notebook's markdown is in English, from its script and its commonest words."""
    text = " ".join(notebook.cells[index].text for index in notebook.markdown)
    words = LETTERS.findall(LINK_OR_IMAGE.sub(" ", text).lower())
    letters = "".join(words)
    latin_letters = sum(letter <= LAST_LATIN_LETTER for letter in letters)
    english_words = sum(1 for word in words if ENGLISH_WORD.fullmatch(word))
    other_words = sum(1 for word in words if OTHER_WORD.fullmatch(word))
    return latin_letters >= MIN_LATIN_SHARE * len(letters) and english_words >= other_words


def format_taus(report: Mapping[str, Any]) -> str:
    """Format one set of notebooks' Kendall tau, by language and by decoding."""
    rows = [["", "notebooks", "tau", "95% interval", "with argmax", "95% interval"]]
    by_language = {name: (report[name], report["argmax"][name]) for name in ("english", "other")}
    for name, (expected, argmax) in {"all": (report, report["argmax"]), **by_language}.items():
        rows.append([name, f"{expected['notebooks']:,}", *_tau_cells(expected), *_tau_cells(argmax)])
    remark = f"{report['cut_cells']:,} of {report['cells']:,} cells were cut to the token limit"
    return format_table(Table("pooled Kendall tau, with intervals over notebooks", rows, remark), report["name"])


def _tau_cells(scores: Tau) -> list[str]:
    if scores["kendall_tau"] is None or not scores["interval"]:
        return ["-", ""]
    low, high = scores["interval"]
    return [f"{scores['kendall_tau']:.4f}", f"{low:.3f} to {high:.3f}"]
