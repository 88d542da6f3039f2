"""Carries a teacher's probability of each span over to a span head. The teacher may have any head."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ner.tagging.decoding.spans import THRESHOLD
from ner.tagging.examples import Gold
from ner.tagging.heads.band import Targets
from ner.tagging.heads.spans import SpanHead
from ner.tagging.tagger import Tagger
from ner.text.document import Document, Span, counted_from
from ner.text.span_limits import limits_of
from ner.text.tags import split_tag


class SpanTeaching:
    """Makes the soft targets of a head that learns spans. Its methods are those of `TagTeaching`."""

    def __init__(self, head: SpanHead, teacher_labels: list[str]) -> None:
        self.head = head
        self.type_of_label = [split_tag(label)[1] for label in teacher_labels]
        self.teacher_types = set(self.type_of_label).intersection(self.head.types)

    def length(self, sentence: Targets) -> int:
        return sentence.length

    def ask(self, teachers: Sequence[Tagger], documents: Sequence[Document]) -> list[np.ndarray]:
        """Returns [spans, 4] for each sentence: a likely span's start, end, any label of its type, and probability.

        Each teacher has rows of its own, which add up to the teachers' mean.
        """
        label_of_type = {split_tag(label)[1]: index for index, label in enumerate(teachers[0].labels)}
        answers: dict[int, list[tuple[float, ...]]] = defaultdict(list)
        for teacher in teachers:
            decoder = teacher.decoder()
            for number, scores in enumerate(teacher.sentence_scores(documents)):
                answers[number] += [
                    (start, end, label_of_type[name], value / len(teachers))
                    for (start, end, name), value in decoder.likely_spans(scores).items()
                ]
        return [np.array(rows).reshape(-1, 4) for rows in answers.values()]

    def entities(self, answer: np.ndarray) -> list[tuple[Span, float]]:
        return self.head.decoder().best_first(self._probabilities(answer))

    def soft_targets(
        self, answers: Sequence[np.ndarray], lengths: Sequence[int], temperature: float, confidence: float
    ) -> list[Targets]:
        """Returns each sentence's targets. A span is not taught if the teacher is less sure than `confidence` of it."""
        soft_targets = []
        for probabilities, length in zip(map(self._probabilities, answers), lengths, strict=True):
            # Each span stands alone here, so it can only widen the head. The teacher's own limits say what may nest.
            self.head.widen_limits(limits_of([span] for span, value in probabilities.items() if value > THRESHOLD))
            untaught = [span for span, value in probabilities.items() if max(value, 1 - value) < confidence]
            softened = {span: _softened(value, temperature) for span, value in probabilities.items()}
            soft_targets.append(Targets(length, softened, self.teacher_types, untaught=untaught))
        return soft_targets

    def count_taught(self, soft_targets: Targets) -> int:
        doubtful = {word for span in soft_targets.untaught for word in range(span.start, span.end)}
        return soft_targets.length - len(doubtful)

    def _probabilities(self, answer: np.ndarray) -> dict[Span, float]:
        """Returns the teacher's spans under the student's types. The rows of one span and type add up."""
        probabilities: dict[Span, float] = defaultdict(float)
        for start, end, label, value in answer.tolist():
            span = Span(int(start), int(end), self.type_of_label[int(label)])
            if span.label in self.teacher_types:
                probabilities[span] = min(probabilities[span] + value, 1.0)
        return probabilities

    def part(self, sentence: Targets | None, start: int, gold: Gold, word_starts: np.ndarray) -> Targets:
        if sentence is None:
            return Targets(gold.length, {}, ())
        news = [span for span in gold.spans if span.label not in self.teacher_types]
        probabilities = {}
        untaught = []
        for whole, value in sentence.probabilities.items():
            span = counted_from(start, whole)
            is_ruled_out = any(self.head.limits.clashes(span.start, span.end, other) for other in news)
            if span.start >= 0 and span.end <= gold.length and not is_ruled_out:
                probabilities[span] = value
                if whole in sentence.untaught:
                    untaught.append(span)
        return Targets(gold.length, probabilities, sentence.types, untaught=untaught)


def _softened(probability: float, temperature: float) -> float:
    """Divides a probability's log-odds by the temperature."""
    odds_against = min(probability, 1 - probability) / max(probability, 1 - probability)
    likelier = 1 / (1 + odds_against ** (1 / temperature))
    return likelier if probability > 0.5 else 1 - likelier
