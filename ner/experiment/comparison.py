"""Finding the predictions that `ner compare` is pointed at."""

import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ner.data.source import Source
from ner.experiment.folder import RunFolder
from ner.messages import UserError, counted, suggest, warn
from ner.scoring.compare import compare
from ner.scoring.predictions import read_passages
from ner.scoring.relations import has_relations, undirected

Files = dict[str, Path]  # predictions, by the name of the test set
ANY_SET = ""  # a lone file does not say which test set it is for


def compare_sides(
    first: str, second: str, options: Source, gold: str | None, test: str | None, symmetric: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """A comparison for each test set that every run on both sides has."""
    members = [_members(side) for side in (first, second)]
    sides = [list(map(_prediction_files, side)) for side in members]
    named = [files for side in sides for files in side if ANY_SET not in files]
    names = [name for name in named[0] if all(name in files for files in named)] if named else [ANY_SET]
    if not names:
        raise UserError(f"{first} and {second} have no test set of the same name")
    if test and test not in names:
        raise UserError(f"there is no test set {test!r} on both sides; {suggest(test, names)}")
    if not test and len(names) > 1 and len(named) < sum(map(len, sides)):
        raise UserError(f"say which test set the file is for, with --test: {', '.join(names)}")
    if unshared := sorted({name for files in named for name in files} - set(names)):
        warn(f"not compared, since not every run has them: {', '.join(unshared)}")
    names = [test] if test else names
    if any(map(_holds_orders, [*members[0], *members[1]])):
        return _compare_orders(members, sides, names, options, gold)

    def read(files: Files, name: str) -> Any:
        separate = replace(options, path=gold) if gold and ANY_SET in files else None
        passages = read_passages(replace(options, path=str(files.get(name) or files[ANY_SET])), separate)
        return undirected(passages, symmetric, check=True)

    results = []
    for name in names:
        ours, theirs = ([read(files, name) for files in side] for side in sides)
        shown = name or Path(gold or first).stem
        results.append({"name": shown, "of": "entities"} | compare(ours, theirs))
        if all(map(has_relations, (*ours, *theirs))):
            results.append({"name": shown, "of": "relations"} | compare(ours, theirs, of_relations=True))
    return results


def _compare_orders(
    members: list[list[Path]], sides: list[list[Files]], names: list[str], options: Source, gold: str | None
) -> list[dict[str, Any]]:
    """A CSV file does not hold the true order, so that comes from --gold or from the runs' own test sets."""
    from ner.experiment.ordering import find_collections
    from ner.tasks.ordering.kendall import compare_orders
    from ner.tasks.ordering.tables import listed_places, read_table

    paths = [path for side in members for path in side]
    if others := [path for path in paths if not _holds_orders(path)]:
        raise UserError(f"{others[0]} holds no orders of notebook cells, so it cannot be compared with one that does")
    runs = [RunFolder(path) for path in paths if path.is_dir()]
    if not (gold or runs):
        raise UserError("name the folder of notebooks in their true order, with --gold")
    if gold and len(names) > 1:
        raise UserError(f"say which test set --gold is for, with --test: {', '.join(names)}")
    if not gold and len({run.record()["data"]["test"] for run in runs}) > 1:
        raise UserError("the runs' test sets differ; compare one that they share, with --test and --gold")
    collections = find_collections(runs[0] if runs else None, [gold] if gold else [], options)

    def read(files: Files, name: str, notebooks: list[Any]) -> list[list[int]]:
        path = files.get(name) or files[ANY_SET]
        orders = read_table(path, "cell_order")
        if (extra := len(orders) - len(notebooks)) > 0:
            warn(f"{path} lists {counted(extra, 'more notebook')} than the gold has; only the gold's are compared")
        return [listed_places(each, orders, each.name, f"row of {path}") for each in notebooks]

    results = []
    for collection in (each for each in collections if gold or each.name in names):
        name = names[0] if gold else collection.name
        ours, theirs = ([read(files, name, collection.notebooks) for files in side] for side in sides)
        results.append({"name": collection.name, "of": "orders"} | compare_orders(collection.notebooks, ours, theirs))
    return results


def _holds_orders(path: Path) -> bool:
    if path.is_dir():
        return RunFolder(path).config().task == "ordering"
    with path.open("rb") as file:
        return bool(re.fullmatch(rb"\W*id\W+cell_order\W*", file.readline(100).replace(b"\0", b""), re.IGNORECASE))


def _members(side: str) -> list[Path]:
    """A run, a file, a folder of runs or of files, or a pattern that matches several."""
    paths = [Path(side)] if Path(side).exists() else sorted(map(Path, glob.glob(side)))
    members = []
    for path in paths:
        is_group = path.is_dir() and not RunFolder(path).exists()
        inside = sorted(each for each in path.iterdir() if each.name[0] != ".") if is_group else [path]
        members += [each for each in inside if RunFolder(each).exists()] or [each for each in inside if each.is_file()]
    if not members:
        raise UserError(f"{side}: found no run and no prediction file; give one, a folder of them, or a quoted pattern")
    return members


def _prediction_files(path: Path) -> Files:
    if path.is_file():
        return {ANY_SET: path}
    folder = RunFolder(path)
    if not folder.results.exists():
        raise UserError(f"{path} has not finished; finish it with --resume")
    pattern = "*.csv" if _holds_orders(path) else "*.jsonl"
    return {each.stem: each for each in sorted(folder.predictions.glob(pattern))}
