"""Evaluating a saved tagger, with what its run knows of the data if it is still in one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ner.data.corpora import apply_options
from ner.data.source import Corpus, Source
from ner.experiment.continual.carry import load_carry
from ner.experiment.evaluation import check_types, score_test_set
from ner.experiment.folder import run_of
from ner.experiment.splits import own_splits, read_sources
from ner.messages import UserError
from ner.scoring.errors import TrainingText
from ner.scoring.passages import Passage
from ner.tasks.tagging.tagger import Tagger
from ner.training.distributed import World


def find_data(checkpoint: str, paths: Sequence[str], options: Source) -> tuple[list[Corpus], TrainingText | None]:
    """The sets to score, which are the run's own if no paths are given, and the text that it was trained on."""
    run = run_of(checkpoint)
    staged = run is not None and run.has_stages()
    splits = own_splits(run, needed=not paths) if run and not staged else None
    own = load_carry(run).tests if run and staged and not paths else splits.test if splits else []
    if paths:
        corpora = read_sources([replace(options, path=path) for path in paths], "test", strict=False)
    elif not own:
        raise UserError(f"{checkpoint} has no test set of its own; name one with --data")
    else:
        corpora = own
        if replace(options, drop=(), types=()) != Source(options.path):
            raise UserError("a run's own test sets take only --drop and --types; for other options, give --data")
        for corpus in corpora if options.drop or options.types else ():
            drop, types = (*corpus.source.drop, *options.drop), options.types or corpus.source.types
            drop += tuple(name for name in types if not corpus.source.renamed(name))
            corpus.source = Source(corpus.source.path, drop=drop, types=types)
            apply_options(corpus)
    return corpora, TrainingText(splits.train) if splits else None


def evaluate(
    tagger: Tagger, corpora: list[Corpus], training: TrainingText | None, world: World
) -> Iterator[tuple[dict[str, Any], list[Passage]]]:
    for corpus in corpora:
        check_types(tagger, corpus)
        evaluation, report = score_test_set(tagger, corpus, training, world)
        yield report, evaluation.passages
