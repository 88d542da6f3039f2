"""The run folder: what is in it, who may write to it, and whether a run may go on in it."""

import hashlib
import re
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ner import schema
from ner.config.loading import load_stored_config, to_yaml
from ner.config.sections import Config
from ner.messages import UserError, warn
from ner.storage import SCRATCH_PATTERN, check_format, locked, read_json, write_json, write_text

Results = dict[str, Any]  # the content of results.json, whose keys depend on the task

FORMAT = 2  # of run.json; 1 had no text_rules, and means rules 1
RESULTS_FORMAT = 1
RECORD_KEYS = {"format", "config", "data", "encoder_revision"}
RESULTS_KEYS = {"format", "config", "dev", "test"}
ENTRIES = ("results.json", "last", "best", "predictions", "metrics.jsonl", "tensorboard", "wandb", "config.yaml")

# The files that runs write, besides predictions. Overwriting a run deletes these, and never one that a user added.
MODEL_FILE = r"(markdown/)?(config\.json|ner\.json|tokenizer(_config)?\.json|(model|decoders)\.safetensors)"
OWN_FILE = re.compile(
    rf"(stages/\d+/)?((best|last)/{MODEL_FILE}|last/state\.safetensors)"
    r"|last/(teacher|vectors)/[0-9a-f]+\.safetensors"
    r"|stages/\d+/(state\.json|memory\.json|sets\.json|fisher\.safetensors)"
    r"|results\.json|metrics\.jsonl|config\.yaml"
    r"|tensorboard/events\.out\.tfevents\..*"
    r"|wandb/(id|debug.*\.log|latest-run|(offline-)?run-.*)"
)
OWN_FOLDER = re.compile(
    r"(stages/\d+/)?(best|last)(/(markdown|teacher|vectors))?|stages(/\d+)?|predictions|tensorboard|wandb"
)

