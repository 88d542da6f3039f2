"""The plain tagging recipe: fine-tune an encoder with a head on labelled sentences, then score each test set once."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NotRequired

import torch

from ner import schema
from ner.config.loading import refuse_keys
from ner.config.sections import AugmentConfig, Config
from ner.data.corpora import check_has_its_documents
from ner.data.source import Corpus, Source
from ner.encoder.families import convolutions
from ner.messages import UserError, counted, note, warn
from ner.report.terminal import f1_with_interval, format_scores
from ner.runs.folder import Report, Results
from ner.runs.run import Run
from ner.runs.splits import Splits, count_sentences, divide, read_splits
from ner.runs.task import LoadOptions
from ner.scoring.calibration import Calibration, Judged, fit_calibration
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import pooled
from ner.scoring.scores import strict_scores, warn_of_unknown_types
from ner.tagging.augment import Augmenter, Name
from ner.tagging.checkpoint import load_tagger, save_tagger, start_tagger
from ner.tagging.decoding.scheme import labels_for
from ner.tagging.defaults import with_choices
from ner.tagging.evaluate import (
    FEWEST_TO_CALIBRATE,
    Evaluation,
    MakeReport,
    f1_of,
    full_report,
    note_of_calibration,
    run_tagger,
    warn_if_no_context,
    warn_of_unknown_gold,
    with_carried,
)
from ner.tagging.examples import count_long_sentences
from ner.tagging.heads import head_named, unread_keys, with_head_defaults
from ner.tagging.predictor import WordRules
from ner.tagging.repeats import RULES, precision_if_it_gains
from ner.tagging.tagger import Tagger
from ner.text.compounds import keeps_compounds
from ner.text.document import Document
from ner.text.span_limits import FLAT, MUCH_OVERLAP, count_overlapping
from ner.text.units import describe_units, learn_units
from ner.training.batches import Batches
from ner.training.loop import Validation
from ner.training.state import Progress

MOST_UNREAD = 0.25  # the share of the words that an encoder may fail to read
FEW_DEV_ENTITIES = 100  # with fewer, the interval of an F1 near 70 is over 15 points wide


class TaggingResults(Results):
    train_sentences: int
    trial: NotRequired[Report]  # with `data.trial`, the scores on that share before it was trained on
    out_of_fold: NotRequired[Report]  # with `data.folds`, the scores of the folds' pooled predictions


def check_config(config: Config) -> Config:
    """Checks the settings against the head, and fills in the head's defaults."""
    head = config.tagging.head
    refuse_keys(config, unread_keys(head), f"the {head} head")
    train = replace(config.train, head_lr=config.train.head_lr or head_named(head).default_lr)
    if config.encoder.convolutions and not train.lr:
        train = replace(train, lr=convolutions.LR)
    return replace(config, train=train, tagging=with_head_defaults(config.tagging))


def load_data(config: Config) -> Splits:
    """Reads the data, chooses the settings that the config leaves out, and holds out what those ask for."""
    splits = read_splits(config.data)
    if config.given is not None and splits.train:
        splits.config = config = with_choices(config, splits)
    if not config.tagging.context:
        refuse_keys(config, ["augment.lone"], "tagging.context: 0")
    return divide(splits, config.data)


def train(run: Run, splits: Splits, types: Collection[str] = ()) -> Results:
    tagger = new_tagger(run, splits, types or types_in(splits.train))
    progress = fit_tagger(run, tagger, splits, splits.train)
    return run.finish(progress, final_scores(run, splits, progress))


def fit_tagger(run: Run, tagger: Tagger, splits: Splits, documents: Sequence[Document]) -> Progress:
    return run.fit(
        tagger.model,
        batches_of(run, tagger, documents),
        tagger.hidden_size,
        validate=validator(run, tagger, splits),
        save=partial(save_tagger, tagger),
    )


def batches_of(run: Run, tagger: Tagger, documents: Sequence[Document], more_names: Sequence[Name] = ()) -> Batches:
    """Returns the run's batches. `augment.mentions` swaps in the documents' own names, and `more_names`."""
    examples = tagger.examples(documents)
    settings = run.config.augment
    augmenter = Augmenter(tagger, examples, settings, more_names) if settings != AugmentConfig() else None
    return run.batches(examples, tagger.collate, augmenter)


