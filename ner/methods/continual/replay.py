"""Chooses the examples that a stage leaves behind for later ones to replay."""

import random
from collections import Counter
from collections.abc import Collection, Sequence


def choose_memory(types: Sequence[Collection[str]], size: int, seed: int) -> list[int]:
    """Returns the indices of `size` examples, given the types in each.

    Half of the room is shared evenly among the types, rarest first, so that none is missed while there is room for
    it. The rest is a plain sample, which keeps the memory like the data.
    """
    shuffled = list(range(len(types)))
    random.Random(seed).shuffle(shuffled)
    frequency = Counter(name for names in types for name in names)
    rarest_first = sorted(frequency, key=lambda name: (frequency[name], name))
    candidates = {name: iter([index for index in shuffled if name in types[index]]) for name in rarest_first}
    room_per_type = max(size // 2 // max(len(frequency), 1), 1)

    chosen: dict[int, None] = {}  # a set that keeps its order
    held: Counter[str] = Counter()
    for quota in range(1, min(room_per_type, len(types)) + 1):
        for name in rarest_first:
            if held[name] < min(quota, frequency[name]):
                index = next(index for index in candidates[name] if index not in chosen)
                chosen[index] = None
                held.update(types[index])
    return sorted(list(chosen | dict.fromkeys(shuffled))[:size])
