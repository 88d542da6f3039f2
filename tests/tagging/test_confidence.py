"""Confidences: span marginals against brute force, calibration, and the thresholds that users ask for."""

import itertools
import json
import math
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import started

import ner
from ner.config.sections import TaggingConfig
from ner.scoring.calibration import Judged, confidence_report, fit_calibration, threshold_for, wilson_lower_bound
from ner.tagging.decoding import tags
from ner.tagging.heads.crf import CrfHead
from ner.tagging.heads.softmax import SoftmaxHead
from ner.text.tags import tags_to_spans

SCHEMES = {
    "IOB2": ["O", "B-LOC", "I-LOC", "B-PER", "I-PER"],
    "IO": ["O", "I-LOC", "I-PER"],
    "uneven": ["O", "I-LOC", "B-PER", "I-PER"],
    "BIOES": ["O", "B-PER", "I-PER", "E-PER", "S-PER"],
}


@pytest.mark.parametrize("decoding", ["viterbi", "argmax"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_spans_probability_is_that_of_all_sequences_that_hold_it(checkpoint, scheme, decoding):
    labels = SCHEMES[scheme]
    encoder = started(checkpoint(), labels).model.encoder
    head = SoftmaxHead(encoder.config, labels, TaggingConfig(decoding=decoding))
    rules = head.scheme
    random = np.random.default_rng(0)
    for length in [1, 2, 3, 4] * 2:
        scores = random.normal(size=(length, len(labels))) * 2
        weights, total = Counter(), 0
        for path in map(np.array, itertools.product(range(len(labels)), repeat=length)):
            is_valid = (
                rules.may_start[path[0]] and rules.may_end[path[-1]] and rules.may_follow(path[:-1], path[1:]).all()
            )
            if is_valid or decoding == "argmax":
                weight = math.exp(scores[range(length), path].sum())
                total += weight
                weights.update(dict.fromkeys(tags_to_spans([labels[index] for index in path]), weight))
        expected = {span: weight / total for span, weight in weights.items() if weight / total > 1e-3}
        assert head.decoder().likely_spans(scores) == pytest.approx(expected)
        for span, probability in head.decode(scores):
            assert probability == pytest.approx(weights[span] / total)


@pytest.mark.parametrize("decoding", ["viterbi", "argmax"])
@pytest.mark.parametrize("head_class", [SoftmaxHead, CrfHead])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_sentences_get_the_same_entities_together_as_alone(checkpoint, monkeypatch, scheme, head_class, decoding):
    labels = SCHEMES[scheme]
    head = head_class(started(checkpoint(), labels).model.encoder.config, labels, TaggingConfig(decoding=decoding))
    torch.manual_seed(0)
    for weight in head.parameters():
        torch.nn.init.normal_(weight)
    random = np.random.default_rng(0)
    sentences = [random.normal(size=(length, len(labels))) * 2 for length in random.integers(1, 9, size=40)]
    monkeypatch.setattr(tags, "BATCH_PAIRS", 100 * len(labels) ** 2)
    for together, scores in zip(head.decoder().decode_all(sentences), sentences, strict=True):
        assert dict(together) == pytest.approx(dict(head.decode(scores)), abs=1e-12)


def test_extreme_scores_and_long_sentences_give_finite_probabilities(checkpoint):
    head = started(checkpoint(), SCHEMES["IOB2"]).model.head
    scores = np.full((3000, 5), -2000.0, dtype=np.float32)
    scores[::2, 2] = scores[1::2, 4] = 0  # each word is sure of a tag that cannot follow the last
    entities = head.decode(scores)
    assert entities and all(0 <= probability <= 1 for _, probability in entities)


def test_calibration_mends_an_overconfident_tagger():
    random = np.random.default_rng(0)
    log_odds = random.normal(3, 3, size=8000)
    is_right = random.random(8000) < 1 / (1 + np.exp(-(0.4 * log_odds - 0.5)))
    judged = list(map(Judged, 1 / (1 + np.exp(-log_odds)), is_right))
    calibration = fit_calibration(judged[:4000])
    assert (calibration.slope, calibration.bias) == pytest.approx((0.4, -0.5), abs=0.08)
    mended = [Judged(calibration(confidence), right) for confidence, right in judged[4000:]]
    assert confidence_report(judged[4000:], 4000)["error"] > 0.15 > 0.03 > confidence_report(mended, 4000)["error"]


@pytest.mark.parametrize(
    "judged",
    [
        [Judged(1.0, True)] * 30,
        [Judged(0.2, True)] * 30,
        [Judged(0.999, False)] * 30,
        [Judged(0.99, False), Judged(0.3, True)] * 100,
        [Judged(1.0, True), Judged(0.0, False)] * 100,
    ],
)
def test_calibration_keeps_the_order_and_the_mean_on_odd_dev_sets(judged):
    calibration = fit_calibration(judged)
    assert 0 < calibration(0.1) < calibration(0.5) < calibration(0.9) < 1
    mean = np.mean([calibration(entity.confidence) for entity in judged])
    assert mean == pytest.approx(np.mean([entity.is_right for entity in judged]), abs=0.04)


def test_the_error_and_the_thresholds_by_hand():
    judged = [Judged(1.0, True), Judged(0.9, False), Judged(0.55, True), Judged(0.55, True)]
    report = confidence_report(judged, num_gold=6)
    assert report["error"] == pytest.approx((2 * 0.45 + 2 * 0.45) / 4)
    rows = {row["threshold"]: (row["precision"], row["recall"], row["predicted"]) for row in report["thresholds"]}
    assert (rows[0.0], rows[0.9], rows[0.99]) == ((0.75, 0.5, 4), (0.5, 1 / 6, 2), (1.0, 1 / 6, 1))
    assert confidence_report([], 3, 0.9)["error"] is None


def test_a_threshold_needs_enough_entities_to_support_it():
    assert wilson_lower_bound(10, 10) == pytest.approx(10 / (10 + 1.645**2))
    assert threshold_for(0.9, [Judged(0.99, True)] * 10)[0] is None
    judged = [Judged(0.99, True)] * 100 + [Judged(0.8, True)] * 20 + [Judged(0.6, True), Judged(0.6, False)] * 50
    assert threshold_for(0.9, judged)[0] == 0.8


@pytest.fixture(scope="module")
def calibrated(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("calibrated") / "run"
    ner.train({"encoder": {"name": str(trained)}, "train": {"steps": 1, "lr": 1e-6, "device": "cpu"}}, out)
    return out


def test_a_checkpoint_is_calibrated_on_dev_and_loads_without_that(calibrated, cli, tmp_path):
    dev = json.loads(cli("evaluate", "--ckpt", calibrated, "--data", "sample:dev", "--json").out)
    mean = sum(row["confidence"] * row["predicted"] for row in dev["confidence"]["bins"]) / dev["micro"]["predicted"]
    assert mean == pytest.approx(dev["micro"]["precision"], abs=0.03)
    assert "confidences are rough" in cli("evaluate", "--ckpt", calibrated).err

    bare = shutil.copytree(calibrated / "best", tmp_path / "bare")
    stored = json.loads((bare / "ner.json").read_text())
    assert stored.pop("calibration")["entities"] == dev["micro"]["predicted"]
    (bare / "ner.json").write_text(json.dumps(stored))
    printed = cli("evaluate", "--ckpt", bare, "--data", "sample:dev", "--json")
    raw = json.loads(printed.out)
    assert "not calibrated" in printed.err
    assert raw["micro"] == dev["micro"] and raw["confidence"]["error"] != dev["confidence"]["error"]


def test_the_threshold_that_evaluate_names_gives_what_it_says(calibrated, cli, tmp_path):
    flags = ["--ckpt", calibrated, "--data", "sample:train", "sample:test"]
    report = json.loads(cli("evaluate", *flags, "--target-precision", 0.95, "--json").out.splitlines()[0])
    found = report["confidence"]["target"]["found"]
    cli(
        "predict", "--ckpt", calibrated, "sample:train", "--min-confidence", found["threshold"], "--out", tmp_path / "p"
    )
    scores = json.loads(cli("score", "sample:train", tmp_path / "p", "--json").out)["micro"]
    assert (scores["precision"], scores["recall"]) == pytest.approx((found["precision"], found["recall"]))

    printed = cli("evaluate", *flags, "--target-precision", 0.95, "--report", tmp_path / "r.html").out
    assert f"use --min-confidence {found['threshold']:g}" in printed and "supports no threshold" in printed
    assert "least confidence" in printed and "Precision by confidence" in (tmp_path / "r.html").read_text()
    assert "between 0 and 1" in cli("evaluate", *flags, "--target-precision", 95, status=2).err
    assert "from 0 to 1" in cli("predict", "--ckpt", calibrated, "--min-confidence", "nan", status=2).err


def test_a_least_confidence_drops_entities_and_the_relations_that_they_are_in(linked):
    extractor = ner.load(linked)
    texts = [document.with_text().text for document in ner.read("sample-relations:train")]
    records = extractor.predict(texts)
    least = float(np.median([entity["score"] for record in records for entity in record["entities"]]))

    def facts(record):
        ends = record["entities"]
        return [(ends[link["head"]], link["label"], ends[link["tail"]]) for link in record["relations"]]

    confident = extractor.predict(texts, min_confidence=least)
    for whole, part in zip(records, confident, strict=True):
        assert part["entities"] == [entity for entity in whole["entities"] if entity["score"] >= least]
        assert facts(part) == [fact for fact in facts(whole) if min(fact[0]["score"], fact[2]["score"]) >= least]
    assert 0 < sum(len(facts(record)) for record in confident) < sum(len(facts(record)) for record in records)
    with pytest.raises(ValueError, match="from 0 to 1"):
        extractor.stream(texts, min_confidence="high")
