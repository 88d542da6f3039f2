"""Orders notebooks with one orderer or the average of several, shared out over the ranks, and scores the orders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ner.encoder.files import CheckpointFiles
from ner.encoder.model import Encoder
from ner.encoder.pretrained import Pretrained
from ner.hardware import Hardware
from ner.messages import UserError
from ner.ordering.cache import digest_of
from ner.ordering.cells import Cells, TokenIds
from ner.ordering.checkpoint import load_orderer
from ner.ordering.decoding import decode
from ner.ordering.kendall import score_orders
from ner.ordering.notebook import Notebook
from ner.ordering.orderer import Orderer
from ner.runs.folder import Report, checkpoint_of
from ner.runs.task import LoadOptions
from ner.training.distributed import World

NOTEBOOKS_AT_ONCE = 32


class Orders(NamedTuple):
    """The places of a notebook's cells under each decoding."""

    expected: list[int]
    argmax: list[int]
    num_cut: int  # the most cells that any member cut


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[Orderer]
    weights: Sequence[float] = (1.0,)

    def order(
        self, notebooks: Sequence[Notebook], world: World, cached: Sequence[Cells[Tensor]] | None = None
    ) -> list[Orders]:
        """Orders each notebook. For a single member, `cached` may hold the notebooks' vectors."""

        def order_own(indices: Sequence[int]) -> list[Orders]:
            found: list[Orders] = []
            for start in range(0, len(indices), NOTEBOOKS_AT_ONCE):
                batch = indices[start : start + NOTEBOOKS_AT_ONCE]
                own = [notebooks[index] for index in batch]
                by_member = [[cached[index] for index in batch]] if cached else self._encode(own)
                found += map(self._order_one, own, zip(*by_member, strict=True))
            return found

        return world.map(order_own, range(len(notebooks)))

    def _encode(self, notebooks: Sequence[Notebook]) -> list[list[Cells[Tensor]]]:
        """Returns each member's vectors. Members that give the same tokens to the same encoder share one pass."""
        made: dict[tuple[Encoder, tuple[tuple[int, ...], ...]], Tensor] = {}

        def vectors(pretrained: Pretrained, cells: list[TokenIds]) -> Tensor:
            key = pretrained.encoder, tuple(map(tuple, cells))
            if key not in made:
                made[key] = self.members[0].vectors(pretrained, cells)  # all members are on the same hardware
            return made[key]

        return [member.encode(notebooks, vectors) for member in self.members]

    def _order_one(self, notebook: Notebook, by_member: Sequence[Cells[Tensor]]) -> Orders:
        by_table = zip(*map(Orderer.tables, self.members, by_member), strict=True)
        tables = [np.average(versions, axis=0, weights=self.weights) for versions in by_table]
        return Orders(
            expected=notebook.arranged(decode(tables, "expected")),
            argmax=notebook.arranged(decode(tables, "argmax")),
            num_cut=max(encoded.num_cut for encoded in by_member),
        )


def load_ensemble(
    first: CheckpointFiles, others: Sequence[str], weights: Sequence[str], hardware: Hardware
) -> Ensemble:
    """Loads the checkpoints of `--ckpt` and `--ensemble`, with the values of `--weights`."""
    count = 1 + len(others)
    try:
        numbers = list(map(float, weights)) or [1.0] * count
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(0 < number < math.inf for number in numbers):
        raise UserError(f"--weights takes a number above 0 for each of the {count} checkpoints, such as 2,1")
    largest = max(numbers)  # only the ratios count, and the sum of huge weights would overflow
    files = [first, *(CheckpointFiles(checkpoint_of(name)) for name in others)]
    members = [load_orderer(member, LoadOptions.on(hardware)) for member in files]
    if others:
        _share_equal_encoders(members)
    return Ensemble(members, [number / largest for number in numbers])


def _share_equal_encoders(members: Sequence[Orderer]) -> None:
    """Keeps one copy of each encoder. Runs on cached vectors never change theirs, so most members have the same."""
    by_digest: dict[str, Encoder] = {}
    for member in members:
        for pretrained in member.encoders:
            pretrained.encoder = by_digest.setdefault(digest_of(pretrained.encoder), pretrained.encoder)


def report_orders(notebooks: Sequence[Notebook], orders: Sequence[Orders]) -> Report:
    return {
        **score_orders(notebooks, [order.expected for order in orders]),
        "argmax": score_orders(notebooks, [order.argmax for order in orders]),
        "cells": sum(cell.modelled for notebook in notebooks for cell in notebook.cells),
        "cut_cells": sum(order.num_cut for order in orders),
    }
