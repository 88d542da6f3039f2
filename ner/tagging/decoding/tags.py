"""Decodes a score for each word and tag: the softmax head's log-probabilities, and the CRF's emissions."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ner.tagging.decoding.decoder import Decoder
from ner.tagging.decoding.lattice import Lattice, LearntTransitions, ValidTransitions
from ner.tagging.decoding.scheme import TagScheme, scheme_of
from ner.text.document import Span


class TagDecoder(Decoder):
    """Takes the spans of the best path. A span's probability is that of all the sequences of tags that hold it."""

    @cached_property
    def scheme(self) -> TagScheme:
        return scheme_of(tuple(self.labels))

    @abstractmethod
    def best_path(self, scores: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def lattice(self, scores: np.ndarray) -> Lattice: ...

    def decode(self, scores: np.ndarray) -> list[tuple[Span, float]]:
        spans = self.scheme.spans_of(self.best_path(scores))
        entities = zip(spans, self.probabilities(scores, spans), strict=True) if spans else []
        return [(span, probability) for span, probability in entities if probability >= (self.settings.threshold or 0)]

    def likely_spans(self, scores: np.ndarray) -> dict[Span, float]:
        return self.lattice(scores).likely_spans()

    def probabilities(self, scores: np.ndarray, spans: Iterable[Span]) -> list[float]:
        return list(map(self.lattice(scores).probability, spans))


class SoftmaxDecoder(TagDecoder):
    @cached_property
    def transitions(self) -> ValidTransitions:
        return ValidTransitions(self.scheme, allows_all=self.settings.decoding == "argmax")

    def best_path(self, scores: np.ndarray) -> np.ndarray:
        return self.scheme.best_valid_path(scores) if self.settings.decoding == "viterbi" else scores.argmax(axis=1)

    def lattice(self, scores: np.ndarray) -> Lattice:
        return Lattice(self.scheme, scores, self.transitions)

    def tag_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        return scores


class CrfDecoder(TagDecoder):
    """Needs the weights "start", "transitions" and "end", in which what is not valid has a very low score."""

    @cached_property
    def tables(self) -> list[np.ndarray]:
        return [self.weights[name].astype(np.float64) for name in ("start", "transitions", "end")]

    def best_path(self, scores: np.ndarray) -> np.ndarray:
        """Takes the best sequence, or with `decoding: argmax` each word's likeliest tag."""
        if self.settings.decoding == "viterbi":
            return viterbi(scores, *self.tables)
        return self.lattice(scores).tag_probabilities().argmax(axis=1)

    def lattice(self, scores: np.ndarray) -> Lattice:
        return Lattice(self.scheme, scores, LearntTransitions(*map(np.exp, self.tables)))

    def tag_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        return np.log(self.lattice(scores).tag_probabilities() + 1e-12).astype(np.float32)


def viterbi(emissions: np.ndarray, start: np.ndarray, transitions: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Returns the sequence of tags with the highest score, [words, labels] -> [words]."""
    best = start + emissions[0]
    came_from = []
    for emission in emissions[1:]:
        candidates = best[:, None] + transitions
        came_from.append(candidates.argmax(axis=0))
        best = candidates.max(axis=0) + emission
    path = [(best + end).argmax()]
    for pointers in reversed(came_from):
        path.append(pointers[path[-1]])
    return np.array(path[::-1])
