"""Mends noisy labels with the probabilities of a tagger that has seen them too briefly to learn them by heart.

No clean label is needed. How much to change is read from the labels themselves: a labeller that wavers over the same
name also invents entities, and a tagger that finds many more entities shows that the labeller misses some.
The constants were chosen on a term list, a weak tagger and simulated labellers, over three corpora.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ner.scoring.calibration import log_odds
from ner.tagging.decoding.decoder import LEAST_LIKELY
from ner.text.document import Sentence, Span
from ner.text.names import uses_of_names
from ner.text.span_limits import SpanLimits

FEWEST_USES = 4  # of a name, to tell what it is usually labelled
USUAL_WAVERING = 0.05  # in clean labels, since some names really are ambiguous
WAVERING_OF_MISSES = 0.25  # what a labeller's misses add to that, as a share of them
DROPPED_FOR_EACH_INVENTED = 1.5  # since rare names, which show no wavering, are wrong more often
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
    invented = max(wavering(sentences) - USUAL_WAVERING - WAVERING_OF_MISSES * (1 - plain_case), 0)
    dropped = min(DROPPED_FOR_EACH_INVENTED * invented, 0.5)
    keep = max(float(np.quantile(of_labels, dropped)), LEAST_LIKELY) if dropped else 0.0
    least = LEAST_FOR_A_NEW_ENTITY * coverage * plain_case
    extra = sum(
        probability > least and words_in([span]).isdisjoint(words_in(sentence.spans))
        for sentence, own in pairs
        for span, probability in own.items()
    )
    if not invented and extra <= USUAL_EXTRA * len(of_labels):
        return None
    add = least + 2 * invented * plain_case
    return Thresholds(min(keep, add), add)


def relabel(labels: Sequence[Span], likely: Likely, thresholds: Thresholds, limits: SpanLimits) -> list[Span]:
    """Returns a sentence's spans that pass their threshold. Of two that clash, the one that passes by more wins."""
    logit = partial(log_odds, margin=1e-4)
    margins = {span: logit(probability) - logit(thresholds.add) for span, probability in likely.items()}
    for span in labels:
        margins[span] = logit(likely.get(span, 0)) - logit(thresholds.keep) if thresholds.keep else math.inf
    return limits.choose(sorted((span for span in margins if margins[span] > 0), key=lambda span: -margins[span]))


def words_in(spans: Iterable[Span]) -> set[int]:
    return {word for span in spans for word in range(span.start, span.end)}
