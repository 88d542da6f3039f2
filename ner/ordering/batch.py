"""Pads notebooks to one size, so that each operation of the decoders serves all of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ner.hardware import to_device
from ner.ordering.cells import Cells
from ner.ordering.clues import Clues
from ner.ordering.hints import Hints


class NotebookBatch(NamedTuple):
    """Notebooks side by side. Each tensor's first axis runs over them, and its padding is zeros."""

    code: Tensor  # [notebooks, code, code_width]
    markdown: Tensor  # [notebooks, markdown, markdown_width]
    clues: Clues
    hints: Hints
    is_code: Tensor  # [notebooks, code], true at real cells
    is_markdown: Tensor  # [notebooks, markdown]
    is_gap: Tensor  # [notebooks, code + 1]

    def gap_fractions(self) -> Tensor:
        """Returns how far through its notebook each gap lies, from 0 to 1: [notebooks, gaps]."""
        indices = torch.arange(self.is_gap.shape[1], device=self.is_gap.device)
        return indices / self.is_code.sum(dim=1, keepdim=True).clamp(min=1)


def collate_notebooks(code: Tensor, markdown: Tensor, notebooks: Sequence[Cells[Any]]) -> NotebookBatch:
    """Makes a batch of the notebooks' vectors, which lie end to end on the device, and of their clues on the host."""
    device = code.device
    clues = [cells.clues for cells in notebooks]
    is_code = stack_padded([np.ones(len(each.code_forms), dtype=bool) for each in clues])
    is_markdown = stack_padded([np.ones(len(each.markdown_forms), dtype=bool) for each in clues])
    is_gap = np.pad(is_code, ((0, 0), (1, 0)), constant_values=True)

    def padded(features: Sequence[tuple[Tensor, ...]]) -> list[Tensor]:
        kinds = zip(*features, strict=True)
        return [to_device(stack_padded([own.numpy() for own in kind]), device) for kind in kinds]

    return NotebookBatch(
        _spread(code, is_code),
        _spread(markdown, is_markdown),
        Clues(*padded(clues)),
        Hints(*padded([cells.hints for cells in notebooks])),
        *(to_device(mask, device) for mask in (is_code, is_markdown, is_gap)),
    )


def stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stacks arrays, with zeros at the end of each axis."""
    largest = np.max([array.shape for array in arrays], axis=0)
    stacked = np.zeros((len(arrays), *largest), dtype=arrays[0].dtype)
    for place, array in zip(stacked, arrays, strict=True):
        place[tuple(map(slice, array.shape))] = array
    return stacked


def _spread(vectors: Tensor, is_real: np.ndarray) -> Tensor:
    """Maps [cells, width] to [notebooks, most cells, width]."""
    rows = is_real.cumsum().reshape(is_real.shape) * is_real  # row 0 is the padding
    return F.embedding(to_device(rows, vectors.device), F.pad(vectors, (0, 0, 1, 0)))
