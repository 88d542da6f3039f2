"""Cross-validation, runs without dev, and the recipe for few labels."""

import json
import random
import signal

import pytest
from helpers import ROOT, at_step, losses, torchrun, words_of

import ner
from ner.data.corpora import SAMPLE
from ner.data.holdout import GROUP, into_folds, share_of
from ner.text.document import Document, Sentence

TRAIN = str(SAMPLE / "train.txt")


def test_folds_hold_each_document_once_and_keep_repeats_and_groups_together():
    rng = random.Random(0)
    for seed in range(20):
        documents = [Document([Sentence([f"w{rng.randrange(60)}"])]) for _ in range(80)]
        for document in documents[:10]:
            document.fields[GROUP] = "one patient"
        folds = into_folds(documents, 4, seed)
        assert sorted(id(item) for _, held in folds for item in held) == sorted(map(id, documents))
        assert sum(any(GROUP in item.fields for item in held) for _, held in folds) == 1
        for kept, held in folds:
            assert held and len(kept) + len(held) == 80
            assert not set(map(tuple, words_of(kept))) & set(map(tuple, words_of(held)))
        small, large = (set(map(id, share_of(documents, share, seed))) for share in (0.25, 0.5))
        assert (len(small), len(large)) == (20, 40) and small < large
    with pytest.raises(ValueError, match="only 1 distinct text"):
        into_folds([Document([Sentence(["a"])])] * 30, 2, 0)


def test_folds_pool_one_score_calibrate_and_resume(one_file_config, trained, cli, tmp_path, monkeypatch):
    settings = one_file_config(trained, data={"folds": 3}, train={"lr": 1e-4})
    whole = ner.train(settings, tmp_path / "whole")
    gold = ner.read(TRAIN)
    pooled = whole["out_of_fold"]["micro"]
    assert pooled["gold"] == sum(len(document.spans) for document in gold) and whole["train_sentences"] == len(gold)
    assert whole["dev"] is None and 0.5 < pooled["interval"][0] <= pooled["f1"]
    assert json.loads(cli("score", tmp_path / "whole/predictions/out-of-fold.jsonl", "--json").out)["micro"] == pooled
    assert ner.load(tmp_path / "whole").calibration.entities == pooled["predicted"]
    assert not (tmp_path / "whole/folds").exists()

    for folder in ("resumed", "replaced"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            at_step(patch, 11, lambda: signal.raise_signal(signal.SIGTERM))
            ner.train(settings, tmp_path / folder)
    assert ner.train(settings, tmp_path / "resumed", resume=True)["out_of_fold"] == whole["out_of_fold"]
    assert losses(tmp_path / "resumed") == losses(tmp_path / "whole")
    assert (
        ner.train(one_file_config(data={"folds": 2}), tmp_path / "replaced", overwrite=True)["out_of_fold"]["folds"]
        == 2
    )


def test_folds_and_augmentation_under_torchrun_learn_what_one_process_does(one_file_config, write, tmp_path):
    settings = one_file_config(data={"folds": 2}, augment={"mentions": 0.5, "case": 0.5}, train={"steps": 3})
    settings["encoder"]["dropout"] = 0
    ner.train(settings, tmp_path / "one")
    torchrun(write(json.dumps(settings), "config.yaml"), tmp_path / "two")
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), rel=1e-4)


def test_a_run_without_dev_keeps_its_last_step(one_file_config, cli, write, tmp_path):
    path = write(json.dumps(one_file_config(data={"dev_fraction": 0, "test": TRAIN})), "config.yaml")
    assert "dev F1" not in cli("train", "--config", path, "--out", tmp_path / "run").out
    best, last = ((tmp_path / "run" / name / "model.safetensors").stat().st_size for name in ("best", "last"))
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert best == last and results["best_step"] == 8 and results["train_sentences"] == len(ner.read(TRAIN))
    cli("evaluate", "--ckpt", tmp_path / "run", "--report", tmp_path / "page.html")
    assert json.loads(cli("sweep", "--config", path, "--out", tmp_path / "sweep", "--json").out)["dev"] is None


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"task": "relations", "data": {"folds": 2}}, "data.folds does not work with task: relations"),
        ({"task": "ordering", "data": {"dev_fraction": 0}}, "needs a dev set"),
        ({"continual": {"stages": "sample"}, "augment": {"case": 0.1}}, "augment.case does not work with continual"),
        ({"teacher": {"terms": "a.csv", "ckpt": "b", "unlabelled": "c"}}, "one of teacher.ckpt and teacher.terms"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        ner.train(settings, tmp_path)


def test_the_recipe_for_few_labels_takes_any_encoder(checkpoint, cli, tmp_path):
    settings = [f"encoder.name={checkpoint('roberta')}", f"data.train={TRAIN}", "train.steps=2"]
    printed = cli(
        "train", "--config", ROOT / "configs/few-labels.yaml", "--out", tmp_path, "--json", "--set", *settings
    )
    assert json.loads(printed.out)["train_sentences"] == len(ner.read(TRAIN))
