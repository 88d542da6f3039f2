"""Which examples make up each step: a pure function of the seed and the step, whatever the number of processes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ner.messages import counted, warn
from ner.training.distributed import World

Augment = Callable[[Any, np.random.Generator], list[Any]]  # from an example to those that are trained on in its place


class MicroBatch(NamedTuple):
    """The input of one forward pass."""

    batch: Any
    weight: int  # 0 if there was no example left for this pass: it repeats one, so that no rank is left waiting


@dataclass(frozen=True)
class Batches:
    examples: Sequence[Any]
    collate: Callable[[list[Any]], Any]
    batch_size: int
    seed: int
    count_tokens: Callable[[Any], int] = lambda example: 1  # for the log's measure of speed
    memory: Sequence[Any] = ()  # examples to replay
    replayed: int = 0  # how many of them are added to each batch
    augment: Augment | None = None

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.batch_size)

    def at(self, step: int) -> list[Any]:
        """Returns a step's examples, for all ranks. Each comes once an epoch, so an epoch's last batch may be short."""
        epoch, index = divmod(step, self.steps_per_epoch)
        order = _permutation(len(self.examples), self.seed, epoch)
        chosen = order[index * self.batch_size : (index + 1) * self.batch_size]
        examples = [self.examples[int(place)] for place in chosen]
        if self.augment:
            rng = np.random.default_rng([self.seed, epoch, index + 1])
            examples = [variant for example in examples for variant in self.augment(example, rng)]
        if self.memory:
            for draw in range(step * self.replayed, (step + 1) * self.replayed):
                memory_epoch, place = divmod(draw, len(self.memory))
                examples.append(self.memory[_permutation(len(self.memory), self.seed + 1, memory_epoch)[place]])
        return examples

    def warn_of_fillers(self, world: World, accumulation: int) -> None:
        """Says so if a whole batch has too few examples to give one to every forward pass."""
        passes = world.size * accumulation
        size = min(self.batch_size, len(self.examples)) + (self.replayed if self.memory else 0)
        if size < passes:
            processes = f"{counted(world.size, 'process', 'processes')} with train.accumulation={accumulation}"
            warn(
                f"a step has {passes} forward passes ({processes}), but only {counted(size, 'example')}, so the others "
                f"run on fillers that teach nothing; use fewer passes, or a train.batch_size of {passes} or more"
            )

    def micro_batches(self, examples: list[Any], world: World, accumulation: int) -> list[MicroBatch]:
        """Collates this rank's slices of a step's examples."""
        micro_batches = []
        for index in range(accumulation):
            own = examples[index * world.size + world.rank :: world.size * accumulation]
            micro_batches.append(MicroBatch(self.collate(own or examples[:1]), weight=1 if own else 0))
        return micro_batches


@lru_cache(maxsize=4)
def _permutation(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)


def derived_seed(*numbers: int) -> int:
    """Mixes numbers into one seed. Seeding each step afresh means that a checkpoint needs no generator state."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
