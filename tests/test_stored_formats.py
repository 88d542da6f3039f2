"""The formats of everything that users store, written out here. A change that breaks one needs a migration."""

import json
import math
import shutil

import pytest
import torch
from helpers import LABELS, edit_json
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import ner
from ner import migrations
from ner.data.holdout import identities
from ner.messages import UserError
from ner.methods.continual.scores import summarise_stages
from ner.methods.continual.state import load_state
from ner.ordering.cells import Cells
from ner.ordering.clues import clues_of
from ner.ordering.hints import hints_of
from ner.ordering.notebook import parse_notebook
from ner.runs.folder import RunFolder
from ner.runs.resuming import check_unchanged
from ner.runs.splits import Splits
from ner.tagging.predictor import WordRules
from ner.text.document import Document, Sentence, Span
from ner.training.state import Progress


def test_checkpoint(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("bert", LABELS), tmp_path / "best")
    settings = {"subwords": "all", "decoding": "argmax", "context": 20}
    stored = {"format": 1, "task": "tagging", "max_length": 30, "joins_compounds": True, "tagging": settings}
    (folder / "ner.json").write_text(json.dumps(stored))
    tagger = ner.load(folder, precision="fp32")
    assert (tagger.pretrained.max_length, tagger.word_rules) == (30, WordRules(joins_compounds=True))
    assert vars(tagger.settings).items() >= (settings | {"head": "softmax"}).items()
    edit_json(folder / "ner.json", format=99)
    with pytest.raises(UserError, match="format 99.*upgrade"):
        ner.load(folder, precision="fp32")


@pytest.mark.parametrize("change", [{"task": "parsing"}, {"task": None}, {"tagging": {"head": "pointer"}}])
def test_an_unknown_task_or_head_is_an_error(trained, tmp_path, change):
    folder = shutil.copytree(trained / "best", tmp_path / "best")
    edit_json(folder / "ner.json", **change)
    with pytest.raises(UserError, match="which this release lacks|tagging.head cannot be 'pointer'"):
        ner.load(folder)


def test_the_names_of_format_1_are_those_of_today():
    old = [
        "weight/classifier.bias",
        "step/tagging.head.dense.weight",
        "head.norm.weight",
        "weight/pairs.classifier.bias",
    ]
    assert [migrations.weight_name(name, 1) for name in old] == [
        "weight/head.classifier.bias",
        "step/tagging.head_transform.dense.weight",
        "head_transform.norm.weight",
        "weight/pairs.classifier.bias",
    ]


def test_run_record_and_data_fingerprint(tmp_path):
    config = {"seed": 3, "data": {"train": [{"path": "a.txt", "drop": ["MISC"]}], "dev": None}, "train": {"lr": None}}
    data = {"train": "e647a3eccc58a8729bd6ffcdd5cf71a3e168a5efae7b63943f92d59b7f6983f9"}
    (tmp_path / "run.json").write_text(
        json.dumps({"format": 1, "config": config, "data": data, "encoder_revision": None})
    )
    run, splits = RunFolder(tmp_path), Splits([Document([Sentence(["José", "sang"], [Span(0, 1, "PER")])])], [], [], [])
    assert run.config().data.train[0].drop == ("MISC",) and splits.fingerprints()["train"] == data["train"]
    check_unchanged(run, run.config(), splits)


def test_training_state(trained):
    with safe_open(trained / "last/state.safetensors", "pt") as file:
        header, names = json.loads(file.metadata()["ner"]), set(file.keys())
    blocks = ("qkv", "attention_output", "attention_norm", "up", "down", "feed_forward_norm")
    modules = [
        "head.classifier",
        "encoder.embeddings.norm",
        *(f"encoder.layers.{i}.{b}" for i in range(3) for b in blocks),
    ]
    weights = [f"{module}.{kind}" for module in modules for kind in ("weight", "bias")]
    weights += [f"encoder.embeddings.{table}.weight" for table in ("words", "positions", "token_types")]
    moments = {f"optimizer/state/{name}/{part}" for part in ("step", "exp_avg", "exp_avg_sq") for name in weights}
    assert names == moments | {f"weight/{name}" for name in weights}
    assert (header["format"], header["frozen_checksum"]) == (3, 0)
    progress = {"step": 4, "tokens": 90, "seconds": 1.5, "evaluated_step": 2, "best_step": 2, "best_score": 0.5}
    assert Progress(**progress, best_report={}, evaluations_since_best=0, log_size=120).step == 4


def test_predictions(cli, write):
    found = [{"start": 0, "end": 3, "label": "PER", "text": "Ada", "score": 0.9}]
    gold, offsets = [[0, 3, "PER"], [4, 8, "LOC"]], [[[0, 3], [4, 8]]]
    line = json.dumps({"format": 1, "text": "Ada Oslo", "entities": found, "gold": gold, "offsets": offsets})
    assert json.loads(cli("score", write(line), "--json").out)["micro"]["f1"] == pytest.approx(2 / 3)


