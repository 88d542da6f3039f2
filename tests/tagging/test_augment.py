"""Swapping mentions and changing case in training."""

import numpy as np
from helpers import LABELS, started

from ner.config.sections import AugmentConfig
from ner.data.corpora import SAMPLE
from ner.tagging.augment import Augmenter
from ner.text.document import Document, Sentence, Span

TRAIN = str(SAMPLE / "train.txt")


def test_augmenting_moves_every_span_with_its_words(checkpoint):
    tagger = started(checkpoint(), LABELS, head="spans")
    nested = Sentence(
        ["The", "mayor", "of", "Rome", "met", "Bo"], [Span(0, 4, "PER"), Span(3, 4, "LOC"), Span(5, 6, "PER")]
    )
    crossing = Sentence(
        ["New", "York", "Smith", "left", "Oslo"], [Span(0, 2, "LOC"), Span(1, 3, "PER"), Span(4, 5, "LOC")]
    )
    examples = tagger.examples([Document([nested, crossing])])

    def mentions(sentences):
        return {(" ".join(item.words[a:b]).lower(), label) for item in sentences for a, b, label in item.spans}

    augment = Augmenter(tagger, examples, AugmentConfig(mentions=0.7, case=0.5))
    rng = np.random.default_rng(0)
    variants = [variant.sentences[0] for example in examples * 200 for variant in augment(example, rng)]
    assert mentions(variants) == mentions([nested, crossing]) and nested.words[0] == "The"
    texts = {" ".join(variant.words) for variant in variants}
    assert {"Bo met The mayor of Rome", "bo met bo", "NEW YORK SMITH LEFT OSLO"} <= texts


def test_sentences_with_context_are_sometimes_trained_on_alone(checkpoint):
    tagger = started(checkpoint(), LABELS)
    tagger.context = 64
    sentences = [Sentence(["Bo", "left"], [Span(0, 1, "PER")]), Sentence(["in", "Oslo"], [Span(1, 2, "LOC")])]
    (example,) = tagger.examples([Document(sentences)])
    augment = Augmenter(tagger, [example], AugmentConfig(lone=0.5))
    rng = np.random.default_rng(0)
    variants = [augment(example, rng) for _ in range(200)]
    assert all([gold for part in parts for gold in part.gold] == example.gold for parts in variants)
    assert 80 < sum(len(parts) == 2 for parts in variants) < 120