def final_scores(run: Run, splits: Splits, progress: Progress) -> dict[str, Any]:
    """Scores the test sets with the best checkpoint, as it is on disk."""
    best = load_tagger(run.best_checkpoint(), LoadOptions.on(run.hardware))
    reports = score_test_sets(run, best, splits, progress.best_step)
    return {"test": reports, "train_sentences": count_sentences(splits.train)}


def new_tagger(run: Run, splits: Splits, types: Collection[str]) -> Tagger:
    """Puts a new head for these types on the run's encoder."""
    config = run.config
    if config.tagging.context and not run.has_begun:
        for corpus in splits.read:
            check_has_its_documents(corpus)
    torch.manual_seed(config.seed)
    learnt = run.remember("word_rules", lambda: asdict(learn_word_rules(splits.train)))
    word_rules = schema.build(WordRules, learnt)
    labels = labels_for(run.remember("types", lambda: sorted(types)))
    tagger = start_tagger(run.open_encoder(), config.encoder, config.tagging, labels, word_rules, run.hardware)
    tagger.prepare_head(splits.train)
    if not run.has_begun:
        check_can_read(tagger, config.encoder.name, splits.train or splits.unlabelled)
    describe(config.encoder.name, tagger, splits.train)
    warn_of_unknown_types("the training data", types_in(splits.train), tagger.types)
    for corpus in (*splits.dev, *splits.test):
        warn_of_unknown_gold(tagger, corpus)
        warn_if_no_context(tagger, corpus.documents, corpus.where)
    dev_entities = sum(len(document.spans) for corpus in splits.dev for document in corpus.documents)
    if splits.dev and dev_entities < FEW_DEV_ENTITIES and all(corpus.labelled for corpus in splits.dev):
        entities = counted(dev_entities, "entity", "entities")
        remedy = "" if config.data.folds or config.task != "tagging" else "; data.folds: 5 gives a fairer score"
        warn(f"dev has only {entities}, so its best score owes much to luck, and is likely to flatter{remedy}")
    return tagger


def learn_word_rules(documents: Sequence[Document]) -> WordRules:
    return WordRules(keeps_compounds(documents), learn_units(documents))


def types_in(documents: Sequence[Document]) -> set[str]:
    return {span.label for document in documents for sentence in document.sentences for span in sentence.spans}


def check_can_read(tagger: Tagger, name: str, documents: Sequence[Document]) -> None:
    """Refuses an encoder that knows too few of the text's words: it gives them its unknown token, or mere bytes."""
    subwords = tagger.pretrained.subwords
    words = [word for document in documents for sentence in document.sentences for word in sentence.words]
    words = [word for word in words if any(map(str.isalpha, word))]
    ids = subwords.encode(words)
    unread = sum(subwords.unknown in ids[word] or len(ids[word]) > len(word) + 1 for word in words)
    if unread > MOST_UNREAD * len(words):
        raise UserError(
            f"{name} cannot read {unread / len(words):.0%} of the training text's words; "
            "set encoder.name to a multilingual encoder, such as FacebookAI/xlm-roberta-base"
        )


def describe(name: str, tagger: Tagger, documents: Sequence[Document]) -> None:
    """Tells the user the size of the model, and whether any training sentence is too long for it."""
    total = sum(weight.numel() for weight in tagger.model.parameters())
    frozen = sum(weight.numel() for weight in tagger.model.parameters() if not weight.requires_grad)
    layers = counted(tagger.model.encoder.config.num_layers, "layer")
    note(f"encoder: {name}, {layers}, {total / 1e6:.1f}M weights, {frozen / total:.1%} frozen")
    if units := tagger.word_rules.units:
        note(f"entities start or end inside words, so the tagger reads {describe_units(units)}")
    documents = tagger.in_units(documents)
    describe_limits(tagger, documents)
    warn_if_no_context(tagger, documents, "the training data")
    if too_long := count_long_sentences(documents, tagger.pretrained):
        sentences = counted(too_long, "sentence")
        note(f"{sentences} of over {tagger.pretrained.max_length} subwords: cut between entities for training")


