"""Facts across a document: how a tagger with the heads for groups and facts finds, learns and scores them."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ner.encoder.files import CheckpointFiles
from ner.messages import counted, note, warn
from ner.relations.document.features import Article, Instances, candidate_pairs, facts_within_reach, near_pairs
from ner.relations.document.model import ArticleExample, FactHead, collate_articles
from ner.relations.document.scores import as_passages, score_facts, scores_by_document, strict_facts
from ner.relations.extractor import Extractor
from ner.relations.pairs import Combination, in_parts
from ner.runs.folder import Report
from ner.runs.run import Run
from ner.runs.task import LoadOptions
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import Passage
from ner.scoring.predictions import without_unscored_types
from ner.storage import check_format
from ner.tagging.evaluate import Evaluation, full_report
from ner.tagging.predictor import Predictions
from ner.text.document import Document, Fact, Group, Support, in_buffers
from ner.text.groups import type_of, with_facts
from ner.training.batches import Batches
from ner.training.distributed import World

FORMAT = 1  # of the key "facts" in ner.json
MENTIONS_AT_ONCE = 128
MOST_NEGATIVES = 2000  # of an article's unrelated pairs, which bounds the memory of a step


class FactExtractor(Extractor):
    finds_facts = True
    head: FactHead
    learns = "facts or relations"
    head_class = FactHead
    key = "facts"
    distance_key = "sentences_apart"
    head_name = "facts"
    score_passages = staticmethod(scores_by_document)

    def stored_settings(self) -> dict[str, Any]:
        return {"format": FORMAT} | super().stored_settings()

    @classmethod
    def load(cls, files: CheckpointFiles, options: LoadOptions) -> Self:
        if isinstance(stored := files.ner_json[cls.key], dict):
            check_format(stored, FORMAT, f"{files.name}/ner.json")
        return super().load(files, options)

    def annotate(self, documents: Iterable[Document], min_confidence: float = 0.0) -> Iterator[Document]:
        """Yields the documents with their facts, and then counts the pairs of entities that were too far apart."""
        too_far = 0
        for document in super().annotate(documents, min_confidence):
            groups = document.groups or []
            too_far += math.comb(len(groups), 2) - sum(1 for _ in near_pairs(groups, self.schema.max_distance))
            yield document
        if too_far:
            limit = counted(self.schema.max_distance, "sentence")
            note(f"left out {counted(too_far, 'pair')} of entities that are more than {limit} apart")

    def run(self, documents: Sequence[Document], with_loss: bool = False) -> Predictions:
        chunks = list(self.encode(documents, with_loss))
        sentences = [sentence for chunk in chunks for sentence in self.label_sentences(chunk)]
        tagged = [replace(document, linked=False) for document in self.with_predictions(documents, sentences)]
        linked = list(self._with_facts(tagged, [chunk.word_vectors for chunk in chunks]))
        return Predictions(linked, sum(chunk.loss_sum for chunk in chunks), sum(chunk.loss_count for chunk in chunks))

    def link_gold(self, documents: Sequence[Document]) -> list[Document]:
        linked: list[Document] = []
        for buffer in in_buffers(documents):
            linked += self._with_facts(buffer, [chunk.word_vectors for chunk in self.encode(buffer)])
        return linked

    def _with_facts(self, documents: Sequence[Document], vectors: list[Tensor]) -> Iterator[Document]:
        """Finds each document's facts, and first its groups if it has none."""
        self.head.eval()
        all_words = torch.cat(vectors) if vectors else torch.zeros(0, self.hidden_size, device=self.hardware.device)
        for document, words in zip(documents, all_words.split([item.word_count for item in documents]), strict=True):
            article = Article(document)
            found: dict[Fact, Support] = {}
            with self.hardware.inference():
                mentions = self.head.mention_vectors(words, article.ranges)
                groups = self._groups(article, mentions) if document.groups is None else document.groups
                entities = self.head.entity_vectors(mentions, article.members(groups), len(groups))
                context = self.head.context(words)
                for pairs in in_parts(candidate_pairs(groups, self.schema)):
                    instances = article.instances(groups, pairs, self.schema)
                    margins = self.head.instance_logits(context, mentions, entities, instances)
                    found.update(self._facts(article, instances, margins.sigmoid().cpu().numpy()))
            facts = sorted(found)
            yield replace(document, groups=groups, facts=facts, supports=[found[fact] for fact in facts])

    def _groups(self, article: Article, mentions: Tensor) -> list[Group]:
        """Puts each mention into the group of its likeliest antecedent, or into a new one."""
        groups: list[list[int]] = []
        group_of: list[int] = []
        for first in range(0, len(mentions), MENTIONS_AT_ONCE):
            links = article.links(first, min(first + MENTIONS_AT_ONCE, len(mentions)))
            for row, choice in enumerate(self.head.link_logits(mentions, links).argmax(dim=1).tolist()):
                group_of.append(group_of[links.antecedents[row, choice - 1]] if choice else len(groups))
                if not choice:
                    groups.append([])
                groups[group_of[-1]].append(first + row)
        return [tuple(article.mentions[number] for number in group) for group in groups]

    def _facts(
        self, article: Article, instances: Instances, probabilities: np.ndarray
    ) -> Iterator[tuple[Fact, Support]]:
        """Yields the facts that pass the threshold, each with the pair of mentions that speaks most for it."""
        confidences = probabilities.max(axis=1)
        row_of = {pair: row for row, pair in enumerate(instances.pairs)}
        for column in (self.schema.labels.index(label) for label in self.symmetric):
            reverse = [row_of.get((tail, head), row) for row, (head, tail) in enumerate(instances.pairs)]
            confidences[:, column] = (confidences[:, column] + confidences[reverse, column]) / 2
        for row, column in np.argwhere((confidences >= self.threshold) & instances.allowed).tolist():
            fact = Fact(*instances.pairs[row], self.schema.labels[column])
            if fact == fact.undirected(self.symmetric):
                head, tail = instances.mentions[instances.rows[row, probabilities[row, :, column].argmax()]]
                yield fact, Support(float(confidences[row, column]), article.mentions[head], article.mentions[tail])

    @staticmethod
    def combinations_in(documents: Sequence[Document]) -> set[Combination]:
        found: set[Combination] = set()
        for document in map(with_facts, documents):
            types = list(map(type_of, document.groups or []))
            found.update((types[head], label, types[tail]) for head, tail, label in document.facts or [])
        return found

    def batches(self, run: Run, documents: list[Document]) -> Batches:
        documents = [with_facts(document) for document in documents if document.word_count]
        facts = counted(sum(len(document.facts or []) for document in documents), "fact")
        note(f"{facts} of {counted(len(self.schema.labels), 'relation')}, in {counted(len(documents), 'article')}")
        if untaught := self._count_unreachable(documents):
            warn(f"not teaching {counted(untaught, 'fact')} past relations.sentences_apart, or within one entity")
        examples = [self._example(document, run.config.seed) for document in documents]
        return run.batches(examples, partial(collate_articles, device=run.hardware.device))

    def _example(self, document: Document, seed: int) -> ArticleExample:
        """Describes a document's gold: every pair of entities with a fact, and a seeded sample of the others."""
        schema = self.schema
        article = Article(document)
        groups = document.groups or []
        members = article.members(groups)
        links = article.links(0, len(article.mentions))
        group_of = np.zeros(len(article.mentions), dtype=np.int64)
        group_of[members[1]] = members[0]
        is_earlier_mention = (links.antecedents >= 0) & (group_of[links.antecedents] == group_of[:, None])
        is_antecedent = np.column_stack([~is_earlier_mention.any(axis=1), is_earlier_mention])

        facts = set(facts_within_reach(document, schema))
        facts |= {Fact(tail, head, label) for head, tail, label in facts if label in schema.symmetric}
        related = {(head, tail) for head, tail, _ in facts}
        unrelated = [pair for pair in candidate_pairs(groups, schema) if pair not in related]
        pairs = [*sorted(related), *random.Random(seed).sample(unrelated, min(MOST_NEGATIVES, len(unrelated)))]
        row_of = {pair: row for row, pair in enumerate(pairs)}
        is_fact = np.zeros((len(pairs), len(schema.labels)), dtype=bool)
        for head, tail, label in facts:
            is_fact[row_of[head, tail], schema.labels.index(label)] = True
        instances = article.instances(groups, pairs, schema)
        tagging = self.examples_in_units([document])
        return ArticleExample(tagging, article.ranges, members, len(groups), links, is_antecedent, instances, is_fact)

    def _count_unreachable(self, documents: Sequence[Document]) -> int:
        reachable = sum(1 for document in documents for _ in facts_within_reach(document, self.schema))
        return sum(len(document.facts or []) for document in documents) - reachable

    def passages(self, evaluations: Sequence[Evaluation], thresholds: Sequence[float]) -> dict[float, list[Passage]]:
        keyed = partial(strict_facts, symmetric=self.symmetric)
        gold = [keyed(document) for evaluation in evaluations for document in self._gold(evaluation)]
        predicted = [document for evaluation in evaluations for document in _predicted(evaluation)]
        return {value: as_passages(gold, (keyed(_above(item, value)) for item in predicted)) for value in thresholds}

    def report(self, world: World, evaluation: Evaluation, training: TrainingText | None) -> Report:
        """Returns a tagger's report, plus the scores of the facts if the gold has any."""
        report = full_report(evaluation, training)
        gold = self._gold(evaluation)
        if not any(document.facts or document.linked for document in gold):
            return report
        given_gold = world.map(self.link_gold, gold)
        facts = score_facts(gold, _predicted(evaluation), given_gold, training, self.symmetric)
        return {**report, "facts": {**facts, "unreachable": self._count_unreachable(gold)}}

    def _gold(self, evaluation: Evaluation) -> list[Document]:
        return [with_facts(self.word_rules.apply(document)) for document in evaluation.corpus.documents]


def _predicted(evaluation: Evaluation) -> Sequence[Document]:
    """Returns the predictions without the types that the gold's source leaves out."""
    corpus = evaluation.corpus
    pairs = zip(evaluation.predicted, corpus.documents, strict=True)
    return [without_unscored_types(predicted, gold, corpus.source) for predicted, gold in pairs]


def _above(document: Document, threshold: float) -> Document:
    supported = zip(document.facts or [], document.supports or [], strict=True)
    return replace(document, facts=[fact for fact, support in supported if support.confidence >= threshold])
