"""`ner predict` and `ner evaluate`."""

import gzip
import json
import os
import pty
import subprocess
import sys

import pytest
from helpers import json_lines, mentions_of

import ner
from ner.data import textfile
from ner.data.corpora import SAMPLE

TEXT = ". ".join(" ".join(document.sentences[0].words[:-1]) for document in ner.read(SAMPLE / "train.txt")[:6]) + "."


def test_plain_text_is_a_document_a_line_in_order(trained, cli, write, monkeypatch):
    monkeypatch.setattr(textfile, "CHUNK_BYTES", 4097)
    texts = [TEXT, "", "He went out", "B-cell lymphoma", "é" * 5000, "a\u2028b", TEXT * 20]
    expected = ner.load(trained).predict(texts)
    assert expected[0]["entities"] and all(0 < each["score"] <= 1 for each in expected[0]["entities"])
    for content in ("\n".join(texts), "\r\n".join(texts).encode("utf-16"), gzip.compress("\n".join(texts).encode())):
        records = json_lines(cli("predict", "--ckpt", trained, write(content)).out)
        assert [record["text"] for record in records] == texts
        assert ner.score(expected, records)["micro"]["f1"] == 1


@pytest.mark.parametrize(
    "text",
    [
        "He went out\nShe ran out",
        "B-cell lymphoma",
        "[1] Ada sang",
        "Oslo, Rome",
        "I have 0",
        "Note, Ada sang.\nSadly, Bo left.",
        "O Brasil venceu\nO Porto perdeu",
        "text",
    ],
)
def test_prose_is_not_mistaken_for_a_corpus(trained, cli, write, text):
    assert [record["text"] for record in json_lines(cli("predict", "--ckpt", trained, write(text)).out)] == text.split(
        "\n"
    )


