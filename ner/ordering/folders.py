"""Reads folders of notebooks, in Kaggle's layout too, and splits them so that a repository stays on one side."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ner.data.corpora import default_name, locate, with_split
from ner.data.holdout import deal_into_folds
from ner.data.source import Source, option, standard_split
from ner.data.textfile import decode, read_bytes
from ner.messages import UserError, counted, note, warn
from ner.ordering.kaggle import listed_places, read_table_of
from ner.ordering.notebook import Notebook, is_kaggle, parse_notebook


@dataclass
class Collection:
    """The notebooks of one source, each with its cells in their true order."""

    name: str
    notebooks: list[Notebook]
    hashes: dict[str, str] = field(default_factory=dict)  # the SHA-256 of the files that were read, by their folder
    skipped_rows: int = 0  # the number of files that `skip_bad_rows` left out


def read_collection(source: Source, role: str) -> Collection:
    """Read a source's notebooks. If it has splits and names none, `role` (train, dev or test) picks one."""
    source = with_split(source)
    _check_options(source)
    path = _path_of_split(source, role)
    files = list(find_notebooks(path).items())
    if source.sample is not None and source.sample < len(files):
        files = sorted(random.Random(source.seed).sample(files, source.sample))

    folder = (path if path.is_dir() else path.parent).absolute()
    orders = read_table_of(folder, "orders", column="cell_order")
    ancestors = read_table_of(folder, "ancestors", column="ancestor_id")

    collection = Collection((source.name or default_name(source)).replace("/", "-"), [])
    digest = hashlib.sha256()
    for name, file in files:
        try:
            content = read_content(file, digest)
            notebook = parse_notebook(content, name, str(file))
            if is_kaggle(content):  # its cells are shuffled
                true_order = listed_places(notebook, orders, str(file), f"{folder.name}_orders.csv")
                notebook.cells = [notebook.cells[index] for index in true_order]
        except UserError as error:
            if not source.skip_bad_rows:
                remedy = f"Mend it, or skip such files with {option('skip_bad_rows', 'true')}"
                raise UserError(f"{error}. {remedy}") from error
            warn(f"skipped {error}")
            collection.skipped_rows += 1
            continue
        top_folder = name.partition("/")[0]
        notebook.group = ancestors.get(name) or top_folder
        collection.notebooks.append(notebook)
    collection.hashes[str(path)] = digest.hexdigest()
    note(f"{role}: {path}: {_describe(collection.notebooks)}")
    return collection


def _check_options(source: Source) -> None:
    supported = Source(source.path, source.name, source.split, sample=source.sample, seed=source.seed)
    if replace(source, skip_bad_rows=False) != supported:
        raise UserError(f"{source.path}: notebooks take only the options name, split, sample, seed and skip_bad_rows")
    if source.sample is not None and source.sample < 1:
        raise UserError(f"{source.path}: the sample should be at least 1 notebook, not {source.sample}")


def _path_of_split(source: Source, role: str) -> Path:
    path, splits = split_folders(source)
    if not splits and not source.split:
        return path
    wanted = source.split or role
    split = standard_split(wanted)
    if split is None or split not in splits:
        raise UserError(f"{path} has no {wanted} notebooks with known orders; name another folder")
    return splits[split]


def _describe(notebooks: Sequence[Notebook]) -> str:
    cells = sum(len(notebook.cells) for notebook in notebooks)
    code = sum(len(notebook.code) for notebook in notebooks)
    markdown = sum(len(notebook.markdown) for notebook in notebooks)
    unused = counted(cells - code - markdown, "raw or blank one is", "raw or blank ones are")
    used = f"{code:,} code and {counted(markdown, 'markdown cell')}"
    return f"{counted(len(notebooks), 'notebook')}, {used}; {unused} not used"


def read_content(path: Path, digest: Any = None) -> Any:
    """Parse a notebook's JSON. The file's bytes are also fed to `digest`, a hashlib object, if one is given."""
    data = read_bytes(path)
    if digest:
        digest.update(data)
    try:
        return json.loads(decode(data, str(path)).text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}), so it is no notebook") from error


def find_notebooks(path: Path) -> dict[str, Path]:
    """Find the .ipynb files in and below a folder or, if it has none, the JSON files in it. Returns them by name."""
    if not path.is_dir():
        return {path.stem: path}
    ipynb_files = _ipynb_files(path)
    json_files = sorted(path.glob("*.json"))
    if ipynb_files and json_files:
        unread = counted(len(json_files), "JSON file is", "JSON files are")
        warn(f"{path} holds .ipynb files, so its {unread} not read as notebooks")
    files = ipynb_files or json_files
    if not files:
        raise UserError(f"{path} holds no .ipynb file, and no JSON file in Kaggle's layout")
    return {file.relative_to(path).with_suffix("").as_posix(): file for file in files}


def _ipynb_files(folder: Path, parents: frozenset[Path] = frozenset()) -> list[Path]:
    """List the .ipynb files in and below a folder, following every link that does not lead back up.

    Hidden entries, such as Jupyter's checkpoints, are passed over.
    """
    if folder.resolve() in parents:
        return []
    files = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            files += _ipynb_files(path, parents | {folder.resolve()})
        elif path.suffix == ".ipynb":
            files.append(path)
    return files


def split_folders(source: Source) -> tuple[Path, dict[str, Path]]:
    """Return a source's path, and the folder of each of its splits. It has no splits unless one of them is train."""
    path = locate(with_split(source))
    if path is None:
        raise UserError(f"{source.path}: no such folder of notebooks")
    if not path.is_dir():
        return path, {}

    splits = {}
    for folder in path.iterdir():
        if folder.is_dir() and folder.name.isalpha() and (split := standard_split(folder.name)):
            splits[split] = folder
    if (path / "train_orders.csv").exists():
        # Kaggle's test/ comes without its orders, so it cannot be scored.
        splits = {split: folder for split, folder in splits.items() if (path / f"{folder.name}_orders.csv").exists()}
    elif "train" in splits and any(set(splits.values()).isdisjoint(file.parents) for file in _ipynb_files(path)):
        return path, {}  # one folder among others merely happens to be called training/
    return path, splits if "train" in splits else {}


def take_fold(notebooks: Sequence[Notebook], folds: int, fold: int, seed: int) -> tuple[list[Notebook], list[Notebook]]:
    """Split notebooks into those outside a fold and those in it, keeping each group whole. Fold -1 is the last."""
    group_sizes = Counter(notebook.group for notebook in notebooks)
    if len(group_sizes) < 2 or len(group_sizes) <= fold:
        formed = counted(len(group_sizes), "repository or ancestor", "repositories or ancestors")
        raise UserError(f"the notebooks form {formed}, too few to hold out; give data.dev")
    groups = sorted(group_sizes)
    dealt = deal_into_folds([group_sizes[group] for group in groups], min(folds, len(groups)), seed)
    held_groups = {groups[number] for number in dealt[fold]}
    kept = [notebook for notebook in notebooks if notebook.group not in held_groups]
    held = [notebook for notebook in notebooks if notebook.group in held_groups]
    return kept, held
