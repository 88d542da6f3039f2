"""Judge whether neighbouring columns of tags are layers of nested entities, as LitBank's and GermEval's are.

In layers, each entity of a later column lies within one of the column before it (GermEval), or each lies around one
(LitBank). Predictions instead repeat the gold or stand apart from it, and fine types cover the same words as coarse.
"""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise

from ner.data.formats.common.evidence import tidy_tags
from ner.text.document import Span
from ner.text.tags import tags_to_spans

LEAST_SHARE_THAT_FITS = 0.9  # of the later columns' entities; real corpora have slips
FEW_ENTITIES = 5  # fewer could fit by chance
COMMONEST_CHUNKS = frozenset({"NP", "VP"})

Cells = list[list[str]]  # of one column, by sentence
Layer = list[list[Span]]  # the spans of one column, by sentence


class Layered(Enum):
    NO = auto()
    PROBABLY = auto()
    SURELY = auto()


def judge_layers(columns: list[Cells]) -> Layered:
    """Say whether neighbouring columns, in the file's order, are layers."""
    layers = list(map(decode_column, columns))
    pairs = list(with_neighbours(layers))
    overlapping = [(span, neighbour) for span, neighbour in pairs if neighbour and neighbour != span]
    same_words = sum(lies_within(span, other) and lies_within(other, span) for span, other in overlapping)
    within = sum(lies_within(span, other) for span, other in overlapping)
    around = sum(lies_within(other, span) for span, other in overlapping)
    fitting = max(within, around)
    if fitting == same_words or fitting < LEAST_SHARE_THAT_FITS * len(pairs):
        return Layered.NO

    first_spans = [span for spans in layers[0] for span in spans]
    first_types = {span.label for span in first_spans}
    later_types = {span.label for span, _ in pairs}
    is_few = len(pairs) < FEW_ENTITIES
    are_fine_types = 2 * same_words > len(first_spans)
    are_chunks = bool(COMMONEST_CHUNKS & (first_types | later_types))
    label_other_things = not is_few and first_types.isdisjoint(later_types)  # such as parts of speech, and names
    if are_fine_types or are_chunks or label_other_things:
        return Layered.NO
    if len(layers) > 2:
        return Layered.SURELY
    if all(neighbour and neighbour.label == span.label for span, neighbour in pairs):
        return Layered.NO  # these could be predictions with wrong boundaries
    return Layered.PROBABLY if is_few else Layered.SURELY


def decode_column(column: Cells) -> Layer:
    tags = tidy_tags({cell for cells in column for cell in cells})
    return [tags_to_spans([tags[cell] or "O" for cell in cells]) for cells in column]


def with_neighbours(layers: list[Layer]) -> Iterator[tuple[Span, Span | None]]:
    """Yield each entity of the later layers, with the first that it overlaps in the layer before."""
    for earlier, later in pairwise(layers):
        for earlier_spans, later_spans in zip(earlier, later, strict=True):
            span_at = {word: span for span in earlier_spans for word in range(span.start, span.end)}
            for span in later_spans:
                yield span, next((span_at[word] for word in range(span.start, span.end) if word in span_at), None)


def lies_within(inner: Span, outer: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end
