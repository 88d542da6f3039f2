"""`--to mentions` and `--to redacted`, from the command line. Terms stand in for the tagger's entities."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import json_lines

from ner.serving import job
from ner.serving.mentions import COLUMNS

TERMS = "term,type,id\nZora Quill,CLIENT,Q1\nXanadu,TOWN,\n"
NOTES = 'id,name,note\na,Zora,"Zora Quill left Xanadu, and Quill wept"\nb,Bo,\nc,Cy,=Zora Quill came home\n'


@pytest.fixture
def predict(cli, trained, write):
    terms = write(TERMS, "terms.csv")

    def run(*arguments, status=0):
        return cli("predict", "--ckpt", trained, "--terms", terms, "--types", "CLIENT,TOWN", *arguments, status=status)

    return run


def rows_in(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".jsonl":
        return json_lines(path.read_text())
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".jsonl"])
def test_mentions_have_a_row_each(predict, write, tmp_path, suffix):
    out = tmp_path / f"mentions{suffix}"
    predict(write(NOTES, "notes.csv"), "--to", "mentions", "--out", out)
    rows = rows_in(out)
    assert list(rows[0]) == [*COLUMNS, "input_name"]
    assert [(row["document"], int(row["start"]), row["text"], row["id"] or None) for row in rows] == [
        ("a", 0, "Zora Quill", "Q1"),
        ("a", 16, "Xanadu", None),
        ("c", 1, "Zora Quill", "Q1"),
    ]


@pytest.mark.parametrize("text", ["", "nobody came\n"])
def test_a_table_without_mentions_has_its_columns(predict, write, tmp_path, text):
    for name in ("none.csv", "none.parquet"):
        predict(write(text), "--to", "mentions", "--out", tmp_path / name)
    assert (tmp_path / "none.csv").read_text().strip() == ",".join(COLUMNS)
    assert pq.read_schema(tmp_path / "none.parquet").field("start").type == pa.int64()


def test_a_document_without_an_id_is_named_by_its_place(predict, write):
    first, second = write("so\nXanadu\n", "a.txt"), write("Xanadu\n", "b.txt")
    assert [row["document"] for row in json_lines(predict(first, "--to", "mentions").out)] == ["2"]
    rows = json_lines(predict(first, second, "--to", "mentions").out)
    assert [row["document"] for row in rows] == [f"{first}:2", f"{second}:1"]


def test_ids_reach_the_entities_of_a_parquet_table(predict, write, tmp_path):
    predict(write("nobody came\n" * 600 + "Zora Quill came\n"), "--out", tmp_path / "tagged.parquet")
    assert rows_in(tmp_path / "tagged.parquet")[-1]["entities"][0]["id"] == "Q1"


def test_a_job_of_mentions_resumes_only_as_one(predict, write, tmp_path, monkeypatch):
    notes, out = write("Xanadu\n" * 600), tmp_path / "mentions.csv"
    with monkeypatch.context() as patch:
        patch.setattr(job.JobFolder, "finish", lambda *_: None)
        predict(notes, "--to", "mentions", "--out", out)
    assert "--to changed" in predict(notes, "--out", out, "--resume", status=2).err
    assert "resumed at document 600" in predict(notes, "--to", "mentions", "--out", out, "--resume").err
    assert [int(row["line"]) for row in rows_in(out)] == list(range(1, 601))


def test_a_name_on_one_line_of_a_file_is_hidden_on_the_others(predict, write, tmp_path):
    letter = write("ask quill\r\n\r\nZora Quill came\r\n")
    predict(letter, "--to", "redacted", "--out", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_bytes() == b"ask [CLIENT_1]\r\n\r\n[CLIENT_1] came\r\n"
    assert predict(letter, "--to", "redacted", "--documents", "lines").out == "ask quill\n\n[CLIENT_1] came\n"


def test_no_file_s_name_comes_out(predict, write, tmp_path):
    write("Zora Quill came.", "notes/Quill.txt")
    write("From: Bo Tarn <bo@x.no>\nSubject: Xanadu\n\nYours, Tarn\n", "notes/Tarn.eml")
    write("", "notes/Quill.pdf")
    said = predict(tmp_path / "notes", "--to", "redacted", "--out", tmp_path / "safe").err
    assert "Quill" not in said
    assert {path.name: path.read_text() for path in (tmp_path / "safe").iterdir()} == {
        "000001.txt": "[CLIENT_1] came.",
        "000002.txt": "From: [NAME_1] <[EMAIL_1]>\nSubject: [TOWN_1]\n\nYours, [NAME_1]\n",
    }
    assert "there already" in predict(tmp_path / "notes", "--to", "redacted", "--out", tmp_path / "safe", status=2).err
    predict(tmp_path / "notes", "--to", "redacted", "--out", tmp_path / "safe.jsonl")
    assert rows_in(tmp_path / "safe.jsonl")[0] == {"text": "[CLIENT_1] came."}


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_a_table_s_other_columns_pass_through_and_it_says_so(predict, write, tmp_path, suffix):
    said = predict(write(NOTES, "notes.csv"), "--to", "redacted", "--out", tmp_path / f"safe{suffix}").err
    assert said.count("are not redacted: 'id', 'name'") == 1
    first, blank, _ = rows_in(tmp_path / f"safe{suffix}")
    assert first == {"id": "a", "name": "Zora", "note": "[CLIENT_1] left [TOWN_1], and [CLIENT_1] wept"}
    assert blank == {"id": "b", "name": "Bo", "note": ""}


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_the_entities_of_an_earlier_prediction_are_left_out(predict, write, tmp_path, suffix):
    tagged = tmp_path / f"tagged{suffix}"
    predict(write('{"text": "Zora Quill came home", "label": "spam"}\n', "a.jsonl"), "--out", tagged)
    assert json_lines(predict(tagged, "--to", "redacted").out) == [{"text": "[CLIENT_1] came home", "label": "spam"}]


def test_a_list_of_the_text_s_words_is_left_out(predict, write):
    rows = write('{"text": "Zora Quill came home", "tokens": ["Zora", "Quill", "came", "home"]}\n', "a.jsonl")
    assert json_lines(predict(rows, "--to", "redacted").out) == [{"text": "[CLIENT_1] came home"}]


def test_no_message_quotes_a_row(predict, write):
    rows = write('{"text": "so it was then"}\n{"text": ["Zora", "Quill"]}\n', "rows.jsonl")
    assert "Quill" not in predict(rows, "--to", "redacted", status=2).err
    assert "Quill" not in predict(rows, "--to", "redacted", "--skip-bad-rows").err


def test_a_first_row_that_may_be_a_text_is_not_copied_as_a_header(predict, write):
    rows = write("Zora Quill,x\nthe others came much later,y\nand so did we all,z\n", "rows.csv")
    printed = predict(rows, "--to", "redacted", status=2)
    assert "add a header" in printed.err
    assert "Quill" not in printed.err + printed.out


def test_a_term_does_not_uncover_the_rest_of_the_model_s_entity(cli, trained, write):
    records = json_lines(cli("predict", "--ckpt", trained, "sample:train").out)
    text, name = next((row["text"], each["text"]) for row in records for each in row["entities"] if " " in each["text"])
    terms = write(f"{name.split()[-1]},OTHER\n", "terms.csv")
    assert (
        name.split()[0] not in cli("predict", "--ckpt", trained, write(text), "--terms", terms, "--to", "redacted").out
    )


def test_options_cannot_uncover_contacts_and_a_least_confidence_is_warned_of(predict, write):
    printed = predict(write("Ring 555-0134 or a@b.no\n"), "--to", "redacted", "--min-confidence", "1")
    assert printed.out == "Ring [PHONE_1] or [EMAIL_1]\n"
    assert "leaves the less certain names" in printed.err


def test_evaluate_reports_what_would_be_hidden(cli, trained):
    report = json.loads(cli("evaluate", "--ckpt", trained, "--json").out)
    assert report["redaction"]["gold"] == report["micro"]["gold"]
    assert report["redaction"]["share"] >= report["micro"]["recall"]
    assert "would wholly hide" in cli("evaluate", "--ckpt", trained).out
