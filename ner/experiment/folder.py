"""The run folder: claiming it, and deciding whether a run may go on in it."""

import contextlib
import shutil
import sys
from pathlib import Path
from typing import IO, Any

from ner import schema
from ner.config.loading import load_config, to_yaml
from ner.config.sections import Config, is_continual
from ner.messages import UserError
from ner.storage import check_format, read_json, write_json, write_text

FORMAT = 1
# results.json is first and run.json last, so that an interrupted clearing leaves no finished or foreign-looking run.
CONTENTS = ("results.json", "last", "best", "predictions", "metrics.jsonl", "tensorboard", "wandb", "config.yaml")
# These do not change what is learnt. The data is compared by content instead.
FREE_TO_CHANGE = (
    "data.",
    "continual.stages",
    "continual.after",
    "ordering.cache",
    "teacher.unlabelled",
    "tracking.",
    "train.accumulation",
    "train.activation_checkpointing",
    "train.compile",
    "train.device",
    "train.log_every",
    "train.save_every",
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best, self.last, self.predictions = path / "best", path / "last", path / "predictions"
        self.state, self.metrics = self.last / "state.safetensors", path / "metrics.jsonl"
        self.results, self.record_path = path / "results.json", path / "run.json"
        self.config_path, self.stages = path / "config.yaml", path / "stages"
        self.lock: IO[bytes] | None = None

    def exists(self) -> bool:
        return self.record_path.exists()

    def record(self) -> dict[str, Any]:
        record = read_json(self.record_path)
        check_format(record, FORMAT, self.record_path)
        return record

    def config(self) -> Config:
        return load_config(self.record()["config"])

    def has_stages(self) -> bool:
        """Even a damaged run can be overwritten, so this reads its record as text."""
        return '"stage_names"' in self.record_path.read_text(encoding="utf-8", errors="replace")

    def check_free(self, resume: bool, overwrite: bool) -> None:
        present = [name for name in CONTENTS if (self.path / name).exists()]
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file; choose another --out")
        if present and not self.exists():
            raise UserError(f"{self.path} is not a run folder, but holds {present[0]}; choose another --out")
        if self.exists() and not (resume or overwrite):
            raise UserError(f"{self.path} already holds a run; use --resume, --overwrite, or another --out")

    def check_unchanged(self, config: Config, fingerprints: dict[str, str]) -> None:
        # A setting may be as it was given, or as config.yaml resolved it.
        resolved = load_config(self.config_path) if self.config_path.exists() else self.config()
        before, filled, now = (schema.flatten(schema.plain(each)) for each in (self.config(), resolved, config))
        # Until a step is saved, the teacher's output can be put to other use.
        free = FREE_TO_CHANGE + (() if self.state.exists() else ("teacher.confidence", "teacher.temperature"))
        fixed = [key for key in before | now if key not in free and f"{key.partition('.')[0]}." not in free]
        values = {key: [each.get(key, "not set") for each in (now, before, filled)] for key in fixed}
        changes = [f"{key} was {old[0]} and is now {new}" for key, (new, *old) in values.items() if new not in old]
        changes += [
            f"the {role} data has changed"
            for role, was in self.record()["data"].items()
            if was != fingerprints.get(role)
        ]
        if changes:
            raise UserError(f"cannot resume {self.path}: {'; '.join(changes)}. Undo that, or choose another --out")

    def claim(self) -> None:
        """Keep a second process out until `release`. The lock dies with this process, however that ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock = (self.path / ".lock").open("ab")
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):  # some network file systems have no locks
                try:
                    fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError as error:
                    raise UserError(
                        f"another process is training in {self.path}; wait, or choose another --out"
                    ) from error

    def release(self) -> None:
        if self.lock:
            self.lock.close()

    def begin(self, config: Config, record: dict[str, Any]) -> None:
        """Start afresh. Only what a run writes is cleared away, never other files."""
        had_stages = self.exists() and self.has_stages()
        if is_continual(config) and self.stages.exists() and not had_stages:
            raise UserError(f"{self.stages} is not part of a run; choose another --out")
        for path in (*(self.path / name for name in CONTENTS), *[self.stages] * had_stages):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        write_json(self.record_path, {"format": FORMAT, "config": schema.plain(config)} | record)

    def write_config(self, config: Config) -> None:
        write_text(self.config_path, to_yaml(config))


def default_folder(config: object) -> Path:
    return Path("runs", Path(config).stem if isinstance(config, str | Path) else "default")


def checkpoint_of(name: str) -> str:
    """A run folder stands for its best checkpoint. Anything else stands for itself."""
    path = Path(name).expanduser()
    if RunFolder(path).exists() or (path / "best" / "config.json").exists():
        if not (path / "best" / "model.safetensors").exists():
            raise UserError(f"{name} has not reached its first evaluation, so it has no checkpoint; use --resume")
        return str(path / "best")
    if (path / "state.safetensors").exists() and not (path / "model.safetensors").exists():
        raise UserError(f"{name} becomes a checkpoint when its run finishes; until then use {path.parent / 'best'}")
    return name


def run_of(name: str) -> RunFolder | None:
    """The run that a checkpoint belongs to, if it is still in one."""
    path = Path(name).expanduser()
    candidates = [path, path.parent] if path.name in ("best", "last") else [path]
    return next((folder for folder in map(RunFolder, candidates) if folder.exists()), None)
