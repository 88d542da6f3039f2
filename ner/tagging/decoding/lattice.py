"""The probability of a tag, or of a whole span, among all the sequences of tags that a sentence could have.

Sentences lie end to end, with a row for each word, and each step of an algorithm serves all of them at once.
"""

from collections.abc import Sequence

import numpy as np

from ner.tagging.decoding.decoder import LEAST_LIKELY
from ner.tagging.decoding.scheme import TagScheme, rows_by_position
from ner.text.document import Span

LOWEST_SCORE = -300.0  # below a word's best. The product of two such exponentials still fits a float64.


class LearntTransitions:
    """A weight for starting with each tag, for each pair of neighbouring tags, and for ending with each tag."""

    def __init__(self, start: np.ndarray, pairs: np.ndarray, end: np.ndarray) -> None:
        self.start = start
        self.pairs = pairs
        self.end = end

    def after(self, previous: np.ndarray) -> np.ndarray:
        """Maps the weights of words' tags, [words, labels], to what they pass on to each tag of the next word."""
        return previous @ self.pairs

    def before(self, following: np.ndarray) -> np.ndarray:
        return following @ self.pairs.T

    def continuing(self, tags: np.ndarray) -> np.ndarray | float:
        """Maps each type's tags, [types, tags], to the weights between them. Only those within an entity are read."""
        return self.pairs[tags[:, :, None], tags[:, None, :]]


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
        passed = (previous @ self.end)[:, None] * self.start
        np.add.at(passed.T, self.following, previous.T[self.previous])
        return passed

    def before(self, following: np.ndarray) -> np.ndarray:
        passed = (following @ self.start)[:, None] * self.end
        np.add.at(passed.T, self.previous, following.T[self.following])
        return passed

    def continuing(self, tags: np.ndarray) -> np.ndarray | float:
        return 1.0


class Lattice:
    """Runs the forward-backward algorithm. A sequence weighs the product of its tags' weights and its transitions'."""

    def __init__(
        self,
        scheme: TagScheme,
        scores: np.ndarray,
        lengths: Sequence[int],
        transitions: LearntTransitions | ValidTransitions,
    ) -> None:
        """`scores` is [words, labels], in logs. `lengths` are those of the sentences."""
        self.scheme = scheme
        self.continuing = scheme.continues_within_type * transitions.continuing(scheme.tags_by_type)
        steps = rows_by_position(lengths)
        self.has_previous = np.ones(len(scores) + 1, dtype=bool)  # whether a row's word follows one of its sentence
        self.has_previous[steps[0]] = self.has_previous[-1] = False

        scores = scores.astype(np.float64)
        weights = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), LOWEST_SCORE))
        weights[steps[0]] *= transitions.start
        weights[np.cumsum(lengths) - 1] *= transitions.end

        # Each word's weights are scaled so that its row of alpha sums to 1. All sequences together then weigh 1.
        self.alpha = np.empty_like(weights)
        for position, rows in enumerate(steps):
            own = weights[rows]
            alpha = own * transitions.after(self.alpha[rows - 1]) if position else own
            totals = alpha.sum(axis=1, keepdims=True)
            self.alpha[rows] = alpha / totals
            weights[rows] = own / totals
        self.beta = np.ones_like(weights)
        for rows in reversed(steps[1:]):
            self.beta[rows - 1] = transitions.before(weights[rows] * self.beta[rows])
        self.weights = weights

    def tag_probabilities(self) -> np.ndarray:
        """Returns [words, labels]."""
        return self.alpha * self.beta

    def probabilities(self, spans: Sequence[Span]) -> list[float]:
        """Returns the chance that exactly each span's rows are one entity, and of its type."""
        numbers = [(start, end, self.scheme.number_of_type[label]) for start, end, label in spans]
        starts, ends, types = np.array(numbers, dtype=int).reshape(-1, 3).T
        inside = self._opening(starts, types)
        for offset in range(1, (ends - starts).max(initial=0)):
            longer = np.flatnonzero(starts + offset < ends)
            inside[longer] = self._extended(inside[longer], starts[longer] + offset, types[longer])
        reaches = self._chance(inside, ends - 1, types)
        goes_on = self._chance(self._extended(inside, ends, types), ends, types)
        return (reaches - goes_on).clip(0, 1).tolist()

    def likely_spans(self) -> dict[Span, float]:
        """Returns the spans above LEAST_LIKELY. Each likely opening is followed for as long as it may go on."""
        names = list(self.scheme.number_of_type)
        starts, types = np.nonzero(self.tag_probabilities()[:, self.scheme.tags_by_type].sum(axis=2) > LEAST_LIKELY)
        inside = self._opening(starts, types)
        ends = starts + 1
        found = {}
        while len(starts):
            further = self._extended(inside, ends, types)
            goes_on = self._chance(further, ends, types)
            ending = self._chance(inside, ends - 1, types) - goes_on
            for index in np.flatnonzero(ending > LEAST_LIKELY):
                found[Span(int(starts[index]), int(ends[index]), names[types[index]])] = min(float(ending[index]), 1.0)
            may_go_on = goes_on > LEAST_LIKELY
            starts, ends, types, inside = starts[may_go_on], ends[may_go_on] + 1, types[may_go_on], further[may_go_on]
        return found

    # Below, `inside` is [entities, tags of a type]: the weight of the sequences up to a row that hold each entity.

    def _opening(self, rows: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Returns `inside` for entities that open at `rows`, which leaves out sequences that continue one there."""
        continued = self._extended(self._of_types(self.alpha, rows - 1, types), rows, types)
        return (self._of_types(self.alpha, rows, types) - continued) * self.scheme.is_own_tag[types]

    def _extended(self, inside: np.ndarray, rows: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Continues each entity into its row of `rows`. Past the end of a sentence, nothing is left of it."""
        passed = np.einsum("ep,epf->ef", inside, self.continuing[types])
        return passed * self._of_types(self.weights, rows, types) * self.has_previous[rows, None]

    def _chance(self, inside: np.ndarray, rows: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Returns the chance that each entity reaches its row of `rows`."""
        return (inside * self._of_types(self.beta, rows, types)).sum(axis=1)

    def _of_types(self, table: np.ndarray, rows: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Picks each row's entries for its type's tags. Rows wrap around, and `has_previous` cancels those that do."""
        return table[rows[:, None] % len(table), self.scheme.tags_by_type[types]]