def describe_limits(tagger: Tagger, documents: Sequence[Document]) -> None:
    """Tells the user what a span head will predict, or that their data calls for one."""
    limits = tagger.limits
    if limits != FLAT:
        kinds = ("nested" if limits.nested else "flat") + (", several types to a span" if limits.multi_type else "")
        note(f"spans: {kinds}, and up to {counted(limits.max_width or 1, 'word')} wide, as in the training data")
    elif (overlapping := count_overlapping(documents)) > MUCH_OVERLAP * sum(len(item.spans) for item in documents):
        entities = counted(overlapping, "training entity lies", "training entities lie")
        warn(f"{entities} inside others, where this head cannot learn them; use tagging.head: spans")


def validator(run: Run, tagger: Tagger, splits: Splits) -> Callable[[], Validation] | None:
    """Returns the function that the loop calls at each evaluation, or None for a run without a dev set."""
    if splits.dev:
        return partial(validate, run, tagger, splits.dev, splits.train)
    refuse_keys_of_dev(run)
    return None


def refuse_keys_of_dev(run: Run) -> None:
    if not run.record.get("is_reread"):  # such a run may have lost its dev set
        refuse_keys(run.config, ("train.patience", "train.score_train"), "a run that has no dev set")


def validate(run: Run, tagger: Tagger, dev: Sequence[Corpus], train: list[Document]) -> Validation:
    """Scores the dev sets, pooled, and tunes the tagger's output on them. `train.score_train` adds the training set."""
    tagger.calibration = Calibration()
    tagger.carried = {}
    evaluations = [run_tagger(tagger, corpus, run.world, with_loss=True) for corpus in dev]
    tagger.calibration = calibration_on(evaluations)
    evaluations = learn_to_carry(tagger, evaluations)
    report = strict_scores(pooled([evaluation.passages for evaluation in evaluations]))
    figures = dev_figures(evaluations, report)
    if run.config.train.score_train and train:
        figures["train_f1"] = f1_of(run_tagger(tagger, as_corpus(train), run.world).passages)
    return Validation(figures["dev_f1"], figures, report)


def learn_to_carry(tagger: Tagger, evaluations: list[Evaluation]) -> list[Evaluation]:
    """Turns on each rule of repeats.py that gains on gold dev sets, and returns their evaluations with those rules."""
    for rule in RULES if all(evaluation.corpus.labelled for evaluation in evaluations) else ():
        carried = [with_carried(evaluation, rule) for evaluation in evaluations]
        before = [entity for evaluation in evaluations for entity in evaluation.judged]
        after = [entity for evaluation in carried for entity in evaluation.judged]
        f1 = f1_of(pooled([evaluation.passages for evaluation in evaluations]))
        if precision := precision_if_it_gains(before, after, f1):
            tagger.carried[rule] = precision
            evaluations = carried
    return evaluations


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


def summarise(results: TaggingResults) -> str:
    """Returns the test sets' tables, and last the score that owes least to luck and to the choices made on it."""
    lines = [format_scores(report, confusion=False) for report in results["test"].values()]
    if dev := results["dev"]:
        entities = counted(dev["micro"]["gold"], "entity", "entities")
        lines.append(f"best dev F1 {f1_with_interval(dev)} on {entities}, at step {results['best_step']}")
    if trial := results.get("trial"):
        lines.append(f"trial F1 {f1_with_interval(trial)} halfway, on sentences kept back; the final tagger knows more")
    if pooled := results.get("out_of_fold"):
        lines += [format_scores(pooled, confusion=False), f"F1 over {pooled['folds']} folds {f1_with_interval(pooled)}"]
    if tests := [f"{f1_with_interval(report)} on {name}" for name, report in results["test"].items()]:
        lines.append(f"test F1 {', '.join(tests)}")
    return "\n".join(lines) or f"trained for {results['steps']:,} steps, with nothing held out to score"
