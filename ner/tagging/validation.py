"""Scores a tagger during its run: on dev at each evaluation, and on the test sets at the end."""

from collections.abc import Callable, Sequence
from functools import partial

from ner.config.loading import refuse_keys
from ner.data.source import Corpus, Source
from ner.messages import note
from ner.runs.run import Run
from ner.runs.splits import Splits
from ner.runs.task import Report
from ner.scoring.calibration import Calibration, Judged, fit_calibration
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import pooled
from ner.scoring.scores import strict_scores
from ner.tagging.evaluate import (
    FEWEST_TO_CALIBRATE,
    Evaluation,
    MakeReport,
    f1_of,
    full_report,
    note_of_calibration,
    run_tagger,
)
from ner.tagging.tagger import Tagger
from ner.text.document import Document
from ner.training.loop import Validation


def validator(run: Run, tagger: Tagger, splits: Splits) -> Callable[[], Validation] | None:
    """Returns the function that the loop calls at each evaluation, or None for a run without a dev set."""
    if splits.dev:
        return partial(validate, run, tagger, splits.dev, splits.train)
    if not run.record.get("is_reread"):  # such a run may have lost its dev set
        refuse_keys(run.config, ("train.patience", "train.score_train"), "a run that has no dev set")
    return None


def validate(run: Run, tagger: Tagger, dev: Sequence[Corpus], train: list[Document]) -> Validation:
    """Scores the dev sets, pooled, and calibrates the tagger on them. `train.score_train` adds the training set."""
    tagger.calibration = Calibration()
    evaluations = [run_tagger(tagger, corpus, run.world, with_loss=True) for corpus in dev]
    tagger.calibration = calibration_on(evaluations)
    report = strict_scores(pooled([evaluation.passages for evaluation in evaluations]))
    figures = dev_figures(evaluations, report)
    if run.config.train.score_train and train:
        figures["train_f1"] = f1_of(run_tagger(tagger, as_corpus(train), run.world).passages)
    return Validation(figures["dev_f1"], figures, report)


def calibration_on(evaluations: Sequence[Evaluation]) -> Calibration:
    """Fits a calibration to a tagger's raw probabilities. A teacher's labels are no gold, and are passed over."""
    judged = [entity for evaluation in evaluations if evaluation.corpus.labelled for entity in evaluation.judged]
    return calibration_from(judged)


def calibration_from(judged: Sequence[Judged]) -> Calibration:
    return fit_calibration(judged) if len(judged) >= FEWEST_TO_CALIBRATE else Calibration()


def dev_figures(evaluations: Sequence[Evaluation], report: Report) -> dict[str, float]:
    """Returns the line of metrics.jsonl for an evaluation."""
    loss_sum = sum(evaluation.loss_sum for evaluation in evaluations)
    loss_count = sum(evaluation.loss_count for evaluation in evaluations)
    scores = {f"dev_{key}": report["micro"][key] for key in ("precision", "recall", "f1")}
    return {"dev_loss": loss_sum / max(loss_count, 1)} | scores


def as_corpus(train: list[Document]) -> Corpus:
    return Corpus(Source("train"), "train", "train", documents=train)


def score_test_sets(
    run: Run, tagger: Tagger, splits: Splits, step: int, make_report: MakeReport = full_report
) -> dict[str, Report]:
    """Scores each test set with the tagger of this `step`, and keeps its predictions in the run folder."""
    training = TrainingText.of(splits.train)
    note_of_calibration(tagger)
    reports = {}
    for corpus in splits.test:
        note(f"scoring {corpus.where} with the checkpoint of step {step}")
        evaluation = run_tagger(tagger, corpus, run.world)
        run.write_predictions(f"{corpus.name}.jsonl", evaluation.as_lines())
        reports[corpus.name] = make_report(evaluation, training)
    return reports
