"""Batch jobs, and the tables that they write."""

import contextlib
import csv
import datetime
import decimal
import gzip
import json
import re
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import edit_json, json_lines, words_of

import ner
from ner.data import textfile
from ner.serving import job, stream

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
    monkeypatch.setattr(stream, "PART_ROWS", 16)
    monkeypatch.setattr(textfile, "CHUNK_BYTES", 4097)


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
    assert "give --resume" in cli(*command, status=2).err
    assert "the precision changed" in cli(*command, "--resume", "--precision", "fp16", status=2).err
    assert "the model" in cli(*command, "--resume", "--ckpt", linked, status=2).err
    assert "the options changed" in cli(*command, "--resume", "--min-confidence", "0.5", status=2).err
    content = table.read_bytes()
    pq.write_table(pq.read_table(table).slice(1), table)
    assert "the input changed" in cli(*command, "--resume", status=2).err
    table.write_bytes(content)
    assert "resumed at document 48\n" in cli(*command, "--resume").err
    assert out.read_bytes() == whole.read_bytes() and not list(tmp_path.glob("*.partial"))


@pytest.fixture
def stopped(trained, cli, write, tmp_path, small_parts):
    """The command of a job of 60 rows that has stopped at a bad one, with three parts finished."""
    rows = [json.dumps({"id": number, "text": TEXTS[number]}) for number in range(60)]
    rows[50] = rows[50][:-1]
    shutil.copytree(trained / "best", tmp_path / "tagger")
    command = ["predict", "--ckpt", tmp_path / "tagger", write("\n".join(rows) + "\n", "in.jsonl")]
    command += ["--out", tmp_path / "out.jsonl"]
    assert "line 51: not valid JSON" in cli(*command, "--resume", status=2).err
    return command


def ids_in(path):
    return [record["id"] for record in json_lines(path.read_text())]


def test_a_job_goes_on_once_its_bad_row_is_mended(stopped, cli, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(source.read_text().replace('"\n', '"}\n'))
    assert "resumed at document 48\n" in cli(*stopped, "--resume").err
    assert ids_in(tmp_path / "out.jsonl") == list(range(60))


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content.replace(b"score", b"scorn")])
def test_a_damaged_part_is_tagged_again_and_a_bad_row_can_be_skipped(stopped, cli, tmp_path, damage):
    (part,) = tmp_path.glob("out.jsonl.partial/part-1-*")
    part.write_bytes(damage(part.read_bytes()))
    said = cli(*stopped, "--resume", "--skip-bad-rows").err
    assert "resumed at document 16\n" in said and "skipped 1 ruined row" in said
    assert ids_in(tmp_path / "out.jsonl") == [*range(50), *range(51, 60)]


@pytest.mark.parametrize("name, what", [("tokenizer_config.json", "tokenizer"), ("ner.json", "model")])
def test_a_job_notices_another_tokenizer_or_other_settings(stopped, cli, tmp_path, name, what):
    edit_json(tmp_path / "tagger" / name)
    assert f"the {what} changed" in cli(*stopped, "--resume", status=2).err
    assert "resumed" not in cli(*stopped, "--overwrite", "--skip-bad-rows").err


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("damage, resumed_at", [(None, 48), ("emptied", 16), ("of other rows", 16)])
def test_the_sound_parts_of_a_job_of_format_1_are_kept(stopped, cli, tmp_path, suffix, damage, resumed_at):
    command = [*stopped, "--out", tmp_path / f"old.{suffix}", "--resume"]
    cli(*command, status=2)
    folder = tmp_path / f"old.{suffix}.partial"
    first, middle, _ = (part.rename(folder / part.name.rsplit("-", 2)[0]) for part in sorted(folder.glob("part-*")))
    if damage:
        middle.write_bytes(b"" if damage == "emptied" else first.read_bytes())
    stored = json.loads((folder / "job.json").read_text())
    old = {"format": 1, "input": "0", "model": stored["model"], "options": [*stored["options"], [{"path": ""}]]}
    (folder / "job.json").write_text(json.dumps(old))
    assert f"resumed at document {resumed_at}\n" in cli(*command, "--skip-bad-rows").err
    cli(*stopped, "--out", tmp_path / f"new.{suffix}", "--skip-bad-rows")
    assert (tmp_path / f"old.{suffix}").read_bytes() == (tmp_path / f"new.{suffix}").read_bytes()


def test_a_job_notices_another_export(stopped, export, cli, tmp_path):
    copy = shutil.copytree(export, tmp_path / "export")
    command = [*stopped, "--ckpt", copy, "--out", tmp_path / "exported.jsonl", "--resume"]
    assert "line 51" in cli(*command, status=2).err
    for name in ("tokenizer.json", "tokenizer_config.json", "ner.json"):
        content = (copy / name).read_bytes()
        (copy / name).write_bytes(content + b" ")
        # An export's own checksums may be the first to notice.
        assert re.search("changed|damaged", cli(*command, "--skip-bad-rows", status=2).err)
        (copy / name).write_bytes(content)
    assert "resumed at document 48" in cli(*command, "--skip-bad-rows").err


def test_the_lock_file_is_deleted_only_once_it_is_released(trained, cli, write, tmp_path, monkeypatch):
    locked, was_there = job.locked, []

    @contextlib.contextmanager
    def watched(folder, message):
        with locked(folder, message):
            yield
            was_there.append((folder / ".lock").exists())

    monkeypatch.setattr(job, "locked", watched)
    cli("predict", "--ckpt", trained, write("Ada"), "--out", tmp_path / "out.jsonl")
    assert was_there == [True] and not list(tmp_path.glob("*.partial"))


def test_an_output_is_what_it_is_called(trained, cli, write, tmp_path):
    command = ["predict", "--ckpt", trained, write("Ada left"), "--out"]
    for name, flags, start in [("a.jsonl.gz", [], "{"), ("a.csv.gz", [], "text,"), ("a.gz", ["--to", "text"], "")]:
        cli(*command, tmp_path / name, *flags)
        content = gzip.decompress((tmp_path / name).read_bytes()).decode()
        assert content.startswith(start) and "left" in content
    for name in ("a.xlsx", "a.parquet.gz", "a.jsonl.zst"):
        assert "cannot be written" in cli(*command, tmp_path / name, status=2).err
    assert "another suffix" in cli(*command, tmp_path / "a.parquet", "--to", "csv", status=2).err


@pytest.mark.parametrize("rows_in_a_part", [1, 16])
def test_odd_values_come_out_whole(trained, cli, write, tmp_path, monkeypatch, rows_in_a_part):
    monkeypatch.setattr(stream, "PART_ROWS", rows_in_a_part)
    columns = {"text": ["Ada", "Bo"], "x": [float("nan"), float("inf")], "day": pa.array([-800_000, 0], pa.date32())}
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    printed = cli("predict", "--ckpt", trained, tmp_path / "in.parquet").out
    assert [(row["x"], row["day"]) for row in json_lines(printed)] == [(None, "-0221-09-04"), ("inf", "1970-01-01")]
    cli("predict", "--ckpt", trained, tmp_path / "in.parquet", "--out", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["day"].combine_chunks().equals(columns["day"])
    source = write(f'{{"text": "Ada", "n": {2**60 + 1}}}\n{{"text": "Bo", "n": 0.5}}\n', "in.jsonl")
    cli("predict", "--ckpt", trained, source, "--out", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["n"].to_pylist() == [str(2**60 + 1), "0.5"]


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
