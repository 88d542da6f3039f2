"""Is B better than A? A paired bootstrap over the test set, with the variance between seeds where there are several."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from ner.messages import UserError, counted
from ner.scoring.bootstrap import CONFIDENCE_PERCENT, choose_units, interval, resample_tallies, tally_units
from ner.scoring.passages import Passage
from ner.scoring.relations import relations_as_spans
from ner.scoring.strict import F1, Tally, precision_recall_f1
from ner.text.document import Relation

Runs = Sequence[Sequence[Passage]]  # one system's predictions on one test set: a list of passages for each seed

ROUNDING_ERROR = 1e-12  # a smaller difference between scores, or standard error, is taken for zero
MAX_DEGREES_OF_FREEDOM = 1000.0  # by here Student's t is as good as normal
QUADRATURE_POINTS = 20_001


class Found(TypedDict):
    """A gold entity or relation that only one side gets right."""

    sentence: int  # counted from 1
    text: str
    label: str


def compare(first: Runs, second: Runs, of_relations: bool = False) -> dict[str, Any]:
    """Compare system A, `first`, with system B, `second`. The difference is B's mean micro F1 minus A's."""
    _check_same_gold([*first, *second])
    if of_relations:
        _check_same_gold_relations([*first, *second])
        first = [relations_as_spans(run) for run in first]
        second = [relations_as_spans(run) for run in second]

    runs = [*first, *second]
    unit_name, unit_numbers = choose_units(runs[0])
    counts, resampled = _resample_together(runs, unit_numbers)
    scores = precision_recall_f1(counts)[..., F1]
    resampled_scores = precision_recall_f1(resampled)[..., F1]

    result = paired_test("f1", scores, resampled_scores, runs_of_a=len(first))
    result["resampled"] = unit_name
    result["only_a"] = _found_only_by(first, second)
    result["only_b"] = _found_only_by(second, first)
    return result


def _resample_together(runs: Runs, unit_numbers: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return each run's counts over all types, [runs, 3], and their resamples, [resamples, runs, 3].

    A unit holds the tallies of every run, labelled by run in place of type. So all runs are scored on the same
    resamples, which is what makes the bootstrap paired.
    """
    run_labels = [f"run {index:06}" for index in range(len(runs))]
    units: list[list[Tally]] = [[] for _ in set(unit_numbers)]
    for run_label, run in zip(run_labels, runs, strict=True):
        for unit, tallies in zip(units, tally_units(run, unit_numbers), strict=True):
            unit.extend((run_label, column) for _, column in tallies)
    return resample_tallies(units, run_labels)


def paired_test(metric: str, scores: np.ndarray, resampled: np.ndarray, runs_of_a: int) -> dict[str, Any]:
    """Give the difference between two systems' mean scores an interval and a two-sided p-value.

    `scores`, [runs], holds A's runs and then B's. `resampled`, [resamples, runs], holds their scores on the same
    resamples of the test set. `metric` is the key under which each side's mean is returned.
    """
    scores_a, scores_b = np.split(scores, [runs_of_a])
    resampled_a, resampled_b = np.split(resampled, [runs_of_a], axis=1)
    difference = float(scores_b.mean() - scores_a.mean())
    resampled_differences = resampled_b.mean(axis=1) - resampled_a.mean(axis=1)

    covers_seed_noise = len(scores_a) > 1 and len(scores_b) > 1
    if covers_seed_noise:
        # Seeds disagree on particular sentences. That shows both between their scores and in the bootstrap, so it is
        # taken out of the bootstrap's variance, to be counted once.
        disagreement = _variance_from_disagreement(resampled_a) + _variance_from_disagreement(resampled_b)
        test_set_variance = max(float(resampled_differences.var()) - disagreement, 0.0)
        seed_variance = max(_variance_of_mean(scores_a) + _variance_of_mean(scores_b), disagreement)
        variance = test_set_variance + seed_variance
        bounds, p_value = _t_test(difference, variance, _degrees_of_freedom(variance, scores_a, scores_b))
    else:
        bounds = interval(resampled_differences)
        p_value = _bootstrap_p_value(resampled_differences)

    return {
        "a": {metric: float(scores_a.mean()), "runs": scores_a.tolist()},
        "b": {metric: float(scores_b.mean()), "runs": scores_b.tolist()},
        "difference": difference,
        "interval": bounds,
        "p_value": p_value,
        "covers_seed_noise": covers_seed_noise,
    }


