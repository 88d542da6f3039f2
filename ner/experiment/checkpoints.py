"""Evaluating a saved tagger, with what its run knows of the data if it is still in one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ner.data.corpora import apply_options
from ner.data.source import Corpus, Source
from ner.experiment.evaluation import check_types, full_report, run_tagger
from ner.experiment.folder import run_of
from ner.experiment.splits import Splits, load_splits, read_sources
from ner.messages import UserError, note, silenced, warn
from ner.scoring.errors import TrainingText
from ner.scoring.passages import Passage
from ner.tasks.tagging.tagger import Tagger
from ner.training.distributed import World


def find_data(checkpoint: str, paths: Sequence[str], options: Source) -> tuple[list[Corpus], TrainingText | None]:
    """The sets to score, which are the run's own if no paths are given, and the text that it was trained on."""
    splits = _own_splits(checkpoint, needed=not paths)
    if paths:
        corpora = read_sources([replace(options, path=path) for path in paths], "test", strict=False)
    elif not splits or not splits.test:
        raise UserError(f"{checkpoint} has no test set of its own; name one with --data")
    else:
        corpora = splits.test
        if replace(options, drop=(), types=()) != Source(options.path):
            raise UserError("a run's own test sets take only --drop and --types; for other options, give --data")
        for corpus in corpora if options.drop or options.types else ():
            drop, types = (*corpus.source.drop, *options.drop), options.types or corpus.source.types
            corpus.source = Source(corpus.source.path, drop=drop, types=types)
            apply_options(corpus)
    return corpora, TrainingText(splits.train) if splits else None


def _own_splits(checkpoint: str, needed: bool) -> Splits | None:
    run = run_of(checkpoint)
    if run is None:
        return None
    settings = run.config().data
    try:
        with silenced():
            splits = load_splits(settings)
    except UserError as error:
        if needed:
            raise UserError(f"{error} (that is the run's own data; or name other data with --data)") from error
        note("the run's training data cannot be read, so entities are not divided into seen and unseen")
        return None
    now = splits.fingerprints()
    for role, was in run.record()["data"].items():
        if was != now[role] and (role == "train" or (role == "test" and needed)):
            warn(f"the run's {role} data has changed since it was trained")
    return splits


def evaluate(
    tagger: Tagger, corpora: list[Corpus], training: TrainingText | None, world: World
) -> Iterator[tuple[dict[str, Any], list[Passage]]]:
    for corpus in corpora:
        check_types(tagger, corpus)
        evaluation = run_tagger(tagger, corpus, world)
        yield full_report(evaluation, training), evaluation.passages
