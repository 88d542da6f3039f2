"""Carries one tagger's probabilities of tags over to another list of tags."""

import math
from collections.abc import Sequence

import numpy as np

from ner.tagging.decoding.decoder import types_of
from ner.tagging.examples import Gold
from ner.tagging.heads.head import Head
from ner.tagging.heads.softmax import SoftTags
from ner.tagging.tagger import Tagger
from ner.text.document import Document, Span, without_overlaps
from ner.text.tags import split_tag


class TagTeaching:
    """Makes the soft targets of a head that learns tags. A sentence's targets are [words, the head's labels]."""

    length = len

    def __init__(self, head: Head, teacher_labels: list[str]) -> None:
        self.head = head
        self.teacher_labels = teacher_labels
        self.teacher_types = set(types_of(teacher_labels))

    def ask(self, teachers: Sequence[Tagger], documents: Sequence[Document]) -> list[np.ndarray]:
        """Returns the log of the teachers' mean probabilities for each sentence, [words, the first one's labels]."""
        answers = []
        for teacher in teachers:
            decoder = teacher.decoder()
            columns = [teacher.labels.index(label) for label in teachers[0].labels]
            scores = teacher.sentence_scores(documents)
            answers.append([decoder.tag_log_probabilities(sentence)[:, columns] for sentence in scores])
        return [np.logaddexp.reduce(sentence) - math.log(len(teachers)) for sentence in zip(*answers, strict=True)]

    def entities(self, answer: np.ndarray) -> list[tuple[Span, float]]:
        """Returns the entities that an answer holds, under the student's types."""
        (rows,) = make_soft_targets([answer], self.teacher_labels, self.head.labels)
        return self.head.decode(np.log(rows + 1e-12))

    def soft_targets(
        self, answers: Sequence[np.ndarray], lengths: Sequence[int], temperature: float, confidence: float
    ) -> list[np.ndarray]:
        return make_soft_targets(answers, self.teacher_labels, self.head.labels, temperature, confidence)

    def count_taught(self, sentence: np.ndarray) -> int:
        """Counts the words of a sentence that the teacher was sure enough of."""
        return int(sentence.any(axis=1).sum())

    def part(self, sentence: np.ndarray | None, start: int, gold: Gold, word_starts: np.ndarray) -> SoftTags:
        """Returns the targets of the words from `start` on, but for gold entities of a type that the teacher lacks."""
        rows = np.zeros((gold.length, len(self.head.labels)), dtype=np.float32)
        if sentence is not None:
            rows[word_starts] = sentence[start : start + len(word_starts)]
        for span in without_overlaps(gold.spans):
            if span.label not in self.teacher_types:
                rows[span.start : span.end] = 0
        return SoftTags(rows, self.teacher_types)


def make_soft_targets(
    log_probabilities: Sequence[np.ndarray],
    teacher_labels: list[str],
    student_labels: list[str],
    temperature: float = 1.0,
    confidence: float = 0.0,
) -> list[np.ndarray]:
    """Turns [words, teacher's labels] into [words, student's labels], for each sentence.

    A word whose likeliest label has less than `confidence` gets a row of zeros, and is not taught.
    """
    index_of = {label: index for index, label in enumerate(student_labels)}
    # Any scheme becomes IOB2, and a type that the student lacks becomes O.
    to_iob2 = np.zeros((len(teacher_labels), len(student_labels)), dtype=np.float32)
    allows_next = np.zeros_like(to_iob2)  # from a label that leaves its entity open, to the I- that would continue it
    for row, (role, name) in enumerate(map(split_tag, teacher_labels)):
        label = f"{'B' if role in 'BS' else 'I'}-{name}"
        to_iob2[row, index_of.get(label, 0)] = 1
        if label in index_of and role in "BI":
            allows_next[row, index_of[f"I-{name}"]] = 1
    inside = [index for label, index in index_of.items() if label.startswith("I-")]
    opening = [index_of["B" + student_labels[index][1:]] for index in inside]

    soft_targets = []
    for probabilities in map(np.exp, log_probabilities):
        rows = probabilities @ to_iob2
        # IO, IOB1 and IOE open an entity with I-. So whatever part of an I- has nothing to continue is a B-.
        continuable = np.concatenate([np.zeros_like(rows[:1]), probabilities[:-1] @ allows_next])
        unsupported = np.maximum(rows - continuable, 0)[:, inside]
        rows[:, inside] -= unsupported
        rows[:, opening] += unsupported
        peak = rows.max(axis=1, keepdims=True)
        softened = (rows / peak) ** (1 / temperature)
        soft_targets.append(softened / softened.sum(axis=1, keepdims=True) * (peak >= confidence))
    return soft_targets
