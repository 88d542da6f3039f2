"""A tagging run: train, then score each test set once."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ner.config import Config
from ner.data.compounds import keeps_compounds
from ner.experiment.evaluation import as_lines, check_types, score_test_set, validate
from ner.experiment.fitting import Run, resolve
from ner.experiment.splits import Splits, load_splits
from ner.messages import note
from ner.scoring.errors import TrainingText
from ner.storage import write_text
from ner.tasks.tagging.checkpoint import load_tagger, save_tagger, start_tagger
from ner.tasks.tagging.examples import Example, collate, labels_for, types_in
from ner.tasks.tagging.tagger import Tagger
from ner.training.order import Batches
from ner.training.state import Progress


def load_data(config: Config) -> Splits:
    return load_splits(config.data)


def train(run: Run, splits: Splits) -> dict[str, Any]:
    progress = _fit(run, splits)
    return conclude(run, splits, progress, load_tagger(str(run.folder.best), run.hardware))


def _fit(run: Run, splits: Splits) -> Progress:
    config = run.config
    tagger = new_tagger(run, splits, types_in(splits.train))
    examples = tagger.examples(splits.train)
    describe(config.encoder.name, tagger, examples)
    batches = Batches(examples, partial(collate, device=run.hardware.device), config.train.batch_size, config.seed)
    settings = resolve(config.train, batches.steps_per_epoch, tagger.base.encoder.shape.width)
    run.begin(replace(config, train=settings), tagger.base.revision)
    on_dev = partial(validate, tagger, splits.dev, splits.train if settings.score_train else [], run.world)
    return run.fit(tagger.model, batches, settings, on_dev, partial(save_tagger, tagger))


def new_tagger(run: Run, splits: Splits, types: set[str]) -> Tagger:
    torch.manual_seed(run.config.seed)
    tagger = start_tagger(run.encoder(), run.config.tagging, labels_for(sorted(types)), run.hardware)
    tagger.joins_compounds = keeps_compounds(splits.train)
    for corpus in (*splits.dev, *splits.test):
        check_types(tagger, corpus)
    return tagger


def describe(name: str, tagger: Tagger, examples: list[Example]) -> None:
    total = sum(weight.numel() for weight in tagger.model.parameters())
    frozen = sum(weight.numel() for weight in tagger.model.parameters() if not weight.requires_grad)
    layers = tagger.base.encoder.shape.layers
    note(f"encoder: {name}, {layers} layers, {total / 1e6:.1f}M weights, {frozen / total:.1%} frozen")
    if windowed := sum(len(example.windows) > 1 for example in examples):
        note(f"{windowed:,} sentences are longer than {tagger.base.max_length} subwords, and get overlapping windows")


def conclude(run: Run, splits: Splits, progress: Progress, tagger: Tagger) -> dict[str, Any]:
    """`tagger` is the best checkpoint as it is on disk."""
    training = TrainingText(splits.train)
    reports: dict[str, Any] = {}
    for corpus in splits.test:
        note(f"scoring {corpus.where} with the checkpoint of step {progress.best_step}")
        evaluation, reports[corpus.name] = score_test_set(tagger, corpus, training, run.world)
        run.world.lead(partial(write_text, run.folder.predictions / f"{corpus.name}.jsonl", as_lines([evaluation])))
    return run.finish(progress, {"test": reports}, splits.read)
