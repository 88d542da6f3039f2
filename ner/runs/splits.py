"""Reads a config's sources into train, dev and test sets, and finds those of an earlier run again."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ner import migrations
from ner.config.sections import Config, DataConfig
from ner.data.corpora import announce, read_corpus, unify_types
from ner.data.fingerprint import fingerprint
from ner.data.holdout import hold_out, mark_groups, share_of, without_texts
from ner.data.source import Corpus, Source, option
from ner.messages import UserError, counted, note, silenced, warn
from ner.runs.folder import RunFolder
from ner.runs.kept import KeptSets, read_kept
from ner.scoring.familiarity import TrainingText
from ner.text.document import Document

HELD_OUT = Source("held-out")  # the source of a set that was drawn from the training data
LISTED_ROWS = 10  # the most rows with unusable labels that an error lists


@dataclass
class Splits:
    train: list[Document]
    dev: list[Corpus]
    test: list[Corpus]
    read: list[Corpus]  # every source as it was read, the training sources first
    with_relations: bool = False  # whether relations are part of what is learnt
    unlabelled: list[Document] = field(default_factory=list)
    unused_keys: list[str] = field(default_factory=list)  # of the config, which would hold out and had no need to
    config: Config | None = None  # with the settings that were chosen to suit this data

    def fingerprints(self) -> dict[str, str]:
        sets = {"train": self.train, "dev": documents_of(self.dev), "test": documents_of(self.test)}
        if self.unlabelled:
            sets["unlabelled"] = self.unlabelled
        return {role: fingerprint(documents, self.with_relations) for role, documents in sets.items()}

    def to_keep(self) -> KeptSets:
        return KeptSets(self.dev, self.test, TrainingText.of(self.train))

    def reconciled(self, run: RunFolder) -> Self:
        """Returns these training documents with the run's own dev and test sets, and without the texts of those."""
        kept = kept_sets(run) if run.record()["sets"] else _recovered_sets(run, self)
        if not kept:
            raise UserError(f"{run.path} cannot go on without its {run.record()['sets']}; restore it")
        held = documents_of(list(filter(is_drawn, [*kept.dev, *kept.test])))
        drawn_anew = [corpus for corpus in (*self.dev, *self.test) if corpus.source == HELD_OUT]
        train, unlabelled = list(self.train), list(self.unlabelled)
        for corpus in drawn_anew if run.config().data.train_fraction == 1 else []:
            (train if corpus.labelled else unlabelled).extend(corpus.documents)
        train, unlabelled = without_texts(train, held), without_texts(unlabelled, held)
        return replace(self, train=train, unlabelled=unlabelled, dev=kept.dev, test=kept.test)


def is_drawn(corpus: Corpus) -> bool:
    """Tells whether a seed chose this set among training documents, so that another reading would choose others."""
    return corpus.source.path == HELD_OUT.path or bool(corpus.source.part)


def documents_of(corpora: Sequence[Corpus]) -> list[Document]:
    return [document for corpus in corpora for document in corpus.documents]


def count_sentences(documents: Sequence[Document]) -> int:
    return sum(len(document.sentences) for document in documents)


def load_splits(settings: DataConfig, needs_train: bool = True) -> Splits:
    return divide(read_splits(settings), settings, needs_train)


def divide(splits: Splits, settings: DataConfig, needs_train: bool = True) -> Splits:
    """Holds out from train whatever the config asks for or lacks."""
    if not settings.train and (needs_train or settings.test_fraction):
        raise UserError("data.train is empty; name a file or a corpus to train on")
    if splits.dev or settings.dev_fraction or settings.folds:
        splits.unused_keys.append("data.trial")
    if settings.dev_fraction and (splits.dev or settings.folds):
        splits.unused_keys.append("data.dev_fraction")
    holds_out_dev = settings.dev_fraction and not splits.dev
    if not (holds_out_dev or settings.trial or settings.test_fraction or settings.folds or settings.train_fraction < 1):
        splits.unused_keys.append("data.seed")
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
    sentences = counted(count_sentences(held), "sentence")
    note(f"{role}: held out {sentences} of the training data (data.seed {seed})")
    return Corpus(HELD_OUT, "held-out", f"the held-out {role} set", documents=held)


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
        for document in corpus.documents:
            document.noisy = corpus.source.noisy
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


def has_same_files(run: RunFolder, read: Sequence[Any]) -> bool:
    """Tells whether sources have the bytes that they had for the run, so that only the readers can have changed."""
    if not read or not all(source.hashes for source in read):  # data in memory or from the Hub has no digest
        return False
    hashes = {path: digest for source in read for path, digest in source.hashes.items()}
    if (digests := run.record()["source_digests"]) is None:
        return migrations.look_unedited(hashes, run.record_path)
    return set(hashes.values()) <= set(digests)


def kept_sets(run: RunFolder) -> KeptSets | None:
    """Returns the sets that a run is scored on, or None if it has kept none or the user has deleted them."""
    if name := run.record()["sets"]:
        return read_kept(run.path / name) if (run.path / name).exists() else None
    return _recovered_sets(run, read_again(run))


def read_again(run: RunFolder) -> Splits | None:
    """Reads a run's sources as they are now, or returns None if that is no longer possible."""
    try:
        with silenced():
            return load_splits(run.config().data, needs_train=False)
    except UserError:
        return None


def is_same_data(run: RunFolder, role: str, documents: list[Document]) -> bool:
    return run.record()["data"][role] in (fingerprint(documents), fingerprint(documents, with_relations=True))


def _recovered_sets(run: RunFolder, splits: Splits | None) -> KeptSets:
    """Finds the sets of a run that kept none. A drawn set counts only if it is provably the one that the run drew."""
    is_unedited = bool(splits and has_same_files(run, splits.read))
    splits = splits or Splits([], [], [], read=[])
    sets = {"dev": splits.dev, "test": splits.test}
    for role, corpora in sets.items():
        if is_same_data(run, role, documents_of(corpora)):
            continue
        sets[role] = [corpus for corpus in corpora if is_unedited and not is_drawn(corpus)]
        if run.results.exists() and role == "test":
            note(f"the test data of {run.path} no longer reads as it did, so the gold in its predictions is used")
            sets[role] = migrations.scored_sets(run.prediction_files(), run.config().data)
        elif not run.results.exists() and is_unedited and any(map(is_drawn, corpora)):
            warn(f"the held-out {role} set of {run.path} cannot be drawn again as it was, so it is not scored")
    if is_same_data(run, "train", splits.train):
        return KeptSets(sets["dev"], sets["test"], TrainingText.of(splits.train))
    if run.results.exists():
        note(f"the training data of {run.path} no longer reads as it did, so it is not known which names were seen")
    return KeptSets(sets["dev"], sets["test"])
