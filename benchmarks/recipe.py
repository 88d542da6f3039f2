"""Times a tagging recipe against the Trainer's usual one. They take turns for some steps, which stand for the rest."""

import argparse
import math
from dataclasses import replace
from functools import partial

from benchmarks import training
from benchmarks.measure import Job
from benchmarks.turns import Stopwatch, run_round
from ner.config.loading import load_config
from ner.config.sections import Config, TrainConfig
from ner.cpu import keep_freed_memory
from ner.encoder.files import CheckpointFiles
from ner.hardware import Hardware
from ner.runs.splits import load_splits
from ner.tagging.checkpoint import start_tagger
from ner.tagging.decoding.scheme import labels_for
from ner.tagging.predictor import WordRules
from ner.tagging.tagger import Tagger
from ner.tagging.train import check_config, types_in
from ner.training.batches import Batches
from ner.training.distributed import World
from ner.training.log import Log
from ner.training.loop import fit
from ner.training.settings import resolve

USUAL_MODEL = "google-bert/bert-base-cased"
USUAL_EPOCHS = 3
USUAL_BATCH_SIZE = 16


def prepare(config: Config, hardware: Hardware) -> tuple[Tagger, Batches, TrainConfig]:
    """Returns what `ner train` would give the loop."""
    documents = load_splits(config.data).train
    labels = labels_for(sorted(types_in(documents)))
    files = CheckpointFiles(config.encoder.name, config.encoder.revision)
    tagger = start_tagger(files, config.encoder, config.tagging, labels, WordRules(), hardware)
    tagger.prepare_head(documents)
    batches = Batches(tagger.examples(documents), tagger.collate, config.train.batch_size, config.seed)
    settings = resolve(check_config(config).train, batches.steps_per_epoch, tagger.hidden_size)
    return tagger, batches, settings


def ours(job: Job, watch: Stopwatch, config: Config, steps: int) -> None:
    keep_freed_memory()
    hardware = job.hardware()
    tagger, batches, settings = prepare(config, hardware)
    training.TimingLog.watch = watch
    for length, log_class in ((training.WARM_UP_STEPS, Log), (steps, training.TimingLog)):
        log = log_class(None, World(), length, length, scales_loss=hardware.precision == "fp16")
        fit(tagger.model, batches, replace(settings, steps=length), hardware, World(), log)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.recipe", description=__doc__)
    parser.add_argument("config", help="a config for tagging, with one training source")
    parser.add_argument("--steps", type=int, default=50, help="how many steps of each recipe are timed")
    parser.add_argument("--usual-model", default=USUAL_MODEL, help="the Trainer's encoder")
    options = parser.parse_args()
    config = load_config(options.config)
    (source,) = config.data.train
    sentences = options.steps * USUAL_BATCH_SIZE
    job = Job(
        options.usual_model, source.path, sentences, USUAL_BATCH_SIZE, config.train.device, config.train.precision
    )

    _, batches, settings = prepare(config, job.hardware())
    assert settings.steps
    all_sentences = sum(len(example.sentences) for example in batches.examples)
    lengths = {"ner-lab": settings.steps, "Trainer": USUAL_EPOCHS * math.ceil(all_sentences / USUAL_BATCH_SIZE)}
    results = run_round(
        {"ner-lab": partial(ours, config=config, steps=options.steps), "Trainer": training.trainer}, job
    )

    print(f"{options.config}; {job.hardware()}\n")
    print("| | seconds a step | steps | minutes | as long as ner-lab |")
    print("|---|---|---|---|---|")
    per_step = {name: result.seconds / options.steps for name, result in results.items()}
    minutes = {name: per_step[name] * steps / 60 for name, steps in lengths.items()}
    for name, steps in lengths.items():
        ratio = minutes[name] / minutes["ner-lab"]
        print(f"| {name} | {per_step[name]:.2f} | {steps:,} | {minutes[name]:.1f} | {ratio:.2f}x |")


if __name__ == "__main__":
    main()
