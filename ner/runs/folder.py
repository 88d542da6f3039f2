"""The run folder: what is in it, who may write to it, and how it is cleared."""

import glob
import hashlib
import shutil
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from ner import migrations
from ner.config.loading import load_stored_config
from ner.config.sections import Config
from ner.messages import UserError, warn
from ner.storage import SCRATCH_PATTERN, check_format, locked, read_json, write_json, write_text

Report = Mapping[str, Any]  # the scores of one data set, or one comparison, in a task's own form

FORMAT = 3  # of run.json
RESULTS_FORMAT = 1
RECORD_KEYS = {"format", "config", "data", "encoder_revision"}
RESULTS_KEYS = {"format", "config", "dev", "test"}
ENTRIES = ("results.json", "last", "best", "predictions", "metrics.jsonl", "tensorboard", "wandb", "config.yaml")


class Results(TypedDict):
    """The content of results.json. A recipe may add keys of its own."""

    format: int
    steps: int
    best_step: int
    dev: Report | None  # at the best step
    test: dict[str, Report]  # by the name of the test set
    skipped_rows: int
    config: dict[str, Any]
    encoder_revision: str | None
    data_sha256: dict[str, str]  # by the path of each file that was read
    seconds: dict[str, float]
    versions: dict[str, str | None]
    git: dict[str, str | bool] | None
    hardware: dict[str, str | int | None]


