"""What every reader returns. Spans are the truth: tags exist only at the edges."""

import gc
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

BUFFER_WORDS = 20_000


class Span(NamedTuple):
    """From `start` up to but not including `end`: in words within a sentence, in characters within a document."""

    start: int
    end: int
    label: str


class Relation(NamedTuple):
    head: Span
    tail: Span
    label: str

    def undirected(self, symmetric: Collection[str]) -> "Relation":
        """A symmetric relation has one spelling, with its ends in the order of the text."""
        return Relation(self.tail, self.head, self.label) if self.label in symmetric and self.tail < self.head else self


@dataclass(slots=True)
class Sentence:
    words: list[str]
    spans: list[Span] = field(default_factory=list)
    offsets: list[tuple[int, int]] | None = None  # of each word in the document's text, if there is one
    confidences: list[float] | None = None  # of each span, if the spans are predicted
    relations: list[Relation] = field(default_factory=list)
    line: int = 0
    lines: Sequence[int] = ()  # of each word, where they differ
    relation_confidences: list[float] | None = None  # of each relation, if they are predicted


@dataclass(slots=True)
class Document:
    """With a `text`, its `entities` and `relations` are the gold, and the sentences' are as near as words can come."""

    sentences: list[Sentence]
    text: str | None = None
    entities: list[Span] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)  # the id, and whatever else the record held
    line: int = 0
    origin: str = ""  # such as "a.csv, row", to which `line` adds the number
    ruined: str | None = None  # why its labels cannot be trusted
    annotated: frozenset[str] | None = None  # the types that were labelled, if others may have gone unmarked
    relations: list[Relation] = field(default_factory=list)  # between `entities`
    linked: bool = False  # whether relations were looked for, even if none was found

    def place(self, line: int = 0) -> str:
        return f"{self.origin or 'line'} {line or self.line}" if line or self.line else self.origin

    @property
    def spans(self) -> list[Span]:
        """Every gold span, in whichever unit the document was labelled."""
        return self.entities if self.text is not None else [span for each in self.sentences for span in each.spans]

    @property
    def all_relations(self) -> list[Relation]:
        """In the same unit as `spans`."""
        return self.relations if self.text is not None else [one for each in self.sentences for one in each.relations]

    @property
    def word_count(self) -> int:
        return sum(len(sentence.words) for sentence in self.sentences)

    def with_sentences(self, sentences: list[Sentence]) -> "Document":
        """The same document, labelled as these sentences are."""
        entities = [in_characters(span, each) for each in sentences if each.offsets for span in each.spans]
        relations = [
            Relation(in_characters(head, each), in_characters(tail, each), label)
            for each in sentences
            if each.offsets
            for head, tail, label in each.relations
        ]
        return replace(self, sentences=sentences, entities=entities, relations=relations, ruined=None)

    def with_text(self) -> "Document":
        """A document that came as words gets a text: the words joined by spaces, a sentence a line."""
        if self.text is not None:
            return self
        sentences, position = [], 0
        for sentence in self.sentences:
            offsets = []
            for word in sentence.words:
                offsets.append((position, position + len(word)))
                position += len(word) + 1
            position += not sentence.words
            sentences.append(replace(sentence, offsets=offsets))
        text = "\n".join(" ".join(sentence.words) for sentence in sentences)
        return replace(self.with_sentences(sentences), text=text, ruined=self.ruined)


def is_linked(documents: Iterable[Document]) -> bool:
    """Whether they say anything of relations, if only that there are none."""
    return any(document.linked or document.all_relations for document in documents)


def in_characters(span: Span, sentence: Sentence) -> Span:
    assert sentence.offsets is not None
    return Span(sentence.offsets[span.start][0], sentence.offsets[span.end - 1][1], span.label)


def is_flat(spans: Iterable[Span]) -> bool:
    """Whether the spans are in order and none overlaps another."""
    position = 0
    for start, end, _ in spans:
        if start < position:
            return False
        position = end
    return True


def without_overlaps(spans: Iterable[Span]) -> list[Span]:
    """What a flat tagger is taught where spans overlap: the longest wins, and among equals the first."""
    taken: set[int] = set()
    kept = []
    for span in sorted(spans, key=lambda span: (span.start - span.end, span)):
        if taken.isdisjoint(range(span.start, span.end)):
            taken.update(range(span.start, span.end))
            kept.append(span)
    return sorted(kept)


def count_unreachable(document: Document) -> int:
    """How many distinct gold spans a perfect flat tagger would still miss: they overlap, or cut a word or sentence."""
    if document.text is None:
        return sum(len(set(each.spans)) - len(without_overlaps(each.spans)) for each in document.sentences)
    reachable = {in_characters(span, each) for each in document.sentences for span in each.spans}
    return len(set(document.entities) - reachable)


def by_sentence(document: Document) -> list[Document]:
    """A document for each sentence. A character span stays whole, with the sentence in which it starts."""
    if len(document.sentences) < 2:
        return [document]
    if document.text is None:
        return [replace(document, sentences=[each], line=each.line or document.line) for each in document.sentences]
    cuts = sentence_starts(document)
    shares = zip(share_out(document.entities, cuts), share_out_relations(document.relations, cuts), strict=True)
    parts = []
    for sentence, start, end, (spans, relations) in zip(
        document.sentences, cuts, [*cuts[1:], len(document.text)], shares, strict=True
    ):
        moved = replace(sentence, offsets=[(first - start, last - start) for first, last in sentence.offsets or []])
        text = document.text[start : max([end, *(start + span.end for span in spans)])]
        parts.append(replace(document, sentences=[moved], text=text, entities=spans, relations=relations))
    return parts


def sentence_starts(document: Document) -> list[int]:
    """Where to cut a text so that the pieces hold all of it."""
    starts = [0]
    for sentence in document.sentences[1:]:
        starts.append(sentence.offsets[0][0] if sentence.offsets else starts[-1])
    return starts


def share_out(spans: Iterable[Span], cuts: list[int]) -> list[list[Span]]:
    """The spans that start in each piece of a text, counted from the start of that piece."""
    pieces: list[list[Span]] = [[] for _ in cuts]
    for start, end, label in spans:
        index = max(bisect_right(cuts, start) - 1, 0)
        pieces[index].append(Span(start - cuts[index], end - cuts[index], label))
    return pieces


def share_out_relations(relations: Iterable[Relation], cuts: list[int]) -> list[list[Relation]]:
    """A relation goes with the piece in which it starts. Its other end may lie beyond that piece."""
    pieces: list[list[Relation]] = [[] for _ in cuts]
    for head, tail, label in relations:
        index = max(bisect_right(cuts, min(head.start, tail.start)) - 1, 0)
        ends = [Span(start - cuts[index], end - cuts[index], name) for start, end, name in (head, tail)]
        pieces[index].append(Relation(ends[0], ends[1], label))
    return pieces


@contextmanager
def collector_paused() -> Iterator[None]:
    """Documents hold no cycles, yet while a corpus is built Python's collector spends a third of the time on them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def in_buffers(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Enough documents at a time to sort into even batches, and few enough to keep memory flat."""
    buffer, words = [], 0
    for document in documents:
        buffer.append(document)
        words += document.word_count + 1
        if words >= BUFFER_WORDS:
            yield buffer
            buffer, words = [], 0
    if buffer:
        yield buffer
