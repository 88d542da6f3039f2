"""Reads a config's sources into train, dev and test sets."""

import glob
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from ner.config.sections import Config, DataConfig, StageConfig
from ner.data.corpora import WELL_KNOWN, announce, read_corpus, unify_types, with_split
from ner.data.fingerprint import fingerprint
from ner.data.holdout import hold_out, mark_groups, share_of
from ner.data.source import Corpus, Source, option
from ner.messages import UserError, counted, note, silenced, warn
from ner.runs.folder import RunFolder
from ner.text.document import Document

HasSources = TypeVar("HasSources", DataConfig, StageConfig)
LISTED_ROWS = 10  # the most rows with unusable labels that an error lists


@dataclass
class Splits:
    train: list[Document]
    dev: list[Corpus]
    test: list[Corpus]
    read: list[Corpus]  # every source as it was read, the training sources first
    with_relations: bool = False  # whether relations are part of what is learnt
    unlabelled: list[Document] = field(default_factory=list)

    def fingerprints(self) -> dict[str, str]:
        sets = {"train": self.train, "dev": documents_of(self.dev), "test": documents_of(self.test)}
        if self.unlabelled:
            sets["unlabelled"] = self.unlabelled
        return {role: fingerprint(documents, self.with_relations) for role, documents in sets.items()}


def documents_of(corpora: Sequence[Corpus]) -> list[Document]:
    return [document for corpus in corpora for document in corpus.documents]


def load_splits(settings: DataConfig, needs_train: bool = True) -> Splits:
    """Reads the three sets, and holds out from train whatever the config asks for or lacks."""
    if not settings.train and (needs_train or settings.test_fraction):
        raise UserError("data.train is empty; name a file or a corpus to train on")
    splits = read_splits(settings)
    if splits.train and settings.test_fraction:
        splits.test.append(_hold_out(splits, "test", settings.test_fraction, settings.seed))
    if splits.train and not splits.dev and settings.dev_fraction and not settings.folds:
        splits.dev.append(_hold_out(splits, "dev", settings.dev_fraction, settings.seed))
    if splits.train and not settings.folds:  # folds score every sentence, and take the share of what each trains on
        splits.train = share_of(splits.train, settings.train_fraction, settings.seed)
        if not any(document.spans for document in splits.train):
            raise UserError("no entity is left to train on; raise data.train_fraction, or hold out less")
    if splits.dev and not any(corpus.type_counts() for corpus in splits.dev):
        warn("the dev set has no entities, so it cannot choose a checkpoint, and the last one will be kept")
    return splits


def _hold_out(splits: Splits, role: str, fraction: float, seed: int) -> Corpus:
    """Moves a share of the training documents into a new set."""
    splits.train, held = hold_out(splits.train, fraction, seed)
    sentences = counted(sum(len(document.sentences) for document in held), "sentence")
    note(f"{role}: held out {sentences} of the training data (data.seed {seed})")
    return Corpus(Source("held-out"), "held-out", f"the held-out {role} set", documents=held)


def read_splits(settings: DataConfig, known_types: Collection[str] = ()) -> Splits:
    """Reads the three sets as they are. Where dev or test is not given, a training source with splits supplies it."""
    train = read_sources(settings.train, "train", settings.language)

    def read_role(role: str, given: Sequence[Source] | None) -> list[Corpus]:
        if given is None:
            with_splits = [corpus.source for corpus in train if role in corpus.splits]
            whole = [source for source in with_splits if source.split in (None, "train")]
            given = [replace(source, split=None, sample=None, part=None) for source in whole]
        return read_sources(given, role, settings.language)

    dev = read_role("dev", settings.dev)
    test = read_role("test", settings.test)
    if train and not any(sentence.spans for document in documents_of(train) for sentence in document.sentences):
        raise UserError(f"{train[0].where} has no entities to learn from; see what was read with `ner inspect`")
    # The training data alone decides a type's spelling, so that the model does not depend on the test set.
    unify_types(train, known_types)
    unify_types([*dev, *test], {*known_types, *(name for corpus in train for name in corpus.type_counts())})
    for corpus in train:
        mark_groups(corpus)
    return Splits(documents_of(train), dev, test, read=[*train, *dev, *test])


