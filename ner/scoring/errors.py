"""Why the strict score is low: the kind of each error, and lenient scores that forgive one kind."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from ner.scoring.passages import Passage
from ner.scoring.strict import Scores, name_scores, precision_recall_f1
from ner.text.document import Span

# The first three are the kinds of overlap, in the order in which spans are paired off.
KINDS = ("wrong_type", "wrong_boundary", "wrong_type_and_boundary", "missed", "spurious")
FORGIVEN_KIND = {"untyped": "wrong_type", "overlap": "wrong_boundary"}  # by each lenient score
NO_ENTITY = "(none)"  # in the confusion table, the other side of a missed or spurious entity


class Match(NamedTuple):
    kind: str  # "correct", or one of KINDS
    gold: Span | None
    predicted: Span | None


class ErrorAnalysis(TypedDict):
    errors: dict[str, int]  # by kind
    lenient: dict[str, Scores]
    confusion: dict[str, dict[str, int]]  # by gold type, then by predicted type


def match_spans(passage: Passage) -> list[Match]:
    """Put every gold span and every predicted span into exactly one match.

    Overlapping spans pair off one to one: the same boundaries first, then the same type, then the largest overlap.
    """
    gold = set(passage.gold)
    predicted = set(passage.predicted)
    correct = gold & predicted
    matches = [Match("correct", span, span) for span in correct]
    gold -= correct
    predicted -= correct

    if gold and predicted:
        for gold_span, predicted_span in sorted(_overlapping_pairs(gold, predicted), key=_pairing_order):
            if gold_span in gold and predicted_span in predicted:
                gold.remove(gold_span)
                predicted.remove(predicted_span)
                matches.append(Match(_kind_of_overlap(gold_span, predicted_span), gold_span, predicted_span))

    for span in gold:
        matches.append(Match("missed", span, None))
    for span in predicted:
        matches.append(Match("spurious", None, span))
    return matches


def _overlapping_pairs(gold: set[Span], predicted: set[Span]) -> Iterator[tuple[Span, Span]]:
    """Yield each gold span with each predicted span that overlaps it. No span may be in both sets.

    One sweep from left to right finds them, so that a very long sentence costs no more than many short ones.
    """
    open_gold: list[Span] = []
    open_predicted: list[Span] = []
    for span in sorted(gold | predicted):
        if span in gold:
            open_predicted = [other for other in open_predicted if other.end > span.start]
            for other in open_predicted:
                yield span, other
            open_gold.append(span)
        else:
            open_gold = [other for other in open_gold if other.end > span.start]
            for other in open_gold:
                yield other, span
            open_predicted.append(span)


def _kind_of_overlap(gold: Span, predicted: Span) -> str:
    if gold.start == predicted.start and gold.end == predicted.end:
        return "wrong_type"
    if gold.label == predicted.label:
        return "wrong_boundary"
    return "wrong_type_and_boundary"


def _pairing_order(pair: tuple[Span, Span]) -> tuple[int, int, Span, Span]:
    gold, predicted = pair
    overlap = min(gold.end, predicted.end) - max(gold.start, predicted.start)
    return KINDS.index(_kind_of_overlap(gold, predicted)), -overlap, gold, predicted


def analyse_errors(passages: Sequence[Passage]) -> ErrorAnalysis:
    """Count the errors by kind and by pair of types, and compute the scores that forgive one kind."""
    outcomes: Counter[tuple[str, str, str]] = Counter()  # matches by kind, gold type and predicted type
    agreed_spans: list[Span] = []  # of the sentences that are wholly right, which need no matching
    for passage in passages:
        if passage.gold == passage.predicted:
            agreed_spans += set(passage.gold)
            continue
        for kind, gold, predicted in match_spans(passage):
            gold_type = gold.label if gold else NO_ENTITY
            predicted_type = predicted.label if predicted else NO_ENTITY
            outcomes[kind, gold_type, predicted_type] += 1
    for label, count in Counter(span.label for span in agreed_spans).items():
        outcomes["correct", label, label] += count

    by_kind: Counter[str] = Counter()
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    for (kind, gold_type, predicted_type), count in sorted(outcomes.items()):
        by_kind[kind] += count
        confusion[gold_type][predicted_type] += count

    predicted_count = by_kind.total() - by_kind["missed"]
    gold_count = by_kind.total() - by_kind["spurious"]
    lenient = {}
    for name, forgiven in FORGIVEN_KIND.items():
        counts = np.array([by_kind["correct"] + by_kind[forgiven], predicted_count, gold_count])
        lenient[name] = name_scores(precision_recall_f1(counts))

    return ErrorAnalysis(
        errors={kind: by_kind[kind] for kind in KINDS},
        lenient=lenient,
        confusion={gold_type: dict(row) for gold_type, row in confusion.items()},
    )
