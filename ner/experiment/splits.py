"""A config's sources to train, dev and test sets."""

import glob
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from ner.config.sections import DataConfig, Stage
from ner.data.corpora import WELL_KNOWN, announce, read_corpus, with_split
from ner.data.document import Document
from ner.data.holdout import hold_out, mark_groups
from ner.data.source import Corpus, Source, option
from ner.experiment.folder import RunFolder
from ner.messages import UserError, counted, note, silenced, warn

Sources = TypeVar("Sources", DataConfig, Stage)


@dataclass
class Splits:
    train: list[Document]
    dev: list[Corpus]
    test: list[Corpus]
    read: list[Corpus]  # every source as it was read
    with_relations: bool = False  # whether they are part of what is learnt
    unlabelled: list[Document] = field(default_factory=list)  # for a teacher

    def fingerprints(self) -> dict[str, str]:
        """Of the content, so that moving a file or changing its line ends is no change."""
        sets = {"train": self.train} | {"dev": [document for each in self.dev for document in each.documents]}
        sets["test"] = [document for each in self.test for document in each.documents]
        sets |= {"unlabelled": self.unlabelled} if self.unlabelled else {}
        prints = {role: hashlib.sha256() for role in sets}
        for role, documents in sets.items():
            for document in documents:
                content = [(each.words, list(map(tuple, each.spans))) for each in document.sentences]
                prints[role].update(ascii((content, list(map(tuple, document.entities)))).encode())
                if self.with_relations:
                    links = [each.relations for each in document.sentences] + [document.relations]
                    prints[role].update(json.dumps(links).encode())
        return {role: digest.hexdigest() for role, digest in prints.items()}


def anchored(settings: Sources) -> Sources:
    """With absolute paths, so that a stored config works from any folder."""
    train, dev, test = (
        sources and tuple(map(anchor, sources)) for sources in (settings.train, settings.dev, settings.test)
    )
    return replace(settings, train=train or (), dev=dev, test=test)


def anchor(source: Source) -> Source:
    source = with_split(source)
    return source if source.path in (*WELL_KNOWN, "sample") else replace(source, path=absolute(source.path))


def absolute(name: str) -> str:
    """A name that is no local path, such as one on the Hub, stays as it is."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() or glob.glob(str(path)) else name


def read_sources(
    sources: Sequence[Source], role: str, language: str | None = None, strict: bool = True
) -> list[Corpus]:
    """Each gets a name of its own. With `strict`, a ruined row is an error."""
    corpora = [read_corpus(replace(source, language=source.language or language), role) for source in sources]
    for corpus in corpora:
        if strict and (ruined := [document for document in corpus.documents if document.ruined]):
            listed = "; ".join(f"{document.place()}: {document.ruined}" for document in ruined[:10])
            more = f"; and {len(ruined) - 10} more" if len(ruined) > 10 else ""
            raise UserError(f"{listed}{more}. Mend these rows, or skip them with {option('skip_bad_rows', 'true')}")
        announce(corpus, role)
    shared = Counter(corpus.name for corpus in corpora)
    taken: Counter[str] = Counter()
    for corpus in corpora:
        if shared[corpus.name] > 1 and not corpus.source.name:
            corpus.name = f"{Path(corpus.source.path).parent.name}-{corpus.name}".strip("-")
        corpus.name = corpus.name.replace("/", "-").replace("\\", "-")
        taken[corpus.name] += 1
        corpus.name += f"-{taken[corpus.name]}" if taken[corpus.name] > 1 else ""
    return corpora


def read_splits(settings: DataConfig) -> Splits:
    """Nothing is held out. Where dev or test is not given, a training source with splits of its own supplies it."""
    train = read_sources(settings.train, "train", settings.language)
    found = {}
    for role, given in (("dev", settings.dev), ("test", settings.test)):
        own = [each.source for each in train if role in each.splits and each.source.split in (None, "train")]
        sources = [replace(source, split=None, sample=None, part=None) for source in own] if given is None else given
        found[role] = read_sources(sources, role, settings.language)
    splits = Splits([document for each in train for document in each.documents], found["dev"], found["test"], [])
    splits.read = [*train, *splits.dev, *splits.test]
    if train and not any(sentence.spans for document in splits.train for sentence in document.sentences):
        raise UserError(f"{train[0].where} has no entities to learn from; see what was read with `ner inspect`")
    for corpus in train:
        mark_groups(corpus)
    return splits


def load_splits(settings: DataConfig, taught: bool = False) -> Splits:
    """A run that is `taught` can do without training data."""
    if not settings.train and (not taught or settings.test_fraction):
        raise UserError("data.train is empty; name a file or a corpus to train on")
    splits = read_splits(settings)
    for role, sets, fraction in (
        ("test", splits.test, settings.test_fraction),
        ("dev", splits.dev, 0 if splits.dev else settings.dev_fraction),
    ):
        if fraction and splits.train:
            splits.train, held = hold_out(splits.train, fraction, settings.seed)
            sets.append(Corpus(Source("held-out"), "held-out", f"the held-out {role} set", documents=held))
            count = sum(len(document.sentences) for document in held)
            note(f"{role}: held out {counted(count, 'sentence')} of the training data (data.seed {settings.seed})")
    if splits.dev and not any(corpus.type_counts() for corpus in splits.dev):
        warn("the dev set has no entities, so it cannot choose a checkpoint, and the last one will be kept")
    return splits


def own_splits(run: RunFolder, needed: bool) -> Splits | None:
    """A run's data, read again. If that fails and it is not `needed`, None."""
    settings = run.config().data
    try:
        with silenced():
            splits = load_splits(settings, taught=bool(run.config().teacher.ckpt))
    except UserError as error:
        if needed:
            raise UserError(f"{error} (that is the run's own data; or name other data with --data)") from error
        note(f"the training data of {run.path} cannot be read, so this goes on without it")
        return None
    splits.with_relations = run.config().task == "relations"
    now = splits.fingerprints()
    for role, was in run.record()["data"].items():
        if was != now.get(role, was) and (role == "train" or (role == "test" and needed)):
            warn(f"the run's {role} data has changed since it was trained")
    return splits
