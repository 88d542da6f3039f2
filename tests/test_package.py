"""Which way imports point, what is public, and that the installed package works."""

import ast
import os
import re
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

import ner
from ner.tasks import TASKS

# A module may import only from its own part, and from parts of a lower level.
LEVELS = {
    "messages": 0, "storage": 1, "schema": 1, "cpu": 1, "hardware": 2, "tensorfile": 2, "data": 2, "config": 3,
    "encoder": 4, "scoring": 4, "training": 5, "report": 5, "runs": 6, "tasks": 7,
    "__init__": 8, "cli": 9, "__main__": 10,
}  # fmt: skip
MAY_IMPORT_TASKS = {"tagging": set(), "relations": {"tagging"}, "ordering": set()}
ORACLES = {"transformers", "accelerate", "lightning", "seqeval", "nervaluate", "sklearn", "scipy"}


@pytest.mark.parametrize("part", LEVELS)
def test_imports_point_one_way(part):
    assert {path.relative_to(ROOT / "ner").with_suffix("").parts[0] for path in (ROOT / "ner").rglob("*.py")} == set(
        LEVELS
    )
    for path in [*(ROOT / "ner").glob(f"{part}.py"), *(ROOT / "ner" / part).rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                top, second, *_ = [*(prefix + name.name).split("."), "__init__"]
                assert top not in ORACLES and (top != "torch" or part not in ("data", "scoring", "report")), path
                assert top != "ner" or second == part or LEVELS[second] < LEVELS[part], f"{path} imports {second}"
                if part == second == "tasks" and (other := (prefix + name.name).split(".")[2]) in TASKS:
                    own = path.relative_to(ROOT / "ner/tasks").parts[0]
                    assert other == own or other in MAY_IMPORT_TASKS.get(own, ()), f"{path} imports the task {other}"


def test_nothing_below_the_tasks_asks_which_task_is_running():
    for part in (part for part, level in LEVELS.items() if level < LEVELS["tasks"]):
        for path in [*(ROOT / "ner").glob(f"{part}.py"), *(ROOT / "ner" / part).rglob("*.py")]:
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Compare):
                    assert not re.search(r"\.task\b|\['task'\]", ast.unparse(node)), f"{path}: {ast.unparse(node)}"


def test_the_public_names():
    assert ner.__all__ == ["evaluate", "fit", "load", "load_encoder", "read", "score", "train"]


def test_help_score_and_inspect_do_not_import_torch(write):
    path = str(write("Ada B-PER B-PER\n"))
    for arguments in (["--help"], ["score", path], ["inspect", path]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "ner", *arguments], capture_output=True, text=True
        )
        assert done.returncode == 0 and "ner.cli" in done.stderr and "torch" not in done.stderr


def test_the_wheel_trains_and_reports_outside_the_checkout(checkpoint, tmp_path):
    source = shutil.copytree(ROOT / "ner", tmp_path / "source/ner").parent
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target"]
    subprocess.run([*install, tmp_path / "site", source], check=True, capture_output=True)
    script = f"""
import ner.cli
assert ner.__file__.startswith({str(tmp_path / "site")!r})
assert ner.cli.main(["train", "--set", "encoder.name={checkpoint()}", "train.steps=2"]) == 0
assert ner.cli.main(["evaluate", "--ckpt", "runs/default", "--report", "page.html"]) == 0
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "site", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("package", ["ner", "benchmarks"])
def test_the_telemetry_of_onnx_runtime_is_off_before_it_can_start(package, monkeypatch):
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = f"import os, sys, {package}; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split() == ["1", "False"]
