"""Measures how long a save holds up the loop, with a state of a base encoder's size and steps that last 15 ms.

Each step keeps Python busy for that long, as launching a card's kernels would. The loop is the real one.
Only the time outside that work is compared, so that a change in the machine's speed does not count as a save's cost.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ner.config.sections import TrainConfig
from ner.cpu import keep_freed_memory
from ner.hardware import choose_hardware
from ner.tensorfile import write_tensors
from ner.training.batches import Batches
from ner.training.distributed import World
from ner.training.log import Log
from ner.training.loop import Validation, fit
from ner.training.state import SECONDS_BETWEEN_SAVES

STEP_SECONDS = 0.015
PARTS = 150  # of a base encoder's weights, with 108 million numbers in all
PART_SIZE = 720_000
STEPS_BETWEEN_SAVES = 878  # an epoch of CoNLL-2003


class Busy(nn.Module):
    """Has buffers in the place of the weights and of AdamW's two moments, so that a step does no arithmetic on them."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(()))
        for number in range(3 * PARTS):
            self.register_buffer(f"part_{number}", torch.rand(PART_SIZE))
        self.turns = turns_in(STEP_SECONDS)
        self.starts: list[float] = []
        self.work: list[float] = []  # each step's processor time, which leaves out any wait for another thread

    def forward(self, batch: Any) -> tuple[Tensor, int]:
        self.starts.append(time.perf_counter())
        start = time.thread_time()
        for _ in range(self.turns):
            pass
        self.work.append(time.thread_time() - start)
        return self.weight * 1, 1


def turns_in(seconds: float) -> int:
    """Counts the turns of an empty loop that take this long. A wait by the clock would hide a thread's competition."""
    start = time.perf_counter()
    for _ in range(10**7):
        pass
    return round(10**7 * seconds / (time.perf_counter() - start))


def seconds_of(model: Busy, saves: int, folder: Path | None, with_best: bool) -> float:
    """Returns the time not spent on the steps' work, up to the last step, which is just before a further save."""
    steps = (saves + 1) * STEPS_BETWEEN_SAVES
    settings = TrainConfig(steps=steps, lr=1e-3, eval_every=STEPS_BETWEEN_SAVES)
    weights = dict(list(model.named_buffers())[:PARTS])
    model.starts.clear()
    model.work.clear()
    fit(
        model,
        Batches([0], list, 1, seed=0),
        settings,
        choose_hardware("cpu", "fp32"),
        World(),
        Log(None, World(), steps, steps),
        state_path=folder and folder / f"state-{with_best}",
        validate=lambda: Validation(0.0, {}, {}),
        save_best=partial(write_tensors, folder / "best", weights, {}) if folder and with_best else lambda: None,
    )
    return model.starts[-1] - model.starts[0] - sum(model.work[:-1])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.saving", description=__doc__.splitlines()[0])
    parser.add_argument("--saves", type=int, default=2)
    options = parser.parse_args()
    keep_freed_memory()
    model = Busy()
    without = seconds_of(model, options.saves, None, with_best=False)
    epoch = STEPS_BETWEEN_SAVES * STEP_SECONDS
    print("| what is saved | seconds lost | share, if by the clock | share, if each epoch |\n|---|---|---|---|")
    for name, with_best in (("the state", False), ("the state and a new best model", True)):
        with tempfile.TemporaryDirectory() as folder:
            lost = (seconds_of(model, options.saves, Path(folder), with_best) - without) / options.saves
        print(f"| {name} | {lost:.2f} | {lost / SECONDS_BETWEEN_SAVES:.1%} | {lost / epoch:.1%} |")


if __name__ == "__main__":
    main()
