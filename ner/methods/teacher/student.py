"""Distillation (Hinton et al. 2015): one tagger's probabilities as another's targets.

It goes by word, so the two may have different tokenizers, tag schemes and types.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ner.hardware import to_device
from ner.methods.teacher.soft_spans import SpanStudent
from ner.methods.teacher.soft_tags import make_soft_targets
from ner.tagging.examples import Example
from ner.tagging.heads.head import Head
from ner.tagging.heads.spans import SpanHead
from ner.tagging.model import TaggingBatch, TaggingModel, collate
from ner.tagging.tagger import Tagger
from ner.text.document import Document, Span, without_overlaps
from ner.text.tags import split_tag


class TaughtExample(NamedTuple):
    tagging: Example
    soft_targets: np.ndarray  # [positions, labels]; a row of zeros is not taught

    @property
    def tokens(self) -> int:
        return self.tagging.tokens


class Student(TaggingModel):
    """A view of a tagging model, with the same weights, whose loss adds the divergence from the soft targets."""

    def __init__(self, model: TaggingModel, teacher_labels: list[str], temperature: float, weight: float) -> None:
        super().__init__(model.encoder, model.head_transform, model.head)
        self.temperature = temperature
        self.weight = weight
        self.device = next(model.parameters()).device
        self.teacher_labels = teacher_labels
        self.teacher_types = {split_tag(label)[1] for label in teacher_labels}
        # The teacher's O covers every type that it does not know.
        outside = [label == "O" or split_tag(label)[1] not in self.teacher_types for label in model.head.labels]
        self.is_outside = torch.tensor(outside, device=self.device)

    @staticmethod
    def ask(teacher: Tagger, documents: Sequence[Document]) -> list[np.ndarray]:
        """Returns the teacher's answer for each sentence: its log-probabilities, [words, teacher's labels]."""
        return list(map(teacher.decoder().tag_log_probabilities, teacher.sentence_scores(documents)))

    def entities(self, answer: np.ndarray) -> list[tuple[Span, float]]:
        """Returns the entities that an answer holds, under the student's types."""
        (rows,) = make_soft_targets([answer], self.teacher_labels, self.head.labels)
        return self.head.decode(np.log(rows + 1e-12))

    def soft_targets(
        self, answers: Sequence[np.ndarray], lengths: Sequence[int], confidence: float
    ) -> list[np.ndarray]:
        return make_soft_targets(answers, self.teacher_labels, self.head.labels, self.temperature, confidence)

    @staticmethod
    def count_taught(soft_targets: np.ndarray) -> int:
        """Counts the words of a sentence that the teacher was sure enough of."""
        return int(soft_targets.any(axis=1).sum())

    def taught(self, examples: Sequence[Example], soft_targets: Sequence[np.ndarray] | None) -> list[TaughtExample]:
        """Pairs examples with the soft targets of their words, [words, labels] in any parts, or with none."""
        num_labels = len(self.head.labels)
        words = np.concatenate(soft_targets) if soft_targets else None
        first_word = 0
        taught = []
        for example in examples:
            rows = np.zeros((example.positions, num_labels), dtype=np.float32)
            if words is not None:
                rows[example.word_starts] = words[first_word : first_word + len(example.word_starts)]
                first_word += len(example.word_starts)
                self._leave_to_gold(example, rows)
            taught.append(TaughtExample(example, rows))
        return taught

    def _leave_to_gold(self, example: Example, soft_targets: np.ndarray) -> None:
        """Blanks the soft targets of entities whose type the teacher lacks, since the gold knows better there."""
        start = 0
        for gold in example.gold:
            for span in without_overlaps(gold.spans):
                if span.label not in self.teacher_types:
                    soft_targets[start + span.start : start + span.end] = 0
            start += gold.length

    def collate(self, examples: Sequence[TaughtExample]) -> tuple[TaggingBatch, Tensor]:
        soft_targets = to_device(np.concatenate([example.soft_targets for example in examples]), self.device)
        return collate([example.tagging for example in examples], self.device), soft_targets

    def forward(self, batch: tuple[TaggingBatch, Tensor]) -> tuple[Tensor, int]:  # type: ignore[override]
        tagging, soft_targets = batch
        hidden = self.head_transform(self.encoder(tagging.tokens, tagging.label_positions))
        loss, count = self.head.loss(hidden, tagging.gold)
        return loss + self.weight * self.divergence(self.head(hidden), soft_targets), count

    def divergence(self, log_probabilities: Tensor, soft_targets: Tensor) -> Tensor:
        """Returns the summed KL divergence from the teacher. Both arguments are [positions, labels], with O first."""
        softened = (log_probabilities / self.temperature).log_softmax(dim=-1)
        outside = softened.masked_fill(~self.is_outside, -math.inf).logsumexp(dim=-1, keepdim=True)
        as_teacher_sees_it = torch.cat([outside, softened[:, 1:]], dim=1)
        # The square keeps the gradient's size the same at any temperature.
        return self.temperature**2 * F.kl_div(as_teacher_sees_it, soft_targets, reduction="sum")


def student_class(head: type[Head]) -> Any:
    """Returns Student or SpanStudent, which have the same methods, or None for a head that cannot be taught."""
    if issubclass(head, SpanHead):
        return SpanStudent
    return Student if head.gives_tag_probabilities else None
