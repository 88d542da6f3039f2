"""The head that classifies pairs of entities, and the model that trains either scope's head with the tagger."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.cpu import dropout
from ner.relations.pairs import MOST_BETWEEN, NUM_DISTANCE_BUCKETS, PairBatch, Pairs, collate_pairs
from ner.tagging.examples import Example
from ner.tagging.model import TaggingBatch, TaggingModel, collate

FEATURE_SIZE = 32
DROPOUT_P = 0.1


def range_maxima(words: Tensor, rows: Tensor, levels: int) -> Tensor:
    """Max-pools the word vectors over each range, [words, size] -> [pairs, 3, size]. An empty range gives zeros.

    Level k of the table holds the maxima over 2**k words. Any range is the union of two such, whatever its length.
    """
    table = [words]
    for level in range(levels - 1):
        table.append(torch.maximum(table[-1], table[-1].roll(-(2**level), dims=0)))
    halves = torch.cat([torch.zeros_like(words[:1]), *table]).index_select(0, rows.flatten())
    return halves.view(*rows.shape, words.shape[1]).amax(dim=2)


class PairHead(nn.Module):
    """Classifies a pair by its two entities, the words between them, and a few features, much as SpERT does."""

    def __init__(self, hidden_size: int, num_types: int, num_labels: int) -> None:
        super().__init__()
        feature_values = (num_types, num_types, 2 * NUM_DISTANCE_BUCKETS, MOST_BETWEEN + 1)
        self.features = nn.ModuleList(nn.Embedding(count, FEATURE_SIZE) for count in feature_values)
        self.norm = nn.LayerNorm(hidden_size)
        self.mix = nn.Linear(4 * hidden_size + len(feature_values) * FEATURE_SIZE, hidden_size)
        self.classifier = nn.Linear(hidden_size, num_labels)

    def forward(self, words: Tensor, batch: PairBatch) -> Tensor:
        """Maps [words, hidden_size] to logits, [pairs, labels], in fp32."""
        head, tail, between = self.norm(range_maxima(words, batch.rows, batch.levels)).unbind(dim=1)
        features = [table(column) for table, column in zip(self.features, batch.features.T, strict=True)]
        joined = torch.cat([head, tail, between, head * tail, *features], dim=1)
        mixed = F.gelu(self.mix(dropout(joined, DROPOUT_P, self.training)))
        return self.classifier(dropout(mixed, DROPOUT_P, self.training)).float()

    def loss(self, words: Tensor, batch: PairBatch, weight: float) -> Tensor:
        """Returns the summed loss. A pair may have several relations, so each allowed label is a yes or a no."""
        allowed = batch.allowed.float()
        return weight * F.binary_cross_entropy_with_logits(self(words, batch), batch.targets, allowed, reduction="sum")


class JointExample(NamedTuple):
    tagging: Example
    pairs: list[Pairs]  # for each of its sentences

    @property
    def tokens(self) -> int:
        return self.tagging.tokens


def collate_joint(examples: Sequence[JointExample], device: torch.device) -> tuple[TaggingBatch, PairBatch]:
    *first_words, num_words = [0, *accumulate(gold.length for example in examples for gold in example.tagging.gold)]
    pairs = collate_pairs([part for example in examples for part in example.pairs], first_words, num_words, device)
    return collate([example.tagging for example in examples], device), pairs


class JointModel(nn.Module):
    """Adds a second head's loss to the tagger's, from one pass through the encoder."""

    def __init__(self, tagging: TaggingModel, head: nn.Module, head_name: str, relation_weight: float) -> None:
        super().__init__()
        self.tagging = tagging
        self.add_module(head_name, head)  # its name is part of the keys of a saved state
        self.head_name = head_name
        self.relation_weight = relation_weight

    def forward(self, batch: tuple[TaggingBatch, Any]) -> tuple[Tensor, int]:
        tagging, relations = batch
        output = self.tagging.output(tagging)
        head = getattr(self, self.head_name)
        return output.loss + head.loss(output.hidden, relations, self.relation_weight), output.loss_count
