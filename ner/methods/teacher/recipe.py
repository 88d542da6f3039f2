"""The recipe with a teacher: a student learns its probabilities on unlabelled text, beside any gold sentences."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ner import migrations, schema
from ner.config.loading import refuse_keys
from ner.config.sections import Config, TeacherConfig
from ner.data.corpora import read_corpus, warn_of_oddities
from ner.data.holdout import hold_out
from ner.data.source import Corpus, Source
from ner.messages import UserError, counted, note, suggest, warn
from ner.methods.teacher.student import Student, check_can_be_taught
from ner.runs.folder import Results
from ner.runs.run import Run
from ner.runs.splits import HELD_OUT, Splits, count_sentences, documents_of, load_splits
from ner.runs.task import LoadOptions, Recipe
from ner.tagging import train as plain
from ner.tagging.checkpoint import load_tagger, save_tagger
from ner.tagging.predictor import WordRules
from ner.tagging.tagger import Tagger
from ner.tensorfile import TensorFile, write_tensors
from ner.text.compounds import keeps_compounds
from ner.text.document import Document, in_buffers, sentence_key
from ner.text.span_limits import SpanLimits
from ner.text.tags import split_tag, usual_spellings

FORMAT = 2  # of the teacher's output in last/teacher/


def check_config(config: Config) -> Config:
    config = check_either_teacher(config)
    refuse_keys(config, ("augment.mentions", "augment.case", "augment.lone", "teacher.coverage"), "teacher.ckpt")
    check_can_be_taught(config.tagging.head, "use softmax or spans")
    return config


def check_either_teacher(config: Config) -> Config:
    """Checks what holds for a tagger and a term list alike. With a teacher, there need be no gold to train on."""
    settings = config.teacher
    if bool(settings.ckpt) == bool(settings.terms) or not settings.unlabelled:
        raise UserError("teacher needs both teacher.unlabelled and one of teacher.ckpt and teacher.terms")
    refuse_keys(config, ("data.folds",), "teacher.ckpt" if settings.ckpt else "teacher.terms")
    if not config.data.names_train:
        config = replace(config, data=replace(config.data, train=()))
    return plain.check_config(config)


def load_with_unlabelled(config: Config) -> Splits:
    splits = load_splits(config.data, needs_train=False)
    held_out = documents_of([*splits.dev, *splits.test])
    held_keys = {sentence_key(sentence.words) for document in held_out for sentence in document.sentences}
    for source in config.teacher.unlabelled:
        source = replace(source, language=source.language or config.data.language)
        corpus = read_corpus(source, "train", labelled=False)
        splits.read.append(corpus)
        splits.unlabelled += _unlabelled_text(corpus, held_keys)
    return splits


def load_data(config: Config) -> Splits:
    splits = load_with_unlabelled(config)
    if not splits.dev and config.data.dev_fraction:
        splits.unlabelled, held = hold_out(splits.unlabelled, config.data.dev_fraction, config.data.seed)
        splits.dev = [Corpus(HELD_OUT, "teacher", "the teacher's labels", labelled=False, documents=held)]
        note("dev: there is no gold, so dev F1 measures agreement with the teacher on held-out text")
    return splits


def train(run: Run, splits: Splits) -> Results:
    settings = run.config.teacher
    gold_types = frozenset(plain.types_in(splits.train))
    teacher = Teacher(run, gold_types)
    tagger = plain.new_tagger(run, splits, gold_types | teacher.types)
    if not splits.train:
        is_raw_text = any(document.text is not None for document in splits.unlabelled)
        joins_compounds = teacher.word_rules.joins_compounds if is_raw_text else keeps_compounds(splits.unlabelled)
        tagger.word_rules = replace(tagger.word_rules, joins_compounds=joins_compounds)

    tagger.word_rules = tagger.word_rules.with_units(teacher.word_rules.units)
    tagger.prepare_head(splits.train)  # again, since widths count the smaller units
    tagger.model.head.widen_limits(teacher.limits)
    student = Student(tagger.model, teacher.labels, settings.temperature, weight=1.0)

    run.claim("last/teacher/[0-9]*.safetensors", derived=True)
    run.begin(run.config)  # from here on the teacher's output is kept, so even this pass resumes
    unlabelled = list(map(tagger.word_rules.apply, splits.unlabelled))
    soft_targets = teacher.teach(tagger, student, unlabelled, splits.dev)
    # A type that only the teacher knows may lie unmarked in the gold.
    gold = [replace(document, annotated=gold_types) for document in splits.train]

    examples = student.taught(tagger.examples(gold)) + student.taught(tagger.examples(unlabelled), soft_targets)
    progress = run.fit(
        student,
        run.batches(examples, student.collate),
        tagger.hidden_size,
        validate=plain.validator(run, tagger, splits),
        save=partial(save_tagger, tagger),
    )
    return run.finish(progress, plain.final_scores(run, splits, progress))


def _unlabelled_text(corpus: Corpus, held_keys: Collection[str]) -> list[Document]:
    """Returns a corpus without its labels, and without any sentence that a dev or test set holds."""
    warn_of_oddities(corpus, as_gold=False)
    documents = []
    total = 0
    for document in corpus.documents:
        bare = [replace(sentence, spans=[], relations=[]) for sentence in document.sentences if sentence.words]
        total += len(bare)
        if unseen := [sentence for sentence in bare if sentence_key(sentence.words) not in held_keys]:
            documents.append(replace(document.with_sentences(unseen), annotated=frozenset()))
    kept = count_sentences(documents)
    left_out = f"; left out {total - kept:,} that dev or test holds too" if total > kept else ""
    note(f"unlabelled: {corpus.where}: {counted(kept, 'sentence')} ({corpus.how.get('format', 'datasets')}){left_out}")
    if not kept:
        raise UserError(f"{corpus.where} has no text for the teacher that is not also in dev or test")
    return documents


class Teacher:
    """The tagger that teaches a run, or several as one. They load only if the run has not kept all that it needs."""

    def __init__(self, run: Run, gold_types: Collection[str]) -> None:
        self.run = run
        self.settings = run.config.teacher
        self.loaded: list[Tagger] = []
        described = run.remember("teacher", self._describe)
        self.word_rules = schema.build(WordRules, described["word_rules"])
        self.limits = schema.build(SpanLimits, described["limits"])

        tags = [split_tag(label) for label in described["labels"]]
        new_names = self._new_names({name for _, name in tags if name}, gold_types)
        self.labels = [f"{role}-{new_names[name]}" if name in new_names else "O" for role, name in tags]
        self.types = set(new_names.values())

    def _describe(self) -> dict[str, Any]:
        first, *others = self.taggers()
        word_rules, limits = first.word_rules, first.limits
        for name, other in zip(self.settings.ckpt[1:], others, strict=True):
            if unshared := sorted(set(first.labels) ^ set(other.labels)):
                raise UserError(
                    f"teacher.ckpt: several teachers need the same labels, but only one of {self.settings.ckpt[0]} "
                    f"and {name} has {unshared[0]!r}"
                )
            word_rules = word_rules.with_units(other.word_rules.units)
            limits = limits.joined(other.limits)
        return {"labels": first.labels, "word_rules": asdict(word_rules), "limits": asdict(limits)}

    def _new_names(self, own_types: set[str], gold_types: Collection[str]) -> dict[str, str]:
        """Returns the student's name for each of the teacher's types that is taught."""
        if unknown := sorted(set(self.settings.rename or ()) - own_types):
            hint = suggest(unknown[0], sorted(own_types))
            raise UserError(f"teacher.rename: the teacher has no type {unknown[0]!r}; {hint}")
        options = Source("", rename=self.settings.rename)
        renamed = {name: new for name in sorted(own_types) if (new := options.renamed(name))}
        if not renamed:
            raise UserError("teacher.rename leaves the teacher no type to teach")
        spellings = usual_spellings(Counter(renamed.values()), gold_types)
        for name, usual in spellings.items():
            if name != usual:
                warn(f"the teacher's type {name!r} is read as {usual!r}")
        return {name: spellings[new] for name, new in renamed.items()}

    def taggers(self) -> list[Tagger]:
        if not self.loaded:
            options = LoadOptions.on(self.run.hardware, labels=self.settings.labels)
            files = [self.run.open_checkpoint(name, "the teacher") for name in self.settings.ckpt]
            self.loaded = [load_tagger(checkpoint, options) for checkpoint in files]
        return self.loaded

    def teach(self, tagger: Tagger, student: Student, unlabelled: list[Document], dev: list[Corpus]) -> list[Any]:
        """Returns the soft targets of each unlabelled sentence. A dev set without gold gets the teacher's labels."""
        dev_without_gold = [corpus for corpus in dev if not corpus.labelled]
        held = list(map(tagger.word_rules.apply, documents_of(dev_without_gold)))
        answers = self._answers(student, [*unlabelled, *held])
        lengths = [len(sentence.words) for document in unlabelled for sentence in document.sentences]
        confidence = self.settings.confidence
        soft_targets = student.teaching.soft_targets(answers[: len(lengths)], lengths, student.temperature, confidence)
        if held:
            sentences = [sentence for document in held for sentence in document.sentences]
            labelled = map(tagger.with_entities, sentences, map(student.teaching.entities, answers[len(lengths) :]))
            documents = tagger.with_predictions(held, labelled)
            dev_without_gold[0].documents = [replace(document, annotated=None) for document in documents]

        taught = sum(map(student.teaching.count_taught, soft_targets))
        note(f"teacher: {taught:,} of {sum(lengths):,} words are taught, at a confidence of {confidence:g} or more")
        if not taught:
            raise UserError("the teacher is that sure of no word; lower teacher.confidence")
        return soft_targets

    def _answers(self, student: Student, documents: Sequence[Document]) -> list[np.ndarray]:
        """Returns what the student asks of each sentence. Each buffer is worked out once, into a file of its own."""
        world = self.run.world
        buffers = list(in_buffers(documents))
        paths = [self.run.folder.last / "teacher" / f"{number}.safetensors" for number in range(len(buffers))]
        for number in range(world.rank, len(buffers), world.size):
            if not paths[number].exists():
                note(f"teacher: part {number + 1} of {len(buffers)}")
                answers = student.teaching.ask(self.taggers(), buffers[number])
                rows = torch.from_numpy(np.concatenate(answers))
                counts = torch.tensor([len(answer) for answer in answers])
                write_tensors(paths[number], {"rows": rows, "counts": counts}, {"format": str(FORMAT)})
        world.barrier()
        self.loaded = []  # their memory is better spent on the student

        answers = []
        for path, buffer in zip(paths, buffers, strict=True):
            stored = TensorFile(path, "delete it, and --resume makes it again").read_all()
            all_rows, lengths = migrations.teacher_output(stored, buffer)
            answers += [rows.numpy() for rows in all_rows.split(lengths)]
        return answers


RECIPE = Recipe(
    applies=lambda config: config.teacher != TeacherConfig(),
    check_config=check_config,
    load_data=load_data,
    train=train,
    summarise=plain.summarise,
)
