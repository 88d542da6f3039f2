"""The matcher: a small network that corrects the decoders' choice of a gap for each markdown cell.

It sees only how similar cells are and what form they have, and never their content. So a thousand notebooks are enough
to train it, and what it learns holds for other topics.

Its attribute names are the keys of stored checkpoints and optimiser state, and its stored weights depend on
WEIGHT_SCALE and on the order and scaling of the features. None of these can change without a new checkpoint format.

Every tensor's first axis runs over the notebooks, and the shapes below leave it out.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.encoder.attention import MASK_VALUE
from ner.ordering.batch import NotebookBatch
from ner.ordering.clues import FORMS, Clues

WIDTH = 32
NUM_ROUNDS = 3
WEIGHT_SCALE = 30.0  # checkpoints hold each weight divided by this
BLUR_WIDTHS = (0.1, 1.5, 5.0)  # in gaps; the first is so narrow that it changes almost nothing

NUM_PAIR_FEATURES = 3 * 2 * 3  # three similarities, to the code on two sides of a gap, each scaled in three ways
NUM_POSITION_FEATURES = 4
NUM_NEIGHBOUR_FEATURES = 3 * len(BLUR_WIDTHS)

# These bring the features to a size of about 1, and keep ratios and logarithms of small numbers tame.
SIMILARITY_SCALE = 5
LOG_GAPS_SCALE = 3
BEST_SIMILARITY_EPS = 0.1
AFFINITY_EPS = 0.02
DENSITY_EPS = 0.3


class ScaledLinear(nn.Linear):
    """A linear layer that stores its weights divided by WEIGHT_SCALE, and multiplies them back when it runs.

    Adam's steps do not depend on the size of a weight, so this layer learns WEIGHT_SCALE times as fast as the decoders.
    """

    def __init__(self, in_features: int, out_features: int, init_scale: float = 1.0) -> None:
        super().__init__(in_features, out_features)
        with torch.no_grad():
            self.weight.mul_(init_scale / WEIGHT_SCALE)
            self.bias.zero_()

    def forward(self, values: Tensor) -> Tensor:
        return F.linear(values, WEIGHT_SCALE * self.weight, WEIGHT_SCALE * self.bias)


class Matcher(nn.Module):
    """Scores each pair of a markdown cell and a gap with a two-layer network, and then revises the scores in rounds."""

    def __init__(self) -> None:
        super().__init__()
        # Four kinds of feature add into one hidden layer.
        self.pair = ScaledLinear(NUM_PAIR_FEATURES, WIDTH)
        self.neighbours = ScaledLinear(NUM_NEIGHBOUR_FEATURES, WIDTH)
        self.cell = ScaledLinear(FORMS, WIDTH)
        self.gap = ScaledLinear(2 * FORMS + NUM_POSITION_FEATURES, WIDTH)
        # Two of them also have a linear path straight to the score.
        self.pair_score = ScaledLinear(NUM_PAIR_FEATURES, 1, init_scale=0.0)
        self.neighbours_score = ScaledLinear(NUM_NEIGHBOUR_FEATURES, 1, init_scale=0.0)
        # The hidden layer is read out by `first` for the first scores, and by `later` in each round.
        self.first = ScaledLinear(WIDTH, 1)
        self.later = ScaledLinear(WIDTH, 1)

    def forward(self, scores: Tensor, code: Tensor, markdown: Tensor, batch: NotebookBatch) -> Tensor:
        """Turn the decoders' scores into log-probabilities over the gaps. Both are [markdown, gaps].

        `code`, [code, width], and `markdown`, [markdown, width], are the cells' vectors, with zeros for padding.
        """
        code = F.normalize(code, dim=2)
        markdown = F.normalize(markdown, dim=2)
        gap_mask = ~batch.is_gap[:, None] * MASK_VALUE
        num_gaps = batch.is_gap.sum(dim=1, keepdim=True)

        pair_features = _pair_features(code, markdown, batch.clues)
        of_cells = self.cell(batch.clues.markdown_forms)[:, :, None]
        of_gaps = self.gap(gap_features(batch, num_gaps))[:, None]
        hidden = self.pair(pair_features) + of_cells + of_gaps
        correction = self.pair_score(pair_features) + self.first(F.gelu(hidden))
        first_scores = scores + correction.squeeze(-1) + gap_mask

        # A cell that shares nothing with the code still belongs near the markdown that it resembles.
        affinities = _markdown_affinities(markdown, batch.clues)
        blurs = blur_kernels(gap_mask) * num_gaps[..., None, None]  # so a density is 1 if every gap is as likely
        scores = first_scores
        for _ in range(NUM_ROUNDS):
            features = _neighbour_features(scores.softmax(dim=2) * batch.is_markdown[..., None], affinities, blurs)
            correction = self.neighbours_score(features) + self.later(F.gelu(hidden + self.neighbours(features)))
            scores = first_scores + correction.squeeze(-1)
        return scores.log_softmax(dim=2)


def around_gaps(values: Tensor) -> Tensor:
    """Give each gap the values of the code cell after it and of the one before. [..., code, n] -> [..., gaps, 2n]."""
    after = F.pad(values, (0, 0, 0, 1))
    before = F.pad(values, (0, 0, 1, 0))
    return torch.cat([after, before], dim=-1)


def _pair_features(code: Tensor, markdown: Tensor, clues: Clues) -> Tensor:
    """Describe how similar each markdown cell is to the code around each gap: [markdown, gaps, NUM_PAIR_FEATURES]."""
    cosines = markdown @ code.mT
    similarities = around_gaps(torch.cat([cosines[..., None], clues.shared], dim=3))

    def relative_to_best(dim: int) -> Tensor:
        best = similarities.amax(dim, keepdim=True).clamp(min=0)
        return similarities / (best + BEST_SIMILARITY_EPS)

    among_cells = relative_to_best(dim=1)
    among_gaps = relative_to_best(dim=2)
    return torch.cat([SIMILARITY_SCALE * similarities, among_cells, among_gaps], dim=3)


def gap_features(batch: NotebookBatch, num_gaps: Tensor) -> Tensor:
    """Describe the code around each gap, and the gap's position: [gaps, 2 * FORMS + NUM_POSITION_FEATURES]."""
    fraction = batch.gap_fractions()
    is_first = fraction == 0
    is_last = fraction == 1
    notebook_size = (num_gaps.log() / LOG_GAPS_SCALE).expand_as(fraction)
    position = torch.stack([fraction, is_first, is_last, notebook_size], dim=2)
    return torch.cat([around_gaps(batch.clues.code_forms), position], dim=2)


