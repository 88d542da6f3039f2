"""Changes training sentences at random: swaps their mentions, changes their case, and takes their context away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ner.config.sections import AugmentConfig
from ner.tagging.examples import Example
from ner.tagging.tagger import Tagger
from ner.text.document import Document, Sentence, Span, counted_from, without_overlaps

Name = tuple[tuple[str, ...], str]  # its words and its type


class Replacement(NamedTuple):
    words: tuple[str, ...]
    spans: tuple[Span, ...]  # itself and the entities inside it, counted from its first word


class Augmenter:
    """Draws a new variant of an example each time that it is trained on."""

    def __init__(
        self, tagger: Tagger, examples: Sequence[Example], settings: AugmentConfig, more_names: Iterable[Name] = ()
    ) -> None:
        self.tagger = tagger
        self.settings = settings
        # Each name is listed once, so that rare names are drawn as often as common ones.
        by_type = defaultdict(set)
        for example in examples:
            for sentence in example.sentences:
                for span, mention in replaceable_mentions(sentence):
                    by_type[span.label].add(mention)
        for words, label in more_names:
            by_type[label].add(Replacement(words, (Span(0, len(words), label),)))
        self.mentions = {name: sorted(mentions) for name, mentions in by_type.items()}

    def __call__(self, example: Example, rng: np.random.Generator) -> list[Example]:
        """Returns the variant. It is several examples if it has outgrown its window, or has been parted."""
        sentences = [self.swap_mentions(sentence, rng) for sentence in example.sentences]
        if rng.random() < self.settings.case:
            recase = str.lower if rng.random() < 0.5 else str.upper
            sentences = [replace(sentence, words=list(map(recase, sentence.words))) for sentence in sentences]
        is_parted = self.settings.lone and rng.random() < self.settings.lone
        parts = [[sentence] for sentence in sentences] if is_parted else [sentences]
        return self.tagger.examples_in_units([Document(part, annotated=example.gold[0].annotated) for part in parts])

    def swap_mentions(self, sentence: Sentence, rng: np.random.Generator) -> Sentence:
        """Replaces each outermost mention with the chance `augment.mentions` (Dai and Adel 2020)."""
        words = sentence.words
        spans = sentence.spans
        for old, _ in reversed(list(replaceable_mentions(sentence))):  # from the end, so that earlier places stay true
            if rng.random() < self.settings.mentions:
                choices = self.mentions[old.label]
                new = choices[rng.integers(len(choices))]
                shrinkage = old.end - old.start - len(new.words)
                words = [*words[: old.start], *new.words, *words[old.end :]]
                spans = [
                    *(span for span in spans if span.end <= old.start),
                    *(counted_from(-old.start, span) for span in new.spans),
                    *(counted_from(shrinkage, span) for span in spans if span.start >= old.end),
                ]
        return Sentence(words, spans)


def replaceable_mentions(sentence: Sentence) -> Iterator[tuple[Span, Replacement]]:
    """Yields the outermost entities in order, except those that another entity crosses."""
    for outer in without_overlaps(sentence.spans):
        touching = [span for span in sentence.spans if span.start < outer.end and outer.start < span.end]
        if all(outer.start <= span.start and span.end <= outer.end for span in touching):
            inside = tuple(counted_from(outer.start, span) for span in touching)
            yield outer, Replacement(tuple(sentence.words[outer.start : outer.end]), inside)
