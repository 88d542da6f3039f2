"""One orderer or an ensemble on notebooks, shared out over the ranks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ner.tasks.ordering.decoding import average, decode
from ner.tasks.ordering.kendall import score_orders
from ner.tasks.ordering.notebook import Notebook
from ner.tasks.ordering.orderer import Encoded, Orderer
from ner.training.distributed import World

NOTEBOOKS_AT_ONCE = 32


class Orders(NamedTuple):
    """The places of a notebook's cells under each decoding."""

    expected: list[int]
    argmax: list[int]
    cut: int  # the most cells that any member cut


def evaluate_orders(
    members: Sequence[Orderer],
    weights: Sequence[float],
    notebooks: Sequence[Notebook],
    world: World,
    cached: Sequence[Encoded] | None = None,
) -> list[Orders]:
    """`cached` holds the vectors for a single member."""

    def order(indexes: Sequence[int]) -> list[Orders]:
        found = []
        for start in range(0, len(indexes), NOTEBOOKS_AT_ONCE):
            some = indexes[start : start + NOTEBOOKS_AT_ONCE]
            own = [notebooks[at] for at in some]
            encoded = [[cached[at] for at in some]] if cached else [member.encode(own) for member in members]
            for notebook, *cells in zip(own, *encoded, strict=True):
                tables = average(list(map(Orderer.tables, members, cells)), weights)
                expected, argmax = (notebook.arranged(decode(tables, name)) for name in ("expected", "argmax"))
                found.append(Orders(expected, argmax, max(each.cut for each in cells)))
        return found

    return world.map(order, range(len(notebooks)))


def report_orders(notebooks: Sequence[Notebook], orders: Sequence[Orders]) -> dict[str, Any]:
    report = score_orders(notebooks, [each.expected for each in orders])
    report["argmax"] = score_orders(notebooks, [each.argmax for each in orders])
    cells = sum(cell.modelled for each in notebooks for cell in each.cells)
    return report | {"cells": cells, "cut_cells": sum(each.cut for each in orders)}
