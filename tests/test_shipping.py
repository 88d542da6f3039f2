"""Exports, batch jobs, data in memory and model cards."""

import csv
import datetime
import decimal
import json
import random
import shutil
import subprocess
import sys

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import LABELS, MARKUP, ROOT, TINY_TRAINING, json_lines, words_of

import ner
from ner.data.corpora import SAMPLE, read_corpus
from ner.data.source import Source
from ner.serving import job, stream, table_parts
from ner.text.document import Document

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


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(table_parts, "PART_ROWS", 16)
    monkeypatch.setattr(stream, "CHUNK_BYTES", 4097)


@pytest.fixture
def table(tmp_path):
    rows = [
        {"id": number, "body": text if number > 20 else None, "tags": [], "entities": "old"}
        | {"at": datetime.date(2020, 1, 1), "price": decimal.Decimal("1.50"), "small": number % 3 or None}
        for number, text in enumerate(TEXTS)
    ]
    content = pa.Table.from_pylist(rows)
    content = content.set_column(6, "small", content["small"].cast(pa.int8()))
    pq.write_table(content, tmp_path / "in.parquet", row_group_size=50)
    return tmp_path / "in.parquet"


def test_parquet_keeps_its_rows_columns_and_types(trained, cli, table, tmp_path, small_parts):
    cli("predict", "--ckpt", trained, table, "--out", tmp_path / "out.parquet")
    given, out = pq.read_table(table), pq.read_table(tmp_path / "out.parquet")
    assert out.column_names == [
        *(name.replace("entities", "input_entities") for name in given.column_names),
        "entities",
    ]
    assert out.drop_columns("entities").rename_columns(given.column_names).equals(given)
    expected = ner.load(trained).predict([text or "" for text in given["body"].to_pylist()])
    assert spans_of(out.to_pylist()) == spans_of(expected)


