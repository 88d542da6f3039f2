"""The model card, and predictions as a notebook shows them."""

import json

import pytest
from helpers import LABELS, MARKUP, ROOT, TINY_TRAINING, words_of

import ner
from ner.data.corpora import SAMPLE

TEXTS = [" ".join(words) for words in words_of(ner.read("sample:train"))]


@pytest.fixture(scope="module")
def export(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "int8"
    assert ner.cli.main(["export", "--ckpt", str(trained), "--out", str(out), "--int8"]) == 0
    return out


def test_a_notebook_shows_highlights_and_no_markup(trained):
    records = ner.load(trained).predict([f"{TEXTS[0]} {MARKUP}"])
    shown = records._repr_html_()
    assert shown.count("<mark") == len(records[0]["entities"]) > 0 and "<img" not in shown
    assert json.loads(json.dumps(records)) == records


def test_the_model_card_is_valid_and_private(trained, linked, checkpoint, tmp_path):
    from huggingface_hub import ModelCard

    config = {
        "encoder": {"name": str(checkpoint(labels=LABELS))},
        "train": TINY_TRAINING,
        "data": {"train": str(SAMPLE)},
    }
    ner.train(config, tmp_path)
    for run in (trained, linked, tmp_path):
        card = ModelCard.load(run / "best/README.md")
        report = next(iter(json.loads((run / "results.json").read_text())["test"].values()))
        assert card.data.eval_results[0].metric_value == round(report["micro"]["f1"], 4)
        assert all(name in card.text for name in ner.load(run).types) and "steps:" in card.text
        assert not any(secret in card.content for secret in (str(tmp_path.parent), str(ROOT), *TEXTS))
    ner.train(config | {"seed": 5}, tmp_path, overwrite=True)
    assert "seed: 5" in (tmp_path / "best/README.md").read_text()
    (tmp_path / "best/README.md").write_text("mine")
    ner.train(config, tmp_path, overwrite=True)
    assert (tmp_path / "best/README.md").read_text() == "mine"
