"""The CRF head against brute force, and in the runs that it can and cannot serve."""

import itertools
import json
import math
import re

import pytest
import torch
from helpers import LABELS, TINY_TRAINING, losses, started, torchrun, words_of
from safetensors.torch import load_file

import ner
from ner.tagging.decoding.scheme import labels_for
from ner.tagging.examples import Gold
from ner.text.document import Span
from ner.text.tags import tags_to_spans

VALID = "(O |B-LOC (I-LOC )*|B-PER (I-PER )*)*"


@pytest.fixture
def head(checkpoint):
    head = started(checkpoint(), LABELS, head="crf").model.head.eval()
    torch.manual_seed(0)
    for weight in head.parameters():
        torch.nn.init.normal_(weight, std=0.3 if weight is head.classifier.weight else 1.0)
    return head


def scores_of_all_paths(head, emissions):
    """Each valid sequence of tags, with its score."""
    scores = {}
    for path in map(list, itertools.product(range(len(LABELS)), repeat=len(emissions))):
        tags = tuple(LABELS[index] for index in path)
        if re.fullmatch(VALID, "".join(tag + " " for tag in tags)):
            ends = head.start_scores[path[0]] + head.end_scores[path[-1]]
            scores[tags] = ends + emissions[range(len(path)), path].sum() + head.transitions[path[:-1], path[1:]].sum()
    return scores


def log_sum(scores):
    return torch.stack(list(scores)).logsumexp(0)


def test_the_partition_function_equals_brute_force(head):
    lengths = [2, 4, 1, 4, 3]
    emissions = torch.randn(sum(lengths), len(LABELS))
    expected = [log_sum(scores_of_all_paths(head, part).values()) for part in emissions.split(lengths)]
    torch.testing.assert_close(head.log_partition(emissions[:, None], lengths)[0], sum(expected))


def test_extreme_emissions_give_a_finite_loss_whose_gradient_leads_to_the_gold(head):
    emissions = torch.full((400, len(LABELS)), -2000.0)
    emissions[::2, LABELS.index("I-LOC")] = emissions[1::2, LABELS.index("I-PER")] = 0  # no valid sequence is likely
    loss, _ = head.loss(emissions.requires_grad_(), [Gold(400, [], None)])
    loss.backward()
    assert 0 < loss < math.inf
    assert all(each.grad.isfinite().all() for each in (emissions, head.transitions))
    assert (emissions.grad[:, 0] < 0).all()


def test_the_loss_keeps_no_pair_of_tags_for_each_word(checkpoint):
    labels = labels_for(f"T{number}" for number in range(100))
    head = started(checkpoint(), labels, head="crf").model.head
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.numel()), lambda _: None):
        head.loss(torch.zeros(200, len(labels), requires_grad=True), [Gold(50, [], None)] * 4)
    assert sum(kept) < 200 * len(labels) ** 2 / 5


def test_the_loss_and_its_gradient_equal_brute_force_also_with_partial_labels(head):
    hidden = torch.randn(7, 32)
    batch = [Gold(3, [Span(0, 2, "PER"), Span(1, 2, "LOC")], None), Gold(4, [Span(1, 2, "PER")], frozenset(["PER"]))]
    whole, partial = (scores_of_all_paths(head, part) for part in head(hidden, [3, 4], []).split([3, 4]))
    agreeing = [
        score
        for tags, score in partial.items()
        if [span for span in tags_to_spans(tags) if span.label == "PER"] == batch[1].spans
    ]
    expected = log_sum(whole.values()) - whole["B-PER", "I-PER", "O"] + log_sum(partial.values()) - log_sum(agreeing)
    loss, count = head.loss(head(hidden, [3, 4], []), batch)
    assert count == 7 and len(agreeing) > 1
    torch.testing.assert_close(loss, expected)
    weights = list(head.parameters())
    torch.testing.assert_close(torch.autograd.grad(loss, weights), torch.autograd.grad(expected, weights))