class RunRecord(TypedDict):
    """The content of run.json."""

    format: int
    config: dict[str, Any]  # as it was given
    data: dict[str, str]  # a fingerprint of the documents of each role, such as "train"
    source_digests: list[str] | None  # the SHA-256 of each file that they were read from
    encoder_revision: str | None
    files: list[str]  # glob patterns for what the run writes. A run.json among them stands for a whole run.
    derived: list[str]  # those of them that hold only while the data is read the same
    sets: str | None  # the file that keeps the dev and test sets
    memo: dict[str, Any]  # what the recipe settled at the start, and finds again on resuming
    is_reread: NotRequired[bool]  # whether a later release has read its sources differently
    card: NotRequired[str]  # a digest of the model card


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best = path / "best"
        self.last = path / "last"
        self.card = self.best / "README.md"
        self.state = self.last / "state.safetensors"
        self.predictions = path / "predictions"
        self.metrics = path / "metrics.jsonl"
        self.results = path / "results.json"
        self.record_path = path / "run.json"
        self.config_path = path / "config.yaml"

    def exists(self) -> bool:
        """Tells whether the folder holds a run. Another tool's run.json does not make it one."""
        try:
            return self.record_path.is_file() and read_json(self.record_path).keys() >= RECORD_KEYS
        except UserError:
            return False

    def record(self) -> RunRecord:
        record = read_json(self.record_path)
        check_format(record, FORMAT, self.record_path)
        return migrations.run_record(record, self.path)

    def update_record(self, **changes: Any) -> None:
        write_json(self.record_path, {**self.record(), **changes})

    def config(self) -> Config:
        return load_stored_config(self.record()["config"])

    def read_results(self) -> Results:
        results = read_json(self.results)
        if missing := RESULTS_KEYS - results.keys():
            raise UserError(
                f"{self.results} is damaged: it lacks {min(missing)!r}; restore it, or delete it and resume"
            )
        return cast(Results, results)

    def prediction_files(self) -> dict[str, Path]:
        """Returns the predictions that a finished run wrote, by the name of the test set."""
        names = self.read_results()["test"] if self.results.exists() else {}
        paths = [path for path in self.own_files() if path.parent == self.predictions]
        return {path.stem: path for path in paths if path.stem in names}

    def write_card(self, text: str) -> None:
        """Writes the model card. run.json keeps its digest, so that a card that a user has edited is never deleted."""
        self.update_record(card=hashlib.sha256(text.encode()).hexdigest())
        write_text(self.card, text)

    def pattern_for(self, path: Path) -> str:
        return glob.escape(path.relative_to(self.path).as_posix())

    def own_files(self, patterns: Iterable[str] | None = None) -> list[Path]:
        """Returns the files that are there of those that run.json lists, or of these `patterns` among them."""
        patterns = self.record()["files"] if patterns is None else patterns
        inside = (pattern for pattern in patterns if not Path(pattern).anchor and ".." not in Path(pattern).parts)
        paths = {path for pattern in inside for path in self.path.glob(pattern)}
        return sorted(path for path in paths if path.is_symlink() or not path.is_dir())

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.path, f"another process is training in {self.path}; wait, or choose another --out")

    def check_free(self, resume: bool, overwrite: bool) -> None:
        """Refuses a folder that holds something else, or a run that is neither to be resumed nor overwritten."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file; choose another --out")
        if self.exists():
            if not (resume or overwrite):
                raise UserError(f"{self.path} already holds a run; use --resume, --overwrite, or another --out")
            return
        for name in ("run.json", *ENTRIES):
            if (self.path / name).exists():
                raise UserError(
                    f"{self.path} is not a run folder, or its run.json is damaged, but it holds {name}; "
                    "choose another --out"
                )

    def check_outside(self, paths: Iterable[str | Path], what: str) -> None:
        """Refuses an input that is this folder, or lies where a new run in it would write or delete."""
        folder = self.path.resolve()
        written = {folder / name for name in self._entries()}
        written |= {entry.resolve() for entry in written}  # an entry may be a link
        for path in paths:
            resolved = Path(path).expanduser().resolve()
            if resolved == folder or not written.isdisjoint([resolved, *resolved.parents]):
                raise UserError(
                    f"{what} ({path}) is inside {self.path}, which this run would overwrite; choose another --out"
                )

    def _entries(self) -> set[str]:
        """Names the files and folders, directly in this one, that any run writes or that the run here has listed."""
        listed = self.record()["files"] if self.exists() else []
        return {"run.json", *ENTRIES, *(pattern.partition("/")[0] for pattern in listed)}

    def begin(self, record: RunRecord) -> None:
        """Clears away an earlier run, and records the start of a new one."""
        for name in {pattern.partition("/")[0] for pattern in record["files"]} - self._entries():
            if (self.path / name).exists():
                raise UserError(f"{self.path / name} is not part of a run; choose another --out")
        if self.exists():
            self._clear()
        write_json(self.record_path, record)

    def delete(self, patterns: Iterable[str] | None = None) -> None:
        """Deletes the run's own files, or those of these patterns, and any folder that this leaves empty."""
        for path in self.own_files(patterns):
            folders = [self.path / folder for folder in path.relative_to(self.path).parents[:-1]]  # innermost first
            if links := [folder for folder in folders if folder.is_symlink()]:
                warn(f"{links[-1]} was a link to {links[-1].resolve()}; that is left as it is, and no longer used")
                links[-1].unlink()
                continue
            if path.name == self.record_path.name and (inner := RunFolder(path.parent)).exists():
                inner._clear()
                (inner.path / ".lock").unlink(missing_ok=True)
            path.unlink(missing_ok=True)
            with suppress(OSError):  # a folder stays while it holds anything else
                for folder in folders:
                    folder.rmdir()

    def _clear(self) -> None:
        record = self.record()
        write_json(self.record_path, record)  # a migrated record may depend on files that are about to go
        # With results.json gone first, an interrupted clearing leaves no run that looks finished.
        self.results.unlink(missing_ok=True)
        if self.card.is_file() and not self.best.is_symlink():
            if hashlib.sha256(self.card.read_bytes()).hexdigest() == record.get("card"):
                self.card.unlink()
            else:
                warn(f"{self.card} has been edited, so it is kept, though it describes the run that is replaced")
        self.delete_scratch_folders()
        self.delete()

    def delete_scratch_folders(self) -> None:
        """Deletes the half-written files that a kill left beside the run's checkpoints, which can be large."""
        for folder in (self.path / name for name in self._entries()):
            for scratch in [] if folder.is_symlink() else list(folder.rglob(SCRATCH_PATTERN)):
                shutil.rmtree(scratch, ignore_errors=True)


def default_folder(config: object) -> Path:
    return Path("runs", Path(config).stem if isinstance(config, str | Path) else "default")


def checkpoint_of(name: str) -> str:
    """Returns the best checkpoint of a run folder. Any other name stands for itself."""
    path = Path(name).expanduser()
    if RunFolder(path).exists() or (path / "best" / "config.json").exists():
        if not (path / "best" / "model.safetensors").exists():
            raise UserError(f"{name} has not reached its first evaluation, so it has no checkpoint; use --resume")
        return str(path / "best")
    if (path / "state.safetensors").exists() and not (path / "model.safetensors").exists():
        raise UserError(f"{name} becomes a checkpoint when its run finishes; until then use {path.parent / 'best'}")
    return name


def run_of(name: str) -> RunFolder | None:
    """Returns the run that a checkpoint belongs to, if it is still in one."""
    path = Path(name).expanduser()
    candidates = [path, path.parent] if path.name in ("best", "last") else [path]
    for folder in map(RunFolder, candidates):
        if folder.exists():
            return folder
        if folder.record_path.is_file() and (folder.best / "ner.json").exists():
            warn(f"{folder.record_path} is damaged, so the run's data is unknown until you restore that file")
    return None
