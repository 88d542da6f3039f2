"""Scores the facts between a document's entities, and the grouping of its mentions, with the strict scorer."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ner.messages import counted
from ner.report.terminal import Table, by_type, score_table
from ner.runs.folder import Report
from ner.scoring.familiarity import TrainingText
from ner.scoring.passages import Passage
from ner.scoring.scores import StrictScores, strict_scores
from ner.text.document import Document, Fact, Sentence
from ner.text.groups import share_a_sentence, type_of


class Keyed(NamedTuple):
    """Something that is right only if the gold has an equal one."""

    key: Hashable
    label: str


def strict_facts(document: Document, symmetric: Collection[str]) -> list[Keyed]:
    """Identifies each fact by all the mentions of both its entities, with their types, and by its relation."""
    groups = document.groups or []
    ends = [([groups[head], groups[tail]], label) for head, tail, label in document.facts or []]
    return [Keyed(tuple(sorted(both) if label in symmetric else both), label) for both, label in ends]


def as_passages(gold: Iterable[list[Any]], predicted: Iterable[list[Any]]) -> list[Passage]:
    """Makes a passage of each document's gold and predicted items."""
    both = zip(gold, predicted, strict=True)
    return [Passage(number, Sentence([]), None, *sides) for number, sides in enumerate(both)]


def scores_by_document(passages: Sequence[Passage]) -> StrictScores:
    return {**strict_scores(passages), "resampled": "documents"}


def score_facts(
    gold: Sequence[Document],
    predicted: Sequence[Document],
    given_gold: Sequence[Document],
    training: TrainingText | None,
    symmetric: Collection[str],
) -> dict[str, Any]:
    """Returns the strict end-to-end scores, with the others under their own keys. docs/relations.md lists them."""

    def score(items_of: Callable[[Document], list[Any]], found: Sequence[Document]) -> dict[str, Any]:
        return dict(scores_by_document(as_passages(map(items_of, gold), map(items_of, found))))

    def score_given_gold(is_scored: Callable[[Document, Fact], bool]) -> dict[str, Any]:
        def kept(document: Document) -> list[Fact]:  # both sides have the same groups, so their places will do
            return [fact.undirected(symmetric) for fact in document.facts or [] if is_scored(document, fact)]

        return score(kept, given_gold)

    scores = score_given_gold(lambda document, fact: True)
    scores["within_sentences"] = score_given_gold(_is_within_a_sentence)
    scores["across_sentences"] = score_given_gold(lambda document, fact: not _is_within_a_sentence(document, fact))
    if training:
        scores["unseen"] = score_given_gold(partial(_is_unseen, training, symmetric))
    strict = score(partial(strict_facts, symmetric=symmetric), predicted)
    return strict | {"groups": score(_keyed_groups, predicted), "gold_entities": scores}


def _is_within_a_sentence(document: Document, fact: Fact) -> bool:
    groups = document.groups or []
    return share_a_sentence(groups[fact.head], groups[fact.tail])


def _is_unseen(training: TrainingText, symmetric: Collection[str], document: Document, fact: Fact) -> bool:
    both_ways = [fact, Fact(fact.tail, fact.head, fact.label)] if fact.label in symmetric else [fact]
    return not any(training.has_fact(document, way) for way in both_ways)


def _keyed_groups(document: Document) -> list[Keyed]:
    return [Keyed(group, type_of(group)) for group in document.groups or []]


def fact_tables(report: Report) -> list[Table]:
    """Tabulates a report's facts, if it has any: by relation, and then in each way of scoring them."""
    if not (facts := report.get("facts")):
        return []
    given = facts["gold_entities"]
    ways = {
        "strict, end to end": facts,
        "given gold entities": given,
        "  not seen in training": given.get("unseen"),
        "  within a sentence": given["within_sentences"],
        "  across sentences": given["across_sentences"],
        "entities, as groups of mentions": facts["groups"],
    }
    remarks = ["end to end, a fact needs every mention of both entities, their types and the relation to be right"]
    if facts["unreachable"]:
        remarks.append(f"recall counts {counted(facts['unreachable'], 'gold fact')} out of reach")
    rows = [(name, scores["micro"]) for name, scores in ways.items() if scores]
    by_relation = score_table("facts by relation, end to end", by_type(facts))
    return [by_relation, score_table("facts, with intervals over documents", rows, remarks)]
