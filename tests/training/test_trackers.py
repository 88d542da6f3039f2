"""TensorBoard and Weights & Biases."""

import pytest
import yaml
from helpers import TINY_TRAINING, json_lines

import ner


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


def test_trackers_get_the_numbers_and_no_text(config, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for name, value in {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(name, value)
    run = tmp_path / "run"
    ner.train(config(tracking={"tensorboard": True, "wandb": "tests"}), run)
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("train_loss")
    assert [(event.step, pytest.approx(event.value)) for event in events] == curve(run)
    sent = next(run.glob("wandb/offline-run-*/*.wandb")).read_bytes()
    assert b"dev_f1" in sent and not any(word in sent for word in (b"Curie", b"Warsaw", b"sentences, "))


def test_a_failing_tracker_does_not_end_the_run(config, cli, tmp_path, monkeypatch):
    from torch.utils.tensorboard import SummaryWriter

    monkeypatch.setattr(SummaryWriter, "add_scalar", lambda *arguments: 1 / 0)
    said = cli("train", "--config", config(tracking={"tensorboard": True}), "--out", tmp_path / "run").err
    assert said.count("tensorboard failed") == 1 and len(curve(tmp_path / "run")) == 8
