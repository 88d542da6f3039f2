"""The score report. An entity is correct only if both boundaries and the type are."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from ner.data.document import Span, collector_paused, is_flat
from ner.data.tags import spans_to_tags
from ner.messages import warn
from ner.scoring.bootstrap import interval, resample
from ner.scoring.counts import averages, named, precision_recall_f1, tally, types_of, units_of
from ner.scoring.errors import analyse_errors
from ner.scoring.passages import Passage
from ner.scoring.relations import has_relations, relations_as_spans


@collector_paused()
def score_passages(passages: Sequence[Passage]) -> dict[str, Any]:
    """Strict scores with intervals, then word-level figures, then the analysis of errors, then any relations."""
    report = strict_scores(passages) | {"words": word_scores(passages)} | analyse_errors(passages)
    if has_relations(passages):
        boundaries = strict_scores(relations_as_spans(passages, typed=False))
        report["relations"] = strict_scores(relations_as_spans(passages)) | {"boundaries_only": boundaries}
    return report


def strict_scores(passages: Sequence[Passage]) -> dict[str, Any]:
    types, (unit, units) = types_of(passages), units_of(passages)
    totals, resampled = resample(tally(passages, units, types), 3 * len(types))
    totals, resampled = totals.reshape(len(types), 3), resampled.reshape(len(resampled), len(types), 3)

    def entry(scores: np.ndarray, draws: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
        counted = dict(zip(("correct", "predicted", "gold"), map(int, counts), strict=True))
        return named(scores) | counted | {"interval": interval(draws[:, 2])}

    drawn = averages(resampled)
    report: dict[str, Any] = {name: entry(each, drawn[name], totals.sum(0)) for name, each in averages(totals).items()}
    report["types"] = {}
    for index, name in enumerate(types):
        # A resample that holds none of a rare type says nothing about it.
        draws = resampled[resampled[:, index].any(axis=1), index]
        report["types"][name] = entry(precision_recall_f1(totals[index]), precision_recall_f1(draws), totals[index])
    return report | {"resampled": unit}


def word_scores(passages: Sequence[Passage]) -> dict[str, Any]:
    """Over IOB2 tags, O included. These run far above entity scores, and are given only to compare with such work."""
    pairs: Counter[tuple[str, str]] = Counter()
    agreed: list[Span] = []  # most sentences are right, and need no tags spelt out
    gold: list[str] = []
    predicted: list[str] = []
    for passage in passages:
        spans = passage.gold
        if spans == passage.predicted and passage.text is None and is_flat(spans):
            agreed += spans
        else:
            gold += spans_to_tags(passage.in_words(spans), len(passage.sentence.words))
            predicted += spans_to_tags(passage.in_words(passage.predicted), len(passage.sentence.words))
    pairs.update(zip(gold, predicted, strict=True))
    for (label, length), count in Counter((label, end - start) for start, end, label in agreed).items():
        pairs[f"B-{label}", f"B-{label}"] += count
        pairs[f"I-{label}", f"I-{label}"] += count * (length - 1)
    pairs["O", "O"] += sum(len(passage.sentence.words) for passage in passages) - pairs.total()
    pairs = +pairs
    tags = {tag: index for index, tag in enumerate(sorted({tag for pair in pairs for tag in pair}))}
    table = np.zeros((len(tags), len(tags)))
    for (first, second), count in pairs.items():
        table[tags[first], tags[second]] = count
    scores = averages(np.stack([table.diagonal(), table.sum(axis=0), table.sum(axis=1)], axis=-1))
    return {"count": pairs.total(), "accuracy": float(scores["micro"][1]), "macro": named(scores["macro"])}


def warn_of_unknown_types(name: str, gold: Iterable[str], known: Collection[str], knower: str = "the model") -> None:
    gold = sorted(gold)
    unused = {each.casefold(): each for each in known if each not in gold}
    for label in (each for each in gold if each not in known):
        folded = label.casefold()
        near = [each for each in unused if each.startswith(folded[:3]) or folded.startswith(each)]
        near = near or difflib.get_close_matches(folded, unused, n=1)
        remedy = f"to leave it out, use --drop {label} (in a config, drop: [{label}])"
        if near:
            remedy = f"if it is {unused[near[0]]}, use --rename {label}={unused[near[0]]} (in a config, rename)"
        warn(f"{name}: {knower} has no type {label}, so its entities count against recall; {remedy}")
