"""Choosing the examples that a stage leaves behind for later ones."""

import random
from collections import Counter
from collections.abc import Collection, Sequence


def choose_memory(types: Sequence[Collection[str]], size: int, seed: int) -> list[int]:
    """Indexes of `size` examples, given the types in each.

    Half of the room is shared evenly among the types, rarest first, so that none is missed while there is room for
    it. The rest is a plain sample, which keeps the memory like the data.
    """
    order = list(range(len(types)))
    random.Random(seed).shuffle(order)
    frequency = Counter(name for own in types for name in own)
    rarest_first = sorted(frequency, key=lambda name: (frequency[name], name))
    waiting = {name: iter([index for index in order if name in types[index]]) for name in rarest_first}
    chosen: dict[int, None] = {}
    held: Counter[str] = Counter()
    for share in range(1, max(size // 2 // max(len(frequency), 1), 1) + 1):
        for name in rarest_first:
            if held[name] < min(share, frequency[name]):
                index = next(each for each in waiting[name] if each not in chosen)
                chosen[index] = None
                held.update(types[index])
    return sorted(list(chosen | dict.fromkeys(order))[:size])
