"""TensorBoard and Weights & Biases."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
import yaml
from helpers import ROOT, TINY_TRAINING, json_lines

import ner
from ner.data.corpora import SAMPLE


@pytest.fixture
def config(checkpoint, tmp_path):
    """Writes a config for a tiny run, with changes to any of its sections."""

    def make(**changes):
        sets = {role: {"path": "sample", "sample": size} for role, size in (("train", 25), ("dev", 7), ("test", 5))}
        values = {"encoder": {"name": str(checkpoint())}, "data": sets, "train": TINY_TRAINING}
        values |= {section: values.get(section, {}) | change for section, change in changes.items()}
        (tmp_path / "config.yml").write_text(yaml.safe_dump(values))
        return tmp_path / "config.yml"

    return make


def curve(run, key="train_loss"):
    return [(each["step"], each[key]) for each in json_lines((run / "metrics.jsonl").read_text()) if key in each]


def test_tensorboard_gets_the_numbers(config, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = tmp_path / "run"
    ner.train(config(tracking={"tensorboard": True}), run)
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("train_loss")
    assert [(event.step, pytest.approx(event.value)) for event in events] == curve(run)


def test_wandb_gets_numbers_and_settings_only(config, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.delenv("WANDB_ERROR_REPORTING", raising=False)
    monkeypatch.setattr(socket, "gethostname", lambda: "secret-host")
    monkeypatch.setattr(sys, "argv", ["secret-script.py", "--set", "data.train=secret-argument"])
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    subprocess.run(["git", "-C", tmp_path, "remote", "add", "origin", "secret-remote"], check=True)
    monkeypatch.chdir(tmp_path)
    train, dev = (str(shutil.copy(SAMPLE / "dev.txt", f"secret-{role}.txt")) for role in ("train", "dev"))
    data = {"train": {"path": train, "rename": {"PER": "secret-type"}}, "dev": [dev, "sample:test"]}
    ner.train(config(tracking={"wandb": "tests"}, data=data), tmp_path / "run")

    (offline,) = tmp_path.glob("run/wandb/offline-run-*")
    sent = next(offline.glob("*.wandb")).read_bytes()  # all that `wandb sync` uploads, beside files/
    assert [word for word in ("dev_f1", "train_loss", "batch_size", "cosine") if word.encode() not in sent] == []
    private = ("secret", "Curie", "sentences, ", "safetensors", tmp_path, checkpoint(), ROOT, sys.prefix)
    assert [word for word in private if str(word).encode() in sent] == []
    assert list(offline.glob("files/*")) == []
    assert os.environ["WANDB_ERROR_REPORTING"] == "false"


def test_a_failing_tracker_does_not_end_the_run(config, cli, tmp_path, monkeypatch):
    from torch.utils.tensorboard import SummaryWriter

    monkeypatch.setattr(SummaryWriter, "add_scalar", lambda *arguments: 1 / 0)
    said = cli("train", "--config", config(tracking={"tensorboard": True}), "--out", tmp_path / "run").err
    assert said.count("tensorboard failed") == 1 and len(curve(tmp_path / "run")) == 8
