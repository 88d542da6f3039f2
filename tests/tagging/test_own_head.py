"""A researcher's own head and recipe work with the stock commands."""

import json
import runpy
import signal
import sys

import pytest
import torch
from helpers import ROOT, TINY_TRAINING, at_step, json_lines
from safetensors.torch import load_file

import ner
from ner.tagging import heads

OWN_HEAD = ROOT / "examples/own_head.py"


@pytest.fixture(autouse=True)
def only_the_built_in_heads(monkeypatch):
    monkeypatch.setattr(heads, "HEADS", dict(heads.HEADS))


@pytest.fixture
def train(trained, cli):
    """Runs a training command with the BiLSTM head."""

    def run(command, *more, status=0):
        settings = [f"train.{key}={value}" for key, value in TINY_TRAINING.items()]
        settings += [f"encoder.name={trained}", "tagging.head=bilstm", "data.train.path=sample", "data.train.sample=40"]
        return cli(command, "--import", OWN_HEAD, "--set", *settings, *more, status=status)

    return run


def test_the_bilstm_learns_predicts_and_is_scored(train, cli, write, tmp_path):
    names = write("Ada Lovelace\nLondon\n", "names.txt")
    longer = ["train.steps=40", "train.eval_every=40", "train.lr=1e-3", "train.head_lr=2e-2", "data.train.sample=200"]
    train("train", f"tagging.options.gazetteer={names}", *longer, "--out", tmp_path / "run")
    names.unlink()

    model = ["--ckpt", tmp_path / "run", "--import", OWN_HEAD, "--json"]
    assert json.loads(cli("evaluate", *model, "--data", "sample:train").out)["micro"]["f1"] > 0.7
    texts = write("Ella Fitzgerald won an amateur contest in Harlem.\nHarlem\n")
    first, _ = json_lines(cli("predict", *model, texts).out)
    assert [entity["text"] for entity in first["entities"]] == ["Ella Fitzgerald", "Harlem"]
    weights = load_file(tmp_path / "run/best/model.safetensors")
    assert weights["is_listed"].sum() == 3
    assert weights["listed"].any()


def test_a_checkpoint_holds_the_name_and_every_setting_but_no_code(train, cli, tmp_path):
    train("train", "--out", tmp_path / "run")
    stored = (tmp_path / "run/best/ner.json").read_text()
    assert json.loads(stored)["tagging"]["options"] == {"size": 64, "gazetteer": None}
    assert "own_head" not in stored
    del heads.HEADS["bilstm"]
    assert "--import" in cli("evaluate", "--ckpt", tmp_path / "run", status=2).err


def test_the_bilstm_resumes_to_the_same_bits(train, tmp_path, monkeypatch):
    train("train", "--out", tmp_path / "whole")
    at_step(monkeypatch, 3, lambda: signal.raise_signal(signal.SIGTERM))
    train("train", "--out", tmp_path / "broken", status=128 + signal.SIGTERM)
    changed = train("train", "tagging.options.size=8", "--out", tmp_path / "broken", "--resume", status=2)
    assert "tagging.options.size was 64 and is now 8" in changed.err
    assert "resumed at step 4" in train("train", "--out", tmp_path / "broken", "--resume").err
    whole, broken = ((tmp_path / run / "last/model.safetensors").read_bytes() for run in ("whole", "broken"))
    assert whole == broken


def test_a_sweep_varies_the_heads_own_setting(train, tmp_path):
    train("sweep", "train.steps=1", "--grid", "tagging.options.size=4,8", "--out", tmp_path)
    for size in (4, 8):
        weights = load_file(tmp_path / f"tagging.options.size={size}/seed-0/best/model.safetensors")
        assert weights["classifier.weight"].shape[1] == 2 * size
    assert "size" in train("train", "tagging.options.sise=4", "--out", tmp_path / "typo", status=2).err


def test_a_warm_start_keeps_every_layer_of_the_head(train, tmp_path):
    first = train("train", "--out", tmp_path / "first")
    assert "lstm.*" in first.err and "must be learnt afresh" in first.err
    still = [f"encoder.name={tmp_path / 'first'}", "train.lr=1e-12", "train.head_lr=1e-12", "train.steps=1"]
    assert "afresh" not in train("train", *still, "--out", tmp_path / "second").err
    before, after = (load_file(tmp_path / run / "best/model.safetensors") for run in ("first", "second"))
    torch.testing.assert_close(after, before)


def test_a_term_list_is_learnt_with_the_heads_own_loss(checkpoint, write, tmp_path):
    losses = []

    class Watched(heads.SoftmaxHead):
        def loss(self, scores, batch):
            loss, count = super().loss(scores, batch)
            losses.append(float(loss.detach()) / count)
            return loss, count

    ner.register_head("watched", Watched)
    teacher = {"terms": str(write("Harlem\tLOC\n", "terms.tsv")), "unlabelled": "sample:train"}
    config = {"encoder": {"name": str(checkpoint())}, "tagging": {"head": "watched"}, "teacher": teacher}
    ner.train(config | {"train": TINY_TRAINING}, tmp_path / "run")
    logged = [line["train_loss"] for line in json_lines((tmp_path / "run/metrics.jsonl").read_text())]
    assert logged == pytest.approx(losses)


def test_lora_saves_a_merged_checkpoint(checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ner.training.settings.FEWEST_DEFAULT_STEPS", 1)
    monkeypatch.setattr("ner.training.settings.DEFAULT_EPOCHS", 1)
    monkeypatch.setattr(sys, "argv", ["lora.py", str(checkpoint())])
    runpy.run_path(str(ROOT / "examples/lora.py"))

    before, after = (load_file(folder / "model.safetensors") for folder in (checkpoint(), tmp_path / "runs/lora/best"))
    query, words = "bert.encoder.layer.0.attention.self.query.weight", "bert.embeddings.word_embeddings.weight"
    assert torch.linalg.matrix_rank(after[query] - before[query], atol=1e-5) == 8
    assert after[words].equal(before[words])
    results = json.loads((tmp_path / "runs/lora/results.json").read_text())
    assert ner.evaluate("runs/lora", "sample:dev")["micro"] == results["dev"]["micro"]
