"""Folders of notebooks, Kaggle's layout, and folds that keep a repository or an ancestor on one side."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ner.data.corpora import default_name, locate, with_split
from ner.data.source import Source, option, standard_split
from ner.data.textfile import decode, read_bytes
from ner.messages import UserError, counted, note, warn
from ner.tasks.ordering.notebook import Notebook, is_kaggle, parse_notebook
from ner.tasks.ordering.tables import listed_places, read_table


@dataclass
class Collection:
    name: str
    notebooks: list[Notebook]
    hashes: dict[str, str] = field(default_factory=dict)
    skipped_rows: int = 0


def read_content(path: Path, digest: Any = None) -> Any:
    """The file's bytes are added to `digest`."""
    data = read_bytes(path)
    if digest:
        digest.update(data)
    try:
        return json.loads(decode(data, str(path)).text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}), so it is no notebook") from error


def find_notebooks(path: Path) -> dict[str, Path]:
    """By name: every .ipynb file in and below a folder or, if there is none, the JSON files in it."""
    if not path.is_dir():
        return {path.stem: path}
    found, kaggle = _ipynb_files(path), sorted(path.glob("*.json"))
    if found and kaggle:
        others = counted(len(kaggle), "JSON file is", "JSON files are")
        warn(f"{path} holds .ipynb files, so its {others} not read as notebooks")
    if not (found or kaggle):
        raise UserError(f"{path} holds no .ipynb file, and no JSON file in Kaggle's layout")
    return {each.relative_to(path).with_suffix("").as_posix(): each for each in found or kaggle}


def _ipynb_files(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """Links are followed, unless they lead back up. Hidden folders, such as Jupyter's checkpoints, are not."""
    if folder.resolve() in above:
        return []
    found = []
    for path in sorted(each for each in folder.iterdir() if each.name[0] != "."):
        found += _ipynb_files(path, above | {folder.resolve()}) if path.is_dir() else [path] * (path.suffix == ".ipynb")
    return found


def split_folders(source: Source) -> tuple[Path, dict[str, Path]]:
    """A source's folder, and those in it that are its splits. Kaggle's test/ is not one, as it has no orders."""
    path = locate(with_split(source))
    if path is None:
        raise UserError(f"{source.path}: no such folder of notebooks")
    inside = [each for each in path.iterdir() if each.is_dir()] if path.is_dir() else []
    splits = {split: each for each in inside if each.name.isalpha() and (split := standard_split(each.name))}
    if (path / "train_orders.csv").exists():
        splits = {split: each for split, each in splits.items() if (path / f"{each.name}_orders.csv").exists()}
    elif "train" in splits and any(
        path / each.relative_to(path).parts[0] not in splits.values() for each in _ipynb_files(path)
    ):
        splits = {}  # a folder that happens to be called training/, among others
    return path, splits if "train" in splits else {}


def read_collection(source: Source, role: str) -> Collection:
    """Notebooks in their true order."""
    source = with_split(source)
    plain = Source(source.path, source.name, source.split, sample=source.sample, seed=source.seed)
    if replace(source, skip_bad_rows=False) != plain:
        raise UserError(f"{source.path}: notebooks take only the options name, split, sample, seed and skip_bad_rows")
    if source.sample is not None and source.sample < 1:
        raise UserError(f"{source.path}: the sample should be at least 1 notebook, not {source.sample}")
    path, splits = split_folders(source)
    split = standard_split(source.split or role) or ""
    if (splits or source.split) and split not in splits:
        raise UserError(f"{path} has no {source.split or role} notebooks with known orders; name another folder")
    path = splits.get(split, path)
    files = list(find_notebooks(path).items())
    if source.sample is not None and source.sample < len(files):
        files = sorted(random.Random(source.seed).sample(files, source.sample))
    folder = (path if path.is_dir() else path.parent).absolute()
    orders, ancestors = _table(folder, "orders", "cell_order"), _table(folder, "ancestors", "ancestor_id")

    collection = Collection((source.name or default_name(source)).replace("/", "-"), [])
    digest = hashlib.sha256()
    for name, file in files:
        try:
            content = read_content(file, digest)
            notebook = parse_notebook(content, name, str(file))
            if is_kaggle(content):
                places = listed_places(notebook, orders, str(file), f"{folder.name}_orders.csv")
                notebook.cells = [notebook.cells[at] for at in places]
        except UserError as error:
            if not source.skip_bad_rows:
                raise UserError(
                    f"{error}. Mend it, or skip such files with {option('skip_bad_rows', 'true')}"
                ) from error
            warn(f"skipped {error}")
            collection.skipped_rows += 1
            continue
        notebook.group = ancestors.get(name) or name.partition("/")[0]
        collection.notebooks.append(notebook)
    collection.hashes[str(path)] = digest.hexdigest()
    kinds = Counter((cell.modelled, cell.is_markdown) for each in collection.notebooks for cell in each.cells)
    cells = f"{kinds[True, False]:,} code and {counted(kinds[True, True], 'markdown cell')}"
    rest = (
        f"{counted(kinds[False, False] + kinds[False, True], 'raw or blank one is', 'raw or blank ones are')} not used"
    )
    note(f"{role}: {path}: {counted(len(collection.notebooks), 'notebook')}, {cells}; {rest}")
    return collection


def _table(folder: Path, kind: str, column: str) -> dict[str, str]:
    """Kaggle keeps train_orders.csv beside train/. It is also looked for among the notebooks."""
    places = (folder.parent / f"{folder.name}_{kind}.csv", folder / f"train_{kind}.csv")
    return next((read_table(each, column) for each in places if each.is_file()), {})


def take_fold(notebooks: Sequence[Notebook], folds: int, fold: int, seed: int) -> tuple[list[Notebook], list[Notebook]]:
    """The notebooks outside a fold, and those in it. Each group, the largest first, joins the emptiest fold."""
    sizes = Counter(each.group for each in notebooks)
    if len(sizes) < 2 or len(sizes) <= fold:
        formed = counted(len(sizes), "repository or ancestor", "repositories or ancestors")
        raise UserError(f"the notebooks form {formed}, too few to hold out; give data.dev")
    groups = sorted(sizes)
    random.Random(seed).shuffle(groups)
    filled, held = [0] * min(folds, len(groups)), set()
    for group in sorted(groups, key=lambda group: -sizes[group]):
        emptiest = filled.index(min(filled))
        filled[emptiest] += sizes[group]
        if emptiest == fold % len(filled):
            held.add(group)
    return [each for each in notebooks if each.group not in held], [each for each in notebooks if each.group in held]
