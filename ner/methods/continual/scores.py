"""Scores a stage's tagger on every data set, and on their union."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from ner.data.source import Corpus
from ner.methods.continual.state import scored_on
from ner.report.terminal import AVERAGES, Table, percent
from ner.runs.folder import Results
from ner.scoring.passages import pooled
from ner.tagging.evaluate import Evaluation, evaluation_of, run_tagger
from ner.tagging.tagger import Tagger
from ner.text.document import Document
from ner.training.distributed import World

UNION = "union"  # the name of all test sets together


class ContinualResults(Results):
    tasks: list[str]
    matrix: list[list[float | None]]  # the F1 after each stage on each task
    average: float
    forgetting: float | None
    backward_transfer: float | None
    average_over_stages: float
    stages: list[dict[str, Any]]


class Scorer:
    """Evaluates one tagger on many sets. They often share their text and differ in types, so a text is tagged once."""

    def __init__(self, tagger: Tagger, world: World) -> None:
        self.tagger = tagger
        self.world = world
        self.predicted: dict[Hashable, list[Document]] = {}

    def evaluate(self, corpus: Corpus) -> Evaluation:
        if (text := _text_of(corpus)) not in self.predicted:
            self.predicted[text] = run_tagger(self.tagger, corpus, self.world).predicted
        in_words = list(map(self.tagger.word_rules.apply, corpus.documents))
        return evaluation_of(self.tagger, corpus, in_words, self.predicted[text])

    def parts_of_union(self, corpora: Sequence[Corpus]) -> list[Evaluation]:
        """Joins the sets that label one text for different types, so that the bootstrap sees that text once."""
        parts: list[Corpus] = []
        for corpus in corpora:
            types = set(corpus.source.types)
            for index, part in enumerate(parts):
                if types.isdisjoint(part.source.types) and _text_of(part) == _text_of(corpus):
                    documents = list(map(_with_both_labels, part.documents, corpus.documents))
                    parts[index] = scored_on(types | set(part.source.types), UNION, documents)
                    break
            else:
                parts.append(corpus)
        return list(map(self.evaluate, parts))

    def union(self, corpora: Sequence[Corpus]) -> Evaluation:
        parts = self.parts_of_union(corpora)
        passages = pooled([part.passages for part in parts])
        judged = [entity for part in parts for entity in part.judged]
        return Evaluation(scored_on(set(), UNION, []), [], passages, judged, sum(part.unreachable for part in parts))


def _text_of(corpus: Corpus) -> Hashable:
    return tuple(
        (document.text, *(tuple(sentence.words) for sentence in document.sentences)) for document in corpus.documents
    )


def _with_both_labels(first: Document, second: Document) -> Document:
    pairs = zip(first.sentences, second.sentences, strict=True)
    sentences = [replace(one, spans=sorted(one.spans + other.spans)) for one, other in pairs]
    annotated = first.annotated and second.annotated and first.annotated | second.annotated
    return replace(first, sentences=sentences, entities=sorted(first.entities + second.entities), annotated=annotated)


def summarise_stages(stages: list[dict[str, Any]], names: list[str]) -> dict[str, Any]:
    """Returns the part of results.json that only a continual run has. It calls the data sets "tasks"."""
    matrix = [[stage["f1"].get(name) for name in names] for stage in stages]
    learnt_at = [next(row for row, stage in enumerate(stages) if name in stage["tasks"]) for name in names]
    return {
        "tasks": names,
        "matrix": matrix,
        **summarise_matrix(matrix, learnt_at),
        "average_over_stages": fmean(stage["union"]["micro"]["f1"] for stage in stages),
        "stages": stages,
    }


def summarise_matrix(matrix: Sequence[Sequence[float | None]], learnt_at: Sequence[int]) -> dict[str, float | None]:
    """Compute the final average score, the forgetting and the backward transfer.

    `learnt_at` gives the row in which each task was trained on. A score is None where its task was not known yet.

    Forgetting (Chaudhry et al. 2018) is a task's best earlier score minus its final one. Backward transfer (Lopez-Paz
    and Ranzato 2017) is its final score minus its first. Both are means over the tasks that were learnt before the last
    stage, and None if there is no such task.
    """
    final_scores = []
    forgetting = []
    backward_transfer = []
    for task, first_stage in enumerate(learnt_at):
        *earlier, final = [row[task] or 0.0 for row in matrix[first_stage:]]
        final_scores.append(final)
        if earlier:
            forgetting.append(max(earlier) - final)
            backward_transfer.append(final - earlier[0])
    return {
        "average": fmean(final_scores),
        "forgetting": fmean(forgetting) if forgetting else None,
        "backward_transfer": fmean(backward_transfer) if backward_transfer else None,
    }


def matrix_table(results: ContinualResults) -> Table:
    """Returns a row for each stage: the F1 on each task, then on the union of the tasks learnt so far."""
    rows = [["after stage", *results["tasks"], "union: micro", "macro", "weighted"]]
    for stage, task_scores in zip(results["stages"], results["matrix"], strict=True):
        on_tasks = ["-" if score is None else percent(score) for score in task_scores]
        on_union = [percent(stage["union"][name]["f1"]) for name in AVERAGES]
        rows.append([stage["name"], *on_tasks, *on_union])
    figures = {key: results[key] for key in ("average", "forgetting", "backward_transfer", "average_over_stages")}
    remark = ", ".join(
        f"{key.replace('_', ' ')} {percent(value)}" for key, value in figures.items() if value is not None
    )
    return Table("strict micro F1 on each task's test set, and on the union of the tasks learnt so far", rows, remark)
