"""The reviser: a small network that learns how markdown cells bear on each other, and moves them accordingly.

Like the matcher, it never sees content. It scores each pair of markdown cells, and so learns which cells a cell should
stay near, and which should come before it. Its attribute names and the order of its features are part of a checkpoint.

Every tensor's first axis runs over the notebooks, and the shapes below leave it out.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.encoder.attention import MASK_VALUE
from ner.ordering.batch import NotebookBatch
from ner.ordering.clues import FORMS
from ner.ordering.hints import CODE_FORMS, MARKDOWN_FORMS, ORDERS, RESEMBLANCES, WITH_CODE
from ner.ordering.matcher import (
    BEST_SIMILARITY_EPS,
    BLUR_WIDTHS,
    DENSITY_EPS,
    NUM_POSITION_FEATURES,
    NUM_ROUNDS,
    WIDTH,
    ScaledLinear,
    around_gaps,
    blur_kernels,
    gap_features,
)

NUM_HEADS = 6  # each attends to other markdown cells in its own way
NUM_CELL_FEATURES = FORMS + MARKDOWN_FORMS
NUM_PLACE_FEATURES = (3 + WITH_CODE) * 2 * 3  # similarities, to the code on two sides of a gap, scaled in three ways
NUM_PAIR_FEATURES = (1 + RESEMBLANCES) * 3 + ORDERS + 1
NUM_NEIGHBOUR_FEATURES = 3 * NUM_HEADS + len(BLUR_WIDTHS) + 2

# These set the sizes of features and of first outputs. They were not tuned.
SIMILARITY_SCALE = 3
ATTENTION_SCALE = 2
PUSH_SCALE = 0.25
GATE_BIAS = -2


class Reviser(nn.Module):
    """Revises each markdown cell's scores of the gaps in rounds, given where the other cells are likely to be."""

    def __init__(self) -> None:
        super().__init__()
        # For a markdown cell and a gap.
        self.place = ScaledLinear(NUM_PLACE_FEATURES, WIDTH)
        self.cell = ScaledLinear(NUM_CELL_FEATURES, WIDTH)
        self.gap = ScaledLinear(2 * (FORMS + CODE_FORMS) + NUM_POSITION_FEATURES, WIDTH)
        self.place_score = ScaledLinear(NUM_PLACE_FEATURES, 1, init_scale=0.0)
        self.first = ScaledLinear(WIDTH, 1)
        # For two markdown cells.
        self.pair = ScaledLinear(NUM_PAIR_FEATURES, WIDTH)
        self.own = ScaledLinear(NUM_CELL_FEATURES, WIDTH)
        self.other = ScaledLinear(NUM_CELL_FEATURES, WIDTH)
        self.ties = ScaledLinear(WIDTH, NUM_HEADS + 3)
        # For each round.
        self.neighbours = ScaledLinear(NUM_NEIGHBOUR_FEATURES, WIDTH)
        self.neighbours_score = ScaledLinear(NUM_NEIGHBOUR_FEATURES, 1, init_scale=0.0)
        self.middle = ScaledLinear(WIDTH, WIDTH)
        self.later = ScaledLinear(WIDTH, 1)

    def forward(
        self, scores: Tensor, precedes: Tensor, code: Tensor, markdown: Tensor, batch: NotebookBatch
    ) -> tuple[Tensor, Tensor]:
        """Returns log-probabilities over the gaps, [markdown, gaps], and new logits of `precedes`."""
        code, markdown = F.normalize(code, dim=2), F.normalize(markdown, dim=2)
        hints = batch.hints
        gap_mask = ~batch.is_gap[:, None] * MASK_VALUE
        num_gaps = batch.is_gap.sum(dim=1, keepdim=True)
        forms = torch.cat([batch.clues.markdown_forms, hints.markdown_forms], dim=2)

        with_code = torch.cat([(markdown @ code.mT)[..., None], batch.clues.shared, hints.with_code], dim=3)
        places = _scaled(around_gaps(with_code))
        gaps = torch.cat([gap_features(batch, num_gaps), around_gaps(hints.code_forms)], dim=2)
        hidden = self.place(places) + self.cell(forms)[:, :, None] + self.gap(gaps)[:, None]
        first_scores = scores + (self.place_score(places) + self.first(F.gelu(hidden))).squeeze(-1) + gap_mask

        attention, push, within_a_gap = self._ties(precedes, markdown, forms, batch)
        blurs = blur_kernels(gap_mask) * num_gaps[..., None, None]
        scores = first_scores
        for _ in range(NUM_ROUNDS):
            probs = scores.softmax(dim=2) * batch.is_markdown[..., None]
            # 1 at the gaps that are surely after the cell, and -1 at those before it.
            sides = (2 * probs.cumsum(dim=2) - probs - 1) * batch.is_markdown[..., None]
            pushed = -PUSH_SCALE * push @ sides
            features = _neighbour_features(probs, sides, pushed, attention, blurs, batch)
            mixed = F.gelu(hidden + self.neighbours(features))
            correction = self.neighbours_score(features) + self.later(mixed + F.gelu(self.middle(mixed)))
            scores = first_scores + correction.squeeze(-1) + pushed

        # A cell precedes another if its gap is earlier, or if they share one and it comes first there.
        probs = scores.softmax(dim=2)
        chances = probs @ (1 - probs.cumsum(dim=2)).mT + probs @ probs.mT * (precedes + within_a_gap).sigmoid()
        return scores.log_softmax(dim=2), chances.logit(eps=1e-3) + push

    def _ties(
        self, precedes: Tensor, markdown: Tensor, forms: Tensor, batch: NotebookBatch
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Scores the pairs of markdown cells.

        Returns each head's attention, [heads, markdown, markdown], and two tables of log-odds that the row's cell comes
        first, [markdown, markdown]: one for any two cells, and one for those in the same gap.
        """
        is_self = torch.eye(markdown.shape[1], dtype=torch.bool, device=markdown.device)
        is_other = batch.is_markdown[:, None] & ~is_self
        similarities = torch.cat([(markdown @ markdown.mT)[..., None], batch.hints.resemblances], dim=3)
        pairs = [_scaled(similarities * is_other[..., None]), batch.hints.orders, precedes[..., None].tanh()]
        hidden = self.pair(torch.cat(pairs, dim=3)) + self.own(forms)[:, :, None] + self.other(forms)[:, None]
        ties = self.ties(F.gelu(hidden)).permute(0, 3, 1, 2)

        logits = ATTENTION_SCALE * ties[:, :NUM_HEADS] + ~is_other[:, None] * MASK_VALUE
        attention = F.pad(logits, (0, 1)).softmax(dim=3)[..., :-1]  # the last column stands for no cell
        order, gate, within_a_gap = ties[:, NUM_HEADS:].unbind(dim=1)
        push = (order - order.mT) * (gate + gate.mT + GATE_BIAS).sigmoid()
        return attention, push, within_a_gap - within_a_gap.mT


def _scaled(similarities: Tensor) -> Tensor:
    """Gives similarities as they are, and relative to the best of their column and of their row."""
    bests = (similarities.amax(dim, keepdim=True).clamp(min=0) + BEST_SIMILARITY_EPS for dim in (1, 2))
    return torch.cat([SIMILARITY_SCALE * similarities, *(similarities / best for best in bests)], dim=3)


def _neighbour_features(
    probs: Tensor, sides: Tensor, pushed: Tensor, attention: Tensor, blurs: Tensor, batch: NotebookBatch
) -> Tensor:
    """Describes what is likely to lie near each gap, and on which side: [markdown, gaps, NUM_NEIGHBOUR_FEATURES]."""
    probs, sides = probs[:, None], sides[:, None]
    attended = attention @ probs
    blurs_by_head = blurs.repeat(1, NUM_HEADS // len(BLUR_WIDTHS), 1, 1)
    densities = [attended @ blurs_by_head, attended @ blurs_by_head.roll(1, dims=1), probs @ blurs[:, 1:]]
    other_cells_inside = probs.sum(dim=2, keepdim=True) - probs  # their expected number
    # Whether more of the other cells lie before the gap than its place in the notebook would suggest.
    balance = (sides.sum(dim=2, keepdim=True) - sides) / batch.is_markdown.sum(dim=1)[:, None, None, None]
    surplus = balance - (2 * batch.gap_fractions() - 1)[:, None, None]
    features = [(torch.cat(densities, dim=1) + DENSITY_EPS).log(), attention @ sides, other_cells_inside.log1p()]
    return torch.cat([*features, pushed[:, None], 2 * surplus], dim=1).permute(0, 2, 3, 1)