def test_standard_input_is_answered_line_by_line(trained):
    command = [sys.executable, "-m", "ner", "predict", "--ckpt", trained]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for text in (TEXT, "and more"):
            print(text, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["text"] == text
    assert process.returncode == 0


def test_a_terminal_gets_highlights(trained, cli, write, monkeypatch):
    reader, writer = pty.openpty()
    with open(writer, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        patch.delenv("NO_COLOR", raising=False)
        cli("predict", "--ckpt", trained, write(TEXT + " \x1b[2J"))
        shown = os.read(reader, 9999).decode()
    entity = ner.load(trained).predict(TEXT)["entities"][0]
    assert f"m[{entity['text']} {entity['label']}]\x1b[0m" in shown and "\x1b[2J" not in shown


def test_ids_and_other_fields_are_carried_through(trained, cli, write, tmp_path):
    def fields(path):
        return [
            {k: v for k, v in r.items() if k != "entities"}
            for r in json_lines(cli("predict", "--ckpt", trained, path).out)
        ]

    records = [
        {"id": "007", "ward": "B", "label": "urgent", "text": TEXT},
        {"id": "8", "ward": "", "label": "0", "text": "a\nb"},
    ]
    assert fields(write("".join(json.dumps(record) + "\n" for record in records))) == records
    assert fields(write(f'id,ward,label,text\n007,B,urgent,"{TEXT}"\n8,,0,"a\nb"\n', "notes.csv")) == records
    write("One\nline two", "folder/b.txt")
    write("word tag\nAda O", "folder/a.txt")
    assert fields(tmp_path / "folder") == [
        {"id": "a", "file": "a.txt", "text": "word tag\nAda O"},
        {"id": "b", "file": "b.txt", "text": "One\nline two"},
    ]


@pytest.mark.parametrize(
    "content",
    [
        '{"text": "Ada left Oslo", "data": {"from": "web"}, "paragraphs": ["a"]}',
        '{"text": "Ada left Oslo", "labels": [{"name": "bug"}], "tags": ["news"]}',
        "text,words,time,tags\nAda left Oslo,3,12:30:05 PM,\"['news']\"\n",
    ],
)
def test_other_fields_are_not_mistaken_for_text_or_labels(trained, cli, write, content):
    assert json.loads(cli("predict", "--ckpt", trained, write(content)).out)["text"] == "Ada left Oslo"


def test_every_output_scores_as_evaluate_does(trained, cli, tmp_path):
    gold = SAMPLE / "test.txt"
    expected = json.loads(cli("evaluate", "--ckpt", trained, "--json").out)
    as_trained = json.loads(cli("evaluate", "--ckpt", trained, "--json", "--precision", "fp32").out)
    assert as_trained == json.loads((trained / "results.json").read_text())["test"]["sample"]
    assert 0 < expected["micro"]["f1"] < 1
    for style in ("json", "columns", "brat"):
        cli("predict", "--ckpt", trained, gold, "--to", style, "--out", tmp_path / style)
    kept = trained / "predictions/sample.jsonl"
    for files in ([gold, tmp_path / "json"], [tmp_path / "columns"], [gold, tmp_path / "brat"], [kept], [gold, kept]):
        scores = json.loads(cli("score", *files, "--json").out)
        assert all(scores[key] == expected[key] for key in ("micro", "types", "words", "errors")), files
    assert (
        "new or empty folder"
        in cli("predict", "--ckpt", trained, gold, "--to", "brat", "--out", tmp_path / "brat", status=2).err
    )


def test_brat_output_reads_back_across_lines(trained, cli, write, tmp_path):
    text = TEXT.replace(" ", "\n")
    cli(
        "predict",
        "--ckpt",
        trained,
        write(json.dumps({"id": "../x", "text": text})),
        "--to",
        "brat",
        "--out",
        tmp_path / "out",
    )
    expected = [(each["text"], each["label"]) for each in ner.load(trained).predict(text)["entities"]]
    assert expected and mentions_of(ner.read(tmp_path / "out")) == expected


def test_a_type_that_the_tagger_lacks_is_refused(trained, cli, write):
    command = ["predict", "--ckpt", trained, write(TEXT), "--types", "PERSON"]
    assert "no type 'PERSON'; did you mean 'PER'" in cli(*command, status=2).err
    assert {each["label"] for each in json.loads(cli(*command, "--rename", "PER=PERSON").out)["entities"]} == {"PERSON"}


def test_an_unknown_gold_type_counts_against_recall(trained, cli, write):
    renamed = write((SAMPLE / "train.txt").read_text().replace("-PER", "-PERS"))
    printed = cli("evaluate", "--ckpt", trained, "--data", renamed, "--json")
    assert "--rename PERS=PER" in printed.err and "also occur in the training data" in printed.err
    mended = json.loads(cli("evaluate", "--ckpt", trained, "--data", renamed, "--json", "--rename", "PERS=PER").out)
    assert json.loads(printed.out)["types"]["PERS"]["recall"] == 0 < mended["types"]["PER"]["recall"]
    assert json.loads(printed.out)["micro"]["gold"] == mended["micro"]["gold"]


@pytest.mark.hub
def test_a_hub_tagger_works_and_then_works_offline(hub):
    name, text = hub("dslim/bert-base-NER"), "🙂 Well… Lina left Rome for Walla Walla with Jean-Paul Sartre"
    entities = ner.load(name).predict(text)["entities"]
    assert [(each["text"], each["label"]) for each in entities] == [
        ("Lina", "PER"),
        ("Rome", "LOC"),
        ("Walla Walla", "LOC"),
        ("Jean-Paul Sartre", "PER"),
    ]
    command = [sys.executable, "-m", "ner", "predict", "--ckpt", name]
    offline = subprocess.run(
        command, input=text.encode(), capture_output=True, env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )
    assert [each["text"] for each in json.loads(offline.stdout)["entities"]] == [each["text"] for each in entities]


@pytest.mark.hub
@pytest.mark.slow
def test_the_hub_tagger_scores_what_transformers_and_seqeval_give(hub, corpora, cli):
    flags = ["--data", corpora / "conll2003/test.txt", "--decoding", "argmax", "--precision", "fp32", "--json"]
    micro = json.loads(cli("evaluate", "--ckpt", hub("dslim/bert-base-NER"), *flags).out)["micro"]
    assert [micro[key] for key in ("gold", "precision", "recall", "f1")] == pytest.approx(
        [5648, 0.9066, 0.9193, 0.9129], abs=5e-5
    )
