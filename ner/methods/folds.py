"""The recipe with `data.folds`: cross-validate, pool the out-of-fold predictions, and then train on everything."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from ner.config.sections import Config, TrackingConfig
from ner.data.holdout import into_folds, share_of
from ner.data.source import Corpus, Source
from ner.messages import note
from ner.runs.folder import Results, RunFolder
from ner.runs.run import Run, execute
from ner.runs.splits import Splits, distinct_name
from ner.runs.task import Recipe
from ner.scoring.calibration import Judged
from ner.scoring.predictions import read_run_predictions, run_records
from ner.scoring.scores import score_passages
from ner.tagging import train as plain

FOLD_RUNS = "folds/[0-9]*/run.json"  # each fold is a run of its own, until the whole run has finished
OUT_OF_FOLD = "out-of-fold"  # the name of the pooled predictions


def train(run: Run, splits: Splits) -> Results:
    data = run.config.data
    types = plain.types_in(splits.train)
    folds = list(fold_splits(run.config, splits))
    tagger = plain.new_tagger(run, splits, types)  # first, so that a mistake in the settings costs no earlier run
    run.claim(FOLD_RUNS, derived=True)
    run.begin(run.config)

    lines = ""
    for number, fold in enumerate(folds, 1):
        note(f"fold {number} of {len(folds)}")
        lines += _predict_fold(run, RunFolder(run.folder.path / "folds" / str(number)), fold, types)
    filename = distinct_name(OUT_OF_FOLD, [corpus.name for corpus in splits.test]) + ".jsonl"
    run.write_predictions(filename, lines)
    path = run.folder.predictions / filename
    records = run.world.on_rank_zero(run_records, path)
    scores = score_passages(read_run_predictions(records, Source(str(path))))
    report = {"name": OUT_OF_FOLD, "folds": len(folds), **scores}

    note("training on all folds")
    # Without dev the folds' scores are raw, so they show how far those of a model like this one can be trusted.
    tagger.calibration = plain.calibration_from([entity for _, record in records for entity in _judged(record)])
    splits = replace(splits, train=share_of(splits.train, data.train_fraction, data.seed))
    progress = plain.fit_tagger(run, tagger, splits, splits.train)
    results = run.finish(progress, plain.final_scores(run, splits, progress) | {"out_of_fold": report})
    run.world.on_rank_zero(run.folder.delete, [FOLD_RUNS])
    return results


def fold_splits(config: Config, splits: Splits) -> Iterator[Splits]:
    """Yields the data of each fold's run: the other folds to train on, and the fold itself as the one test set."""
    data = config.data
    assert data.folds
    for kept, held in into_folds(splits.train, data.folds, data.seed):
        test = Corpus(Source(OUT_OF_FOLD), OUT_OF_FOLD, "the held-out fold", documents=held)
        yield Splits(share_of(kept, data.train_fraction, data.seed), splits.dev, [test], read=[])


def _predict_fold(run: Run, folder: RunFolder, splits: Splits, types: Collection[str]) -> str:
    """Returns the lines of a fold's predictions. The fold is a run of its own, so it resumes as any run does."""
    encoder = replace(run.config.encoder, revision=run.record["encoder_revision"])
    config = replace(run.config, encoder=encoder, tracking=TrackingConfig())
    execute(config, folder.path, lambda *_: splits, partial(plain.train, types=types), resume=True, overwrite=False)
    run.world.on_rank_zero(folder.delete, ["best/*.safetensors", "last/*.safetensors"])
    return run.world.on_rank_zero((folder.predictions / f"{OUT_OF_FOLD}.jsonl").read_text, "utf-8")


def _judged(record: dict) -> Iterator[Judged]:
    for entity in record["entities"]:
        yield Judged(entity["score"], [entity["start"], entity["end"], entity["label"]] in record["gold"])


RECIPE = Recipe(
    applies=lambda config: bool(config.data.folds),
    check_config=plain.check_config,
    load_data=plain.load_data,
    train=train,
    summarise=plain.summarise,
)
