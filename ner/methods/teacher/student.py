"""Distillation (Hinton et al. 2015): one tagger's probabilities as another's targets.

It goes by word, so the two may have different tokenizers, heads, tag schemes and types.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ner.messages import UserError
from ner.methods.teacher.soft_spans import SpanTeaching
from ner.methods.teacher.soft_tags import TagTeaching
from ner.tagging.examples import Example
from ner.tagging.heads import head_named
from ner.tagging.model import TaggingBatch, TaggingModel, collate

# How a teacher's output becomes soft targets, by the value of `Head.soft_targets`.
TEACHING: dict[str | None, Any] = {"tags": TagTeaching, "spans": SpanTeaching}


class TaughtExample(NamedTuple):
    tagging: Example
    soft_targets: list[Any]  # for each of its sentences

    @property
    def tokens(self) -> int:
        return self.tagging.tokens


def check_can_be_taught(head: str, remedy: str) -> None:
    if not head_named(head).soft_targets:
        raise UserError(f"tagging.head: {head} cannot learn from a teacher, as it has no soft loss; {remedy}")


class Student(TaggingModel):
    """A view of a tagging model, with the same weights, that adds the head's soft loss to its loss on the gold."""

    def __init__(self, model: TaggingModel, teacher_labels: list[str], temperature: float, weight: float) -> None:
        super().__init__(model.encoder, model.head_transform, model.head)
        self.teaching = TEACHING[model.head.soft_targets](model.head, teacher_labels)
        self.temperature = temperature
        self.weight = weight

    def taught(self, examples: Sequence[Example], soft_targets: Sequence[Any] = ()) -> list[TaughtExample]:
        """Pairs examples with the soft targets of their sentences. With none, only their gold is taught."""
        remaining = iter(soft_targets)
        sentence = None
        start = 0  # a sentence that is longer than a window comes in several parts
        taught = []
        for example in examples:
            parts = []
            first_word = 0
            for part, gold in zip(example.sentences, example.gold, strict=True):
                if sentence is None or start == self.teaching.length(sentence):
                    sentence = next(remaining, None)
                    start = 0
                word_starts = example.word_starts[first_word : first_word + len(part.words)]
                parts.append(self.teaching.part(sentence, start, gold, word_starts - word_starts[0]))
                start += len(part.words)
                first_word += len(part.words)
            taught.append(TaughtExample(example, parts))
        return taught

    def collate(self, examples: Sequence[TaughtExample]) -> tuple[TaggingBatch, list[Any]]:
        batch = collate([example.tagging for example in examples], next(self.parameters()).device)
        return batch, [targets for example in examples for targets in example.soft_targets]

    def forward(self, batch: tuple[TaggingBatch, list[Any]]) -> tuple[Tensor, int]:  # type: ignore[override]
        tagging, soft_targets = batch
        output = self.output(tagging)
        soft_loss, _ = self.head.soft_loss(output.scores, soft_targets, self.temperature)
        # The square keeps the gradient's size the same at any temperature.
        return output.loss + self.weight * self.temperature**2 * soft_loss, output.loss_count
