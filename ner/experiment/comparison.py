"""Finding the predictions that `ner compare` is pointed at."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ner.data.source import Source
from ner.experiment.folder import RunFolder
from ner.messages import UserError, suggest, warn
from ner.scoring.compare import compare
from ner.scoring.predictions import read_passages
from ner.scoring.relations import has_relations, undirected

ANY_SET = ""  # a lone file does not say which test set it is for


def compare_sides(
    first: str, second: str, options: Source, gold: str | None, test: str | None, symmetric: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """A comparison for each test set that every run on both sides has."""
    sides = [[_prediction_files(path) for path in _members(side)] for side in (first, second)]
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

    def read(files: dict[str, Path], name: str) -> Any:
        separate = replace(options, path=gold) if gold and ANY_SET in files else None
        passages = read_passages(replace(options, path=str(files.get(name) or files[ANY_SET])), separate)
        return undirected(passages, symmetric, check=True)

    results = []
    for name in [test] if test else names:
        ours, theirs = ([read(files, name) for files in side] for side in sides)
        shown = name or Path(gold or first).stem
        results.append({"name": shown, "of": "entities"} | compare(ours, theirs))
        if all(map(has_relations, (*ours, *theirs))):
            results.append({"name": shown, "of": "relations"} | compare(ours, theirs, of_relations=True))
    return results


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


def _prediction_files(path: Path) -> dict[str, Path]:
    if path.is_file():
        return {ANY_SET: path}
    folder = RunFolder(path)
    if not folder.results.exists():
        raise UserError(f"{path} has not finished; finish it with --resume")
    if folder.config().task == "ordering":
        raise UserError(
            f"{path} orders notebooks; `ner evaluate` gives its tau with an interval, and `ner sweep` a table"
        )
    return {each.stem: each for each in sorted(folder.predictions.glob("*.jsonl"))}
