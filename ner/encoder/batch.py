"""Padding and masking a batch of sequences, with the indexes that let the encoder drop the padding again.

All indexes are made here, on the host, so that a step never has to wait for the device.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

# On a CPU, one more attention call costs about as much as this many padded query-key pairs.
PAIRS_PER_CALL = 6000
ROUND_TOKENS = 32


@dataclass
class TokenBatch:
    ids: Tensor  # [sequences, longest], padded
    mask: Tensor  # [sequences, longest], true at real tokens
    real: Tensor  # [tokens], where they are in the flattened `ids`
    positions: Tensor  # [tokens], the place of each in its sequence
    # Attention runs on groups of sequences of similar length, each padded to its own longest.
    group_masks: list[Tensor]  # each [sequences of the group, its longest]
    token_of_slot: Tensor  # [slots of all groups]
    slot_of_token: Tensor  # [tokens]

    def rounded_up(self) -> "TokenBatch":
        """With filler tokens at the end, to which nothing attends, so that batches come in few sizes."""
        real, positions, slots = map(rounded_up, (self.real, self.positions, self.slot_of_token))
        return replace(self, real=real, positions=positions, slot_of_token=slots)


def rounded_up(indexes: Tensor) -> Tensor:
    return F.pad(indexes, (0, -len(indexes) % ROUND_TOKENS))


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def collate_tokens(sequences: Sequence[Sequence[int]], device: torch.device) -> TokenBatch:
    """Masks come from lengths and never from ids, so the id in a padded place is of no account."""
    lengths = np.array([len(sequence) for sequence in sequences])
    starts = np.cumsum(lengths) - lengths
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, dtype=np.int64)
    ids[mask] = np.fromiter(chain.from_iterable(sequences), dtype=np.int64)

    # An accelerator is bound by its launches rather than by padding, so it gets one group.
    groups = _length_groups(lengths) if device.type == "cpu" else [np.arange(len(lengths))]
    group_masks = [mask[rows, : lengths[rows].max()] for rows in groups]
    slots = [starts[rows, None] + np.arange(lengths[rows].max()) for rows in groups]
    filled = np.concatenate([group.ravel() for group in group_masks])
    token_of_slot = np.concatenate([group.ravel() for group in slots]) * filled
    slot_of_token = np.empty(lengths.sum(), dtype=np.int64)
    slot_of_token[token_of_slot[filled]] = np.flatnonzero(filled)

    return TokenBatch(
        ids=to_device(ids, device),
        mask=to_device(mask, device),
        real=to_device(np.flatnonzero(mask), device),
        positions=to_device(np.nonzero(mask)[1].copy(), device),
        group_masks=[to_device(group, device) for group in group_masks],
        token_of_slot=to_device(token_of_slot, device),
        slot_of_token=to_device(slot_of_token, device),
    )


def _length_groups(lengths: np.ndarray) -> list[np.ndarray]:
    """Longest first, starting a new group wherever the padding saved on all the rest pays for the call."""
    order = np.argsort(-lengths, kind="stable")
    cuts, longest = [], lengths[order[0]]
    for rank, length in enumerate(lengths[order]):
        if (longest**2 - length**2) * (len(order) - rank) > PAIRS_PER_CALL:
            cuts.append(rank)
            longest = length
    return np.split(order, cuts)


def batches_by_length(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """For inference: indexes of sequences, longest first, cut so that a padded batch stays within `budget` tokens."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not batches or lengths[batches[-1][0]] * (len(batches[-1]) + 1) > budget:
            batches.append([])
        batches[-1].append(index)
    return batches
