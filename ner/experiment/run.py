"""One run, from its config to results.json."""

import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ner import schema
from ner.config import Config, TrainConfig
from ner.data.compounds import keeps_compounds
from ner.encoder.hardware import Hardware, choose_hardware, keep_freed_memory
from ner.experiment.evaluation import check_types, full_report, run_tagger, validate
from ner.experiment.folder import FORMAT, RunFolder, checkpoint_of
from ner.experiment.provenance import describe_environment
from ner.experiment.splits import Splits, anchored, load_splits
from ner.messages import UserError, note
from ner.scoring.errors import TrainingText
from ner.scoring.predictions import write_predictions
from ner.storage import read_json, write_json
from ner.tasks.tagging.checkpoint import load_tagger, save_tagger, start_tagger
from ner.tasks.tagging.examples import collate, labels_for
from ner.tasks.tagging.tagger import Tagger
from ner.training.distributed import World, joined_world
from ner.training.log import Log
from ner.training.loop import fit
from ner.training.order import Batches
from ner.training.state import Progress
from ner.training.trackers import Trackers, check_installed

DEFAULT_EPOCHS, FEWEST_DEFAULT_STEPS = 3, 200


def run_experiment(config: Config, out: Path, resume: bool = False, overwrite: bool = False) -> dict[str, Any]:
    if resume and overwrite:
        raise UserError("--resume and --overwrite contradict each other; give one")
    check_installed(config.tracking)
    config, folder = replace(config, data=anchored(config.data)), RunFolder(out)
    hardware = choose_hardware(config.train.device, config.train.precision)
    keep_freed_memory()
    with joined_world(hardware.device) as world:
        try:
            world.lead(lambda: folder.check_free(resume, overwrite))
            splits = load_splits(config.data)
            world.lead(folder.claim)
            continuing = world.lead(lambda: resume and folder.exists())
            if continuing:
                folder.check_unchanged(config, splits.fingerprints())
            if continuing and folder.results.exists():
                note(f"{out} has already finished")
                return read_json(folder.results)
            config, progress, revision = _train(config, splits, folder, continuing, hardware, world)
            return _conclude(config, splits, folder, progress, revision, hardware, world)
        finally:
            folder.release()


def resolve(settings: TrainConfig, steps_per_epoch: int, width: int) -> TrainConfig:
    """Fill in what the config leaves to the data and the encoder."""
    by_default = max(DEFAULT_EPOCHS * steps_per_epoch, FEWEST_DEFAULT_STEPS)
    steps = settings.steps or (
        math.ceil(round(settings.epochs * steps_per_epoch, 6)) if settings.epochs else by_default
    )
    rate = settings.lr or (2e-4 if width <= 512 else 5e-5 if width < 1024 else 2e-5)
    # Once an epoch, unless epochs are so short that there would be more than about ten evaluations.
    eval_every = settings.eval_every or steps_per_epoch * max(1, steps // steps_per_epoch // 10)
    return replace(settings, steps=steps, lr=rate, eval_every=eval_every)


def _train(
    config: Config, splits: Splits, folder: RunFolder, continuing: bool, hardware: Hardware, world: World
) -> tuple[Config, Progress, str | None]:
    torch.manual_seed(config.seed)
    revision = folder.record()["encoder_revision"] if continuing else config.encoder.revision
    encoder = replace(config.encoder, name=checkpoint_of(config.encoder.name), revision=revision)
    if not continuing and folder.path.resolve() in Path(encoder.name).resolve().parents:
        raise UserError(f"the encoder is inside {folder.path}, which this run would overwrite; choose another --out")
    tagger = start_tagger(encoder, config.tagging, labels_for(splits.train), hardware)
    tagger.joins_compounds = keeps_compounds(splits.train)
    for corpus in (*splits.dev, *splits.test):
        check_types(tagger, corpus)
    tagger.base.encoder.activation_checkpointing = config.train.activation_checkpointing
    if config.train.compile:
        tagger.base.encoder.compile_layers()
    examples = tagger.examples(splits.train)
    batches = Batches(examples, partial(collate, device=hardware.device), config.train.batch_size, config.seed)
    resolved = replace(config, train=resolve(config.train, batches.steps_per_epoch, tagger.base.encoder.shape.width))
    _describe(resolved, tagger, batches, world)

    if not continuing:
        record = {"data": splits.fingerprints(), "encoder_revision": tagger.base.revision}
        world.lead(lambda: folder.begin(config, record))
    world.lead(lambda: folder.write_config(resolved))

    on_dev = partial(validate, tagger, splits.dev, splits.train if config.train.score_train else [], world)
    trackers = Trackers(config.tracking, folder.path, schema.plain(resolved)) if world.leads else None
    save_best, log = partial(save_tagger, tagger, folder.best), Log(folder.metrics, world, trackers)
    try:
        progress = fit(tagger.model, batches, resolved.train, on_dev, save_best, folder.state, log, hardware, world)
    finally:
        if trackers:
            trackers.close()
    world.lead(lambda: save_tagger(tagger, folder.last))
    return resolved, progress, tagger.base.revision


def _describe(config: Config, tagger: Tagger, batches: Batches, world: World) -> None:
    total = sum(weight.numel() for weight in tagger.model.parameters())
    frozen = sum(weight.numel() for weight in tagger.model.parameters() if not weight.requires_grad)
    layers, settings = tagger.base.encoder.shape.layers, config.train
    note(f"encoder: {config.encoder.name}, {layers} layers, {total / 1e6:.1f}M weights, {frozen / total:.1%} frozen")
    if windowed := sum(len(example.windows) > 1 for example in batches.examples):
        note(f"{windowed:,} sentences are longer than {tagger.base.max_length} subwords, and get overlapping windows")
    epochs = (settings.steps or 0) / batches.steps_per_epoch
    processes = f"{world.size} processes, each " if world.size > 1 else ""
    plan = f"{settings.steps:,} steps of {settings.batch_size} ({epochs:.2f} epochs) at {settings.lr:g}"
    note(f"training: {plan}; {processes}{tagger.hardware}")


def _conclude(
    config: Config,
    splits: Splits,
    folder: RunFolder,
    progress: Progress,
    revision: str | None,
    hardware: Hardware,
    world: World,
) -> dict[str, Any]:
    """Score the test sets, once, with the best checkpoint as it is on disk."""
    started = time.perf_counter()
    tagger, training = load_tagger(str(folder.best), hardware), TrainingText(splits.train)
    reports = {}
    for corpus in splits.test:
        note(f"scoring {corpus.where} with the checkpoint of step {progress.best_step}")
        evaluation = run_tagger(tagger, corpus, world)
        path = folder.predictions / f"{corpus.name}.jsonl"
        world.lead(partial(write_predictions, path, corpus.documents, evaluation.predicted, corpus.source))
        reports[corpus.name] = full_report(evaluation, training)
    results = {
        "format": FORMAT,
        "steps": progress.step,
        "best_step": progress.best_step,
        "dev": progress.best_report,
        "test": reports,
        "skipped_rows": sum(corpus.skipped_rows for corpus in splits.read),
        "config": schema.plain(config),
        "encoder_revision": revision,
        "data_sha256": {path: digest for corpus in splits.read for path, digest in corpus.hashes.items()},
        "seconds": {"training": round(progress.seconds, 1), "testing": round(time.perf_counter() - started, 1)},
    } | describe_environment(hardware, world.size)
    world.lead(lambda: write_json(folder.results, results))
    return world.gather(results)[0]
