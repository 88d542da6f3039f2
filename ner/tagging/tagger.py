"""A torch model with its tokenizer and labels, ready to be trained and to tag."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ner.encoder.model import encode_windows
from ner.encoder.pretrained import Pretrained
from ner.hardware import Hardware, to_device
from ner.tagging.decoding.decoder import Decoder
from ner.tagging.examples import Example, cut_long_sentences, make_examples
from ner.tagging.model import TaggingBatch, TaggingModel, collate
from ner.tagging.predictor import Predictions, Predictor, WordRules, by_sentence, in_chunks
from ner.text.document import Document, Sentence
from ner.text.span_limits import SpanLimits, limits_of
from ner.text.units import split_words


class Chunk(NamedTuple):
    """The model's output for some sentences, none of which is empty."""

    sentences: list[Sentence]
    word_vectors: Tensor  # [words, hidden_size], of each word's first subword
    scores: list[np.ndarray]  # for each sentence, [words, the head's width]
    loss_sum: float  # of their gold, if that was asked for
    loss_count: int


class Tagger(Predictor):
    def __init__(self, model: TaggingModel, pretrained: Pretrained, word_rules: WordRules, hardware: Hardware) -> None:
        super().__init__(model.head.labels, model.head.settings, word_rules, pretrained.max_length)
        self.model = model.to(hardware.device)
        self.pretrained = pretrained
        self.hardware = hardware
        self.precision = hardware.precision
        self.hidden_size = model.encoder.config.hidden_size

    @property
    def limits(self) -> SpanLimits:
        return self.model.head.limits

    def decoder(self) -> Decoder:
        return self.model.head.decoder()

    def prepare_head(self, documents: Sequence[Document]) -> None:
        """Shows the head its training documents, and lets it predict their kinds of span if it is able to."""
        sentences = [sentence for document in self.in_units(documents) for sentence in document.sentences]
        self.model.head.prepare(sentences)
        limits = limits_of(sentence.spans for sentence in sentences)
        # The head's memory grows with the width. No window holds both ends of a wider span, so little is lost.
        self.model.head.widen_limits(replace(limits, max_width=min(limits.max_width or 1, self.pretrained.max_length)))

    def examples(self, documents: Sequence[Document]) -> list[Example]:
        """Returns training examples, which hold every word of the documents once, in order."""
        return self.examples_in_units(self.in_units(documents))

    def examples_in_units(self, documents: Sequence[Document]) -> list[Example]:
        parts = cut_long_sentences(documents, self.pretrained)
        return make_examples(parts, self.types, self.pretrained, self.context, self.settings.subwords == "all")

    def in_units(self, documents: Sequence[Document]) -> list[Document]:
        return [split_words(document, self.word_rules.units) for document in documents]

    def collate(self, examples: Sequence[Example]) -> TaggingBatch:
        return collate(examples, self.hardware.device)

    def run(self, documents: Sequence[Document], with_loss: bool = False) -> Predictions:
        """Tags documents that are in this model's words. `with_loss` also gives the training loss of their gold."""
        sentences = []
        loss_sum = 0.0
        loss_count = 0
        for chunk in self.encode(documents, with_loss):
            sentences += self.label_sentences(chunk)
            loss_sum += chunk.loss_sum
            loss_count += chunk.loss_count
        return Predictions(self.with_predictions(documents, sentences), loss_sum, loss_count)

    def encode(self, documents: Sequence[Document], with_loss: bool = False) -> Iterator[Chunk]:
        """Runs the model a chunk at a time. The encoder takes windows of like length, and the head whole sentences."""
        self.model.eval()
        device = self.hardware.device
        all_subwords = self.settings.subwords == "all"
        for examples in in_chunks(make_examples(documents, self.types, self.pretrained, self.context, all_subwords)):
            windows = [window for example in examples for window in example.windows]
            sentences = [sentence for example in examples for sentence in example.sentences]
            gold = [gold for example in examples for gold in example.gold]
            with self.hardware.inference():
                hidden = encode_windows(self.model.encoder, windows, device)
                scores = self.model.scores(hidden, [item.length for item in gold], [item.words for item in sentences])
                loss, count = self.model.head.loss(scores, gold) if with_loss else (0.0, 0)
            if all_subwords:
                starts = np.cumsum([0, *(example.positions for example in examples)])
                rows = [example.word_starts + start for example, start in zip(examples, starts, strict=False)]
                first_subwords = to_device(np.concatenate(rows), device)
                hidden, scores = hidden[first_subwords], scores[first_subwords]
            yield Chunk(sentences, hidden, by_sentence(scores.float().cpu().numpy(), sentences), float(loss), count)

    def label_sentences(self, chunk: Chunk) -> list[Sentence]:
        return self.decode(chunk.sentences, chunk.scores)

    def sentence_scores(self, documents: Sequence[Document]) -> Iterator[np.ndarray]:
        for chunk in self.encode(documents):
            yield from chunk.scores
