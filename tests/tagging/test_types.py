"""Types that are spelt in several ways."""

import json
import shutil

from helpers import TINY_TRAINING, edit_json

import ner


def test_near_equal_types_are_one_in_training_and_in_the_checkpoint(two_step_config, cli, write, tmp_path):
    def spelt(*names):
        rows = [{"text": f"Take pill {number}", "entities": [[5, 9, name]]} for number, name in enumerate(names)]
        return str(write("\n".join(map(json.dumps, rows)), f"{len(names)}.jsonl"))

    settings = two_step_config(
        train=[spelt("Drug", "Drug", "DRUG"), spelt("drug.")], dev=spelt("DRUG", "DRUG"), test=[]
    )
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