def test_continual_state(write, tmp_path):
    sentence = {"words": ["Ada"], "spans": [[0, 1, "PER"]], "offsets": [[0, 3]]}
    document = {"sentences": [sentence], "text": "Ada", "entities": [[0, 3, "PER"]], "annotated": ["PER"]}
    sets = [{"name": "news", "types": ["PER"], "documents": [document | {"annotated": None}]}]
    stage = {"name": "news", "tasks": ["news"], "f1": {"news": 0.5}, "union": {"micro": {"f1": 0.5}}}
    state = {
        "files": ["fisher.safetensors", "memory.json", "sets.json"],
        "method": {"ewc": 1, "replay": 2, "distil": 0},
    }
    state |= {
        "stages": [stage],
        "learnt": ["ab"],
        "trained": ["fdee430d40bd57de"],
        "held": {"0123456789abcdef": "test"},
        "log_size": 9,
    }
    for name, content in (
        ("state", state),
        ("memory", {"documents": [document]}),
        ("sets", {"dev": sets, "test": sets}),
    ):
        write(json.dumps({"format": 1} | content), f"stages/1/{name}.json")
    save_file({"classifier.bias": torch.ones(3)}, tmp_path / "stages/1/fisher.safetensors")
    carry = load_state(RunFolder(tmp_path))
    words = [Sentence(["Ada"], [Span(0, 1, "PER")], [(0, 3)])]
    assert carry.memory == [Document(words, "Ada", [Span(0, 3, "PER")], annotated=frozenset(["PER"]))]
    assert identities(carry.memory[0]) == carry.trained and carry.fisher["head.classifier.bias"].sum() == 3
    assert carry.tests[0].source.types == ("PER",) and summarise_stages(carry.stages, ["news"])["matrix"] == [[0.5]]


def test_relations_checkpoint(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("bert", LABELS), tmp_path / "best")
    ours = {"combinations": [["PER", "in", "LOC"]], "symmetric": [], "reach": 9, "threshold": 0.25}
    (folder / "ner.json").write_text(json.dumps({"format": 1, "task": "relations", "relations": ours}))
    shapes = {f"features.{at}.weight": (rows, 32) for at, rows in enumerate((2, 2, 22, 5))}
    shapes |= {"norm.weight": (32,), "norm.bias": (32,), "mix.weight": (32, 256), "mix.bias": (32,)}
    shapes |= {"classifier.weight": (1, 32), "classifier.bias": (1,)}
    head = {f"pairs.{name}": wave(*shape) for name, shape in shapes.items()}
    save_file(load_file(folder / "model.safetensors") | head, folder / "model.safetensors")
    sentence = Sentence(["w"] * 6, [Span(0, 1, "LOC"), Span(4, 6, "PER")])
    (linked,) = ner.load(folder, precision="fp32").with_threshold(0)._link([sentence], wave(6, 32))
    assert linked.relation_confidences == pytest.approx([0.877327], abs=1e-5)


@pytest.mark.parametrize(
    "version, expected", [(1, [0.759131, 0.679742, 0.433341]), (2, [0.467602, 0.535894, 0.433341])]
)
def test_ordering_checkpoint(checkpoint, tmp_path, version, expected):
    folder = shutil.copytree(checkpoint(), tmp_path / "best")
    shutil.copytree(checkpoint("roberta"), folder / "markdown")
    ours = {"format": version, "task": "ordering", "ordering": {"layers": 1, "max_lengths": [20, 30]}}
    if version == 2:
        ours["ordering"]["matcher"] = True
    (folder / "ner.json").write_text(json.dumps(ours))
    attention = [f"{side}.{part}" for side in ("own", "other") for part in ("query", "key", "value", "output")]
    norms = ["norm", "own.norm", "own.source_norm", "other.norm", "other.source_norm"]
    shapes = {
        f"{kind}_layers.0.{name}": (32, 32) for kind in ("gap", "markdown") for name in (*attention, "up", "down")
    }
    shapes |= {f"{kind}_layers.0.{name}": (32,) for kind in ("gap", "markdown") for name in norms}
    shapes |= dict.fromkeys(
        ["code.cell", "code.mean", "markdown.cell", "markdown.mean", "absolute", "relative"], (32, 32)
    )
    shapes |= {
        "gaps": (32, 32, 2),
        "gap_norm": (32,),
        "markdown_norm": (32,),
        "from_markdown": (128, 32),
        "from_gaps": (64, 32),
    }
    weights = {f"{name}.weight": wave(*shape) for name, shape in shapes.items()}
    weights |= {f"{name}.bias": wave(shape[0]) for name, shape in shapes.items()}
    if version == 2:
        matcher = {"pair": (32, 18), "neighbours": (32, 9), "cell": (32, 8), "gap": (32, 20), "first": (1, 32)}
        for name, shape in (matcher | {"pair_score": (1, 18), "neighbours_score": (1, 9), "later": (1, 32)}).items():
            weights |= {f"matcher.{name}.weight": wave(*shape) / 100, f"matcher.{name}.bias": wave(shape[0]) / 100}
    save_file(weights, folder / "decoders.safetensors")
    orderer = ner.load(folder, precision="fp32")
    assert [base.max_length for base in orderer.encoders] == [20, 30]
    sources = ["import csv", "def readRows(): csv", "# Reading rows:", "## 读取 csv", "读取\nrows"]
    cells = [{"cell_type": "code" if at < 2 else "markdown", "source": text} for at, text in enumerate(sources)]
    parsed = parse_notebook({"cells": cells}, "", "")
    tables = orderer.tables(Cells(wave(2, 32), wave(3, 32).flip(1), clues_of(parsed), hints_of(parsed), 0))
    assert [table[0, 1] for table in tables] == pytest.approx(expected, abs=1e-5)


def wave(*shape):
    """Weights that need no generator, so that the same file always means the same output."""
    return 0.3 * (torch.arange(math.prod(shape), dtype=torch.float64) ** 1.5).sin().view(shape).float()
