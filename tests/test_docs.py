"""What the manual says of the code is true."""

import re

import pytest
import torch
from helpers import ROOT, TINY_TRAINING

import ner
from ner.encoder.collate import collate_windows
from ner.encoder.windows import Window
from ner.tagging import heads

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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
    paths = set(re.findall(r"`((?:ner|tests|configs|examples)/[\w./-]+)`", text)) - {"ner/tasks/tagging/heads/words.py"}
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_worked_example_of_the_packed_layout():
    windows = [Window([0, 5, 2], torch.tensor([1]).numpy()), Window([0, 6, 7, 8, 2], torch.tensor([1, 3]).numpy())]
    tokens, label_positions = collate_windows(windows, torch.device("cpu"))
    rows = re.findall(r"^\| `(\w+)` \| `(\[.*?\])`", EXTENDING, re.MULTILINE)
    found = vars(tokens) | {"label_positions": label_positions}
    assert len(rows) == 5 and rows == [(name, str(found[name].tolist())) for name, _ in rows]


def test_the_toy_head_trains_loads_and_says_what_it_cannot_do(trained, tmp_path, monkeypatch):
    module = {}
    exec(re.search(r"## Add a head.*?```python\n(.*?)```", EXTENDING, re.DOTALL)[1], module)
    monkeypatch.setitem(heads.HEADS, "words", module["WordHead"])
    train = TINY_TRAINING | {"steps": 60, "eval_every": 60, "lr": 1e-3, "head_lr": 0.05}
    config = {"encoder": {"name": str(trained)}, "tagging": {"head": "words"}, "train": train}
    ner.train(config, tmp_path / "run")
    gold = ner.read("sample:train")
    assert ner.score(gold, list(ner.load(tmp_path / "run").annotate(gold)))["micro"]["precision"] > 0.6
    with pytest.raises(ValueError, match="words head cannot learn new types in stages"):
        ner.train(config | {"continual": {"stages": "sample"}}, tmp_path / "stages")
