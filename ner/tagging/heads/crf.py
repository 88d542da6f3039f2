"""A linear-chain conditional random field (Lafferty et al. 2001), with a learnt score for each pair of tags."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ner.config.sections import TaggingConfig
from ner.cpu import dropout
from ner.encoder.architecture import ModelConfig
from ner.hardware import to_device
from ner.tagging.decoding.scheme import TagScheme
from ner.tagging.decoding.tags import CrfDecoder
from ner.tagging.examples import Gold
from ner.tagging.heads.head import Head

FORBIDDEN = -1e4  # the score of what cannot be. It is finite, so that no gradient is NaN.


class CrfHead(Head):
    """Scores a sequence of tags by the sum of its emissions and transitions. Only valid IOB2 sequences count."""

    reads = ("decoding",)
    learns_from_partial_labels = True
    label_axes = {
        "classifier.weight": (0,),
        "classifier.bias": (0,),
        "transitions": (0, 1),
        "start_scores": (0,),
        "end_scores": (0,),
    }
    may_follow: Tensor
    may_start: Tensor

    def __init__(self, config: ModelConfig, labels: list[str], settings: TaggingConfig) -> None:
        super().__init__(config, labels, settings)
        self.scheme = TagScheme(labels)
        self.classifier = nn.Linear(config.hidden_size, len(labels))
        nn.init.normal_(self.classifier.weight, std=0.02)
        nn.init.zeros_(self.classifier.bias)
        self.transitions = nn.Parameter(torch.zeros(len(labels), len(labels)))  # [previous, next]
        self.start_scores = nn.Parameter(torch.zeros(len(labels)))
        self.end_scores = nn.Parameter(torch.zeros(len(labels)))

        tags = np.arange(len(labels))
        self.register_buffer("may_follow", torch.tensor(self.scheme.may_follow(tags[:, None], tags)), persistent=False)
        self.register_buffer("may_start", torch.tensor(self.scheme.may_start), persistent=False)

    def forward(self, hidden: Tensor, lengths: Sequence[int], words: Sequence[list[str]]) -> Tensor:
        """Returns the emission scores, [positions, labels], in fp32."""
        return self.classifier(dropout(hidden, self.config.head_dropout, self.training)).float()

    def loss(self, scores: Tensor, batch: Sequence[Gold]) -> tuple[Tensor, int]:
        """Returns the negative log-probability of all the sequences that agree with the gold."""
        allowed = to_device(self.scheme.allowed_tags(batch), scores.device)
        both = torch.stack([scores, scores.masked_fill(~allowed, FORBIDDEN)], dim=1)
        of_all, of_gold = self.log_partition(both, [gold.length for gold in batch]).unbind(dim=1)
        return (of_all - of_gold).sum(), len(scores)

    def log_partition(self, emissions: Tensor, lengths: Sequence[int]) -> Tensor:
        """Returns the log of the summed exponentiated scores of all sequences, by the forward algorithm.

        [positions, ..., labels] -> [sentences, ...]. With the sentences sorted longest first, those that reach a given
        position are always the first few, so no padding is needed.
        """
        start, transitions, end = self.constrained_scores()
        order = np.argsort(lengths, kind="stable")[::-1]
        first_rows = (np.cumsum(lengths) - lengths)[order]
        still_going = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]  # how many sentences reach each position
        rows = np.concatenate([first_rows[:count] + position for position, count in enumerate(still_going)])
        first, *later = emissions.index_select(0, to_device(rows, emissions.device)).split(still_going.tolist())

        alpha = start + first
        ended = []
        for step in later:
            if len(step) < len(alpha):
                ended.append(alpha[len(step) :])
            alpha = (alpha[: len(step), ..., None] + transitions).logsumexp(dim=-2) + step
        sorted_totals = (torch.cat([alpha, *reversed(ended)]) + end).logsumexp(dim=-1)
        return sorted_totals.index_select(0, to_device(np.argsort(order), emissions.device))

    def constrained_scores(self) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the scores for starting with a tag, for each transition, and for ending with a tag."""
        start = self.start_scores.masked_fill(~self.may_start, FORBIDDEN)
        return start, self.transitions.masked_fill(~self.may_follow, FORBIDDEN), self.end_scores

    def decoder(self) -> CrfDecoder:
        start, transitions, end = self.constrained_scores()
        return self.decoder_of(CrfDecoder, start=start, transitions=transitions, end=end)
