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

PACKAGE = ROOT / "ner"
# Imports run down this list. Within the second and third blocks, the order of the parts is free.
COMMANDS = {"__main__", "cli", "__init__", "tasks"}
TASK_PARTS = {"tagging", "methods", "labelling", "serving", "relations", "linking", "ordering"}
BASE = {"runs", "training", "encoder", "scoring", "report", "config", "data", "text", "migrations"}
PLUMBING = {"hardware", "cpu", "messages", "schema", "storage", "tensorfile", "version"}
BLOCKS = [COMMANDS, TASK_PARTS - {"tagging"}, {"tagging"}, BASE, PLUMBING]
ORACLES = {"transformers", "accelerate", "lightning", "seqeval", "nervaluate", "sklearn"}


def modules():
    """Yields each file of the package with its part and its syntax tree."""
    for path in PACKAGE.rglob("*.py"):
        yield path, path.relative_to(PACKAGE).with_suffix("").parts[0], ast.parse(path.read_text())


def imports_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ([*(prefix + name.name).split("."), "__init__"] for name in node.names)


def test_imports_point_one_way():
    block_of = {part: number for number, block in enumerate(BLOCKS) for part in block}
    for path, part, tree in modules():
        for top, second, *_ in imports_in(tree):
            assert top not in ORACLES, path
            assert top != "torch" or part not in ("text", "data", "scoring", "report", "config"), path
            assert top != "ner" or block_of[second] >= block_of[part], f"{path} imports {second}"


def test_nothing_below_the_tasks_asks_which_task_is_running():
    for path, part, tree in modules():
        for node in ast.walk(tree) if part in BASE | PLUMBING else ():
            if isinstance(node, ast.Compare):
                assert not re.search(r"\.task\b|\['task'\]", ast.unparse(node)), f"{path}: {ast.unparse(node)}"


def test_a_plain_run_imports_no_other_method_and_no_serving_or_labelling_code(checkpoint, tmp_path):
    script = f"""
import sys, ner.cli
assert ner.cli.main(["train", "--set", "encoder.name={checkpoint()}", "train.steps=2", "--out", {str(tmp_path)!r}]) == 0
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).splitlines()[-1].split()
    assert {name.split(".")[1] for name in modules if name.startswith("ner.")} & TASK_PARTS == {"tagging"}


def test_the_public_names():
    assert ner.__all__ == ["evaluate", "fit", "load", "load_encoder", "read", "register_head", "score", "train"]


def test_help_score_and_inspect_do_not_import_torch(write):
    path = str(write("Ada B-PER B-PER\n"))
    for arguments in (["--help"], ["score", path], ["inspect", path]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "ner", *arguments], capture_output=True, text=True
        )
        assert done.returncode == 0 and "ner.cli" in done.stderr and "torch" not in done.stderr


def test_the_wheel_trains_and_reports_outside_the_checkout(checkpoint, tmp_path):
    source = shutil.copytree(ROOT / "ner", tmp_path / "source/ner").parent
    shutil.copytree(ROOT / "configs", source / "configs")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target"]
    subprocess.run([*install, tmp_path / "site", source], check=True, capture_output=True)
    script = f"""
import ner.cli
assert ner.__file__.startswith({str(tmp_path / "site")!r})
assert ner.cli.main(["train", "--config", "sample", "--set", "encoder.name={checkpoint()}", "train.steps=2"]) == 0
assert ner.cli.main(["evaluate", "--ckpt", "runs/sample", "--report", "page.html"]) == 0
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "site", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("package", ["ner", "benchmarks"])
def test_the_telemetry_of_onnx_runtime_is_off_before_it_can_start(package, monkeypatch):
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = f"import os, sys, {package}; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split() == ["1", "False"]
