"""Words to subword windows that fit the encoder, with every subword read in exactly one of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ner.encoder.batch import TokenBatch, collate_tokens, to_device
from ner.encoder.subwords import Subwords


@dataclass(slots=True)
class Window:
    ids: list[int]  # with the opening and closing tokens
    read: np.ndarray  # places in `ids` whose output is used


def cut_windows(pieces: Sequence[list[int]], subwords: Subwords, max_length: int, read_all: bool) -> list[Window]:
    """Cover the words' `pieces`. The windows' `read` places, in order, are each word's first subword, or all subwords.

    Neighbouring windows share at least a quarter of their length. A subword is read from the window in which it is
    farther from the edge, and is only context in the other.
    """
    ids = list(chain.from_iterable(pieces))
    if not ids:
        return []
    sizes = np.fromiter(map(len, pieces), dtype=np.int64)
    read = np.arange(len(ids)) if read_all else np.cumsum(sizes) - sizes
    room = max_length - 2
    if len(ids) <= room:
        return [Window([subwords.opening, *ids, subwords.closing], read + 1)]
    starts = [*range(0, len(ids) - room, room - room // 4), len(ids) - room]
    handovers = [(start + room + following) // 2 for start, following in zip(starts, starts[1:], strict=False)]
    shares = np.split(read, np.searchsorted(read, handovers))
    return [
        Window([subwords.opening, *ids[start : start + room], subwords.closing], share - start + 1)
        for start, share in zip(starts, shares, strict=True)
        if len(share)
    ]


def pack_neighbours(sizes: Sequence[int], context: int) -> list[range]:
    """Runs of consecutive sentences with up to `context` subwords each. A longer sentence stands alone."""
    runs, first, filled = [], 0, 0
    for index, size in enumerate(sizes):
        if index > first and filled + size > context - 2:
            runs.append(range(first, index))
            first, filled = index, 0
        filled += size
    return [*runs, range(first, len(sizes))] if sizes else []


def collate_windows(windows: Sequence[Window], device: torch.device) -> tuple[TokenBatch, Tensor]:
    """The batch, and where its read places are among its real tokens."""
    starts = np.cumsum([0, *(len(window.ids) for window in windows[:-1])])
    read = np.concatenate([window.read + start for window, start in zip(windows, starts, strict=True)])
    return collate_tokens([window.ids for window in windows], device), to_device(read, device)
