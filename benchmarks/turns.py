"""Contenders run in processes of their own and take turns, so that a slow spell of the machine falls on all alike."""

import contextlib
import multiprocessing
import resource
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch

from benchmarks.measure import Job, clock

TURNS = 25  # in a training run on a CPU. On a GPU each turn ends with a wait for the device, so there are fewer.


class Stopwatch:
    """Runs only during this contender's turns."""

    def __init__(self, referee: Connection) -> None:
        self.referee, self.seconds = referee, 0.0

    def start(self) -> None:
        self.referee.send(None)
        self.referee.recv()
        self.started = clock()

    def stop(self) -> None:
        self.seconds += clock() - self.started

    def after_step(self, step: int, steps: int) -> None:
        if step == steps:
            self.stop()
        elif step % max(steps // (2 if torch.cuda.is_initialized() else TURNS), 1) == 0:
            self.stop()
            self.start()


Contender = Callable[[Job, Stopwatch], None]


def _peak_gigabytes() -> float:
    """Of the GPU's memory if one is in use, and else of this process's resident memory."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def _compete(contender: Contender, job: Job, referee: Connection) -> None:
    watch = Stopwatch(referee)
    with contextlib.redirect_stdout(sys.stderr):
        contender(job, watch)
    referee.send({"seconds": watch.seconds, "gigabytes": _peak_gigabytes()})


def run_round(contenders: dict[str, Contender], job: Job) -> dict[str, dict[str, float]]:
    """Only one process is ever at work. None starts its clock until all have loaded and warmed up."""
    context, waiting, results = multiprocessing.get_context("spawn"), {}, {}
    for name, contender in contenders.items():
        ours, theirs = context.Pipe()
        process = context.Process(target=_compete, args=(contender, job, theirs), daemon=True)
        process.start()
        theirs.close()
        ours.recv()
        waiting[name] = ours, process
    while waiting:
        for name, (connection, process) in list(waiting.items()):
            connection.send(None)
            if result := connection.recv():
                results[name] = result
                process.join()
                del waiting[name]
    return results
