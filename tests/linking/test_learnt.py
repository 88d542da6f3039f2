"""Runs of task: linking."""

import json
import shutil
import signal

import pytest
import yaml
from helpers import TINY_TRAINING, at_step, curve, edit_json, json_lines

import ner
from ner.linking.candidates import Query
from ner.messages import UserError

TRAIN = [
    ("breast cancer", "D:1"),
    ("breast tumours", "OMIM:11"),
    ("ovarian cancers", "D:2"),
    ("copper storage illness", "D:3"),
    ("copper storage illness", "D:3"),
    ("lobar atrophy", "D:9"),
    ("lobar atrophy", "D:9"),
    ("type 1 diabetes", "D:4"),
    ("sore head", "-1"),
]
TEST = [
    ("copper storage illness", "D:3"),
    ("lobar atrophy", "D:9"),
    ("breast cancer", "D:1|D:2"),
    ("hepatolenticular degenerations", "3"),
    ("ovarian cancerr", "D:404"),
]


def pubtator(mentions):
    return "".join(
        f"{n}|t|Case {n}: {name}.\n{n}\t8\t{8 + len(name)}\t{name}\tDIS\t{ids}\n"
        for n, (name, ids) in enumerate(mentions)
    )


@pytest.fixture(scope="module")
def config(checkpoint, diseases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("linking")
    (folder / "train.txt").write_text(pubtator(TRAIN))
    (folder / "test.txt").write_text(pubtator(TEST))
    values = {
        "task": "linking",
        "encoder": {"name": str(checkpoint())},
        "linking": {"vocabulary": str(diseases)},
        "data": {
            "train": str(folder / "train.txt"),
            "dev": str(folder / "train.txt"),
            "test": str(folder / "test.txt"),
        },
        "train": TINY_TRAINING | {"steps": 20, "eval_every": 20, "lr": 1e-4},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(values))
    return folder / "config.yaml"


@pytest.fixture(scope="module")
def run(config):
    ner.train(config, config.parent / "run")
    return config.parent / "run"


def test_it_learns_names_and_the_sense_of_an_ambiguous_one(run):
    scores = json.loads((run / "results.json").read_text())["test"]["test"]["linking"]
    assert scores["accuracy"] == 4 / 5
    assert scores["exact"]["accuracy"] == 3 / 5
    assert scores["unseen"]["mentions"] == 1
    assert scores["outside_vocabulary"] == 1
    (entity,) = json_lines((run / "predictions/test.jsonl").read_text())[0]["entities"]
    assert (entity["id"], entity["name"], entity["gold_id"]) == ("D:3", "Wilson Disease", "D:3")
    assert curve(run)[-1][1] < curve(run)[0][1]


def test_a_training_mention_does_not_find_itself(run):
    finder = ner.load(run).finder
    new, own = finder.candidates([Query("breast tumours", "DIS")] * 2, 1, [None, 1])
    assert new[0].evidence.similarity == 1
    assert own[0].evidence.similarity < 1


def test_the_checkpoint_stands_alone(run, config, cli, tmp_path):
    results = json.loads((run / "results.json").read_text())
    assert json.loads(cli("evaluate", "--ckpt", run, "--json", "--precision", "fp32").out) == results["test"]["test"]
    best = shutil.copytree(run / "best", tmp_path / "best")
    assert ner.evaluate(best, config.parent / "test.txt") == results["test"]["test"]
    assert [link["id"] for link in ner.load(best).link(["copper storage illness", "quick zebra"])] == ["D:3", None]

    (best / "index.npz").write_bytes(b"PK")
    with pytest.raises(UserError, match="index.npz is damaged"):
        ner.load(best)
    edit_json(best / "ner.json", format=9)
    with pytest.raises(UserError, match="format 9.*upgrade"):
        ner.load(best)


def test_a_tagger_takes_the_run_for_the_types_that_it_learnt(run, trained, cli, write):
    terms = write("copper storage illness,DIS\n", "terms.csv")
    record = ner.load(trained, terms=terms, linker=run).predict("It was copper storage illness.")
    assert [entity["id"] for entity in record["entities"] if entity["id"]] == ["D:3"]
    assert "is for DIS, and the tagger finds none" in cli("predict", "--ckpt", trained, "--linker", run, status=2).err
    assert "--linker RUN" in cli("predict", "--ckpt", run, status=2).err


def test_resuming_gives_the_same_run_and_notices_other_ids(run, config, diseases, cli, write, tmp_path, monkeypatch):
    command = ["train", "--config", config, "--resume", "--out", tmp_path / "run"]
    at_step(monkeypatch, 3, lambda: signal.raise_signal(signal.SIGTERM))
    cli(*command, status=143)
    other_ids = write(pubtator(TRAIN).replace("D:9", "D:8"))
    assert "train data has changed" in cli(*command, "--set", f"data.train={other_ids}", status=2).err
    more = write(diseases.read_text() + "D:99\t\tGout\n", "more.tsv")
    assert "vocabulary data has changed" in cli(*command, "--set", f"linking.vocabulary={more}", status=2).err
    cli(*command, "--set", f"linking.vocabulary={shutil.copy(diseases, tmp_path)}")
    assert (tmp_path / "run/best/model.safetensors").read_bytes() == (run / "best/model.safetensors").read_bytes()


def test_runs_are_swept_and_compared(run, config, trained, cli, write, tmp_path):
    train = write(pubtator([("breast cancer", "D:1"), ("ovarian cancer", "D:2"), ("Wilson disease", "D:3")]))
    settings = ["linking.threshold=1", "train.steps=1", f"data.train={train}", "data.dev=null"]
    assert "40.00" in cli("sweep", "--config", config, "--set", *settings, "--out", tmp_path / "sweep").out
    untaught = tmp_path / "sweep/base/seed-0"
    scores = json.loads((untaught / "results.json").read_text())["test"]["test"]["linking"]
    assert (scores["as_given"]["accuracy"], scores["no_id"]) == (0, 5)
    assert json.loads(cli("compare", untaught, run, "--json").out)["difference"] == pytest.approx(4 / 5 - 2 / 5)
    other = next((trained / "predictions").iterdir())
    assert "not from a run of task: linking" in cli("compare", run, other, status=2).err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("linking.vocabulary=null", "linking.vocabulary is missing"),
        ("data.train=sample", "has no mentions with ids"),
        ("task=tagging", "linking is for task: linking"),
    ],
)
def test_mistakes_in_the_config(config, cli, tmp_path, setting, message):
    assert message in cli("train", "--config", config, "--set", setting, "--out", tmp_path / "run", status=2).err
    assert not (tmp_path / "run/run.json").exists()
