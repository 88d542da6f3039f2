"""Sentences to windows of subwords, and their spans to training targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ner.data.document import Document, Sentence
from ner.data.tags import spans_to_tags
from ner.encoder.batch import to_device
from ner.encoder.subwords import Subwords
from ner.encoder.windows import Window, collate_windows, cut_windows, pack_neighbours
from ner.tasks.tagging.model import TaggingBatch


@dataclass(slots=True)
class Example:
    """A sentence, or with document context a run of neighbouring sentences."""

    windows: list[Window]
    targets: np.ndarray  # a label for each read place

    @property
    def tokens(self) -> int:
        return sum(len(window.ids) for window in self.windows)


def labels_for(documents: Sequence[Document]) -> list[str]:
    types = {span.label for document in documents for sentence in document.sentences for span in sentence.spans}
    return ["O", *(f"{prefix}-{name}" for name in sorted(types) for prefix in "BI")]


def runs_of_sentences(
    documents: Sequence[Document], subwords: Subwords, context: int
) -> Iterator[tuple[list[Sentence], list[list[int]]]]:
    """The sentences that are encoded together, with the subword ids of each of their words."""
    ids = subwords.encode(word for document in documents for sentence in document.sentences for word in sentence.words)
    for document in documents:
        pieces = [[ids[word] for word in sentence.words] for sentence in document.sentences]
        for run in pack_neighbours([sum(map(len, sentence)) for sentence in pieces], context):
            yield document.sentences[run.start : run.stop], [word for index in run for word in pieces[index]]


def subword_tags(tags: list[str], pieces: list[list[int]]) -> list[str]:
    """A tag for every subword. An entity begins only once, so B- becomes I- after a word's first subword."""
    spread = []
    for tag, word in zip(tags, pieces, strict=True):
        spread += [tag] + ["I" + tag[1:] if tag.startswith("B-") else tag] * (len(word) - 1)
    return spread


def make_examples(
    documents: Sequence[Document], labels: list[str], subwords: Subwords, max_length: int, context: int, read_all: bool
) -> list[Example]:
    number = {label: index for index, label in enumerate(labels)}
    examples = []
    for sentences, pieces in runs_of_sentences(documents, subwords, context):
        tags = [tag for sentence in sentences for tag in spans_to_tags(sentence.spans, len(sentence.words))]
        targets = np.array([number[tag] for tag in (subword_tags(tags, pieces) if read_all else tags)], dtype=np.int64)
        if pieces:
            examples.append(Example(cut_windows(pieces, subwords, max_length, read_all), targets))
    return examples


def collate(examples: Sequence[Example], device: torch.device) -> TaggingBatch:
    tokens, read = collate_windows([window for example in examples for window in example.windows], device)
    return TaggingBatch(tokens, read, to_device(np.concatenate([example.targets for example in examples]), device))
