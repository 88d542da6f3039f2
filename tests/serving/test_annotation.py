"""What is written for the labelling tools."""

import json

import pytest
from helpers import json_lines, mentions_of

import ner
from ner.serving.annotation import to_brat, to_doccano
from ner.text.document import Document, Span

NEW = [f"{name} met {other} in Zyx ." for name in ("Quorra Vex", "Bex", "Olwen Prys") for other in ("Ulf", "Ida Wu")]


def test_what_the_labelling_tools_export_reads_back(trained, cli, write, tmp_path):
    rows = [{"id": number, "label": "urgent", "text": f"🙂 {text}"} for number, text in enumerate(NEW)]
    command = ["suggest", "--ckpt", trained, write("".join(json.dumps(row) + "\n" for row in rows), "pool.jsonl")]
    expected = [
        (each["text"], each["label"]) for record in json_lines(cli(*command).out) for each in record["entities"]
    ]
    for style in ("label-studio", "doccano", "brat"):
        cli(*command, "--to", style, "--out", tmp_path / style)
        assert "no corrections are overwritten" in cli(*command, "--to", style, "--out", tmp_path / style, status=2).err
    for style in ("label-studio", "doccano"):
        assert "may hold corrections" in cli(*command, "--out", tmp_path / style, status=2).err
    assert (tmp_path / "brat/annotation.conf").read_text().startswith("[entities]\nLOC\nORG\nPER\n[relations]\n")
    assert expected and mentions_of(ner.read(tmp_path / "doccano", offsets="utf-16")) == expected
    assert sorted(mentions_of(ner.read(tmp_path / "brat"))) == sorted(expected)
    tasks = json.loads((tmp_path / "label-studio").read_text())
    accepted = [task | {"annotations": task["predictions"]} for task in tasks]
    assert mentions_of(ner.read(write(json.dumps(accepted), "export.json"))) == expected


def test_an_output_that_passes_a_tools_labels_on_may_be_replaced(cli, write, trained, tmp_path):
    path = write('{"text": "Ada sang", "label": [[0, 3, "PER"]]}\n')
    for _ in range(2):
        cli("predict", "--ckpt", trained, path, "--out", tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text())["label"] == [[0, 3, "PER"]]


def test_doccano_gets_offsets_in_utf_16_units():
    document = Document([], "🙂🙂 in Paris 🙂", [Span(6, 11, "LOC"), Span(12, 13, "FACE")])
    assert to_doccano(document)["label"] == [[8, 13, "LOC"], [14, 16, "FACE"]]


@pytest.mark.parametrize("line_end", "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")
def test_an_entity_is_one_line_for_brat_whatever_it_holds(line_end):
    text, annotations = to_brat(Document([], f"New{line_end}York\ud800", [Span(0, 8, "big city")]))
    assert (text, annotations) == (f"New{line_end}York\ufffd", "T1\tbig_city 0 3;4 8\tNew York\n")
