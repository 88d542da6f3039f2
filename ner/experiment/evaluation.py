"""A tagger on labelled data, shared out over the ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ner.data.document import Document, count_unreachable, in_buffers
from ner.data.source import Corpus, Source
from ner.experiment.extractor import Extractor
from ner.messages import counted, warn
from ner.scoring.errors import TrainingText
from ner.scoring.passages import Passage, pair_up, pooled
from ner.scoring.predictions import prediction_lines
from ner.scoring.relations import relations_as_spans, undirected
from ner.scoring.scores import score_passages, strict_scores, warn_of_unknown_types
from ner.tasks.tagging.tagger import Tagger
from ner.training.distributed import World
from ner.training.loop import Validation


@dataclass
class Evaluation:
    corpus: Corpus
    predicted: list[Document]
    passages: list[Passage]
    loss_sum: float
    loss_count: int
    unreachable: int
    symmetric: Sequence[str] = ()


def run_tagger(tagger: Tagger, corpus: Corpus, world: World) -> Evaluation:
    losses: list[tuple[float, int]] = []

    def tag(documents: Sequence[Document]) -> list[Document]:
        predicted = []
        for buffer in in_buffers(documents):
            scores, found = tagger.run(buffer)
            losses.append(tagger.loss(buffer, scores))
            predicted += found
        return predicted

    own = list(map(tagger.in_own_words, corpus.documents))
    predicted = world.map(tag, own)
    losses = [pair for share in world.gather(losses) for pair in share]
    passages = pair_up(corpus.documents, predicted, corpus.source)
    loss_sum, loss_count = sum(loss for loss, _ in losses), sum(count for _, count in losses)
    evaluation = Evaluation(corpus, predicted, passages, loss_sum, loss_count, sum(map(count_unreachable, own)))
    if isinstance(tagger, Extractor):
        evaluation.symmetric = tagger.linker.symmetric
        evaluation.passages = undirected(passages, evaluation.symmetric)
    return evaluation


def score_test_set(
    tagger: Tagger, corpus: Corpus, training: TrainingText | None, world: World
) -> tuple[Evaluation, dict[str, Any]]:
    evaluation = run_tagger(tagger, corpus, world)
    report = full_report(evaluation, training)
    if isinstance(tagger, Extractor) and "relations" in report:
        report["relations"] |= _given_gold_entities(tagger, corpus, world)
    return evaluation, report


def _given_gold_entities(extractor: Extractor, corpus: Corpus, world: World) -> dict[str, Any]:
    """Relations are out of reach if they would not be proposed even with a perfect flat tagger."""
    own, symmetric = list(map(extractor.in_own_words, corpus.documents)), extractor.linker.symmetric
    linked, proposed = (
        relations_as_spans(undirected(pair_up(corpus.documents, documents, corpus.source), symmetric))
        for documents in (world.map(extractor.link_gold, own), list(map(extractor.linker.within_reach, own)))
    )
    unreachable = sum(len(set(each.gold) - set(each.predicted)) for each in proposed)
    return {"gold_entities": strict_scores(linked), "unreachable": unreachable}


def shared_log_probabilities(tagger: Tagger, documents: Sequence[Document], world: World) -> list[np.ndarray]:
    """[words, labels] for each sentence. Ranks take whole buffers, so the bits do not depend on their number."""
    buffers = world.map(lambda some: list(map(tagger.log_probabilities, some)), list(in_buffers(documents)))
    return [rows for buffer in buffers for rows in buffer]


def validate(tagger: Tagger, dev: Sequence[Corpus], train: list[Document], world: World) -> Validation:
    """Several dev sets are pooled. `train` is scored too, unless it is empty."""
    evaluations = [run_tagger(tagger, corpus, world) for corpus in dev]
    report = strict_scores(pooled([each.passages for each in evaluations]))
    loss = sum(each.loss_sum for each in evaluations) / max(sum(each.loss_count for each in evaluations), 1)
    figures = {"dev_loss": loss} | {f"dev_{key}": report["micro"][key] for key in ("precision", "recall", "f1")}
    if train:
        passages = run_tagger(tagger, Corpus(Source("train"), "train", "train", documents=train), world).passages
        figures["train_f1"] = strict_scores(passages)["micro"]["f1"]
    return Validation(report["micro"]["f1"], figures, report)


def as_lines(evaluations: Sequence[Evaluation]) -> str:
    """The content of a file in predictions/."""
    parts = (
        prediction_lines(each.corpus.documents, each.predicted, each.corpus.source, each.symmetric)
        for each in evaluations
    )
    return "".join(line for lines in parts for line in lines)


def check_types(tagger: Tagger, corpus: Corpus) -> None:
    warn_of_unknown_types(corpus.where, corpus.type_counts(), tagger.types)


def full_report(evaluation: Evaluation, training: TrainingText | None) -> dict[str, Any]:
    corpus = evaluation.corpus
    report: dict[str, Any] = {"name": corpus.name} | score_passages(evaluation.passages)
    report |= {"unreachable": evaluation.unreachable, "skipped_rows": corpus.skipped_rows}
    if training:
        report["training"] = training.familiarity(evaluation.passages)
        if repeated := report["training"]["sentences_in_train"]:
            occur = counted(repeated, "sentence also occurs", "sentences also occur")
            warn(f"{corpus.where}: {occur} in the training data")
    return report
