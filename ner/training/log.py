"""The record of a run as it goes: metrics.jsonl, the progress bar, and any trackers."""

import json
import math
import os
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from ner.messages import UserError, note
from ner.training.distributed import World
from ner.training.state import Progress
from ner.training.trackers import Trackers

SECONDS_BETWEEN_LINES = 15


class StageStart(NamedTuple):
    """Where a stage of continual learning begins in the log that all stages share."""

    number: int = 0
    step: int = 0
    byte: int = 0


class Log:
    """Losses stay on the device until `flush`, so that the steps between never wait for it."""

    def __init__(
        self, path: Path, world: World, trackers: Trackers | None = None, stage: StageStart | None = None
    ) -> None:
        self.path, self.world, self.trackers, self.stage = path, world, trackers, stage or StageStart()
        self.pending: list[Tensor] = []
        self.count = self.tokens = 0

    def start(self, progress: Progress, steps: int, steps_per_epoch: int) -> None:
        self.progress, self.steps, self.steps_per_epoch = progress, steps, steps_per_epoch
        if self.world.leads:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            # Steps after the last save are about to be taken again, and must not be listed twice.
            os.truncate(self.path, min(max(progress.log_size, self.stage.byte), self.path.stat().st_size))
        shown = self.world.leads and sys.stderr.isatty()
        self.bar = tqdm(total=steps, initial=progress.step, unit="step", disable=not shown, dynamic_ncols=True)
        self.clock, self.last_line = time.perf_counter(), -math.inf

    def add_step(self, loss_sum: Tensor, norm: Tensor, count: int, tokens: int, rate: float) -> None:
        self.pending.append(torch.stack([loss_sum, norm / self.world.size]))
        self.count, self.tokens, self.rate = self.count + count, self.tokens + tokens, rate
        self.progress.tokens += tokens
        self.bar.update()

    def flush(self) -> None:
        """Record the steps since the last call, or stop the run if any of them was not finite."""
        if not self.pending:
            return
        losses, norms = self.world.sum(torch.stack(self.pending)).T.tolist()
        for step, values in enumerate(zip(losses, norms, strict=True), self.progress.step - len(losses) + 1):
            if not math.isfinite(sum(values)):
                raise UserError(
                    f"the loss or its gradient was non-finite at step {step}, and nothing since was saved; "
                    "lower train.lr, or set train.precision=fp32"
                )
        loss, speed = sum(losses) / max(self.count, 1), self.tokens / self._lap()
        record = {"train_loss": loss, "grad_norm": sum(norms) / len(norms), "lr": self.rate}
        self._write(record | {"tokens": self.progress.tokens, "tokens_per_second": speed})
        self.pending, self.count, self.tokens = [], 0, 0
        self.bar.set_postfix_str(f"loss {loss:.4f}", refresh=False)
        if self.bar.disable and self.clock - self.last_line > SECONDS_BETWEEN_LINES:
            note(f"step {self.progress.step}/{self.steps}: loss {loss:.4f}, lr {self.rate:.2e}, {speed:,.0f} tokens/s")
            self.last_line = self.clock

    def add_evaluation(self, scores: dict[str, float], best: bool) -> None:
        self._lap()
        self._write(scores)
        listed = ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in scores.items())
        note(f"step {self.progress.step}/{self.steps}: {listed}{' (best)' if best else ''}")

    def _lap(self) -> float:
        previous, self.clock = self.clock, time.perf_counter()
        self.progress.seconds += self.clock - previous
        return self.clock - previous

    def _write(self, values: dict[str, Any]) -> None:
        if not self.world.leads:
            return
        epoch = round(self.progress.step / self.steps_per_epoch, 4)
        record = {"step": self.stage.step + self.progress.step, "epoch": epoch} | values
        if self.stage.number:
            record["stage"] = self.stage.number
        with self.path.open("ab") as file:
            file.write(json.dumps(record).encode() + b"\n")
            self.progress.log_size = file.tell()
        if self.trackers:
            self.trackers.send(record)

    def close(self) -> None:
        self.bar.close()
