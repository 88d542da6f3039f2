"""The loop: its schedule, batches, precision and processes."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from helpers import LABELS, ROOT, curve, started
from safetensors.torch import load_file

import ner
from ner.config.sections import TrainConfig
from ner.hardware import choose_hardware
from ner.training.batches import Batches
from ner.training.distributed import World
from ner.training.log import Log
from ner.training.loop import fit, lr_factor, parameter_groups


def weights(run, which="last"):
    return load_file(run / which / "model.safetensors")


def assert_close_runs(first, second):
    for key in ("train_loss", "grad_norm", "dev_loss"):
        assert [value for _, value in curve(first, key)] == pytest.approx([v for _, v in curve(second, key)], rel=1e-3)
    # Adam turns the rounding noise in a key's bias, whose true gradient is zero, into full-size steps.
    ours, theirs = ({k: v for k, v in weights(run).items() if "key.bias" not in k} for run in (first, second))
    torch.testing.assert_close(ours, theirs, atol=5e-4, rtol=0)


@pytest.mark.parametrize("schedule, middle, last", [("cosine", 0.55, 0.1), ("linear", 0.55, 0.1), ("constant", 1, 1)])
def test_schedules(schedule, middle, last):
    settings = TrainConfig(steps=1000, lr=1.0, warmup=0.2, schedule=schedule, lr_floor=0.1)
    assert [lr_factor(step, settings) for step in (0, 99, 199, 600, 999)] == pytest.approx(
        [0.005, 0.5, 1, middle, last], abs=2e-3
    )
    assert lr_factor(4, replace(settings, warmup=10)) == 0.5


@pytest.mark.parametrize("clip", [0.0, 0.05, 100.0])
def test_the_loop_equals_stock_clipping_and_adamw_on_a_loaded_model(trained, clip):
    ours, stock = (ner.load(trained, device="cpu", precision="fp32") for _ in range(2))
    batches = Batches(ours.examples(ner.read("sample:test")), ours.collate, batch_size=4, seed=0)
    settings = TrainConfig(steps=4, eval_every=4, lr=1e-3, head_lr=1e-2, warmup=0, schedule="constant", clip=clip)
    fit(ours.model, batches, settings, choose_hardware("cpu", "fp32"), World(), Log(None, World(), 4, 4))
    assert not ours.model.encoder.embeddings.words.sparse

    groups = [
        {"params": [weight], "lr": 1e-2 if name.startswith("head.") else 1e-3, "weight_decay": 0.01 * (weight.ndim > 1)}
        for name, weight in stock.model.named_parameters()
    ]
    optimizer = torch.optim.AdamW(groups)
    for step in range(4):
        loss, count = stock.model(stock.collate(batches.at(step)))
        (loss / count).backward()
        torch.nn.utils.clip_grad_norm_(stock.model.parameters(), clip or float("inf"))
        optimizer.step()
        optimizer.zero_grad()
    # Adam turns the rounding noise in a key's bias, whose true gradient is zero, into full-size steps.
    found, expected = ({k: v for k, v in t.model.state_dict().items() if "qkv.bias" not in k} for t in (ours, stock))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_every_example_comes_once_an_epoch_in_a_new_order():
    batches = Batches(range(10), list, batch_size=4, seed=3)
    first, second = (sum((batches.at(step) for step in steps), []) for steps in (range(3), range(3, 6)))
    assert sorted(first) == sorted(second) == list(range(10)) and first != second


@pytest.mark.parametrize("change", [{"accumulation": 3}, {"activation_checkpointing": True}])
def test_memory_savers_do_not_change_the_result(config_file, tmp_path, change):
    encoder = {"dropout": 0.0 if "accumulation" in change else 0.1}
    ner.train(config_file(encoder=encoder), tmp_path / "plain")
    ner.train(config_file(encoder=encoder, train=change), tmp_path / "changed")
    assert_close_runs(tmp_path / "plain", tmp_path / "changed")


def test_two_ranks_match_one_even_when_a_rank_has_nothing_to_do(config_file, tmp_path):
    # 25 sentences in batches of 8 end each epoch with a single one, and 5 test sentences do not divide by 2.
    path = config_file(encoder={"dropout": 0.0})
    alone = ner.train(path, tmp_path / "one")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", "2", "--rdzv-backend", "c10d"]
    command = [
        *torchrun,
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
        ROOT / "train.py",
        "--config",
        path,
    ]
    flags = ["--out", tmp_path / "two", "--json", "--set", "train.accumulation=2"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert_close_runs(tmp_path / "one", tmp_path / "two")
    assert json.loads(done.stdout)["test"] == alone["test"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_threads_of_a_process_group_end_with_it(write):
    script = write(
        """
import pathlib
from ner.training.distributed import joined_world
with joined_world("cpu") as world:
    import torch.distributed.nn
    world.barrier()
