"""From the vectors of code and markdown cells to three tables of logits, and their loss.

A batch's notebooks lie end to end, with no padding. Only attention and the tables take them one at a time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.encoder.dropout import dropout
from ner.encoder.hardware import bf16_on_cpu
from ner.tasks.ordering.clues import Clues
from ner.tasks.ordering.matcher import Matcher

HEADS, FREQUENCIES = 4, 16


class Outputs(NamedTuple):
    """Of one notebook. Gap j lies just before code cell j, and the last gap after all code."""

    before: Tensor  # [markdown, gaps]: the cell is in an earlier gap than this one
    inside: Tensor  # [markdown, gaps]: it is in this one
    precedes: Tensor  # [markdown, markdown]: it comes before that cell


def identity(inputs: int, outputs: int, scale: float = 1.0) -> nn.Linear:
    """Similar cells attract each other from the first step, which a few thousand notebooks could not teach."""
    layer = nn.Linear(inputs, outputs)
    with torch.no_grad():
        layer.weight.copy_(scale * torch.eye(outputs, inputs))
        layer.bias.zero_()
    return layer


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.source_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key = identity(width, width), identity(width, width)
        self.value, self.output = nn.Linear(width, width), identity(width, width, 0.0)

    def forward(self, hidden: Tensor, sizes: list[int], source: Tensor, source_sizes: list[int]) -> Tensor:
        def by_notebook(values: Tensor, counts: list[int]) -> Sequence[Tensor]:
            return values.unflatten(1, (HEADS, -1)).transpose(0, 1)[None].split(counts, dim=2)

        source = self.source_norm(source)
        keys, values = by_notebook(self.key(source), source_sizes), by_notebook(self.value(source), source_sizes)
        mixed = map(F.scaled_dot_product_attention, by_notebook(self.query(self.norm(hidden)), sizes), keys, values)
        return self.output(torch.cat(list(mixed), dim=2)[0].transpose(0, 1).flatten(1))


class DecoderLayer(nn.Module):
    """Attends to its own kind and then to the other, with no causal mask. At first it changes nothing."""

    def __init__(self, width: int, rate: float) -> None:
        super().__init__()
        self.own, self.other, self.rate = Attention(width), Attention(width), rate
        self.norm, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, width), identity(width, width, 0.0)

    def forward(self, hidden: Tensor, sizes: list[int], other: Tensor, other_sizes: list[int]) -> Tensor:
        hidden = hidden + dropout(self.own(hidden, sizes, hidden, sizes), self.rate, self.training)
        hidden = hidden + dropout(self.other(hidden, sizes, other, other_sizes), self.rate, self.training)
        return hidden + dropout(self.down(F.gelu(self.up(self.norm(hidden)))), self.rate, self.training)


class CellInput(nn.Module):
    """A notebook's cells share its topic, which says nothing of their order. So their mean is taken off, at first."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.cell, self.mean = identity(inputs, width), identity(inputs, width)

    def forward(self, vectors: Tensor, sizes: list[int]) -> list[Tensor]:
        vectors = F.layer_norm(vectors, vectors.shape[1:])
        means = self.mean(torch.stack([part.sum(0) / max(len(part), 1) for part in vectors.split(sizes)]))
        return [part - mean for part, mean in zip(self.cell(vectors).split(sizes), means, strict=True)]