def read_sources(
    sources: Sequence[Source], role: str, language: str | None = None, allow_ruined: bool = False
) -> list[Corpus]:
    """Reads labelled sources, says what they hold, and gives each a name of its own."""
    corpora = []
    for source in sources:
        corpus = read_corpus(replace(source, language=source.language or language), role)
        if not allow_ruined:
            refuse_ruined_rows(corpus)
        announce(corpus, role)
        corpora.append(corpus)
    name_counts = Counter(corpus.name for corpus in corpora)
    taken: list[str] = []
    for corpus in corpora:
        if name_counts[corpus.name] > 1 and not corpus.source.name:
            corpus.name = f"{Path(corpus.source.path).parent.name}-{corpus.name}".strip("-")
        corpus.name = distinct_name(corpus.name, taken)
        taken.append(corpus.name)
    return corpora


def distinct_name(wanted: str, taken: Collection[str]) -> str:
    """Returns a name for a data set and its file of predictions, numbered if `wanted` is taken."""
    stem = wanted.replace("/", "-").replace("\\", "-")
    name = stem
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def refuse_ruined_rows(corpus: Corpus) -> None:
    """Refuses ruined rows: those whose labels cannot be trusted, as when their offsets do not fit the text."""
    if ruined := [document for document in corpus.documents if document.ruined]:
        listed = "; ".join(f"{document.place()}: {document.ruined}" for document in ruined[:LISTED_ROWS])
        more = f"; and {len(ruined) - LISTED_ROWS} more" if len(ruined) > LISTED_ROWS else ""
        raise UserError(f"{listed}{more}. Mend these rows, or skip them with {option('skip_bad_rows', 'true')}")


def reload_splits(run: RunFolder, needs_test: bool, with_relations: bool = False) -> Splits | None:
    """Reads a run's data again, and warns if it has changed. Unless it `needs_test`, unreadable data gives None."""
    try:
        with silenced():
            splits = load_splits(run.config().data, needs_train=False)
    except UserError as error:
        if needs_test:
            raise UserError(f"{error} (that is the run's own data; or name other data with --data)") from error
        note(f"the training data of {run.path} cannot be read, so this goes on without it")
        return None
    splits.with_relations = with_relations
    fingerprints = splits.fingerprints()
    for role in ("train", "test") if needs_test else ("train",):
        if fingerprints[role] != run.record()["data"][role]:
            warn(f"the run's {role} data has changed since it was trained")
    return splits


def with_absolute_paths(config: Config) -> Config:
    """Makes the paths of data absolute, so that a stored config works from any folder."""
    unlabelled = tuple(map(_absolute_source, config.teacher.unlabelled))
    terms = config.teacher.terms and absolute_path(config.teacher.terms)
    teacher = replace(config.teacher, unlabelled=unlabelled, terms=terms)
    return replace(config, data=absolute_sources(config.data), teacher=teacher)


def absolute_sources(settings: HasSources) -> HasSources:
    return replace(
        settings,
        train=tuple(map(_absolute_source, settings.train)),
        dev=settings.dev and tuple(map(_absolute_source, settings.dev)),
        test=settings.test and tuple(map(_absolute_source, settings.test)),
    )


def _absolute_source(source: Source) -> Source:
    source = with_split(source)
    return source if source.path in (*WELL_KNOWN, "sample") else replace(source, path=absolute_path(source.path))


def absolute_path(name: str) -> str:
    """Makes a local path or pattern absolute. Any other name, such as one on the Hub, stays as it is."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() or glob.glob(str(path)) else name
