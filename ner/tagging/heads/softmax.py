"""The default head: a linear layer and a softmax over the tags, for each word on its own."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from ner.config.sections import TaggingConfig
from ner.cpu import dropout
from ner.encoder.architecture import ModelConfig
from ner.hardware import to_device
from ner.tagging.decoding.scheme import TagScheme
from ner.tagging.decoding.tags import SoftmaxDecoder
from ner.tagging.examples import Gold
from ner.tagging.heads.head import Head
from ner.text.document import Span


class SoftmaxHead(Head):
    gives_tag_probabilities = True
    learns_from_partial_labels = True
    label_axes = {"classifier.weight": (0,), "classifier.bias": (0,)}

    def __init__(self, config: ModelConfig, labels: list[str], settings: TaggingConfig) -> None:
        super().__init__(config, labels, settings)
        self.scheme = TagScheme(labels)
        self.classifier = nn.Linear(config.hidden_size, len(labels))  # the name that transformers looks for
        nn.init.normal_(self.classifier.weight, std=0.02)
        nn.init.zeros_(self.classifier.bias)

    def forward(self, hidden: Tensor) -> Tensor:
        """Returns log-probabilities, [positions, labels], in fp32."""
        logits = self.classifier(dropout(hidden, self.config.head_dropout, self.training))
        return logits.float().log_softmax(dim=-1)

    def loss(self, hidden: Tensor, batch: Sequence[Gold]) -> tuple[Tensor, int]:
        """Returns the cross-entropy. Where the gold allows several tags, it is their total probability that counts."""
        allowed = to_device(self.scheme.allowed_tags(batch), hidden.device)
        log_likelihoods = self(hidden).masked_fill(~allowed, -math.inf).logsumexp(dim=-1)
        return -log_likelihoods.sum(), len(hidden)

    def decode(self, scores: np.ndarray) -> list[tuple[Span, float]]:
        return self.decoder().decode(scores)

    def decoder(self) -> SoftmaxDecoder:
        return self.decoder_of(SoftmaxDecoder)
