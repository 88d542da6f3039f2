"""Whether confidences mean what they say: fitting a correction, measuring its error, and choosing a threshold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, NotRequired, TypedDict

import numpy as np

from ner.data.source import Source
from ner.schema import Range
from ner.scoring.passages import is_scored
from ner.text.document import Document

NUM_BINS = 10
THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MOST_CERTAIN = 1e-6  # probabilities are kept this far from 0 and 1, so that their log-odds are finite
LEAST_SLOPE = 0.05  # a higher raw score always stays the higher confidence
PRIOR_WEIGHT = 1.0  # pulls the slope towards 1, which matters only when dev is tiny
Z_95 = 1.645  # for a one-sided bound


class Judged(NamedTuple):
    """A predicted entity."""

    confidence: float
    is_right: bool


class Bin(TypedDict):
    confidence: float  # the mean of its entities
    precision: float
    predicted: int


class Threshold(TypedDict):
    threshold: float
    precision: float | None
    recall: float
    predicted: int


class Target(TypedDict):
    precision: float  # that was asked for
    found: Threshold | None
    most_supported: float


class ConfidenceReport(TypedDict):
    error: float | None  # the expected calibration error
    bins: list[Bin]
    thresholds: list[Threshold]
    target: NotRequired[Target]


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: a straight line from the log-odds of a head's probability to those of being right."""

    slope: Annotated[float, Range(LEAST_SLOPE)] = 1.0
    bias: float = 0.0
    entities: Annotated[int, Range(0)] = 0  # the number of predictions that it was fitted on

    def __call__(self, probability: float) -> float:
        if not self.entities:
            return probability
        return (1 + math.tanh((self.slope * log_odds(probability) + self.bias) / 2)) / 2  # this form cannot overflow


def fit_calibration(judged: Sequence[Judged]) -> Calibration:
    """Fits the line by logistic regression, with Newton's method."""
    confidences, is_right = np.array(judged).T
    # Platt's targets stop short of 0 and 1, so that a dev set with no mistake does not promise certainty.
    num_right = is_right.sum()
    targets = np.where(is_right, (num_right + 1) / (num_right + 2), 1 / (len(judged) - num_right + 2))
    features = np.column_stack([list(map(log_odds, confidences)), np.ones(len(judged))])
    prior = np.diag([PRIOR_WEIGHT, 1e-6])

    line = np.zeros(2)
    for _ in range(50):
        predicted = (1 + np.tanh(features @ line / 2)) / 2
        gradient = features.T @ (predicted - targets) + prior @ (line - (1, 0))
        hessian = features.T * (predicted * (1 - predicted)) @ features + prior
        step = np.linalg.solve(hessian, gradient)
        if line[0] - step[0] < LEAST_SLOPE:  # the slope stops at its bound, and the bias makes up for that
            step[0] = line[0] - LEAST_SLOPE
            step[1] = (gradient[1] - hessian[1, 0] * step[0]) / hessian[1, 1]
        line -= step
    return Calibration(max(float(line[0]), LEAST_SLOPE), float(line[1]), len(judged))


def log_odds(probability: float, margin: float = MOST_CERTAIN) -> float:
    clipped = min(max(probability, margin), 1 - margin)
    return math.log(clipped / (1 - clipped))


def judge(gold: Sequence[Document], predicted: Sequence[Document], source: Source) -> Iterator[Judged]:
    """Yields each prediction that the scorer counts. The documents are the same on both sides, one for one."""
    for truth, guess in zip(gold, predicted, strict=True):
        confidences = [value for sentence in guess.sentences for value in sentence.confidences or []]
        if truth.text is None:
            pairs = zip(truth.sentences, guess.sentences, strict=True)
            is_right = [span in sentence.spans for sentence, tagged in pairs for span in tagged.spans]
        else:
            is_right = list(map(set(truth.entities).__contains__, guess.entities))
        for span, confidence, right in zip(guess.spans, confidences, is_right, strict=True):
            if is_scored(span.label, truth, source):
                yield Judged(confidence, right)


def confidence_report(
    judged: Sequence[Judged], num_gold: int, target_precision: float | None = None
) -> ConfidenceReport:
    """Returns the expected calibration error with its bins, and the precision and recall at some thresholds."""
    confidences, is_right = np.array(judged).reshape(-1, 2).T
    bin_of = np.minimum(confidences * NUM_BINS, NUM_BINS - 1).astype(int)
    bins: list[Bin] = []
    for number in np.unique(bin_of):
        members = bin_of == number
        mean, precision = float(confidences[members].mean()), float(is_right[members].mean())
        bins.append({"confidence": mean, "precision": precision, "predicted": int(members.sum())})
    gaps = sum(row["predicted"] * abs(row["confidence"] - row["precision"]) for row in bins)

    def at(threshold: float) -> Threshold:
        kept = is_right[confidences >= threshold]
        precision = float(kept.mean()) if len(kept) else None
        recall = float(kept.sum() / num_gold) if num_gold else 0.0
        return {"threshold": threshold, "precision": precision, "recall": recall, "predicted": len(kept)}

    error = gaps / len(judged) if judged else None
    report: ConfidenceReport = {"error": error, "bins": bins, "thresholds": list(map(at, THRESHOLDS))}
    if target_precision is not None:
        threshold, most_supported = threshold_for(target_precision, judged)
        found = None if threshold is None else at(threshold)
        report["target"] = {"precision": target_precision, "found": found, "most_supported": most_supported}
    return report


def threshold_for(precision: float, judged: Sequence[Judged]) -> tuple[float | None, float]:
    """Returns the lowest threshold that supports a precision, if any does, and the most that any threshold supports.

    A threshold supports the lower 95% bound of the precision of what it keeps, so ten lucky entities prove little.
    """
    lowest = None
    most_supported = 0.0
    num_right = 0
    ranked = sorted(judged, reverse=True)
    for count, (confidence, is_right) in enumerate(ranked, 1):
        num_right += is_right
        if count < len(ranked) and ranked[count].confidence == confidence:
            continue  # no threshold parts equal confidences
        bound = wilson_lower_bound(num_right, count)
        most_supported = max(most_supported, bound)
        if bound >= precision:
            lowest = confidence
    return lowest, most_supported


def wilson_lower_bound(successes: int, trials: int) -> float:
    spread = Z_95 * math.sqrt(successes * (trials - successes) / trials + Z_95**2 / 4)
    return (successes + Z_95**2 / 2 - spread) / (trials + Z_95**2)