@torch.no_grad()
def test_decoding_and_confidences_equal_brute_force(head):
    for length in [1, 2, 3, 4] * 4:
        emissions = torch.randn(length, len(LABELS))
        scores = scores_of_all_paths(head, emissions)
        best = max(scores, key=scores.get)
        total = log_sum(scores.values())
        expected = {
            span: (log_sum(score for tags, score in scores.items() if span in tags_to_spans(tags)) - total).exp().item()
            for span in tags_to_spans(best)
        }
        assert dict(head.decode(emissions.numpy())) == pytest.approx(expected, abs=1e-5)


def config(encoder, **sections):
    base = {"encoder": {"name": str(encoder), "dropout": 0}, "tagging": {"head": "crf"}, "train": TINY_TRAINING}
    return base | sections


def test_a_crf_learns_transitions_and_its_checkpoint_keeps_them(trained, cli, tmp_path):
    train = TINY_TRAINING | {"steps": 20, "eval_every": 20, "lr": 1e-4, "head_lr": 0.05}
    results = ner.train(config(trained, train=train), tmp_path / "run")
    assert load_file(tmp_path / "run/best/model.safetensors")["transitions"].abs().max() > 0.1
    evaluated = json.loads(cli("evaluate", "--ckpt", tmp_path / "run", "--json", "--precision", "fp32").out)
    assert evaluated == results["test"]["sample"]
    gold = ner.read("sample:train")
    assert ner.score(gold, ner.load(tmp_path / "run").tag(words_of(gold)))["micro"]["f1"] > 0.9

    flags = ["train", "--out", tmp_path / "student", "--set", "teacher.unlabelled=sample", f"encoder.name={trained}"]
    assert "cannot learn from a teacher" in cli(*flags, f"teacher.ckpt={trained}", "tagging.head=crf", status=2).err
    all_subwords = cli(*flags, f"teacher.ckpt={trained}", "tagging={head: crf, subwords: all}", status=2)
    assert "tagging.subwords does not work with the crf" in all_subwords.err
    cli(*flags, f"teacher.ckpt={tmp_path / 'run'}", "train.steps=2")
    assert json.loads((tmp_path / "student/results.json").read_text())["dev"]["micro"]["f1"] > 0.7


def test_stages_with_a_crf_grow_its_transitions_but_cannot_distil(checkpoint, tmp_path):
    stages = [{"name": name, "path": "sample", "types": [name]} for name in ("LOC", "PER")]
    with pytest.raises(ValueError, match="has no soft loss; set continual.distil=0"):
        ner.train(config(checkpoint(), continual={"stages": stages}), tmp_path)
    method = {"stages": stages, "distil": 0, "ewc": 1e6, "fisher_examples": 20}
    ner.train(config(checkpoint(), continual=method), tmp_path)
    first, second = (
        load_file(tmp_path / f"stages/{number}/best/model.safetensors")["transitions"] for number in (1, 2)
    )
    assert second.shape == (5, 5) and first[0, 0].abs() > 0.01
    assert second[0, 0].item() == pytest.approx(first[0, 0].item(), abs=0.005)


def test_a_head_that_cannot_go_on_in_stages_costs_no_earlier_run(checkpoint, tmp_path):
    ner.train(config(checkpoint()), tmp_path / "crf")
    earlier = ner.train(config(checkpoint()), tmp_path / "good")
    later = {"continual": {"after": str(tmp_path / "crf")}, "data": {"train": "sample-relations"}}
    with pytest.raises(ValueError, match="has no soft loss"):
        ner.train(later, tmp_path / "good", overwrite=True)
    later["continual"]["distil"] = 0
    with pytest.raises(ValueError, match="layers"):
        ner.train(later | {"encoder": {"layers": 9}}, tmp_path / "good", overwrite=True)
    assert json.loads((tmp_path / "good/results.json").read_text()) == earlier


def test_relations_with_a_crf_in_two_processes(checkpoint, write, tmp_path):
    settings = config(checkpoint(), task="relations")
    torchrun(write(json.dumps(settings)), tmp_path / "two")
    ner.train(settings, tmp_path / "one")
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), rel=0.02)  # the pair head has dropout
