"""The recipe with `teacher.terms`: a term list labels raw text, and a tagger learns from that as noisy labels."""

from dataclasses import dataclass, replace
from pathlib import Path

from ner.config.loading import refuse_keys
from ner.config.sections import Config
from ner.data.corpora import unify_types, warn_of_oddities
from ner.data.matching import TermList
from ner.data.source import Corpus, Source
from ner.data.terms import read_terms
from ner.messages import UserError, counted, note, warn
from ner.methods.noisy.recipe import fit_noisy
from ner.methods.teacher.recipe import check_either_teacher, load_with_unlabelled
from ner.report.terminal import f1_with_interval
from ner.runs.folder import Results
from ner.runs.run import Run
from ner.runs.splits import Splits
from ner.runs.task import Recipe
from ner.scoring.passages import pair_up
from ner.scoring.scores import StrictScores, strict_scores
from ner.tagging import train as plain
from ner.tagging.heads import head_named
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
    if not head_named(config.tagging.head).learns_from_partial_labels:
        raise UserError(f"tagging.head: {config.tagging.head} cannot learn from teacher.terms; use softmax")
    return config


def load_data(config: Config) -> TermSplits:
    splits = load_with_unlabelled(config)
    path = Path(str(config.teacher.terms)).expanduser()
    file = Corpus(Source(str(path)), "terms", str(path))
    terms = read_terms(path, file, plain.types_in(splits.train))
    warn_of_oddities(file, as_gold=False)
    unify_types([*splits.dev, *splits.test], terms.types | plain.types_in(splits.train))
    splits.read.append(file)
    splits.unlabelled = terms.label(splits.unlabelled)

    matches = counted(sum(len(document.spans) for document in splits.unlabelled), "match", "matches")
    note(f"terms: {path}: {counted(len(terms.by_key), 'term')} of {', '.join(sorted(terms.types))}; {matches}")
    if not (matched_types := plain.types_in(splits.unlabelled)):
        raise UserError(f"no term of {path} occurs in teacher.unlabelled, so there is nothing to learn from")
    if unmatched := terms.types - matched_types:
        warn(f"no term of the type {', '.join(sorted(unmatched))} occurs in the text, so the list cannot teach it")
    return TermSplits(**vars(splits), terms=terms)


def train(run: Run, splits: TermSplits) -> Results:
    gold_types = frozenset(plain.types_in(splits.train))
    tagger = plain.new_tagger(run, splits, gold_types | splits.terms.types)
    if not splits.train:
        tagger.word_rules = replace(tagger.word_rules, joins_compounds=keeps_compounds(splits.unlabelled))
    # A type that only the list knows may lie unmarked in the gold, and the other way round.
    gold = [replace(document, annotated=gold_types) for document in splits.train]
    in_words = map(tagger.word_rules.apply, splits.unlabelled)
    matched = [replace(document, annotated=splits.terms.types) for document in in_words]

    # Swapping mentions also teaches the terms that the text lacks.
    terms = [term for listed in splits.terms.by_key.values() for term in listed]
    names = [(tuple(piece.text for piece in term.pieces), term.label) for term in terms]
    progress = fit_noisy(run, tagger, splits, matched, gold, names)
    matching = {corpus.name: _matching_scores(splits.terms, corpus) for corpus in splits.test}
    return run.finish(progress, plain.final_scores(run, splits, progress) | {"matching": matching})


def _matching_scores(terms: TermList, corpus: Corpus) -> StrictScores:
    """Scores the list alone, which is what the model has to beat."""
    return strict_scores(pair_up(corpus.documents, terms.label(corpus.documents), corpus.source))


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
