"""What kind each error is, and the lenient scores that help to see why the strict one is low."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ner.data.document import Document, Span, by_sentence
from ner.scoring.counts import named, precision_recall_f1
from ner.scoring.passages import Passage

KINDS = ("wrong_type", "wrong_boundary", "wrong_type_and_boundary", "missed", "spurious")
NOTHING = "(none)"


class Match(NamedTuple):
    kind: str  # "correct", or one of KINDS
    gold: Span | None
    predicted: Span | None


def match_spans(passage: Passage) -> list[Match]:
    """Every gold and every predicted span is in exactly one match.

    Overlapping spans pair off one to one: the same boundaries first, then the same type, then the largest overlap.
    """
    gold, predicted = set(passage.gold), set(passage.predicted)
    matches = [Match("correct", span, span) for span in gold & predicted]
    gold, predicted = gold - predicted, predicted - gold
    for rank, _, first, second in sorted(_overlapping(gold, predicted)) if gold and predicted else ():
        if first in gold and second in predicted:
            gold.remove(first)
            predicted.remove(second)
            matches.append(Match(KINDS[rank], first, second))
    matches += [Match("missed", span, None) for span in gold]
    return matches + [Match("spurious", None, span) for span in predicted]


def _overlapping(gold: set[Span], predicted: set[Span]) -> Iterable[tuple[int, int, Span, Span]]:
    """One sweep from left to right, so that a very long sentence costs no more than many short ones."""
    open_spans: list[list[Span]] = [[], []]
    for span, side in sorted([(span, 0) for span in gold] + [(span, 1) for span in predicted]):
        open_spans[1 - side] = [other for other in open_spans[1 - side] if other.end > span.start]
        for other in open_spans[1 - side]:
            rank = 0 if span[:2] == other[:2] else 1 if span.label == other.label else 2
            yield (rank, span.start - min(span.end, other.end), *((other, span) if side else (span, other)))
        open_spans[side].append(span)


def analyse_errors(passages: Sequence[Passage]) -> dict[str, Any]:
    right = Counter(span.label for each in passages if each.gold == each.predicted for span in set(each.gold))
    tallied: Counter[tuple[str, str, str]] = Counter({("correct", name, name): count for name, count in right.items()})
    tallied.update(
        (kind, gold.label if gold else NOTHING, predicted.label if predicted else NOTHING)
        for passage in passages
        if passage.gold != passage.predicted
        for kind, gold, predicted in match_spans(passage)
    )
    kinds: Counter[str] = Counter()
    confusion: dict[str, Counter[str]] = {}
    for (kind, gold_type, predicted_type), count in sorted(tallied.items()):
        kinds[kind] += count
        confusion.setdefault(gold_type, Counter())[predicted_type] += count
    totals = [kinds.total() - kinds["missed"], kinds.total() - kinds["spurious"]]
    forgiven = {"untyped": "wrong_type", "overlap": "wrong_boundary"}
    lenient = {name: np.array([kinds["correct"] + kinds[kind], *totals]) for name, kind in forgiven.items()}
    return {
        "errors": {kind: kinds[kind] for kind in KINDS},
        "lenient": {name: named(precision_recall_f1(counts)) for name, counts in lenient.items()},
        "confusion": {gold_type: dict(row) for gold_type, row in confusion.items()},
    }


def _letters(words: Iterable[str]) -> str:
    """Without spaces, so that it does not matter how a text was split into words."""
    return "".join("".join(words).split())


class TrainingText:
    """The sentences and entity mentions that a model was trained on."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.sentences: set[str] = set()
        self.mentions: set[str] = set()
        for part in (part for document in documents for part in by_sentence(document) if part.sentences):
            passage = Passage(0, part.sentences[0], part.text, part.spans, [])
            self.sentences.add(_letters(passage.sentence.words))
            self.mentions.update(_letters([passage.mention(span)]) for span in passage.gold)

    def familiarity(self, passages: Sequence[Passage]) -> dict[str, Any]:
        """Recall for gold entities whose text was an entity in training, and for the rest."""
        outcomes: list[tuple[bool, bool]] = []
        for passage in passages:
            found = set(passage.predicted)
            outcomes += [(_letters([passage.mention(s)]) in self.mentions, s in found) for s in set(passage.gold)]
        groups = {seen: [hit for _, hit in group] for seen, group in groupby(sorted(outcomes), lambda pair: pair[0])}
        report: dict[str, Any] = {}
        for name, hits in (("seen", groups.get(True, [])), ("unseen", groups.get(False, []))):
            report[name] = {"recall": sum(hits) / max(len(hits), 1), "correct": sum(hits), "gold": len(hits)}
        repeated = sum(_letters(each.sentence.words) in self.sentences for each in passages if each.sentence.words)
        return report | {"sentences_in_train": repeated}