def _bootstrap_p_value(differences: np.ndarray) -> float:
    """Return twice the share of the resamples on the rarer side of zero. One is added, so that p is never 0."""
    rarer_side = min(int((differences <= 0).sum()), int((differences >= 0).sum()))
    return min(1.0, 2 * (rarer_side + 1) / (len(differences) + 1))


def _variance_of_mean(scores: np.ndarray) -> float:
    """Estimate the variance of one side's mean from its seeds' scores, [seeds]."""
    return float(scores.var(ddof=1)) / len(scores)


def _variance_from_disagreement(resampled: np.ndarray) -> float:
    """Estimate the variance of one side's mean that comes from its seeds erring on different sentences.

    It is how differently the seeds' scores, [resamples, seeds], respond to the same resample.
    """
    deviations = resampled - resampled.mean(axis=0)
    return float(deviations.var(axis=1, ddof=1).mean()) / resampled.shape[1]


def _degrees_of_freedom(variance: float, scores_a: np.ndarray, scores_b: np.ndarray) -> float:
    """Apply the Welch-Satterthwaite equation, taking all of `variance` as exact except the seeds' part."""
    denominator = sum(_variance_of_mean(scores) ** 2 / (len(scores) - 1) for scores in (scores_a, scores_b))
    if denominator == 0:
        return MAX_DEGREES_OF_FREEDOM
    return min(variance**2 / denominator, MAX_DEGREES_OF_FREEDOM)


def _t_test(difference: float, variance: float, degrees_of_freedom: float) -> tuple[list[float], float]:
    """Return the 95% interval of a difference, and its two-sided p-value, under Student's t distribution."""
    if variance < ROUNDING_ERROR**2:
        p_value = 1.0 if abs(difference) < ROUNDING_ERROR else 0.0
        return [difference, difference], p_value

    # With t = sqrt(df) * tan(angle), the angle's density is proportional to cos(angle) ** (df - 1). The midpoint rule
    # integrates that into the probability that |t| lies below each angle's t.
    angles = np.linspace(0, math.pi / 2, QUADRATURE_POINTS)
    midpoints = (angles[1:] + angles[:-1]) / 2
    mass = np.concatenate([[0], np.cumsum(np.cos(midpoints) ** (degrees_of_freedom - 1))])
    probability_below = mass / mass[-1]

    scale = math.sqrt(degrees_of_freedom * variance)
    margin = scale * math.tan(np.interp(CONFIDENCE_PERCENT / 100, probability_below, angles))
    p_value = float(1 - np.interp(math.atan(abs(difference) / scale), angles, probability_below))
    return [difference - margin, difference + margin], p_value


def _found_only_by(side: Runs, other_side: Runs) -> list[Found]:
    """List the gold entities that most runs of `side` get right, and most runs of `other_side` do not."""
    found = []
    for index, passage in enumerate(side[0]):
        only_here = _predicted_by_most(side, index) - _predicted_by_most(other_side, index)
        for item in sorted(only_here.intersection(passage.gold)):
            text = passage.statement(item) if isinstance(item, Relation) else passage.mention(item)
            found.append(Found(sentence=index + 1, text=text, label=item.label))
    return found


def _predicted_by_most(runs: Runs, index: int) -> set[Any]:
    """Return the spans, or relations, that more than half of the runs predict in one passage."""
    votes = Counter(item for run in runs for item in set(run[index].predicted))
    return {item for item, count in votes.items() if count > len(runs) / 2}


def _check_same_gold(runs: Runs) -> None:
    reference = runs[0]
    for run in runs[1:]:
        for number, (expected, passage) in enumerate(zip(reference, run, strict=False), 1):
            same_words = expected.sentence.words == passage.sentence.words
            same_spans = set(expected.in_words(expected.gold)) == set(passage.in_words(passage.gold))
            if not (same_words and same_spans):
                raise UserError(
                    f"the gold differs at sentence {number}; compare predictions on one and the same test set"
                )
        if len(run) != len(reference):
            raise UserError(
                f"one side has {counted(len(reference), 'sentence')} and the other {len(run)}; use the same test set"
            )


def _check_same_gold_relations(runs: Runs) -> None:
    def statements(run: Sequence[Passage]) -> list[set[str]]:
        return [set(map(passage.statement, passage.gold_relations)) for passage in run]

    reference = statements(runs[0])
    if any(statements(run) != reference for run in runs[1:]):
        raise UserError("the gold relations differ, or which of them are symmetric; name those with --symmetric")
