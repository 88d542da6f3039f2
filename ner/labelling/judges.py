"""Where an audit's opinions come from: a given tagger, or one that has seen the data too briefly to learn its slips."""

import tempfile
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from ner.config.loading import changed_sections, with_chosen
from ner.config.sections import Config, DataConfig, TrackingConfig
from ner.data.corpora import announce, read_corpus, unify_types
from ner.data.holdout import divisible, into_folds, mark_groups
from ner.data.source import Corpus, Source
from ner.labelling.audit import Opinion, audit, opinions
from ner.labelling.findings import Finding, Name
from ner.messages import UserError, counted, note, warn
from ner.runs.folder import RunFolder
from ner.runs.run import Run, execute
from ner.runs.splits import Splits, kept_sets, refuse_ruined_rows
from ner.tagging.defaults import FEWEST_SEEN, choose_encoder, measure
from ner.tagging.predictor import Predictor
from ner.tagging.train import fit_tagger, new_tagger, types_in
from ner.text.document import Document


def audit_with(tagger: Predictor, run: RunFolder | None, source: Source) -> tuple[list[Finding], list[Name]]:
    corpus = _read(source)
    unify_types([corpus], tagger.types)
    gold_types = set(corpus.type_counts())
    if not (types := sorted(gold_types & set(tagger.types))):
        raise UserError(f"the tagger has none of the types of {corpus.where}; use --rename, or leave out --ckpt")
    if unknown := sorted(gold_types - set(types)):
        warn(f"the tagger has no type {', '.join(unknown)}, so those entities are not audited")

    if run and (kept := kept_sets(run)) and kept.training:
        sentences = (sentence for document in corpus.documents for sentence in document.sentences)
        if seen := sum(kept.training.has_sentence(sentence.words) for sentence in sentences):
            warn(
                f"the tagger was trained on {counted(seen, 'sentence')} here, and will repeat their mistakes; "
                "leave out --ckpt to audit them"
            )
    return audit(list(chain(*opinions(tagger, corpus.documents, types))), types)


def audit_by_training(config: Config, source: Source) -> tuple[list[Finding], list[Name]]:
    """Trains one tagger briefly on all of the data, or with `data.folds` one for each fold on the others."""
    if config.task != "tagging" or not changed_sections(config) <= {"tagging", "augment"}:
        raise UserError("an audit trains plain taggers, so its config can have no other task, no teacher and no stages")
    corpus = _read(source)
    mark_groups(corpus)
    documents = divisible(corpus.documents)
    if not (types := sorted(types_in(documents))):
        raise UserError(f"{corpus.where} has no entities to audit; see what was read with `ner inspect`")
    if config.given is not None:
        config = with_chosen(config, _brief_training(config, documents, source.language))
    data = config.data
    folds = into_folds(documents, data.folds, data.seed) if data.folds else [(documents, documents)]
    config = replace(config, data=DataConfig(train=()), tracking=TrackingConfig())
    by_document: dict[int, list[Opinion]] = {}

    def judge_fold(kept: list[Document], held: list[Document]) -> None:
        def train(run: Run, splits: Splits) -> None:
            tagger = new_tagger(run, splits, types)
            fit_tagger(run, tagger, splits, kept)
            by_document.update(zip(map(id, held), opinions(tagger, held, types), strict=True))

        splits = Splits(kept, dev=[], test=[], read=[])
        with tempfile.TemporaryDirectory() as folder:
            execute(config, Path(folder), lambda _: splits, train, resume=False, overwrite=False)

    for number, (kept, held) in enumerate(folds, 1):
        if data.folds:
            note(f"fold {number} of {len(folds)}")
        judge_fold(kept, held)
    return audit([opinion for document in documents for opinion in by_document[id(document)]], types)


def _brief_training(config: Config, documents: list[Document], language: str | None) -> dict[str, Any]:
    """Chooses a small encoder and one pass, or as many as a small corpus needs."""
    facts = measure(Splits(documents, dev=[], test=[], read=[]), language, on_cpu=True)
    settings = {
        "encoder.freeze_embeddings": True,
        "augment.mentions": 0.3,
        "train.batch_size": 8,
        "train.head_lr": config.train.head_lr or 2e-3,
        "train.epochs": max(FEWEST_SEEN / facts.sentences, 1),
    }
    if "encoder.name" in (config.given or ()):
        return settings
    return settings | choose_encoder(facts, is_small=True).settings


def _read(source: Source) -> Corpus:
    corpus = read_corpus(source)
    refuse_ruined_rows(corpus)
    announce(corpus, "audit")
    return corpus
