"""Cuts words into windows of subwords that fit the encoder, so that every subword is read in exactly one of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Protocol

import numpy as np

from ner.encoder.subwords import Subwords

NUM_SPECIAL_TOKENS = 2  # one opens each window, and one closes it


class Windowing(Protocol):
    """What it takes to make windows for a model."""

    subwords: Subwords
    max_length: int


@dataclass(slots=True)
class Window:
    ids: list[int]  # with the opening and closing tokens
    label_positions: np.ndarray  # the places in `ids` whose output is used


def cut_windows(
    word_ids: Sequence[list[int]], subwords: Subwords, max_length: int, all_subwords: bool = False
) -> list[Window]:
    """Covers a text, given as the subword ids of each word.

    The windows' label positions, in order, are each word's first subword, or with `all_subwords` every subword.
    Neighbouring windows share at least a quarter of their length. A shared subword is read from the window in which it
    is farther from the edge, and is only context in the other.
    """
    ids = list(chain.from_iterable(word_ids))
    if not ids:
        return []
    first_subwords = list(accumulate(map(len, word_ids[:-1]), initial=0))
    labelled = np.arange(len(ids)) if all_subwords else np.array(first_subwords)
    room = max_length - NUM_SPECIAL_TOKENS
    if len(ids) <= room:
        return [Window([subwords.opening, *ids, subwords.closing], labelled + 1)]

    stride = room - room // 4
    starts = [*range(0, len(ids) - room, stride), len(ids) - room]
    overlap_middles = [(start + room + next_start) // 2 for start, next_start in pairwise(starts)]
    windows = []
    for start, own in zip(starts, np.split(labelled, np.searchsorted(labelled, overlap_middles)), strict=True):
        if len(own):
            windows.append(Window([subwords.opening, *ids[start : start + room], subwords.closing], own - start + 1))
    return windows


def pack_neighbours(sizes: Sequence[int], context: int) -> list[range]:
    """Returns runs of consecutive sentences that fit `context` subwords together. A longer sentence stands alone."""
    runs = []
    first = 0
    filled = 0
    for index, size in enumerate(sizes):
        if index > first and filled + size > context - NUM_SPECIAL_TOKENS:
            runs.append(range(first, index))
            first = index
            filled = 0
        filled += size
    return [*runs, range(first, len(sizes))] if sizes else []


def batches_by_length(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Sorts sequences into batches of up to `budget` padded tokens, longest first, and returns their indices."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        is_full = not batches or lengths[batches[-1][0]] * (len(batches[-1]) + 1) > budget
        if is_full:
            batches.append([])
        batches[-1].append(index)
    return batches
