"""The span head: its band against a plain loop over spans, and nested entities wherever a tagger is used."""

import itertools
import json
import random
import signal

import pytest
import torch
from helpers import LABELS, TINY_TRAINING, at_step, losses, started, torchrun
from torch.nn import functional as F

import ner
from ner.report.brackets import highlight
from ner.tagging.examples import Gold
from ner.tagging.heads import spans
from ner.text.document import Span, without_overlaps
from ner.text.span_limits import FLAT, WIDEST, SpanLimits, limits_of

PLACES = ["Paris", "London", "Berlin", "Rome", "Oslo"]
LEARNING = TINY_TRAINING | {"steps": 80, "eval_every": 80, "batch_size": 16, "head_lr": 5e-3}
TEXT = "we met the mayor of Rome in Oslo"
NESTED = [(7, 24, "PER"), (20, 24, "LOC"), (28, 32, "LOC")]


def found(record):
    return [(entity["start"], entity["end"], entity["label"]) for entity in record["entities"]]


def random_spans(rng):
    starts = [rng.randrange(8) for _ in range(rng.randrange(6))]
    return sorted(Span(start, start + rng.randint(1, 4), rng.choice("AB")) for start in starts)


def test_limits_keep_all_but_crossing_spans_of_the_data_that_it_came_from():
    rng = random.Random(0)
    for gold in (random_spans(rng) for _ in range(300)):
        assert FLAT.reachable(gold) == without_overlaps(gold)
        kept = limits_of([gold]).reachable(gold)
        assert not any(a.start < b.start < a.end < b.end for a, b in itertools.product(kept, kept))
        if not any(a.start < b.start < a.end < b.end for a, b in itertools.product(gold, gold)):
            assert kept == sorted(set(gold)) == WIDEST.reachable(gold)
    assert limits_of([[Span(0, 2, "A"), Span(0, 2, "B")]]) == SpanLimits(False, True, 2)
    assert limits_of([[Span(0, 3, "A"), Span(2, 3, "A")]]) == SpanLimits(True, False, 3)
    assert limits_of([[Span(0, 2, "A"), Span(1, 3, "A")]]) == SpanLimits(False, False, 2)


@pytest.fixture
def head(checkpoint, monkeypatch):
    monkeypatch.setattr(spans, "BLOCK_WORDS", 4)
    monkeypatch.setattr("ner.tagging.decoding.spans.BLOCK_WORDS", 4)
    head = started(checkpoint(), LABELS, head="spans").model.head.eval()
    torch.manual_seed(0)
    torch.nn.init.normal_(head.width_bias)
    head.widen_limits(SpanLimits(max_width=3))
    return head


def logit_of(head, vectors, span):
    kind = head.types.index(span.label)
    start, end = vectors[span.start].chunk(2)[0], vectors[span.end - 1].chunk(2)[1]
    return start @ head.bilinear[kind] @ end + head.width_bias[kind, span.end - span.start - 1]


def all_spans(length):
    extents = itertools.combinations(range(length + 1), 2)
    return [Span(start, end, name) for start, end in extents for name in ("LOC", "PER") if end - start <= 3]


def test_the_loss_equals_a_loop_over_spans_with_smoothing_and_partial_labels(head):
    hidden = torch.randn(11, 32)
    batch = [Gold(5, [Span(1, 3, "PER")], None), Gold(1, [], None), Gold(5, [Span(0, 1, "LOC")], frozenset(["LOC"]))]
    around = [(0, 3), (2, 3), (1, 2), (1, 4)]
    targets = [
        {Span(1, 3, "PER"): 0.9} | {Span(start, end, "PER"): 0.025 for start, end in around},
        {},
        {Span(0, 1, "LOC"): 0.975, Span(0, 2, "LOC"): 0.025},
    ]
    expected = 0
    for vectors, gold, probabilities in zip(head(hidden, [5, 1, 5], []).split([5, 1, 5]), batch, targets, strict=True):
        for span in all_spans(gold.length):
            # In flat data, a PER that was not annotated still cannot overlap the LOC.
            if gold.annotated is None or span.label == "LOC" or span.start == 0:
                target = torch.tensor(probabilities.get(span, 0.0))
                expected += F.binary_cross_entropy_with_logits(logit_of(head, vectors, span), target)
    loss, count = head.loss(head(hidden, [5, 1, 5], []), batch)
    assert count == 11
    torch.testing.assert_close(loss, expected)
    weights = list(head.parameters())
    torch.testing.assert_close(torch.autograd.grad(loss, weights), torch.autograd.grad(expected, weights))


