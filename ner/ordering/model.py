"""The decoders, which turn the vectors of a notebook's cells into three tables of logits, and their loss.

N code cells leave N + 1 *gaps* in which a markdown cell can stand. Gap j lies just before code cell j, and the last
gap lies after all the code. docs/ordering.md describes the model step by step.

The notebooks of a batch are padded to one size, and masks keep the padding out of every result.

The modules' attribute names are the keys of stored checkpoints and optimiser state. Do not rename them.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.cpu import dropout, is_autocasting
from ner.ordering.batch import NotebookBatch
from ner.ordering.matcher import Matcher
from ner.ordering.reviser import Reviser

NUM_HEADS = 4

# Sinusoidal position encodings, after Vaswani et al. 2017.
NUM_FREQUENCIES = 16
ABSOLUTE_BASE = 1000.0  # over a gap's index, frequencies fall from 1 towards 1 / ABSOLUTE_BASE
RELATIVE_BASE = 32.0  # over the whole notebook, they rise from a quarter turn towards RELATIVE_BASE times that

INITIAL_GAP_KERNEL = (0.3, 1.0)  # the weights of the code cell before a gap, and of the one after it
INITIAL_SIMILARITY_SCALE = 0.7
MIN_PROBABILITY = 0.001  # keeps the logits of a certain prediction finite


class Outputs(NamedTuple):
    """The logits. Each row is a markdown cell."""

    before: Tensor  # [notebooks, markdown, gaps]: the cell is in an earlier gap than this one
    inside: Tensor  # [notebooks, markdown, gaps]: the cell is in this gap
    precedes: Tensor  # [notebooks, markdown, markdown]: the cell comes before this other one


def identity_linear(in_features: int, out_features: int, scale: float = 1.0) -> nn.Linear:
    """Make a linear layer that starts as `scale` times the identity.

    Similar cells then attract each other from the first step, which a few thousand notebooks could not teach.
    """
    layer = nn.Linear(in_features, out_features)
    with torch.no_grad():
        layer.weight.copy_(scale * torch.eye(out_features, in_features))
        layer.bias.zero_()
    return layer


class Attention(nn.Module):
    """Pre-norm multi-head attention, in which each notebook attends only to itself. Its output starts at zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.source_norm = nn.LayerNorm(width)
        self.query = identity_linear(width, width)
        self.key = identity_linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = identity_linear(width, width, scale=0.0)

    def forward(self, hidden: Tensor, source: Tensor, is_source: Tensor) -> Tensor:
        """Let `hidden`, [notebooks, rows, width], attend to the real rows of `source`."""
        source = self.source_norm(source)
        query, key, value = (
            rows.unflatten(2, (NUM_HEADS, -1)).transpose(1, 2)
            for rows in (self.query(self.norm(hidden)), self.key(source), self.value(source))
        )
        attended = F.scaled_dot_product_attention(query, key, value, is_source[:, None, None])
        return self.output(attended.transpose(1, 2).flatten(2))


class DecoderLayer(nn.Module):
    """Self-attention, cross-attention and a feed-forward block, with no causal mask. It starts as the identity."""

    def __init__(self, width: int, dropout_p: float) -> None:
        super().__init__()
        self.dropout_p = dropout_p
        self.own = Attention(width)  # self-attention
        self.other = Attention(width)  # cross-attention: from gaps to markdown, or from markdown to gaps
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, width)
        self.down = identity_linear(width, width, scale=0.0)

    def forward(self, hidden: Tensor, is_real: Tensor, other: Tensor, is_other: Tensor) -> Tensor:
        """Update `hidden`, [notebooks, rows, width], from itself and from `other`, [notebooks, other rows, width]."""
        hidden = hidden + self._dropout(self.own(hidden, hidden, is_real))
        hidden = hidden + self._dropout(self.other(hidden, other, is_other))
        return hidden + self._dropout(self.down(F.gelu(self.up(self.norm(hidden)))))

    def _dropout(self, values: Tensor) -> Tensor:
        return dropout(values, self.dropout_p, self.training)


