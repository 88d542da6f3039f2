"""TensorBoard and Weights & Biases. They are sent numbers and settings only, and their failures end no run."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ner import schema
from ner.config.sections import Config, TrackingConfig
from ner.messages import import_extra, warn
from ner.storage import write_text


def check_installed(settings: TrackingConfig) -> None:
    if settings.tensorboard:
        import_extra("tensorboard", "tracking.tensorboard")
    if settings.wandb:
        import_extra("wandb", "tracking.wandb")


def tracker_files(settings: TrackingConfig) -> list[str]:
    """Returns glob patterns for what the trackers write into a run's folder."""
    of_wandb = ["wandb/id", "wandb/debug*.log", "wandb/latest-run", "wandb/*run-*/**/*"] if settings.wandb else []
    return of_wandb + (["tensorboard/events.out.tfevents.*"] if settings.tensorboard else [])


class Trackers:
    def __init__(self, config: Config, folder: Path) -> None:
        self.active: dict[str, Any] = {}
        if config.tracking.tensorboard:
            with self._dropped_on_failure("tensorboard"):
                self.active["tensorboard"] = _start_tensorboard(folder)
        if config.tracking.wandb:
            with self._dropped_on_failure("wandb"):
                self.active["wandb"] = _start_wandb(config, folder)

    def send(self, record: dict[str, float]) -> None:
        """Sends one line of metrics.jsonl."""
        if "tensorboard" in self.active:
            with self._dropped_on_failure("tensorboard"):
                for name in record.keys() - {"step"}:
                    self.active["tensorboard"].add_scalar(name, record[name], record["step"])
        if "wandb" in self.active:
            with self._dropped_on_failure("wandb"):
                self.active["wandb"].log(record)

    def close(self) -> None:
        if "tensorboard" in self.active:
            with self._dropped_on_failure("tensorboard"):
                self.active["tensorboard"].close()
        if "wandb" in self.active:
            with self._dropped_on_failure("wandb"):
                self.active["wandb"].finish()

    @contextmanager
    def _dropped_on_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.active.pop(name, None)
            warn(f"{name} failed ({error}); the run goes on without it, and metrics.jsonl has everything")


def _start_tensorboard(folder: Path) -> Any:
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(str(folder / "tensorboard"))


def _start_wandb(config: Config, folder: Path) -> Any:
    import wandb

    # A resumed run continues under the same id.
    id_file = folder / "wandb" / "id"
    if not id_file.exists():
        write_text(id_file, uuid.uuid4().hex[:12])
    # Console capture would upload our warnings, which can quote the corpus.
    private = wandb.Settings(console="off", save_code=False, quiet=True)
    run = wandb.init(
        project=config.tracking.wandb,
        name=folder.name,
        id=id_file.read_text(),
        resume="allow",
        dir=folder,
        settings=private,
    )
    run.config.update(schema.plain(config), allow_val_change=True)
    run.define_metric("*", step_metric="step")
    return run
