"""TensorBoard and Weights & Biases. They are sent numbers and settings only, and their failures end no run."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ner import schema
from ner.config.sections import Config, TrackingConfig
from ner.messages import import_extra, warn
from ner.storage import write_text

# Of the settings that are text, only these choices are sent. The others hold paths, and names from the user's data.
CHOICES = ("task", "schedule", "device", "precision", "head", "subwords", "decoding", "scope", "baseline", "language")
# By default the client sends all of these.
WANDB_PRIVACY = {
    "console": "off",  # our warnings, which can quote the corpus
    "save_code": False,
    "disable_git": True,  # the remote's address and the commit
    "host": "",
    "docker": "",
    "program": "ner",  # the script's path
    "x_disable_meta": True,  # the command line, and the paths of Python and of the run
    "x_disable_machine_info": True,
    "x_disable_stats": True,  # the machine's load
    "x_save_requirements": False,  # the installed packages
    "sagemaker_disable": True,  # a SageMaker job's arguments
}


def check_installed(settings: TrackingConfig) -> None:
    if settings.tensorboard:
        import_extra("tensorboard", "tracking.tensorboard")
    if settings.wandb:
        _import_wandb()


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


def _import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # the client's own telemetry, with its tracebacks
    return import_extra("wandb", "tracking.wandb")


def _start_wandb(config: Config, folder: Path) -> Any:
    wandb = _import_wandb()
    # A resumed run continues under the same id.
    id_file = folder / "wandb" / "id"
    if not id_file.exists():
        write_text(id_file, uuid.uuid4().hex[:12])
    run = wandb.init(
        project=config.tracking.wandb,
        name=folder.name,
        id=id_file.read_text(),
        resume="allow",
        dir=folder,
        settings=wandb.Settings(quiet=True, **WANDB_PRIVACY),
    )
    settings = _numbers_and_choices(schema.plain(config))
    encoder = Path(config.encoder.name).expanduser()
    if not encoder.is_absolute() and not encoder.exists():  # so it is a name on the Hub
        settings["encoder"]["name"] = config.encoder.name
    run.config.update(settings, allow_val_change=True)
    run.define_metric("*", step_metric="step")
    return run


def _numbers_and_choices(settings: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for key, value in settings.items():
        if isinstance(value, dict) and key != "rename":  # whose keys are the user's types
            kept[key] = _numbers_and_choices(value)
        elif isinstance(value, int | float | None) or key in CHOICES:
            kept[key] = value
    return kept
