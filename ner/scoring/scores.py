"""The score report: the strict metric with its intervals, and the figures that help to read it.

docs/scoring.md lists the report's keys.
"""

import difflib
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from ner.messages import warn
from ner.scoring import strict
from ner.scoring.bootstrap import choose_units, interval, resample_tallies, tally_units
from ner.scoring.errors import ErrorAnalysis, analyse_errors
from ner.scoring.passages import Passage
from ner.scoring.relations import has_relations, relations_as_spans
from ner.scoring.strict import CORRECT, F1, GOLD, PREDICTED, RECALL, Scores
from ner.text.document import Span, collector_paused, is_flat
from ner.text.tags import spans_to_tags

SHARED_PREFIX = 3  # letters in common that suggest two spellings of one type, as in ORG and ORGANISATION


class ScoreRow(Scores):
    """The scores of one type, or of an average over the types."""

    correct: int
    predicted: int
    gold: int
    interval: list[float]  # of the F1


class WordScores(TypedDict):
    count: int
    accuracy: float
    macro: Scores


class StrictScores(TypedDict):
    micro: ScoreRow
    macro: ScoreRow
    weighted: ScoreRow
    types: dict[str, ScoreRow]
    resampled: str  # what the intervals resample, "documents" or "sentences"


class RelationScores(StrictScores):
    boundaries_only: StrictScores  # where the types of the two ends do not count
    gold_entities: NotRequired[StrictScores]  # of a model that is given the entities
    unreachable: NotRequired[int]


class ScoreReport(StrictScores, ErrorAnalysis):
    words: WordScores
    relations: NotRequired[RelationScores]


@collector_paused()
def score_passages(passages: Sequence[Passage]) -> ScoreReport:
    """Build the whole report: strict scores, word-level scores, the analysis of errors, and any relations' scores."""
    report: ScoreReport = {**strict_scores(passages), "words": word_scores(passages), **analyse_errors(passages)}
    if has_relations(passages):
        boundaries_only = strict_scores(relations_as_spans(passages, typed=False))
        report["relations"] = {**strict_scores(relations_as_spans(passages)), "boundaries_only": boundaries_only}
    return report


def strict_scores(passages: Sequence[Passage]) -> StrictScores:
    """Score each type and each average over the types, with their intervals."""
    unit_name, unit_numbers = choose_units(passages)
    units = tally_units(passages, unit_numbers)
    types = sorted({label for tallies in units for label, _ in tallies})
    counts, resampled = resample_tallies(units, types)  # [types, 3] and [resamples, types, 3]

    micro, macro, weighted = (
        _score_row(average(counts), average(resampled), counts.sum(axis=0))
        for average in (strict.micro_average, strict.macro_average, strict.weighted_average)
    )
    by_type = {}
    for index, name in enumerate(types):
        # A resample that holds none of a rare type says nothing about that type.
        holds_type = resampled[:, index].any(axis=1)
        scores = strict.precision_recall_f1(counts[index])
        resampled_scores = strict.precision_recall_f1(resampled[holds_type, index])
        by_type[name] = _score_row(scores, resampled_scores, counts[index])
    return StrictScores(micro=micro, macro=macro, weighted=weighted, types=by_type, resampled=unit_name)


def _score_row(scores: np.ndarray, resampled_scores: np.ndarray, counts: np.ndarray) -> ScoreRow:
    """Put scores, [3], their resampled values, [resamples, 3], and counts, [3], into one record."""
    return {
        **strict.name_scores(scores),
        "correct": int(counts[CORRECT]),
        "predicted": int(counts[PREDICTED]),
        "gold": int(counts[GOLD]),
        "interval": interval(resampled_scores[:, F1]),
    }


def word_scores(passages: Sequence[Passage]) -> WordScores:
    """Score each word's IOB2 tag, O included.

    These figures run far above entity scores. They are given only to compare with work that reports them.
    """
    pairs = _count_tag_pairs(passages)
    tags = sorted({tag for pair in pairs for tag in pair})
    row_of = {tag: row for row, tag in enumerate(tags)}
    counts = np.zeros((len(tags), 3))
    for (gold_tag, predicted_tag), words in pairs.items():
        counts[row_of[gold_tag], GOLD] += words
        counts[row_of[predicted_tag], PREDICTED] += words
        if gold_tag == predicted_tag:
            counts[row_of[gold_tag], CORRECT] += words

    accuracy = float(strict.micro_average(counts)[RECALL])  # the same thing, since every word has one gold tag
    return WordScores(count=pairs.total(), accuracy=accuracy, macro=strict.name_scores(strict.macro_average(counts)))


def _count_tag_pairs(passages: Sequence[Passage]) -> Counter[tuple[str, str]]:
    """Count the words that have each pair of a gold tag and a predicted tag."""
    gold_tags: list[str] = []
    predicted_tags: list[str] = []
    agreed_spans: list[Span] = []  # of the sentences that are wholly right, whose tags need not be spelt out
    word_count = 0
    for passage in passages:
        length = len(passage.sentence.words)
        word_count += length
        if passage.gold == passage.predicted and passage.text is None and is_flat(passage.gold):
            agreed_spans += passage.gold
        else:
            gold_tags += spans_to_tags(passage.in_words(passage.gold), length)
            predicted_tags += spans_to_tags(passage.in_words(passage.predicted), length)

    pairs = Counter(zip(gold_tags, predicted_tags, strict=True))
    span_lengths = Counter((label, end - start) for start, end, label in agreed_spans)
    for (label, length), spans in span_lengths.items():
        pairs[f"B-{label}", f"B-{label}"] += spans
        pairs[f"I-{label}", f"I-{label}"] += spans * (length - 1)
    pairs["O", "O"] += word_count - pairs.total()
    return Counter({pair: words for pair, words in pairs.items() if words > 0})


def warn_of_unknown_types(name: str, gold: Iterable[str], known: Collection[str], owner: str = "the model") -> None:
    """Warn of each type in the data set `name` that is not among the `known` types, and suggest a remedy."""
    gold_types = sorted(gold)
    unused_types = [label for label in known if label not in gold_types]
    for label in gold_types:
        if label in known:
            continue
        if similar := _similar_type(label, unused_types):
            remedy = f"if it is {similar}, use --rename {shlex.quote(f'{label}={similar}')} (in a config, rename)"
        else:
            remedy = f"to leave it out, use --drop {shlex.quote(label)} (in a config, drop)"
        warn(f"{name}: {owner} has no type {label}, so its entities count against recall; {remedy}")


def _similar_type(label: str, candidates: Iterable[str]) -> str | None:
    """Find the candidate that looks like another spelling of `label`, if there is one."""
    wanted = label.casefold()
    spellings = {candidate.casefold(): candidate for candidate in candidates}
    for folded, candidate in spellings.items():
        if folded.startswith(wanted[:SHARED_PREFIX]) or wanted.startswith(folded):
            return candidate
    close = difflib.get_close_matches(wanted, spellings, n=1)
    return spellings[close[0]] if close else None
