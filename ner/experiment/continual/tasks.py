"""A config's stages as tasks: found, read, and split once, with no text or group on both sides of any of them."""

import glob
import hashlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from ner.config.sections import Config, DataConfig, Stage
from ner.data.corpora import WELL_KNOWN, default_name, locate, with_split
from ner.data.document import Document, by_sentence
from ner.data.formats import folder_entries
from ner.data.holdout import hold_out_together, identities
from ner.data.source import Corpus, standard_split
from ner.experiment.continual.carry import Carry, task_set
from ner.experiment.folder import RunFolder
from ner.experiment.splits import Splits, own_splits, read_splits
from ner.messages import UserError, counted, note, warn
from ner.tasks.tagging.examples import types_in

TEST_FRACTION = 0.2  # the matrix needs a test set for every stage
UNION = "union"


@dataclass
class Task:
    name: str
    fingerprint: str  # of its training data before anything was held out
    train: list[Document]  # each knows which types it is annotated for
    dev: Corpus
    test: Corpus
    read: list[Corpus]


def expand_stages(stages: tuple[Stage, ...]) -> list[Stage]:
    """A pattern stands for a stage for each match. So does a folder for its entries, if it is the only stage."""
    expanded = []
    for stage in stages:
        paths = _parts(stage, alone=len(stages) == 1) if len(stage.train) == 1 else []
        if paths and (stage.name or stage.dev or stage.test) and len(paths) > 1:
            raise UserError(f"{stage.train[0].path} is {len(paths)} stages; list them to give each a name, dev or test")
        expanded += [replace(stage, train=(replace(stage.train[0], path=str(path)),)) for path in paths] or [stage]
    return expanded


def _parts(stage: Stage, alone: bool) -> list[Path]:
    source = with_split(stage.train[0])
    pattern = os.path.expanduser(source.path)
    if re.search(r"[*?[]", pattern) and not Path(pattern).exists():
        found = glob.glob(pattern) or glob.glob(os.path.join(os.environ.get("NER_DATA", ""), pattern))
        if not found:
            raise UserError(f"{source.path}: no file or folder matches this pattern")
        paths = list(map(Path, found))
    else:
        folder = locate(source) if alone and source.path not in WELL_KNOWN else None
        paths = folder_entries(folder) if folder and folder.is_dir() else []
        splits = {standard_split(path.name) for path in paths}
        if splits >= {"train", "test"} or splits >= {"train", "dev"} or any(path.suffix == ".ann" for path in paths):
            return []  # one corpus, in splits or in brat's pairs of files
    return sorted(paths, key=_natural)


def _natural(path: Path) -> list[int | str]:
    """data2 comes before data10."""
    return [int(part) if at % 2 else part.casefold() for at, part in enumerate(re.split(r"(\d+)", str(path)))]


def load_tasks(config: Config, earlier: Carry) -> list[Task]:
    """Those that `earlier` has not learnt yet."""
    data = config.data
    names = [name for stage in earlier.stages for name in stage["tasks"]]
    new: list[tuple[str, str, Splits]] = []
    for stage in expand_stages(config.continual.stages) or [Stage(data.train, data.dev, data.test)]:
        if not stage.train:
            raise UserError("a stage has no training data; name a file or a corpus")
        splits = read_splits(replace(data, train=stage.train, dev=stage.dev, test=stage.test))
        fingerprint = splits.fingerprints()["train"]
        name = stage.name or stage.train[0].name or default_name(stage.train[0])
        if fingerprint in earlier.learnt:
            note(f"{name} was learnt by {config.continual.after} already, so it is passed over")
            continue
        mark_annotated(splits, len(stage.train))
        names.append(distinct_name(name, names))
        new.append((names[-1], fingerprint, splits))
    if not new:
        raise UserError(f"{config.continual.after} has learnt every one of these stages; name some new data")
    _hold_out([(name, splits) for name, _, splits in new], data, earlier)
    return [as_task(*each) for each in new]


def task_of_run(run: RunFolder) -> Task | None:
    """The data of an ordinary run, split as it was then, if it can still be read."""
    settings, splits = run.config().data, own_splits(run, needed=False)
    if not splits or splits.fingerprints()["train"] != run.record()["data"]["train"] or not types_in(splits.train):
        return None
    mark_annotated(splits, 0)
    whole = [document for corpus in splits.read[: len(settings.train)] for document in corpus.documents]
    if not splits.test:
        note(f"{run.path} has no test set, so what is forgotten of it is measured on its dev set")
        splits.test = splits.dev
    return as_task(distinct_name(splits.read[0].name, []), Splits(whole, [], [], []).fingerprints()["train"], splits)


