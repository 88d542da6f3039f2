"""Scoring the same tag lists, per type and overall. Ours includes its bootstrap intervals."""

import random
from collections.abc import Callable
from typing import Any

import ner
from benchmarks.measure import Job
from benchmarks.turns import Stopwatch
from benchmarks.workload import sentences
from ner.data.tags import spans_to_tags


def _timed(job: Job, watch: Stopwatch, score: Callable[[list[list[str]], list[list[str]]], Any]) -> None:
    chance = random.Random(0)
    tagged = [document.sentences[0] for document in sentences(job.data, "test", job.sentences)]
    gold = [spans_to_tags(sentence.spans, len(sentence.words)) for sentence in tagged]
    predicted = [[chance.choice(tags) if chance.random() < 0.05 else tag for tag in tags] for tags in gold]
    score(gold[:8], predicted[:8])
    watch.start()
    score(gold, predicted)
    watch.stop()


def ours(job: Job, watch: Stopwatch) -> None:
    _timed(job, watch, ner.score)


def seqeval(job: Job, watch: Stopwatch) -> None:
    from seqeval.metrics import classification_report

    _timed(job, watch, classification_report)


CONTENDERS = {"ner-lab": ours, "seqeval": seqeval}
