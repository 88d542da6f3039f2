"""The plain recipe, from its data to its checkpoint."""

import json
from dataclasses import replace

import pytest
import torch
import yaml
from helpers import curve, json_lines, read

import ner
from ner.cli import main
from ner.data.corpora import SAMPLE
from ner.tagging.evaluate import run_tagger
from ner.training.distributed import World


def test_a_run_learns_and_leaves_its_record(trained):
    assert (
        ner.score(ner.read(SAMPLE / "train.txt"), list(ner.load(trained).annotate(ner.read(SAMPLE / "train.txt"))))[
            "micro"
        ]["f1"]
        > 0.9
    )
    keys = {key for record in json_lines((trained / "metrics.jsonl").read_text()) for key in record}
    assert keys >= {
        "step",
        "epoch",
        "train_loss",
        "dev_loss",
        "dev_f1",
        "grad_norm",
        "lr",
        "tokens",
        "tokens_per_second",
    }
    results = json.loads((trained / "results.json").read_text())
    assert (results["best_step"], results["dev"]["micro"]["f1"]) == max(
        curve(trained, "dev_f1"), key=lambda pair: pair[::-1]
    )
    assert results["config"]["train"] == yaml.safe_load((trained / "config.yaml").read_text())["train"]
    assert torch.__version__.startswith(results["versions"]["torch"]) and results["seconds"]["training"] > 0
    assert len(results["data_sha256"]) == 3 and len(results["test"]["sample"]["micro"]["interval"]) == 2
    files = {"config.json", "model.safetensors", "ner.json", "tokenizer.json", "tokenizer_config.json"}
    assert {path.name for path in (trained / "best").iterdir()} == files | {"README.md"}
    assert (trained / "best/model.safetensors").stat().st_mode == (trained / "metrics.jsonl").stat().st_mode


@pytest.mark.parametrize("subwords", ["first", "all"])
def test_dev_loss_is_the_training_loss_also_on_partly_annotated_text(trained, subwords):
    tagger = ner.load(trained, device="cpu", precision="fp32")
    tagger.settings = replace(tagger.settings, subwords=subwords)
    corpus = read("sample:train", types=("PER",), sample=20)
    partly = [replace(document, annotated=frozenset(["PER"])) for document in corpus.documents]
    loss, count = tagger.model(tagger.collate(tagger.examples(partly)))
    evaluation = run_tagger(tagger, corpus, World(), with_loss=True)
    assert (evaluation.loss_sum, evaluation.loss_count) == pytest.approx((loss.item(), count), rel=1e-3)
    assert evaluation.passages == run_tagger(tagger, corpus, World()).passages


def test_without_a_dev_set_some_of_train_is_held_out(config_file, cli, tmp_path):
    data = {"train": str(SAMPLE / "test.txt"), "dev": None, "test": None, "test_fraction": 0.2}
    said = cli("train", "--config", config_file(data=data), "--out", tmp_path / "run").err
    assert "test: held out 9 sentences" in said and "dev: held out 4 sentences" in said
    stored = json.loads((tmp_path / "run/results.json").read_text())["test"]["held-out"]
    assert json.loads(cli("evaluate", "--ckpt", tmp_path / "run", "--json", "--precision", "fp32").out) == stored


def test_ruined_rows_stop_training_unless_skipped(config_file, cli, write, tmp_path):
    table = write(
        "text,tags\n" + "".join(f"Ada left in {year},0:3:PER\n" for year in range(20)) + "#NAME?,9:20:PER\n", "a.csv"
    )
    command = ["train", "--config", config_file(data={"train": str(table)}), "--out", tmp_path / "run", "--json"]
    assert "a.csv, line 22: its text is the spreadsheet error #NAME?" in cli(*command, status=2).err
    assert json.loads(cli(*command, "--set", "data.train.skip_bad_rows=true").out)["skipped_rows"] == 1


def test_the_checkpoint_remembers_its_settings(config_file, tmp_path):
    ner.train(config_file(tagging={"context": 40, "decoding": "argmax"}, encoder={"max_length": 48}), tmp_path / "run")
    tagger = ner.load(tmp_path / "run")
    assert (tagger.context, tagger.settings.decoding, tagger.pretrained.max_length) == (40, "argmax", 48)


@pytest.mark.parametrize(("first_lines", "options"), [("", {}), ("-DOCSTART-\n\n", {}), ("", {"join": 4})])
def test_context_that_no_sentence_can_get_is_warned_of(config_file, write, tmp_path, capsys, first_lines, options):
    path = write(first_lines + "".join(f"Ada B-PER\nsang O\n{number} O\n\n" for number in range(40)))
    source = {"path": str(path)} | options
    ner.train(config_file(tagging={"context": 40}, data={"train": source, "test": source}), tmp_path / "run")
    printed = capsys.readouterr().err
    for where in ("the training data", path):
        assert (f"tagging.context does nothing for {where}" in printed) == (not first_lines and not options)


def test_evaluating_lone_sentences_with_a_tagger_of_context_warns_until_they_are_joined(
    config_file, write, tmp_path, capsys
):
    path = write("".join(f"Ada B-PER\nsang O\n{number} O\n\n" for number in range(40)))
    run = tmp_path / "run"
    results = ner.train(config_file(tagging={"context": 40}, data={"test": {"path": str(path), "join": 4}}), run)
    capsys.readouterr()
    evaluate = ["evaluate", "--ckpt", str(run), "--data", str(path), "--json"]
    assert main(evaluate) == 0
    assert "--join 50" in capsys.readouterr().err

    assert main([*evaluate, "--join", "4"]) == 0
    printed = capsys.readouterr()
    assert "4 sentences to a document" in printed.err and "--join 50" not in printed.err
    (in_training,) = results["test"].values()
    assert json.loads(printed.out)["micro"] == in_training["micro"]
