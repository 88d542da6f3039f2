"""The processes that torchrun started, or the single one of a plain run."""

import gc
import importlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ner.messages import UserError

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class World:
    """This process's place among the others. Every rank must call each method, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def sum(self, values: "Tensor") -> "Tensor":
        """Adds up the ranks' tensors, in place."""
        if self.size > 1:
            _distributed().all_reduce(values)
        return values

    def gather(self, value: T) -> list[T]:
        """Returns every rank's value, in the order of the ranks."""
        if self.size == 1:
            return [value]
        gathered: list[Any] = [None] * self.size
        _distributed().all_gather_object(gathered, value)
        return gathered

    def barrier(self) -> None:
        self.gather(None)

    def map(self, work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
        """Returns `work(items)`, with each rank doing a slice. No item is repeated to even out the slices."""
        results: list[Any] = [None] * len(items)
        for rank, own in enumerate(self.gather(work(items[self.rank :: self.size]))):
            results[rank :: self.size] = own
        return results

    def on_rank_zero(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls `work(*arguments)` on rank 0 alone. Every rank waits, and gets its result or its error."""
        outcome: Any = None
        if self.is_rank_zero:
            try:
                outcome = work(*arguments)
            except (UserError, OSError) as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@contextmanager
def joined_world(device_type: str) -> Iterator[World]:
    """Joins torchrun's process group, unless there is none or the caller has joined it already."""
    size = int(os.environ.get("WORLD_SIZE", "1"))
    if size == 1:
        yield World()
        return
    dist = _distributed()
    joins = not dist.is_initialized()
    if joins:
        if device_type == "mps":
            raise UserError("several processes cannot share MPS; run one, or set train.device=cpu")
        # Imported later, as the optimiser would, this module keeps the group in its functions' default arguments.
        importlib.import_module("torch.distributed.nn")
        # Counts and stop flags travel over gloo even beside NCCL, so that reading them never waits for the GPU.
        dist.init_process_group("cpu:gloo,cuda:nccl" if device_type == "cuda" else "gloo")
    yield World(dist.get_rank(), size)
    # A rank that fails stays in the group until it exits. Leaving would crash the others, and torchrun would then
    # end this process before it has said what went wrong.
    if joins:
        # While anything holds the group, as a finished DDP module does, its threads may abort the process at exit.
        gc.collect()
        dist.destroy_process_group()


def _distributed() -> Any:
    """Imports torch only once there are several processes, since one process can run an export without it."""
    import torch.distributed

    return torch.distributed
