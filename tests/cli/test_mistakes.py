"""A wrong argument, an extreme number or a damaged file gives a clear error."""

import json
import shutil

import pandas
import pytest
from helpers import zero_the_second_half

import ner
from ner import schema
from ner.cli.flags import SOURCE_FLAGS
from ner.config.sections import Config
from ner.data.formats import READERS
from ner.tasks import read_config


def test_weights_and_states_with_zeroed_bytes_are_refused(two_step_config, tmp_path):
    ner.train(two_step_config(), tmp_path)
    zero_the_second_half(tmp_path / "best/model.safetensors")
    with pytest.raises(ValueError, match="model.safetensors is damaged.*checksum"):
        ner.load(tmp_path)
    (tmp_path / "results.json").unlink()
    zero_the_second_half(tmp_path / "last/state.safetensors")
    with pytest.raises(ValueError, match="state.safetensors is damaged.*checksum"):
        ner.train(two_step_config(), tmp_path, resume=True)


def test_arguments_of_a_wrong_type_are_refused_with_their_place(linked, tmp_path):
    table, tagger = pandas.DataFrame({"text": ["Ada left Oslo.", None]}), ner.load(linked)
    for call, message in [
        (lambda: ner.train(table, tmp_path), "not a DataFrame"),
        (lambda: ner.train([{"text": "Ada"}], tmp_path), "not a list"),
        (lambda: ner.train({"data": {"train": table}}, tmp_path), "the DataFrame.*: found no .*tags"),
        (lambda: ner.read(table), "the DataFrame.*: found no .*tags"),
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


NUMBERS = [key for key in schema.flatten(schema.plain(Config())) if key.startswith(("seed", "train.", "data.", "enc"))]


@pytest.mark.parametrize("value", [10**23, 1e308, -1, float("nan")])
def test_an_extreme_number_is_refused_by_every_key(value):
    for key in set(NUMBERS) - {"train.device", "data.language", "encoder.name", "encoder.revision", "encoder.labels"}:
        with pytest.raises(ValueError, match=key):
            read_config(None, {key: value})


def test_a_sliver_of_an_epoch_is_one_step(two_step_config, tmp_path):
    assert ner.train(two_step_config() | {"train": {"epochs": 1e-9}}, tmp_path)["steps"] == 1


def test_messages_keep_text_as_text(checkpoint, cli, write, tmp_path):
    odd = write(json.dumps({"text": "Ada", "entities": [[0, 3, "\x1b[2J"]]}), "gold.jsonl")
    plain = write(json.dumps({"text": "Ada", "entities": [[0, 3, "my type; ls"]]}), "predicted.jsonl")
    printed = cli("score", odd, plain)
    assert "\x1b" not in printed.err + printed.out and "\\x1b[2J" in printed.err
    assert "--drop 'my type; ls'" in cli("score", plain, odd).err
    assert "\x1b" not in cli("inspect", tmp_path / "\x1b[2J", status=2).err
    folder = shutil.copytree(checkpoint(), tmp_path / "a b; ls")
    assert f"--set 'encoder.name={folder}'" in cli("predict", "--ckpt", folder, odd, status=2).err


def test_formats_are_listed_in_the_help_and_checked_with_the_config():
    assert SOURCE_FLAGS["format"]["help"].replace(" or", ",").split(", ") == list(READERS)
    with pytest.raises(ValueError, match="did you mean 'conllu'"):
        read_config({"data": {"test": {"path": "absent.txt", "format": "conlu"}}})
