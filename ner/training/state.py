"""What resuming needs, in one file, so that a single rename saves all of it or none."""

import json
import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ner import migrations
from ner.messages import UserError, note
from ner.storage import Writer, check_format
from ner.tensorfile import TensorFile, address_of, checksum, write_tensors

FORMAT = 3
SECONDS_BETWEEN_SAVES = 180
STEPS_BETWEEN_LOOKS = 10  # at the clock. A save adds a line to the log, and by default one is then due anyway.


@dataclass
class Progress:
    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    evaluated_step: int = 0
    best_step: int = 0
    best_score: float | None = None
    best_report: Mapping[str, Any] | None = None
    evaluations_since_best: int = 0
    log_size: int = 0  # bytes of metrics.jsonl that belong to the steps so far
    overflows: int = 0  # steps whose update was skipped in fp16

    def add_evaluation(self, score: float, report: Mapping[str, Any]) -> bool:
        """Records this step's dev score, and tells whether the model is now the best.

        A tie goes to the later model: on a small dev set, an early zero would otherwise never be beaten. A score
        of NaN is never the best.
        """
        improved = not math.isnan(score) if self.best_score is None else score > self.best_score
        is_best = improved or score == self.best_score
        if is_best:
            self.best_score = score
            self.best_step = self.step
            self.best_report = report
        self.evaluations_since_best = 0 if improved else self.evaluations_since_best + 1
        self.evaluated_step = self.step
        return is_best


class StateFile:
    """Saves and restores trained weights, buffers, the optimiser and progress. With no path it does neither.

    Frozen weights are not stored. They come from the encoder again, and a checksum shows that they are the same.
    """

    def __init__(
        self, path: Path | None, model: nn.Module, optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler
    ) -> None:
        self.path = path
        self.optimizer = optimizer
        self.scaler = scaler
        names = {weight: name for name, weight in model.named_parameters()}
        # A state_dict numbers the weights in this order. The file names them, so that they may be grouped otherwise.
        self.optimized = [names[weight] for group in optimizer.param_groups for weight in group["params"]]
        self.of_model = {f"buffer/{name}": value for name, value in model.named_buffers() if name in model.state_dict()}
        self.of_model |= {f"weight/{name}": weight for weight, name in names.items() if weight.requires_grad}
        frozen = [weight for weight in model.parameters() if not weight.requires_grad]
        self.frozen_checksum = 0
        for weight in frozen:
            self.frozen_checksum = checksum(weight, self.frozen_checksum)
        self.writer = Writer(unchanging=set(map(address_of, frozen)) - set(map(address_of, self.of_model.values())))
        self.saved_at = time.monotonic()

    def is_due(self, step: int, save_every: int | None) -> bool:
        if save_every:
            return step % save_every == 0
        return step % STEPS_BETWEEN_LOOKS == 0 and time.monotonic() - self.saved_at > SECONDS_BETWEEN_SAVES

    def save(self, progress: Progress) -> None:
        """Copies the state, and starts to write it. It first waits for the last save, so that copies never pile up."""
        if self.path is None:
            return
        self.writer.wait()
        tensors = dict(self.of_model)
        optimizer = self.optimizer.state_dict()
        optimizer["state"] = {self.optimized[index]: state for index, state in optimizer["state"].items()}
        header = {
            "format": FORMAT,
            "frozen_checksum": self.frozen_checksum,
            "progress": asdict(progress),
            "optimizer": _split_off_tensors(optimizer, "optimizer", tensors),
            "scaler": self.scaler.state_dict(),
        }
        self.writer.run(write_tensors, self.path, tensors, {"ner": json.dumps(header)})
        self.saved_at = time.monotonic()

    @torch.no_grad()
    def load(self) -> Progress:
        """Restores all that `save` stored. With no file, progress starts from nothing."""
        if self.path is None or not self.path.exists():
            return Progress()
        file = TensorFile(self.path)
        try:
            header = json.loads(file.metadata["ner"])
            check_format(header, FORMAT, self.path)
            if header["frozen_checksum"] != self.frozen_checksum:
                raise UserError("the encoder's frozen weights have changed since this run began; restore them")
            header, stored_as = migrations.training_state(header, file.names)
            for name, tensor in self.of_model.items():
                tensor.copy_(file.read(stored_as[name]))
            optimizer = self.optimizer.state_dict() | _with_tensors(header["optimizer"], file)
            by_name = optimizer["state"]
            optimizer["state"] = {index: by_name[name] for index, name in enumerate(self.optimized) if name in by_name}
            self.optimizer.load_state_dict(optimizer)
        except UserError:
            raise
        except (KeyError, RuntimeError, ValueError) as error:
            raise UserError(f"{self.path} is damaged or fits another model ({error!r}); restore it") from error
        if header.get("scaler"):
            self.scaler.load_state_dict(header["scaler"])
        progress = Progress(**header["progress"])
        note(f"resumed at step {progress.step}")
        return progress


def _split_off_tensors(value: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    """Returns a nested value as JSON, with `{"tensor": name}` in the place of each tensor, which joins `tensors`."""
    if isinstance(value, Tensor):
        tensors[path] = value
        return {"tensor": path}
    if isinstance(value, dict):
        return {key: _split_off_tensors(item, f"{path}/{key}", tensors) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_split_off_tensors(item, f"{path}/{index}", tensors) for index, item in enumerate(value)]
    return value


def _with_tensors(value: Any, file: TensorFile) -> Any:
    if isinstance(value, dict) and "tensor" in value:
        return file.read(value["tensor"])
    if isinstance(value, dict):
        return {key: _with_tensors(item, file) for key, item in value.items()}
    return [_with_tensors(item, file) for item in value] if isinstance(value, list) else value
