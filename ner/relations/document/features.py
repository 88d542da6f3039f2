"""Which mentions and entities are paired within a document, and what the heads are told of each pair."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise, product
from typing import NamedTuple

import numpy as np

from ner.relations.pairs import DISTANCES, NUM_DISTANCE_BUCKETS, Schema
from ner.text.document import Document, Fact, Group, Mention
from ner.text.groups import mentions_of, type_of, words_of

MOST_ANTECEDENTS = 100  # a mention meets this many before it, and the last one that has the same words
MOST_INSTANCES = 3  # of the pairs of mentions of two entities, the nearest are read
SENTENCE_DISTANCES = (0, 1, 2, 4, 8)
MOST_COUNTED = 4  # the mentions of an entity, and its place among the entities, are counted up to this
NUM_LIKENESSES = 7
LONGEST_SENTENCE = 100  # words. Beyond this a text seems to lack sentence ends,
USUAL_SENTENCE = 25  # and each so many words count as another sentence.

# The number of values of each feature of an instance, after the two types.
INSTANCE_FEATURES = (2 * NUM_DISTANCE_BUCKETS, len(SENTENCE_DISTANCES) + 1, NUM_LIKENESSES, *[MOST_COUNTED + 1] * 4)
LINK_FEATURES = (NUM_LIKENESSES, 2, len(SENTENCE_DISTANCES) + 1)


class Links(NamedTuple):
    """The earlier mentions that each of some mentions may refer back to."""

    mentions: np.ndarray  # [rows]
    antecedents: np.ndarray  # [rows, most], with -1 for none
    features: np.ndarray  # [rows, most, len(LINK_FEATURES)]


class Instances(NamedTuple):
    """Some ordered pairs of entities, each with its nearest pairs of mentions, which are its instances."""

    pairs: list[tuple[int, int]]
    allowed: np.ndarray  # [pairs, labels]
    rows: np.ndarray  # [pairs, MOST_INSTANCES], each pair's instances, with -1 for none
    entities: np.ndarray  # [instances, 2]
    mentions: np.ndarray  # [instances, 2]
    between: np.ndarray  # [instances, 2], the start and end of the words between the two mentions
    features: np.ndarray  # [instances, 2 + len(INSTANCE_FEATURES)]


class Article:
    """A document's mentions, numbered in order, with their words counted through the whole document."""

    def __init__(self, document: Document) -> None:
        self.mentions = mentions_of(document)
        self.number_of = {mention: number for number, mention in enumerate(self.mentions)}
        self.sentence_of = counted_sentences(self.mentions)
        self.names = [tuple(word.casefold() for word in words_of(mention, document)) for mention in self.mentions]
        first_words = [0, *accumulate(len(sentence.words) for sentence in document.sentences)]
        extents = [(first_words[index] + span.start, first_words[index] + span.end) for index, span in self.mentions]
        self.ranges = np.array(extents, dtype=np.int64).reshape(-1, 2)

    def links(self, first: int, last: int) -> Links:
        """Describes the candidate antecedents of the mentions from `first` up to `last`."""
        last_with_name = {name: number for number, name in enumerate(self.names[:first])}
        width = min(last, MOST_ANTECEDENTS + 1)
        antecedents = np.full((last - first, width), -1)
        features = np.zeros((last - first, width, len(LINK_FEATURES)), dtype=np.int64)
        for row, number in enumerate(range(first, last)):
            name, mention = self.names[number], self.mentions[number]
            candidates = set(range(max(number - MOST_ANTECEDENTS, 0), number)) | {last_with_name.get(name, -1)}
            last_with_name[name] = number
            for column, earlier in enumerate(sorted(candidates - {-1})):
                other = self.mentions[earlier]
                antecedents[row, column] = earlier
                same_type = mention.span.label == other.span.label
                apart = bisect_left(SENTENCE_DISTANCES, self._sentences_apart(number, earlier))
                features[row, column] = likeness(name, self.names[earlier]), same_type, apart
        return Links(np.arange(first, last), antecedents, features)

    def members(self, groups: Sequence[Group]) -> np.ndarray:
        """Returns [2, memberships]: a group, and one of its mentions."""
        memberships = [(index, self.number_of[mention]) for index, group in enumerate(groups) for mention in group]
        return np.array(memberships, dtype=np.int64).reshape(-1, 2).T

    def instances(self, groups: Sequence[Group], pairs: list[tuple[int, int]], schema: Schema) -> Instances:
        types = list(map(type_of, groups))
        places = np.argsort(np.argsort([self.number_of[group[0]] for group in groups]))
        counts = [
            (min(len(group) - 1, MOST_COUNTED), min(place, MOST_COUNTED))
            for group, place in zip(groups, places, strict=True)
        ]
        rows = np.full((len(pairs), MOST_INSTANCES), -1)
        described: list[list[int]] = []
        for row, (head, tail) in enumerate(pairs):
            for column, (first, second) in enumerate(self._nearest(groups[head], groups[tail], schema.max_distance)):
                gap_start = min(self.ranges[first, 1], self.ranges[second, 1])
                gap_end = max(self.ranges[first, 0], self.ranges[second, 0], gap_start)
                distance = bisect_left(DISTANCES, gap_end - gap_start) + NUM_DISTANCE_BUCKETS * (first > second)
                features = [schema.types.index(types[head]), schema.types.index(types[tail]), distance]
                features.append(bisect_left(SENTENCE_DISTANCES, self._sentences_apart(first, second)))
                features += [likeness(self.names[first], self.names[second]), *counts[head], *counts[tail]]
                rows[row, column] = len(described)
                described.append([head, tail, first, second, gap_start, gap_end, *features])
        table = np.array(described, dtype=np.int64).reshape(-1, 8 + len(INSTANCE_FEATURES))
        allowed = np.array([schema.allowed[types[head], types[tail]] for head, tail in pairs], dtype=bool)
        allowed = allowed.reshape(len(pairs), len(schema.labels))
        return Instances(pairs, allowed, rows, table[:, :2], table[:, 2:4], table[:, 4:6], table[:, 6:])

    def _nearest(self, head: Group, tail: Group, max_distance: int) -> list[tuple[int, int]]:
        """Returns the nearest pairs of mentions, those in one sentence first."""
        ranked = []
        fewer, more = sorted((head, tail), key=len)  # so that an entity with many mentions costs no more than another
        for mention in fewer:
            place = bisect_left(more, mention)
            for other in more[max(place - MOST_INSTANCES, 0) : place + MOST_INSTANCES]:
                first, second = map(self.number_of.__getitem__, (mention, other) if fewer is head else (other, mention))
                if (apart := self._sentences_apart(first, second)) <= max_distance:
                    ranked.append((apart, abs(self.ranges[first, 0] - self.ranges[second, 0]), first, second))
        return [(first, second) for _, _, first, second in sorted(ranked)[:MOST_INSTANCES]]

    def _sentences_apart(self, first: int, second: int) -> int:
        return abs(self.sentence_of[self.mentions[first]] - self.sentence_of[self.mentions[second]])


