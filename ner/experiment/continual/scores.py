"""Scoring a stage's tagger on every task, and on their union."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from ner.data.document import Document, count_unreachable
from ner.data.source import Corpus
from ner.experiment.continual.carry import task_set
from ner.experiment.continual.tasks import UNION
from ner.experiment.evaluation import Evaluation, run_tagger
from ner.scoring.forgetting import summarise_matrix
from ner.scoring.passages import pair_up, pooled
from ner.tasks.tagging.tagger import Tagger
from ner.training.distributed import World


class Scorer:
    """Tasks often share their text and differ in their types. Each text is tagged once."""

    def __init__(self, tagger: Tagger, world: World) -> None:
        self.tagger, self.world = tagger, world
        self.tagged: dict[object, Evaluation] = {}

    def evaluate(self, corpus: Corpus) -> Evaluation:
        if (text := _text_of(corpus)) not in self.tagged:
            self.tagged[text] = run_tagger(self.tagger, corpus, self.world)
        done = self.tagged[text]
        unreachable = sum(count_unreachable(self.tagger.in_own_words(each)) for each in corpus.documents)
        passages = pair_up(corpus.documents, done.predicted, corpus.source)
        return replace(done, corpus=corpus, passages=passages, unreachable=unreachable)

    def parts_of_union(self, corpora: Sequence[Corpus]) -> list[Evaluation]:
        """Sets that label one text for different types are joined, so that the bootstrap sees that text once."""
        parts: list[Corpus] = []
        for corpus in corpora:
            types = set(corpus.source.types)
            for index, part in enumerate(parts):
                if types.isdisjoint(part.source.types) and _text_of(part) == _text_of(corpus):
                    documents = list(map(_joined, part.documents, corpus.documents))
                    parts[index] = task_set(UNION, documents, types | set(part.source.types))
                    break
            else:
                parts.append(corpus)
        return list(map(self.evaluate, parts))

    def union(self, corpora: Sequence[Corpus]) -> Evaluation:
        parts = self.parts_of_union(corpora)
        passages, unreachable = pooled([each.passages for each in parts]), sum(each.unreachable for each in parts)
        return Evaluation(task_set(UNION, [], set()), [], passages, 0.0, 0, unreachable)


def _text_of(corpus: Corpus) -> object:
    return tuple((each.text, *(tuple(sentence.words) for sentence in each.sentences)) for each in corpus.documents)


def _joined(first: Document, second: Document) -> Document:
    pairs = zip(first.sentences, second.sentences, strict=True)
    sentences = [replace(ours, spans=sorted(ours.spans + theirs.spans)) for ours, theirs in pairs]
    annotated = first.annotated and second.annotated and first.annotated | second.annotated
    return replace(first, sentences=sentences, entities=sorted(first.entities + second.entities), annotated=annotated)


def summarise_stages(stages: list[dict[str, Any]], tasks: list[str]) -> dict[str, Any]:
    """The part of results.json that only a continual run has."""
    matrix = [[stage["f1"].get(name) for name in tasks] for stage in stages]
    learnt_at = [next(row for row, stage in enumerate(stages) if name in stage["tasks"]) for name in tasks]
    over_stages = fmean(stage["union"]["micro"]["f1"] for stage in stages)
    summary = summarise_matrix(matrix, learnt_at) | {"average_over_stages": over_stages}
    return {"tasks": tasks, "matrix": matrix} | summary | {"stages": stages}
