"""Kaggle's CSV tables, which have a row for each notebook: true orders, predicted orders and ancestors."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from ner.data.textfile import read_text
from ner.messages import UserError
from ner.tasks.ordering.notebook import Notebook


def read_table(path: Path, column: str) -> dict[str, str]:
    """One column, by the notebook's id."""
    header, _, body = read_text(path).text.replace("\r", "\n").lstrip().partition("\n")
    delimiter = max(",;\t", key=header.count)
    names = [name.strip(' "').lower() for name in header.split(delimiter)]
    rows = csv.DictReader(io.StringIO(body), names, delimiter=delimiter, skipinitialspace=True)
    try:
        return {row["id"].strip(): row[column].strip() for row in rows}
    except (KeyError, AttributeError, csv.Error) as error:
        raise UserError(f"{path}: expected the columns id and {column}, in the first line and in every row") from error


def listed_places(notebook: Notebook, orders: dict[str, str], where: str, table: str) -> list[int]:
    """The places of the notebook's cells, in the order that a table's `cell_order` gives them."""
    place = {cell.id: at for at, cell in enumerate(notebook.cells)}
    if (order := orders.get(notebook.name.strip())) is None:
        raise UserError(f"{where}: its order is unknown, as no {table} lists it")
    if sorted(order.split()) != sorted(place):
        raise UserError(f"{where}: {table} lists other cells for it than it has")
    return [place[id] for id in order.split()]


def as_csv(notebooks: Sequence[Notebook], orders: Sequence[Sequence[int]]) -> str:
    text = io.StringIO()
    rows = (
        [each.name, " ".join(each.cells[at].id for at in order)] for each, order in zip(notebooks, orders, strict=True)
    )
    csv.writer(text, lineterminator="\n").writerows([["id", "cell_order"], *rows])
    return text.getvalue().encode(errors="backslashreplace").decode()
