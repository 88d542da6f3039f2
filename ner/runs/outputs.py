"""Keeps a command's output from replacing what a run wrote, or the data that it was trained and tested on."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ner.config.paths import sources_of
from ner.data.corpora import locate, with_split
from ner.data.source import standard_split
from ner.messages import UserError
from ner.runs.folder import RunFolder


def check_spares_runs(out: Path, used: RunFolder | None) -> None:
    """Refuses an output file that any run wrote, or that holds data of the run whose checkpoint is `used`."""
    if not out.is_file():
        return
    for path in (Path(os.path.abspath(out)), out.resolve()):  # a link may lead into a run, or out of one
        for run in map(RunFolder, path.parents):
            if run.exists() and path in (run.record_path, *run.own_files()):
                raise UserError(f"{out} is part of the run in {run.path}; choose another file to write")
    if used and any(path.is_file() and out.samefile(path) for path in _data_files(used)):
        raise UserError(f"{out} is data of the run in {used.path}; choose another file to write")


def _data_files(run: RunFolder) -> Iterator[Path]:
    """Yields the files that a finished run read, and those that its config names now, since data may have moved."""
    with suppress(UserError, FileNotFoundError):
        yield from map(Path, run.read_results().get("data_sha256", ()))
    for source in sources_of(run.config()):
        with suppress(UserError):  # data that is gone cannot be replaced
            if path := locate(with_split(source)):
                yield path
                yield from (file for file in path.rglob("*") if standard_split(file.relative_to(path).parts[0]))
