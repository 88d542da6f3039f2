"""Which examples make up each step: a pure function of the seed and the step, whatever the number of processes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np


class Share(NamedTuple):
    """One forward pass. A share with nothing to do repeats an example at weight 0, so that no rank is left waiting."""

    batch: Any
    weight: int


@lru_cache(maxsize=4)
def _shuffled(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)


@dataclass(frozen=True)
class Batches:
    examples: Sequence[Any]  # each has `tokens`, its size
    collate: Callable[[list[Any]], Any]
    batch_size: int
    seed: int
    memory: Sequence[Any] = ()  # examples to replay
    replayed: int = 0  # how many of them are added to each batch

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.batch_size)

    def at(self, step: int) -> list[Any]:
        """The global batch. Every example comes once an epoch, so an epoch's last batch may be short."""
        epoch, index = divmod(step, self.steps_per_epoch)
        order = _shuffled(len(self.examples), self.seed, epoch)
        batch = [self.examples[i] for i in order[index * self.batch_size : (index + 1) * self.batch_size]]
        for draw in range(step * self.replayed, (step + 1) * self.replayed) if self.memory else ():
            lap, place = divmod(draw, len(self.memory))
            batch.append(self.memory[_shuffled(len(self.memory), self.seed + 1, lap)[place]])
        return batch

    def shares(self, examples: list[Any], rank: int, ranks: int, accumulation: int) -> list[Share]:
        slices = (examples[part * ranks + rank :: ranks * accumulation] for part in range(accumulation))
        return [Share(self.collate(part or examples[:1]), int(bool(part))) for part in slices]


def dropout_seed(seed: int, step: int, rank: int) -> int:
    """Seeding each step afresh means that a checkpoint needs no generator state."""
    return int(np.random.SeedSequence([seed, step, rank]).generate_state(1)[0])
