"""TensorBoard and Weights & Biases. They are sent numbers and settings only, and their failures end no run."""

import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ner.config.sections import TrackingConfig
from ner.messages import import_extra, warn
from ner.storage import write_text


def check_installed(settings: TrackingConfig) -> None:
    for name in ("tensorboard", "wandb"):
        if getattr(settings, name):
            import_extra(name, f"tracking.{name}")


class Trackers:
    def __init__(self, settings: TrackingConfig, folder: Path, config: dict[str, Any]) -> None:
        self.open: dict[str, Any] = {}
        if settings.tensorboard:
            self._guard("tensorboard", lambda _: self.open.update(tensorboard=_start_tensorboard(folder)))
        if project := settings.wandb:
            self._guard("wandb", lambda _: self.open.update(wandb=_start_wandb(project, folder, config)))

    def send(self, record: dict[str, Any]) -> None:
        scalars = {name: value for name, value in record.items() if name != "step"}
        if "tensorboard" in self.open:
            step = record["step"]
            self._guard("tensorboard", lambda writer: [writer.add_scalar(*pair, step) for pair in scalars.items()])
        if "wandb" in self.open:
            self._guard("wandb", lambda run: run.log(record))

    def close(self) -> None:
        for name in list(self.open):
            self._guard(name, lambda tracker: tracker.finish() if hasattr(tracker, "finish") else tracker.close())

    def _guard(self, name: str, action: Callable[[Any], object]) -> None:
        try:
            action(self.open.get(name))
        except Exception as error:
            self.open.pop(name, None)
            warn(f"{name} failed ({error}); the run goes on without it, and metrics.jsonl has everything")


def _start_tensorboard(folder: Path) -> Any:
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(str(folder / "tensorboard"))


def _start_wandb(project: str, folder: Path, config: dict[str, Any]) -> Any:
    import wandb

    # A resumed run continues under the same id.
    id_file = folder / "wandb" / "id"
    if not id_file.exists():
        write_text(id_file, uuid.uuid4().hex[:12])
    # Console capture would upload our warnings, which can quote the corpus.
    private = wandb.Settings(console="off", save_code=False, quiet=True)
    run = wandb.init(
        project=project, name=folder.name, id=id_file.read_text(), resume="allow", dir=folder, settings=private
    )
    run.config.update(config, allow_val_change=True)
    run.define_metric("*", step_metric="step")
    return run
