"""Distillation into a span head: the teacher's probability of each span is the student's target for it.

The methods are those of distillation.Student. The teacher may have any head.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ner.tagging.decoding.spans import THRESHOLD
from ner.tagging.examples import Example
from ner.tagging.heads.band import Targets
from ner.tagging.heads.spans import SpanHead
from ner.tagging.model import TaggingBatch, TaggingModel, collate
from ner.tagging.tagger import Tagger
from ner.text.document import Document, Span, counted_from
from ner.text.span_limits import limits_of
from ner.text.tags import split_tag


class TaughtSpans(NamedTuple):
    tagging: Example
    soft_targets: list[Targets]  # for each of its sentences

    @property
    def tokens(self) -> int:
        return self.tagging.tokens


class SpanStudent(TaggingModel):
    head: SpanHead

    def __init__(self, model: TaggingModel, teacher_labels: list[str], temperature: float, weight: float) -> None:
        super().__init__(model.encoder, model.head_transform, model.head)
        self.temperature = temperature
        self.weight = weight
        self.device = next(model.parameters()).device
        self.type_of_label = [split_tag(label)[1] for label in teacher_labels]
        self.teacher_types = set(self.type_of_label).intersection(self.head.types)

    @staticmethod
    def ask(teacher: Tagger, documents: Sequence[Document]) -> list[np.ndarray]:
        """Returns [spans, 4] for each sentence: a likely span's start, end, any label of its type, and probability."""
        label_of_type = {split_tag(label)[1]: index for index, label in enumerate(teacher.labels)}
        decoder = teacher.decoder()
        answers = []
        for scores in teacher.sentence_scores(documents):
            spans = decoder.likely_spans(scores)
            rows = [(start, end, label_of_type[name], value) for (start, end, name), value in spans.items()]
            answers.append(np.array(rows).reshape(-1, 4))
        return answers

    def entities(self, answer: np.ndarray) -> list[tuple[Span, float]]:
        return self.head.decoder().best_first(self._probabilities(answer))

    def soft_targets(self, answers: Sequence[np.ndarray], lengths: Sequence[int], confidence: float) -> list[Targets]:
        """Returns each sentence's targets. A span is not taught if the teacher is less sure than `confidence` of it."""
        soft_targets = []
        for probabilities, length in zip(map(self._probabilities, answers), lengths, strict=True):
            # Each span stands alone here, so it can only widen the head. The teacher's own limits say what may nest.
            self.head.widen_limits(limits_of([span] for span, value in probabilities.items() if value > THRESHOLD))
            untaught = [span for span, value in probabilities.items() if max(value, 1 - value) < confidence]
            softened = {span: _softened(value, self.temperature) for span, value in probabilities.items()}
            soft_targets.append(Targets(length, softened, self.teacher_types, untaught=untaught))
        return soft_targets

    @staticmethod
    def count_taught(soft_targets: Targets) -> int:
        doubtful = {word for span in soft_targets.untaught for word in range(span.start, span.end)}
        return soft_targets.length - len(doubtful)

    def _probabilities(self, answer: np.ndarray) -> dict[Span, float]:
        """Returns the teacher's spans under the student's types. Two types that were given one name add up."""
        probabilities: dict[Span, float] = defaultdict(float)
        for start, end, label, value in answer.tolist():
            span = Span(int(start), int(end), self.type_of_label[int(label)])
            if span.label in self.teacher_types:
                probabilities[span] = min(probabilities[span] + value, 1.0)
        return probabilities

    def taught(self, examples: Sequence[Example], soft_targets: Sequence[Targets] | None) -> list[TaughtSpans]:
        """Pairs examples with the soft targets of their sentences, or with none."""
        if not soft_targets:
            return [TaughtSpans(item, [Targets(gold.length, {}, ()) for gold in item.gold]) for item in examples]
        remaining = iter(soft_targets)
        sentence = Targets(0, {}, ())
        start = 0  # a sentence that is longer than a window comes in several parts
        taught = []
        for example in examples:
            parts = []
            for gold in example.gold:
                if start == sentence.length:
                    sentence = next(remaining)
                    start = 0
                parts.append(self._part(sentence, start, gold.length, gold.spans))
                start += gold.length
            taught.append(TaughtSpans(example, parts))
        return taught

    def _part(self, sentence: Targets, start: int, length: int, gold: list[Span]) -> Targets:
        """Cuts out some words' targets. Where the gold has a type that the teacher lacks, the gold knows better."""
        news = [span for span in gold if span.label not in self.teacher_types]
        probabilities = {}
        untaught = []
        for whole, value in sentence.probabilities.items():
            span = counted_from(start, whole)
            is_ruled_out = any(self.head.limits.clashes(span.start, span.end, other) for other in news)
            if span.start >= 0 and span.end <= length and not is_ruled_out:
                probabilities[span] = value
                if whole in sentence.untaught:
                    untaught.append(span)
        return Targets(length, probabilities, sentence.types, untaught=untaught)

    def collate(self, examples: Sequence[TaughtSpans]) -> tuple[TaggingBatch, list[Targets]]:
        soft_targets = [targets for example in examples for targets in example.soft_targets]
        return collate([example.tagging for example in examples], self.device), soft_targets

    def forward(self, batch: tuple[TaggingBatch, list[Targets]]) -> tuple[Tensor, int]:  # type: ignore[override]
        tagging, soft_targets = batch
        hidden = self.head_transform(self.encoder(tagging.tokens, tagging.label_positions))
        loss, count = self.head.loss(hidden, tagging.gold)
        from_teacher = self.head.cross_entropy(self.head(hidden), soft_targets, self.temperature)
        # The square keeps the gradient's size the same at any temperature.
        return loss + self.weight * self.temperature**2 * from_teacher, count


def _softened(probability: float, temperature: float) -> float:
    """Divides a probability's log-odds by the temperature."""
    odds_against = min(probability, 1 - probability) / max(probability, 1 - probability)
    likelier = 1 / (1 + odds_against ** (1 / temperature))
    return likelier if probability > 0.5 else 1 - likelier
