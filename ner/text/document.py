"""The documents that every reader returns. Spans are the truth: tags exist only where files are read and written."""

import gc
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ner.text.visible import MAY_DIFFER, as_seen

BUFFER_WORDS = 20_000
# Characters that show nothing: the controls that are not white space, and Unicode's default ignorable code points.
INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)


class Span(NamedTuple):
    """An entity from `start` up to but not including `end`: in words in a sentence, in characters in a document."""

    start: int
    end: int
    label: str


class Concept(NamedTuple):
    """What an entity stands for in a vocabulary. It has several ids if it is composite, and none if nothing fits."""

    ids: tuple[str, ...]
    name: str | None = None  # the vocabulary's preferred one
    score: float | None = None  # if it is predicted


class Relation(NamedTuple):
    """A labelled link from one entity to another."""

    head: Span
    tail: Span
    label: str

    def undirected(self, symmetric: Collection[str]) -> "Relation":
        """Return the relation with its ends in the order of the text, if its label is one of the `symmetric` ones."""
        if self.label in symmetric and self.tail < self.head:
            return Relation(self.tail, self.head, self.label)
        return self


class Mention(NamedTuple):
    """A span of words, with the place of its sentence in the document."""

    sentence: int
    span: Span


Group = tuple[Mention, ...]  # the mentions of one entity, in order


class Fact(NamedTuple):
    """A labelled link between two entities, which are places in a document's `groups`."""

    head: int
    tail: int
    label: str

    def undirected(self, symmetric: Collection[str]) -> "Fact":
        return Fact(self.tail, self.head, self.label) if self.label in symmetric and self.tail < self.head else self


class Support(NamedTuple):
    """How sure a model is of a fact, and the two mentions that speak most for it."""

    confidence: float
    head: Mention
    tail: Mention


@dataclass(slots=True)
class Sentence:
    """A list of words, with spans that count those words. Gold spans are sorted, and may nest or overlap."""

    words: list[str]
    spans: list[Span] = field(default_factory=list)
    offsets: list[tuple[int, int]] | None = None  # of each word in the document's text, if there is one
    confidences: list[float] | None = None  # of each span, if the spans are predicted
    relations: list[Relation] = field(default_factory=list)
    line: int = 0
    lines: Sequence[int] = ()  # of each word, where they differ
    relation_confidences: list[float] | None = None  # of each relation, if they are predicted
    concepts: dict[Span, Concept] | None = None  # of the spans that have been linked


