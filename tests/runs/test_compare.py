"""`ner compare`, its calibration, and `ner sweep`."""

import csv
import json
import statistics

import numpy as np
import pytest
import yaml
from helpers import TINY_TRAINING, json_lines

from ner.scoring import bootstrap
from ner.scoring.compare import compare
from ner.scoring.passages import Passage
from ner.text.document import Sentence, Span

GOLD, WRONG, SENTENCE = [Span(0, 1, "X")], [Span(0, 1, "Y")], Sentence(["word"])


def simulated_runs(generator, difficulty, seeds, skill=0.0, seed_noise=0.0, quirks=0.0):
    """Sentences are hard for every system, a system has its quirks, and a seed is better or worse throughout."""
    own = skill - difficulty + quirks * generator.normal(size=len(difficulty))
    noisy = (own + seed_noise * generator.normal() + 0.5 * generator.normal(size=len(own)) for _ in range(seeds))
    return [
        [Passage(at, SENTENCE, None, GOLD, GOLD if ok else WRONG) for at, ok in enumerate(run > -0.8)] for run in noisy
    ]


def rejection_rate(trials, seeds, skill=0.0, **noise):
    generator, rejected = np.random.default_rng(0), 0
    for _ in range(trials):
        difficulty = generator.normal(size=150)
        result = compare(*(simulated_runs(generator, difficulty, seeds, own, **noise) for own in (0, skill)))
        rejected += result["p_value"] < 0.05
    return rejected / trials


@pytest.mark.parametrize("seeds, noise", [(1, {}), (3, {"seed_noise": 0.3}), (3, {"quirks": 0.5})])
def test_equal_systems_differ_about_one_time_in_twenty(monkeypatch, seeds, noise):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    assert 0.015 <= rejection_rate(400, seeds, **noise) <= 0.08


def test_a_real_difference_is_found_and_single_runs_are_fooled_by_seed_noise(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    assert rejection_rate(40, 3, skill=0.6, seed_noise=0.05) > 0.9
    assert rejection_rate(100, 1, seed_noise=0.3) > 0.25


def test_comparing_files(cli, write):
    gold = write("Ada B-PER\n\nOslo B-LOC\n\nRome B-LOC\n\nsang O\n", "gold.txt")
    first, second = (
        write("Ada B-PER\n\nOslo O\n\nRome O\n\nsang O\n", "a.txt"),
        write("Ada O\n\nOslo B-LOC\n\nRome B-LOC\n\nsang O\n"),
    )
    result = json.loads(cli("compare", first, second, "--gold", gold, "--json").out)
    assert result["difference"] == pytest.approx(0.8 - 0.5) and result["interval"][0] < 0.3 < result["interval"][1]
    assert [[each["text"] for each in result[side]] for side in ("only_a", "only_b")] == [["Ada"], ["Oslo", "Rome"]]
    assert "seed noise is not covered" in cli("compare", first, second, "--gold", gold).out
    assert json.loads(cli("compare", first, first, "--gold", gold, "--json").out)["p_value"] == 1
    both, other = write("Ada B-PER B-PER\n", "b.txt"), write("Ada B-LOC B-PER\n", "c.txt")
    assert "the gold differs at sentence 1" in cli("compare", both, other, status=2).err


@pytest.fixture
def sweep(checkpoint, write, tmp_path):
    config = {"encoder": {"name": str(checkpoint())}, "train": TINY_TRAINING | {"steps": 60, "eval_every": 60}}
    return ["sweep", "--config", write(yaml.safe_dump(config), "config.yml"), "--out", tmp_path / "sweep"]


def test_a_sweep_fills_in_cells_and_feeds_compare(sweep, cli, tmp_path):
    command = [*sweep, "--seeds", 0, 1, "--grid", "train.lr=1e-9,1e-2", "--set", "encoder.layers=1"]
    assert "1 of 2" in cli(*command, "--index", 1).out
    assert [cell["state"] for cell in json_lines(cli(*command, "--list", "--json").out)] == [
        "waiting",
        "finished",
        "waiting",
        "waiting",
    ]
    printed = cli(*command, "--table", "csv")
    assert printed.err.count("has already finished") == 1
    slow, fast = csv.DictReader(printed.out.splitlines())
    groups = [tmp_path / "sweep" / f"train.lr={rate}" for rate in (1e-9, 1e-2)]
    scores = [
        100 * json.loads(path.read_text())["test"]["sample"]["micro"]["f1"] for path in groups[1].glob("*/results.json")
    ]
    assert [float(fast[f"sample {key}"]) for key in ("mean", "sd")] == pytest.approx(
        [statistics.mean(scores), statistics.stdev(scores)], abs=0.006
    )
    assert [row["best on dev"] for row in sorted([slow, fast], key=lambda row: float(row["dev mean"]))] == ["", "*"]
    assert not list(tmp_path.rglob("state.safetensors")) and (tmp_path / "sweep/sweep.png").read_bytes().startswith(
        b"\x89PNG"
    )
    assert r"$\pm$" in cli(*command, "--table", "latex").out
    result = json.loads(cli("compare", *groups, "--json").out)
    assert result["covers_seed_noise"] and 100 * result["b"]["f1"] == pytest.approx(statistics.mean(scores))
    assert "train.steps was 60" in cli(*command, "--set", "train.steps=5", status=2).err


def test_trials_on_different_training_data_do_not_compete(sweep, cli, monkeypatch):
    scores = iter([0.1, 0.2])
    monkeypatch.setattr("ner.runs.sweep._spread", lambda _: {"mean": next(scores), "sd": None, "runs": []})
    settings = ["train.steps=2", "train.eval_every=null", "data={trial: 0.2, dev_fraction: 0, dev: [], test: []}"]
    rows = json_lines(cli(*sweep, "--grid", "data.train=sample:dev,sample:test", "--set", *settings, "--json").out)
    assert [row["dev"]["mean"] for row in rows] == [0.1, 0.2]
    assert not any(row["best"] for row in rows)


def test_linked_settings_change_together_and_different_dev_sets_do_not_compete(sweep, cli):
    link = ["--link", "data.train=sample:train,sample:dev", "data.dev=sample:dev,sample:test"]
    rows = json_lines(cli(*sweep, *link, "--set", "train.steps=1", "--json").out)
    assert [list(row["settings"].values()) for row in rows] == [
        ["sample:train", "sample:dev"],
        ["sample:dev", "sample:test"],
    ]
    assert not any(row["best"] for row in rows)
    assert "same number of values" in cli(*sweep, "--link", "seed=1,2", "train.lr=1", status=2).err
    assert "should be above 0" in cli(*sweep, "--grid", "train.lr=1,0", status=2).err