def distinct_name(wanted: str, taken: list[str]) -> str:
    """It also names a file."""
    name = base = re.sub(r"[/\\]", "-", wanted)
    for number in range(2, len(taken) + 4):
        name = f"{base}-{number}" if name in (*taken, UNION) else name
    return name


def mark_annotated(splits: Splits, sources: int) -> None:
    """A source annotates the `types` that it names, or else all that occur in its stage."""
    found = frozenset(types_in(splits.train))
    for document in splits.train:
        document.annotated = found
    for corpus in splits.read[:sources]:
        for document in corpus.documents if corpus.source.types else ():
            document.annotated = frozenset(corpus.source.types)


def _hold_out(stages: list[tuple[str, Splits]], data: DataConfig, earlier: Carry) -> None:
    """What an earlier run scores on is on that side again. The rest of each share is drawn for all stages together."""
    tied = [_take_held(splits, name, earlier.held) for name, splits in stages]
    for role, fraction in (("test", data.test_fraction or TEST_FRACTION), ("dev", data.dev_fraction)):
        fractions = []
        for (_, splits), own in zip(stages, tied, strict=True):
            missing = fraction - (1 - fraction) * _size(own[role]) / _size(splits.train)
            fractions.append(0.0 if getattr(splits, role) else max(missing, 0.0))
        sides = hold_out_together([splits.train for _, splits in stages], fractions, data.seed, set(earlier.trained))
        for (name, splits), (kept, drawn), own in zip(stages, sides, tied, strict=True):
            held = own[role] + drawn
            if getattr(splits, role):
                if held:
                    repeats = counted(_size(held), "training sentence")
                    warn(f"{name}: left out {repeats} that an earlier stage has in {role}")
                continue
            if not held:
                raise UserError(f"{name}: every text or group is tied to training data; give this stage its own {role}")
            share = f"{_size(held):,} of {_size(held + kept):,} sentences"
            note(f"{name}: held out {share} for {role} (data.seed {data.seed})")
            splits.train = kept
            setattr(splits, role, [task_set(name, held, set())])


def _take_held(splits: Splits, name: str, held: dict[str, str]) -> dict[str, list[Document]]:
    """Remove the training documents, or else their sentences, that share a text or group with held-out ones."""

    def side(document: Document) -> str:
        return next((held[key] for key in identities(document) if key in held), "train") if held else "train"

    sides: dict[str, list[Document]] = {"train": [], "dev": [], "test": []}
    for document in splits.train:
        parts = by_sentence(document) if held and side(document) == "train" else []
        for part in parts if any(side(each) != "train" for each in parts) else [document]:
            sides[side(part)].append(part)
    splits.train = sides.pop("train")
    if not types_in(splits.train):
        raise UserError(f"{name} has nothing to learn from that an earlier stage does not hold out; name other data")
    return sides


def _size(documents: list[Document]) -> int:
    return sum(len(document.sentences) for document in documents)


def as_task(name: str, fingerprint: str, splits: Splits) -> Task:
    """A task is scored on the types that it annotates, and on any more that its dev or test set holds."""
    annotated = annotated_types(splits.train)
    sets = []
    for corpora in (splits.dev, splits.test):
        types = {label for each in corpora for label in (*filter(each.source.renamed, annotated), *each.type_counts())}
        sets.append(task_set(name, [document for each in corpora for document in each.documents], types))
    return Task(name, fingerprint, splits.train, sets[0], sets[1], splits.read)


def annotated_types(documents: list[Document]) -> set[str]:
    return {name for annotated in {document.annotated for document in documents} for name in annotated or ()}


def fingerprint_tasks(tasks: list[Task], earlier: Carry) -> dict[str, str]:
    """Where the stages part, and what each annotates, is part of the data."""
    prints = [Splits(task.train, [task.dev], [task.test], []).fingerprints() for task in tasks]
    shape = [earlier.learnt, [(task.name, sorted(annotated_types(task.train))) for task in tasks]]
    return {
        role: hashlib.sha256(ascii([shape, [each[role] for each in prints]]).encode()).hexdigest() for role in prints[0]
    }
