"""Mends noisy labels with the probabilities of a tagger that has seen them too briefly to learn them by heart.

No clean label is needed. How much to change is read from the labels themselves: a labeller that wavers over the same
name also invents entities, and a tagger that finds many more entities shows that the labeller misses some.
The constants were chosen on a term list, a weak tagger and simulated labellers, over three corpora.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ner.tagging.examples import DOUBTED
from ner.text.document import Sentence, Span
from ner.text.names import uses_of_names
from ner.text.span_limits import SpanLimits

FEWEST_USES = 4  # of a name, to tell what it is usually labelled
USUAL_WAVERING = 0.05  # in clean labels, since some names really are ambiguous
WAVERING_OF_MISSES = 0.25  # what a labeller's misses add to that, as a share of them
LEAST_TO_KEEP = 3  # times the share of invented labels: the probability that a label needs, beside a plain case's
MOST_TO_KEEP = 0.6
USUAL_EXTRA = 0.08  # entities that a tagger finds beyond clean labels, as a share of those
LEAST_FOR_A_NEW_ENTITY = 0.7  # of the probability of a plain case, times the share of the entities that are labelled
LEAST_FOR_A_PLAIN_CASE = 0.2  # below this, the tagger has learnt too little to judge

Likely = dict[Span, float]  # the tagger's probability of each span of a sentence that is at all likely


class Thresholds(NamedTuple):
    keep: float  # the least probability of a given label
    add: float  # that of an entity which the labels lack


def wavering(sentences: Sequence[Sentence]) -> float:
    """Returns the share of the labels of frequent names that under a third of the name's other uses agree with."""
    odd = total = 0
    for mentions in uses_of_names(sentences).values():
        if len(mentions) >= FEWEST_USES:
            counts = Counter(span.label for _, span in mentions if span.label)
            odd += sum(count for count in counts.values() if count - 1 < (len(mentions) - 1) / 3)
            total += counts.total()
    return odd / max(total, 1)


def choose_thresholds(sentences: Sequence[Sentence], likely: Sequence[Likely], coverage: float) -> Thresholds | None:
    """Returns the thresholds that suit these labels, or None if they should stay as they are.

    `coverage` is a guess at the share of the entities that are labelled.
    """
    pairs = list(zip(sentences, likely, strict=True))
    of_labels = [own.get(span, 0.0) for sentence, own in pairs for span in sentence.spans]
    # A labeller that misses a third of all entities teaches the tagger to give even a plain case only two thirds.
    plain_case = float(np.percentile(of_labels or [0], 75))
    if plain_case < LEAST_FOR_A_PLAIN_CASE or coverage == 1:
        return None
    invented = wavering(sentences) - USUAL_WAVERING - WAVERING_OF_MISSES * (1 - plain_case)
    keep = min(LEAST_TO_KEEP * max(invented, 0), MOST_TO_KEEP) * plain_case
    least = LEAST_FOR_A_NEW_ENTITY * coverage * plain_case
    extra = sum(
        probability > least and words_in([span]).isdisjoint(words_in(sentence.spans))
        for sentence, own in pairs
        for span, probability in own.items()
    )
    return Thresholds(keep, keep + least) if keep or extra > USUAL_EXTRA * len(of_labels) else None


def relabel(sentence: Sentence, likely: Likely, thresholds: Thresholds, limits: SpanLimits) -> Sentence:
    """Returns a sentence with the spans that pass their threshold. Other words that may be in one are doubted.

    Such a word is most often in an entity whose ends or type are unclear, so it would be wrong to teach it as O.
    """
    margins = {span: _log_odds(probability) - _log_odds(thresholds.add) for span, probability in likely.items()}
    for span in sentence.spans:
        margins[span] = _log_odds(likely.get(span, 0)) - _log_odds(thresholds.keep) if thresholds.keep else math.inf
    spans = limits.choose(sorted((span for span in margins if margins[span] > 0), key=lambda span: -margins[span]))

    in_an_entity = np.zeros(len(sentence.words))
    for span, probability in likely.items():
        in_an_entity[span.start : span.end] += probability
    doubted = set(np.flatnonzero(in_an_entity > min(thresholds.add, 0.5)).tolist()) - words_in(spans)
    return replace(sentence, spans=sorted([*spans, *(Span(word, word + 1, DOUBTED) for word in doubted)]))


def words_in(spans: Iterable[Span]) -> set[int]:
    return {word for span in spans for word in range(span.start, span.end)}


def _log_odds(probability: float) -> float:
    clipped = min(max(probability, 1e-4), 1 - 1e-4)
    return math.log(clipped / (1 - clipped))
