"""A tagger and the heads for facts on one encoder: from an article to its entities and the facts between them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ner.encoder.files import CheckpointFiles
from ner.messages import counted, note
from ner.relations.document.features import Article, Instances, candidate_pairs, near_pairs
from ner.relations.document.model import FactHead
from ner.relations.extractor import Extractor
from ner.relations.pairs import in_parts
from ner.runs.task import LoadOptions
from ner.storage import check_format
from ner.tagging.predictor import Predictions
from ner.text.document import Document, Fact, Group, Support, in_buffers

FORMAT = 1  # of the key "facts" in ner.json
MENTIONS_AT_ONCE = 128


class FactExtractor(Extractor):
    finds_facts = True
    head: FactHead
    head_class = FactHead
    key = "facts"
    distance_key = "sentences_apart"
    head_name = "facts"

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
