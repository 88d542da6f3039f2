"""Decodes the span head's output: each word's vector as a start, and then as an end."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ner.tagging.decoding.decoder import LEAST_LIKELY, Decoder
from ner.text.document import Span

WIDTHS = (1, 2, 3, 4, 6, 9, 14, 22, 35)  # in words. Each type has a bias for each bucket that ends at one of these.
BLOCK_WORDS = 256  # starts that are scored at once
THRESHOLD = 0.4  # F1 is best near half its own value, and smoothing lowers every probability a little


class SpanDecoder(Decoder):
    """Needs the weights "bilinear", [types, size, size], and "width_bias", [types, buckets]."""

    @cached_property
    def bilinear(self) -> np.ndarray:
        """Returns all types' matrices side by side, so that one product serves them all."""
        return np.concatenate(self.weights["bilinear"], axis=1)

    @property
    def threshold(self) -> float:
        return THRESHOLD if self.settings.threshold is None else max(self.settings.threshold, LEAST_LIKELY)

    def logits(self, scores: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Returns [starts, types, ends] for these first and last words. What is no span within reach has -inf."""
        size = scores.shape[1] // 2
        queries = (scores[starts, :size] @ self.bilinear).reshape(-1, size)
        logits = (queries @ scores[ends, size:].T).reshape(len(starts), -1, len(ends))
        widths = ends - starts[:, None] + 1
        bias = self.weights["width_bias"][:, np.searchsorted(WIDTHS, widths)].transpose(1, 0, 2)
        is_span = (widths > 0) & (widths <= (self.limits.max_width or len(scores)))
        return np.where(is_span[:, None], logits + bias, -np.inf)

    def likely_spans(self, scores: np.ndarray, least: float = LEAST_LIKELY) -> dict[Span, float]:
        found = {}
        for first in range(0, len(scores), BLOCK_WORDS):
            last = min(first + BLOCK_WORDS, len(scores))
            last_end = min(last + (self.limits.max_width or len(scores)) - 1, len(scores))
            logits = self.logits(scores, np.arange(first, last), np.arange(first, last_end))
            for row, kind, column in np.argwhere(logits > np.log(least / (1 - least))).tolist():
                found[Span(first + row, first + column + 1, self.types[kind])] = _sigmoid(logits[row, kind, column])
        return found

    def probabilities(self, scores: np.ndarray, spans: Iterable[Span]) -> list[float]:
        return [
            _sigmoid(self.logits(scores, np.array([start]), np.array([end - 1]))[0, self.types.index(label), 0])
            for start, end, label in spans
        ]

    def decode(self, scores: np.ndarray) -> list[tuple[Span, float]]:
        return self.best_first(self.likely_spans(scores, self.threshold))

    def best_first(self, probabilities: dict[Span, float]) -> list[tuple[Span, float]]:
        """Takes the spans above the threshold, from the best down, and drops those that clash."""
        candidates = [span for span, probability in probabilities.items() if probability > self.threshold]
        candidates.sort(key=lambda span: -probabilities[span])
        return [(span, probabilities[span]) for span in self.limits.choose(candidates)]

    def tag_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Shares out each word among the spans that cover it, the longest first, as flat tags would."""
        rows = np.zeros((len(scores), len(self.labels)), dtype=np.float32)
        rows[:, 0] = 1
        for span, probability in sorted(self.likely_spans(scores).items(), key=lambda item: item[0][0] - item[0][1]):
            share = min(probability, rows[span.start : span.end, 0].min())
            rows[span.start : span.end, 0] -= share
            rows[span.start, self.labels.index(f"B-{span.label}")] += share
            rows[span.start + 1 : span.end, self.labels.index(f"I-{span.label}")] += share
        return np.log(rows + 1e-12)


def _sigmoid(logit: float) -> float:
    return float(np.exp(-np.logaddexp(0.0, -float(logit))))
