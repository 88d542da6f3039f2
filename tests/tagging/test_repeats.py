"""Carrying acronyms and repeated names through a document."""

import json
import shutil

import pytest

import ner
from ner.data.matching import with_entities
from ner.scoring.calibration import Judged
from ner.tagging.evaluate import evaluation_of
from ner.tagging.repeats import carry, precision_if_it_gains
from ner.tagging.train import as_corpus, learn_to_carry
from ner.text.document import Span
from ner.text.splitter import split_text

ABSTRACT = "Wilson disease (WD) is rare. WD and gout differ, as wd and Gout do. We saw gout in WD."


def tagged(text, *starts_and_names):
    spans = [Span(start, start + len(name), "Disease") for start, name in starts_and_names]
    document = with_entities(split_text(text), spans)
    for sentence in document.sentences:
        sentence.confidences = [0.9] * len(sentence.spans)
    return document


def names(document):
    scores = [score for sentence in document.sentences for score in sentence.confidences]
    return [(document.text[start:end], score) for (start, end, _), score in zip(document.entities, scores, strict=True)]


def test_each_rule_tags_the_other_uses_with_its_own_precision():
    document = tagged(ABSTRACT, (0, "Wilson disease"), (36, "gout"))
    assert names(carry(document, {})) == [("Wilson disease", 0.9), ("gout", 0.9)]
    assert names(carry(document, {"acronyms": 0.8, "repeats": 0.6})) == [
        *[("Wilson disease", 0.9), ("WD", 0.8), ("WD", 0.8)],
        *[("gout", 0.9), ("gout", 0.6), ("WD", 0.8)],
    ]


def test_one_slip_does_not_spread():
    assert names(carry(tagged("Will we? Will you? Will they?", (0, "Will")), {"repeats": 0.6})) == [("Will", 0.9)]


@pytest.mark.parametrize(("right", "added", "expected"), [(0, 0, None), (1, 1, None), (10, 20, None), (17, 18, 0.9)])
def test_a_rule_needs_evidence_that_it_gains(right, added, expected):
    before = [Judged(0.9, True)] * 50
    after = before + [Judged(1.0, number < right) for number in range(added)]
    assert precision_if_it_gains(before, after, f1=0.8) == expected


def test_dev_turns_on_only_the_rule_that_gains(trained):
    tagger = ner.load(trained)
    acronyms = [(place, "WD") for place in (16, 29, 83)]
    gold = [tagged(ABSTRACT, (0, "Wilson disease"), (36, "gout"), *acronyms)] * 5
    predicted = [tagged(ABSTRACT, (0, "Wilson disease"), (36, "gout"))] * 5
    (evaluation,) = learn_to_carry(tagger, [evaluation_of(tagger, as_corpus(gold), gold, predicted)])
    assert tagger.carried == {"acronyms": 0.941}
    assert [document.entities for document in evaluation.predicted] == [document.entities for document in gold]


def test_the_checkpoint_remembers(trained, tmp_path):
    folder = shutil.copytree(trained / "best", tmp_path / "best")
    settings = json.loads((folder / "ner.json").read_text()) | {"carried": {"acronyms": 0.875}}
    (folder / "ner.json").write_text(json.dumps(settings))
    tagger = ner.load(folder)
    document = tagged(ABSTRACT, (0, "Wilson disease"))
    (predicted,) = tagger.with_predictions([document], document.sentences)
    assert names(predicted) == [("Wilson disease", 0.9), *[("WD", 0.875)] * 3]


def test_a_name_takes_its_usual_type_unless_there_is_a_tie():
    for text, expected in (("Ada, Ada or Ada", ["Disease"] * 3), ("Ada, Ada", ["PER", "Disease"])):
        document = tagged(text, *[(place, "Ada") for place in (0, 5, 12) if place < len(text)])
        document.sentences[0].spans[0] = Span(0, 1, "PER")
        assert [span.label for span in carry(document, {"repeats": 0.6}).entities] == expected
