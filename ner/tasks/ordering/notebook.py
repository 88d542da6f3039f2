"""One notebook, from nbformat 3 or 4 or from Kaggle's JSON, and back with its cells in another order."""

import copy
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ner.messages import UserError


class Cell(NamedTuple):
    id: str  # its own, or its place in the file if that would not single it out in a CSV
    is_markdown: bool
    text: str
    modelled: bool  # raw and blank cells of an .ipynb file are neither shown to the model nor scored
    digest: str  # sorts cells of equal text, by something other than their place


@dataclass
class Notebook:
    name: str
    cells: list[Cell]
    group: str = ""  # its repository or ancestor

    @property
    def code(self) -> list[int]:
        return [at for at, cell in enumerate(self.cells) if cell.modelled and not cell.is_markdown]

    @property
    def markdown(self) -> list[int]:
        """Sorted by content, so that the order in which they came cannot reach a prediction."""
        places = (at for at, cell in enumerate(self.cells) if cell.modelled and cell.is_markdown)
        return sorted(places, key=lambda at: (self.cells[at].text, self.cells[at].digest))

    def arranged(self, gaps: Sequence[Sequence[int]]) -> list[int]:
        """The places of all cells, given the members of `markdown` in each gap.

        A raw or blank code cell stays behind the code before it, and blank markdown goes last.
        """
        markdown, remaining = self.markdown, iter(gaps)
        order = []
        for at, cell in enumerate(self.cells):
            if not cell.is_markdown:
                order += [markdown[each] for each in next(remaining)] if cell.modelled else []
                order.append(at)
        blank = [at for at, cell in enumerate(self.cells) if cell.is_markdown and not cell.modelled]
        return (
            order + [markdown[each] for each in next(remaining)] + sorted(blank, key=lambda at: self.cells[at].digest)
        )


def is_kaggle(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("cell_type"), dict)


def parse_notebook(content: Any, name: str, where: str) -> Notebook:
    try:
        if is_kaggle(content):
            kinds, sources = content["cell_type"], content["source"]
            if kinds.keys() != sources.keys():
                raise KeyError(min(kinds.keys() ^ sources.keys()))
            return Notebook(name, [Cell(id, kinds[id] == "markdown", _text(sources[id]), True, id) for id in kinds])
        seen: Counter[str] = Counter()
        cells = []
        for at, cell in enumerate(cell for sheet in _sheets(content) for cell in sheet["cells"]):
            kind, text = cell["cell_type"], _text(cell.get("source", cell.get("input", "")))
            modelled = kind in ("code", "markdown", "heading") and bool(text.strip())
            text = f"{'#' * min(cell.get('level', 1), 6)} {text}" if kind == "heading" else text
            whole = json.dumps(cell, sort_keys=True) if kind in ("markdown", "heading") else ""
            seen[whole] += 1
            digest = hashlib.sha256(f"{seen[whole]}{whole}".encode()).hexdigest()
            cells.append(Cell(str(cell.get("id", at)), bool(whole), text, modelled, digest))
        if len({cell.id for cell in cells if cell.id.split() == [cell.id]}) < len(cells):
            cells = [cell._replace(id=str(at)) for at, cell in enumerate(cells)]
        return Notebook(name, cells)
    except (KeyError, TypeError, AttributeError) as error:
        expected = "a notebook of nbformat 3 or 4, or Kaggle's maps of cell_type and source"
        raise UserError(f"{where}: expected {expected} ({type(error).__name__}: {error})") from error


def _sheets(content: dict[str, Any]) -> list[dict[str, Any]]:
    """nbformat 3 keeps its cells in worksheets."""
    return content.get("worksheets", [content])


def _text(source: Any) -> str:
    return "".join(source if isinstance(source, list) else [source])


def reordered(content: dict[str, Any], order: Sequence[int]) -> dict[str, Any]:
    """The same notebook in the same format, with nothing changed but the order. Kaggle's JSON becomes nbformat 4."""
    if is_kaggle(content):
        cells: list[dict[str, Any]] = [
            {"cell_type": kind, "metadata": {"kaggle_id": id}, "source": content["source"][id]}
            | ({"execution_count": None, "outputs": []} if kind == "code" else {})
            for id, kind in content["cell_type"].items()
        ]
        content = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    given = [cell for sheet in _sheets(content) for cell in sheet["cells"]]
    moved = (given[at] for at in order)
    content = copy.copy(content)  # which keeps the class of nbformat's nodes
    if "worksheets" in content:
        content["worksheets"] = list(map(copy.copy, content["worksheets"]))
    for sheet in _sheets(content):
        sheet["cells"] = [next(moved) for _ in sheet["cells"]]
    return content