class Decoders(nn.Module):
    def __init__(self, code_width: int, markdown_width: int, pairs: int, rate: float, matcher: bool) -> None:
        super().__init__()
        width, self.rate = code_width, rate
        self.code, self.markdown = CellInput(code_width, width), CellInput(markdown_width, width)
        self.gaps = nn.Conv1d(width, width, kernel_size=2)
        self.absolute, self.relative = nn.Linear(2 * FREQUENCIES, width), nn.Linear(2 * FREQUENCIES, width)
        self.gap_layers = nn.ModuleList(DecoderLayer(width, rate) for _ in range(pairs))
        self.markdown_layers = nn.ModuleList(DecoderLayer(width, rate) for _ in range(pairs))
        self.gap_norm, self.markdown_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.from_markdown, self.from_gaps = nn.Linear(width, 4 * width), nn.Linear(width, 2 * width)
        self.matcher = Matcher() if matcher else None
        with torch.no_grad():  # `before` starts at zero, and `inside` as a cell's similarity to the code after a gap
            self.gaps.weight.copy_(torch.eye(width)[..., None] * torch.tensor([0.3, 1.0]))
            self.from_markdown.weight[:width], self.from_markdown.bias[: 2 * width] = 0.0, 0.0
            self.from_markdown.weight[width : 2 * width] = self.from_gaps.weight[width:] = 0.7 * torch.eye(width)

    def forward(self, code: Tensor, markdown: Tensor, clues: Sequence[Clues]) -> list[Outputs]:
        """Every notebook needs at least one markdown cell. Those get no positions, so their order is of no account."""
        if bf16_on_cpu(code.device):  # no two notebooks have the same shapes
            with torch.autocast("cpu", enabled=False):
                return self.forward(code, markdown, clues)
        sizes, code_sizes = [len(each.markdown_forms) for each in clues], [len(each.code_forms) for each in clues]
        code, markdown = (dropout(each, self.rate, self.training) for each in (code, markdown))
        code_parts, markdown_parts = self.code(code, code_sizes), self.markdown(markdown, sizes)
        markdown, gap_sizes = torch.cat(markdown_parts), [size + 1 for size in code_sizes]
        # One zero before each notebook and one after the last pad them all: N cells give N + 1 gaps.
        padded = F.pad(torch.cat([F.pad(part, (0, 0, 1, 0)) for part in code_parts]), (0, 0, 0, 1))
        gaps = self.gaps(padded.T).T + self._positions(gap_sizes, code.device)
        for gap_layer, markdown_layer in zip(self.gap_layers, self.markdown_layers, strict=True):
            gaps = gap_layer(gaps, gap_sizes, markdown, sizes)
            markdown = markdown_layer(markdown, sizes, gaps, gap_sizes)

        scale, outputs = gaps.shape[1] ** -0.5, []
        of_markdown = self.from_markdown(self.markdown_norm(markdown)).split(sizes)
        of_gaps = self.from_gaps(self.gap_norm(gaps)).split(gap_sizes)
        for cells, places, own, *parts in zip(of_markdown, of_gaps, clues, code_parts, markdown_parts, strict=True):
            *queries, later = cells.chunk(4, dim=1)
            keys = (*places.chunk(2, dim=1), later)
            before, inside, precedes = (
                (query @ key.T).float() * scale for query, key in zip(queries, keys, strict=True)
            )
            if self.matcher:
                earlier, inside = implied(self.matcher(inside, *parts, Clues(*(each.to(code.device) for each in own))))
                before = before + earlier
            outputs.append(Outputs(before, inside, precedes))
        return outputs

    def _positions(self, sizes: list[int], device: torch.device) -> Tensor:
        steps = torch.arange(FREQUENCIES, device=device) / FREQUENCIES
        index = torch.cat([torch.arange(size, device=device) for size in sizes])[:, None]
        share = torch.cat([torch.linspace(0, 1, size, device=device) for size in sizes])[:, None]
        angles = (index * 1000.0**-steps, share * math.pi / 2 * 32.0**steps)
        absolute, relative = (torch.cat([each.sin(), each.cos()], dim=1) for each in angles)
        return self.absolute(absolute) + self.relative(relative)


def implied(log_chances: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of `before` and `inside` that follow from each cell's distribution over the gaps, kept finite."""
    chances = log_chances.exp()
    earlier = (chances.cumsum(dim=1) - chances) * 0.998 + 0.001
    return earlier.logit(), log_chances - (-0.999 * chances).log1p()


def ordering_loss(outputs: Outputs, gaps: Tensor, ranks: Tensor, max_weight: float, sum_weight: float) -> Tensor:
    """For each table, the mean of its BCE, plus shares of the largest and of the sum. Both arguments are [markdown]."""
    places = torch.arange(outputs.before.shape[1], device=gaps.device)
    targets = (gaps[:, None] < places, gaps[:, None] == places, ranks[:, None] < ranks)
    tables = [
        F.binary_cross_entropy_with_logits(logits, target.float(), reduction="none")
        for logits, target in zip(outputs, targets, strict=True)
    ]
    tables[2] = tables[2] * (ranks[:, None] != ranks)
    counts = (tables[0].numel(), tables[1].numel(), max(len(ranks) * (len(ranks) - 1), 1))
    terms = [t.sum() * (1 / count + sum_weight) + max_weight * t.max() for t, count in zip(tables, counts, strict=True)]
    return torch.stack(terms).sum()
