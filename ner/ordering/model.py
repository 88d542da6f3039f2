"""The decoders, which turn the vectors of a notebook's cells into three tables of logits, and their loss.

N code cells leave N + 1 *gaps* in which a markdown cell can stand. Gap j lies just before code cell j, and the last
gap lies after all the code. docs/ordering.md describes the model step by step.

The notebooks of a batch are packed end to end with no padding, and a list of `sizes` gives each one's number of rows.
Those lists are plain Python, so a training step never waits for the device.

The modules' attribute names are the keys of stored checkpoints and optimiser state. Do not rename them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.cpu import dropout, is_autocasting
from ner.ordering.clues import Clues
from ner.ordering.matcher import Matcher

NUM_HEADS = 4

# Sinusoidal position encodings, after Vaswani et al. 2017.
NUM_FREQUENCIES = 16
ABSOLUTE_BASE = 1000.0  # over a gap's index, frequencies fall from 1 towards 1 / ABSOLUTE_BASE
RELATIVE_BASE = 32.0  # over the whole notebook, they rise from a quarter turn towards RELATIVE_BASE times that

INITIAL_GAP_KERNEL = (0.3, 1.0)  # the weights of the code cell before a gap, and of the one after it
INITIAL_SIMILARITY_SCALE = 0.7
MIN_PROBABILITY = 0.001  # keeps the logits of a certain prediction finite


class Outputs(NamedTuple):
    """The logits for one notebook. Each row is a markdown cell."""

    before: Tensor  # [markdown, gaps]: the cell is in an earlier gap than this one
    inside: Tensor  # [markdown, gaps]: the cell is in this gap
    precedes: Tensor  # [markdown, markdown]: the cell comes before this other one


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

    def forward(self, hidden: Tensor, sizes: list[int], source: Tensor, source_sizes: list[int]) -> Tensor:
        """Let `hidden`, [rows, width], attend to `source`, [source rows, width]. Returns [rows, width]."""
        source = self.source_norm(source)
        keys = _split_heads_and_notebooks(self.key(source), source_sizes)
        values = _split_heads_and_notebooks(self.value(source), source_sizes)
        queries = _split_heads_and_notebooks(self.query(self.norm(hidden)), sizes)
        attended = [F.scaled_dot_product_attention(q, k, v) for q, k, v in zip(queries, keys, values, strict=True)]
        packed = torch.cat(attended, dim=2).squeeze(0)  # [heads, rows, head width]
        return self.output(packed.transpose(0, 1).flatten(1))


def _split_heads_and_notebooks(packed: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    """Split [rows, width] into a tensor for each notebook, [1, heads, its rows, head width]."""
    by_head = packed.unflatten(1, (NUM_HEADS, -1)).transpose(0, 1)
    return by_head.unsqueeze(0).split(sizes, dim=2)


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

    def forward(self, hidden: Tensor, sizes: list[int], other: Tensor, other_sizes: list[int]) -> Tensor:
        """Update `hidden`, [rows, width], from itself and from `other`, [other rows, width]."""
        hidden = hidden + self._dropout(self.own(hidden, sizes, hidden, sizes))
        hidden = hidden + self._dropout(self.other(hidden, sizes, other, other_sizes))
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

    def forward(self, vectors: Tensor, sizes: list[int]) -> list[Tensor]:
        """Turn packed vectors, [cells, in_features], into a tensor for each notebook, [its cells, width]."""
        vectors = F.layer_norm(vectors, vectors.shape[1:])
        means = torch.stack([cells.sum(dim=0) / max(len(cells), 1) for cells in vectors.split(sizes)])
        topics = self.mean(means)
        projected = self.cell(vectors).split(sizes)
        return [cells - topic for cells, topic in zip(projected, topics, strict=True)]


class Decoders(nn.Module):
    """Two interleaved stacks of decoder layers, one over the gaps and one over the markdown cells."""

    def __init__(self, code_width: int, markdown_width: int, layers: int, dropout_p: float, matcher: bool) -> None:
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

    def forward(self, code: Tensor, markdown: Tensor, clues: Sequence[Clues]) -> list[Outputs]:
        """Compute the tables of each notebook in a batch. Every notebook needs at least one markdown cell.

        `code` is [code cells, code_width] and `markdown` is [markdown cells, markdown_width], both packed. `clues`
        has an entry for each notebook, which must already be on the same device.
        """
        if is_autocasting(code.device):
            # A CPU builds a bf16 kernel for each new shape, and no two notebooks have the same shapes.
            with torch.autocast("cpu", enabled=False):
                return self.forward(code, markdown, clues)

        code_sizes = [len(notebook.code_forms) for notebook in clues]
        markdown_sizes = [len(notebook.markdown_forms) for notebook in clues]
        gap_sizes = [size + 1 for size in code_sizes]

        code = dropout(code, self.dropout_p, self.training)
        markdown = dropout(markdown, self.dropout_p, self.training)
        code_by_notebook = self.code(code, code_sizes)
        markdown_by_notebook = self.markdown(markdown, markdown_sizes)

        # Markdown gets no position encoding, so the order in which it is given cannot matter.
        markdown = torch.cat(markdown_by_notebook)
        gaps = self._gap_vectors(code_by_notebook) + self._position_encodings(gap_sizes, code.device)
        for gap_layer, markdown_layer in zip(self.gap_layers, self.markdown_layers, strict=True):
            gaps = gap_layer(gaps, gap_sizes, markdown, markdown_sizes)
            markdown = markdown_layer(markdown, markdown_sizes, gaps, gap_sizes)

        from_markdown = self.from_markdown(self.markdown_norm(markdown)).split(markdown_sizes)
        from_gaps = self.from_gaps(self.gap_norm(gaps)).split(gap_sizes)
        outputs = []
        for index in range(len(clues)):
            before, inside, precedes = _dot_product_tables(from_markdown[index], from_gaps[index])
            if self.matcher is not None:
                log_probs = self.matcher(inside, code_by_notebook[index], markdown_by_notebook[index], clues[index])
                implied_before, inside = implied(log_probs)
                before = before + implied_before
            outputs.append(Outputs(before, inside, precedes))
        return outputs

    def _gap_vectors(self, code_by_notebook: list[Tensor]) -> Tensor:
        """Convolve the code cells on either side of each gap into its vector. Returns [gaps, width], packed."""
        # One row of zeros before each notebook, and one after the last, pads them all: N cells give N + 1 gaps.
        separated = torch.cat([F.pad(cells, (0, 0, 1, 0)) for cells in code_by_notebook])
        padded = F.pad(separated, (0, 0, 0, 1))
        return self.gaps(padded.T).T

    def _position_encodings(self, gap_sizes: list[int], device: torch.device) -> Tensor:
        """Encode each gap's index, and how far through its notebook it lies. Returns [gaps, width], packed."""
        exponents = torch.arange(NUM_FREQUENCIES, device=device) / NUM_FREQUENCIES
        indices = torch.cat([torch.arange(size, device=device) for size in gap_sizes])
        fractions = torch.cat([torch.linspace(0, 1, size, device=device) for size in gap_sizes])
        absolute_angles = indices[:, None] * torch.pow(ABSOLUTE_BASE, -exponents)
        relative_angles = fractions[:, None] * math.pi / 2 * torch.pow(RELATIVE_BASE, exponents)
        return self.absolute(_sinusoids(absolute_angles)) + self.relative(_sinusoids(relative_angles))


