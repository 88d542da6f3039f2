"""One stage: training with whatever protects the earlier ones, and what it leaves behind to protect itself."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ner import schema
from ner.config.loading import refuse_keys
from ner.config.sections import ContinualConfig, EncoderConfig, TaggingConfig
from ner.data.holdout import identities
from ner.encoder.files import CheckpointFiles
from ner.encoder.pretrained import load_pretrained
from ner.messages import UserError, note
from ner.methods.continual.data import StageData, annotated_types
from ner.methods.continual.ewc import Penalty, add_fishers, estimate_fisher
from ner.methods.continual.replay import choose_memory
from ner.methods.continual.scores import Scorer
from ner.methods.continual.state import ContinualState, clear_superseded, save_state, stage_folder
from ner.methods.teacher.student import Student, check_can_be_taught
from ner.runs import kept
from ner.runs.run import Run
from ner.runs.task import LoadOptions
from ner.scoring.scores import strict_scores
from ner.tagging.checkpoint import load_tagger, save_tagger, start_tagger
from ner.tagging.decoding.scheme import labels_for
from ner.tagging.evaluate import f1_of
from ner.tagging.heads import head_named, unread_keys
from ner.tagging.tagger import Tagger
from ner.tagging.train import check_config, describe, learn_word_rules, types_in, validate
from ner.text.document import Document, by_sentence, in_buffers
from ner.text.units import learn_units
from ner.training.batches import derived_seed
from ner.training.distributed import World
from ner.training.log import StageStart
from ner.training.settings import resolve
from ner.training.state import Progress
from ner.version import VERSION

INHERITED = ("ewc", "replay", "distil")  # the settings that a later run takes over


def train_stage(
    run: Run, state: ContinualState, sets: list[StageData], start: StageStart, method: ContinualConfig
) -> Progress:
    """Trains on one or more data sets. The checkpoint is chosen on their own dev sets, as older data may be gone."""
    seed = derived_seed(run.config.seed, start.number, 0)
    documents = [document for data in sets for document in data.train]
    previous = load_previous(run, state) if state.checkpoint else None
    torch.manual_seed(seed)
    tagger = _grow_tagger(run, state, previous, documents, method)
    tagger.prepare_head(list(map(tagger.word_rules.apply, documents)))
    describe(state.checkpoint or run.config.encoder.name, tagger, documents)
    if method.baseline == "plain":
        documents = [replace(document, annotated=None) for document in documents]
    elif unmarked := sorted(set(tagger.types) - annotated_types(documents)):
        note(f"this stage does not annotate {', '.join(unmarked)}, so its O leaves room for them")

    new = list(map(tagger.word_rules.apply, documents))
    old = list(map(tagger.word_rules.apply, state.memory if method.replay else []))
    model = tagger.model
    if previous and method.distil:
        model = student = Student(model, previous.labels, temperature=1.0, weight=method.distil)
        batches = run.batches(_taught(student, tagger, previous, new, run.world), student.collate)
        batches = replace(batches, memory=_taught(student, tagger, previous, old, run.world))
    else:
        batches = replace(run.batches(tagger.examples(new), tagger.collate), memory=tagger.examples(old))
    del previous
    batches = replace(batches, seed=seed, replayed=method.replay_batch)
    penalty = Penalty(model, state.fisher, method.ewc) if method.ewc and state.fisher else None

    # Joint training gets the steps of all the stages that it stands for.
    settings = replace(run.config.train, steps=run.config.train.steps and run.config.train.steps * len(sets))
    settings = replace(settings, head_lr=settings.head_lr or tagger.model.head.default_lr)
    settings = resolve(settings, batches.steps_per_epoch, tagger.hidden_size)
    begin(run, method, tagger)
    on_dev = partial(validate, run, tagger, [data.dev for data in sets], documents)
    folder = stage_folder(run.folder, start.number)
    return run.fit_stage(model, batches, settings, on_dev, partial(save_tagger, tagger), folder, start, penalty)


def adopt(run: Run, state: ContinualState, number: int, method: ContinualConfig) -> Progress:
    """Takes the tagger of an ordinary run for this stage's result, without training."""
    tagger = load_previous(run, state)
    # The next stage's settings are tried now, since `begin` replaces any earlier run in the folder.
    _, encoder = _settings_after(run, state, tagger, method)
    load_pretrained(CheckpointFiles(str(state.checkpoint)), encoder)
    begin(run, method, tagger)
    run.world.on_rank_zero(save_tagger, tagger, stage_folder(run.folder, number).best)
    return Progress()


