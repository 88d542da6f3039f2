"""Times the scoring of the same tag lists, per type and overall. Ours includes its bootstrap intervals."""

import random
from collections.abc import Callable
from typing import Any

import ner
from benchmarks.measure import Job
from benchmarks.turns import Contender, Stopwatch
from benchmarks.workload import sample_sentences
from ner.text.tags import spans_to_tags

ERROR_RATE = 0.05  # the share of predicted tags that are drawn at random from their sentence
WARM_UP_SENTENCES = 8


def _timed(job: Job, watch: Stopwatch, score: Callable[[list[list[str]], list[list[str]]], Any]) -> None:
    generator = random.Random(0)
    sentences = sample_sentences(job.data, "test", job.sentences)
    gold = [spans_to_tags(sentence.spans, len(sentence.words)) for sentence in sentences]
    predicted = []
    for tags in gold:
        predicted.append([generator.choice(tags) if generator.random() < ERROR_RATE else tag for tag in tags])
    score(gold[:WARM_UP_SENTENCES], predicted[:WARM_UP_SENTENCES])
    watch.start()
    score(gold, predicted)
    watch.stop()


def ours(job: Job, watch: Stopwatch) -> None:
    _timed(job, watch, ner.score)


def seqeval(job: Job, watch: Stopwatch) -> None:
    from seqeval.metrics import classification_report

    _timed(job, watch, classification_report)


CONTENDERS: dict[str, Contender] = {"ner-lab": ours, "seqeval": seqeval}
