"""Saves go by the clock and are written beside the loop, in order, and none after one that failed."""

import json
import threading

import pytest
import torch
from helpers import TINY_TRAINING, at_step
from safetensors import safe_open

import ner
from ner import tensorfile
from ner.storage import Writer, write_text
from ner.tensorfile import TensorFile, address_of, write_tensors
from ner.training import state


@pytest.fixture
def config(checkpoint):
    return {"encoder": {"name": str(checkpoint())}, "train": TINY_TRAINING | {"steps": 25, "eval_every": 25}}


def saved_step(run):
    with safe_open(run / "last/state.safetensors", "pt") as file:
        return json.loads(file.metadata()["ner"])["progress"]["step"]


def die():
    raise KeyboardInterrupt


@pytest.mark.parametrize("seconds, saved", [(0, 20), (1000, None)])
def test_a_run_saves_when_its_time_has_come(config, tmp_path, monkeypatch, seconds, saved):
    monkeypatch.setattr(state, "SECONDS_BETWEEN_SAVES", seconds)
    at_step(monkeypatch, 23, die)
    with pytest.raises(KeyboardInterrupt):
        ner.train(config, tmp_path)
    assert (saved_step(tmp_path) if (tmp_path / "last").exists() else None) == saved


def test_steps_go_on_while_a_save_is_written_and_do_not_change_it(config, tmp_path, monkeypatch):
    config["train"] |= {"save_every": 5, "eval_every": 5}
    ner.train(config, tmp_path / "whole")
    save_file, has_gone_on = tensorfile.save_file, threading.Event()

    def slow_save(*arguments):
        assert has_gone_on.wait(30)
        save_file(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tensorfile, "save_file", slow_save)
        at_step(patch, 8, has_gone_on.set)
        at_step(patch, 9, die)
        ner.train(config, tmp_path / "broken")
    assert saved_step(tmp_path / "broken") == 5
    ner.train(config, tmp_path / "broken", resume=True)
    for name in ("best", "last"):
        whole, broken = ((tmp_path / run / name / "model.safetensors").read_bytes() for run in ("whole", "broken"))
        assert whole == broken


def test_a_save_that_fails_stops_the_run_and_leaves_the_last_good_one(config, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("no space left")

    config["train"]["save_every"] = 5
    save_file, saves = tensorfile.save_file, iter(range(2))
    monkeypatch.setattr(
        tensorfile, "save_file", lambda *arguments: (full_disk if next(saves, None) is None else save_file)(*arguments)
    )
    with pytest.raises((OSError, ValueError), match="no space left"):
        ner.train(config, tmp_path)
    assert saved_step(tmp_path) == 10


def test_nothing_is_written_after_a_failure(tmp_path):
    writer = Writer()
    writer.run(write_text, tmp_path, "a folder cannot be written")
    writer.run(write_text, tmp_path / "later", "ahead of what failed")
    with pytest.raises(ValueError, match="is a folder"):
        writer.wait()
    assert not (tmp_path / "later").exists()


def test_only_tensors_that_may_change_are_copied(tmp_path):
    tensors = {"frozen": torch.zeros(2), "trained": torch.zeros(2)}
    writer, may_write = Writer(unchanging={address_of(tensors["frozen"])}), threading.Event()
    writer.add(may_write.wait)
    writer.run(write_tensors, tmp_path / "file", tensors, {})
    torch._foreach_add_(list(tensors.values()), 1)
    may_write.set()
    writer.wait()
    stored = TensorFile(tmp_path / "file").read_all()
    assert {name: tensor.tolist() for name, tensor in stored.items()} == {"frozen": [1, 1], "trained": [0, 0]}
