"""The contract of a tagging head: it owns its loss and its decoding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, TypeVar

import numpy as np
from torch import Tensor, nn

from ner.config.sections import TaggingConfig
from ner.encoder.architecture import ModelConfig
from ner.tagging.decoding.decoder import Decoder, types_of
from ner.tagging.examples import Gold
from ner.text.document import Span
from ner.text.span_limits import FLAT, SpanLimits

D = TypeVar("D", bound=Decoder)


class Head(nn.Module, ABC):
    """Turns the encoder's vector for each word into a loss, and into entities.

    Its weights are saved in the checkpoint under their own names. `labels` are the IOB2 tags of `types`, with O first.
    """

    # Whether `forward` gives each position's log-probabilities of `labels`, each learnt on its own. Such a head can
    # learn a teacher's tags, and can be trained with `tagging.subwords: all`.
    gives_tag_probabilities: ClassVar[bool] = False
    # Whether `loss` honours `Gold.annotated`, as continual learning needs.
    learns_from_partial_labels: ClassVar[bool] = False
    # The axes of each weight that run over `labels`. A run that starts from a tagger keeps these, label by label.
    label_axes: ClassVar[dict[str, tuple[int, ...]]] = {}
    # The same for axes that run over `types`. A weight that is listed with no axes is kept whole.
    type_axes: ClassVar[dict[str, tuple[int, ...]]] = {}
    # The default of `train.head_lr`. None takes the encoder's rate.
    default_lr: ClassVar[float | None] = None

    def __init__(self, config: ModelConfig, labels: list[str], settings: TaggingConfig) -> None:
        super().__init__()
        self.config = config
        self.labels = labels
        self.types = types_of(labels)
        self.settings = settings
        self.limits: SpanLimits = FLAT  # which spans `decode` can give together; the checkpoint keeps it

    @abstractmethod
    def forward(self, hidden: Tensor) -> Tensor:
        """Maps [positions, hidden_size] to [positions, any width]: what `decode` needs to know of each.

        The positions of many sentences come end to end, so each row must depend on its own position alone.
        """

    @abstractmethod
    def loss(self, hidden: Tensor, batch: Sequence[Gold]) -> tuple[Tensor, int]:
        """Returns the summed loss, and the count that it sums over. Training and `dev_loss` both use this.

        `hidden` is [positions, hidden_size], with the sentences of `batch` end to end.
        """

    @abstractmethod
    def decode(self, scores: np.ndarray) -> list[tuple[Span, float]]:
        """Returns the entities of one sentence, each with its probability, from the rows of `forward` for its words."""

    def widen_limits(self, limits: SpanLimits) -> None:
        """Is told what the training data, a teacher or a starting tagger calls for. A flat head stays flat."""

    def decoder(self) -> Decoder:
        """Returns what decodes with the head's present weights. A head that is to be exported has one of its own."""
        return HeadAsDecoder(self)

    def decoder_of(self, kind: type[D], **weights: Tensor) -> D:
        arrays = {name: weight.detach().float().cpu().numpy() for name, weight in weights.items()}
        return kind(self.labels, self.settings, self.limits, arrays)


class HeadAsDecoder(Decoder):
    def __init__(self, head: Head) -> None:
        super().__init__(head.labels, head.settings, head.limits, {})
        self.head = head

    def decode(self, scores: np.ndarray) -> list[tuple[Span, float]]:
        return self.head.decode(scores)
