"""What is written for the labelling tools."""

import json

from helpers import json_lines, mentions_of

import ner

NEW = [f"{name} met {other} in Zyx ." for name in ("Quorra Vex", "Bex", "Olwen Prys") for other in ("Ulf", "Ida Wu")]


def test_what_the_labelling_tools_export_reads_back(trained, cli, write, tmp_path):
    rows = [{"id": number, "label": "urgent", "text": f"🙂 {text}"} for number, text in enumerate(NEW)]
    command = ["suggest", "--ckpt", trained, write("".join(json.dumps(row) + "\n" for row in rows), "pool.jsonl")]
    expected = [
        (each["text"], each["label"]) for record in json_lines(cli(*command).out) for each in record["entities"]
    ]
    for style in ("label-studio", "doccano", "brat"):
        cli(*command, "--to", style, "--out", tmp_path / style)
    assert expected and mentions_of(ner.read(tmp_path / "doccano")) == expected
    assert sorted(mentions_of(ner.read(tmp_path / "brat"))) == sorted(expected)
    tasks = json.loads((tmp_path / "label-studio").read_text())
    accepted = [task | {"annotations": task["predictions"]} for task in tasks]
    assert mentions_of(ner.read(write(json.dumps(accepted), "export.json"))) == expected
