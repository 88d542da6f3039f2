"""TensorBoard and Weights & Biases."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
from helpers import ROOT, curve

import ner
from ner.data.corpora import SAMPLE


def test_tensorboard_gets_the_numbers(config_file, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = tmp_path / "run"
    ner.train(config_file(tracking={"tensorboard": True}), run)
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("train_loss")
    assert [(event.step, pytest.approx(event.value)) for event in events] == curve(run)


def test_wandb_gets_numbers_and_settings_only(config_file, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.delenv("WANDB_ERROR_REPORTING", raising=False)
    monkeypatch.setattr(socket, "gethostname", lambda: "secret-host")
    monkeypatch.setattr(sys, "argv", ["secret-script.py", "--set", "data.train=secret-argument"])
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    subprocess.run(["git", "-C", tmp_path, "remote", "add", "origin", "secret-remote"], check=True)
    monkeypatch.chdir(tmp_path)
    train, dev = (str(shutil.copy(SAMPLE / "dev.txt", f"secret-{role}.txt")) for role in ("train", "dev"))
    data = {"train": {"path": train, "rename": {"PER": "secret-type"}}, "dev": [dev, "sample:test"]}
    ner.train(config_file(tracking={"wandb": "tests"}, data=data), tmp_path / "run")

    (offline,) = tmp_path.glob("run/wandb/offline-run-*")
    sent = next(offline.glob("*.wandb")).read_bytes()  # all that `wandb sync` uploads, beside files/
    assert [word for word in ("dev_f1", "train_loss", "batch_size", "cosine") if word.encode() not in sent] == []
    private = ("secret", "Curie", "sentences, ", "safetensors", tmp_path, checkpoint(), ROOT, sys.prefix)
    assert [word for word in private if str(word).encode() in sent] == []
    assert list(offline.glob("files/*")) == []
    assert os.environ["WANDB_ERROR_REPORTING"] == "false"


def test_a_failing_tracker_does_not_end_the_run(config_file, cli, tmp_path, monkeypatch):
    from torch.utils.tensorboard import SummaryWriter

    monkeypatch.setattr(SummaryWriter, "add_scalar", lambda *arguments: 1 / 0)
    said = cli("train", "--config", config_file(tracking={"tensorboard": True}), "--out", tmp_path / "run").err
    assert said.count("tensorboard failed") == 1 and len(curve(tmp_path / "run")) == 8
