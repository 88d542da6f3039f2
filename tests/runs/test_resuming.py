"""Stopping and resuming: no run is lost."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
import torch
from helpers import at_step, curve
from safetensors.torch import load_file, save_file

import ner
from ner import storage
from ner.messages import UserError
from ner.runs.folder import RunFolder


def weights(run, which="last"):
    return load_file(run / which / "model.safetensors")


def assert_same_run(first, second):
    for which in ("best", "last"):
        assert (first / which / "model.safetensors").read_bytes() == (second / which / "model.safetensors").read_bytes()
    assert curve(first) == curve(second) and curve(first, "dev_loss") == curve(second, "dev_loss")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
@pytest.mark.parametrize("step", [3, 7])
def test_a_signal_saves_and_resuming_gives_the_same_bits(config_file, cli, tmp_path, monkeypatch, number, step):
    command = ["train", "--config", config_file(encoder={"freeze_embeddings": step == 3}), "--resume", "--out"]
    cli(*command, tmp_path / "whole")
    at_step(monkeypatch, step, lambda: signal.raise_signal(number))
    assert f"stopped at step {step + 1}" in cli(*command, tmp_path / "broken", status=128 + number).err
    assert f"resumed at step {step + 1}" in cli(*command, tmp_path / "broken").err
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_kill_9_leaves_a_run_that_resumes(config_file, cli, tmp_path):
    command = [
        "train",
        "--config",
        config_file(train={"steps": 60, "save_every": 1, "eval_every": 20}),
        "--resume",
        "--out",
    ]
    process = subprocess.Popen([sys.executable, "-m", "ner", *command, tmp_path / "broken"], stderr=subprocess.DEVNULL)
    while not (tmp_path / "broken/last/state.safetensors").exists() and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert "resumed at step" in cli(*command, tmp_path / "broken").err
    cli(*command, tmp_path / "whole")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert not list(tmp_path.rglob("*.partial"))


def test_a_full_disk_at_any_write_leaves_a_run_that_resumes(config_file, cli, tmp_path, monkeypatch):
    command = ["train", "--config", config_file(train={"steps": 2, "eval_every": 1}), "--resume", "--out"]
    writes, failing = [], [0]

    def fsync(descriptor):
        writes.append(descriptor)
        if len(writes) == failing[0]:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage.os, "fsync", fsync)
    cli(*command, tmp_path / "whole")
    for failing[0] in range(1, len(writes) + 1):
        writes.clear()
        run = tmp_path / str(failing[0])
        assert "No space left" in cli(*command, run, status=2).err
        cli(*command, run)
        assert_same_run(tmp_path / "whole", run)


def test_a_run_is_never_overwritten_unasked(config_file, cli, tmp_path, write):
    run = tmp_path / "run"
    command = ["train", "--config", config_file(), "--out", run]
    first = cli(*command).out
    notes, written = write("mine", "run/notes.txt"), (run / "results.json").stat().st_mtime_ns
    assert "already holds a run" in cli(*command, status=2).err
    assert cli(*command, "--resume", "--set", "train.save_every=3").out == first
    assert cli("train", "--config", run / "config.yaml", "--out", run, "--resume").out == first
    assert "train.lr was 0.005 and is now 0.1" in cli(*command, "--resume", "--set", "train.lr=0.1", status=2).err
    assert "the dev data has changed" in cli(*command, "--resume", "--set", "data.dev.sample=6", status=2).err
    assert "no such file" in cli(*command, "--overwrite", "--set", "data.train=typo.txt", status=2).err
    assert "would overwrite" in cli(*command, "--overwrite", "--set", f"encoder.name={run}", status=2).err
    assert (run / "results.json").stat().st_mtime_ns == written
    cli(*command, "--overwrite", "--set", "train.steps=2")
    assert curve(run)[-1][0] == 2 and notes.read_text() == "mine"
    write("mine", "other/config.yaml")
    assert "not a run folder" in cli(*command, "--out", tmp_path / "other", "--overwrite", status=2).err


def test_two_processes_cannot_train_in_one_folder(config_file, tmp_path):
    with RunFolder(tmp_path / "run").lock(), pytest.raises(UserError, match="another process"):
        ner.train(config_file(), tmp_path / "run", resume=True)


def test_resuming_refuses_changed_frozen_weights(checkpoint, config_file, cli, tmp_path, monkeypatch):
    folder = shutil.copytree(checkpoint(), tmp_path / "encoder")
    command = ["train", "--config", config_file(encoder={"name": str(folder), "freeze_embeddings": True}), "--resume"]
    at_step(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGTERM))
    cli(*command, "--out", tmp_path / "run", status=143)
    save_file(
        {name: 2 * t for name, t in load_file(checkpoint() / "model.safetensors").items()}, folder / "model.safetensors"
    )
    assert "frozen weights have changed" in cli(*command, "--out", tmp_path / "run", status=2).err


@pytest.mark.parametrize("optimizer", [partial(torch.optim.SGD, momentum=0.9), torch.optim.Adagrad, torch.optim.NAdam])
def test_any_optimiser_resumes_with_all_that_it_holds(optimizer, config_file, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.optim, "AdamW", lambda groups, fused: optimizer(groups))
    command = ["train", "--config", config_file(), "--resume", "--out"]
    cli(*command, tmp_path / "whole")
    at_step(monkeypatch, 3, lambda: signal.raise_signal(signal.SIGTERM))
    cli(*command, tmp_path / "broken", status=128 + signal.SIGTERM)
    cli(*command, tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
