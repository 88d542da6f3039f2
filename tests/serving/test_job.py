"""Batch jobs, and the tables that they write."""

import csv
import datetime
import decimal
import json
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import json_lines, words_of

import ner
from ner.data.corpora import read_corpus
from ner.data.source import Source
from ner.serving import job, stream, table_parts

TEXTS = [" ".join(words) for words in words_of(ner.read("sample:train"))]


def spans_of(records):
    return [[(each["start"], each["end"], each["label"]) for each in record["entities"]] for record in records]


@pytest.fixture(scope="module")
def export(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "int8"
    assert ner.cli.main(["export", "--ckpt", str(trained), "--out", str(out), "--int8"]) == 0
    return out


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
