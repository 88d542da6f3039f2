"""Pads and masks a batch of sequences, and makes the indices that let the encoder drop the padding again.

All indices are made here, on the host, so that a step never has to wait for the device. docs/extending.md works
through an example.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ner import cpu
from ner.encoder.windows import Window
from ner.hardware import to_device

ACCELERATOR_BATCH_TOKENS = 16384
SHORTEST_BUCKET = 64  # in tokens. Most batches of sentences fit it, and on an accelerator less would be no faster.


@dataclass
class TokenBatch:
    """A padded batch. The encoder works on its packed form: the real tokens of all sequences, end to end."""

    ids: Tensor  # [sequences, longest], padded
    mask: Tensor  # [sequences, longest], true at real tokens
    token_indices: Tensor  # [tokens], where each real token is in the flattened `ids`
    positions: Tensor  # [tokens], each token's position in its own sequence

    # Attention needs rectangles. It runs on groups of sequences of similar length, each padded to its own longest.
    group_masks: list[Tensor]  # each [sequences of the group, its longest], true at real tokens
    packed_indices: Tensor  # [places in all groups], the packed token that fills each place
    padded_indices: Tensor  # [tokens], the place in the groups of each packed token

    def rounded_up(self, round_up: Callable[[Tensor], Tensor] = cpu.round_up) -> "TokenBatch":
        """Adds filler tokens at the end, to which nothing attends, so that batches come in few sizes."""
        return replace(
            self,
            token_indices=round_up(self.token_indices),
            positions=round_up(self.positions),
            padded_indices=round_up(self.padded_indices),
        )

    def in_buckets(self) -> "TokenBatch":
        """Pads all that the layers see to one of a few shapes, for a back end that keeps a graph for each shape."""
        sequences, longest = self.mask.shape
        rows = max(bucket(sequences), 2)  # Dynamo would compile anew for a size of 1
        length = max(bucket(longest), SHORTEST_BUCKET)
        mask = F.pad(self.mask, (0, length - longest, 0, rows - sequences))
        packed_indices = mask.flatten().cumsum(0) - 1
        padded_indices = self.token_indices // longest * length + self.positions
        grouped = replace(self, group_masks=[mask], packed_indices=packed_indices, padded_indices=padded_indices)
        return grouped.rounded_up(_pad_to_bucket)


def bucket(size: int) -> int:
    """Rounds a size up to the next of 1, 2, 3, 4, 6, 8, 12, 16, 24, ..., which adds less than half."""
    step = 2 ** max((size - 1).bit_length() - 2, 0)
    return size + -size % step


def _pad_to_bucket(indices: Tensor) -> Tensor:
    """Pads a list of indices with zeros to the size of its bucket."""
    return F.pad(indices, (0, max(bucket(len(indices)), SHORTEST_BUCKET) - len(indices)))


def collate_tokens(sequences: Sequence[Sequence[int]], device: torch.device) -> TokenBatch:
    """Makes a batch of token ids. Masks come from lengths and never from ids, so any id will do for padding."""
    lengths = np.array([len(sequence) for sequence in sequences])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, dtype=np.int64)
    ids[mask] = np.fromiter(chain.from_iterable(sequences), dtype=np.int64)

    groups = cpu.group_by_length(lengths) if cpu.uses_tricks(device) else [np.arange(len(lengths))]
    group_masks = [mask[rows, : lengths[rows].max()] for rows in groups]
    starts = np.cumsum(lengths) - lengths
    group_tokens = [starts[rows, None] + np.arange(lengths[rows].max()) for rows in groups]

    is_real = np.concatenate([group_mask.ravel() for group_mask in group_masks])
    packed_indices = np.concatenate([tokens.ravel() for tokens in group_tokens])
    packed_indices[~is_real] = 0
    padded_indices = np.empty(lengths.sum(), dtype=np.int64)
    padded_indices[packed_indices[is_real]] = np.flatnonzero(is_real)

    return TokenBatch(
        ids=to_device(ids, device),
        mask=to_device(mask, device),
        token_indices=to_device(np.flatnonzero(mask), device),
        positions=to_device(np.nonzero(mask)[1].copy(), device),
        group_masks=[to_device(group_mask, device) for group_mask in group_masks],
        packed_indices=to_device(packed_indices, device),
        padded_indices=to_device(padded_indices, device),
    )


def collate_windows(windows: Sequence[Window], device: torch.device) -> tuple[TokenBatch, Tensor]:
    """Returns the batch, and where the windows' label positions are among its packed tokens."""
    starts = np.cumsum([0, *(len(window.ids) for window in windows[:-1])])
    positions = [window.label_positions + start for window, start in zip(windows, starts, strict=True)]
    return collate_tokens([window.ids for window in windows], device), to_device(np.concatenate(positions), device)


def batch_tokens(device: torch.device) -> int:
    """Returns the size of a batch for prediction."""
    return cpu.BATCH_TOKENS if device.type == "cpu" else ACCELERATOR_BATCH_TOKENS
