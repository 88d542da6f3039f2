"""Training with `data.trial`, which scores and calibrates a tagger with few labels, and still learns from them all.

The first half of the steps leaves a share of the data out. The tagger is scored and calibrated on that share, and the
second half goes on from there with all of the data.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace

from ner.data.holdout import hold_out
from ner.messages import note
from ner.report.terminal import f1_with_interval
from ner.runs.folder import Results
from ner.runs.run import Run
from ner.runs.splits import Splits
from ner.scoring.calibration import LEAST_SLOPE, Calibration, Judged, fit_calibration
from ner.scoring.scores import strict_scores
from ner.tagging import train as plain
from ner.tagging.evaluate import run_tagger
from ner.tagging.stages import Stages
from ner.training.settings import resolve

# The second half makes a tagger surer, and hardly more precise. Measured on the dev sets of three genres.
GROWTH_OF_LOG_ODDS = 1.35
# A small trial leans on the line that suits most taggers from 100 sentences: the mean over the dev sets of four genres.
USUAL_LINE = Calibration(slope=0.34, bias=-1.2)
ENOUGH_ENTITIES = 40  # for a trial's own line to count alone


def calibrate(judged: Sequence[Judged]) -> Calibration:
    """Returns the final tagger's calibration, from the predictions of the one halfway."""
    if not judged:
        return Calibration()
    halfway = fit_calibration(judged)
    weight = min(len(judged) / ENOUGH_ENTITIES, 1)
    slope = weight * halfway.slope / GROWTH_OF_LOG_ODDS + (1 - weight) * USUAL_LINE.slope
    bias = weight * halfway.bias + (1 - weight) * USUAL_LINE.bias
    return Calibration(max(slope, LEAST_SLOPE), bias, len(judged))


def train(run: Run, splits: Splits) -> Results:
    plain.refuse_keys_of_dev(run)
    kept, held = hold_out(splits.train, run.config.data.trial, run.config.data.seed)
    tagger = plain.new_tagger(run, splits, plain.types_in(splits.train))
    batches = plain.batches_of(run, tagger, splits.train)
    settings = resolve(run.config.train, batches.steps_per_epoch, tagger.hidden_size)
    assert settings.steps
    first_half = replace(settings, steps=(settings.steps + 1) // 2)
    second_half = replace(settings, steps=max(settings.steps // 2, 1))

    run.begin(replace(run.config, train=settings))
    stages = Stages(run, tagger)
    if not stages.is_past(0):
        stages.fit_early(0, plain.batches_of(run, tagger, kept), first_half)
        evaluation = run_tagger(tagger, plain.as_corpus(held), run.world)
        scores = strict_scores(evaluation.passages)
        note(f"trial: F1 {f1_with_interval(scores)} on the sentences that were kept back")
        run.memorise(trial=scores, calibration=asdict(calibrate(evaluation.judged)))

    memo = run.record["memo"]
    tagger.calibration = Calibration(**memo["calibration"])
    progress = stages.fit_last(batches, second_half, splits)
    return run.finish(progress, plain.final_scores(run, splits, progress) | {"trial": memo["trial"]})