class CellProjection(nn.Module):
    """Projects each cell's vector, and subtracts a projection of the mean of its notebook's vectors.

    That mean is the notebook's topic, which says nothing about the order of its cells.
    """

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        self.cell = identity_linear(in_features, width)
        self.mean = identity_linear(in_features, width)

    def forward(self, vectors: Tensor, is_real: Tensor) -> Tensor:
        """Map [notebooks, cells, in_features] to [notebooks, cells, width]. The padding is zeros in both."""
        is_real = is_real[..., None]
        vectors = F.layer_norm(vectors, vectors.shape[2:]) * is_real
        means = vectors.sum(dim=1, keepdim=True) / is_real.sum(dim=1, keepdim=True).clamp(min=1)
        return (self.cell(vectors) - self.mean(means)) * is_real


class Decoders(nn.Module):
    """Two interleaved stacks of decoder layers, one over the gaps and one over the markdown cells."""

    def __init__(
        self, code_width: int, markdown_width: int, layers: int, dropout_p: float, matcher: bool, reviser: bool
    ) -> None:
        super().__init__()
        width = code_width
        self.dropout_p = dropout_p
        self.code = CellProjection(code_width, width)
        self.markdown = CellProjection(markdown_width, width)
        self.gaps = nn.Conv1d(width, width, kernel_size=2)
        self.absolute = nn.Linear(2 * NUM_FREQUENCIES, width)
        self.relative = nn.Linear(2 * NUM_FREQUENCIES, width)
        self.gap_layers = nn.ModuleList(DecoderLayer(width, self.dropout_p) for _ in range(layers))
        self.markdown_layers = nn.ModuleList(DecoderLayer(width, self.dropout_p) for _ in range(layers))
        self.gap_norm = nn.LayerNorm(width)
        self.markdown_norm = nn.LayerNorm(width)
        self.from_markdown = nn.Linear(width, 4 * width)  # the queries of all three tables, and the keys of `precedes`
        self.from_gaps = nn.Linear(width, 2 * width)  # the keys of `before` and of `inside`
        self.matcher = Matcher() if matcher else None
        self.reviser = Reviser() if reviser else None
        self._initialise(width)

    @torch.no_grad()
    def _initialise(self, width: int) -> None:
        """Start `before` at zero, and `inside` as a markdown cell's similarity to the code around a gap."""
        identity = torch.eye(width)
        before = slice(0, width)
        inside = slice(width, 2 * width)
        self.gaps.weight.copy_(identity[..., None] * torch.tensor(INITIAL_GAP_KERNEL))
        self.from_markdown.weight[before] = 0.0
        self.from_markdown.bias[before] = 0.0
        self.from_markdown.weight[inside] = INITIAL_SIMILARITY_SCALE * identity
        self.from_markdown.bias[inside] = 0.0
        self.from_gaps.weight[inside] = INITIAL_SIMILARITY_SCALE * identity

    def forward(self, batch: NotebookBatch) -> Outputs:
        """Compute the tables of a batch. Every notebook needs at least one markdown cell."""
        if is_autocasting(batch.code.device):
            # A CPU builds a bf16 kernel for each new shape, and no two batches have the same shapes.
            with torch.autocast("cpu", enabled=False):
                return self.forward(batch)

        code = self.code(dropout(batch.code, self.dropout_p, self.training), batch.is_code)
        markdown = self.markdown(dropout(batch.markdown, self.dropout_p, self.training), batch.is_markdown)

        # With zeros at both ends, the convolution turns N code cells into N + 1 gaps.
        gaps = self.gaps(F.pad(code, (0, 0, 1, 1)).mT).mT + self._position_encodings(batch)
        # Markdown gets no position encoding, so the order in which it is given cannot matter.
        cells = markdown
        for gap_layer, markdown_layer in zip(self.gap_layers, self.markdown_layers, strict=True):
            gaps = gap_layer(gaps, batch.is_gap, cells, batch.is_markdown)
            cells = markdown_layer(cells, batch.is_markdown, gaps, batch.is_gap)

        tables = _dot_product_tables(self.from_markdown(self.markdown_norm(cells)), self.from_gaps(self.gap_norm(gaps)))
        if not (self.matcher or self.reviser):
            return tables
        scores, precedes = tables.inside, tables.precedes
        if self.matcher:
            scores = self.matcher(scores, code, markdown, batch)
        if self.reviser:
            scores, precedes = self.reviser(scores, precedes, code, markdown, batch)
        before, inside = implied(scores)
        return Outputs(tables.before + before, inside, precedes)

    def _position_encodings(self, batch: NotebookBatch) -> Tensor:
        """Encode each gap's index, and how far through its notebook it lies. Returns [notebooks, gaps, width]."""
        device = batch.code.device
        exponents = torch.arange(NUM_FREQUENCIES, device=device) / NUM_FREQUENCIES
        indices = torch.arange(batch.is_gap.shape[1], device=device)
        absolute_angles = indices[:, None] * torch.pow(ABSOLUTE_BASE, -exponents)
        relative_angles = batch.gap_fractions()[..., None] * math.pi / 2 * torch.pow(RELATIVE_BASE, exponents)
        return self.absolute(_sinusoids(absolute_angles)) + self.relative(_sinusoids(relative_angles))


