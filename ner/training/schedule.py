"""The learning rate, as a pure function of the step."""

import math

from ner.config.sections import TrainConfig


def learning_rate(step: int, settings: TrainConfig) -> float:
    """The rate for update `step`, counted from 0. No update is wasted on a rate of zero."""
    assert settings.steps and settings.lr, "the schedule needs resolved settings"
    warmup = round(settings.warmup * settings.steps if settings.warmup < 1 else settings.warmup)
    if step < warmup:
        return settings.lr * (step + 1) / warmup
    done = (step - warmup) / max(settings.steps - warmup, 1)
    share = {"cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done, "constant": 1.0}[settings.schedule]
    return settings.lr * (settings.lr_floor + (1 - settings.lr_floor) * share)
