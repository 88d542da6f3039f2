"""A small network that corrects the decoders' choice of gap.

It sees similarities and forms, never content, so a thousand notebooks can teach it, and it holds for other topics.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.tasks.ordering.clues import FORMS, Clues

WIDTH, ROUNDS = 32, 3
REACHES = (0.1, 1.5, 5.0)  # in gaps
HASTE = 30.0


class HastyLinear(nn.Linear):
    """Its weights are stored HASTE times smaller, so Adam moves them that much faster than the decoders' own."""

    def __init__(self, inputs: int, outputs: int, scale: float = 1.0) -> None:
        super().__init__(inputs, outputs)
        with torch.no_grad():
            self.weight.mul_(scale / HASTE)
            self.bias.zero_()

    def forward(self, values: Tensor) -> Tensor:
        return F.linear(values, HASTE * self.weight, HASTE * self.bias)


def by_gap(values: Tensor) -> Tensor:
    """[..., code, n] -> [..., gaps, 2n]: of the code cell after each gap, and of the one before it."""
    return torch.cat([F.pad(values, (0, 0, 0, 1)), F.pad(values, (0, 0, 1, 0))], dim=-1)


class Matcher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        pair, neighbours = 18, 3 * len(REACHES)
        self.pair, self.neighbours = HastyLinear(pair, WIDTH), HastyLinear(neighbours, WIDTH)
        self.cell, self.gap = HastyLinear(FORMS, WIDTH), HastyLinear(2 * FORMS + 4, WIDTH)
        self.pair_score, self.neighbours_score = HastyLinear(pair, 1, 0.0), HastyLinear(neighbours, 1, 0.0)
        self.first, self.later = HastyLinear(WIDTH, 1), HastyLinear(WIDTH, 1)

    def forward(self, scores: Tensor, code: Tensor, markdown: Tensor, clues: Clues) -> Tensor:
        """For one notebook, from the decoders' scores to log-probabilities over the gaps. Both are [markdown, gaps]."""
        code, markdown = F.normalize(code, dim=1), F.normalize(markdown, dim=1)
        similar = by_gap(torch.cat([(markdown @ code.T)[..., None], clues.shared], dim=2))
        against_best = (similar / (similar.amax(dim, keepdim=True).clamp(min=0) + 0.1) for dim in (0, 1))
        pair = torch.cat([5 * similar, *against_best], dim=2)
        count = scores.shape[1]
        share = torch.linspace(0, 1, count, device=scores.device)
        place = torch.stack([share, share == 0, share == 1, torch.full_like(share, math.log(count) / 3)], dim=1)
        gaps = self.gap(torch.cat([by_gap(clues.code_forms), place], dim=1))
        hidden = self.pair(pair) + self.cell(clues.markdown_forms)[:, None] + gaps
        scores = scores + (self.pair_score(pair) + self.first(F.gelu(hidden)))[..., 0]

        # A cell that shares nothing with the code still belongs near the markdown that it resembles.
        others = 1 - torch.eye(len(markdown), device=scores.device)
        kin = torch.stack([clues.among, (markdown @ markdown.T).clamp(min=0)]) ** 2 * others
        kin = kin / (kin.sum(dim=2, keepdim=True) + 0.02)
        index = torch.arange(count, device=scores.device)
        blurs = torch.stack([(-(index[:, None] - index).abs() / reach).softmax(dim=1) for reach in REACHES])
        revised = scores
        for _ in range(ROUNDS):
            neighbours = _neighbours(revised.softmax(dim=1), kin, blurs)
            change = self.neighbours_score(neighbours) + self.later(F.gelu(hidden + self.neighbours(neighbours)))
            revised = scores + change[..., 0]
        return revised.log_softmax(dim=1)


def _neighbours(chances: Tensor, kin: Tensor, blurs: Tensor) -> Tensor:
    """[markdown, gaps, 9]: how likely a cell and its kin are to lie near a gap, and the crowd there."""
    near = torch.cat([((kin @ chances)[:, None] @ blurs).flatten(0, 1), chances @ blurs[1:]])
    crowd = chances.sum(dim=0) - chances
    return torch.cat([(near * chances.shape[1] + 0.3).log(), crowd.log1p()[None]]).permute(1, 2, 0)
