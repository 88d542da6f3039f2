"""What can be read from a head's scores for one sentence, [words, the head's width]."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from ner.config.sections import TaggingConfig
from ner.text.document import Span
from ner.text.span_limits import SpanLimits
from ner.text.tags import spans_to_tags, split_tag

LEAST_LIKELY = 1e-3  # a teacher's spans below this probability count as impossible

Entities = list[tuple[Span, float]]  # of one sentence, each with its probability


def types_of(labels: list[str]) -> list[str]:
    """Returns the types of these tags, in the order in which they first come."""
    return list(dict.fromkeys(split_tag(label)[1] for label in labels if label != "O"))


class Decoder(ABC):
    """Only `decode` is required. The other methods then take the entities that it gives for all that is likely."""

    def __init__(self, labels: list[str], settings: TaggingConfig, limits: SpanLimits, weights: dict[str, np.ndarray]):
        self.labels = labels
        self.types = types_of(labels)
        self.settings = settings
        self.limits = limits
        self.weights = weights  # those of the head's that decoding needs

    @abstractmethod
    def decode(self, scores: np.ndarray) -> Entities:
        """Returns the entities, each with its probability."""

    def decode_all(self, sentences: Sequence[np.ndarray]) -> list[Entities]:
        """Decodes many sentences, which a subclass may do faster together."""
        return list(map(self.decode, sentences))

    def likely_spans(self, scores: np.ndarray) -> dict[Span, float]:
        """Returns the spans above LEAST_LIKELY, to teach a span head."""
        return dict(self.decode(scores))

    def probabilities(self, scores: np.ndarray, spans: Iterable[Span]) -> list[float]:
        """Returns the probability of each of these spans, however low."""
        likely = self.likely_spans(scores)
        return [likely.get(span, 0.0) for span in spans]

    def tag_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Returns [words, labels], to teach a softmax head."""
        tags = spans_to_tags(sorted(span for span, _ in self.decode(scores)), len(scores))
        return np.log((np.array(tags)[:, None] == self.labels) + 1e-12, dtype=np.float32)
