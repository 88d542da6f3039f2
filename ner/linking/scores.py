"""Scores a linker on gold mentions, and together with a tagger on the concepts of each document."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from ner.linking.annotator import EntityLinker
from ner.linking.candidates import Answer, Query
from ner.linking.gold import GoldMention, concepts_of, gold_mentions, has_ids
from ner.linking.linker import Link, Linker
from ner.messages import counted, warn
from ner.report.terminal import Table, f1_interval, percent, score_table
from ner.runs.folder import Report
from ner.runs.task import EvaluateRequest
from ner.scoring.bootstrap import MIN_DOCUMENTS, interval, resample
from ner.scoring.familiarity import TrainingText
from ner.scoring.strict import F1, GOLD, PREDICTED, Scores, name_scores, precision_recall_f1
from ner.tagging.evaluate import Evaluation, evaluate_tagger, full_report
from ner.tagging.predictor import Predictor
from ner.training.distributed import World


class Accuracy(TypedDict):
    accuracy: float
    interval: list[float]
    mentions: int


class ConceptScores(Scores):
    interval: list[float]
    gold: int
    predicted: int


class LinkingScores(Accuracy):
    """docs/linking.md describes the keys."""

    exact: Accuracy
    unseen: Accuracy
    as_given: Accuracy
    no_id: int
    outside_vocabulary: int
    resampled: str
    concepts: NotRequired[ConceptScores]


class Outcome(NamedTuple):
    mention: GoldMention
    link: Link
    is_seen: bool  # whether the vocabulary or the training data holds its name

    def is_right(self, answer: Answer) -> bool:
        """Tells whether each of an answer's ids is a gold one, which is the rule of the published figures."""
        return self.mention.gold.issuperset(answer) if answer else not self.mention.gold


def link_gold(linker: Linker, mentions: Sequence[GoldMention], world: World) -> list[Outcome]:
    def link(queries: Sequence[Query]) -> list[tuple[Link, bool]]:
        links = linker.links(queries)
        matches = linker.finder.search(queries)
        return [(links[query], matches[query].best_similarity == 1) for query in queries]

    distinct = list(dict.fromkeys(mention.query for mention in mentions))
    results = dict(zip(distinct, world.map(link, distinct), strict=True))
    return [Outcome(mention, *results[mention.query]) for mention in mentions]


def choose_units(documents: Sequence[int]) -> tuple[str, Sequence[int]]:
    """Returns what to resample, "documents" or "mentions", and each mention's unit, given each mention's document."""
    return ("documents", documents) if len(set(documents)) >= MIN_DOCUMENTS else ("mentions", range(len(documents)))