def test_records_of_any_shape_become_one_table(trained, cli, write, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "PART_CHARACTERS", 1)
    rows = [{"text": "=" + TEXTS[0], "n": 1, "odd": 1}, {"text": "a\ud800\nb", "n": -2.5, "odd": "x", "late": {}}]
    path = write("".join(json.dumps(row) + "\n" for row in rows), "in.jsonl")
    for suffix in ("parquet", "csv"):
        cli("predict", "--ckpt", trained, path, "--out", tmp_path / f"out.{suffix}")
    columns = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert (columns["n"], columns["odd"], columns["late"]) == ([1, -2.5], ["1", "x"], [None, "{}"])
    with (tmp_path / "out.csv").open(newline="") as file:
        first, second = csv.DictReader(file)
    entities = json.loads(first["entities"])
    assert first["text"].startswith("'=") and second["n"] == "-2.5" and entities
    assert all(first["text"][each["start"] : each["end"]] == each["text"] for each in entities)
    cli("predict", "--ckpt", trained, write(""), "--out", tmp_path / "empty.parquet")
    assert pq.read_table(tmp_path / "empty.parquet").column_names == ["text", "entities"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_streamed_table_reads_as_a_whole_one_does(write, small_parts, delimiter):
    rng = random.Random(0)
    cells = ['"two\nlines"', '"with ""quotes"" in it"', f'"a{delimiter} b"', "", '5" nail', *TEXTS[:5]]
    rows = [f"{number}{delimiter}{rng.choice(cells).replace(' ,', '')}{delimiter}x" for number in range(400)]
    rows[300] = f'300{delimiter}"a stray quote{delimiter}x'
    source = Source(str(write("\r\n".join([delimiter.join(["id", "note", "ward"]), *rows]), "notes.csv")))
    parts = list(stream.stream_corpus(source))
    whole = read_corpus(source, labelled=False).documents
    streamed = [document for part in parts for document in part.documents]
    assert len(parts) > 10 and len(whole) == 400
    assert [(item.text, item.row, item.line) for item in streamed] == [
        (item.text, item.row, item.line) for item in whole
    ]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_a_job_goes_on_after_a_full_disk(trained, linked, cli, table, tmp_path, small_parts, monkeypatch, suffix):
    whole, out = tmp_path / f"whole.{suffix}", tmp_path / f"out.{suffix}"
    cli("predict", "--ckpt", trained, table, "--out", whole)
    add = job.JobFolder.add

    def fill_the_disk(folder, number, part):
        if number == 3:
            raise OSError(28, "No space left on device")
        add(folder, number, part)

    command = ["predict", "--ckpt", trained, table, "--out", out]
    with monkeypatch.context() as patch:
        patch.setattr(job.JobFolder, "add", fill_the_disk)
        assert "continue with --resume" in cli(*command, status=2).err and not out.exists()
    assert "the model" in cli(*command, "--resume", "--ckpt", linked, status=2).err
    assert "the options changed" in cli(*command, "--resume", "--min-confidence", "0.5", status=2).err
    content = table.read_bytes()
    pq.write_table(pq.read_table(table).slice(1), table)
    assert "the input changed" in cli(*command, "--resume", status=2).err
    table.write_bytes(content)
    assert "resumed at document 48\n" in cli(*command, "--resume").err
    assert out.read_bytes() == whole.read_bytes() and not list(tmp_path.glob("*.partial"))


def test_two_ranks_finish_a_killed_job_in_input_order(trained, write, tmp_path):
    texts = [f"{number} {TEXTS[number % len(TEXTS)]}" for number in range(3000)]
    arguments = ["predict", "--ckpt", trained, write("\n".join(texts)), "--out", tmp_path / "out.jsonl"]
    kill = "import os, ner.cli; from ner.serving.job import JobFolder; add = JobFolder.add\n"
    kill += "JobFolder.add = lambda *a: os.kill(os.getpid(), 9) if a[1] == 1 else add(*a); ner.cli.main()"
    assert subprocess.run([sys.executable, "-c", kill, *arguments]).returncode == -9
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node", "2", "-m", "ner"]
    done = subprocess.run([*launch, *arguments, "--resume"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and done.stderr.count("resumed at document") == 1, done.stderr
    records = json_lines((tmp_path / "out.jsonl").read_text())
    assert [record["text"] for record in records] == texts
    assert spans_of(records[-50:]) == spans_of(ner.load(trained).predict(texts[-50:]))


def test_a_job_spares_a_folder_that_is_not_its_own(trained, cli, write, tmp_path):
    kept = write("mine", "out.jsonl.partial/notes.txt")
    assert "in the way" in cli("predict", "--ckpt", trained, write("a"), "--out", tmp_path / "out.jsonl", status=2).err
    assert (
        kept.read_text() == "mine" and "need --out" in cli("predict", "--ckpt", trained, kept, "--resume", status=2).err
    )


def in_every_form():
    import datasets

    documents = ner.read("sample:train")
    records = [{"text": item.text, "entities": item.entities} for item in map(Document.with_text, documents)]
    spans = [[span._asdict() for span in record["entities"]] for record in records]
    as_objects = [record | {"entities": some} for record, some in zip(records, spans, strict=True)]
    as_in_a_csv = pandas.DataFrame(records).assign(entities=list(map(json.dumps, spans)))
    from_arrow = pa.Table.from_pylist(as_objects).to_pandas()
    return [
        documents,
        records,
        pandas.DataFrame(records),
        as_in_a_csv,
        from_arrow,
        datasets.Dataset.from_list(as_objects),
    ]


def test_data_in_memory_reads_evaluates_and_is_tagged_as_a_file_is(trained):
    tagger = ner.load(trained)
    gold = sum(len(document.spans) for document in ner.read("sample:train"))
    for data in in_every_form():
        assert sum(len(document.spans) for document in ner.read(data, drop=["ORG"])) < gold
        scores = ner.evaluate(tagger, data)["micro"]
        assert scores["gold"] == gold and scores["f1"] > 0.8
        assert [record["text"] for record in tagger.predict(data)] == TEXTS
    records = tagger.predict(pandas.DataFrame({"id": [7, 8], "note": [TEXTS[0], None]}))
    assert [(record["id"], record["text"]) for record in records] == [(7, TEXTS[0]), (8, "")]
    with pytest.raises(ValueError, match="row 2"):
        ner.read([{"text": "Ada", "entities": [[0, 3, "PER"]]}, None])


def test_training_on_data_in_memory(checkpoint, cli, tmp_path):
    documents, _, frame, *_ = in_every_form()
    config = {"encoder": {"name": str(checkpoint())}, "train": TINY_TRAINING}
    config["data"] = {"train": frame, "dev": documents[:20], "test": [{"path": frame[:9], "name": "nine"}]}
    results = ner.train(config, tmp_path)
    assert results["train_sentences"] >= len(frame) and list(results["test"]) == ["nine"]
    assert ner.train(config, tmp_path, resume=True)["steps"] == 8
    assert "DataFrame in memory" in cli("evaluate", "--ckpt", tmp_path, status=2).err
    with pytest.raises(ValueError, match="train data has changed"):
        ner.train(config | {"data": config["data"] | {"train": frame[1:]}}, tmp_path, resume=True)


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
