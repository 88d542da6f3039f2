"""What the manual says of the code is true."""

import inspect
import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, TINY_TRAINING

import ner
from ner import cli
from ner.encoder.collate import collate_windows
from ner.encoder.windows import Window
from ner.tagging import heads

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXTENDING = (ROOT / "docs/extending.md").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_path_leads_somewhere(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    paths = set(re.findall(r"`((?:ner|tests|configs|examples)/[\w./-]+)`", text))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_worked_example_of_the_packed_layout():
    windows = [Window([0, 5, 2], torch.tensor([1]).numpy()), Window([0, 6, 7, 8, 2], torch.tensor([1, 3]).numpy())]
    tokens, label_positions = collate_windows(windows, torch.device("cpu"))
    rows = re.findall(r"^\| `(\w+)` \| `(\[.*?\])`", EXTENDING, re.MULTILINE)
    found = vars(tokens) | {"label_positions": label_positions}
    assert len(rows) == 5 and rows == [(name, str(found[name].tolist())) for name, _ in rows]


def section(title):
    return re.search(rf"^## {title}\n(.*?)^## ", EXTENDING, re.DOTALL | re.MULTILINE)[1]


def test_the_tour_covers_every_file_that_a_plain_run_calls(checkpoint, tmp_path):
    tables = section("A tour of a plain run").split("A plain run calls the following too")
    tour, rest = (set(re.findall(r"`(ner/[\w./]+)`", table)) for table in tables)
    assert 4500 < sum(len((ROOT / path).read_text().splitlines()) for path in tour) < 5000

    called = set()

    def record(frame, event, _):
        if frame.f_code.co_flags & inspect.CO_OPTIMIZED and frame.f_code.co_name[0] != "<":  # a function, not an import
            called.add(frame.f_code.co_filename)

    sys.setprofile(record)
    try:
        ner.train({"encoder": {"name": str(checkpoint())}, "train": {"steps": 1}}, tmp_path)
    finally:
        sys.setprofile(None)
    files = {Path(name).relative_to(ROOT).as_posix() for name in called if Path(name).is_relative_to(ROOT / "ner")}
    assert tour - files == {"ner/tagging/augment.py", "ner/tagging/trial.py", "ner/tagging/stages.py"}
    assert [name for name in sorted(files - tour) if not name.startswith(tuple(rest))] == []


def test_the_page_of_commands_lists_each_of_them():
    listed = re.findall(r"^\| `ner (\w+)", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(cli.COMMANDS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_that_is_shown_has_real_flags(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for command in re.findall(r"(?:^|[|&] )ner ([^|&>\n]*)", block.replace("\\\n", ""), re.MULTILINE):
            assert cli.build_parser().parse_args(shlex.split(re.sub(r"\$\w+", "0", command), comments=True)).run


def test_the_smoothed_loss_is_swept_by_its_own_setting(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(heads, "HEADS", dict(heads.HEADS))
    monkeypatch.chdir(tmp_path)
    Path("smooth.py").write_text(re.search(r"```python\n(.*?)```", section("Change the loss"), re.DOTALL)[1])
    command = shlex.split(re.search(r"^ner (.*)", section("Change the loss"), re.MULTILINE)[1])
    assert cli.main([*command, "--set", f"encoder.name={trained}", "train.steps=1"]) == 0
    logs = sorted(Path("runs/smooth").glob("*/seed-0/metrics.jsonl"), key=lambda log: len(str(log)))
    plain, smooth = (json.loads(log.read_text().splitlines()[0])["train_loss"] for log in logs)
    assert smooth > plain


def test_the_toy_head_trains_loads_and_says_what_it_cannot_do(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(heads, "HEADS", dict(heads.HEADS))
    exec(re.search(r"```python\n(.*?)```", section("Add a head"), re.DOTALL)[1], {})
    train = TINY_TRAINING | {"steps": 60, "eval_every": 60, "lr": 1e-3, "head_lr": 0.05}
    config = {"encoder": {"name": str(trained)}, "tagging": {"head": "words"}, "train": train}
    ner.train(config, tmp_path / "run")
    gold = ner.read("sample:train")
    assert ner.score(gold, list(ner.load(tmp_path / "run").annotate(gold)))["micro"]["precision"] > 0.6
    with pytest.raises(ValueError, match="words head cannot learn new types in stages"):
        ner.train(config | {"continual": {"stages": "sample"}}, tmp_path / "stages")