def _sinusoids(angles: Tensor) -> Tensor:
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def _dot_product_tables(from_markdown: Tensor, from_gaps: Tensor) -> Outputs:
    """Turn one notebook's projections, [markdown, 4 * width] and [gaps, 2 * width], into its logits, in fp32."""
    before_queries, inside_queries, precedes_queries, precedes_keys = from_markdown.chunk(4, dim=1)
    before_keys, inside_keys = from_gaps.chunk(2, dim=1)
    scale = before_keys.shape[1] ** -0.5
    return Outputs(
        before=(before_queries @ before_keys.T).float() * scale,
        inside=(inside_queries @ inside_keys.T).float() * scale,
        precedes=(precedes_queries @ precedes_keys.T).float() * scale,
    )


def implied(log_chances: Tensor) -> tuple[Tensor, Tensor]:
    """Turn each cell's log-probabilities over the gaps into the logits of `before` and `inside`.

    All three are [markdown, gaps].
    """
    probs = log_chances.exp()
    in_earlier_gap = probs.cumsum(dim=1) - probs
    before = (in_earlier_gap * (1 - 2 * MIN_PROBABILITY) + MIN_PROBABILITY).logit()
    inside = log_chances - torch.log1p(-(1 - MIN_PROBABILITY) * probs)
    return before, inside


def ordering_loss(outputs: Outputs, gaps: Tensor, ranks: Tensor, max_weight: float, sum_weight: float) -> Tensor:
    """Compute one notebook's loss from each markdown cell's true gap and its rank among all cells, both [markdown].

    Each table adds the mean of its binary cross-entropies, `max_weight` times their largest, and `sum_weight` times
    their sum. The sum makes a long notebook count for more, as it does in the pooled tau.
    """

    def cross_entropies(logits: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none")

    def reduce(losses: Tensor, count: int) -> Tensor:
        return losses.sum() * (1 / count + sum_weight) + max_weight * losses.max()

    gap_indices = torch.arange(outputs.before.shape[1], device=gaps.device)
    before = cross_entropies(outputs.before, gaps[:, None] < gap_indices)
    inside = cross_entropies(outputs.inside, gaps[:, None] == gap_indices)

    is_other_cell = ranks[:, None] != ranks
    precedes = cross_entropies(outputs.precedes, ranks[:, None] < ranks) * is_other_cell
    cell_pairs = max(len(ranks) * (len(ranks) - 1), 1)

    terms = [reduce(before, before.numel()), reduce(inside, inside.numel()), reduce(precedes, cell_pairs)]
    return torch.stack(terms).sum()