@torch.no_grad()
def test_decoding_takes_the_best_first_and_nests_only_if_the_data_did(head):
    vectors = head(torch.randn(9, 32), [9], [])
    expected = {span: logit_of(head, vectors, span).sigmoid().item() for span in all_spans(9)}
    assert head.decoder().likely_spans(vectors.numpy()) == pytest.approx(expected, abs=1e-5)
    asked = head.decoder().probabilities(vectors.numpy(), [*expected, Span(0, 4, "LOC")])
    assert asked == pytest.approx([*expected.values(), 0], abs=1e-5)

    outer, inner, crossing, twin = Span(0, 3, "PER"), Span(2, 3, "LOC"), Span(2, 4, "LOC"), Span(0, 3, "LOC")
    probabilities = {outer: 0.9, crossing: 0.8, inner: 0.7, twin: 0.6, Span(5, 6, "LOC"): 0.3}
    assert dict(head.decoder().best_first(probabilities)) == {outer: 0.9}
    head.widen_limits(SpanLimits(nested=True))
    assert dict(head.decoder().best_first(probabilities)) == {outer: 0.9, inner: 0.7}
    head.widen_limits(SpanLimits(multi_type=True))
    assert dict(head.decoder().best_first(probabilities)) == {outer: 0.9, inner: 0.7, twin: 0.6}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Sentences such as TEXT, as character spans, with a relation from each mayor to the place inside."""
    records = []
    for opening, home, there in itertools.product(["we met ", "", "they saw "], PLACES, PLACES):
        mayor = f"{opening}the mayor of {home}"
        text = f"{mayor} in {there}"
        entities = [(len(opening), len(mayor), "PER"), (len(mayor) - len(home), len(mayor), "LOC")]
        entities.append((len(mayor) + 4, len(text), "LOC"))
        entities = [dict(zip(("start", "end", "label"), entity, strict=True)) for entity in entities]
        records.append({"text": text, "entities": entities, "relations": [{"head": 0, "tail": 1, "label": "rules"}]})
    path = tmp_path_factory.mktemp("nested") / "mayors.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def config(encoder, data, **sections):
    base = {"encoder": {"name": str(encoder), "dropout": 0}, "tagging": {"head": "spans"}, "train": LEARNING}
    return base | {"data": {"train": data, "test_fraction": 0.2}} | sections


@pytest.fixture(scope="module")
def nested(checkpoint, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("nested") / "run"
    ner.train(config(checkpoint(), data), out)
    return out


def test_nested_entities_are_learnt_kept_and_written(nested, cli, write, capsys, tmp_path):
    (scores,) = json.loads((nested / "results.json").read_text())["test"].values()
    assert (scores["micro"]["f1"], scores["unreachable"]) == (1.0, 0)
    tagger = ner.load(nested)
    assert tagger.limits == SpanLimits(nested=True, multi_type=False, max_width=4)
    assert found(tagger.predict(TEXT)) == NESTED

    flags = ["predict", "--ckpt", nested, write(TEXT)]
    assert cli(*flags, "--to", "text").out == "we met [the mayor of [Rome LOC] PER] in [Oslo LOC]\n"
    cli(*flags, "--to", "brat", "--out", tmp_path / "brat")
    assert ner.read(tmp_path / "brat")[0].entities == NESTED
    assert "leave out 1 entity that lies inside" in cli(*flags, "--to", "columns").err
    assert tagger.tag([TEXT.split()]) == [["O", "O", "B-PER", "I-PER", "I-PER", "I-PER", "O", "B-LOC"]]
    assert "tags cannot hold 1 entity" in capsys.readouterr().err
    (predictions,) = (nested / "predictions").iterdir()
    assert json.loads(cli("score", predictions, "--json").out)["micro"] == scores["micro"]


def test_colours_return_to_the_outer_entity():
    record = {"text": "a b c", "entities": [{"start": 0, "end": 5, "label": "A"}, {"start": 0, "end": 1, "label": "B"}]}
    assert highlight(record, colour=True) == "\x1b[1;31m[\x1b[1;36m[a B]\x1b[1;31m b c A]\x1b[0m"


def test_too_wide_gold_is_counted_and_a_long_text_is_tagged_to_its_end(nested, cli, write):
    wide = {"text": TEXT, "entities": [{"start": 7, "end": 32, "label": "PER"}]}
    scores = json.loads(cli("evaluate", "--ckpt", nested, "--data", write(json.dumps(wide), "a.jsonl"), "--json").out)
    assert scores["unreachable"] == 1
    text = " ".join([TEXT] * 200)
    assert max(end for _, end, _ in found(ner.load(nested).predict(text))) > len(text) - 200


def test_inspect_and_train_suggest_the_span_head(checkpoint, data, cli, tmp_path):
    assert "75 entities lie inside others; to learn them" in cli("inspect", data).out
    flags = ["--set", f"encoder.name={checkpoint()}", f"data.train={data}", "train.steps=1"]
    assert "use tagging.head: spans" in cli("train", "--out", tmp_path / "flat", *flags, "tagging.head=softmax").err
    assert "chose tagging.head=spans" in cli("train", "--out", tmp_path / "chosen", *flags).err
    printed = cli("train", "--out", tmp_path / "spans", *flags, "tagging={head: spans, context: 40}").err
    assert "the head at 0.002" in printed and "spans: nested, and up to 4 words wide" in printed


@pytest.mark.parametrize(("student", "expected"), [("spans", NESTED), ("softmax", [NESTED[0], NESTED[2]])])
def test_a_span_head_teaches(checkpoint, data, nested, student, expected, tmp_path):
    teacher = {"ckpt": str(nested), "unlabelled": data, "temperature": 1.5, "confidence": 0.6}
    settings = config(checkpoint(), data, teacher=teacher, tagging={"head": student})
    del settings["data"]
    assert ner.train(settings, tmp_path)["dev"]["micro"]["f1"] == 1.0
    tagger = ner.load(tmp_path)
    assert found(tagger.predict(TEXT)) == expected
    assert tagger.calibration.entities == 0  # agreeing with a teacher is not being right


def test_a_flat_teacher_gives_a_flat_student(checkpoint, data, tmp_path):
    ner.train(config(checkpoint(), data, tagging={}), tmp_path / "flat")
    teacher = {"ckpt": str(tmp_path / "flat"), "unlabelled": data, "rename": {"PER": "WHO"}}
    settings = config(checkpoint(), data, teacher=teacher)
    del settings["data"]
    ner.train(settings, tmp_path / "student")
    student = ner.load(tmp_path / "student")
    assert found(student.predict(TEXT)) == [(7, 24, "WHO"), (28, 32, "LOC")] and not student.limits.nested


def test_a_later_stage_adds_a_type_and_keeps_the_nested_ones(data, nested, write, tmp_path):
    with open(data) as lines:
        texts = [json.loads(line)["text"] + " today" for line in lines]
    records = [
        {"text": text, "entities": [{"start": len(text) - 5, "end": len(text), "label": "DAY"}]} for text in texts
    ]
    later = write("".join(json.dumps(record) + "\n" for record in records), "days.jsonl")
    method = {"after": str(nested), "replay": 0, "ewc": 1, "fisher_examples": 5}
    results = ner.train({"continual": method, "data": {"train": str(later)}, "train": LEARNING}, tmp_path / "run")
    assert results["matrix"] == [[1.0, 0.0], [1.0, 1.0]]
    assert found(ner.load(tmp_path / "run").predict(TEXT)) == NESTED


def test_relations_join_an_entity_to_one_inside_it(checkpoint, data, tmp_path):
    (scores,) = ner.train(config(checkpoint(), data, task="relations"), tmp_path)["test"].values()
    assert (scores["relations"]["micro"]["f1"], scores["relations"]["unreachable"]) == (1.0, 0)


def test_two_processes_and_a_resumed_run_train_as_one_does(checkpoint, data, write, monkeypatch, tmp_path):
    settings = config(checkpoint(), data, train=TINY_TRAINING)
    torchrun(write(json.dumps(settings)), tmp_path / "two")
    ner.train(settings, tmp_path / "one")
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), rel=1e-3)
    at_step(monkeypatch, 3, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        ner.train(settings, tmp_path / "stopped")
    ner.train(settings, tmp_path / "stopped", resume=True)
    for name in ("model.safetensors", "ner.json"):
        assert (tmp_path / "stopped/last" / name).read_bytes() == (tmp_path / "one/last" / name).read_bytes()