def finish_stage(
    run: Run,
    state: ContinualState,
    sets: list[StageData],
    waiting: list[StageData],
    method: ContinualConfig,
    progress: Progress,
) -> tuple[ContinualState, Scorer]:
    """Scores a stage's best tagger on every test set, also those still `waiting`, and saves what it hands on."""
    number = len(state.stages) + 1
    folder = stage_folder(run.folder, number)
    tagger = load_tagger(CheckpointFiles(str(folder.best)), LoadOptions.on(run.hardware))
    state = _consolidate(run, state, tagger, sets, number, method)

    scorer = Scorer(tagger, run.world)
    tests = [*state.tests, *(data.test for data in waiting)]
    f1 = {corpus.name: f1_of(scorer.evaluate(corpus).passages) for corpus in tests}
    note("test F1: " + ", ".join(f"{name} {value:.4f}" for name, value in f1.items()))
    record = {
        "name": " + ".join(data.name for data in sets),
        "tasks": [data.name for data in sets],
        "f1": f1,
        "union": strict_scores(scorer.union(state.tests).passages),
        "steps": progress.step,
        "best_step": progress.best_step,
        "seconds": round(progress.seconds, 1),
        "dev": progress.best_report,
    }
    state = replace(
        state,
        checkpoint=str(folder.best),
        method=_inheritable(method),
        stages=[*state.stages, record],
        log_size=progress.log_size,
        releases=[*state.releases, VERSION],
    )
    run.world.on_rank_zero(save_tagger, tagger, run.folder.best)
    run.world.on_rank_zero(save_state, state, folder.path)
    hand_on(run, folder.path)
    return state, scorer


def hand_on(run: Run, folder: Path) -> None:
    """Makes the sets of the latest stage, in `folder`, those of the run, and deletes what that stage supersedes."""
    run.name_kept_sets(folder / kept.FILE)
    run.world.on_rank_zero(clear_superseded, run.folder)


def begin(run: Run, method: ContinualConfig, tagger: Tagger) -> None:
    """Begins the run, with a resolved config that shows what was inherited."""
    continual = replace(run.config.continual, **_inheritable(method))
    run.begin(replace(run.config, continual=continual, tagging=tagger.settings))


def _inheritable(method: ContinualConfig) -> dict[str, Any]:
    return {} if method.baseline else {key: getattr(method, key) for key in INHERITED}


def load_previous(run: Run, state: ContinualState) -> Tagger:
    labels = _given_labels(run, state)
    return load_tagger(CheckpointFiles(str(state.checkpoint)), LoadOptions.on(run.hardware, labels=labels))


def _given_labels(run: Run, state: ContinualState) -> tuple[str, ...]:
    """Returns `encoder.labels` for a tagger from elsewhere. The taggers of earlier stages know their own."""
    return () if state.stages else run.config.encoder.labels


def _grow_tagger(
    run: Run, state: ContinualState, previous: Tagger | None, documents: list[Document], method: ContinualConfig
) -> Tagger:
    """Returns the tagger that a stage starts with. The old labels keep their places, and new ones come after them."""
    config = run.config
    old_types = [label[2:] for label in previous.labels if label != "O"] if previous else []
    labels = labels_for(dict.fromkeys([*old_types, *sorted(types_in(documents))]))
    if not previous:
        _check_head(check_config(config).tagging, method)
        word_rules = learn_word_rules(documents)
        return start_tagger(run.open_encoder(), config.encoder, config.tagging, labels, word_rules, run.hardware)

    settings, encoder = _settings_after(run, state, previous, method)
    if other_scheme := [label for label in previous.labels if label not in labels]:
        note(f"stages tag in IOB2, so {', '.join(other_scheme)} give way to B- and I-")
    if settings.head != config.tagging.head and not state.stages[1:]:
        note(f"the stages keep the {settings.head} head of the tagger that they continue")
    word_rules = previous.word_rules.with_units(learn_units(documents))
    return start_tagger(CheckpointFiles(str(state.checkpoint)), encoder, settings, labels, word_rules, run.hardware)


