"""Finds, reads and splits the data of each stage, with no text or group on both sides of any of them."""

import glob
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ner import migrations
from ner.config.sections import Config, DataConfig, StageConfig
from ner.data.corpora import WELL_KNOWN, default_name, locate, with_split
from ner.data.fingerprint import digest_of, fingerprint
from ner.data.holdout import hold_out_together, identities, was_trained_on, without_texts
from ner.data.paths import folder_entries
from ner.data.source import Corpus, standard_split
from ner.messages import UserError, counted, note, warn
from ner.methods.continual.scores import UNION
from ner.methods.continual.state import ContinualState, scored_on
from ner.runs.folder import RunFolder
from ner.runs.splits import (
    Splits,
    count_sentences,
    distinct_name,
    documents_of,
    has_same_files,
    is_drawn,
    is_same_data,
    read_again,
    read_splits,
)
from ner.tagging.train import types_in
from ner.text.document import Document, by_sentence
from ner.version import VERSION

TEST_FRACTION = 0.2  # the matrix needs a test set for every stage


@dataclass
class StageData:
    name: str
    fingerprint: str  # of its training data before anything was held out
    train: list[Document]  # each knows which types it is annotated for
    dev: Corpus
    test: Corpus
    read: list[Corpus]


def load_stages(config: Config, earlier: ContinualState, known_types: Collection[str] = ()) -> list[StageData]:
    """Returns the data of the config's stages, without those that `earlier` has learnt already."""
    data = config.data
    taken = [UNION, *(name for stage in earlier.stages for name in stage["tasks"])]
    known_types = set(known_types)
    new: dict[str, Splits] = {}
    fingerprints = {}
    for stage in expand_stages(config.continual.stages) or [StageConfig(data.train, data.dev, data.test)]:
        if not stage.train:
            raise UserError("a stage has no training data; name a file or a corpus")
        sources = replace(data, train=stage.train, dev=stage.dev, test=stage.test)
        splits = read_splits(sources, known_types)
        name = stage.name or stage.train[0].name or default_name(stage.train[0])
        recognise(splits.train, earlier)
        if (digest := fingerprint(splits.train)) in earlier.learnt or _was_read_otherwise(name, splits.train, earlier):
            note(f"{name} was learnt by {config.continual.after} already, so it is passed over")
            continue
        _mark_annotated(splits.train, splits.read[: len(stage.train)])
        known_types |= types_in(splits.train)
        name = distinct_name(name, [*taken, *new])
        new[name] = splits
        fingerprints[name] = digest
    if not new:
        raise UserError(f"{config.continual.after} has learnt every one of these stages; name some new data")
    _hold_out(new, data, earlier)
    return [_stage_data(name, fingerprints[name], splits) for name, splits in new.items()]


def recognise(documents: list[Document], state: ContinualState) -> None:
    """Adds to the state today's identities of the documents that it knows under an earlier kind."""
    trained = set(state.trained)
    for document, key in migrations.spaced_keys(documents) if state.spaced_keys else ():
        if digest_of(key) in trained:
            state.trained.append(identities(document)[0])
        elif digest_of(key) in state.held:
            state.held[identities(document)[0]] = state.held[digest_of(key)]


def _was_read_otherwise(name: str, documents: list[Document], earlier: ContinualState) -> bool:
    """Tells whether another release, whose reading gave another fingerprint, learnt this very stage."""
    stages = zip(earlier.stages, earlier.releases, strict=False)
    if not any(name in stage["tasks"] and release != VERSION for stage, release in stages):
        return False
    has_same_types = any(test.name == name and types_in(documents) <= set(test.source.types) for test in earlier.tests)
    known = {*earlier.trained, *earlier.held}
    return has_same_types and 2 * sum(was_trained_on(document, known) for document in documents) > len(documents)


def apart_from(state: ContinualState, data: StageData) -> StageData:
    """Returns a stage's data without what was drawn for the wrong side, given the stages that `state` has learnt."""
    recognise([*data.train, *data.dev.documents, *data.test.documents], state)
    trained = set(state.trained)

    def unseen(corpus: Corpus) -> Corpus:
        documents = [document for document in corpus.documents if not was_trained_on(document, trained)]
        return replace(corpus, documents=documents) if is_drawn(corpus) else corpus

    scored = documents_of([*state.devs, *state.tests])
    train = without_texts(data.train, scored) if any(map(is_drawn, (data.dev, data.test))) else data.train
    return replace(data, train=train, dev=unseen(data.dev), test=unseen(data.test))


def stage_of_run(run: RunFolder) -> StageData | None:
    """Returns the data of an ordinary run, split as it was then, if it can still be read."""
    if not (splits := read_again(run)) or not types_in(splits.train):
        return None
    if splits.fingerprints().items() - run.record()["data"].items():
        if not (is_same_data(run, "train", splits.train) or has_same_files(run, splits.read)):
            return None
        splits = splits.reconciled(run)
    _mark_annotated(splits.train, [])
    if not splits.test:
        note(f"{run.path} has no test set, so what is forgotten of it is measured on its dev set")
        splits.test = splits.dev
    before_holding_out = documents_of(splits.read[: len(run.config().data.train)])
    return _stage_data(distinct_name(splits.read[0].name, [UNION]), fingerprint(before_holding_out), splits)