# These settings do not change what is learnt. The data is compared by content instead.
FREE_SECTIONS = ("data", "tracking")
FREE_KEYS = (
    "continual.stages",
    "continual.after",
    "ordering.cache",
    "teacher.terms",
    "teacher.unlabelled",
    "train.accumulation",
    "train.activation_checkpointing",
    "train.compile",
    "train.device",
    "train.log_every",
    "train.save_every",
)
FREE_BEFORE_THE_FIRST_SAVE = ("teacher.confidence", "teacher.temperature")  # the teacher's output can be put to new use


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best = path / "best"
        self.last = path / "last"
        self.card = self.best / "README.md"
        self.state = self.last / "state.safetensors"
        self.predictions = path / "predictions"
        self.stages = path / "stages"
        self.folds = path / "folds"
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

    def record(self) -> dict[str, Any]:
        """Returns run.json: the config as it was given, the data's fingerprints, and whatever the task added."""
        record = read_json(self.record_path)
        check_format(record, FORMAT, self.record_path)
        return record

    def config(self) -> Config:
        return load_stored_config(self.record()["config"])

    def has_stages(self) -> bool:
        return "stage_names" in self.record()

    def stage(self, number: int) -> "RunFolder":
        """Returns the folder of a stage, which has a best/ and a state of its own."""
        return RunFolder(self.stages / str(number))

    def fold(self, number: int) -> "RunFolder":
        """Returns the folder of a fold, which is a whole run. It lasts until this run has finished."""
        return RunFolder(self.folds / str(number))

    def num_folds(self) -> int:
        return self.exists() and read_json(self.record_path)["config"].get("data", {}).get("folds") or 0

    def delete_weights(self) -> None:
        for path in (self.best / "model.safetensors", self.last / "model.safetensors", self.state):
            path.unlink(missing_ok=True)

    def delete_folds(self) -> None:
        for fold in map(self.fold, range(1, self.num_folds() + 1)):
            if fold.exists():
                fold._delete_own_files()
                fold.record_path.unlink()
            (fold.path / ".lock").unlink(missing_ok=True)
            with suppress(OSError):  # a folder stays if a user has put something in it
                fold.path.rmdir()
                self.folds.rmdir()

    def read_results(self) -> dict[str, Any]:
        results = read_json(self.results)
        if missing := RESULTS_KEYS - results.keys():
            raise UserError(
                f"{self.results} is damaged: it lacks {min(missing)!r}; restore it, or delete it and resume"
            )
        return results

    def write_predictions(self, filename: str, text: str) -> None:
        """Writes a file in predictions/, once run.json lists it as the run's own."""
        record = self.record()
        write_json(self.record_path, record | {"predictions": sorted({*record.get("predictions", ()), filename})})
        write_text(self.predictions / filename, text)

    def write_card(self, text: str) -> None:
        """Writes the model card. run.json keeps its digest, so that a card that a user has edited is never deleted."""
        write_json(self.record_path, self.record() | {"card": hashlib.sha256(text.encode()).hexdigest()})
        write_text(self.card, text)

    def wrote(self, path: Path) -> bool:
        """Tells whether a path within this folder is one of the run's own files."""
        is_own = OWN_FILE.fullmatch(path.relative_to(self.path).as_posix())
        return bool(is_own) or path == self.record_path or path in self._own_predictions()

    def prediction_files(self) -> dict[str, Path]:
        """Returns the predictions that a finished run wrote, by the name of the test set."""
        names = self.read_results()["test"] if self.results.exists() else {}
        paths = {name: [self.predictions / f"{name}{suffix}" for suffix in (".jsonl", ".csv")] for name in names}
        return {name: existing[0] for name in sorted(paths) if (existing := list(filter(Path.exists, paths[name])))}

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
        """Refuses an input that is this folder, or lies where a new run in it would write."""
        folder = self.path.resolve()
        written = {folder / name for name in ("run.json", "stages", *ENTRIES)}
        written |= {entry.resolve() for entry in written}  # an entry may be a link
        for path in paths:
            resolved = Path(path).expanduser().resolve()
            if resolved == folder or not written.isdisjoint([resolved, *resolved.parents]):
                raise UserError(
                    f"{what} ({path}) is inside {self.path}, which this run would overwrite; choose another --out"
                )

    def check_unchanged(self, config: Config, fingerprints: dict[str, str]) -> None:
        """Refuses to resume with other data, or with settings that would change what is learnt."""
        now = schema.flatten(schema.plain(config))
        given = schema.flatten(schema.plain(self.config()))
        resolved = given
        if self.config_path.exists():
            resolved = schema.flatten(schema.plain(load_stored_config(self.config_path)))
        free_keys = FREE_KEYS if self.state.exists() else FREE_KEYS + FREE_BEFORE_THE_FIRST_SAVE
        changes = []
        for key in given | now:
            if key in free_keys or key.partition(".")[0] in FREE_SECTIONS:
                continue
            value, was = now.get(key, "not set"), given.get(key, "not set")
            if value not in (was, resolved.get(key, "not set")):
                changes.append(f"{key} was {was} and is now {value}")
        for role, digest in self.record()["data"].items():
            if digest != fingerprints.get(role):
                changes.append(f"the {role} data has changed")
        if changes:
            raise UserError(f"cannot resume {self.path}: {'; '.join(changes)}. Undo that, or choose another --out")

    def begin(self, config: Config, record: dict[str, Any]) -> None:
        """Clears away an earlier run, and records the start of a new one."""
        if "stage_names" in record and self.stages.exists() and not (self.exists() and self.has_stages()):
            raise UserError(f"{self.stages} is not part of a run; choose another --out")
        if config.data.folds and self.folds.exists() and not self.num_folds():
            raise UserError(f"{self.folds} is not part of a run; choose another --out")
        if self.exists():
            self._delete_own_files()
            self.delete_folds()
        write_json(self.record_path, {"format": FORMAT, "config": schema.plain(config)} | record)

    def go_on(self, config: Config) -> None:
        """Records where a resumed run's data is now, since `evaluate` reads it again, and clears what a kill left."""
        stored = self.config()
        teacher = replace(stored.teacher, unlabelled=config.teacher.unlabelled)
        if (stored.data, stored.teacher) != (config.data, teacher):
            moved = schema.plain(replace(stored, data=config.data, teacher=teacher))
            write_json(self.record_path, self.record() | {"format": FORMAT, "config": moved})
        self._delete_scratch_folders()

    def write_config(self, config: Config) -> None:
        write_text(self.config_path, to_yaml(config))

    def _own_predictions(self) -> set[Path]:
        """Returns the predictions that run.json lists. Runs of earlier releases name theirs only in results.json."""
        listed = read_json(self.record_path).get("predictions", ())
        paths = {path for path in self.predictions.glob("*") if path.name in listed}
        with suppress(UserError):  # a damaged results.json is no reason to keep the run
            paths.update(self.prediction_files().values())
        return paths

    def _delete_own_files(self) -> None:
        predictions = self._own_predictions()
        # With results.json gone first, an interrupted clearing leaves no run that looks finished.
        self.results.unlink(missing_ok=True)
        self._remove_links_to_folders(self.path)
        for path in predictions:
            path.unlink(missing_ok=True)
        if self.card.is_file():
            if hashlib.sha256(self.card.read_bytes()).hexdigest() == read_json(self.record_path).get("card"):
                self.card.unlink()
            else:
                warn(f"{self.card} has been edited, so it is kept, though it describes the run that is replaced")
        self._delete_scratch_folders()
        for entry in (self.path / name for name in (*ENTRIES, "stages")):
            for path in sorted([entry, *entry.rglob("*")], reverse=True):  # a folder comes after its content
                if path.is_dir() and not path.is_symlink():
                    if not any(path.iterdir()):
                        path.rmdir()
                elif OWN_FILE.fullmatch(path.relative_to(self.path).as_posix()):
                    path.unlink(missing_ok=True)

    def _remove_links_to_folders(self, parent: Path) -> None:
        """Removes each link that stands for one of the run's folders, so that what it points to is left as it is."""
        for path in list(parent.iterdir()):
            if not (path.is_dir() and OWN_FOLDER.fullmatch(path.relative_to(self.path).as_posix())):
                continue
            if path.is_symlink():
                warn(f"{path} was a link to {path.resolve()}; that is left as it is, and the new run does not use it")
                path.unlink()
            else:
                self._remove_links_to_folders(path)

    def _delete_scratch_folders(self) -> None:
        """Deletes half-written files beside the run's checkpoints, which can be large."""
        for folder in (self.best, self.last, self.stages):
            for scratch in list(folder.rglob(SCRATCH_PATTERN)):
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
