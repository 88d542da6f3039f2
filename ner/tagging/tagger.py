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
from ner.tagging.examples import Example, Gold, cut_long_sentences, make_examples
from ner.tagging.model import TaggingBatch, TaggingModel, collate
from ner.tagging.predictor import Predictions, Predictor, WordRules, by_sentence, in_chunks
from ner.text.document import Document, Sentence
from ner.text.span_limits import SpanLimits, limits_of
from ner.text.units import split_words


class EncodedChunk(NamedTuple):
    sentences: list[Sentence]  # none is empty
    word_vectors: Tensor  # [words, hidden_size], each word's first subword
    gold: list[Gold]
    hidden: Tensor  # [positions, hidden_size], in the units of `gold`


class Tagger(Predictor):
    def __init__(self, model: TaggingModel, pretrained: Pretrained, word_rules: WordRules, hardware: Hardware) -> None:
        super().__init__(model.head.labels, model.head.settings, word_rules, pretrained.max_length)
        self.model = model.to(hardware.device)
        self.pretrained = pretrained
        self.hardware = hardware
        self.hidden_size = model.encoder.config.hidden_size

    @property
    def limits(self) -> SpanLimits:
        return self.model.head.limits

    def decoder(self) -> Decoder:
        return self.model.head.decoder()

    def widen_limits(self, documents: Sequence[Document]) -> None:
        """Lets the head predict whatever kinds of span these training documents have, if it is able to."""
        sentences = (sentence for document in self.in_units(documents) for sentence in document.sentences)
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
        for chunk in self.encode(documents, all_subwords=with_loss and self.settings.subwords == "all"):
            sentences += self.label_sentences(chunk)
            if with_loss:
                loss, count = self.loss_of(chunk)
                loss_sum += loss
                loss_count += count
        return Predictions(self.with_predictions(documents, sentences), loss_sum, loss_count)

    def encode(self, documents: Sequence[Document], all_subwords: bool = False) -> Iterator[EncodedChunk]:
        """Runs the encoder over the documents' sentences, and yields their hidden states a chunk at a time."""
        self.model.eval()
        device = self.hardware.device
        for examples in in_chunks(make_examples(documents, self.types, self.pretrained, self.context, all_subwords)):
            with self.hardware.inference():
                windows = [window for example in examples for window in example.windows]
                hidden = encode_windows(self.model.encoder, windows, device)
            word_vectors = hidden
            if all_subwords:
                starts = np.cumsum([0, *(example.positions for example in examples)])
                rows = [example.word_starts + start for example, start in zip(examples, starts, strict=False)]
                word_vectors = hidden.index_select(0, to_device(np.concatenate(rows), device))
            sentences = [sentence for example in examples for sentence in example.sentences]
            gold = [gold for example in examples for gold in example.gold]
            yield EncodedChunk(sentences, word_vectors, gold, hidden)

    def loss_of(self, chunk: EncodedChunk) -> tuple[float, int]:
        with self.hardware.inference():
            loss, count = self.model.head.loss(self.model.head_transform(chunk.hidden), chunk.gold)
        return float(loss), count

    def head_scores(self, chunk: EncodedChunk) -> list[np.ndarray]:
        """Returns the head's output for each sentence of a chunk, [words, the head's width]."""
        with self.hardware.inference():
            output = self.model.head(self.model.head_transform(chunk.word_vectors))
        return by_sentence(output.float().cpu().numpy(), chunk.sentences)

    def label_sentences(self, chunk: EncodedChunk) -> list[Sentence]:
        return self.decode(chunk.sentences, self.head_scores(chunk))

    def sentence_scores(self, documents: Sequence[Document]) -> Iterator[np.ndarray]:
        for chunk in self.encode(documents):
            yield from self.head_scores(chunk)
