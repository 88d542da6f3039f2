"""Reads one notebook from nbformat 3 or 4 or from Kaggle's JSON, and writes it back with its cells in another order."""

import copy
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ner.messages import UserError

MARKDOWN_TYPES = ("markdown", "heading")  # nbformat 3 has a cell type of its own for headings
MAX_HEADING_LEVEL = 6


class Cell(NamedTuple):
    id: str  # the cell's own id, or its index in the file if the ids would not single it out in a CSV
    is_markdown: bool
    text: str
    modelled: bool  # false for raw and blank cells of an .ipynb file, which are neither shown to the model nor scored
    digest: str  # orders markdown cells of equal text by something other than their place in the file


@dataclass
class Notebook:
    name: str
    cells: list[Cell]
    group: str = ""  # its repository or ancestor, which a held-out split keeps on one side

    @property
    def code(self) -> list[int]:
        """The indices of the code cells that the model sees, in the notebook's order."""
        return [index for index, cell in enumerate(self.cells) if cell.modelled and not cell.is_markdown]

    @property
    def markdown(self) -> list[int]:
        """The indices of the markdown cells that the model sees.

        They are sorted by content, so that the order in which they came cannot reach a prediction.
        """
        indices = [index for index, cell in enumerate(self.cells) if cell.modelled and cell.is_markdown]
        return sorted(indices, key=lambda index: (self.cells[index].text, self.cells[index].digest))

    def arranged(self, gaps: Sequence[Sequence[int]]) -> list[int]:
        """Return the indices of all cells in their predicted order, given which rows of `markdown` each gap holds.

        A raw or blank code cell stays behind the code before it, and blank markdown goes last.
        """
        markdown = self.markdown
        remaining_gaps = iter(gaps)
        order: list[int] = []
        blank_markdown = []
        for index, cell in enumerate(self.cells):
            if not cell.is_markdown:
                if cell.modelled:
                    order.extend(markdown[row] for row in next(remaining_gaps))
                order.append(index)
            elif not cell.modelled:
                blank_markdown.append(index)
        order.extend(markdown[row] for row in next(remaining_gaps))
        return order + sorted(blank_markdown, key=lambda index: self.cells[index].digest)


def is_kaggle(content: Any) -> bool:
    """Tell whether parsed JSON is in Kaggle's format: a map `cell_type` and a map `source`, both by cell id."""
    return isinstance(content, dict) and isinstance(content.get("cell_type"), dict)


def parse_notebook(content: Any, name: str, where: str) -> Notebook:
    """Read a notebook from its parsed JSON. `where` names it in an error message."""
    try:
        cells = _kaggle_cells(content) if is_kaggle(content) else _ipynb_cells(content)
    except (KeyError, TypeError, AttributeError) as error:
        expected = "a notebook of nbformat 3 or 4, or Kaggle's maps of cell_type and source"
        raise UserError(f"{where}: expected {expected} ({type(error).__name__}: {error})") from error
    return Notebook(name, cells)


def _kaggle_cells(content: dict[str, Any]) -> list[Cell]:
    cell_types = content["cell_type"]
    sources = content["source"]
    if unmatched_ids := cell_types.keys() ^ sources.keys():
        raise KeyError(min(unmatched_ids))
    return [
        Cell(cell_id, cell_type == "markdown", _join_source(sources[cell_id]), modelled=True, digest=cell_id)
        for cell_id, cell_type in cell_types.items()
    ]


def _ipynb_cells(content: dict[str, Any]) -> list[Cell]:
    copies: Counter[str] = Counter()
    cells = []
    for index, raw in enumerate(_raw_cells(content)):
        cell_type = raw["cell_type"]
        is_markdown = cell_type in MARKDOWN_TYPES
        text = _join_source(raw.get("source", raw.get("input", "")))  # nbformat 3 calls code "input"
        modelled = (is_markdown or cell_type == "code") and bool(text.strip())
        if cell_type == "heading":
            level = min(raw.get("level", 1), MAX_HEADING_LEVEL)
            text = f"{'#' * level} {text}"

        # Exact copies of a cell are told apart by their number, hashed so that the first need not sort first.
        serialised = json.dumps(raw, sort_keys=True) if is_markdown else ""
        copies[serialised] += 1
        digest = hashlib.sha256(f"{copies[serialised]}{serialised}".encode()).hexdigest()
        cells.append(Cell(str(raw.get("id", index)), is_markdown, text, modelled, digest))

    # A CSV row lists ids with spaces between them, so each must be one word, and unique.
    usable_ids = {cell.id for cell in cells if cell.id.split() == [cell.id]}
    if len(usable_ids) < len(cells):
        return [cell._replace(id=str(index)) for index, cell in enumerate(cells)]
    return cells


def _worksheets(content: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the objects that hold a list of cells: nbformat 3's worksheets, or in nbformat 4 the notebook itself."""
    return content.get("worksheets", [content])


def _raw_cells(content: dict[str, Any]) -> list[dict[str, Any]]:
    return [cell for worksheet in _worksheets(content) for cell in worksheet["cells"]]


def _join_source(source: Any) -> str:
    """Return a cell's text, which is stored as a string or as a list of lines. Anything else raises a TypeError."""
    return "".join(source if isinstance(source, list) else [source])


def reordered(content: dict[str, Any], order: Sequence[int]) -> dict[str, Any]:
    """Copy a notebook's JSON with nothing changed but the order of its cells. Kaggle's JSON becomes nbformat 4."""
    if is_kaggle(content):
        content = _kaggle_to_ipynb(content)
    cells = _raw_cells(content)
    ordered_cells = (cells[index] for index in order)

    content = copy.copy(content)  # unlike dict(), this keeps the class of nbformat's nodes
    if "worksheets" in content:
        content["worksheets"] = [copy.copy(worksheet) for worksheet in content["worksheets"]]
    for worksheet in _worksheets(content):
        worksheet["cells"] = [next(ordered_cells) for _ in worksheet["cells"]]
    return content


def _kaggle_to_ipynb(content: dict[str, Any]) -> dict[str, Any]:
    cells = []
    for cell_id, cell_type in content["cell_type"].items():
        cell = {"cell_type": cell_type, "metadata": {"kaggle_id": cell_id}, "source": content["source"][cell_id]}
        if cell_type == "code":
            cell.update(execution_count=None, outputs=[])
        cells.append(cell)
    return {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
