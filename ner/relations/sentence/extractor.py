"""A tagger and the pair head on one encoder: from sentences to their entities and relations, with confidences."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ner.relations.extractor import Extractor
from ner.relations.model import PairHead
from ner.relations.pairs import PAIRS_AT_ONCE, Pair, Pairs, collate_pairs, in_parts
from ner.tagging.tagger import Chunk
from ner.text.document import Document, Relation, Sentence, Span, in_buffers

WORDS_AT_ONCE = 2048  # about the most that one pass through the head pools


class Candidates(NamedTuple):
    """Some pairs of one sentence."""

    sentence: int
    spans: list[Span]
    pairs: list[Pair]
    described: Pairs  # with its ranges counted through all the sentences


class RelationExtractor(Extractor):
    head: PairHead
    head_class = PairHead
    key = "relations"
    distance_key = "reach"
    head_name = "pairs"

    def label_sentences(self, chunk: Chunk) -> list[Sentence]:
        return self._link(super().label_sentences(chunk), chunk.word_vectors)

    def link_gold(self, documents: Sequence[Document]) -> list[Document]:
        sentences = []
        for buffer in in_buffers(documents):
            for chunk in self.encode(buffer):
                sentences += self._link(chunk.sentences, chunk.word_vectors)
        return self.with_predictions(documents, sentences)

    def _link(self, sentences: Sequence[Sentence], words: Tensor) -> list[Sentence]:
        """Returns the sentences with predicted relations. `words` is [all their words, hidden_size], on the device."""
        self.head.eval()
        found: list[dict[Relation, float]] = [{} for _ in sentences]
        for batch in _in_batches(self._candidates(sentences)):
            for candidates, probabilities in zip(batch, self._probabilities(batch, words), strict=True):
                found[candidates.sentence].update(self._relations(candidates, probabilities))
        linked = []
        for sentence, confidences in zip(sentences, found, strict=True):
            relations = sorted(confidences)
            in_order = [confidences[relation] for relation in relations]
            linked.append(replace(sentence, relations=relations, relation_confidences=in_order))
        return linked

    def _candidates(self, sentences: Sequence[Sentence]) -> Iterator[Candidates]:
        first_word = 0
        for index, sentence in enumerate(sentences):
            spans = sorted(set(sentence.spans))
            for pairs in in_parts(self.schema.candidates(spans)):
                described = self.schema.describe(spans, pairs)
                yield Candidates(index, spans, pairs, described._replace(ranges=described.ranges + first_word))
            first_word += len(sentence.words)

    def _probabilities(self, batch: list[Candidates], words: Tensor) -> list[np.ndarray]:
        """Returns [pairs, labels] for each member of a batch. Only the words that its pairs cover are pooled."""
        parts = [candidates.described for candidates in batch]
        first = min(int(part.ranges.min()) for part in parts)
        last = max(int(part.ranges.max()) for part in parts)
        pairs = collate_pairs(parts, [-first] * len(parts), last - first, self.hardware.device)
        with self.hardware.inference():
            probabilities = self.head(words[first:last], pairs).sigmoid().cpu().numpy()
        return np.split(probabilities, np.cumsum([len(part.ranges) for part in parts])[:-1])

    def _relations(self, candidates: Candidates, probabilities: np.ndarray) -> Iterator[tuple[Relation, float]]:
        """Yields the relations that pass the threshold. A symmetric one gets the mean of its two directions."""
        symmetric = self.symmetric
        row_of = {pair: row for row, pair in enumerate(candidates.pairs)}
        for row, column in np.argwhere(candidates.described.allowed).tolist():
            head, tail = candidates.pairs[row]
            label = self.schema.labels[column]
            confidence = float(probabilities[row, column])
            if label in symmetric:
                confidence = (confidence + float(probabilities[row_of[tail, head], column])) / 2
            if confidence >= self.threshold:
                yield Relation(candidates.spans[head], candidates.spans[tail], label).undirected(symmetric), confidence

    def within_reach(self, document: Document) -> Document:
        """Returns a gold document with only the relations that would be proposed after a perfect tagger."""
        sentences = []
        for sentence in document.sentences:
            found = set(self.limits.reachable(sentence.spans))
            between_found = [relation for relation in sentence.relations if {relation.head, relation.tail} <= found]
            sentences.append(replace(sentence, relations=list(filter(self.schema.reaches, between_found))))
        return replace(document.with_sentences(sentences), linked=True)


def _in_batches(all_candidates: Iterable[Candidates]) -> Iterator[list[Candidates]]:
    """Gathers the pairs of many sentences, so that the host waits for the device once for them all."""
    batch: list[Candidates] = []
    num_pairs = 0
    for candidates in all_candidates:
        num_words = candidates.described.ranges.max() - batch[0].described.ranges.min() if batch else 0
        if batch and (num_pairs + len(candidates.pairs) > PAIRS_AT_ONCE or num_words > WORDS_AT_ONCE):
            yield batch
            batch = []
            num_pairs = 0
        batch.append(candidates)
        num_pairs += len(candidates.pairs)
    if batch:
        yield batch
