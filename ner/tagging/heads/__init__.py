"""The table of tagging heads, by the value of `tagging.head`. head.py says what a head must do."""

import inspect
from dataclasses import replace

from ner import schema
from ner.config.sections import TaggingConfig
from ner.messages import UserError, suggest
from ner.tagging.heads.crf import CrfHead
from ner.tagging.heads.head import Head
from ner.tagging.heads.softmax import SoftmaxHead
from ner.tagging.heads.spans import SpanHead

HEADS: dict[str, type[Head]] = {"softmax": SoftmaxHead, "crf": CrfHead, "spans": SpanHead}
BUILT_IN = frozenset(HEADS)
OPTIONAL_KEYS = ("subwords", "decoding", "smoothing")  # of `tagging`; `Head.reads` lists those that a head uses


def register(name: str, head: type[Head]) -> None:
    if not isinstance(name, str) or name in BUILT_IN:
        raise UserError(f"a head needs a name of its own, not {name!r}")
    if not (isinstance(head, type) and issubclass(head, Head)):
        raise UserError(f"the {name} head should be a subclass of ner.tagging.heads.Head, not {head!r:.60}")
    if inspect.isabstract(head) or (head.decode is Head.decode and head.decoder is Head.decoder):
        raise UserError(f"the {name} head should define forward, loss and decode")
    HEADS[name] = head


def head_named(name: str) -> type[Head]:
    if name not in HEADS:
        remedy = "for a head of your own, give the file that registers it with --import, or import it in Python"
        raise UserError(f"tagging.head cannot be {name!r}; {suggest(name, HEADS)} ({remedy})")
    return HEADS[name]


def with_head_defaults(settings: TaggingConfig) -> TaggingConfig:
    """Checks a head's own options, and fills in the rest, so that a later change of a default spares checkpoints."""
    options: object = schema.build(head_named(settings.head).Options, settings.options, "tagging.options")
    return replace(settings, options=schema.plain(options) or None)


def unread_keys(name: str) -> list[str]:
    """Returns the config keys that would do nothing with this head."""
    return [f"tagging.{key}" for key in OPTIONAL_KEYS if key not in head_named(name).reads]