def resampled_accuracies(are_right: np.ndarray, units: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Turns [mentions, systems] into each system's accuracy, [systems], and its resamples, [resamples, systems]."""
    counts: dict[int, np.ndarray] = {}  # of each system's right mentions, and last of all mentions
    for unit, row in zip(units, are_right, strict=True):
        counts[unit] = counts.get(unit, 0) + np.append(row, 1)
    totals, resampled = resample(list(map(tuple, counts.values())), np.array, (are_right.shape[1] + 1,))
    return totals[:-1] / max(totals[-1], 1), resampled[:, :-1] / np.maximum(resampled[:, -1:], 1)


def score_links(outcomes: Sequence[Outcome]) -> LinkingScores:
    unit_name, units = choose_units([outcome.mention.document for outcome in outcomes])

    def accuracy(is_right: Callable[[Outcome], bool], is_counted: Callable[[Outcome], bool]) -> Accuracy:
        places = [place for place, outcome in enumerate(outcomes) if is_counted(outcome)]
        are_right = np.array([is_right(outcomes[place]) for place in places]).reshape(-1, 1)
        accuracies, resampled = resampled_accuracies(are_right, [units[place] for place in places])
        return {"accuracy": float(accuracies[0]), "interval": interval(resampled), "mentions": len(places)}

    def has_gold(outcome: Outcome) -> bool:
        return bool(outcome.mention.gold)

    def ranks_gold_first(outcome: Outcome) -> bool:
        return outcome.is_right(outcome.link.best)

    return {
        **accuracy(ranks_gold_first, has_gold),
        "exact": accuracy(lambda outcome: outcome.mention.gold == set(outcome.link.best), has_gold),
        "unseen": accuracy(ranks_gold_first, lambda outcome: has_gold(outcome) and not outcome.is_seen),
        "as_given": accuracy(lambda outcome: outcome.is_right(outcome.link.answer), lambda outcome: True),
        "no_id": sum(not outcome.link.answer for outcome in outcomes),
        "outside_vocabulary": sum(not outcome.mention.is_in_vocabulary for outcome in outcomes),
        "resampled": unit_name,
    }


def score_concepts(gold: Sequence[set[int | str]], predicted: Sequence[set[int | str]]) -> ConceptScores:
    """Gives the micro scores of each document's set of concepts, wherever and however often they are mentioned."""
    units = [(len(wanted & found), len(found), len(wanted)) for wanted, found in zip(gold, predicted, strict=True)]
    totals, resampled = resample(units, np.array, (3,))
    scores = name_scores(precision_recall_f1(totals))
    bounds = interval(precision_recall_f1(resampled)[..., F1])
    return {**scores, "interval": bounds, "gold": int(totals[GOLD]), "predicted": int(totals[PREDICTED])}


def evaluate_with_linker(request: EvaluateRequest, tagger: Predictor) -> tuple[list[Report], str]:
    """Scores a tagger as usual, and adds the scores of its linker."""
    assert isinstance(tagger.linker, EntityLinker)
    return evaluate_tagger(request, tagger, partial(_report, tagger.linker, request.world), linking_tables)


def _report(annotator: EntityLinker, world: World, evaluation: Evaluation, training: TrainingText | None) -> Report:
    corpus = evaluation.corpus
    report = full_report(evaluation, training)
    if not has_ids(corpus.documents):
        warn(f"{corpus.where} has no mentions with ids, so the linker is not scored; name some with --data")
        return report
    vocabulary = annotator.linker.vocabulary
    mentions = gold_mentions(corpus.documents, vocabulary, corpus.where)
    gold: list[set[int | str]] = [set() for _ in corpus.documents]
    for mention in mentions:
        gold[mention.document] |= mention.gold
    predicted = []
    for document in world.map(annotator.annotate, evaluation.predicted):
        concepts = document.with_text().concepts or {}
        ids = [one for span, concept in concepts.items() if corpus.source.renamed(span.label) for one in concept.ids]
        predicted.append(set(concepts_of(ids, vocabulary)))
    scores = score_links(link_gold(annotator.linker, mentions, world))
    scores["concepts"] = score_concepts(gold, predicted)
    return {**report, "linking": scores}


def linking_tables(report: Report) -> list[Table]:
    if not (scores := report.get("linking")):
        return []
    rows = [["", "accuracy", "95% interval", "mentions"]]
    parts = {
        "the first choice": scores,
        "  with every gold id": scores["exact"],
        "  for unseen names": scores["unseen"],
        "as given, with no id if unsure": scores["as_given"],
    }
    for title, part in parts.items():
        figures = [percent(part["accuracy"]), f1_interval(part)] if part["mentions"] else ["-", "-"]
        rows.append([title, *figures, f"{part['mentions']:,}"])
    remark = f"{counted(scores['no_id'], 'mention')} got no id"
    if scores["outside_vocabulary"]:
        remark += f"; the vocabulary lacks a gold id of {scores['outside_vocabulary']:,}"
    tables = [Table(f"linking of gold mentions, with intervals over {scores['resampled']}", rows, remark)]
    if "concepts" in scores:
        tables.append(score_table("end to end: the concepts of each document", [("micro", scores["concepts"])]))
    return tables
