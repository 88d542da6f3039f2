"""No command destroys its input or what it did not write, and no damaged file or wrong argument passes in silence."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pandas
import pytest
from helpers import TINY_TRAINING, edit_json, json_lines

import ner
from ner import schema, storage
from ner.cli.flags import SOURCE_FLAGS
from ner.config.sections import Config
from ner.data.corpora import SAMPLE
from ner.data.formats import READERS
from ner.runs import run as run_module
from ner.runs.folder import RunFolder
from ner.tasks import read_config


@pytest.fixture
def config(checkpoint):
    def make(**data):
        sets = {role: {"path": "sample", "sample": 8} for role in ("train", "dev", "test")}
        train = TINY_TRAINING | {"steps": 2}
        return {"encoder": {"name": str(checkpoint())}, "data": sets | data, "train": train}

    return make


def test_overwriting_deletes_only_what_a_run_wrote(config, write, tmp_path):
    run = tmp_path / "run"
    ner.train(config(test={"path": "sample", "name": "old"}), run)
    names = ["train.txt", "best/README.md", "last/notes.txt", "predictions/mine.jsonl", "tensorboard/plot.png"]
    mine = [write("mine", f"run/{name}") for name in names]
    ner.train(config(), run, overwrite=True)
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)
    assert not (run / "predictions/old.jsonl").exists() and list(RunFolder(run).prediction_files()) == ["sample"]


@pytest.mark.parametrize("place", ["predictions/train.txt", "best/train.txt", "predictions/sample.jsonl"])
def test_a_run_refuses_to_overwrite_its_own_input(config, tmp_path, place):
    ner.train(config(), tmp_path)
    if place.endswith(".txt"):
        shutil.copy(SAMPLE / "train.txt", tmp_path / place)
    before = (tmp_path / place).read_bytes()
    with pytest.raises(ValueError, match="the data .* would overwrite"):
        ner.train(config(dev=str(tmp_path / place)), tmp_path, overwrite=True)
    assert (tmp_path / place).read_bytes() == before and (tmp_path / "results.json").exists()


@pytest.mark.parametrize("record", ['{"format": 1, "tool": "other"}', "[]", "not JSON"])
def test_another_tool_s_folder_is_no_run(config, write, tmp_path, record):
    files = [write(record, "run.json"), write("theirs", "best/config.json"), write("theirs", "results.json")]
    with pytest.raises(ValueError, match="not a run folder"):
        ner.train(config(), tmp_path, overwrite=True)
    assert [path.read_text() for path in files] == [record, "theirs", "theirs"]


def test_the_slower_of_two_runs_into_one_folder_is_refused(config, tmp_path, monkeypatch):
    original = RunFolder.lock

    def lock_after_another_run_has_finished(folder):
        monkeypatch.setattr(RunFolder, "lock", original)
        ner.train(config() | {"seed": 7}, tmp_path)
        return original(folder)

    monkeypatch.setattr(run_module.RunFolder, "lock", lock_after_another_run_has_finished)
    with pytest.raises(ValueError, match="already holds a run"):
        ner.train(config(), tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["config"]["seed"] == 7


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


def test_near_equal_types_are_one_in_training_and_in_the_checkpoint(config, cli, write, tmp_path):
    def spelt(*names):
        rows = [{"text": f"Take pill {number}", "entities": [[5, 9, name]]} for number, name in enumerate(names)]
        return str(write("\n".join(map(json.dumps, rows)), f"{len(names)}.jsonl"))

    settings = config(train=[spelt("Drug", "Drug", "DRUG"), spelt("drug.")], dev=spelt("DRUG", "DRUG"), test=[])
    results = ner.train(settings | {"train": TINY_TRAINING | {"steps": 30, "eval_every": 30}}, tmp_path / "run")
    assert ner.load(tmp_path / "run").types == ["Drug"] and results["dev"]["micro"]["f1"] == 1
    printed = cli("evaluate", "--ckpt", tmp_path / "run", "--data", spelt("DRUG", "DRUG"), "--json")
    assert json.loads(printed.out)["micro"]["f1"] == 1 and "'DRUG' is read as 'Drug'" in printed.err


def test_a_checkpoint_that_was_trained_on_near_equal_types_keeps_them(trained, tmp_path, capsys):
    folder = shutil.copytree(trained / "best", tmp_path / "best")
    edit_json(
        folder / "config.json", id2label=dict(enumerate(["O", "B-per", "I-per", "B-ORG", "I-ORG", "B-PER", "I-PER"]))
    )
    assert ner.load(folder).types == ["ORG", "PER", "per"] and "keep them apart" in capsys.readouterr().err
    (folder / "ner.json").unlink()
    assert ner.load(folder).types == ["ORG", "PER"] and "read as one type" in capsys.readouterr().err


def zero_the_second_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


def test_weights_and_states_with_zeroed_bytes_are_refused(config, tmp_path):
    ner.train(config(), tmp_path)
    zero_the_second_half(tmp_path / "best/model.safetensors")
    with pytest.raises(ValueError, match="model.safetensors is damaged.*checksum"):
        ner.load(tmp_path)
    (tmp_path / "results.json").unlink()
    zero_the_second_half(tmp_path / "last/state.safetensors")
    with pytest.raises(ValueError, match="state.safetensors is damaged.*checksum"):
        ner.train(config(), tmp_path, resume=True)


def test_arguments_of_a_wrong_type_are_refused_with_their_place(linked, tmp_path):
    table, tagger = pandas.DataFrame({"text": ["Ada left Oslo.", None]}), ner.load(linked)
    for call, message in [
        (lambda: ner.train(table, tmp_path), "not a DataFrame"),
        (lambda: ner.train([{"text": "Ada"}], tmp_path), "not a list"),
        (lambda: ner.train({"data": {"train": table}}, tmp_path), "the DataFrame: found no column of tags"),
        (lambda: ner.read(table), "the DataFrame: found no column of tags"),
        (lambda: tagger.stream({"text": "Ada"}), "not a dict"),
        (lambda: tagger.predict(None), "not a NoneType"),
        (lambda: tagger.predict(b"Ada"), "not a bytes"),
        (lambda: tagger.predict(["Ada", None]), r"texts\[1\] is None"),
        (lambda: tagger.predict(table["text"]), r"texts\[1\] is "),
        (lambda: tagger.tag([["Ada"], ["left", None]]), r"sentences\[1\] is"),
        (lambda: tagger.tag([["Ada"], None]), r"sentences\[1\] is None"),
        (lambda: tagger.graph({"a": 3}), r"articles\['a'\] is 3"),
        (lambda: tagger.graph(table), "not a DataFrame"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert tagger.predict(table["text"][:1])[0]["text"] == "Ada left Oslo."


def test_evaluate_follows_data_that_moved_before_resuming(config, cli, tmp_path):
    def with_data_in(folder):
        return config(**{role: str(tmp_path / folder) for role in ("train", "dev", "test")})

    shutil.copytree(SAMPLE, tmp_path / "before")
    results = ner.train(with_data_in("before"), tmp_path / "run")
    (tmp_path / "before").rename(tmp_path / "after")
    ner.train(with_data_in("after"), tmp_path / "run", resume=True)
    (report,) = json_lines(cli("evaluate", "--ckpt", tmp_path / "run", "--json", "--precision", "fp32").out)
    assert report["micro"] == results["test"]["before"]["micro"]


@pytest.mark.parametrize("command", ["score", "evaluate"])
def test_a_closed_pipe_does_not_lose_the_report(trained, tmp_path, command):
    reader, writer = os.pipe()
    os.close(reader)
    source = [trained / "predictions/sample.jsonl"] if command == "score" else ["--ckpt", trained]
    arguments = [sys.executable, "-u", "-m", "ner", command, *source, "--report", tmp_path / "page.html"]
    assert subprocess.run(arguments, stdout=writer).returncode == 141
    assert "</html>" in (tmp_path / "page.html").read_text()


NUMBERS = [key for key in schema.flatten(schema.plain(Config())) if key.startswith(("seed", "train.", "data.", "enc"))]


@pytest.mark.parametrize("value", [10**23, 1e308, -1, float("nan")])
def test_an_extreme_number_is_refused_by_every_key(value):
    for key in set(NUMBERS) - {"train.device", "data.language", "encoder.name", "encoder.revision", "encoder.labels"}:
        with pytest.raises(ValueError, match=key):
            read_config(None, {key: value})


def test_a_sliver_of_an_epoch_is_one_step(config, tmp_path):
    assert ner.train(config() | {"train": {"epochs": 1e-9}}, tmp_path)["steps"] == 1


def test_messages_keep_text_as_text(checkpoint, cli, write, tmp_path):
    odd = write(json.dumps({"text": "Ada", "entities": [[0, 3, "\x1b[2J"]]}), "gold.jsonl")
    plain = write(json.dumps({"text": "Ada", "entities": [[0, 3, "my type; ls"]]}), "predicted.jsonl")
    printed = cli("score", odd, plain)
    assert "\x1b" not in printed.err + printed.out and "\\x1b[2J" in printed.err
    assert "--drop 'my type; ls'" in cli("score", plain, odd).err
    assert "\x1b" not in cli("inspect", tmp_path / "\x1b[2J", status=2).err
    folder = shutil.copytree(checkpoint(), tmp_path / "a b; ls")
    assert f"--set 'encoder.name={folder}'" in cli("predict", "--ckpt", folder, odd, status=2).err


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


def test_overwriting_spares_the_target_of_a_link_and_clears_unfinished_predictions(config, tmp_path):
    run = tmp_path / "run"
    ner.train(config(test={"path": "sample", "name": "old", "sample": 4}), run)
    (run / "results.json").unlink()
    kept = (run / "best").rename(tmp_path / "kept")
    (run / "best").symlink_to(kept)
    before = {path: path.read_bytes() for path in kept.iterdir()}
    with pytest.raises(ValueError, match="the encoder .* would overwrite"):
        ner.train(config() | {"encoder": {"name": str(run)}}, run, overwrite=True)
    ner.train(config() | {"seed": 3}, run, overwrite=True)
    assert before == {path: path.read_bytes() for path in kept.iterdir()}
    assert os.listdir(run / "predictions") == ["sample.jsonl"] and not (run / "best").is_symlink()


def test_a_damaged_record_is_named(config, cli, tmp_path):
    ner.train(config(), tmp_path)
    (tmp_path / "results.json").write_text("{}")
    with pytest.raises(ValueError, match="results.json is damaged"):
        ner.train(config(), tmp_path, resume=True)
    zero_the_second_half(tmp_path / "run.json")
    assert "run.json is damaged" in cli("evaluate", "--ckpt", tmp_path, status=2).err


def test_a_stored_config_is_not_held_to_newer_limits(config, cli, tmp_path):
    ner.train(config(), tmp_path)
    stored = RunFolder(tmp_path).record()["config"]
    stored["train"]["save_every"] = 10**18
    edit_json(tmp_path / "run.json", config=stored)
    (tmp_path / "config.yaml").write_text(json.dumps(stored))
    cli("evaluate", "--ckpt", tmp_path)
    ner.train(config(), tmp_path, resume=True)


def test_a_sweep_follows_a_test_file_that_was_renamed(config, cli, write, tmp_path):
    def sweep(test, *seeds):
        path = write(json.dumps(config(test=str(test))), "config.yaml")
        return cli("sweep", "--config", path, "--out", tmp_path / "sweep", "--json", "--seeds", *seeds)

    test = write("Ada B-PER\nleft O\n", "first.txt")
    sweep(test, 0)
    (row,) = json_lines(sweep(test.rename(tmp_path / "second.txt"), 0, 1).out)
    assert [len(spread["runs"]) for spread in row["test"].values()] == [2]


def test_no_command_writes_over_a_run_or_its_data(config, linked, cli, write, tmp_path):
    run, note = tmp_path / "run", write("Ada left Oslo.")
    gold = write("Ada B-PER\nleft O\n", "gold.txt")
    ner.train(config(test=str(gold)), run)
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


def test_formats_are_listed_in_the_help_and_checked_with_the_config():
    assert SOURCE_FLAGS["format"]["help"].replace(" or", ",").split(", ") == list(READERS)
    with pytest.raises(ValueError, match="did you mean 'conllu'"):
        read_config({"data": {"test": {"path": "absent.txt", "format": "conlu"}}})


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
