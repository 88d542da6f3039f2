"""Decodes a score for each word and tag: the softmax head's log-probabilities, and the CRF's emissions.

Where a function takes `scores` with `lengths`, they are [words, labels], with the sentences end to end.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ner.encoder.windows import batches_by_length
from ner.tagging.decoding.decoder import Decoder, Entities
from ner.tagging.decoding.lattice import Lattice, LearntTransitions, ValidTransitions
from ner.tagging.decoding.scheme import TagScheme, rows_by_position, scheme_of
from ner.text.document import Span

BATCH_PAIRS = 2**23  # the words times the pairs of tags that are decoded at once, so that many types need little memory


class TagDecoder(Decoder):
    """Takes the spans of the best path. A span's probability is that of all the sequences of tags that hold it."""

    @cached_property
    def scheme(self) -> TagScheme:
        return scheme_of(tuple(self.labels))

    @abstractmethod
    def best_paths(self, scores: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
        """Returns a tag for each word."""

    @abstractmethod
    def lattice(self, scores: np.ndarray, lengths: Sequence[int]) -> Lattice: ...

    def decode(self, scores: np.ndarray) -> Entities:
        return self._decode_together(scores, [len(scores)])[0]

    def decode_all(self, sentences: Sequence[np.ndarray]) -> list[Entities]:
        lengths = [len(scores) for scores in sentences]
        decoded: dict[int, Entities] = {}
        for batch in batches_by_length(lengths, BATCH_PAIRS // len(self.labels) ** 2):
            scores = np.concatenate([sentences[index] for index in batch])
            decoded.update(zip(batch, self._decode_together(scores, [lengths[index] for index in batch]), strict=True))
        return [decoded[index] for index in range(len(sentences))]

    def _decode_together(self, scores: np.ndarray, lengths: Sequence[int]) -> list[Entities]:
        paths = self.best_paths(scores, lengths).tolist()
        edges = list(accumulate(lengths, initial=0))
        by_sentence = [self.scheme.spans_of(paths[first:last]) for first, last in pairwise(edges)]
        in_rows = [
            Span(first + start, first + end, label)
            for first, spans in zip(edges, by_sentence, strict=False)
            for start, end, label in spans
        ]
        probabilities = iter(self.lattice(scores, lengths).probabilities(in_rows) if in_rows else ())
        least = self.settings.threshold or 0
        return [[(span, chance) for span in spans if (chance := next(probabilities)) >= least] for spans in by_sentence]

    def likely_spans(self, scores: np.ndarray) -> dict[Span, float]:
        return self.lattice(scores, [len(scores)]).likely_spans()

    def probabilities(self, scores: np.ndarray, spans: Iterable[Span]) -> list[float]:
        return self.lattice(scores, [len(scores)]).probabilities(list(spans))


class SoftmaxDecoder(TagDecoder):
    @cached_property
    def transitions(self) -> ValidTransitions:
        return ValidTransitions(self.scheme, allows_all=self.settings.decoding == "argmax")

    def best_paths(self, scores: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
        """Takes each word's likeliest tag. Viterbi's algorithm mends the few sentences in which those are not valid."""
        paths = scores.argmax(axis=1)
        if self.settings.decoding == "viterbi":
            for first, last in self.scheme.invalid_sentences(paths, lengths):
                paths[first:last] = self.scheme.best_valid_path(scores[first:last])
        return paths

    def lattice(self, scores: np.ndarray, lengths: Sequence[int]) -> Lattice:
        return Lattice(self.scheme, scores, lengths, self.transitions)

    def tag_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        return scores


class CrfDecoder(TagDecoder):
    """Needs the weights "start", "transitions" and "end", in which what is not valid has a very low score."""

    @cached_property
    def tables(self) -> list[np.ndarray]:
        return [self.weights[name].astype(np.float64) for name in ("start", "transitions", "end")]

    @cached_property
    def transitions(self) -> LearntTransitions:
        return LearntTransitions(*map(np.exp, self.tables))

    def best_paths(self, scores: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
        """Takes the best sequences, or with `decoding: argmax` each word's likeliest tag."""
        if self.settings.decoding == "viterbi":
            return viterbi(scores, lengths, *self.tables)
        return self.lattice(scores, lengths).tag_probabilities().argmax(axis=1)

    def lattice(self, scores: np.ndarray, lengths: Sequence[int]) -> Lattice:
        return Lattice(self.scheme, scores, lengths, self.transitions)

    def tag_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        return np.log(self.lattice(scores, [len(scores)]).tag_probabilities() + 1e-12).astype(np.float32)


def viterbi(
    scores: np.ndarray, lengths: Sequence[int], start: np.ndarray, transitions: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Returns the tags of each sentence's sequence with the highest score, [words]."""
    first, *later = rows_by_position(lengths)
    best = scores.astype(np.float64)  # becomes the score of the best path to each word and tag
    best[first] += start
    for rows in later:
        best[rows] += (best[rows - 1].T[:, :, None] + transitions[:, None]).max(axis=0)

    paths = np.empty(len(scores), dtype=int)
    last = np.cumsum(lengths) - 1
    paths[last] = (best[last] + end).argmax(axis=1)
    for rows in reversed(later):
        paths[rows - 1] = (best[rows - 1] + transitions.T[paths[rows]]).argmax(axis=1)
    return paths
