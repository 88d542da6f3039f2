"""No command writes over its input or a run, or leaves half a file behind."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import TINY_TRAINING

import ner
from ner import storage
from ner.data.corpora import SAMPLE


def test_no_command_writes_over_its_input(trained, linked, cli, write, tmp_path):
    note = write("Ada left Oslo.", "notes/a.txt")
    corpus = shutil.copytree(SAMPLE, tmp_path / "corpus")
    write("Ada left Oslo.", "brat/a.txt")
    annotations = write("T1\tPER 0 3\tAda\n", "brat/a.ann")
    table = write("text\nAda left Oslo.\n", "tables/a.csv")
    page = write("Ada B-PER B-PER\n", "both.html")
    os.link(note, tmp_path / "link.txt")
    for command, target in [
        (["predict", "--ckpt", trained, note.parent, "--out"], note),
        (["predict", "--ckpt", trained, note, "--out"], tmp_path / "link.txt"),
        (["predict", "--ckpt", trained, table, note, "--out"], note),
        (["predict", "--ckpt", trained, f"{corpus}:test", "--out"], corpus / "test.txt"),
        (["predict", "--ckpt", trained, f"{corpus}:test", "--out"], corpus / "train.txt"),
        (["predict", "--ckpt", trained, annotations.with_suffix(".txt"), "--out"], annotations),
        (["predict", "--ckpt", trained, note, "--out"], trained / "best/config.json"),
        (["graph", "--ckpt", linked, table.parent, "--out"], table),
        (["score", page, "--report"], page),
    ]:
        before = target.read_bytes()
        assert "is also the input" in cli(*command, target, status=2).err, command
        assert target.read_bytes() == before
    for _ in range(2):  # its own earlier output is no input
        cli("predict", "--ckpt", trained, note.parent, "--out", note.parent / "entities.jsonl")
    assert not list(tmp_path.rglob("*.partial"))


def test_two_writers_of_one_file_each_write_it_whole(tmp_path):
    with storage.replacing(tmp_path / "out") as slow:
        slow.write_text("slow")
        storage.write_text(tmp_path / "out", "fast")
        assert (tmp_path / "out").read_text() == "fast"
    assert (tmp_path / "out").read_text() == "slow" and os.listdir(tmp_path) == ["out"]


def test_sigterm_leaves_no_temporary_file(trained, cli, write, tmp_path, monkeypatch):
    monkeypatch.setattr("ner.serving.table_writers.to_record", lambda document: signal.raise_signal(signal.SIGTERM))
    cli("predict", "--ckpt", trained, write("Ada left."), "--out", tmp_path / "out.jsonl", status=143)
    assert os.listdir(tmp_path) == ["data.txt"]


@pytest.mark.parametrize("command", ["score", "evaluate"])
def test_a_closed_pipe_does_not_lose_the_report(trained, tmp_path, command):
    reader, writer = os.pipe()
    os.close(reader)
    source = [trained / "predictions/sample.jsonl"] if command == "score" else ["--ckpt", trained]
    arguments = [sys.executable, "-u", "-m", "ner", command, *source, "--report", tmp_path / "page.html"]
    assert subprocess.run(arguments, stdout=writer).returncode == 141
    assert "</html>" in (tmp_path / "page.html").read_text()


def test_saving_an_encoder_ruins_no_other_model(trained, checkpoint, tmp_path):
    encoder = ner.load_encoder(trained, layers=1)
    tagger = shutil.copytree(trained / "best", tmp_path / "tagger")
    exported = shutil.copytree(tagger, tmp_path / "exported", ignore=shutil.ignore_patterns("ner.json"))
    for folder in (tagger, exported, shutil.copytree(checkpoint(), tmp_path / "pretrained")):
        before = {path: path.read_bytes() for path in folder.iterdir()}
        with pytest.raises(ValueError, match="holds another model's"):
            encoder.save(folder)
        assert before == {path: path.read_bytes() for path in folder.iterdir()}
    for _ in range(2):  # a loop saves to one folder again and again
        encoder.save(tmp_path / "encoder")


def test_no_command_writes_over_a_run_or_its_data(two_step_config, linked, cli, write, tmp_path):
    run, note = tmp_path / "run", write("Ada left Oslo.")
    gold = write("Ada B-PER\nleft O\n", "gold.txt")
    ner.train(two_step_config(test=str(gold)), run)
    own = ["run.json", "results.json", "last/model.safetensors", "last/state.safetensors", "predictions/gold.jsonl"]
    refused = [(["predict", "--ckpt", run], target) for target in (gold, *(run / name for name in own))]
    for command, target in [*refused, (["graph", "--ckpt", linked], run / "run.json")]:
        before = target.read_bytes()
        assert "of the run in" in cli(*command, note, "--out", target, status=2).err, target
        assert target.read_bytes() == before
    (run / "results.json").unlink()
    assert "is data of the run" in cli("predict", "--ckpt", run, note, "--out", gold, status=2).err
    for _ in range(2):
        cli("predict", "--ckpt", run, note, "--out", run / "predictions/mine.jsonl")


def test_a_page_or_a_plot_is_refused_before_the_work(trained, cli, write, tmp_path):
    gold = write("Ada B-PER\nleft O\n", "gold/a.html")
    evaluate = ["evaluate", "--ckpt", trained, "--data", gold.parent, "--report"]
    assert "not a web page" in cli(*evaluate, gold, status=2).err
    assert "is not a folder" in cli(*evaluate, gold / "page.html", status=2).err
    for _ in range(2):
        cli(*evaluate, tmp_path / "page.html")
    picture = write("mine", "sweep/sweep.png")
    assert "is not from runs in" in cli("sweep", "--out", picture.parent, status=2).err
    assert "is not a folder" in cli("sweep", "--out", picture.parent, "--plot", gold / "a.png", status=2).err
    assert os.listdir(picture.parent) == ["sweep.png"] and gold.read_text().startswith("Ada")
    assert "\x1b" not in cli("sweep", "--out", tmp_path / "\x1b[2J", "--list").out


def test_order_spares_kaggle_s_tables_and_takes_weights_of_any_size(checkpoint, cli, write, tmp_path):
    kinds = {"a": "code", "b": "code", "c": "markdown"}
    for number in range(4):
        sources = {"a": f"x = {number}", "b": "print(x)", "c": f"Title {number}"}
        write(json.dumps({"cell_type": kinds, "source": sources}), f"kaggle/train/{number}.json")
    truth = "id,cell_order\n" + "".join(f"{number},a b c\n" for number in range(4))
    table, run = write(truth, "kaggle/train_orders.csv"), tmp_path / "run"
    settings = {"task": "ordering", "encoder": {"name": str(checkpoint())}, "data": {"train": str(table.parent)}}
    ner.train(settings | {"train": TINY_TRAINING | {"steps": 1}}, run)
    order = ["order", "--ckpt", run, table.parent / "train"]
    assert "is data of the run" in cli(*order, "--out", table, status=2).err and table.read_text() == truth
    table = shutil.copytree(table.parent, tmp_path / "copy") / table.name
    assert "Kaggle's layout" in cli(*order, "--out", table, status=2).err and table.read_text() == truth
    assert cli(*order, "--ensemble", run, "--weights", "1e308,1e308").out == cli(*order).out
