"""A run keeps what it was scored on, and refuses settings that it would ignore or misreport."""

import json
import shutil
import signal

import pytest
from helpers import TINY_TRAINING, at_step

import ner
from ner.data.corpora import SAMPLE
from ner.data.formats import READERS
from ner.runs.folder import RunFolder
from ner.runs.splits import documents_of, kept_sets
from ner.tagging.tagger import Tagger


@pytest.fixture
def config(checkpoint, tmp_path):
    """A run on one file, of which it holds out dev and test."""
    data = {"train": str(shutil.copy(SAMPLE / "dev.txt", tmp_path / "mine.txt")), "test_fraction": 0.3}
    return {"encoder": {"name": str(checkpoint())}, "data": data, "train": TINY_TRAINING}


def texts(documents):
    return {" ".join(sentence.words).casefold() for document in documents for sentence in document.sentences}


def test_a_run_is_scored_the_same_after_its_source_has_changed_or_gone(config, cli, tmp_path):
    expected = ner.train(config, tmp_path / "run")["test"]["held-out"]
    (tmp_path / "mine.txt").write_text("Ada B-PER\n")
    assert json.loads(cli("evaluate", "--ckpt", tmp_path / "run", "--json", "--precision", "fp32").out) == expected
    (tmp_path / "mine.txt").unlink()
    assert json.loads(cli("evaluate", "--ckpt", tmp_path / "run", "--json", "--precision", "fp32").out) == expected


def test_a_run_keeps_no_training_text(config, tmp_path):
    ner.train(config, tmp_path / "run")
    kept = kept_sets(RunFolder(tmp_path / "run"))
    trained = texts(ner.read(tmp_path / "mine.txt")) - texts(documents_of([*kept.dev, *kept.test]))
    stored = (tmp_path / "run/sets.json").read_text().replace('","', " ").casefold()
    assert len(trained) == len(kept.training.sentences)
    assert [text for text in trained if text in stored] == []


def test_after_a_reader_is_mended_a_run_goes_on_and_never_trains_on_what_it_held_out(
    config, tmp_path, monkeypatch, capsys
):
    at_step(monkeypatch, 3, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        ner.train(config, tmp_path / "run")
    before = kept_sets(RunFolder(tmp_path / "run"))

    reader, examples, trained = READERS["columns"], Tagger.examples, set()
    monkeypatch.setitem(READERS, "columns", reader._replace(read=lambda *arguments: reader.read(*arguments)[7:]))
    monkeypatch.setattr(Tagger, "examples", lambda self, items: trained.update(texts(items)) or examples(self, items))
    results = ner.train(config, tmp_path / "run", resume=True)

    assert "reads the run's data differently" in capsys.readouterr().err
    assert trained and trained.isdisjoint(texts(documents_of([*before.dev, *before.test])))
    assert results["test"]["held-out"]["micro"]["gold"] == sum(before.test[0].type_counts().values())


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {"folds": 2}), ({"folds": 2}, {"folds": 3}), ({"folds": 2}, {"folds": 2, "train_fraction": 0.5})],
)
def test_other_folds_or_another_share_never_get_the_old_results(config, first, second, tmp_path):
    config |= {"train": TINY_TRAINING | {"steps": 1}}
    ner.train(config | {"data": config["data"] | first}, tmp_path / "run")
    record = (tmp_path / "run/run.json").read_text()
    with pytest.raises(ValueError, match="cannot resume .*data.(folds|train_fraction) was"):
        ner.train(config | {"data": config["data"] | second}, tmp_path / "run", resume=True)
    assert (tmp_path / "run/run.json").read_text() == record


def test_a_curve_with_other_folds_never_gets_the_old_results(checkpoint, cli, tmp_path):
    settings = [f"encoder.name={checkpoint()}", "train.steps=1", "data.train=sample:dev"]
    command = ["curve", "--shares", "1", "--out", tmp_path, "--json", "--set", *settings]
    cli(*command, "data.folds=2")
    assert "data.folds was 2 and is now 3" in cli(*command, "data.folds=3", status=2).err


@pytest.mark.parametrize(
    ("settings", "axis"),
    [
        ([], "tagging.smoothing=0.1,0.2"),
        (["tagging.head=spans"], "tagging.decoding=viterbi,argmax"),
        (["train.schedule=constant"], "train.lr_floor=0,0.5"),
        (["train.steps=1"], "train.epochs=1,2"),
        (["train.steps=1"], "data.dev_fraction=0.2,0.3"),
        (["train.steps=1"], "data.seed=1,2"),
        (["train.steps=1"], "data.trial=0.2,0.3"),
        (["task=relations"], "data.trial=0.2,0.3"),
        (["train.steps=1"], "augment.lone=0.2,0.5"),
    ],
)
def test_a_sweep_over_a_key_that_does_nothing_is_refused(settings, axis, checkpoint, cli, tmp_path):
    said = cli("sweep", "--set", f"encoder.name={checkpoint()}", *settings, "--grid", axis, "--out", tmp_path, status=2)
    assert axis.partition("=")[0] in said.err
    assert not list(tmp_path.rglob("results.json"))
