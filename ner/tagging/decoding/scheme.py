"""What heads that predict a tag for each word share: spans to targets, the valid tag sequences, and tags to spans."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ner.tagging.examples import Gold
from ner.text.document import Span
from ner.text.tags import spans_to_tags, split_tag, tags_to_spans


def labels_for(types: Iterable[str]) -> list[str]:
    """Returns the IOB2 tags of these types, with O first."""
    return ["O", *(f"{role}-{name}" for name in types for role in "BI")]


def rows_by_position(lengths: Sequence[int]) -> list[np.ndarray]:
    """Returns the rows of the first words of sentences that lie end to end, then those of the second, and so on.

    The longest sentence comes first in each, so those that go on are always the first few.
    """
    first_rows = (np.cumsum(lengths) - lengths)[np.argsort(np.negative(lengths), kind="stable")]
    still_going = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
    return [first_rows[:count] + position for position, count in enumerate(still_going.tolist())]


class TagScheme:
    """A list of tags, and the rules for which may follow which. A tagger from elsewhere may use IO or BIOES."""

    def __init__(self, labels: list[str]) -> None:
        self.labels = labels
        self.index_of = {label: index for index, label in enumerate(labels)}
        tags = [split_tag(label) for label in labels]
        self.types = [name for _, name in tags]

        # A rule binds only where the labels can meet it: IO has no B- to open an entity, and IOB2 no E- to close one.
        present = set(tags)
        self.may_start = np.array([not (role in "IE" and ("B", name) in present) for role, name in tags])
        self.may_end = np.array([not (role in "BI" and {("E", name), ("S", name)} <= present) for role, name in tags])

        # A tag may follow another if that may end an entity and this may start one, or if it continues the other.
        open_tags = defaultdict(list)
        for index, (role, name) in enumerate(tags):
            if role in "BI":
                open_tags[name].append(index)
        continued = [open_tags[name] if role in "IE" else [] for role, name in tags]
        # [labels, 2 as a rule]: the tags that each one continues, filled up with len(labels) for "none".
        self.continues = np.full((len(labels), max(1, *map(len, continued))), len(labels))
        for row, indices in zip(self.continues, continued, strict=True):
            row[: len(indices)] = indices

        own_tags = defaultdict(list)
        for index, name in enumerate(self.types):
            if name:
                own_tags[name].append(index)
        self.number_of_type = {name: number for number, name in enumerate(own_tags)}
        # [types, 2 as a rule]: each type's tags. A type that has fewer than the others repeats its own as filling.
        counts = np.array([len(own) for own in own_tags.values()], dtype=int)
        self.is_own_tag = np.arange(counts.max(initial=1)) < counts[:, None]
        filled = [np.resize(own, self.is_own_tag.shape[1]) for own in own_tags.values()]
        self.tags_by_type = np.array(filled, dtype=int).reshape(self.is_own_tag.shape)
        # [types, previous, following]: whether the second of a type's tags continues the first.
        is_continued = self.continues[self.tags_by_type][:, None] == self.tags_by_type[:, :, None, None]
        self.continues_within_type = is_continued.any(axis=-1) & self.is_own_tag[:, None] & self.is_own_tag[:, :, None]

    def may_follow(self, previous: np.ndarray, following: np.ndarray) -> np.ndarray:
        """Tells for each pair of tag indices whether the second may come after the first. The two broadcast."""
        continues = (self.continues[following] == previous[..., None]).any(axis=-1)
        return continues | (self.may_end[previous] & self.may_start[following])

    def allowed_tags(self, batch: Sequence[Gold]) -> np.ndarray:
        """Returns [positions, labels], true for the tags that agree with the gold.

        That is one tag, except that an O also allows every type that its sentence was not annotated for. Where spans
        nest or overlap, the longest wins.
        """
        tags = [self.index_of[tag] for gold in batch for tag in spans_to_tags(gold.spans, gold.length)]
        allowed = np.array(tags)[:, None] == np.arange(len(self.labels))
        start = 0
        for gold in batch:
            if gold.annotated is not None:
                rows = allowed[start : start + gold.length]
                rows[rows[:, self.index_of["O"]].copy()] = [name not in gold.annotated for name in self.types]
            start += gold.length
        return allowed

    def invalid_sentences(self, paths: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
        """Returns the start and the end of each sentence whose tags break a rule. `paths` has them end to end."""
        ends = np.cumsum(lengths)
        starts = ends - lengths
        is_valid = self.may_follow(np.roll(paths, 1), paths)
        is_valid[starts] = self.may_start[paths[starts]]
        is_valid[ends - 1] &= self.may_end[paths[ends - 1]]
        return np.column_stack([starts, ends])[~np.logical_and.reduceat(is_valid, starts)]

    def best_valid_path(self, scores: np.ndarray) -> np.ndarray:
        """Returns the valid sequence of tags with the highest sum of `scores`, [words, labels] -> [words].

        This is Viterbi's algorithm. Each tag has only a few kinds of predecessor, so its cost is linear in the labels.
        """
        num_labels = len(self.labels)
        rows = np.arange(num_labels)
        best = np.full(num_labels + 1, -np.inf)  # the score of the best path to each tag, and to "none"
        best[:-1] = np.where(self.may_start, scores[0], -np.inf)
        # Each tag's predecessors: in column 0 the best tag that may end an entity, and then those that it continues.
        predecessors = np.column_stack([np.full(num_labels, num_labels), self.continues])
        came_from = np.zeros(scores.shape, dtype=np.int32)
        for word in range(1, len(scores)):
            predecessors[self.may_start, 0] = np.where(self.may_end, best[:-1], -np.inf).argmax()
            came_from[word] = predecessors[rows, best[predecessors].argmax(axis=1)]
            best[:-1] = best[came_from[word]] + scores[word]

        path = np.empty(len(scores), dtype=int)
        path[-1] = np.where(self.may_end, best[:-1], -np.inf).argmax()
        for word in range(len(scores) - 1, 0, -1):
            path[word - 1] = came_from[word, path[word]]
        return path

    def is_iob1(self, path: np.ndarray) -> bool:
        """Tells whether a sequence opens its entities with I-, and has B- only to part two of one type."""
        types = [self.types[tag] for tag in path]
        opening = path[[own not in ("", before) for before, own in pairwise(["", *types])]]
        return bool(opening.size and self.may_end.all() and not self.may_start[opening].any())

    def spans_of(self, path: Iterable[int]) -> list[Span]:
        return tags_to_spans([self.labels[index] for index in path])


@lru_cache(maxsize=8)
def scheme_of(labels: tuple[str, ...]) -> TagScheme:
    """Returns a shared scheme, since making one takes longer than decoding a sentence."""
    return TagScheme(list(labels))
