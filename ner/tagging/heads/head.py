"""The contract of a tagging head: it owns its losses and its decoding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from torch import Tensor, nn

from ner import schema
from ner.config.sections import TaggingConfig
from ner.encoder.architecture import ModelConfig
from ner.tagging.decoding.decoder import Decoder, types_of
from ner.tagging.examples import Gold
from ner.text.document import Sentence, Span
from ner.text.span_limits import FLAT, SpanLimits

D = TypeVar("D", bound=Decoder)


@dataclass(frozen=True)
class NoOptions:
    pass


class Head(nn.Module, ABC):
    """Turns the encoder's vector for each word into scores, and those into a loss or into entities.

    Its weights are saved in the checkpoint under their own names. `labels` are the IOB2 tags of `types`, with O first.
    """

    # A dataclass of the head's own settings, with defaults. They are the config keys `tagging.options.NAME`.
    Options: ClassVar[type] = NoOptions
    # The keys of `tagging` that it reads, among those that only some heads do. A config may not set the others.
    reads: ClassVar[tuple[str, ...]] = ()
    # What `soft_loss` learns from a teacher: each word's probabilities of "tags", or those of "spans".
    soft_targets: ClassVar[Literal["tags", "spans"] | None] = None
    # Whether `loss` honours `Gold.annotated`, as continual learning needs.
    learns_from_partial_labels: ClassVar[bool] = False
    # The axes of each weight that run over `labels`. A run that starts from a tagger keeps these, label by label.
    label_axes: ClassVar[dict[str, tuple[int, ...]]] = {}
    # The same for axes that run over `types`.
    type_axes: ClassVar[dict[str, tuple[int, ...]]] = {}
    # The default of `train.head_lr`. None takes the encoder's rate.
    default_lr: ClassVar[float | None] = None

    def __init__(self, config: ModelConfig, labels: list[str], settings: TaggingConfig) -> None:
        super().__init__()
        self.config = config
        self.labels = labels
        self.types = types_of(labels)
        self.settings = settings
        self.options: Any = schema.build(self.Options, settings.options, "tagging.options")
        self.limits: SpanLimits = FLAT  # which spans `decode` can give together; the checkpoint keeps them

    @abstractmethod
    def forward(self, hidden: Tensor, lengths: Sequence[int], words: Sequence[list[str]]) -> Tensor:
        """Maps [positions, hidden_size] to scores, [positions, any width].

        Whole sentences come end to end, and `lengths` and `words` have an item for each. A position is a word, or
        with `tagging.subwords: all` a subword.
        """

    @abstractmethod
    def loss(self, scores: Tensor, batch: Sequence[Gold]) -> tuple[Tensor, int]:
        """Returns the summed loss of `forward`'s scores, and the count that it sums over. `dev_loss` uses it too."""

    def soft_loss(self, scores: Tensor, batch: Sequence[Any], temperature: float) -> tuple[Tensor, int]:
        """Returns the summed loss against a teacher's `soft_targets` for each sentence, and its count."""
        raise NotImplementedError

    def decode(self, scores: np.ndarray) -> list[tuple[Span, float]]:
        """Returns the entities of one sentence, each with its probability. A head defines this or `decoder`."""
        return self.decoder().decode(scores)

    def decoder(self) -> Decoder:
        """Returns what decodes with the head's present weights. A head that is to be exported has one of its own."""
        return HeadAsDecoder(self)

    def prepare(self, sentences: Sequence[Sentence]) -> None:
        """Looks at the training sentences before training starts. What it keeps in a buffer is saved with it."""

    def widen_limits(self, limits: SpanLimits) -> None:
        """Allows the spans that the training data, a teacher or a starting tagger has. A flat head stays flat."""

    def decoder_of(self, kind: type[D], **weights: Tensor) -> D:
        arrays = {name: weight.detach().float().cpu().numpy() for name, weight in weights.items()}
        return kind(self.labels, self.settings, self.limits, arrays)


class HeadAsDecoder(Decoder):
    def __init__(self, head: Head) -> None:
        super().__init__(head.labels, head.settings, head.limits, {})
        self.head = head

    def decode(self, scores: np.ndarray) -> list[tuple[Span, float]]:
        return self.head.decode(scores)
