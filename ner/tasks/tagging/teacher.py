"""One tagger's output as another's targets. It goes by word, so their tokenizers and labels may differ."""

from collections.abc import Sequence

import numpy as np

from ner.data.tags import split_tag
from ner.tasks.tagging.examples import Lesson


def make_lesson(
    scores: Sequence[np.ndarray],
    theirs: list[str],
    ours: list[str],
    weight: float = 1.0,
    temperature: float = 1.0,
    confidence: float = 0.0,
) -> Lesson:
    """From the teacher's log-probabilities, [words, theirs] for each sentence.

    A word is not taught if its likeliest label has less than `confidence`.
    """
    tags = [split_tag(label) for label in theirs]
    # Any scheme becomes IOB2, and a type that the student lacks becomes O.
    merge = np.zeros((len(theirs), len(ours)), dtype=np.float32)
    open_after = np.zeros_like(merge)  # a label that lets the next word continue the entity, to that I- label
    for row, (prefix, name) in enumerate(tags):
        label = f"{'B' if prefix in 'BS' else 'I'}-{name}"
        merge[row, ours.index(label) if label in ours else 0] = 1
        if label in ours and prefix in "BI":
            open_after[row, ours.index(f"I-{name}")] = 1
    inside = np.array([index for index, label in enumerate(ours) if label.startswith("I-")], dtype=int)
    opening = np.array([ours.index(f"B{ours[index][1:]}") for index in inside], dtype=int)

    taught = []
    for words in scores:
        given = np.exp(words)
        rows = given @ merge
        # IO, IOB1 and IOE open an entity with I-. So whatever part of an I- has nothing to continue is a B-.
        continuable = np.concatenate([np.zeros_like(rows[:1]), given[:-1] @ open_after])
        unsupported = np.maximum(rows - continuable, 0)[:, inside]
        rows[:, inside] -= unsupported
        rows[:, opening] += unsupported
        peak = rows.max(axis=1, keepdims=True)
        softened = (rows / peak) ** (1 / temperature)
        taught.append(softened / softened.sum(axis=1, keepdims=True) * (peak >= confidence))
    known = {name for _, name in tags}
    return Lesson(taught, np.array([label != "O" and label[2:] not in known for label in ours]), temperature, weight)