@dataclass(slots=True)
class Document:
    """A list of sentences, and the raw text that they were split from, if there was one.

    With a `text`, the gold is `entities` and `relations`, which count characters. The sentences' spans are then as near
    to them as whole words can come. Without a `text`, the sentences' spans are the gold.
    """

    sentences: list[Sentence]
    text: str | None = None
    entities: list[Span] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)  # the id, and whatever else the record held
    line: int = 0
    origin: str = ""  # such as "a.csv, row", to which `line` adds the number
    ruined: str | None = None  # why its labels cannot be trusted
    annotated: frozenset[str] | None = None  # the types that were labelled, if others may have gone unmarked
    relations: list[Relation] = field(default_factory=list)  # between `entities`
    noisy: bool = False  # whether its source's labels are often wrong
    linked: bool = False  # whether relations were looked for, even if none was found
    groups: list[Group] | None = None  # if it is known which mentions are the same entity
    facts: list[Fact] | None = None
    supports: list[Support] | None = None  # of each fact, if the facts are predicted
    row: dict[str, Any] | None = None  # of an unlabelled table, as it was read, for a table to be written
    concepts: dict[Span, Concept] | None = None  # of the `entities` that have been linked

    def place(self, line: int = 0) -> str:
        """Name the file and line of the document, or of another `line` in it, for a message."""
        line = line or self.line
        return f"{self.origin or 'line'} {line}" if line else self.origin

    @property
    def spans(self) -> list[Span]:
        """List every gold span, in the unit in which the document was labelled."""
        if self.text is not None:
            return self.entities
        return [span for sentence in self.sentences for span in sentence.spans]

    @property
    def all_relations(self) -> list[Relation]:
        """List every gold relation, in the same unit as `spans`."""
        if self.text is not None:
            return self.relations
        return [relation for sentence in self.sentences for relation in sentence.relations]

    @property
    def word_count(self) -> int:
        return sum(len(sentence.words) for sentence in self.sentences)

    def with_sentences(self, sentences: list[Sentence]) -> "Document":
        """Return a copy that has these sentences, and takes its entities, concepts and relations from them."""
        entities = []
        relations = []
        concepts: dict[Span, Concept] = {}
        for sentence in sentences:
            if sentence.offsets:
                entities += [in_characters(span, sentence) for span in sentence.spans]
                if sentence.concepts:
                    linked = filter(sentence.concepts.__contains__, sentence.spans)
                    concepts |= {in_characters(span, sentence): sentence.concepts[span] for span in linked}
                for head, tail, label in sentence.relations:
                    relations.append(Relation(in_characters(head, sentence), in_characters(tail, sentence), label))
        present = {Mention(index, span) for index, item in enumerate(sentences) for span in item.spans if self.groups}
        copy = replace(self, sentences=sentences, entities=entities, relations=relations, ruined=None)
        copy.concepts = concepts or None
        copy.move_mentions(lambda mention: mention if mention in present else None)
        return copy

    def move_mentions(self, move: Callable[[Mention], Mention | None]) -> None:
        """Replace each mention in the groups. One that becomes None goes, and a fact goes with its last mention."""
        if self.groups is None:
            return
        moved = [tuple(filter(None, map(move, group))) for group in self.groups]
        places = {old: new for new, old in enumerate(index for index, group in enumerate(moved) if group)}
        self.groups = list(filter(None, moved))
        if self.facts is None:
            return
        kept = [index for index, fact in enumerate(self.facts) if fact.head in places and fact.tail in places]
        self.facts = [
            Fact(places[head], places[tail], label) for head, tail, label in (self.facts[index] for index in kept)
        ]
        if self.supports is not None:
            supports = zip((self.supports[index] for index in kept), self.facts, strict=True)
            self.supports = [
                Support(confidence, move(head) or self.groups[fact.head][0], move(tail) or self.groups[fact.tail][0])
                for (confidence, head, tail), fact in supports
            ]

    def with_text(self) -> "Document":
        """Give a text to a document that came as words: the words joined by spaces, with a sentence on each line."""
        if self.text is not None:
            return self
        sentences = []
        position = 0
        for sentence in self.sentences:
            offsets = []
            for word in sentence.words:
                offsets.append((position, position + len(word)))
                position += len(word) + 1
            if not sentence.words:
                position += 1  # an empty sentence still has its line break
            sentences.append(replace(sentence, offsets=offsets))
        text = "\n".join(" ".join(sentence.words) for sentence in sentences)
        return replace(self.with_sentences(sentences), text=text, ruined=self.ruined)


def sentence_key(words: Iterable[str]) -> str:
    """Return a key that is equal for "the same sentence", wherever sentences are compared.

    It ignores letter case, Unicode form, white space and invisible characters, and so also how the text was split.
    Each word counts as it is seen, so `&amp;` is `&`. Runs store digests of these keys.
    """
    words = list(words)
    if MAY_DIFFER.search("".join(words)):
        words = [word if word.isascii() and word.isalnum() else as_seen(word).text for word in words]
    visible = INVISIBLE.sub("", "".join("".join(words).split()))
    return unicodedata.normalize("NFC", visible.casefold())


def is_linked(documents: Iterable[Document]) -> bool:
    """Say whether the documents are annotated for relations, even if they have none."""
    return any(document.linked or document.all_relations for document in documents)