def _markdown_affinities(markdown: Tensor, clues: Clues) -> Tensor:
    """Weigh each markdown cell's resemblance to the others, by words and by vectors: [2, markdown, markdown].

    A row adds up to nearly 1, unless its cell resembles no other.
    """
    cosines = (markdown @ markdown.mT).clamp(min=0)
    is_other_cell = 1 - torch.eye(markdown.shape[1], device=markdown.device)
    affinities = torch.stack([clues.among, cosines], dim=1) ** 2 * is_other_cell
    return affinities / (affinities.sum(dim=3, keepdim=True) + AFFINITY_EPS)


def blur_kernels(gap_mask: Tensor) -> Tensor:
    """Make the matrices that spread a probability over nearby gaps, one for each width: [blurs, gaps, gaps]."""
    indices = torch.arange(gap_mask.shape[2], device=gap_mask.device)
    distances = (indices[:, None] - indices).abs()
    return (torch.stack([-distances / width for width in BLUR_WIDTHS]) + gap_mask[:, None]).softmax(dim=3)


def _neighbour_features(probs: Tensor, affinities: Tensor, blurs: Tensor) -> Tensor:
    """Describe what is likely to lie near each gap, given the current probabilities, [markdown, gaps].

    Returns [markdown, gaps, NUM_NEIGHBOUR_FEATURES].
    """
    probs = probs[:, None]
    similar_cells_near = ((affinities @ probs)[:, :, None] @ blurs[:, None]).flatten(1, 2)  # [2 * blurs, ...]
    this_cell_near = probs @ blurs[:, 1:]  # [blurs - 1, markdown, gaps]
    densities = torch.cat([similar_cells_near, this_cell_near], dim=1)
    other_cells_inside = probs.sum(dim=2, keepdim=True) - probs  # their expected number
    features = torch.cat([(densities + DENSITY_EPS).log(), other_cells_inside.log1p()], dim=1)
    return features.permute(0, 2, 3, 1)
