"""What earlier releases stored still opens, scores and resumes. released/make_runs.py says how it was made."""

import json
import tarfile

import pytest
from helpers import ROOT, json_lines, losses
from released.own_model import fit_curve

import ner

REREAD = ["words", "spans", "teacher", "continual", "relations"]  # today's readers give their data other words
OLDER = [*REREAD, "ordering"]
NEWER = ["crf", "spans", "context", "folds", "terms", "teacher", "continual", "relations", "facts", "ordering"]


def archives(older=(), newer=()):
    """Runs a test on these kinds of 217c0db, and on those of 64922a3."""
    cases = [("217c0db", kind) for kind in older] + [("64922a3", kind) for kind in newer]
    return pytest.mark.parametrize(("release", "kind"), cases)


@pytest.fixture
def stored(release, kind, tmp_path, monkeypatch):
    """Unpacks one archive into the working folder, and returns what its release printed."""
    with tarfile.open(ROOT / f"tests/released/{release}/{kind}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in tmp_path.rglob("*"):
        if path.suffix in (".json", ".yaml") and "@ROOT@" in path.read_text():
            path.write_text(path.read_text().replace("@ROOT@", str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def assert_holds(found, expected, tolerance=1e-4):
    """Every expected key has its value. New keys are allowed, and intervals may come from other resamples."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"interval", "sentences_in_train"}:
            assert_holds(found[key], expected[key], tolerance)
    elif isinstance(expected, list):
        for found_item, expected_item in zip(found, expected, strict=True):
            assert_holds(found_item, expected_item, tolerance)
    else:
        assert found == pytest.approx(expected, abs=tolerance)


@archives(OLDER, NEWER)
def test_a_finished_run_scores_and_predicts_as_it_did(release, kind, stored, cli):
    flags = ["--ckpt", "finished", "--json", "--precision", "fp32"]
    evaluated = cli("evaluate", *flags)
    if "no longer reads as it did" in evaluated.err:  # then nothing shows which names it was trained on
        assert (release, kind in REREAD) == ("217c0db", True)
        for report in stored["evaluate"]:
            report.pop("training", None)
    assert_holds(json_lines(evaluated.out), stored["evaluate"])
    assert "has changed" not in evaluated.err
    command = ["order", "notebooks"] if kind == "ordering" else ["predict", "texts.txt"]
    for record in stored["predict"] if release == "217c0db" else []:
        for entity in record.get("entities", []):
            del entity["score"]  # that release gave the mean over the entity's tags, and not the entity's own chance
    predicted = json_lines(cli(*command, *flags).out)
    # The later texts hold "Inc." and "MFG.", which that release split in another way.
    same_words = slice(1 if release == "217c0db" and kind != "ordering" else None)
    assert len(predicted) == len(stored["predict"])
    assert_holds(predicted[same_words], stored["predict"][same_words])
    assert "already finished" in cli("train", "--config", "config.json", "--out", "finished", "--resume").err
    assert json_lines(cli("compare", "finished", "finished", "--json").out)[0]["difference"] == 0


@archives(["ordering"], NEWER)
def test_an_interrupted_run_goes_on_as_the_unbroken_one_did(kind, stored, cli, tmp_path):
    said = cli("train", "--config", "config.json", "--out", "interrupted", "--resume").err
    assert "resumed at step 50" in said
    found, expected = losses(tmp_path / "interrupted"), losses(tmp_path / "finished")
    if kind == "terms":  # its weights and its optimiser go on, under the plain loss
        assert "its remaining steps learn the labels as they are" in said
        assert len(found) == len(expected)
        found, expected = found[:5], expected[:5]
    assert found == pytest.approx(expected, rel=0.02, abs=2e-3)
    assert "has changed" not in cli("evaluate", "--ckpt", "interrupted").err


@archives(REREAD)
def test_an_interrupted_run_whose_data_reads_differently_goes_on_and_says_so(kind, stored, cli, tmp_path):
    said = cli("train", "--config", "config.json", "--out", "interrupted", "--resume").err
    assert "reads the run's data differently" in said
    assert ("a stage, is done again" if kind == "continual" else "resumed at step 50") in said
    assert losses(tmp_path / "interrupted")[:5] == pytest.approx(losses(tmp_path / "finished")[:5])
    results = json.loads((tmp_path / "interrupted/results.json").read_text())
    assert results["steps"] == json.loads((tmp_path / "finished/results.json").read_text())["steps"]
    if "the held-out test set of" in said:  # it may have trained on what today's reading would hold out
        assert "held-out" not in results["test"]
    assert ner.load("interrupted").predict("Ada left Oslo today.")["entities"]


@archives(["words", "spans", "continual"], ["crf", "spans", "context", "continual"])
def test_a_new_stage_continues_from_a_finished_run(kind, stored, write, tmp_path):
    new = write("".join(f"left O\n{number} B-YEAR\n\n" for number in range(30)), "years.txt")
    train = json.loads((tmp_path / "config.json").read_text())["train"] | {"steps": 4}
    config = {"data": {"train": str(new)}, "train": train, "continual": {"after": "finished", "fisher_examples": 2}}
    if kind == "crf":
        config["continual"]["distil"] = 0  # this head cannot be distilled
    results = ner.train(config, "later")
    earlier = [report["micro"]["f1"] for report in stored["evaluate"]]
    assert results["matrix"][-2][: len(earlier)] == pytest.approx(earlier)
    assert "YEAR" in ner.load("later").types


@archives(["continual"], ["continual"])
def test_stages_that_an_old_run_learnt_are_recognised(kind, stored, tmp_path):
    config = json.loads((tmp_path / "config.json").read_text())
    config["continual"]["after"] = "finished"
    with pytest.raises(ValueError, match="has learnt every one"):
        ner.train(config, "later")


@archives(newer=["folds"])
def test_a_run_interrupted_in_a_fold_pools_the_predictions_of_the_unbroken_one(stored, tmp_path):
    ner.train("config.json", "interrupted", resume=True)
    found, expected = (tmp_path / run / "predictions/out-of-fold.jsonl" for run in ("interrupted", "finished"))
    assert_holds(json_lines(found.read_text()), json_lines(expected.read_text()), tolerance=5e-3)


@archives(newer=["export"])
@pytest.mark.parametrize("export", ["context-fp32", "context-int8", "crf-fp32", "spans-int8"])
def test_an_export_scores_and_predicts_as_it_did(export, stored, cli):
    tolerance = 0.02 if export.endswith("int8") else 1e-4  # CPUs may round the quantised inputs differently
    evaluated = cli("evaluate", "--ckpt", export, "--data", "test.jsonl", "--json")
    assert_holds(json_lines(evaluated.out), stored[export]["evaluate"], tolerance)
    predicted = cli("predict", "--ckpt", export, "texts.txt", "--json")
    assert_holds(json_lines(predicted.out), stored[export]["predict"], tolerance)


@archives(newer=["export"])
def test_an_old_int8_export_no_longer_depends_on_its_batch(stored, tmp_path):
    tagger = ner.load(tmp_path / "context-int8")
    texts = (tmp_path / "texts.txt").read_text().splitlines()
    assert tagger.predict(texts) == [tagger.predict(text) for text in texts]


@archives(newer=["fit"])
def test_a_finished_fit_gives_its_best_model_without_training(stored, tmp_path, capsys):
    before = losses(tmp_path / "finished")
    assert_holds(fit_curve("finished", resume=True), stored)
    assert "resumed at step 80" in capsys.readouterr().err
    assert losses(tmp_path / "finished") == before


@archives(newer=["fit"])
def test_an_interrupted_fit_goes_on_as_the_unbroken_one_did(stored, tmp_path, capsys):
    assert_holds(fit_curve("interrupted", resume=True), stored, tolerance=1e-3)
    assert "resumed at step 50" in capsys.readouterr().err
    assert losses(tmp_path / "interrupted") == pytest.approx(losses(tmp_path / "finished"), abs=1e-3)


@archives(newer=["job"])
def test_an_unfinished_job_ends_with_the_output_of_the_unbroken_one(stored, cli, tmp_path):
    said = cli("predict", "--ckpt", "tagger", "--precision", "fp32", "texts.txt", "--out", "tagged.jsonl", "--resume")
    assert f"resumed at document {stored['done']}\n" in said.err
    found, expected = (json_lines((tmp_path / name).read_text()) for name in ("tagged.jsonl", "unbroken.jsonl"))
    assert_holds(found, expected, tolerance=2e-4)  # scores are rounded to four places
    assert not (tmp_path / "tagged.jsonl.partial").exists()
