"""Which pairs of entities are proposed, what the head is told of each, and their training targets."""

import random
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ner.hardware import to_device
from ner.text.document import Relation, Sentence, Span

DISTANCES = (0, 1, 2, 3, 4, 6, 9, 14, 22, 35)  # words between two entities, in buckets that end at these
NUM_DISTANCE_BUCKETS = len(DISTANCES) + 1
MOST_BETWEEN = 4  # entities between the two are counted up to this
PAIRS_AT_ONCE = 1024  # one pass through a head takes about this many, which keeps memory flat

T = TypeVar("T")
Pair = tuple[int, int]  # the head and the tail, as indices into a sentence's sorted spans or a document's groups
Combination = tuple[str, str, str]  # a head's type, a relation and a tail's type


class Pairs(NamedTuple):
    """Describes some pairs of entities in one sentence."""

    ranges: np.ndarray  # [pairs, 3, 2]: the start and end of the head's words, the tail's, and those between them
    features: np.ndarray  # [pairs, 4]: the head's type, the tail's, their order and distance, the entities between
    allowed: np.ndarray  # [pairs, labels]
    targets: np.ndarray  # [pairs, labels]


class PairBatch(NamedTuple):
    rows: Tensor  # [pairs, 3, 2]: for each range, two rows of the table of maxima that cover it together
    levels: int  # of that table; see model.range_maxima
    features: Tensor
    allowed: Tensor
    targets: Tensor


class Schema:
    """The combinations of head type, relation and tail type that training has shown. No other is ever proposed."""

    def __init__(self, combinations: Iterable[Sequence[str]], symmetric: Sequence[str], max_distance: int) -> None:
        self.combinations = sorted({(head, label, tail) for head, label, tail in combinations})
        self.symmetric = list(symmetric)
        self.max_distance = max_distance
        self.labels = sorted({label for _, label, _ in self.combinations})
        self.types = sorted({name for head, _, tail in self.combinations for name in (head, tail)})
        self.allowed: dict[tuple[str, str], np.ndarray] = {}  # [labels], by the two types
        for head, label, tail in self.combinations:
            for types in self._directions(head, tail, label):
                self.allowed.setdefault(types, np.zeros(len(self.labels), dtype=bool))[self.labels.index(label)] = True

    def _directions(self, head: T, tail: T, label: str) -> list[tuple[T, T]]:
        return [(head, tail), (tail, head)] if label in self.symmetric else [(head, tail)]

    def allows(self, head_type: str, label: str, tail_type: str) -> bool:
        allowed = self.allowed.get((head_type, tail_type))
        return allowed is not None and label in self.labels and bool(allowed[self.labels.index(label)])

    def candidates(self, spans: Sequence[Span]) -> Iterator[Pair]:
        """Yields the ordered pairs to classify among sorted spans. The two orders of a pair come next to each other.

        Each span meets only those within reach, so the number of pairs is linear in that of spans.
        """
        starts = [span.start for span in spans]
        for first, span in enumerate(spans):
            for second in range(first + 1, bisect_right(starts, span.end + self.max_distance)):
                for head, tail in ((first, second), (second, first)):
                    if (spans[head].label, spans[tail].label) in self.allowed:
                        yield head, tail

    def reaches(self, relation: Relation) -> bool:
        """Tells whether a relation would be proposed, once its two entities had been found."""
        head, tail, label = relation
        is_near = head != tail and max(head.start - tail.end, tail.start - head.end) <= self.max_distance
        return is_near and self.allows(head.label, label, tail.label)

    def describe(self, spans: Sequence[Span], pairs: Sequence[Pair]) -> Pairs:
        """Returns the head's input for these pairs, with targets of zero."""
        ranges = np.zeros((len(pairs), 3, 2), dtype=np.int64)
        features = np.zeros((len(pairs), 4), dtype=np.int64)
        allowed = np.zeros((len(pairs), len(self.labels)), dtype=bool)
        for row, (head_index, tail_index) in enumerate(pairs):
            head = spans[head_index]
            tail = spans[tail_index]
            gap_start = min(head.end, tail.end)
            gap_end = max(head.start, tail.start, gap_start)
            ranges[row] = (head.start, head.end), (tail.start, tail.end), (gap_start, gap_end)

            distance = bisect_right(DISTANCES, gap_end - gap_start - 1)
            if head_index > tail_index:
                distance += NUM_DISTANCE_BUCKETS
            entities_between = min(abs(head_index - tail_index) - 1, MOST_BETWEEN)
            features[row] = self.types.index(head.label), self.types.index(tail.label), distance, entities_between
            allowed[row] = self.allowed[head.label, tail.label]
        return Pairs(ranges, features, allowed, targets=np.zeros(allowed.shape, dtype=np.float32))

    def training_pairs(self, sentence: Sentence, negatives: int, seed: int) -> Pairs:
        """Returns every related pair within reach, and a seeded sample of at most `negatives` others."""
        spans = sorted(set(sentence.spans))
        index_of = {span: index for index, span in enumerate(spans)}
        related: dict[Pair, list[int]] = {}
        for head, tail, label in filter(self.reaches, sentence.relations):
            for pair in self._directions(index_of[head], index_of[tail], label):
                related.setdefault(pair, []).append(self.labels.index(label))
        unrelated = [pair for pair in self.candidates(spans) if pair not in related]
        sampled = random.Random(seed).sample(unrelated, min(negatives, len(unrelated)))
        pairs = self.describe(spans, [*related, *sampled])
        for row, labels in enumerate(related.values()):
            pairs.targets[row, labels] = 1
        return pairs


def collate_pairs(
    parts: Sequence[Pairs], first_words: Sequence[int], num_words: int, device: torch.device
) -> PairBatch:
    """Makes a batch for `num_words` word vectors, among which each part's sentence starts at one of `first_words`."""
    ranges = np.concatenate([part.ranges + first for part, first in zip(parts, first_words, strict=True)])
    rows, levels = covering_rows(ranges, num_words)
    return PairBatch(
        rows=to_device(rows, device),
        levels=levels,
        features=to_device(np.concatenate([part.features for part in parts]), device),
        allowed=to_device(np.concatenate([part.allowed for part in parts]), device),
        targets=to_device(np.concatenate([part.targets for part in parts]), device),
    )


def covering_rows(ranges: np.ndarray, num_words: int) -> tuple[np.ndarray, int]:
    """Returns the two rows of the table of maxima that cover each range, [..., 2], and the table's number of levels."""
    starts = ranges[..., 0]
    ends = ranges[..., 1]
    level = np.frexp(np.maximum(ends - starts, 1))[1] - 1  # of the largest power of two that fits in the range
    # Row 0 of the table is zeros, for empty ranges. After it come the levels, with a row for each word.
    rows = np.stack([starts, ends - 2**level], axis=-1) + (1 + level * num_words)[..., None]
    rows[ends == starts] = 0
    return rows, int(level.max(initial=0)) + 1


def in_parts(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    """Divides pairs into parts for the head. A pair is never apart from its reverse."""
    part: list[Pair] = []
    for _, both_orders in groupby(pairs, key=sorted):
        part += both_orders
        if len(part) >= PAIRS_AT_ONCE:
            yield part
            part = []
    if part:
        yield part