def counted_sentences(mentions: Iterable[Mention]) -> dict[Mention, int]:
    """Numbers each mention's sentence. A very long one counts as several, or all of its entities would be paired."""

    def further_in(mention: Mention) -> int:
        return max(mention.span.start - LONGEST_SENTENCE, 0) // USUAL_SENTENCE

    numbers = {}
    added = 0  # by the sentences before
    in_order = sorted(mentions)
    for before, mention in pairwise(in_order[:1] + in_order):
        if mention.sentence != before.sentence:
            added += further_in(before)
        numbers[mention] = mention.sentence + added + further_in(mention)
    return numbers


def near_pairs(groups: Sequence[Group], max_distance: int) -> Iterator[tuple[int, int]]:
    """Yields once each pair of entities that are mentioned within `max_distance` sentences of each other.

    Their number is linear in the length of the document.
    """
    sentence_of = counted_sentences(chain.from_iterable(groups))
    by_sentence = defaultdict(set)
    for index, group in enumerate(groups):
        for mention in group:
            by_sentence[sentence_of[mention]].add(index)
    sentences = sorted(by_sentence)
    for first, group in enumerate(groups):
        near: set[int] = set()
        for sentence in {sentence_of[mention] for mention in group}:
            window = sentences[
                bisect_left(sentences, sentence - max_distance) : bisect_right(sentences, sentence + max_distance)
            ]
            near.update(*map(by_sentence.__getitem__, window))
        yield from ((first, second) for second in sorted(near) if second > first)


def candidate_pairs(groups: Sequence[Group], schema: Schema) -> Iterator[tuple[int, int]]:
    """Yields the ordered pairs of entities to classify. The two orders of a pair come next to each other."""
    types = list(map(type_of, groups))
    for first, second in near_pairs(groups, schema.max_distance):
        for head, tail in ((first, second), (second, first)):
            if (types[head], types[tail]) in schema.allowed:
                yield head, tail


def facts_within_reach(document: Document, schema: Schema) -> Iterator[Fact]:
    """Yields the facts that would be proposed, once their entities had been found."""
    groups = document.groups or []
    sentence_of = counted_sentences(chain.from_iterable(groups))
    for fact in document.facts or []:
        head, tail = groups[fact.head], groups[fact.tail]
        apart = min(abs(sentence_of[first] - sentence_of[second]) for first, second in product(head, tail))
        is_allowed = fact.head != fact.tail and schema.allows(type_of(head), fact.label, type_of(tail))
        if is_allowed and apart <= schema.max_distance:
            yield fact


def likeness(name: tuple[str, ...], other: tuple[str, ...]) -> int:
    """Says in which of NUM_LIKENESSES ways two names are alike. An encoder is poor at comparing letters."""
    shorter, longer = sorted((name, other), key=len)
    initials = "".join(word[:1] for word in longer if len(word) > 3)
    kinds = [
        name == other,
        longer[-len(shorter) :] == shorter,  # as a surname does
        set(shorter) <= set(longer),
        len(longer) > 1 and "".join(shorter).replace(".", "") in (initials, "".join(word[:1] for word in longer)),
        not set(name).isdisjoint(other),
        name[0][:4] == other[0][:4],  # as Germany and German do
        True,
    ]
    return kinds.index(True)
