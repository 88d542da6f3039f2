"""Reads a config's folders of notebooks into train, dev and test sets."""

import hashlib
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ner.config.sections import Config, DataConfig
from ner.data.source import Source
from ner.messages import UserError, counted, note, warn
from ner.ordering.folders import Collection, read_collection, split_folders, take_fold
from ner.ordering.notebook import Notebook
from ner.runs.folder import RunFolder

LAST_FOLD = -1


@dataclass
class NotebookSplits:
    train: list[Notebook]
    dev: list[Notebook]
    test: list[Collection]
    read: list[Collection]  # every source as it was read

    def fingerprints(self) -> dict[str, str]:
        sets = {"train": self.train, "dev": self.dev, "test": _notebooks_of(self.test)}
        return {role: _fingerprint(notebooks) for role, notebooks in sets.items()}

    def reconciled(self, run: RunFolder) -> Self:
        raise UserError(f"cannot resume {run.path}: its notebooks have changed. Undo that, or choose another --out")


def _notebooks_of(collections: Sequence[Collection]) -> list[Notebook]:
    return [notebook for collection in collections for notebook in collection.notebooks]


def _fingerprint(notebooks: Sequence[Notebook]) -> str:
    digest = hashlib.sha256()
    for notebook in notebooks:
        digest.update(json.dumps([(cell.is_markdown, cell.text) for cell in notebook.cells if cell.modelled]).encode())
    return digest.hexdigest()


def load_notebook_splits(config: Config) -> NotebookSplits:
    data = config.data
    if data.train in ((), DataConfig.train):
        raise UserError("task: ordering needs data.train, a folder of notebooks")

    def read(role: str, given: Sequence[Source] | None) -> list[Collection]:
        """Where no source is given, a training folder with splits of its own supplies one."""
        if given is None:
            with_role = [source for source in data.train if not source.split and role in split_folders(source)[1]]
            given = [replace(source, sample=None) for source in with_role]
        return [read_collection(source, role) for source in given]

    train = read("train", data.train)
    dev = [] if config.ordering.folds else read("dev", data.dev)
    test = read("test", data.test)
    splits = NotebookSplits(_notebooks_of(train), _notebooks_of(dev), list(test), read=[*train, *dev, *test])
    if data.test_fraction:
        splits.train, held = take_fold(splits.train, _folds_for(data.test_fraction), LAST_FOLD, data.seed)
        splits.test.append(Collection("held-out", held))
    if not splits.dev:
        folds = config.ordering.folds or _folds_for(data.dev_fraction)
        fold = config.ordering.fold if config.ordering.folds else LAST_FOLD
        splits.train, splits.dev = take_fold(splits.train, folds, fold, data.seed)
        note(f"dev: held out {counted(len(splits.dev), 'notebook')}, by repository or ancestor (data.seed {data.seed})")
    for index, collection in enumerate(splits.test):
        if any(earlier.name == collection.name for earlier in splits.test[:index]):
            collection.name += f"-{index + 1}"

    usable = [notebook for notebook in splits.train if notebook.code and notebook.markdown]
    if not usable:
        raise UserError("no training notebook has both code and markdown cells, so there is nothing to learn")
    if unusable := len(splits.train) - len(usable):
        warn(f"not training on {counted(unusable, 'notebook')} without code or without markdown")
    return replace(splits, train=usable)


def _folds_for(fraction: float) -> int:
    return max(round(min(1 / fraction, sys.maxsize)), 2)


def find_test_sets(run: RunFolder | None, paths: Sequence[str], options: Source) -> list[Collection]:
    """Returns the folders that are named, or else the run's own test sets."""
    if paths:
        return [read_collection(replace(options, path=path), "test") for path in paths]
    if options != Source(options.path):
        raise UserError("a run's own test sets take no options; give --data")
    if not run or not (splits := load_notebook_splits(run.config())).test:
        raise UserError("this checkpoint has no test set of its own; name one with --data")
    if splits.fingerprints()["test"] != run.record()["data"]["test"]:
        raise UserError("the run's test notebooks have changed since it was trained; to score them, give --data")
    return splits.test
