"""Exports to ONNX Runtime, which run without torch."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from functools import partial

import pytest
import torch
from helpers import ROOT, TINY_TRAINING, edit_json, json_lines, words_of

import ner
from ner.runs.folder import RunFolder
from ner.serving import export as exporting
from ner.serving.runtime import Network
from ner.tagging.checkpoint import save_tagger

TEXTS = [" ".join(words) for words in words_of(ner.read("sample:train"))]
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; import ner.cli; sys.exit(ner.cli.main())"


def spans_of(records):
    return [[(each["start"], each["end"], each["label"]) for each in record["entities"]] for record in records]


@pytest.mark.parametrize(
    "family, head", [("electra", "crf"), ("modernbert", "spans"), ("deberta-v2", "softmax"), ("distilbert", "softmax")]
)
def test_an_export_gives_its_originals_scores_at_any_size(checkpoint, cli, tmp_path, family, head):
    import onnx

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

    small = exporting._quantised(tmp_path / "export/model.onnx")
    in_floats = [each.name for each in small.graph.initializer if each.data_type == onnx.TensorProto.FLOAT]
    assert not [name for name in in_floats if re.search(r"(words|qkv|output|up|down)\.weight", name)]
    export.network = Network(small.SerializeToString(), b"")
    for expected, found in zip(original.sentence_scores(documents), export.sentence_scores(documents), strict=True):
        assert found == pytest.approx(expected, abs=0.1 * float(abs(expected).max()))


@pytest.fixture(scope="module")
def export(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "int8"
    assert ner.cli.main(["export", "--ckpt", str(trained), "--out", str(out), "--int8"]) == 0
    return out


def test_an_int8_export_tags_links_and_evaluates_without_torch(export, trained, write):
    def run(*arguments, status=0):
        command = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)]
        done = subprocess.run(command, input=TEXTS[0], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    expected = ner.load(trained).predict(TEXTS[:1])
    vocabulary = write(f"id\tname\nQ1\t{expected[0]['entities'][0]['text']}\n")
    records = json_lines(run("predict", "--ckpt", export, "--linker", vocabulary).stdout)
    assert spans_of(records) == spans_of(expected)
    assert records[0]["entities"][0]["id"] == "Q1"
    scores = json.loads(run("evaluate", "--ckpt", export, "--data", "sample:train", "--json").stdout)
    assert scores["micro"]["f1"] == pytest.approx(ner.evaluate(trained, "sample:train")["micro"]["f1"], abs=0.02)
    assert "pip install torch" in run("predict", "--ckpt", trained, status=2).stderr
    graph = (export / "model.onnx").read_bytes()
    assert b"MatMulInteger" in graph and str(ROOT).encode() not in graph


def test_int8_gives_a_text_the_same_scores_alone_and_in_any_batch(export):
    tagger = ner.load(export)
    documents = [tagger.split(text, "") for text in TEXTS]
    alone = [scores for document in documents for scores in tagger.sentence_scores([document])]
    for own, in_a_batch in zip(alone, tagger.sentence_scores(documents), strict=True):
        assert in_a_batch == pytest.approx(own, abs=1e-5)


def test_an_export_is_never_half_there(export, trained, linked, cli, tmp_path, monkeypatch):
    assert "new or empty folder" in cli("export", "--ckpt", trained, "--out", export, status=2).err
    assert "only taggers" in cli("export", "--ckpt", linked, "--out", tmp_path / "out", status=2).err
    assert "can only tag" in cli("train", "--out", tmp_path / "run", "--set", f"encoder.name={export}", status=2).err
    monkeypatch.setattr("ner.serving.export._largest_difference", lambda *_: float("nan"))
    assert "scores differ" in cli("export", "--ckpt", trained, "--out", tmp_path / "out", status=2).err
    assert not (tmp_path / "out").exists() and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    "name, changes",
    [
        ("model.onnx.data", None),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}),
        ("tokenizer_config.json", {"cls_token": "[MASK]"}),
        ("ner.json", {"max_length": 9}),
        ("ner.json", {"calibration": None}),
    ],
)
def test_a_changed_file_of_an_export_is_refused(export, tmp_path, name, changes):
    path = shutil.copytree(export, tmp_path / "damaged") / name
    if changes:
        edit_json(path, **changes)
    else:
        path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    with pytest.raises(ValueError, match=f"{name} is damaged: its checksum is wrong"):
        ner.load(path.parent)
    path.unlink()
    with pytest.raises(ValueError):
        ner.load(path.parent)


def test_an_export_may_get_the_line_ends_of_windows(export, tmp_path):
    for path in shutil.copytree(export, tmp_path / "copy").glob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert ner.load(tmp_path / "copy").predict(TEXTS[:3]) == ner.load(export).predict(TEXTS[:3])


def test_a_pickled_export_needs_no_files(export, tmp_path):
    tagger = ner.load(shutil.copytree(export, tmp_path / "copy"))
    texts = [*TEXTS[:9], "Marie [SEP] Curie"]
    expected = tagger.predict(texts)
    pickled = pickle.dumps(tagger)
    shutil.rmtree(tmp_path / "copy")
    pickled_again = pickle.dumps(pickle.loads(pickled))
    assert pickle.loads(pickled_again).predict(texts) == expected


def test_an_export_that_was_replaced_on_disk_is_not_pickled(export, tmp_path):
    tagger = ner.load(shutil.copytree(export, tmp_path / "copy"))
    (tmp_path / "copy/model.onnx").write_bytes(b"another")
    with pytest.raises(ValueError, match="has changed since it was loaded"):
        pickle.dumps(tagger)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
@pytest.mark.parametrize("asked", ["", "0", "8"])
def test_an_export_stays_on_the_cores_that_it_may_use(export, monkeypatch, asked):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        threads = set(os.listdir("/proc/self/task"))
        tagger = ner.load(export)
        new_threads = set(os.listdir("/proc/self/task")) - threads
        assert [thread for thread in new_threads if os.sched_getaffinity(int(thread)) != {min(allowed)}] == []
        assert tagger.network.session.get_session_options().intra_op_num_threads == 1 or os.cpu_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.fixture(scope="module")
def outlying(trained, tmp_path_factory):
    """The trained tagger with an outlier, as large encoders have: one huge activation that the next matrix ignores."""
    tagger = ner.load(trained, device="cpu", precision="fp32")
    with torch.no_grad():
        for layer in tagger.model.encoder.layers:
            layer.up.bias[0] = 1e4
            layer.down.weight[:, 0] = 0
    folder = tmp_path_factory.mktemp("outlying")
    save_tagger(tagger, folder)
    return folder, exporting._trace(tagger).SerializeToString()


@pytest.fixture
def export_outlying(outlying, cli, tmp_path, monkeypatch):
    """Exports that tagger with int8. Tracing is slow, so it is done only once."""
    import onnx

    folder, graph = outlying
    monkeypatch.setattr(exporting, "_trace", lambda tagger: onnx.load_from_string(graph))
    return partial(cli, "export", "--ckpt", folder, "--out", tmp_path / "out", "--int8")


@pytest.mark.parametrize("data", ["labelled", "plain", "none"])
def test_a_ruined_int8_export_is_not_kept(export_outlying, write, tmp_path, data):
    plain = write("\n".join(TEXTS))
    flags = {"labelled": ["--data", "sample:train"], "plain": ["--data", plain], "none": []}[data]
    said = export_outlying(*flags, status=2).err
    assert ("dev F1 falls" if data == "labelled" else "the original's entities falls") in said
    assert list(tmp_path.iterdir()) == [plain]


def test_a_run_without_dev_is_checked_on_its_own_text_while_that_is_there(checkpoint, write, tmp_path):
    data = write("Aspirin B-DRUG\nhelps O\n\nTake O\nibuprofen B-DRUG\n")
    config = {"encoder": {"name": str(checkpoint())}, "train": TINY_TRAINING | {"steps": 1}}
    ner.train(config | {"data": {"train": str(data), "dev_fraction": 0}}, tmp_path / "run")
    tagger, run = ner.load(tmp_path / "run"), RunFolder(tmp_path / "run")
    (corpus,) = exporting.dev_sets(tagger, run, [])
    assert words_of(corpus.documents) == [["Aspirin", "helps"], ["Take", "ibuprofen"]]
    assert not corpus.labelled
    data.unlink()
    assert exporting.dev_sets(tagger, run, []) == []


def test_a_loss_may_be_allowed(export_outlying):
    report = json.loads(export_outlying("--max-loss", "100", "--json", status=0).out)
    assert report["agreement"] < 0.9


@pytest.mark.parametrize("text, cause", [("It rained .", "cannot be checked"), ("", "no text")])
def test_int8_is_not_passed_on_text_without_entities(export_outlying, write, text, cause):
    assert cause in export_outlying("--data", write(json.dumps({"text": text}), "data.jsonl"), status=2).err


def test_loading_a_tagger_does_not_import_the_compiler(trained):
    script = f"import ner, sys; ner.load({str(trained)!r}).predict('Ada'); assert 'torch._dynamo' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
