"""Is B better than A? A paired bootstrap over the test set, with the variance between seeds where there are several."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ner.data.document import Relation
from ner.messages import UserError, counted
from ner.scoring.bootstrap import interval, resample
from ner.scoring.counts import precision_recall_f1, tally, types_of, units_of
from ner.scoring.passages import Passage
from ner.scoring.relations import relations_as_spans

Runs = Sequence[Sequence[Passage]]  # one system's predictions on one test set, a list of passages for each seed


def compare(first: Runs, second: Runs, of_relations: bool = False) -> dict[str, Any]:
    """The difference is B's mean micro F1 less A's."""
    _check_same_gold([*first, *second])
    if of_relations:
        first, second = (list(map(relations_as_spans, side)) for side in (first, second))
        stated = {
            tuple(frozenset(map(each.statement, each.gold_relations)) for each in run) for run in (*first, *second)
        }
        if len(stated) > 1:
            raise UserError("the gold relations differ, or which of them are symmetric; name those with --symmetric")
    runs = [*first, *second]
    unit, units = units_of(runs[0])
    # All runs are resampled together, each in three cells of its own. That is what makes the bootstrap paired.
    tallies = [tally(run, units, types_of(run)) for run in runs]
    joint = [
        tuple(sorted(3 * index + cell % 3 for index, cells in enumerate(own) for cell in cells))
        for own in zip(*tallies, strict=True)
    ]
    totals, resampled = resample(joint, 3 * len(runs))
    scores = precision_recall_f1(totals.reshape(-1, 3))[:, 2]
    draws = precision_recall_f1(resampled.reshape(-1, len(runs), 3))[..., 2]
    only = {"only_a": _found_only_by(first, second), "only_b": _found_only_by(second, first)}
    return judge("f1", scores, draws, len(first)) | {"resampled": unit} | only


def judge(metric: str, scores: np.ndarray, draws: np.ndarray, runs_of_a: int) -> dict[str, Any]:
    """From the scores of A's runs and then B's, [runs], and theirs on the same resamples, [resamples, runs]."""
    sides = (slice(0, runs_of_a), slice(runs_of_a, None))
    difference = float(scores[sides[1]].mean() - scores[sides[0]].mean())
    covers_seeds = min(runs_of_a, len(scores) - runs_of_a) > 1
    if covers_seeds:
        bounds, p_value = _with_seed_variance(difference, [scores[s] for s in sides], [draws[:, s] for s in sides])
    else:
        differences = draws[:, sides[1]].mean(axis=1) - draws[:, sides[0]].mean(axis=1)
        rarer_side = min((differences <= 0).sum(), (differences >= 0).sum())
        bounds, p_value = interval(differences), min(1.0, 2 * (int(rarer_side) + 1) / (len(differences) + 1))
    a, b = ({metric: float(scores[side].mean()), "runs": scores[side].tolist()} for side in sides)
    return {
        "a": a,
        "b": b,
        "difference": difference,
        "interval": bounds,
        "p_value": p_value,
        "covers_seed_noise": covers_seeds,
    }


def _with_seed_variance(
    difference: float, scores: list[np.ndarray], draws: list[np.ndarray]
) -> tuple[list[float], float]:
    """Welch's t-test between the seeds, widened by the variance that the choice of test set adds.

    A seed's luck on particular sentences shows both between seeds and in the bootstrap, so it is counted once.
    """
    between_seeds = [float(side.var(ddof=1)) / len(side) for side in scores]
    luck = sum(float((side - side.mean(axis=0)).var(axis=1, ddof=1).mean()) / side.shape[1] for side in draws)
    test_set = max(float((draws[1].mean(axis=1) - draws[0].mean(axis=1)).var()) - luck, 0.0)
    variance = test_set + max(sum(between_seeds), luck)
    if variance < 1e-24:
        return [difference, difference], float(abs(difference) < 1e-12)
    doubt = sum(part**2 / (len(side) - 1) for part, side in zip(between_seeds, scores, strict=True))
    freedom = min(variance**2 / doubt, 1000.0) if doubt else 1000.0
    # Student's t by quadrature: with t = sqrt(freedom) tan(angle), its density is cos(angle) ** (freedom - 1).
    angles = np.linspace(0, math.pi / 2, 20_001)
    mass = np.concatenate([[0], np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))])
    margin = math.sqrt(freedom * variance) * math.tan(np.interp(0.95, mass / mass[-1], angles))
    within = np.interp(math.atan(abs(difference) / math.sqrt(freedom * variance)), angles, mass / mass[-1])
    return [difference - margin, difference + margin], float(1 - within)


def _found_only_by(these: Runs, those: Runs) -> list[dict[str, Any]]:
    """Gold entities that most runs on one side get right, and most runs on the other do not."""
    entities = []
    for index, passage in enumerate(these[0]):
        ours, theirs = (Counter(s for run in side for s in set(run[index].predicted)) for side in (these, those))
        gold: list[Any] = sorted(set(passage.gold))
        for span in gold:
            if 2 * ours[span] > len(these) and 2 * theirs[span] <= len(those):
                text = passage.statement(span) if isinstance(span, Relation) else passage.mention(span)
                entities.append({"sentence": index + 1, "text": text, "label": span.label})
    return entities


def _check_same_gold(runs: Runs) -> None:
    for run in runs[1:]:
        for number, (ours, theirs) in enumerate(zip(runs[0], run, strict=False), 1):
            same_spans = set(ours.in_words(ours.gold)) == set(theirs.in_words(theirs.gold))
            if ours.sentence.words != theirs.sentence.words or not same_spans:
                raise UserError(
                    f"the gold differs at sentence {number}; compare predictions on one and the same test set"
                )
        if len(run) != len(runs[0]):
            raise UserError(
                f"one side has {counted(len(runs[0]), 'sentence')} and the other {len(run)}; use the same test set"
            )
