"""The probability of a tag, or of a whole span, among all the sequences of tags that a sentence could have."""

from collections.abc import Iterator

import numpy as np

from ner.tagging.decoding.decoder import LEAST_LIKELY
from ner.tagging.decoding.scheme import TagScheme
from ner.text.document import Span

LOWEST_SCORE = -300.0  # below a word's best. The product of two such exponentials still fits a float64.


class LearntTransitions:
    """A weight for starting with each tag, for each pair of neighbouring tags, and for ending with each tag."""

    def __init__(self, start: np.ndarray, pairs: np.ndarray, end: np.ndarray) -> None:
        self.start = start
        self.pairs = pairs
        self.end = end

    def after(self, previous: np.ndarray) -> np.ndarray:
        return previous @ self.pairs

    def before(self, following: np.ndarray) -> np.ndarray:
        return self.pairs @ following

    def continuing(self, tags: np.ndarray) -> np.ndarray | float:
        """Returns the weights between the tags of one type. Only those that continue an entity are read."""
        return self.pairs[tags[:, None], tags]


class ValidTransitions:
    """The same, with a weight of 1 for what a scheme allows and 0 for the rest. Its cost is linear in the labels."""

    def __init__(self, scheme: TagScheme, allows_all: bool) -> None:
        self.start = (scheme.may_start | allows_all).astype(np.float64)
        self.end = (scheme.may_end | allows_all).astype(np.float64)
        # Any tag that may start an entity can follow any that may end one. These are the other valid pairs.
        following, column = np.nonzero(scheme.continues < len(scheme.labels))
        previous = scheme.continues[following, column]
        is_other = self.end[previous] * self.start[following] == 0
        self.previous = previous[is_other]
        self.following = following[is_other]

    def after(self, previous: np.ndarray) -> np.ndarray:
        return self.start * (previous @ self.end) + np.bincount(self.following, previous[self.previous], len(previous))

    def before(self, following: np.ndarray) -> np.ndarray:
        others = np.bincount(self.previous, following[self.following], len(following))
        return self.end * (following @ self.start) + others

    def continuing(self, tags: np.ndarray) -> np.ndarray | float:
        return 1.0


class Lattice:
    """Runs the forward-backward algorithm. A sequence weighs the product of its tags' weights and its transitions'."""

    def __init__(
        self, scheme: TagScheme, scores: np.ndarray, transitions: LearntTransitions | ValidTransitions
    ) -> None:
        """`scores` is [words, labels], in logs."""
        self.scheme = scheme
        self.transitions = transitions
        scores = scores.astype(np.float64)
        weights = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), LOWEST_SCORE))
        weights[0] *= transitions.start
        weights[-1] *= transitions.end

        # Each word's weights are scaled so that its row of alpha sums to 1. All sequences together then weigh 1.
        self.alpha = np.empty_like(weights)
        for word in range(len(weights)):
            row = weights[word] * transitions.after(self.alpha[word - 1]) if word else weights[0]
            total = row.sum()
            self.alpha[word] = row / total
            weights[word] /= total
        self.beta = np.ones_like(weights)
        for word in range(len(weights) - 1, 0, -1):
            self.beta[word - 1] = transitions.before(weights[word] * self.beta[word])
        self.weights = weights

    def tag_probabilities(self) -> np.ndarray:
        """Returns [words, labels]."""
        return self.alpha * self.beta

    def probability(self, span: Span) -> float:
        """Returns the chance that exactly these words are one entity, and of this type."""
        for end, probability, _ in self._entities_from(span.start, span.label):
            if end == span.end:
                return probability
        raise ValueError(f"{span} is not within the sentence")

    def likely_spans(self) -> dict[Span, float]:
        found = {}
        words, tags = np.nonzero(self.tag_probabilities() > LEAST_LIKELY / 2)  # a span opens with one of two tags
        for start, name in sorted({(int(word), self.scheme.types[tag]) for word, tag in zip(words, tags, strict=True)}):
            for end, probability, goes_on in self._entities_from(start, name) if name else ():
                if probability > LEAST_LIKELY:
                    found[Span(start, end, name)] = probability
                if goes_on <= LEAST_LIKELY:
                    break
        return found

    def _entities_from(self, start: int, name: str) -> Iterator[tuple[int, float, float]]:
        """Yields each end for an entity that opens at `start`, the chance that it ends there, and that it goes on."""
        tags, continues = self.scheme.tags_of(name)
        continuing = continues * self.transitions.continuing(tags)
        inside = self.alpha[start, tags]
        if start:  # less the sequences in which this word continues an entity
            inside = inside - (self.alpha[start - 1, tags] @ continuing) * self.weights[start, tags]
        reaches = inside @ self.beta[start, tags]
        for end in range(start + 1, len(self.alpha) + 1):
            goes_on = 0.0
            if end < len(self.alpha):
                inside = (inside @ continuing) * self.weights[end, tags]
                goes_on = inside @ self.beta[end, tags]
            yield end, float(min(max(reaches - goes_on, 0.0), 1.0)), goes_on
            reaches = goes_on
