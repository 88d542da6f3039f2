"""The settings that a config leaves out are chosen from the data and the device."""

import json
import signal

import pytest
import yaml
from helpers import ROOT, at_step, losses

import ner
from ner import tasks
from ner.data.corpora import SAMPLE
from ner.runs.splits import Splits
from ner.scoring.calibration import Calibration, Judged, fit_calibration
from ner.tagging import defaults
from ner.tagging.defaults import Facts, choose, measure
from ner.tagging.tagger import Tagger
from ner.tagging.trial import calibrate
from ner.text.document import Document, Sentence, Span

FEW = Facts(200, 6000, True, False, True, False, False, False, True)
CONLL = FEW._replace(sentences=14_041, words=203_621, has_documents=True, has_dev=True)


def chosen(facts, given=None):
    config = tasks.read_config(None, given)
    return {key: value for choice in choose(facts, config) for key, value in choice.settings.items()}


@pytest.mark.parametrize(
    ("text", "encoder"),
    [
        ("Ada wrote to the Royal Society", "roberta-base"),
        ("show me the films with ada", "bert-base-uncased"),
        ("Ada escribió a la Sociedad Real", "xlm-roberta-base"),
        ("Ada schreef in Londen of was er", "xlm-roberta-base"),
        ("አዳ ወደ ለንደን ሄደች", "xlm-roberta-base"),
        ("高 勇 男 中 国 国 籍", "bert-base-multilingual-cased"),
    ],
)
def test_the_encoder_knows_the_language_and_the_case(text, encoder):
    splits = Splits([Document([Sentence(text.split(), [Span(0, 1, "PER")])])], [], [], [])
    assert chosen(measure(splits, None, on_cpu=True))["encoder.name"].endswith(f"/{encoder}")


def test_the_budget_suits_the_amount_of_data_and_the_device():
    assert chosen(FEW).items() >= {"train.batch_size": 4, "data.dev_fraction": 0, "data.trial": 0.33}.items()
    assert chosen(CONLL).items() >= {"train.epochs": 1, "tagging.context": 256, "encoder.freeze_layers": 4}.items()
    on_a_card = chosen(CONLL._replace(on_cpu=False))
    assert on_a_card["train.epochs"] == 3
    assert not any("freeze" in key for key in on_a_card)
    huge = chosen(CONLL._replace(sentences=100_000, words=2_000_000))
    assert "MiniLM" in huge["encoder.name"]
    assert huge["encoder.add_case"] and huge["augment.case"]


def test_nested_gold_gets_the_span_head():
    assert chosen(FEW._replace(is_nested=True))["tagging.head"] == "spans"
    assert "tagging.head" not in chosen(FEW)


@pytest.mark.parametrize("given", [{"data.folds": 3}, {"data.dev_fraction": 0.2}, {"train.patience": 2}])
def test_no_choice_works_against_a_setting_that_is_given(given):
    assert "data.trial" not in chosen(FEW, given)


def test_a_users_own_encoder_and_steps_get_no_recipe_that_was_made_for_others():
    assert chosen(FEW, {"encoder.name": "mine", "train.steps": 50}) == {}
    assert "tagging.context" not in chosen(CONLL, {"train.batch_size": 32})
    assert chosen(CONLL, {"encoder.name": "mine", "train.steps": 50, "tagging.context": 64}) == {"augment.lone": 0.7}


def test_a_trial_calibrates_the_final_tagger_as_a_surer_one():
    judged = [Judged(0.99, True), Judged(0.99, False), Judged(0.999, True), Judged(0.8, False)] * 5
    assert calibrate(judged)(0.99) < fit_calibration(judged)(0.99) < 0.99


def test_stages_go_on_from_a_run_that_had_a_trial(command, cli, write, tmp_path):
    cli(*command, "--out", tmp_path / "first")
    new = write("".join(f"left O\n{number} B-YEAR\n\n" for number in range(30)))
    settings = [f"continual.after={tmp_path / 'first'}", "train.steps=2", "continual.fisher_examples=0"]
    results = json.loads(cli("train", new, "--set", *settings, "--out", tmp_path / "second", "--json").out)
    assert results["test"]["dev"]["micro"]["gold"] == 0  # it was trained on all of its sentences
    assert {"PER", "YEAR"} <= set(ner.load(tmp_path / "second").types)


