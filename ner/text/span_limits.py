"""Which spans a tagger can predict together, and so which gold spans are out of its reach."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from ner.schema import Range
from ner.text.document import Document, Sentence, Span, in_characters, is_flat

MUCH_OVERLAP = 0.02  # the share of nested gold from which the span head is suggested


@dataclass(frozen=True)
class SpanLimits:
    """The default is a flat tagger's. No tagger predicts two spans that cross."""

    nested: bool = False  # an entity may lie inside another
    multi_type: bool = False  # the same words may be entities of two types
    max_width: Annotated[int | None, Range(1)] = None  # in words

    def clashes(self, start: Any, end: Any, other: Span) -> Any:
        """Tells whether a span is ruled out once `other` is taken. `start` and `end` may be numbers or arrays."""
        overlaps = (start < other.end) & (other.start < end)
        is_same = (start == other.start) & (end == other.end)
        nests = ((start - other.start) * (end - other.end) <= 0) ^ is_same
        may_overlap = (is_same & self.multi_type) | (nests & self.nested)
        return overlaps ^ may_overlap

    def choose(self, best_first: Iterable[Span]) -> list[Span]:
        """Takes each span in turn, unless it is too wide or clashes with one that was taken. The result is sorted."""
        taken = []
        taken_at: dict[int, list[Span]] = defaultdict(list)  # by word, so the cost is linear in a sentence's length
        for span in best_first:
            words = range(span.start, span.end)
            if self.max_width and len(words) > self.max_width:
                continue
            if not any(self.clashes(span.start, span.end, other) for word in words for other in taken_at[word]):
                taken.append(span)
                for word in words:
                    taken_at[word].append(span)
        return sorted(taken)

    def reachable(self, spans: list[Span]) -> list[Span]:
        """Returns what a perfect tagger finds of these gold spans. Where two clash the longer wins, then the first."""
        if self.max_width is None and is_flat(spans):
            return spans
        return self.choose(sorted(set(spans), key=lambda span: (span.start - span.end, span)))

    def joined(self, other: "SpanLimits") -> "SpanLimits":
        """Returns the narrowest limits that include both. A width that is not set counts as 1."""
        max_width = max(self.max_width or 1, other.max_width or 1)
        return SpanLimits(self.nested or other.nested, self.multi_type or other.multi_type, max_width)


FLAT = SpanLimits()
WIDEST = SpanLimits(nested=True, multi_type=True)


def limits_of(sentences: Iterable[list[Span]]) -> SpanLimits:
    """Returns the narrowest limits that include the spans of each sentence."""
    nested = multi_type = False
    max_width = 1
    for spans in sentences:
        max_width = max([max_width, *(span.end - span.start for span in spans)])
        if not is_flat(spans):
            extents = sorted({Span(span.start, span.end, "") for span in spans})
            multi_type |= len(extents) < len(set(spans))
            nested |= len(WIDEST.reachable(extents)) > len(FLAT.reachable(extents))
    return SpanLimits(nested, multi_type, max_width)


def count_unreachable(document: Document, limits: SpanLimits = FLAT) -> int:
    """Counts the distinct gold spans that a perfect tagger misses, also by cutting a word or a sentence."""
    sentences = document.sentences
    if document.text is None:
        return sum(len(set(sentence.spans)) - len(limits.reachable(sentence.spans)) for sentence in sentences)
    reachable = {in_characters(span, sentence) for sentence in sentences for span in limits.reachable(sentence.spans)}
    return len(set(document.entities) - reachable)


def count_overlapping(documents: Iterable[Document]) -> int:
    """Counts the gold spans that the span head can reach and a flat tagger cannot."""
    sentences = (sentence for document in documents for sentence in document.sentences)
    return sum(len(WIDEST.reachable(sentence.spans)) - len(FLAT.reachable(sentence.spans)) for sentence in sentences)


def count_beyond_tags(sentences: Iterable[Sentence]) -> int:
    """Counts the spans that one tag for each word cannot hold."""
    return sum(len(set(sentence.spans)) - len(FLAT.reachable(sentence.spans)) for sentence in sentences)
