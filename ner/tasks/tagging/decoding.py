"""From each word's label scores to one valid sequence of tags."""

import numpy as np

from ner.data.tags import split_tag


class Decoder:
    """Viterbi with no learnt transitions: the likeliest sequence among those that the tag scheme allows."""

    def __init__(self, labels: list[str]) -> None:
        tags = [split_tag(label) for label in labels]
        present = set(tags)
        # A rule binds only where the labels can meet it: IO has no B- to open an entity, and IOB2 no E- to close one.
        continues = np.array([prefix in "IE" and ("B", name) in present for prefix, name in tags])
        stays_open = np.array([prefix in "BI" and {("E", name), ("S", name)} <= present for prefix, name in tags])
        joins = np.array([[a in "BI" and b in "IE" and first == second for b, second in tags] for a, first in tags])
        self.allowed = joins | ~(stays_open[:, None] | continues[None, :])  # [previous, next]
        self.may_start, self.may_end = ~continues, ~stays_open

    def is_valid(self, path: np.ndarray) -> bool:
        return bool(self.may_start[path[0]] and self.may_end[path[-1]] and self.allowed[path[:-1], path[1:]].all())

    def viterbi(self, scores: np.ndarray) -> np.ndarray:
        """[words, labels] of log-probabilities -> [words] of labels."""
        path = scores.argmax(axis=1)
        if not len(path) or self.is_valid(path):
            return path
        penalties = np.where(self.allowed, 0.0, -np.inf)
        best = np.where(self.may_start, scores[0], -np.inf)
        came_from = np.zeros(scores.shape, dtype=np.int64)
        for word in range(1, len(scores)):
            candidates = best[:, None] + penalties
            came_from[word] = candidates.argmax(axis=0)
            best = candidates.max(axis=0) + scores[word]
        path[-1] = np.where(self.may_end, best, -np.inf).argmax()
        for word in range(len(scores) - 1, 0, -1):
            path[word - 1] = came_from[word, path[word]]
        return path
