"""Configs, and the mistakes that are caught before any model loads."""

import re
from dataclasses import fields

import pytest
from helpers import ROOT

from ner import schema
from ner.cli.flags import SOURCE_FLAGS
from ner.config.loading import load_config, parse_overrides, to_yaml
from ner.config.sections import Config
from ner.data.source import Source
from ner.tasks import read_config


def test_yaml_and_overrides(write):
    path = write(
        "train: {lr: 2e-5, steps: 1e3}\ndata: {language: no, test: [a.txt, {path: b.txt, rename: {PERS: PER}}]}"
    )
    config = load_config(path, parse_overrides(["encoder.layers=11", "train.steps=null", "data.test.sample=5"]))
    assert (config.train.lr, config.train.steps, config.encoder.layers, config.data.language) == (2e-5, None, 11, "no")
    assert config.data.test == (Source("a.txt", sample=5), Source("b.txt", rename={"PERS": "PER"}, sample=5))
    assert load_config(write(to_yaml(config))) == config


@pytest.mark.parametrize(
    "content, message",
    [
        ("seed: 1\ntrain:\n  bach_size: 8", "line 3: unknown key 'train.bach_size'; did you mean 'batch_size'?"),
        ("lr: 0.1", "did you mean 'train.lr'?"),
        ("train: {lr: fast}", "line 1: train.lr should be a number"),
        ("train: {steps: 2.5}", "should be a whole number"),
        ("train: {batch_size: 0}", "should be above 0"),
        ("train: {schedule: cosin}", "did you mean 'cosine'?"),
        ("train: {lr: 1}\ntrain: {steps: 2}", "line 2: not valid YAML: the key 'train' is given twice"),
        ("train: [", "not valid YAML"),
        ("data: {train: nowhere.txt}", "nowhere.txt: no such file"),
        ("data: {train: {pth: a.txt}}", "did you mean 'path'?"),
        ("task: taging", "line 1: task cannot be 'taging'; did you mean 'tagging'?"),
        ("tagging: {head: sofmax}", "line 1: tagging.head cannot be 'sofmax'; did you mean 'softmax'?"),
        ("seed: 99999999999999999999999", "seed should be below"),
        ("train: {epochs: 1e308}", "train.epochs should be at most"),
        ("train: {device: 'cuda:99'}", "no device cuda:99"),
    ],
)
def test_mistakes_are_caught_before_the_model_loads(cli, write, tmp_path, content, message):
    flags = ["--set", f"encoder.name={tmp_path}", "--out", tmp_path / "run"]
    assert message in cli("train", "--config", write(content), *flags, status=2).err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_configs_load(path):
    assert read_config(path) != Config()


def test_every_key_and_option_is_documented():
    reference, formats = ((ROOT / "docs" / name).read_text() for name in ("config.md", "formats.md"))
    assert [key for key in schema.flatten(schema.plain(Config())) if f"`{key}`" not in reference] == []
    assert [field.name for field in fields(Source) if not re.search(f"`{field.name}`", formats)] == []
    assert set(SOURCE_FLAGS) < {field.name for field in fields(Source)}