assert not [path for path in pathlib.Path("/proc/self/task").glob("*/comm") if "gloo" in path.read_text()]
""",
        "script.py",
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node", "2"]
    assert subprocess.run([*launch, script], timeout=300).returncode == 0


def test_frozen_weights_do_not_move_and_are_not_in_the_state(checkpoint, config_file, cli, tmp_path):
    said = cli("train", "--config", config_file(encoder={"freeze_layers": 1}), "--out", tmp_path / "run").err
    before, after = load_file(checkpoint() / "model.safetensors"), weights(tmp_path / "run")
    for name in set(before) & set(after):
        assert torch.equal(before[name], after[name]) == ("embeddings" in name or "layer.0." in name)
    assert not any(
        "embeddings" in name or "layers.0" in name for name in load_file(tmp_path / "run/last/state.safetensors")
    )
    frozen = sum(tensor.numel() for name, tensor in after.items() if "embeddings" in name or "layer.0." in name)
    assert f"{frozen / sum(tensor.numel() for tensor in after.values()):.1%} frozen" in said


def test_a_non_finite_loss_stops_the_run(config_file, cli, tmp_path):
    said = cli("train", "--config", config_file(train={"lr": 1e15}), "--out", tmp_path / "run", status=2).err
    assert "non-finite at step 2" in said and not (tmp_path / "run/last").exists()


def test_early_stopping_epochs_and_scoring_the_training_set(config_file, tmp_path):
    train = {"steps": None, "epochs": 5, "lr": 1e-12, "eval_every": 2, "patience": 2, "score_train": True}
    results = ner.train(config_file(train=train), tmp_path / "run")
    assert (results["config"]["train"]["steps"], results["steps"], results["best_step"]) == (20, 6, 6)
    assert [step for step, _ in curve(tmp_path / "run", "train_f1")] == [2, 4, 6]


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_bf16_stays_near_fp32(checkpoint, config_file, tmp_path, family):
    encoder = {"name": str(checkpoint(family)), "dropout": 0}  # filler tokens would give bf16 other dropout masks
    for precision in ("fp32", "bf16"):
        ner.train(config_file(encoder=encoder, train={"precision": precision}), tmp_path / precision)
    exact, rounded = ([loss for _, loss in curve(tmp_path / precision)] for precision in ("fp32", "bf16"))
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.02)


@pytest.mark.slow
def test_compiling_does_not_change_the_result(config_file, tmp_path):
    for compiled in (False, True):
        ner.train(config_file(encoder={"dropout": 0.0}, train={"compile": compiled}), tmp_path / str(compiled))
    assert_close_runs(tmp_path / "False", tmp_path / "True")


@pytest.mark.cuda
@pytest.mark.parametrize(
    "change",
    [
        {"precision": "fp32"},
        {"precision": "bf16"},
        {"precision": "bf16", "compile": True},
        {"precision": "bf16", "compile": True, "accumulation": 2},
    ],
)
def test_cuda_follows_the_cpu(config_file, tmp_path, change):
    ner.train(config_file(encoder={"dropout": 0.0}), tmp_path / "cpu")
    ner.train(config_file(encoder={"dropout": 0.0}, train=change | {"device": "cuda"}), tmp_path / "cuda")
    on_cpu, on_cuda = ([loss for _, loss in curve(tmp_path / device)] for device in ("cpu", "cuda"))
    assert on_cuda == pytest.approx(on_cpu, rel=0.05)


@pytest.mark.cuda
def test_a_cuda_step_never_waits_for_the_device(config_file, tmp_path, monkeypatch):
    original = Log.add_step

    def add_step(log, *arguments):
        original(log, *arguments)
        torch.cuda.set_sync_debug_mode("error" if 2 <= log.progress.step < 7 else "default")

    monkeypatch.setattr(Log, "add_step", add_step)
    try:
        train = {"device": "cuda", "precision": "bf16", "log_every": 8, "eval_every": 8}
        assert ner.train(config_file(train=train), tmp_path / "run")["steps"] == 8
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.cuda
def test_a_compiled_run_replays_cuda_graphs(config_file, tmp_path, monkeypatch):
    replay, replays = torch.cuda.CUDAGraph.replay, []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    ner.train(config_file(train={"device": "cuda", "compile": True, "steps": 30, "eval_every": 30}), tmp_path)
    assert len(replays) > 30  # one for each forward and each backward pass, once their shapes have been recorded


def test_a_batch_that_leaves_passes_without_examples_is_warned_of(config_file, cli, tmp_path):
    flags = ["--config", config_file(train={"steps": 1, "batch_size": 2}), "--out", tmp_path, "--overwrite", "--set"]
    assert "run on fillers" in cli("train", *flags, "train.accumulation=3").err
    assert "fillers" not in cli("train", *flags, "train.accumulation=2").err


def test_layer_decay_lowers_each_layers_rate_from_the_top_down(checkpoint):
    model = started(checkpoint(), LABELS).model
    groups = parameter_groups(model, TrainConfig(lr=1.0, head_lr=3.0, layer_decay=0.5))
    rates = {weight: group["peak_lr"] for group in groups for weight in group["params"]}
    parts = [model.encoder.embeddings, *model.encoder.layers, model.head]
    assert [{rates[weight] for weight in part.parameters()} for part in parts] == [{0.125}, {0.25}, {0.5}, {1}, {3}]
