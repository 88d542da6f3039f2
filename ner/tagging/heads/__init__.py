"""The table of tagging heads, by the value of `tagging.head`. head.py says what a head must do."""

from dataclasses import replace

from ner.config.sections import TaggingConfig, TrainConfig
from ner.messages import UserError, suggest
from ner.tagging.heads import crf, softmax, spans
from ner.tagging.heads.head import Head

HEADS: dict[str, type[Head]] = {
    "softmax": softmax.SoftmaxHead,
    "crf": crf.CrfHead,
    "spans": spans.SpanHead,
}


def head_named(name: str) -> type[Head]:
    if name not in HEADS:
        raise UserError(f"tagging.head cannot be {name!r}; {suggest(name, HEADS)}")
    return HEADS[name]


def check_head(settings: TaggingConfig) -> None:
    """Refuses an unknown head, or one that cannot be trained with these settings."""
    if not head_named(settings.head).gives_tag_probabilities and settings.subwords == "all":
        able = heads_with("gives_tag_probabilities")
        raise UserError(f"tagging.subwords: all does not work with the {settings.head} head, only with {able}")


def with_head_lr(settings: TrainConfig, head: str) -> TrainConfig:
    """Fills in `head_lr` for a head that needs a rate of its own."""
    return replace(settings, head_lr=settings.head_lr or head_named(head).default_lr)


def heads_with(ability: str) -> str:
    """Names the heads that have one of Head's abilities, for a message."""
    return " or ".join(name for name, head in HEADS.items() if getattr(head, ability))
