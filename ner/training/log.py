"""The record of a run as it goes: metrics.jsonl, the progress bar, and any trackers."""

import json
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from ner.messages import UserError, counted, note, shows_progress
from ner.training.distributed import World
from ner.training.state import Progress
from ner.training.trackers import Trackers

SECONDS_BETWEEN_LINES = 15  # where there is no terminal for a bar
MOST_OVERFLOWS_IN_A_ROW = 30  # each halves the loss scale, so after this many the scale is not to blame
OVERFLOW_REMEDY = "start again with train.precision=bf16 or fp32"


class StageStart(NamedTuple):
    """Where one of a run's stages begins in the log that they share. Number 0 is a run without stages."""

    number: int = 0
    step: int = 0
    byte: int = 0


class PendingStep(NamedTuple):
    loss_and_norm: Tensor  # [2], on the device; summing over the ranks gives the batch's values
    loss_count: float
    lr: float
    tokens: int


@dataclass
class Log:
    """Keeps losses on the device until `flush`, so that the steps between never wait for it."""

    path: Path | None  # of metrics.jsonl
    world: World
    steps: int
    steps_per_epoch: int
    scales_loss: bool = False  # if so, a non-finite gradient is an overflow, whose update was skipped
    trackers: Trackers | None = None
    stage: StageStart = StageStart()
    pending: list[PendingStep] = field(default_factory=list)
    overflows_in_a_row: int = 0

    @contextmanager
    def recording(self, progress: Progress) -> Iterator[None]:
        self.progress = progress
        if self.path and self.world.is_rank_zero:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            # Steps after the last save are about to be taken again, and must not be listed twice.
            os.truncate(self.path, min(max(progress.log_size, self.stage.byte), self.path.stat().st_size))
        shown = shows_progress() and sys.stderr.isatty()
        self.clock = time.perf_counter()
        self.last_line = -math.inf
        with tqdm(
            total=self.steps, initial=progress.step, unit="step", disable=not shown, dynamic_ncols=True
        ) as self.bar:
            yield

    def check_overflows(self) -> None:
        """Reports the updates that a finished run skipped, and fails if it skipped them all."""
        overflows = self.progress.overflows
        if overflows and overflows == self.progress.step:
            raise UserError(f"fp16 overflowed in every step, so nothing was learnt; {OVERFLOW_REMEDY}")
        if overflows:
            note(f"fp16 overflowed in {overflows:,} of {counted(self.progress.step, 'step')}, which changed no weight")

    def add_step(self, loss_sum: Tensor, count: float, grad_norm: Tensor, lr: float, tokens: int) -> None:
        self.pending.append(PendingStep(torch.stack([loss_sum, grad_norm / self.world.size]), count, lr, tokens))
        self.progress.tokens += tokens
        self.bar.update()

    def flush(self) -> None:
        """Records the steps since the last call, or stops the run if any of them was not finite."""
        if not self.pending:
            return
        losses, norms = self.world.sum(torch.stack([step.loss_and_norm for step in self.pending])).T.tolist()
        first_step = self.progress.step - len(losses) + 1
        for step, (loss, norm) in enumerate(zip(losses, norms, strict=True), first_step):
            if not math.isfinite(loss) or not (math.isfinite(norm) or self.scales_loss):
                raise UserError(
                    f"the loss or its gradient was non-finite at step {step}, and nothing since was saved; "
                    "lower train.lr, or set train.precision=fp32"
                )
            self.overflows_in_a_row = 0 if math.isfinite(norm) else self.overflows_in_a_row + 1
            if self.overflows_in_a_row == MOST_OVERFLOWS_IN_A_ROW:
                steps = f"{MOST_OVERFLOWS_IN_A_ROW} steps in a row, up to step {step}"
                raise UserError(f"fp16 overflowed in {steps}, so nothing is being learnt; {OVERFLOW_REMEDY}")
        finite_norms = list(filter(math.isfinite, norms))
        self.progress.overflows += len(norms) - len(finite_norms)

        loss = sum(losses) / (sum(step.loss_count for step in self.pending) or 1)
        lr = self.pending[-1].lr
        speed = sum(step.tokens for step in self.pending) / self._lap()
        record = {"train_loss": loss, "grad_norm": fmean(finite_norms) if finite_norms else None, "lr": lr}
        record |= {"tokens": self.progress.tokens, "tokens_per_second": speed}
        if self.scales_loss:
            record["overflows"] = self.progress.overflows
        self._write({key: value for key, value in record.items() if value is not None})
        self.pending = []

        self.bar.set_postfix_str(f"loss {loss:.4f}", refresh=False)
        if self.bar.disable and self.clock - self.last_line > SECONDS_BETWEEN_LINES:
            note(f"step {self.progress.step}/{self.steps}: loss {loss:.4f}, lr {lr:.2e}, {speed:,.0f} tokens/s")
            self.last_line = self.clock

    def add_evaluation(self, figures: dict[str, float], is_best: bool) -> None:
        self._lap()
        self._write(figures)
        listed = ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in figures.items())
        note(f"step {self.progress.step}/{self.steps}: {listed}{' (best)' if is_best else ''}")

    def _lap(self) -> float:
        """Adds the seconds since the last lap to the run's total, and returns them."""
        now = time.perf_counter()
        seconds = now - self.clock
        self.clock = now
        self.progress.seconds += seconds
        return seconds

    def _write(self, values: dict[str, float]) -> None:
        if not self.path or not self.world.is_rank_zero:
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