def _sinusoids(angles: Tensor) -> Tensor:
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def _dot_product_tables(from_markdown: Tensor, from_gaps: Tensor) -> Outputs:
    """Turn the projections of the markdown cells and of the gaps, 4 and 2 times the width, into logits in fp32."""
    before_queries, inside_queries, precedes_queries, precedes_keys = from_markdown.chunk(4, dim=2)
    before_keys, inside_keys = from_gaps.chunk(2, dim=2)
    scale = before_keys.shape[2] ** -0.5
    return Outputs(
        before=(before_queries @ before_keys.mT).float() * scale,
        inside=(inside_queries @ inside_keys.mT).float() * scale,
        precedes=(precedes_queries @ precedes_keys.mT).float() * scale,
    )


def implied(log_chances: Tensor) -> tuple[Tensor, Tensor]:
    """Turn each cell's log-probabilities over the gaps into the logits of `before` and `inside`.

    All three are [..., gaps].
    """
    probs = log_chances.exp()
    in_earlier_gap = probs.cumsum(dim=-1) - probs
    before = (in_earlier_gap * (1 - 2 * MIN_PROBABILITY) + MIN_PROBABILITY).logit()
    inside = log_chances - torch.log1p(-(1 - MIN_PROBABILITY) * probs)
    return before, inside


def ordering_loss(
    outputs: Outputs, batch: NotebookBatch, gaps: Tensor, ranks: Tensor, max_weight: float, sum_weight: float
) -> Tensor:
    """Sum the notebooks' losses, given each markdown cell's true gap and its rank, both [notebooks, markdown].

    Each table adds the mean of its binary cross-entropies, `max_weight` times their largest, and `sum_weight` times
    their sum. The sum makes a long notebook count for more, as it does in the pooled tau.
    """

    def loss_of(logits: Tensor, targets: Tensor, is_real: Tensor) -> Tensor:
        losses = F.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none") * is_real
        counts = is_real.sum(dim=(1, 2)).clamp(min=1)
        return losses.sum(dim=(1, 2)) * (1 / counts + sum_weight) + max_weight * losses.amax(dim=(1, 2))

    gap_indices = torch.arange(batch.is_gap.shape[1], device=gaps.device)
    is_place = batch.is_markdown[..., None] & batch.is_gap[:, None]
    before = loss_of(outputs.before, gaps[..., None] < gap_indices, is_place)
    inside = loss_of(outputs.inside, gaps[..., None] == gap_indices, is_place)

    is_pair = batch.is_markdown[..., None] & batch.is_markdown[:, None] & (ranks[..., None] != ranks[:, None])
    precedes = loss_of(outputs.precedes, ranks[..., None] < ranks[:, None], is_pair)
    return (before + inside + precedes).sum()
