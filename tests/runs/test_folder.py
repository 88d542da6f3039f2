"""The run folder: what overwriting deletes, and how a run follows its data."""

import json
import os
import shutil

import pytest
from helpers import edit_json, json_lines, zero_the_second_half

import ner
from ner.data.corpora import SAMPLE
from ner.runs import run as run_module
from ner.runs.folder import RunFolder


def test_overwriting_deletes_only_what_a_run_wrote(two_step_config, write, tmp_path):
    run = tmp_path / "run"
    ner.train(two_step_config(test={"path": "sample", "name": "old"}), run)
    names = ["train.txt", "best/README.md", "last/notes.txt", "predictions/mine.jsonl", "tensorboard/plot.png"]
    mine = [write("mine", f"run/{name}") for name in names]
    ner.train(two_step_config(), run, overwrite=True)
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)
    assert not (run / "predictions/old.jsonl").exists() and list(RunFolder(run).prediction_files()) == ["sample"]


@pytest.mark.parametrize("place", ["predictions/train.txt", "best/train.txt", "predictions/sample.jsonl"])
def test_a_run_refuses_to_overwrite_its_own_input(two_step_config, tmp_path, place):
    ner.train(two_step_config(), tmp_path)
    if place.endswith(".txt"):
        shutil.copy(SAMPLE / "train.txt", tmp_path / place)
    before = (tmp_path / place).read_bytes()
    with pytest.raises(ValueError, match="the data .* would overwrite"):
        ner.train(two_step_config(dev=str(tmp_path / place)), tmp_path, overwrite=True)
    assert (tmp_path / place).read_bytes() == before and (tmp_path / "results.json").exists()


@pytest.mark.parametrize("record", ['{"format": 1, "tool": "other"}', "[]", "not JSON"])
def test_another_tool_s_folder_is_no_run(two_step_config, write, tmp_path, record):
    files = [write(record, "run.json"), write("theirs", "best/config.json"), write("theirs", "results.json")]
    with pytest.raises(ValueError, match="not a run folder"):
        ner.train(two_step_config(), tmp_path, overwrite=True)
    assert [path.read_text() for path in files] == [record, "theirs", "theirs"]


def test_the_slower_of_two_runs_into_one_folder_is_refused(two_step_config, tmp_path, monkeypatch):
    original = RunFolder.lock

    def lock_after_another_run_has_finished(folder):
        monkeypatch.setattr(RunFolder, "lock", original)
        ner.train(two_step_config() | {"seed": 7}, tmp_path)
        return original(folder)

    monkeypatch.setattr(run_module.RunFolder, "lock", lock_after_another_run_has_finished)
    with pytest.raises(ValueError, match="already holds a run"):
        ner.train(two_step_config(), tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["config"]["seed"] == 7


def test_evaluate_follows_data_that_moved_before_resuming(two_step_config, cli, tmp_path):
    def with_data_in(folder):
        return two_step_config(**{role: str(tmp_path / folder) for role in ("train", "dev", "test")})

    shutil.copytree(SAMPLE, tmp_path / "before")
    results = ner.train(with_data_in("before"), tmp_path / "run")
    (tmp_path / "before").rename(tmp_path / "after")
    ner.train(with_data_in("after"), tmp_path / "run", resume=True)
    (report,) = json_lines(cli("evaluate", "--ckpt", tmp_path / "run", "--json", "--precision", "fp32").out)
    assert report["micro"] == results["test"]["before"]["micro"]


def test_overwriting_spares_the_target_of_a_link_and_clears_unfinished_predictions(two_step_config, tmp_path):
    run = tmp_path / "run"
    ner.train(two_step_config(test={"path": "sample", "name": "old", "sample": 4}), run)
    (run / "results.json").unlink()
    kept = (run / "best").rename(tmp_path / "kept")
    (run / "best").symlink_to(kept)
    before = {path: path.read_bytes() for path in kept.iterdir()}
    with pytest.raises(ValueError, match="the encoder .* would overwrite"):
        ner.train(two_step_config() | {"encoder": {"name": str(run)}}, run, overwrite=True)
    ner.train(two_step_config() | {"seed": 3}, run, overwrite=True)
    assert before == {path: path.read_bytes() for path in kept.iterdir()}
    assert os.listdir(run / "predictions") == ["sample.jsonl"] and not (run / "best").is_symlink()


def test_a_damaged_record_is_named(two_step_config, cli, tmp_path):
    ner.train(two_step_config(), tmp_path)
    (tmp_path / "results.json").write_text("{}")
    with pytest.raises(ValueError, match="results.json is damaged"):
        ner.train(two_step_config(), tmp_path, resume=True)
    zero_the_second_half(tmp_path / "run.json")
    assert "run.json is damaged" in cli("evaluate", "--ckpt", tmp_path, status=2).err


def test_a_stored_config_is_not_held_to_newer_limits(two_step_config, cli, tmp_path):
    ner.train(two_step_config(), tmp_path)
    stored = RunFolder(tmp_path).record()["config"]
    stored["train"]["save_every"] = 10**18
    edit_json(tmp_path / "run.json", config=stored)
    (tmp_path / "config.yaml").write_text(json.dumps(stored))
    cli("evaluate", "--ckpt", tmp_path)
    ner.train(two_step_config(), tmp_path, resume=True)


def test_a_sweep_follows_a_test_file_that_was_renamed(two_step_config, cli, write, tmp_path):
    def sweep(test, *seeds):
        path = write(json.dumps(two_step_config(test=str(test))), "config.yaml")
        return cli("sweep", "--config", path, "--out", tmp_path / "sweep", "--json", "--seeds", *seeds)

    test = write("Ada B-PER\nleft O\n", "first.txt")
    sweep(test, 0)
    (row,) = json_lines(sweep(test.rename(tmp_path / "second.txt"), 0, 1).out)
    assert [len(spread["runs"]) for spread in row["test"].values()] == [2]
