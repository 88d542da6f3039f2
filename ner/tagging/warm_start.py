"""Starts a new head from a stored tagger's, and says which weights were kept, which are new, and which are left."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from ner.encoder.weights import StoredWeights
from ner.messages import note, warn
from ner.tagging.decoding.decoder import types_of
from ner.tagging.heads.head import Head


def warm_start(head: Head, weights: StoredWeights, old_labels: list[str]) -> None:
    """Copies each weight that has the same name and shape. One with an axis of labels is copied label by label."""
    name = weights.checkpoint_name
    kept, new = [], []
    unused = weights.beyond_encoder()
    for key, weight in head.state_dict().items():
        if key in head.type_axes:
            axes, old_names, new_names = head.type_axes[key], types_of(old_labels), head.types
        else:
            axes, old_names, new_names = head.label_axes.get(key, ()), old_labels, head.labels
        shape = tuple(len(old_names) if axis in axes else size for axis, size in enumerate(weight.shape))
        if key not in weights or (old := weights.take(key)).shape != shape:
            new.append(key)
            continue
        if axes:
            shared = [item for item in new_names if item in old_names]
            weight[_index_of(shared, new_names, axes, weight)] = old[_index_of(shared, old_names, axes, old)]
        else:
            weight.copy_(old)
        kept.append(key)
        unused.remove(key)

    if kept:
        added = [label for label in head.labels if label not in old_labels]
        note(f"head: kept {by_module(kept)} from {name}; new labels: {', '.join(added) or 'none'}")
    if new:
        warn(f"the head's {by_module(new)} must be learnt afresh: {name} has no weights of that name and shape")
    if unused:
        warn(f"the new head has no place for {by_module(unused)} of {name}")
    if kept and (lost := [label for label in old_labels if label != "O" and f"B{label[1:]}" not in head.labels]):
        warn(f"the training data has no {', '.join(lost)}, so the new tagger will not predict them")


def by_module(names: Iterable[str]) -> str:
    """Lists weights for a message, with those of one module together, as in "lstm.*, transitions"."""
    return ", ".join(dict.fromkeys(f"{name.partition('.')[0]}.*" if "." in name else name for name in names))


def _index_of(wanted: list[str], labels: list[str], axes: tuple[int, ...], weight: Tensor) -> tuple[np.ndarray, ...]:
    """Returns the index that picks the `wanted` labels along a weight's `axes`, and everything along the others."""
    rows = [labels.index(label) for label in wanted]
    return np.ix_(*(rows if axis in axes else range(size) for axis, size in enumerate(weight.shape)))
