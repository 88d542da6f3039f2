"""The work of `ner order`: finds the notebooks, orders them, and writes them or a table of their orders."""

import json
from collections.abc import Sequence
from pathlib import Path

from ner.messages import UserError, counted, note
from ner.ordering.ensemble import Ensemble
from ner.ordering.folders import find_notebooks, read_content
from ner.ordering.kaggle import as_csv, is_kaggle_table
from ner.ordering.notebook import Notebook, parse_notebook, reordered
from ner.storage import check_not_an_input, write_text
from ner.training.distributed import World


def order_files(
    ensemble: Ensemble, paths: Sequence[Path], decoding: str, out: Path | None
) -> tuple[list[Notebook], list[list[int]]]:
    """Returns the notebooks in these files and folders with the order of each, and writes `out` if it is given."""
    files: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
        found = find_notebooks(path)
        if not files.keys().isdisjoint(found):
            raise UserError("two notebooks have the same name; give the folder that holds both")
        files |= found
    targets = _notebook_targets(files, out) if out else {}
    notebooks = [parse_notebook(read_content(path), name, str(path)) for name, path in files.items()]

    decoded = ensemble.order(notebooks, World())
    orders = [getattr(both, decoding) for both in decoded]
    for name, order in zip(targets, orders, strict=False):
        text = json.dumps(reordered(read_content(files[name]), order), indent=1, ensure_ascii=False) + "\n"
        write_text(targets[name], text.encode(errors="backslashreplace").decode())
    if out and not targets:
        write_text(out, as_csv(notebooks, orders))
    long_cells = counted(sum(both.num_cut for both in decoded), "long cell")
    note(f"ordered {counted(len(notebooks), 'notebook')}; the model saw only the start of {long_cells}")
    return notebooks, orders


def _notebook_targets(files: dict[str, Path], out: Path) -> dict[str, Path]:
    """Returns the file to write for each notebook, or none if `out` is a CSV file."""
    check_not_an_input(out, files.values())
    if is_kaggle_table(out.resolve()) or is_kaggle_table(out):
        raise UserError(f"{out} is where Kaggle's layout keeps the truth about its notebooks; choose another file")
    suffix = out.suffix.lower()
    if suffix == ".csv":
        return {}
    if suffix == ".ipynb" and len(files) == 1:
        return dict.fromkeys(files, out)
    if suffix in (".ipynb", ".json") or out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise UserError(f"--out takes an .ipynb file for one notebook, a .csv file, or a new folder, not {out}")
    return {name: out / f"{name}.ipynb" for name in files}
