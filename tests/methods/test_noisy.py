"""Learning from labels that are wrong."""

import json
import random

import pytest
from helpers import json_lines

import ner
from ner.data.corpora import SAMPLE
from ner.methods.noisy.relabel import Thresholds, choose_thresholds, relabel, wavering
from ner.text.document import Document, Sentence, Span
from ner.text.span_limits import FLAT
from ner.training.state import StateFile

ADA, OSLO, TODAY = Span(0, 1, "PER"), Span(2, 3, "LOC"), Span(3, 4, "LOC")


def sentences(*counts_and_spans):
    return [
        Sentence(["Ada", "left", "Oslo", "today"], spans) for count, spans in counts_and_spans for _ in range(count)
    ]


def test_wavering_is_the_share_of_labels_that_a_names_other_uses_contradict():
    assert wavering(sentences((10, [ADA, OSLO]))) == 0
    assert wavering(sentences((8, [ADA]), (2, [ADA, TODAY]))) == pytest.approx(2 / 12)


def test_the_thresholds_follow_the_kind_of_noise():
    sure = {ADA: 0.99, OSLO: 0.99}
    assert choose_thresholds(sentences((10, [ADA, OSLO])), [sure] * 10, coverage=0.5) is None
    missing = choose_thresholds(sentences((10, [ADA])), [sure] * 10, coverage=0.5)
    assert missing == pytest.approx((0, 0.3465))
    inventing = choose_thresholds(sentences((8, [ADA]), (2, [ADA, TODAY])), [{ADA: 0.99, TODAY: 0.2}] * 10, 0.5)
    assert 0.2 < inventing.keep <= inventing.add < 0.99


def test_nothing_is_changed_by_a_tagger_that_has_learnt_nothing_or_for_a_complete_list():
    assert choose_thresholds(sentences((10, [ADA])), [{ADA: 0.05, OSLO: 0.05}] * 10, coverage=0.5) is None
    assert choose_thresholds(sentences((10, [ADA])), [{ADA: 0.9, OSLO: 0.9}] * 10, coverage=1) is None


def test_a_label_is_kept_dropped_replaced_or_added():
    thresholds = Thresholds(keep=0.3, add=0.6)
    assert relabel([ADA, TODAY], {ADA: 0.4, OSLO: 0.7, TODAY: 0.1}, thresholds, FLAT) == [ADA, OSLO]
    assert relabel([Span(2, 3, "ORG")], {ADA: 0.5, OSLO: 0.9}, thresholds, FLAT) == [OSLO]
    assert relabel([ADA, TODAY], {}, Thresholds(keep=0, add=0.6), FLAT) == [ADA, TODAY]


@pytest.fixture
def sloppy(write):
    """The sample's training set, with a third of its entities missing."""
    chance = random.Random(0)
    records = [
        {"text": document.text, "entities": [list(span) for span in document.entities if chance.random() > 0.33]}
        for document in map(Document.with_text, ner.read(SAMPLE / "train.txt"))
    ]
    return str(write("".join(json.dumps(record) + "\n" for record in records), "sloppy.jsonl"))


def test_missing_entities_are_restored_and_nothing_is_held_out(trained, sloppy, cli, tmp_path):
    settings = ["--set", f"encoder.name={trained}", "train.steps=2", "train.lr=1e-5", "train.head_lr=1e-5"]
    said = cli("train", sloppy, "--noisy", *settings, "--out", tmp_path / "run", "--json")
    assert json.loads(said.out)["dev"] is None
    mended = json.loads((tmp_path / "run/last/labels.json").read_text())["spans"]
    given = sum(len(document.spans) for document in ner.read(sloppy))
    assert sum(map(len, mended)) > 1.3 * given


@pytest.mark.parametrize("saves", [2, 3, 5, 6])
def test_a_run_with_gold_resumes_in_each_stage(trained, sloppy, tmp_path, monkeypatch, saves):
    train = [{"path": sloppy, "noisy": True, "sample": 30}, {"path": "sample:dev", "sample": 8}]
    settings = {"auto": False, "steps": 4, "batch_size": 8, "lr": 1e-4, "save_every": 3, "log_every": 1}
    config = {"encoder": {"name": str(trained)}, "data": {"train": train}, "train": settings}
    whole = ner.train(config, tmp_path / "whole")
    save = StateFile.save
    left = iter(range(saves - 1))

    def save_or_die(state, progress):
        if next(left, None) is None:
            raise KeyboardInterrupt
        save(state, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StateFile, "save", save_or_die)
        ner.train(config, tmp_path / "broken")
    assert ner.train(config, tmp_path / "broken", resume=True)["steps"] == whole["steps"] == 12
    logs = [json_lines((tmp_path / run / "metrics.jsonl").read_text()) for run in ("broken", "whole")]
    found, expected = ([(line["step"], round(line["train_loss"], 4)) for line in log] for log in logs)
    assert found == expected
    assert not (tmp_path / "broken/last/stages").exists()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"data": {"folds": 3}}, "data.folds does not work with noisy labels"),
        ({"data": {"dev_fraction": 0.2}}, "give a clean set as data.dev"),
        ({"data": {"dev": {"path": "sample:dev", "noisy": True}}}, "noisy is only for data.train"),
        ({"task": "relations"}, "noisy is only for data.train"),
    ],
)
def test_noisy_is_never_ignored(tmp_path, more, message):
    data = {"train": {"path": "sample", "noisy": True}} | more.get("data", {})
    with pytest.raises(ValueError, match=message):
        ner.train(more | {"data": data}, tmp_path)
