"""The heads that group a document's mentions and classify pairs of entities, with their loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.cpu import dropout
from ner.hardware import to_device
from ner.relations.document.features import INSTANCE_FEATURES, LINK_FEATURES, Instances, Links
from ner.relations.model import DROPOUT_P, FEATURE_SIZE, range_maxima
from ner.relations.pairs import covering_rows
from ner.tagging.examples import Example
from ner.tagging.model import TaggingBatch, collate

SIZE = 192  # of the vectors of mentions and of entities
LINK_SIZE = 64
IMPOSSIBLE = -1e4  # finite, so that no gradient is NaN


class Features(nn.Module):
    """Looks up several whole numbers, [..., features] -> [..., features * FEATURE_SIZE]."""

    def __init__(self, counts: Sequence[int]) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(count, FEATURE_SIZE) for count in counts)
        self.size = len(counts) * FEATURE_SIZE

    def forward(self, values: Tensor) -> Tensor:
        return torch.cat([table(column) for table, column in zip(self.tables, values.unbind(-1), strict=True)], dim=-1)


class ArticleExample(NamedTuple):
    tagging: list[Example]  # they hold all the words of one document
    ranges: np.ndarray  # [mentions, 2], in words
    members: np.ndarray
    num_groups: int
    links: Links
    is_antecedent: np.ndarray  # [mentions, 1 + most]
    instances: Instances
    is_fact: np.ndarray  # [pairs, labels]

    @property
    def tokens(self) -> int:
        return sum(example.tokens for example in self.tagging)


def collate_articles(
    examples: Sequence[ArticleExample], device: torch.device
) -> tuple[TaggingBatch, Sequence[ArticleExample]]:
    return collate([part for example in examples for part in example.tagging], device), examples


class FactHead(nn.Module):
    """Works on one document at a time. `words` is always [its words, hidden_size]."""

    def __init__(self, hidden_size: int, num_types: int, num_labels: int) -> None:
        super().__init__()
        self.mention = nn.Linear(2 * hidden_size, SIZE)
        self.context = nn.Linear(hidden_size, SIZE)
        self.norm = nn.LayerNorm(SIZE)

        self.link_mention = nn.Linear(SIZE, LINK_SIZE)
        self.link_features = Features(LINK_FEATURES)
        link_inputs = 3 * LINK_SIZE + self.link_features.size
        self.link = nn.Sequential(nn.Linear(link_inputs, LINK_SIZE), nn.GELU(), nn.Linear(LINK_SIZE, 1))

        self.features = Features((num_types, num_types, *INSTANCE_FEATURES))
        self.mix = nn.Linear(7 * SIZE + self.features.size, 3 * SIZE)
        self.classifier = nn.Linear(3 * SIZE, 1 + num_labels)  # the first logit is the pair's own threshold

    def mention_vectors(self, words: Tensor, ranges: np.ndarray) -> Tensor:
        """Returns [mentions, SIZE], from each mention's first and last word."""
        ends = words[to_device(ranges - (0, 1), words.device)].flatten(1)
        return self.norm(self.mention(dropout(ends, DROPOUT_P, self.training)))

    def link_logits(self, mentions: Tensor, links: Links) -> Tensor:
        """Returns [rows, 1 + most]. The first column stands for having no antecedent (Lee et al. 2017)."""
        own, antecedents, features = (to_device(array, mentions.device) for array in links)
        vectors = self.link_mention(mentions)
        earlier = vectors[antecedents]
        later = vectors[own][:, None].expand_as(earlier)
        logits = self.link(torch.cat([later, earlier, later * earlier, self.link_features(features)], dim=-1))
        return F.pad(logits.float().squeeze(-1).masked_fill(antecedents < 0, IMPOSSIBLE), (1, 0))

    def entity_vectors(self, mentions: Tensor, members: np.ndarray, num_groups: int) -> Tensor:
        """Pools each entity's mentions by logsumexp, as ATLOP does (Zhou et al. 2021): [groups, SIZE]."""
        group, mention = to_device(members, mentions.device)
        totals = mentions.new_zeros(num_groups, SIZE, dtype=torch.float32)
        return totals.index_add(0, group, mentions.float()[mention].exp()).log()  # the norm keeps exp in range

    def instance_logits(self, context: Tensor, mentions: Tensor, entities: Tensor, instances: Instances) -> Tensor:
        """Returns each label's logit less the threshold's: [pairs, MOST_INSTANCES, labels]. `context` is projected."""
        device = context.device
        first, last = instances.between.min(initial=len(context)), instances.between.max(initial=0)
        rows, levels = covering_rows(instances.between - first, max(last - first, 0))
        between = range_maxima(context[first : max(last, first + 1)], to_device(rows[:, None], device), levels)[:, 0]
        head, tail = entities[to_device(instances.entities, device)].unbind(dim=1)
        one, other = mentions[to_device(instances.mentions, device)].unbind(dim=1)
        features = self.features(to_device(instances.features, device))
        joined = torch.cat([head, tail, head * tail, one, other, one * other, between, features], dim=1)
        mixed = F.gelu(self.mix(dropout(joined, DROPOUT_P, self.training)))
        logits = self.classifier(dropout(mixed, DROPOUT_P, self.training)).float()

        margins = (logits[:, 1:] - logits[:, :1])[to_device(instances.rows, device)]
        is_possible = to_device((instances.rows >= 0)[:, :, None] & instances.allowed[:, None], device)
        return margins.masked_fill(~is_possible, IMPOSSIBLE)

    def loss(self, all_words: Tensor, articles: Sequence[ArticleExample], fact_weight: float) -> Tensor:
        """Returns the summed loss of the grouping and of the facts, over a batch of articles."""
        lengths = [sum(part.positions for part in article.tagging) for article in articles]
        losses = []
        for article, words in zip(articles, all_words.split(lengths), strict=True):
            mentions = self.mention_vectors(words, article.ranges)
            entities = self.entity_vectors(mentions, article.members, article.num_groups)
            links = self.link_logits(mentions, article.links)
            margins = self.instance_logits(self.context(words), mentions, entities, article.instances)
            of_links = antecedent_loss(links, to_device(article.is_antecedent, words.device))
            of_facts = adaptive_threshold_loss(margins.amax(dim=1), to_device(article.is_fact, words.device))
            losses.append(of_links + fact_weight * of_facts)
        return torch.stack(losses).sum()


def antecedent_loss(logits: Tensor, is_antecedent: Tensor) -> Tensor:
    """Returns the summed negative log-probability of choosing any right antecedent."""
    return -logits.log_softmax(dim=1).masked_fill(~is_antecedent, -math.inf).logsumexp(dim=1).sum()


def adaptive_threshold_loss(margins: Tensor, is_fact: Tensor) -> Tensor:
    """Ranks each true label above the pair's threshold, and the threshold above all false ones: [pairs, labels].

    This is ATLOP's loss, except that true labels do not compete with each other (Tan et al. 2022).
    """
    above = F.softplus(-margins).masked_fill(~is_fact, 0).sum()
    below = F.pad(margins.masked_fill(is_fact, IMPOSSIBLE), (1, 0)).logsumexp(dim=1).sum()
    return above + below
