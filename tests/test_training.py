"""The loop, and that no run is lost."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
import yaml
from helpers import ROOT, TINY_TRAINING, at_step, json_lines, read
from safetensors.torch import load_file, save_file

import ner
from ner import storage
from ner.cli import main
from ner.config.sections import TrainConfig
from ner.data.corpora import SAMPLE
from ner.hardware import choose_hardware
from ner.messages import UserError
from ner.runs.folder import RunFolder
from ner.tagging.evaluate import run_tagger
from ner.training.batches import Batches
from ner.training.distributed import World
from ner.training.log import Log
from ner.training.loop import fit, lr_factor


@pytest.fixture
def config(checkpoint, tmp_path):
    """Writes a config for a tiny run, with changes to any of its sections."""

    def make(**changes):
        sets = {role: {"path": "sample", "sample": size} for role, size in (("train", 25), ("dev", 7), ("test", 5))}
        values = {"encoder": {"name": str(checkpoint())}, "data": sets, "train": TINY_TRAINING}
        values |= {section: values.get(section, {}) | change for section, change in changes.items()}
        (tmp_path / "config.yml").write_text(yaml.safe_dump(values))
        return tmp_path / "config.yml"

    return make


def weights(run, which="last"):
    return load_file(run / which / "model.safetensors")


def curve(run, key="train_loss"):
    return [(each["step"], each[key]) for each in json_lines((run / "metrics.jsonl").read_text()) if key in each]


def assert_same_run(first, second):
    for which in ("best", "last"):
        assert (first / which / "model.safetensors").read_bytes() == (second / which / "model.safetensors").read_bytes()
    assert curve(first) == curve(second) and curve(first, "dev_loss") == curve(second, "dev_loss")


def assert_close_runs(first, second):
    for key in ("train_loss", "grad_norm", "dev_loss"):
        assert [value for _, value in curve(first, key)] == pytest.approx([v for _, v in curve(second, key)], rel=1e-3)
    # Adam turns the rounding noise in a key's bias, whose true gradient is zero, into full-size steps.
    ours, theirs = ({k: v for k, v in weights(run).items() if "key.bias" not in k} for run in (first, second))
    torch.testing.assert_close(ours, theirs, atol=5e-4, rtol=0)


def test_a_run_learns_and_leaves_its_record(trained):
    assert (
        ner.score(ner.read(SAMPLE / "train.txt"), list(ner.load(trained).annotate(ner.read(SAMPLE / "train.txt"))))[
            "micro"
        ]["f1"]
        > 0.9
    )
    keys = {key for record in json_lines((trained / "metrics.jsonl").read_text()) for key in record}
    assert keys >= {
        "step",
        "epoch",
        "train_loss",
        "dev_loss",
        "dev_f1",
        "grad_norm",
        "lr",
        "tokens",
        "tokens_per_second",
    }
    results = json.loads((trained / "results.json").read_text())
    assert (results["best_step"], results["dev"]["micro"]["f1"]) == max(
        curve(trained, "dev_f1"), key=lambda pair: pair[::-1]
    )
    assert results["config"] == yaml.safe_load((trained / "config.yaml").read_text())
    assert torch.__version__.startswith(results["versions"]["torch"]) and results["seconds"]["training"] > 0
    assert len(results["data_sha256"]) == 3 and len(results["test"]["sample"]["micro"]["interval"]) == 2
    files = {"config.json", "model.safetensors", "ner.json", "tokenizer.json", "tokenizer_config.json"}
    assert {path.name for path in (trained / "best").iterdir()} == files | {"README.md"}
    assert (trained / "best/model.safetensors").stat().st_mode == (trained / "metrics.jsonl").stat().st_mode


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


@pytest.mark.parametrize("subwords", ["first", "all"])
def test_dev_loss_is_the_training_loss_also_on_partly_annotated_text(trained, subwords):
    tagger = ner.load(trained, device="cpu", precision="fp32")
    tagger.settings = replace(tagger.settings, subwords=subwords)
    corpus = read("sample:train", types=("PER",), sample=20)
    partly = [replace(document, annotated=frozenset(["PER"])) for document in corpus.documents]
    loss, count = tagger.model(tagger.collate(tagger.examples(partly)))
    evaluation = run_tagger(tagger, corpus, World(), with_loss=True)
    assert (evaluation.loss_sum, evaluation.loss_count) == pytest.approx((loss.item(), count), rel=1e-3)
    assert evaluation.passages == run_tagger(tagger, corpus, World()).passages


def test_every_example_comes_once_an_epoch_in_a_new_order():
    batches = Batches(range(10), list, batch_size=4, seed=3)
    first, second = (sum((batches.at(step) for step in steps), []) for steps in (range(3), range(3, 6)))
    assert sorted(first) == sorted(second) == list(range(10)) and first != second


@pytest.mark.parametrize("change", [{"accumulation": 3}, {"activation_checkpointing": True}])
def test_memory_savers_do_not_change_the_result(config, tmp_path, change):
    encoder = {"dropout": 0.0 if "accumulation" in change else 0.1}
    ner.train(config(encoder=encoder), tmp_path / "plain")
    ner.train(config(encoder=encoder, train=change), tmp_path / "changed")
    assert_close_runs(tmp_path / "plain", tmp_path / "changed")


def test_two_ranks_match_one_even_when_a_rank_has_nothing_to_do(config, tmp_path):
    # 25 sentences in batches of 8 end each epoch with a single one, and 5 test sentences do not divide by 2.
    path = config(encoder={"dropout": 0.0})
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


def test_frozen_weights_do_not_move_and_are_not_in_the_state(checkpoint, config, cli, tmp_path):
    said = cli("train", "--config", config(encoder={"freeze_layers": 1}), "--out", tmp_path / "run").err
    before, after = load_file(checkpoint() / "model.safetensors"), weights(tmp_path / "run")
    for name in set(before) & set(after):
        assert torch.equal(before[name], after[name]) == ("embeddings" in name or "layer.0." in name)
    assert not any(
        "embeddings" in name or "layers.0" in name for name in load_file(tmp_path / "run/last/state.safetensors")
    )
    frozen = sum(tensor.numel() for name, tensor in after.items() if "embeddings" in name or "layer.0." in name)
    assert f"{frozen / sum(tensor.numel() for tensor in after.values()):.1%} frozen" in said


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
@pytest.mark.parametrize("step", [3, 7])
def test_a_signal_saves_and_resuming_gives_the_same_bits(config, cli, tmp_path, monkeypatch, number, step):
    command = ["train", "--config", config(encoder={"freeze_embeddings": step == 3}), "--resume", "--out"]
    cli(*command, tmp_path / "whole")
    at_step(monkeypatch, step, lambda: signal.raise_signal(number))
    assert f"stopped at step {step + 1}" in cli(*command, tmp_path / "broken", status=128 + number).err
    assert f"resumed at step {step + 1}" in cli(*command, tmp_path / "broken").err
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_kill_9_leaves_a_run_that_resumes(config, cli, tmp_path):
    command = ["train", "--config", config(train={"steps": 60, "save_every": 1, "eval_every": 20}), "--resume", "--out"]
    process = subprocess.Popen([sys.executable, "-m", "ner", *command, tmp_path / "broken"], stderr=subprocess.DEVNULL)
    while not (tmp_path / "broken/last/state.safetensors").exists() and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert "resumed at step" in cli(*command, tmp_path / "broken").err
    cli(*command, tmp_path / "whole")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert not list(tmp_path.rglob("*.partial"))


def test_a_full_disk_at_any_write_leaves_a_run_that_resumes(config, cli, tmp_path, monkeypatch):
    command = ["train", "--config", config(train={"steps": 2, "eval_every": 1}), "--resume", "--out"]
    writes, failing = [], [0]

    def fsync(descriptor):
        writes.append(descriptor)
        if len(writes) == failing[0]:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage.os, "fsync", fsync)
    cli(*command, tmp_path / "whole")
    for failing[0] in range(1, len(writes) + 1):
        writes.clear()
        run = tmp_path / str(failing[0])
        assert "No space left" in cli(*command, run, status=2).err
        cli(*command, run)
        assert_same_run(tmp_path / "whole", run)


def test_a_run_is_never_overwritten_unasked(config, cli, tmp_path, write):
    run = tmp_path / "run"
    command = ["train", "--config", config(), "--out", run]
    first = cli(*command).out
    notes, written = write("mine", "run/notes.txt"), (run / "results.json").stat().st_mtime_ns
    assert "already holds a run" in cli(*command, status=2).err
    assert cli(*command, "--resume", "--set", "train.save_every=3").out == first
    assert cli("train", "--config", run / "config.yaml", "--out", run, "--resume").out == first
    assert "train.lr was 0.005 and is now 0.1" in cli(*command, "--resume", "--set", "train.lr=0.1", status=2).err
    assert "the dev data has changed" in cli(*command, "--resume", "--set", "data.dev.sample=6", status=2).err
    assert "no such file" in cli(*command, "--overwrite", "--set", "data.train=typo.txt", status=2).err
    assert "would overwrite" in cli(*command, "--overwrite", "--set", f"encoder.name={run}", status=2).err
    assert (run / "results.json").stat().st_mtime_ns == written
    cli(*command, "--overwrite", "--set", "train.steps=2")
    assert curve(run)[-1][0] == 2 and notes.read_text() == "mine"
    write("mine", "other/config.yaml")
    assert "not a run folder" in cli(*command, "--out", tmp_path / "other", "--overwrite", status=2).err


def test_two_processes_cannot_train_in_one_folder(config, tmp_path):
    with RunFolder(tmp_path / "run").lock(), pytest.raises(UserError, match="another process"):
        ner.train(config(), tmp_path / "run", resume=True)


def test_resuming_refuses_changed_frozen_weights(checkpoint, config, cli, tmp_path, monkeypatch):
    folder = shutil.copytree(checkpoint(), tmp_path / "encoder")
    command = ["train", "--config", config(encoder={"name": str(folder), "freeze_embeddings": True}), "--resume"]
    at_step(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGTERM))
    cli(*command, "--out", tmp_path / "run", status=143)
    save_file(
        {name: 2 * t for name, t in load_file(checkpoint() / "model.safetensors").items()}, folder / "model.safetensors"
    )
    assert "frozen weights have changed" in cli(*command, "--out", tmp_path / "run", status=2).err


def test_a_non_finite_loss_stops_the_run(config, cli, tmp_path):
    said = cli("train", "--config", config(train={"lr": 1e15}), "--out", tmp_path / "run", status=2).err
    assert "non-finite at step 2" in said and not (tmp_path / "run/last").exists()


def test_early_stopping_epochs_and_scoring_the_training_set(config, tmp_path):
    train = {"steps": None, "epochs": 5, "lr": 1e-12, "eval_every": 2, "patience": 2, "score_train": True}
    results = ner.train(config(train=train), tmp_path / "run")
    assert (results["config"]["train"]["steps"], results["steps"], results["best_step"]) == (20, 6, 6)
    assert [step for step, _ in curve(tmp_path / "run", "train_f1")] == [2, 4, 6]


def test_without_a_dev_set_some_of_train_is_held_out(config, cli, tmp_path):
    data = {"train": str(SAMPLE / "test.txt"), "dev": None, "test": None, "test_fraction": 0.2}
    said = cli("train", "--config", config(data=data), "--out", tmp_path / "run").err
    assert "test: held out 9 sentences" in said and "dev: held out 4 sentences" in said
    stored = json.loads((tmp_path / "run/results.json").read_text())["test"]["held-out"]
    assert json.loads(cli("evaluate", "--ckpt", tmp_path / "run", "--json", "--precision", "fp32").out) == stored


def test_ruined_rows_stop_training_unless_skipped(config, cli, write, tmp_path):
    table = write(
        "text,tags\n" + "".join(f"Ada left in {year},0:3:PER\n" for year in range(20)) + "#NAME?,9:20:PER\n", "a.csv"
    )
    command = ["train", "--config", config(data={"train": str(table)}), "--out", tmp_path / "run", "--json"]
    assert "a.csv, line 22: its text is the spreadsheet error #NAME?" in cli(*command, status=2).err
    assert json.loads(cli(*command, "--set", "data.train.skip_bad_rows=true").out)["skipped_rows"] == 1


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_bf16_stays_near_fp32(checkpoint, config, tmp_path, family):
    encoder = {"name": str(checkpoint(family)), "dropout": 0}  # filler tokens would give bf16 other dropout masks
    for precision in ("fp32", "bf16"):
        ner.train(config(encoder=encoder, train={"precision": precision}), tmp_path / precision)
    exact, rounded = ([loss for _, loss in curve(tmp_path / precision)] for precision in ("fp32", "bf16"))
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.02)


def test_the_checkpoint_remembers_its_settings(config, tmp_path):
    ner.train(config(tagging={"context": 40, "decoding": "argmax"}, encoder={"max_length": 48}), tmp_path / "run")
    tagger = ner.load(tmp_path / "run")
    assert (tagger.context, tagger.settings.decoding, tagger.pretrained.max_length) == (40, "argmax", 48)


@pytest.mark.parametrize(("first_lines", "options"), [("", {}), ("-DOCSTART-\n\n", {}), ("", {"join": 4})])
def test_context_that_no_sentence_can_get_is_warned_of(config, write, tmp_path, capsys, first_lines, options):
    path = write(first_lines + "".join(f"Ada B-PER\nsang O\n{number} O\n\n" for number in range(40)))
    source = {"path": str(path)} | options
    ner.train(config(tagging={"context": 40}, data={"train": source, "test": source}), tmp_path / "run")
    printed = capsys.readouterr().err
    for where in ("the training data", path):
        assert (f"tagging.context does nothing for {where}" in printed) == (not first_lines and not options)


def test_evaluating_lone_sentences_with_a_tagger_of_context_warns_until_they_are_joined(
    config, write, tmp_path, capsys
):
    path = write("".join(f"Ada B-PER\nsang O\n{number} O\n\n" for number in range(40)))
    run = tmp_path / "run"
    results = ner.train(config(tagging={"context": 40}, data={"test": {"path": str(path), "join": 4}}), run)
    capsys.readouterr()
    evaluate = ["evaluate", "--ckpt", str(run), "--data", str(path), "--json"]
    assert main(evaluate) == 0
    assert "--join 50" in capsys.readouterr().err

    assert main([*evaluate, "--join", "4"]) == 0
    printed = capsys.readouterr()
    assert "4 sentences to a document" in printed.err and "--join 50" not in printed.err
    (in_training,) = results["test"].values()
    assert json.loads(printed.out)["micro"] == in_training["micro"]


def test_trackers_get_the_numbers_and_no_text(config, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for name, value in {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(name, value)
    run = tmp_path / "run"
    ner.train(config(tracking={"tensorboard": True, "wandb": "tests"}), run)
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("train_loss")
    assert [(event.step, pytest.approx(event.value)) for event in events] == curve(run)
    sent = next(run.glob("wandb/offline-run-*/*.wandb")).read_bytes()
    assert b"dev_f1" in sent and not any(word in sent for word in (b"Curie", b"Warsaw", b"sentences, "))


def test_a_failing_tracker_does_not_end_the_run(config, cli, tmp_path, monkeypatch):
    from torch.utils.tensorboard import SummaryWriter

    monkeypatch.setattr(SummaryWriter, "add_scalar", lambda *arguments: 1 / 0)
    said = cli("train", "--config", config(tracking={"tensorboard": True}), "--out", tmp_path / "run").err
    assert said.count("tensorboard failed") == 1 and len(curve(tmp_path / "run")) == 8


@pytest.mark.slow
def test_compiling_does_not_change_the_result(config, tmp_path):
    for compiled in (False, True):
        ner.train(config(encoder={"dropout": 0.0}, train={"compile": compiled}), tmp_path / str(compiled))
    assert_close_runs(tmp_path / "False", tmp_path / "True")


@pytest.mark.cuda
@pytest.mark.parametrize(
    "change", [{"precision": "fp32"}, {"precision": "bf16"}, {"precision": "bf16", "compile": True}]
)
def test_cuda_follows_the_cpu(config, tmp_path, change):
    ner.train(config(encoder={"dropout": 0.0}), tmp_path / "cpu")
    ner.train(config(encoder={"dropout": 0.0}, train=change | {"device": "cuda"}), tmp_path / "cuda")
    on_cpu, on_cuda = ([loss for _, loss in curve(tmp_path / device)] for device in ("cpu", "cuda"))
    assert on_cuda == pytest.approx(on_cpu, rel=0.05)


@pytest.mark.cuda
def test_a_cuda_step_never_waits_for_the_device(config, tmp_path, monkeypatch):
    original = Log.add_step

    def add_step(log, *arguments):
        original(log, *arguments)
        torch.cuda.set_sync_debug_mode("error" if 2 <= log.progress.step < 7 else "default")

    monkeypatch.setattr(Log, "add_step", add_step)
    try:
        train = {"device": "cuda", "precision": "bf16", "log_every": 8, "eval_every": 8}
        assert ner.train(config(train=train), tmp_path / "run")["steps"] == 8
    finally:
        torch.cuda.set_sync_debug_mode("default")