def annotated_types(documents: list[Document]) -> set[str]:
    return {name for annotated in {document.annotated for document in documents} for name in annotated or ()}


def expand_stages(stages: tuple[StageConfig, ...]) -> list[StageConfig]:
    """Gives a pattern a stage for each match. So it does for a folder's entries, if the folder is the only stage."""
    expanded = []
    for stage in stages:
        paths = _paths_of(stage, is_only_stage=len(stages) == 1) if len(stage.train) == 1 else []
        if len(paths) > 1 and (stage.name or stage.dev or stage.test):
            raise UserError(f"{stage.train[0].path} is {len(paths)} stages; list them to give each a name, dev or test")
        expanded += [replace(stage, train=(replace(stage.train[0], path=str(path)),)) for path in paths] or [stage]
    return expanded


def _paths_of(stage: StageConfig, is_only_stage: bool) -> list[Path]:
    """Returns the paths that a stage stands for, or none if it stands only for itself."""
    source = with_split(stage.train[0])
    pattern = os.path.expanduser(source.path)
    if re.search(r"[*?[]", pattern) and not Path(pattern).exists():
        matches = glob.glob(pattern) or glob.glob(os.path.join(os.environ.get("NER_DATA", ""), pattern))
        if not matches:
            raise UserError(f"{source.path}: no file or folder matches this pattern")
        return sorted(map(Path, matches), key=_natural_order)
    folder = locate(source) if is_only_stage and source.path not in WELL_KNOWN else None
    entries = folder_entries(folder) if folder and folder.is_dir() else []
    splits = {standard_split(path.name) for path in entries}
    is_in_splits = "train" in splits and not splits.isdisjoint({"dev", "test"})
    is_brat = any(path.suffix == ".ann" for path in entries)
    return [] if is_in_splits or is_brat else sorted(entries, key=_natural_order)


def _natural_order(path: Path) -> list[int | str]:
    """Returns a key that sorts data2 before data10."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(parts)]


def _mark_annotated(train: list[Document], corpora: Sequence[Corpus]) -> None:
    """Records which types each document is labelled for: its source's `types`, or else all that occur in its stage."""
    found = frozenset(types_in(train))
    for document in train:
        document.annotated = found
    for corpus in corpora:
        if corpus.source.types:
            for document in corpus.documents:
                document.annotated = frozenset(corpus.source.types)


def _hold_out(stages: dict[str, Splits], data: DataConfig, earlier: ContinualState) -> None:
    """Gives each stage the dev and test sets that it lacks.

    What an earlier run scores on is on that side again. The rest of each share is drawn for all stages together.
    """
    tied = {name: _take_held(splits, name, earlier.held) for name, splits in stages.items()}
    for role, fraction in (("test", data.test_fraction or TEST_FRACTION), ("dev", data.dev_fraction)):
        fractions = []
        for name, splits in stages.items():
            missing = fraction - (1 - fraction) * count_sentences(tied[name][role]) / count_sentences(splits.train)
            fractions.append(0.0 if getattr(splits, role) else max(missing, 0.0))
        trains = [splits.train for splits in stages.values()]
        sides = hold_out_together(trains, fractions, data.seed, set(earlier.trained))

        for (name, splits), (kept, drawn) in zip(stages.items(), sides, strict=True):
            held = tied[name][role] + drawn
            if getattr(splits, role):
                if held:
                    repeats = counted(count_sentences(held), "training sentence")
                    warn(f"{name}: left out {repeats} that an earlier stage has in {role}")
                continue
            if not held:
                raise UserError(f"{name}: every text or group is tied to training data; give this stage its own {role}")
            share = f"{count_sentences(held):,} of {count_sentences(held + kept):,} sentences"
            note(f"{name}: held out {share} for {role} (data.seed {data.seed})")
            splits.train = kept
            setattr(splits, role, [scored_on(set(), name, held, is_drawn=True)])


def _take_held(splits: Splits, name: str, held: dict[str, str]) -> dict[str, list[Document]]:
    """Removes the training documents, or else their sentences, that share a text or group with held-out ones."""

    def side_of(document: Document) -> str:
        return next((held[key] for key in identities(document) if key in held), "train") if held else "train"

    sides: dict[str, list[Document]] = {"train": [], "dev": [], "test": []}
    for document in splits.train:
        parts = [document]
        if held and side_of(document) == "train":
            sentences = by_sentence(document)
            if any(side_of(sentence) != "train" for sentence in sentences):
                parts = sentences
        for part in parts:
            sides[side_of(part)].append(part)
    splits.train = sides.pop("train")
    if not types_in(splits.train):
        raise UserError(f"{name} has nothing to learn from that an earlier stage does not hold out; name other data")
    return sides


def _stage_data(name: str, digest: str, splits: Splits) -> StageData:
    annotated = annotated_types(splits.train)

    def pooled(corpora: list[Corpus]) -> Corpus:
        """A stage is scored on the types that it annotates, and on any more that its dev or test set holds."""
        types: set[str] = set()
        for corpus in corpora:
            types.update(filter(corpus.source.renamed, annotated), corpus.type_counts())
        return scored_on(types, name, documents_of(corpora), any(map(is_drawn, corpora)))

    return StageData(name, digest, splits.train, pooled(splits.dev), pooled(splits.test), splits.read)