@pytest.fixture
def command(checkpoint, monkeypatch):
    """Trains on 35 sentences with the chosen settings, which come to nine steps."""
    monkeypatch.setattr(defaults, "FEWEST_SEEN", 1)
    monkeypatch.setattr(defaults, "ONE_EPOCH", 1)
    settings = [f"encoder.name={checkpoint()}", "train.log_every=1", "train.device=cpu"]
    return ["train", SAMPLE / "dev.txt", "--resume", "--set", *settings]


def test_each_choice_is_printed_and_recorded_and_a_given_setting_wins(command, cli, tmp_path):
    said = cli(*command, "train.batch_size=16", "augment.case=0", "--out", tmp_path)
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert (config["train"]["batch_size"], config["augment"]["case"], config["data"]["trial"]) == (16, 0, 0.33)
    assert "data.trial" in config["chosen"] and "train.batch_size" not in config["chosen"]
    assert [key for key in config["chosen"] if f"{key}=" not in said.err] == []
    assert said.out.splitlines()[-1].startswith("trial F1")


@pytest.mark.parametrize("step", [1, 4, 6])
def test_a_resumed_run_keeps_its_choices_and_ends_with_the_same_bits(step, command, cli, tmp_path, monkeypatch):
    whole = json.loads(cli(*command, "--out", tmp_path / "whole", "--json").out)
    at_step(monkeypatch, step, lambda: signal.raise_signal(signal.SIGTERM))
    cli(*command, "--out", tmp_path / "broken", status=128 + signal.SIGTERM)
    monkeypatch.setattr(defaults, "FEW_SENTENCES", 0)
    broken = json.loads(cli(*command, "--out", tmp_path / "broken", "--json").out)

    assert [broken[key] for key in ("config", "trial", "steps")] == [whole["config"], whole["trial"], 9]
    assert losses(tmp_path / "broken") == losses(tmp_path / "whole")
    for name in ("best/model.safetensors", "best/ner.json"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert not (tmp_path / "broken/last/stages").exists()


def test_the_trial_is_scored_before_it_is_trained_on(command, cli, tmp_path, monkeypatch):
    trained, examples = [], Tagger.examples
    monkeypatch.setattr(Tagger, "examples", lambda self, items: trained.append(items) or examples(self, items))
    results = json.loads(cli(*command, "--out", tmp_path, "--json").out)
    first_half, everything = sorted(sum(len(item.spans) for item in items) for items in trained)
    assert everything == sum(len(document.spans) for document in ner.read(SAMPLE / "dev.txt"))
    assert results["trial"]["micro"]["gold"] == everything - first_half


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_an_encoder_that_cannot_read_the_text_is_refused(family, checkpoint, cli, write, tmp_path):
    amharic = write("".join(f"አዳ B-PER\nወደ O\nለንደን B-LOC\n{number} O\n\n" for number in range(9)))
    said = cli("train", amharic, "--set", f"encoder.name={checkpoint(family)}", "--out", tmp_path / "run", status=2)
    assert "cannot read 100% of the training text's words; set encoder.name to a multilingual" in said.err


def test_quiet_leaves_the_warnings_and_the_results(command, cli, tmp_path):
    said = cli(*command, f"data.test={SAMPLE / 'dev.txt'}", "--quiet", "--out", tmp_path)
    assert {line.partition(":")[0] for line in said.err.splitlines()} == {"warning"}
    assert said.out.splitlines()[-1].startswith("test F1")


def test_a_recipe_is_found_by_name_from_any_folder(cli, tmp_path, monkeypatch):
    expected = tasks.read_config(ROOT / "configs/few-labels.yaml")
    monkeypatch.chdir(tmp_path)
    assert tasks.read_config("few-labels") == tasks.read_config("configs/few-labels.yaml") == expected
    assert "did you mean 'few-labels'" in cli("train", "--config", "few-label", status=2).err
    listed = cli("train", "--list").out
    assert all(path.stem in listed for path in (ROOT / "configs").glob("*.yaml"))
    assert "train.layer_decay=1.0" in listed


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_recipe_leaves_nothing_to_choose(path):
    config = tasks.read_config(path)
    assert config.given is None or tasks.recipe_for(config).load_data is not ner.tagging.train.load_data


def test_a_trial_with_few_entities_leans_on_the_usual_line():
    assert calibrate([]) == Calibration()
    lucky = calibrate([Judged(0.999, True)] * 3)
    assert lucky.entities == 3
    assert 0.7 < lucky(0.999) < 0.85
    assert calibrate([Judged(0.999, True)] * 300)(0.999) > 0.95