def _settings_after(
    run: Run, state: ContinualState, previous: Tagger, method: ContinualConfig
) -> tuple[TaggingConfig, EncoderConfig]:
    """Returns the settings of a stage that continues a tagger: its own, but for those that the config changes."""
    given = run.config.tagging
    settings = previous.settings
    if given.head not in (TaggingConfig.head, settings.head):  # another head takes none of this one's own settings
        settings = TaggingConfig(context=settings.context)
    options = (settings.options or {}) | (given.options or {})
    settings = replace(replace(settings, **schema.changed_fields(given)), options=options or None)
    refuse_keys(run.config, unread_keys(settings.head), f"the {settings.head} head")
    _check_head(settings, method)
    max_length = min(run.config.encoder.max_length, previous.pretrained.max_length)
    return settings, replace(run.config.encoder, max_length=max_length, labels=_given_labels(run, state))


def _check_head(settings: TaggingConfig, method: ContinualConfig) -> None:
    head = head_named(settings.head)
    if not (head.learns_from_partial_labels and (head.label_axes or head.type_axes)):
        raise UserError(f"the {settings.head} head cannot learn new types in stages; begin with softmax, crf or spans")
    if method.distil:
        check_can_be_taught(settings.head, "set continual.distil=0, and use replay or EWC")


def _taught(
    student: Student, tagger: Tagger, teacher: Tagger, documents: Sequence[Document], world: World
) -> list[Any]:
    """Returns examples with the teacher's soft targets. Ranks take whole buffers, so their number changes no bit."""

    def ask(buffers: Sequence[list[Document]]) -> list[list[np.ndarray]]:
        return [student.teaching.ask([teacher], buffer) for buffer in buffers]

    answers = [answer for buffer in world.map(ask, list(in_buffers(documents))) for answer in buffer]
    lengths = [len(sentence.words) for document in documents for sentence in document.sentences if sentence.words]
    return student.taught(
        tagger.examples(documents), student.teaching.soft_targets(answers, lengths, 1.0, confidence=0.0)
    )


def _consolidate(
    run: Run, state: ContinualState, tagger: Tagger, sets: list[StageData], number: int, method: ContinualConfig
) -> ContinualState:
    """Adds the data sets that `tagger` has just learnt to the state: their Fisher, memory, and dev and test sets."""
    seed = derived_seed(run.config.seed, number, 1)
    documents = [tagger.word_rules.apply(document) for data in sets for document in data.train]
    fisher = state.fisher
    if method.fisher_examples and (method.ewc or fisher):  # one that has been begun is kept whole, for later runs
        examples = tagger.examples(documents)
        chosen = random.Random(seed).sample(examples, min(method.fisher_examples, len(examples)))
        tagger.model.encoder.freeze(run.config.encoder.freeze_embeddings, run.config.encoder.freeze_layers)
        fisher = add_fishers(fisher, estimate_fisher(tagger.model, chosen, tagger.collate, run.world))
    memory = []
    if method.replay:
        sentences = [part for document in documents for part in by_sentence(document) if part.word_count]
        kept = choose_memory([types_in([sentence]) for sentence in sentences], method.replay, seed)
        memory = [*state.memory, *(sentences[index] for index in kept)]
    devs = [*state.devs, *(data.dev for data in sets)]
    tests = [*state.tests, *(data.test for data in sets)]
    return replace(with_sides(state, sets), fisher=fisher, memory=memory, devs=devs, tests=tests)


def with_sides(state: ContinualState, sets: list[StageData]) -> ContinualState:
    """Records which texts and groups fell on which side, so that a later run can keep to that without the data."""
    trained = {key for data in sets for document in data.train for key in identities(document)}
    held = {}
    for data in sets:
        for role, corpus in (("dev", data.dev), ("test", data.test)):
            held.update({key: role for document in corpus.documents for key in identities(document)})
    learnt = [*state.learnt, *(data.fingerprint for data in sets)]
    return replace(state, learnt=learnt, trained=sorted({*state.trained, *trained}), held=held | state.held)
