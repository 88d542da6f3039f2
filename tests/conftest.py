"""Tiny checkpoints made on the spot, and a trained run, shared by all tests."""

import os
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from helpers import TINY_TRAINING, make_checkpoint

import ner
from ner.cli import main
from ner.data.corpora import SAMPLE
from ner.encoder.files import CheckpointFiles
from ner.messages import UserError

# Tiny models gain nothing from threads, and equal bits need the same count in every process.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("slow") and not os.environ.get("NER_SLOW"):
        pytest.skip("set NER_SLOW=1 to run")


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """`checkpoint(family)` is the folder of a tiny encoder, and with `labels` of a tiny tagger."""
    made = {}

    def get(family="bert", labels=()):
        if (family, labels) not in made:
            made[family, labels] = make_checkpoint(family, tmp_path_factory.mktemp(family), labels)
        return made[family, labels]

    return get


@pytest.fixture(scope="session")
def trained(checkpoint, tmp_path_factory):
    """A finished run that has learnt the sample's training set well."""
    out = tmp_path_factory.mktemp("trained") / "run"
    train = TINY_TRAINING | {"steps": 400, "eval_every": 400, "batch_size": 16, "log_every": 10}
    ner.train({"encoder": {"name": str(checkpoint()), "dropout": 0}, "train": train}, out)
    return out


@pytest.fixture(scope="session")
def linked(checkpoint, tmp_path_factory):
    """A finished relations run that has learnt the training set of the sample with relations, which is also its dev."""
    out = tmp_path_factory.mktemp("linked") / "run"
    train = TINY_TRAINING | {"steps": 350, "eval_every": 350, "batch_size": 16, "log_every": 50}
    config = {"encoder": {"name": str(checkpoint()), "dropout": 0}, "train": train, "task": "relations"}
    ner.train(config | {"data": {"train": "sample-relations", "dev": "sample-relations:train"}}, out)
    return out


@pytest.fixture
def browser():
    """A laptop's page in Chromium. Its `problems` collects script errors, and requests for anything but a file."""
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        chromium = playwright.chromium.launch(executable_path=path, args=offline)
        page = chromium.new_page(viewport={"width": 1366, "height": 680})
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(error))
        page.on("request", lambda request: request.url.startswith("file:") or page.problems.append(request.url))
        yield page


@pytest.fixture(scope="session")
def corpora():
    folder = Path(os.environ.get("NER_DATA", "no such folder")).absolute()
    if not (folder / "conll2003").is_dir():
        pytest.skip("set NER_DATA to the folder of corpora")
    return folder


@pytest.fixture
def hub():
    """`hub(name)` skips the test if that model cannot be had."""

    def get(name):
        try:
            CheckpointFiles(name)
        except UserError:
            pytest.skip(f"{name} cannot be downloaded")
        return name

    return get


@pytest.fixture
def cli(capsys):
    """Runs `ner` in this process, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return run


@pytest.fixture
def write(tmp_path):
    def to_file(content, name="data.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return to_file


@pytest.fixture
def config_file(checkpoint, tmp_path):
    """Writes a config for a tiny run, with changes to any of its sections."""

    def make(**changes):
        sets = {role: {"path": "sample", "sample": size} for role, size in (("train", 25), ("dev", 7), ("test", 5))}
        values = {"encoder": {"name": str(checkpoint())}, "data": sets, "train": TINY_TRAINING}
        values |= {section: values.get(section, {}) | change for section, change in changes.items()}
        (tmp_path / "config.yml").write_text(yaml.safe_dump(values))
        return tmp_path / "config.yml"

    return make


@pytest.fixture
def one_file_config(checkpoint):
    """Makes a config that trains on one file, with changes to any of its sections."""

    def make(encoder=None, **sections):
        base = {
            "encoder": {"name": str(encoder or checkpoint())},
            "train": TINY_TRAINING,
            "data": {"train": str(SAMPLE / "train.txt")},
        }
        return base | {key: base.get(key, {}) | value for key, value in sections.items()}

    return make


@pytest.fixture
def two_step_config(checkpoint):
    """Makes a config for two steps on a few sentences, with changes to its data."""

    def make(**data):
        sets = {role: {"path": "sample", "sample": 8} for role in ("train", "dev", "test")}
        train = TINY_TRAINING | {"steps": 2}
        return {"encoder": {"name": str(checkpoint())}, "data": sets | data, "train": train}

    return make
