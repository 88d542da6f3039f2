"""The recipe with `teacher.terms`: a term list labels raw text, and what it does not match may still be an entity."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ner.config.loading import refuse_keys
from ner.config.sections import Config
from ner.data.corpora import unify_types, warn_of_oddities
from ner.data.matching import TermList
from ner.data.source import Corpus, Source
from ner.data.terms import read_terms
from ner.hardware import to_device
from ner.messages import UserError, counted, note, warn
from ner.methods.teacher.recipe import check_either_teacher, load_with_unlabelled
from ner.report.terminal import f1_with_interval
from ner.runs.folder import Results
from ner.runs.run import Run
from ner.runs.splits import Splits
from ner.runs.task import Recipe
from ner.scoring.passages import pair_up
from ner.scoring.scores import StrictScores, strict_scores
from ner.tagging import train as plain
from ner.tagging.examples import Gold
from ner.tagging.heads import head_named
from ner.tagging.heads.crf import FORBIDDEN
from ner.tagging.model import TaggingModel
from ner.tagging.train import final_scores, fit_tagger, new_tagger, types_in
from ner.text.compounds import keeps_compounds


@dataclass(kw_only=True)
class TermSplits(Splits):
    terms: TermList


class TermResults(plain.TaggingResults):
    matching: dict[str, StrictScores]  # of the list alone, by test set


def check_config(config: Config) -> Config:
    config = check_either_teacher(config)
    refuse_keys(
        config, (f"teacher.{key}" for key in ("temperature", "confidence", "rename", "labels")), "teacher.terms"
    )
    if head_named(config.tagging.head).soft_targets != "tags":
        raise UserError(f"tagging.head: {config.tagging.head} cannot learn from teacher.terms; use softmax")
    return config


def load_data(config: Config) -> TermSplits:
    splits = load_with_unlabelled(config)
    path = Path(str(config.teacher.terms)).expanduser()
    file = Corpus(Source(str(path)), "terms", str(path))
    terms = read_terms(path, file, types_in(splits.train))
    warn_of_oddities(file, as_gold=False)
    unify_types([*splits.dev, *splits.test], terms.types | types_in(splits.train))
    splits.read.append(file)
    splits.unlabelled = terms.label(splits.unlabelled)

    matches = counted(sum(len(document.spans) for document in splits.unlabelled), "match", "matches")
    note(f"terms: {path}: {counted(len(terms.by_key), 'term')} of {', '.join(sorted(terms.types))}; {matches}")
    if not (matched_types := types_in(splits.unlabelled)):
        raise UserError(f"no term of {path} occurs in teacher.unlabelled, so there is nothing to learn from")
    if unmatched := terms.types - matched_types:
        warn(f"no term of the type {', '.join(sorted(unmatched))} occurs in the text, so the list cannot teach it")
    return TermSplits(**vars(splits), terms=terms)


def train(run: Run, splits: TermSplits) -> Results:
    gold_types = frozenset(types_in(splits.train))
    tagger = new_tagger(run, splits, gold_types | splits.terms.types)
    if not splits.train:
        tagger.word_rules = replace(tagger.word_rules, joins_compounds=keeps_compounds(splits.unlabelled))
    # A type that only the list knows may lie unmarked in the gold, and any type in the matched text.
    gold = [replace(document, annotated=gold_types) for document in splits.train]
    matched = [replace(tagger.word_rules.apply(document), annotated=frozenset()) for document in splits.unlabelled]

    model = TermModel(tagger.model, splits.terms.types, run.config.teacher.coverage)
    progress = fit_tagger(run, tagger, splits, [*gold, *matched], model)
    matching = {corpus.name: _matching_scores(splits.terms, corpus) for corpus in splits.test}
    return run.finish(progress, final_scores(run, splits, progress) | {"matching": matching})


def _matching_scores(terms: TermList, corpus: Corpus) -> StrictScores:
    """Scores the list alone, which is what the model has to beat."""
    return strict_scores(pair_up(corpus.documents, terms.label(corpus.documents), corpus.source))


class TermModel(TaggingModel):
    """A view of a tagging model that predicts what the list would say, and is trained on that by the head's own loss.

    An unmatched word is either outside, or in an entity that the list missed. Its likelihood is therefore
    P(O) + (1 - coverage) P(entity), as in Elkan and Noto 2008. A word that the model firmly takes for an entity
    then costs a constant, and is no longer pushed towards O.
    """

    def __init__(self, model: TaggingModel, listed_types: Collection[str], coverage: float) -> None:
        super().__init__(model.encoder, model.head_transform, model.head)
        index_of = {label: index for index, label in enumerate(model.head.labels)}
        chances = torch.zeros(len(index_of), len(index_of))  # [the true tag, the list's tag]; each row sums to 1
        chances[:, index_of["O"]] = 1
        for name in listed_types:
            begin, inside = index_of[f"B-{name}"], index_of[f"I-{name}"]
            chances[[begin, inside], index_of["O"]] = 1 - coverage
            chances[begin, begin] = coverage
            chances[inside, inside] = coverage**2
            chances[inside, begin] = coverage * (1 - coverage)  # a match may be the end of a longer name
        self.log_chances = chances.log().clamp(min=FORBIDDEN).to(next(model.parameters()).device)

    def loss(self, scores: Tensor, batch: Sequence[Gold]) -> tuple[Tensor, int]:
        # A sentence that is annotated for no type has only the list's labels.
        is_matched = np.repeat([not gold.annotated for gold in batch], [gold.length for gold in batch])
        as_listed = (scores.log_softmax(dim=-1)[:, :, None] + self.log_chances).logsumexp(dim=1)
        scores = torch.where(to_device(is_matched, scores.device)[:, None], as_listed, scores)
        return self.head.loss(scores, [gold._replace(annotated=gold.annotated or None) for gold in batch])


def summarise(results: TermResults) -> str:
    matching = results["matching"].items()
    verdicts = [f"on {name} the term list alone has F1 {f1_with_interval(report)}" for name, report in matching]
    return "; ".join([plain.summarise(results), *verdicts])


RECIPE = Recipe(
    applies=lambda config: bool(config.teacher.terms),
    check_config=check_config,
    load_data=load_data,
    train=train,
    summarise=summarise,
)
