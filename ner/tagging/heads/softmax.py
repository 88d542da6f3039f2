"""The default head: a linear layer and a softmax over the tags, for each word on its own."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.config.sections import TaggingConfig
from ner.cpu import dropout
from ner.encoder.architecture import ModelConfig
from ner.hardware import to_device
from ner.tagging.decoding.scheme import TagScheme
from ner.tagging.decoding.tags import SoftmaxDecoder
from ner.tagging.examples import Gold
from ner.tagging.heads.head import Head


class SoftTags(NamedTuple):
    """A teacher's targets for one sentence."""

    probabilities: np.ndarray  # [positions, labels]; a row of zeros is not taught
    types: Collection[str]  # those that the teacher knows, which are the same for every sentence


class SoftmaxHead(Head):
    reads = ("subwords", "decoding")
    soft_targets = "tags"
    learns_from_partial_labels = True
    label_axes = {"classifier.weight": (0,), "classifier.bias": (0,)}

    def __init__(self, config: ModelConfig, labels: list[str], settings: TaggingConfig) -> None:
        super().__init__(config, labels, settings)
        self.scheme = TagScheme(labels)
        self.classifier = nn.Linear(config.hidden_size, len(labels))  # the name that transformers looks for
        nn.init.normal_(self.classifier.weight, std=0.02)
        nn.init.zeros_(self.classifier.bias)

    def forward(self, hidden: Tensor, lengths: Sequence[int], words: Sequence[list[str]]) -> Tensor:
        """Returns log-probabilities, [positions, labels], in fp32."""
        logits = self.classifier(dropout(hidden, self.config.head_dropout, self.training))
        return logits.float().log_softmax(dim=-1)

    def loss(self, scores: Tensor, batch: Sequence[Gold]) -> tuple[Tensor, int]:
        """Returns the cross-entropy. Where the gold allows several tags, it is their total probability that counts."""
        allowed = to_device(self.scheme.allowed_tags(batch), scores.device)
        log_likelihoods = scores.masked_fill(~allowed, -math.inf).logsumexp(dim=-1)
        return -log_likelihoods.sum(), len(scores)

    def soft_loss(self, scores: Tensor, batch: Sequence[SoftTags], temperature: float) -> tuple[Tensor, int]:
        """Returns the KL divergence from the teacher, whose O stands for every type that it does not know too."""
        targets = to_device(np.concatenate([sentence.probabilities for sentence in batch]), scores.device)
        is_known = np.array([name in batch[0].types for name in self.scheme.types])
        softened = (scores / temperature).log_softmax(dim=-1)
        outside = softened.masked_fill(to_device(is_known, scores.device), -math.inf).logsumexp(dim=-1, keepdim=True)
        as_teacher_sees_it = torch.cat([outside, softened[:, 1:]], dim=1)
        return F.kl_div(as_teacher_sees_it, targets, reduction="sum"), len(scores)

    def decoder(self) -> SoftmaxDecoder:
        return self.decoder_of(SoftmaxDecoder)
