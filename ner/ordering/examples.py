"""Notebooks as training examples, and the model that the loop sees."""

from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ner import cpu
from ner.config.sections import OrderingConfig
from ner.encoder.windows import batches_by_length
from ner.hardware import to_device
from ner.ordering.batch import collate_notebooks, stack_padded
from ner.ordering.cells import Cells, encode_cells
from ner.ordering.model import ordering_loss
from ner.ordering.notebook import Notebook
from ner.ordering.orderer import Orderer

# Notebooks of similar size are padded together, up to this many pairs of cells. Memory limits the first, and the
# arithmetic that padding wastes limits the second.
GROUP_PAIRS = 2**22
CPU_GROUP_PAIRS = 2**14


class NotebookExample(NamedTuple):
    cells: Cells[Any]
    gaps: np.ndarray  # [markdown], the true gap of each cell
    ranks: np.ndarray  # [markdown], its true place in the notebook
    tokens: int  # or with cached vectors, cells


def make_example(notebook: Notebook, cells: Cells[Any]) -> NotebookExample:
    ranks = np.array(notebook.markdown)
    kinds = (cells.code, cells.markdown)
    tokens = sum(len(kind) if isinstance(kind, Tensor) else sum(map(len, kind)) for kind in kinds)
    return NotebookExample(cells, np.searchsorted(notebook.code, ranks), ranks, tokens)


def with_repeats(notebooks: Sequence[Notebook], power: float) -> list[int]:
    """Returns the indices of an epoch's notebooks. One with k times the median of cells comes k ** power times."""
    sizes = [len(notebook.code) + len(notebook.markdown) for notebook in notebooks]
    median_size = median(sizes)
    repeats = [max(round((size / median_size) ** power), 1) for size in sizes]
    return np.repeat(np.arange(len(sizes)), repeats).tolist()


class OrderingModel(nn.Module):
    """Sums the loss over a batch of notebooks. With cached vectors, the encoders are neither optimised nor saved."""

    def __init__(self, orderer: Orderer, settings: OrderingConfig) -> None:
        super().__init__()
        self.settings = settings
        self.device = orderer.hardware.device
        self.decoders = orderer.decoders
        self.encoders = nn.ModuleList(pretrained.encoder for pretrained in orderer.encoders if not settings.cached)

    def forward(self, examples: list[NotebookExample]) -> tuple[Tensor, int]:
        sizes = [(len(example.cells.code) + len(example.cells.markdown)) ** 2 for example in examples]
        groups = batches_by_length(sizes, CPU_GROUP_PAIRS if cpu.uses_tricks(self.device) else GROUP_PAIRS)
        losses = [self._loss([examples[index] for index in group]) for group in groups]
        return torch.stack(losses).sum(), len(examples)

    def _loss(self, group: list[NotebookExample]) -> Tensor:
        code = self._vectors([example.cells.code for example in group], encoder_index=0)
        markdown = self._vectors([example.cells.markdown for example in group], encoder_index=-1)
        batch = collate_notebooks(code, markdown, [example.cells for example in group])
        gaps = to_device(stack_padded([example.gaps for example in group]), self.device)
        ranks = to_device(stack_padded([example.ranks for example in group]), self.device)
        weights = self.settings.max_weight, self.settings.sum_weight
        return ordering_loss(self.decoders(batch), batch, gaps, ranks, *weights)

    def _vectors(self, notebooks: list[Any], encoder_index: int) -> Tensor:
        """Returns [cells, hidden_size] for one kind of cell, with the notebooks end to end."""
        if self.settings.cached:
            return to_device(torch.cat(notebooks), self.device)
        encoder: Any = self.encoders[encoder_index]
        return encode_cells(encoder, [ids for cells in notebooks for ids in cells], self.device)
