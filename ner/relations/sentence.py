"""Relations between two mentions in one sentence: how a tagger with the pair head finds, learns and scores them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ner.encoder.files import CheckpointFiles
from ner.encoder.weights import StoredWeights
from ner.messages import counted, note, warn
from ner.relations.extractor import Extractor
from ner.relations.model import JointExample, PairHead, collate_joint
from ner.relations.pairs import PAIRS_AT_ONCE, Combination, Pair, Pairs, Schema, collate_pairs, in_parts
from ner.runs.folder import Report
from ner.runs.run import Run
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import Passage, pair_up, pooled
from ner.scoring.relations import relations_as_spans, undirected
from ner.scoring.scores import strict_scores
from ner.tagging.evaluate import Evaluation, full_report
from ner.tagging.tagger import Chunk
from ner.text.document import Document, Relation, Sentence, Span, in_buffers
from ner.training.batches import Batches
from ner.training.distributed import World

WORDS_AT_ONCE = 2048  # about the most that one pass through the head pools


class Candidates(NamedTuple):
    """Some pairs of one sentence."""

    sentence: int
    spans: list[Span]
    pairs: list[Pair]
    described: Pairs  # with its ranges counted through all the sentences


class RelationExtractor(Extractor):
    head: PairHead
    learns = "relations within sentences"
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

    @staticmethod
    def combinations_in(documents: Sequence[Document]) -> set[Combination]:
        sentences = (sentence for document in documents for sentence in document.sentences)
        return {(head.label, label, tail.label) for sentence in sentences for head, tail, label in sentence.relations}

    def batches(self, run: Run, documents: list[Document]) -> Batches:
        settings = run.config.relations
        schema = self.schema
        self._keep_pair_head(run.open_encoder())
        pairs_in = partial(schema.training_pairs, negatives=settings.negatives, seed=run.config.seed)
        tagging = self.examples_in_units(documents)
        examples = [JointExample(example, list(map(pairs_in, example.sentences))) for example in tagging]

        note(f"relations: {', '.join(schema.labels)}, in {counted(len(schema.combinations), 'combination')} of types")
        sentences = (sentence for example in tagging for sentence in example.sentences)
        taught = sum(schema.reaches(relation) for sentence in sentences for relation in sentence.relations)
        if untaught := sum(len(document.all_relations) for document in documents) - taught:
            warn(f"not teaching {counted(untaught, 'relation')} across sentences or windows, or past relations.reach")
        return run.batches(examples, partial(collate_joint, device=run.hardware.device))

    def _keep_pair_head(self, files: CheckpointFiles) -> None:
        """Goes on from the pair head of the starting checkpoint, if it has one for the same types and relations."""
        if not (stored := files.ner_json.get("relations")):
            return
        old = Schema(stored["combinations"], symmetric=(), max_distance=0)
        if old.types == self.schema.types and old.labels == self.schema.labels:
            StoredWeights(files, self.model.encoder.family).load_into(self.head, f"{self.head_name}.")
            note(f"relations: going on from the pair head of {files.name}")
        else:
            warn(f"{files.name} has other relations or types, so the pair head starts afresh")

    def passages(self, evaluations: Sequence[Evaluation], thresholds: Sequence[float]) -> dict[float, list[Passage]]:
        return {value: pooled([_above(evaluation, value) for evaluation in evaluations]) for value in thresholds}

    def report(self, world: World, evaluation: Evaluation, training: TrainingText | None) -> Report:
        """Returns a tagger's report, plus the relations' scores given gold entities and how many are out of reach."""
        report = full_report(evaluation, training)
        if "relations" not in report:
            return report
        gold = list(map(self.word_rules.apply, evaluation.corpus.documents))
        given_gold = _paired(evaluation, world.map(self.link_gold, gold))
        proposed = _paired(evaluation, list(map(self.within_reach, gold)))
        report["relations"]["gold_entities"] = strict_scores(given_gold)
        report["relations"]["unreachable"] = sum(len(set(item.gold) - set(item.predicted)) for item in proposed)
        return report


def _above(evaluation: Evaluation, threshold: float) -> list[Passage]:
    """Returns an evaluation's passages with only the predicted relations that pass a higher threshold."""

    def filtered(sentence: Sentence) -> Sentence:
        scored = zip(sentence.relations, sentence.relation_confidences or [], strict=True)
        return replace(sentence, relations=[relation for relation, confidence in scored if confidence >= threshold])

    predicted = [document.with_sentences(list(map(filtered, document.sentences))) for document in evaluation.predicted]
    return _paired(evaluation, predicted)


def _paired(evaluation: Evaluation, predicted: list[Document]) -> list[Passage]:
    """Pairs an evaluation's gold relations with those of these documents."""
    paired = pair_up(evaluation.corpus.documents, predicted, evaluation.corpus.source)
    return relations_as_spans(undirected(paired, evaluation.symmetric))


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
