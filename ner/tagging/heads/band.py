"""The span head's targets, and their layout as a band: [first word, type, width - 1]."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ner.text.document import Span
from ner.text.span_limits import SpanLimits


class Targets(NamedTuple):
    """What is known of the spans of one sentence. Those that are known and not listed have a probability of 0."""

    length: int
    probabilities: dict[Span, float]
    types: Collection[str]  # every span is known for these
    certain: Sequence[Span] = ()  # and whatever clashes with one of these is known for all types
    untaught: Sequence[Span] = ()  # except for these


class Band:
    """The targets of a batch, laid out as the logits are. They are spelt out for only one block at a time."""

    def __init__(self, batch: Sequence[Targets], types: list[str], limits: SpanLimits, num_widths: int) -> None:
        lengths = [targets.length for targets in batch]
        sentence_ends = np.repeat(np.cumsum(lengths), lengths)
        self.widths = np.arange(1, num_widths + 1)
        self.room = sentence_ends - np.arange(len(sentence_ends))  # [words], the widest span that may start there
        self.is_annotated = np.repeat([[name in targets.types for name in types] for targets in batch], lengths, axis=0)
        self.is_ruled_out = np.zeros((len(self.room), num_widths), dtype=bool)

        type_index = {name: index for index, name in enumerate(types)}
        cells = []  # each a first word, a type, a width - 1, a probability, and whether that is taught
        offset = 0
        for targets in batch:
            listed = [(span, probability, True) for span, probability in targets.probabilities.items()]
            for span, probability, is_taught in (*listed, *((span, 0.0, False) for span in targets.untaught)):
                if span.end - span.start <= num_widths:
                    cell = (offset + span.start, type_index[span.label], span.end - span.start - 1)
                    cells.append((*cell, min(probability, 1.0), is_taught))
            if not self.is_annotated[offset].all():
                for span in targets.certain:
                    starts = np.arange(max(span.start - num_widths, 0), span.end)
                    self.is_ruled_out[offset + starts] |= limits.clashes(
                        starts[:, None], starts[:, None] + self.widths, span
                    )
            offset += targets.length
        self.cells = np.array(cells).reshape(-1, 5)

    def block(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the probabilities and whether each is known, both [words, types, widths], for these first words."""
        fits = self.widths <= self.room[first:last, None]
        is_known = fits[:, None] & (self.is_annotated[first:last, :, None] | self.is_ruled_out[first:last, None])
        probabilities = np.zeros(is_known.shape, dtype=np.float32)
        cells = self.cells[(first <= self.cells[:, 0]) & (self.cells[:, 0] < last)]
        index = tuple((cells[:, :3].astype(int) - (first, 0, 0)).T)
        probabilities[index] = cells[:, 3]
        is_known[index] &= cells[:, 4].astype(bool)
        return probabilities, is_known
