"""Learning curves."""

import json

from helpers import json_lines

import ner
from ner.data.corpora import SAMPLE

TRAIN = str(SAMPLE / "train.txt")


def test_the_curve_scores_growing_shares_on_the_same_data(one_file_config, cli, write, tmp_path):
    path = write(json.dumps(one_file_config(data={"folds": 2})), "config.yaml")
    command = ["curve", "--config", path, "--out", tmp_path / "curve", "--shares", "1", "0.25"]
    small, full = json_lines(cli(*command, "--json").out)
    assert (small["sentences"], full["sentences"]) == (round(len(ner.read(TRAIN)) / 4), len(ner.read(TRAIN)))
    assert small["scores"]["out-of-fold"]["gold"] == full["scores"]["out-of-fold"]["gold"]
    assert f"going from {small['sentences']} to {full['sentences']} sentences" in cli(*command).out
    assert (tmp_path / "curve/curve.png").read_bytes().startswith(b"\x89PNG")
    unscored = ["--set", "data.folds=null", "data.dev_fraction=0"]
    assert "nothing to be scored on" in cli(*command, *unscored, status=2).err
