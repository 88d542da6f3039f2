"""A linear-chain conditional random field (Lafferty et al. 2001), with a learnt score for each pair of tags."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ner.config.sections import TaggingConfig
from ner.cpu import dropout
from ner.encoder.architecture import ModelConfig
from ner.hardware import to_device, without_autocast
from ner.tagging.decoding.scheme import TagScheme, rows_by_position
from ner.tagging.decoding.tags import CrfDecoder
from ner.tagging.examples import Gold
from ner.tagging.heads.head import Head

FORBIDDEN = -1e4  # the score of what cannot be. It is finite, so that no gradient is NaN.
LOWEST_SCORE = -30.0  # below a position's best. The product of two such exponentials still fits a float32.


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
        with without_autocast(scores.device):
            of_all, of_gold = self.log_partition(both, [gold.length for gold in batch])
        return of_all - of_gold, len(scores)

    def log_partition(self, emissions: Tensor, lengths: Sequence[int]) -> Tensor:
        """Returns the log of the summed weights of all sequences, added over the sentences.

        [positions, versions, labels] -> [versions]. Its gradient is that of one position's marginal, with the rest of
        the lattice held fixed, summed over the positions. So autograd need not go through the recursion.
        """
        start, transitions, end = self.constrained_scores()
        position = np.concatenate([np.arange(length) for length in lengths])
        remaining = np.repeat(lengths, lengths) - 1 - position
        is_first, is_last = to_device(np.stack([position == 0, remaining == 0])[..., None, None], emissions.device)
        scores = emissions + is_first * start + is_last * end
        highest = scores.detach().amax(dim=-1, keepdim=True)
        weights = (scores - highest).clamp(min=LOWEST_SCORE).exp()
        pairs = transitions.exp()

        with torch.no_grad():
            alpha, beta = from_both_ends(weights, pairs, lengths)
            after = torch.where(is_last, 1, beta.roll(-1, dims=0) @ pairs.T)
        reaching = torch.where(is_first, 1, alpha.roll(1, dims=0) @ pairs) * weights
        value = reaching.detach().sum(dim=-1).log() + highest.squeeze(-1)
        for_gradient = (reaching * after).sum(dim=-1).log()
        return (value + (for_gradient - for_gradient.detach())).sum(dim=0)

    def constrained_scores(self) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the scores for starting with a tag, for each transition, and for ending with a tag."""
        start = self.start_scores.masked_fill(~self.may_start, FORBIDDEN)
        return start, self.transitions.masked_fill(~self.may_follow, FORBIDDEN), self.end_scores

    def decoder(self) -> CrfDecoder:
        start, transitions, end = self.constrained_scores()
        return self.decoder_of(CrfDecoder, start=start, transitions=transitions, end=end)


def from_both_ends(weights: Tensor, pairs: Tensor, lengths: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Runs the forward and the backward algorithm side by side, on `weights`, [positions, versions, labels].

    Returns the weight of each tag with all that comes before it, and with all that comes after it, scaled to sum to 1.
    """
    steps = rows_by_position(lengths)
    ends = np.cumsum(lengths)
    mirrored = np.repeat(2 * ends - lengths - 1, lengths) - np.arange(ends[-1])  # as far from the sentence's other end
    forwards = np.concatenate(steps)
    rows = to_device(np.stack([forwards, mirrored[forwards]]), weights.device)
    both_ways = torch.stack([pairs, pairs.T])

    states = weights[rows].flatten(1, 2)  # [2, positions * versions, labels], in the order of the steps
    previous = None
    for state in states.split([len(step) * weights.shape[1] for step in steps], dim=1):
        if previous is not None:
            state *= torch.bmm(previous[:, : state.shape[1]], both_ways)
        state /= state.sum(dim=-1, keepdim=True)
        previous = state
    alpha, beta = (
        torch.empty_like(weights).index_copy_(0, own_rows, own.view_as(weights))
        for own_rows, own in zip(rows, states, strict=True)
    )
    return alpha, beta
