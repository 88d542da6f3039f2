"""Kaggle's CSV tables, which have a row for each notebook: true orders, predicted orders and ancestors."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from ner.data.textfile import read_text
from ner.messages import UserError
from ner.ordering.notebook import Notebook

DELIMITERS = ",;\t"


def read_table(path: Path, column: str) -> dict[str, str]:
    """Read one column of a table, as a map from each notebook's id to its value."""
    text = read_text(path).text.replace("\r", "\n").lstrip()
    header, _, body = text.partition("\n")
    delimiter = max(DELIMITERS, key=header.count)
    names = [name.strip(' "').lower() for name in header.split(delimiter)]
    rows = csv.DictReader(io.StringIO(body), names, delimiter=delimiter, skipinitialspace=True)
    try:
        return {row["id"].strip(): row[column].strip() for row in rows}
    except (KeyError, AttributeError, csv.Error) as error:
        raise UserError(f"{path}: expected the columns id and {column}, in the first line and in every row") from error


def read_table_of(folder: Path, kind: str, column: str) -> dict[str, str]:
    """Read a table such as train_orders.csv from beside train/, where Kaggle keeps it, or from among the notebooks."""
    for path in (folder.parent / f"{folder.name}_{kind}.csv", folder / f"train_{kind}.csv"):
        if path.is_file():
            return read_table(path, column)
    return {}


def is_kaggle_table(path: Path) -> bool:
    """Tell whether a file is one that `read_table_of` would read for some folder."""
    folder_name, _, kind = path.name.removesuffix(".csv").rpartition("_")
    if not path.is_file() or kind not in ("orders", "ancestors"):
        return False
    return folder_name == "train" or (bool(folder_name) and (path.parent / folder_name).is_dir())


def listed_places(notebook: Notebook, orders: dict[str, str], where: str, table: str) -> list[int]:
    """Return the indices of a notebook's cells in the order that `orders`, a table's `cell_order` column, gives.

    `where` names the notebook in an error message, and `table` names the table.
    """
    row = orders.get(notebook.name.strip())
    if row is None:
        raise UserError(f"{where}: its order is unknown, as no {table} lists it")
    listed_ids = row.split()
    index_of = {cell.id: index for index, cell in enumerate(notebook.cells)}
    if sorted(listed_ids) != sorted(index_of):
        raise UserError(f"{where}: {table} lists other cells for it than it has")
    return [index_of[cell_id] for cell_id in listed_ids]


def as_csv(notebooks: Sequence[Notebook], orders: Sequence[Sequence[int]]) -> str:
    """Write each notebook's order of cells as a row of a Kaggle submission."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["id", "cell_order"])
    for notebook, order in zip(notebooks, orders, strict=True):
        writer.writerow([notebook.name, " ".join(notebook.cells[index].id for index in order)])
    # A file name that is not valid Unicode holds lone surrogates, which UTF-8 cannot store.
    return file.getvalue().encode(errors="backslashreplace").decode()