def in_characters(span: Span, sentence: Sentence) -> Span:
    """Convert a span of a sentence's words to a span of its document's characters."""
    assert sentence.offsets is not None
    return Span(sentence.offsets[span.start][0], sentence.offsets[span.end - 1][1], span.label)


def is_flat(spans: Iterable[Span]) -> bool:
    """Say whether the spans are in order and none overlaps another."""
    position = 0
    for start, end, _ in spans:
        if start < position:
            return False
        position = end
    return True


def without_overlaps(spans: Iterable[Span]) -> list[Span]:
    """Choose the spans that a flat tagger is taught: where they overlap the longest wins, and then the first."""
    taken: set[int] = set()
    kept = []
    for span in sorted(spans, key=lambda span: (span.start - span.end, span)):
        if taken.isdisjoint(range(span.start, span.end)):
            taken.update(range(span.start, span.end))
            kept.append(span)
    return sorted(kept)


def by_sentence(document: Document) -> list[Document]:
    """Make a document of each sentence. A character span stays whole, with the sentence in which it starts."""
    if len(document.sentences) < 2:
        return [document]
    if document.text is None:
        return [_sentence_alone(document, index) for index in range(len(document.sentences))]
    starts = sentence_starts(document)
    ends = [*starts[1:], len(document.text)]
    entities = share_out(document.entities, starts)
    relations = share_out_relations(document.relations, starts)
    parts = []
    for index, sentence in enumerate(document.sentences):
        start = starts[index]
        end = max([ends[index], *(start + span.end for span in entities[index])])
        moved = replace(sentence, offsets=[(first - start, last - start) for first, last in sentence.offsets or []])
        text = document.text[start:end]
        linked = {span: (document.concepts or {}).get(counted_from(-start, span)) for span in entities[index]}
        parts.append(
            replace(
                _sentence_alone(document, index),
                sentences=[moved],
                text=text,
                entities=entities[index],
                concepts={span: concept for span, concept in linked.items() if concept} or None,
                relations=relations[index],
                line=document.line,
            )
        )
    return parts


def _sentence_alone(document: Document, index: int) -> Document:
    sentence = document.sentences[index]
    alone = replace(document, sentences=[sentence], line=sentence.line or document.line)
    alone.move_mentions(lambda mention: Mention(0, mention.span) if mention.sentence == index else None)
    return alone


def sentence_starts(document: Document) -> list[int]:
    """Find where to cut a text into its sentences so that the pieces hold all of it."""
    starts = [0]
    for sentence in document.sentences[1:]:
        starts.append(sentence.offsets[0][0] if sentence.offsets else starts[-1])
    return starts


def share_out(spans: Iterable[Span], cuts: list[int]) -> list[list[Span]]:
    """List the spans that start in each piece of a text, counted from the start of that piece."""
    pieces: list[list[Span]] = [[] for _ in cuts]
    for span in spans:
        index = max(bisect_right(cuts, span.start) - 1, 0)
        pieces[index].append(counted_from(cuts[index], span))
    return pieces


def share_out_relations(relations: Iterable[Relation], cuts: list[int]) -> list[list[Relation]]:
    """List the relations that start in each piece of a text. The later end may lie beyond that piece."""
    pieces: list[list[Relation]] = [[] for _ in cuts]
    for head, tail, label in relations:
        index = max(bisect_right(cuts, min(head.start, tail.start)) - 1, 0)
        pieces[index].append(Relation(counted_from(cuts[index], head), counted_from(cuts[index], tail), label))
    return pieces


def counted_from(origin: int, span: Span) -> Span:
    """Shift a span so that position `origin` becomes 0."""
    return Span(span.start - origin, span.end - origin, span.label)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would spend a third of the reading time on documents that hold no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def in_buffers(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Yield enough documents at a time to sort into even batches, and few enough to keep memory flat."""
    buffer = []
    words = 0
    for document in documents:
        buffer.append(document)
        words += document.word_count + 1
        if words >= BUFFER_WORDS:
            yield buffer
            buffer = []
            words = 0
    if buffer:
        yield buffer
