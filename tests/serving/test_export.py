"""Exports to ONNX Runtime, which run without torch."""

import json
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, TINY_TRAINING, json_lines, words_of

import ner

TEXTS = [" ".join(words) for words in words_of(ner.read("sample:train"))]
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; import ner.cli; sys.exit(ner.cli.main())"


def spans_of(records):
    return [[(each["start"], each["end"], each["label"]) for each in record["entities"]] for record in records]


@pytest.mark.parametrize(
    "family, head", [("electra", "crf"), ("modernbert", "spans"), ("deberta-v2", "softmax"), ("distilbert", "softmax")]
)
def test_an_export_gives_its_originals_scores_at_any_size(checkpoint, cli, tmp_path, family, head):
    encoder = {"name": str(checkpoint(family)), "layers": 2}
    config = {"encoder": encoder, "tagging": {"head": head, "context": 32}, "train": TINY_TRAINING | {"steps": 2}}
    ner.train(config, tmp_path / "run")
    cli("export", "--ckpt", tmp_path / "run", "--out", tmp_path / "export")
    original, export = ner.load(tmp_path / "run", precision="fp32"), ner.load(tmp_path / "export")
    for texts in (["a"], TEXTS[:9], [" ".join(TEXTS[:30]).replace(".", "")]):
        documents = [original.split(text, "") for text in texts]
        for expected, found in zip(original.sentence_scores(documents), export.sentence_scores(documents), strict=True):
            assert found == pytest.approx(expected, abs=1e-3)
            assert export.decoder().likely_spans(expected) == pytest.approx(original.decoder().likely_spans(expected))


@pytest.fixture(scope="module")
def export(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "int8"
    assert ner.cli.main(["export", "--ckpt", str(trained), "--out", str(out), "--int8"]) == 0
    return out


def test_an_int8_export_tags_and_evaluates_without_torch(export, trained, cli):
    def run(*arguments, status=0):
        command = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)]
        done = subprocess.run(command, input=TEXTS[0], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    assert spans_of(json_lines(run("predict", "--ckpt", export).stdout)) == spans_of(
        ner.load(trained).predict(TEXTS[:1])
    )
    scores = json.loads(run("evaluate", "--ckpt", export, "--data", "sample:train", "--json").stdout)
    assert scores["micro"]["f1"] == pytest.approx(ner.evaluate(trained, "sample:train")["micro"]["f1"], abs=0.02)
    assert "pip install torch" in run("predict", "--ckpt", trained, status=2).stderr
    graph = (export / "model.onnx").read_bytes()
    assert b"MatMulInteger" in graph and str(ROOT).encode() not in graph


def test_an_export_is_never_half_there(export, trained, linked, cli, tmp_path, monkeypatch):
    assert "new or empty folder" in cli("export", "--ckpt", trained, "--out", export, status=2).err
    assert "only taggers" in cli("export", "--ckpt", linked, "--out", tmp_path / "out", status=2).err
    assert "can only tag" in cli("train", "--out", tmp_path / "run", "--set", f"encoder.name={export}", status=2).err
    monkeypatch.setattr("ner.serving.export._largest_difference", lambda *_: float("nan"))
    assert "scores differ" in cli("export", "--ckpt", trained, "--out", tmp_path / "out", status=2).err
    assert not (tmp_path / "out").exists() and not list(tmp_path.glob(".*"))
    weights = shutil.copytree(export, tmp_path / "damaged") / "model.onnx.data"
    weights.write_bytes(weights.read_bytes()[:-100] + bytes(100))
    with pytest.raises(ValueError, match="checksum is wrong"):
        ner.load(tmp_path / "damaged")


def test_loading_a_tagger_does_not_import_the_compiler(trained):
    script = f"import ner, sys; ner.load({str(trained)!r}).predict('Ada'); assert 'torch._dynamo' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
