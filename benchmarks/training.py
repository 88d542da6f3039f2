"""Times one epoch over the same sentences, from the first step to the last, after a short warm-up run."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.measure import Job
from benchmarks.turns import Contender, Stopwatch
from benchmarks.workload import sample_sentences
from ner.config.sections import EncoderConfig, TaggingConfig, TrainConfig
from ner.cpu import keep_freed_memory
from ner.encoder.files import CheckpointFiles
from ner.tagging.checkpoint import start_tagger
from ner.tagging.decoding.scheme import labels_for
from ner.tagging.predictor import WordRules
from ner.tagging.train import types_in
from ner.text.document import Document, Sentence
from ner.text.tags import spans_to_tags
from ner.training.batches import Batches
from ner.training.distributed import World
from ner.training.log import Log
from ner.training.loop import fit
from ner.training.state import Progress

LR = 5e-5
WARM_UP_STEPS = 3
GROUPED_BATCHES = 50  # the grouped Trainer sorts blocks of this many batches by length
IGNORED_LABEL = -100  # in transformers
WHOLE_EPOCH = -1  # as the Trainer's max_steps


class TimingLog(Log):
    """Times the steps, and so leaves out the closing save, which the Trainer is not asked to make either."""

    watch: Stopwatch

    @contextmanager
    def recording(self, progress: Progress) -> Iterator[None]:
        with super().recording(progress):
            self.watch.start()
            yield

    def add_step(self, *arguments: Any) -> None:
        super().add_step(*arguments)
        self.watch.after_step(self.progress.step, self.steps)


def _documents(job: Job) -> list[Document]:
    return [Document([sentence]) for sentence in sample_sentences(job.data, "train", job.sentences)]


def ours(job: Job, watch: Stopwatch) -> None:
    """Runs the loop of `ner train` itself."""
    keep_freed_memory()
    documents = _documents(job)
    hardware = job.hardware()
    labels = labels_for(sorted(types_in(documents)))
    encoder = EncoderConfig(freeze_embeddings=job.freeze_embeddings)
    tagger = start_tagger(CheckpointFiles(job.model), encoder, TaggingConfig(), labels, WordRules(), hardware)
    batches = Batches(tagger.examples(documents), tagger.collate, job.batch_size, seed=0)

    def train(steps: int, log_class: type[Log], state_path: Path | None, metrics_path: Path | None) -> None:
        settings = TrainConfig(steps=steps, lr=LR, eval_every=steps, save_every=steps, compile=job.compile)
        log = log_class(metrics_path, World(), steps, steps, scales_loss=hardware.precision == "fp16")
        fit(tagger.model, batches, settings, hardware, World(), log, state_path=state_path)

    # Any batch may call for a new graph, so a compiled model warms up on all of them.
    train(batches.steps_per_epoch if job.compile else WARM_UP_STEPS, Log, None, None)
    TimingLog.watch = watch
    with tempfile.TemporaryDirectory() as scratch:
        state_path = Path(scratch, "state")
        train(batches.steps_per_epoch, TimingLog, state_path, Path(scratch, "metrics"))
        print(f"a periodic save is {state_path.stat().st_size / 1e9:.2f} GB")


def trainer(job: Job, watch: Stopwatch, grouped: bool = False) -> None:
    """Runs the recipe of transformers' token-classification guide: dynamic padding and the Trainer's own optimiser."""
    import transformers

    transformers.logging.set_verbosity_error()
    documents = _documents(job)
    hardware = job.hardware()
    labels = labels_for(sorted(types_in(documents)))
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.model, add_prefix_space=True)
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        job.model, num_labels=len(labels), ignore_mismatched_sizes=True
    )
    model.base_model.embeddings.requires_grad_(not job.freeze_embeddings)
    rows = [_trainer_row(document.sentences[0], tokenizer, labels) for document in documents]

    class Timing(transformers.TrainerCallback):
        def on_step_begin(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
            if state.global_step == 0:
                watch.start()

        def on_step_end(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
            watch.after_step(state.global_step, state.max_steps)

    for steps in (WARM_UP_STEPS, WHOLE_EPOCH):
        with tempfile.TemporaryDirectory() as scratch:
            arguments = transformers.TrainingArguments(
                scratch,
                per_device_train_batch_size=job.batch_size,
                num_train_epochs=1,
                max_steps=steps,
                learning_rate=LR,
                weight_decay=TrainConfig.weight_decay,
                train_sampling_strategy="group_by_length" if grouped else "random",
                bf16=hardware.precision == "bf16",
                fp16=hardware.precision == "fp16",
                use_cpu=hardware.device.type == "cpu",
                save_strategy="no",
                report_to="none",
                disable_tqdm=True,
            )
            collator = transformers.DataCollatorForTokenClassification(tokenizer)
            callbacks = [Timing()] if steps == WHOLE_EPOCH else []
            transformers.Trainer(model, arguments, collator, rows, callbacks=callbacks).train()


def _trainer_row(sentence: Sentence, tokenizer: Any, labels: list[str]) -> dict[str, list[int]]:
    """Tokenizes a sentence for the Trainer, with each word's label on its first subword."""
    encoded = tokenizer(sentence.words, is_split_into_words=True, truncation=True)
    tags = spans_to_tags(sentence.spans, len(sentence.words))
    label_ids = []
    for previous, word in pairwise([None, *encoded.word_ids()]):
        if word is None or word == previous:
            label_ids.append(IGNORED_LABEL)
        else:
            label_ids.append(labels.index(tags[word]))
    return {**encoded, "labels": label_ids}


CONTENDERS: dict[str, Contender] = {
    "ner-lab": ours,
    "Trainer": trainer,
    "Trainer, grouped by length": partial(trainer, grouped=True),
}
