"""Devices, fp16, compiling and running out of memory, as far as a CPU and stand-ins for a card can show them."""

import json
import math
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import yaml
from helpers import LABELS, TINY_TRAINING, TOKENIZER_OF, at_step, json_lines, losses, started
from safetensors import safe_open
from safetensors.torch import load_file

import ner
from ner import hardware
from ner.config.sections import TrainConfig
from ner.encoder import model
from ner.encoder.attention import attention_masks
from ner.encoder.collate import bucket, collate_tokens
from ner.encoder.model import Encoder
from ner.hardware import choose_hardware
from ner.messages import UserError
from ner.tagging.model import TaggingModel
from ner.training import log, loop

CPU = torch.device("cpu")
CUDA_13_KERNELS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
FAMILIES = ["bert", "modernbert", "deberta-v2"]  # one for each kind of layer
WORDS = [["Ada", "Lovelace", "left", "London", "."], ["Oslo"]]


@pytest.fixture
def config(checkpoint):
    """Returns the config of a tiny run, with changes to its `train` section."""

    def make(family="bert", **train):
        data = {role: {"path": "sample", "sample": size} for role, size in (("train", 25), ("dev", 7), ("test", 5))}
        return {
            "encoder": {"name": str(checkpoint(family)), "dropout": 0},
            "data": data,
            "train": TINY_TRAINING | train,
        }

    return make


@pytest.fixture
def card(monkeypatch):
    """`card(capability)` makes torch report one CUDA card, outside torchrun and Slurm."""
    for variable in (*hardware.LAUNCHER_VARIABLES, *hardware.SLURM_CARD_VARIABLES):
        monkeypatch.delenv(variable, raising=False)

    def insert(capability, kernels=CUDA_13_KERNELS, driver_works=True):
        def is_available():
            if not driver_works:
                old = "CUDA initialization: The NVIDIA driver on your system is too old (found version 12040). Update."
                warnings.warn(old, stacklevel=1)
            return driver_works

        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Some Card")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: kernels)
        monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: capability >= (8, 0))

    return insert


@pytest.mark.parametrize(
    "capability, precision", [((7, 5), "fp16"), ((8, 9), "bf16"), ((9, 0), "bf16"), ((13, 0), "bf16")]
)
def test_a_usable_card_is_chosen_with_its_fastest_precision(card, capsys, capability, precision):
    card(capability)
    assert choose_hardware() == hardware.Hardware(torch.device("cuda", 0), precision)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "details, cause, build",
    [
        ({"capability": (7, 5), "driver_works": False}, "too old (found version 12040)", "cu126"),
        ({"capability": (7, 0)}, "no kernels for the Some Card (sm_70)", "cu126"),
        ({"capability": (12, 0), "kernels": ["sm_50", "sm_90a"]}, "(sm_120)", "cu130"),
    ],
)
def test_an_unusable_card_gives_one_message_with_the_cause_and_the_wheel(card, capsys, recwarn, details, cause, build):
    card(**details)
    assert choose_hardware().device == CPU
    (said,) = capsys.readouterr().err.splitlines()
    assert "using the CPU" in said and cause in said and f"+{build} --index-url" in said and not recwarn
    with pytest.raises(UserError) as refusal:
        choose_hardware("cuda")
    assert str(refusal.value) in said
    assert choose_hardware("cpu").device == CPU and capsys.readouterr().err == ""


@pytest.mark.parametrize("variable", ["LOCAL_RANK", "SLURM_JOB_ID"])
@pytest.mark.parametrize("details", [{"capability": (7, 5), "driver_works": False}, {"capability": (7, 0)}])
def test_a_launched_job_refuses_an_unusable_card(card, cli, checkpoint, tmp_path, monkeypatch, variable, details):
    card(**details)
    monkeypatch.setenv(variable, "0")
    said = cli("train", "--set", f"encoder.name={checkpoint()}", "--out", tmp_path / "run", status=2).err
    assert "pip install torch" in said
    assert "train.device=cpu" in said
    assert choose_hardware("cpu").device == CPU


def test_a_card_from_slurm_that_torch_cannot_see_is_refused(card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert choose_hardware().device.type != "cuda"  # a job that asked for no card
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(UserError, match="Slurm gave this job a card"):
        choose_hardware()
    assert choose_hardware("cpu").device == CPU


def test_threads_that_share_a_tagger_restore_torchs_switches(checkpoint):
    tagger = ner.load(checkpoint("bert", LABELS), device="cpu", precision="fp32")
    first_is_in, second_is_in, first_is_out = (threading.Event() for _ in range(3))
    cudnn_allowed = []

    def overlap(*_):
        """Makes the first thread to start the first to finish."""
        is_first = not first_is_in.is_set()
        (first_is_in if is_first else second_is_in).set()
        assert (second_is_in if is_first else first_is_out).wait(30)
        cudnn_allowed.append(torch.backends.cuda.cudnn_sdp_enabled())

    tagger.model.encoder.register_forward_hook(overlap)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(tagger.tag, WORDS)
        assert first_is_in.wait(30)
        second = pool.submit(tagger.tag, WORDS)
        first.add_done_callback(lambda _: first_is_out.set())
        assert first.result() == second.result()
    assert cudnn_allowed == [False, False]
    assert torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.mkldnn.enabled


def test_attention_avoids_cudnn_in_every_pass_and_the_setting_is_restored(config, tmp_path, monkeypatch):
    original = torch.nn.functional.scaled_dot_product_attention
    allowed = []

    def attention(*arguments, **options):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return original(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attention)
    ner.train(config(steps=2, activation_checkpointing=True), tmp_path)
    assert allowed and not any(allowed) and torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_training_pass_never_reads_from_the_device(checkpoint, family):
    """A tensor on the meta device has no values, so reading one is an error, as is mixing it with the CPU's."""
    tagger = started(checkpoint(family), LABELS, dropout=0.1)
    tagger.hardware = hardware.Hardware(torch.device("meta"), "fp32")
    batch = tagger.collate(tagger.examples(ner.read("sample:train")[:5]))
    loss, count = tagger.model.to("meta").train()(batch)
    loss.backward()
    assert int(count) > 0 and all(weight.grad.is_meta for weight in tagger.model.parameters())


def test_buckets():
    assert sorted({bucket(size) for size in range(1, 100)}) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128]
    assert all(size <= bucket(size) < 1.5 * size for size in range(1, 5000))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_few_shapes_of_mps_give_the_same_loss_and_gradients(checkpoint, monkeypatch, family):
    tagger = started(checkpoint(family), LABELS, dropout=0)
    examples = tagger.examples(ner.read("sample:train"))

    def loss_and_gradients():
        loss, _ = tagger.model(tagger.collate(examples[:7]))
        return loss, torch.autograd.grad(loss, list(tagger.model.parameters()))

    def count_shapes():
        shapes = set()
        first_layer = tagger.model.encoder.layers[0]
        hook = first_layer.register_forward_pre_hook(lambda _, inputs: shapes.add(inputs[0].shape))
        with torch.no_grad():
            for first in range(0, 140, 7):
                tagger.model(tagger.collate(examples[first : first + 7]))
        hook.remove()
        return len(shapes)

    expected = loss_and_gradients()
    assert count_shapes() > 9
    monkeypatch.setattr(model, "keeps_a_graph_per_shape", lambda device: True)
    torch.testing.assert_close(loss_and_gradients(), expected, atol=1e-4, rtol=1e-4)
    assert count_shapes() <= 3
    assert collate_tokens([[5] * 70] * 5, CPU).in_buckets().group_masks[0].shape == (6, 96)


@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=[] if name == "modernbert" else pytest.mark.slow) for name in FAMILIES]
)
def test_compiling_needs_one_graph_in_few_shapes_and_changes_nothing(config, tmp_path, monkeypatch, family):
    graphs, shapes = [], set()

    def backend(graph, example_inputs, options):
        def run(*inputs):
            shapes.add(tuple(each.shape for each in inputs if isinstance(each, torch.Tensor)))
            return graph(*inputs)

        # A CUDA graph cannot hold a read from the device, and a CPU has none to record.
        assert not {"item", "tolist", "nonzero", "cpu"} & {node.target for node in graph.graph.nodes}
        assert options == {"triton.cudagraphs": False}
        graphs.append(graph)
        return run

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    torch._dynamo.reset()
    # 25 sentences in batches of 8 end each epoch with a batch of one.
    for compiled in (False, True):
        ner.train(config(family, compile=compiled), tmp_path / str(compiled))
    assert len(graphs) == 1
    assert len(shapes) <= 4
    assert losses(tmp_path / "True") == pytest.approx(losses(tmp_path / "False"), rel=1e-3)


@pytest.mark.parametrize("accumulation", [1, 2])
def test_cuda_graphs_are_not_used_where_gradients_accumulate(checkpoint, monkeypatch, accumulation):
    encoder = started(checkpoint(), LABELS).model.encoder
    monkeypatch.setattr(torch.nn.Parameter, "is_cuda", True, raising=False)
    monkeypatch.setattr(torch, "compile", lambda function, **settings: settings)
    with encoder.training_options(TrainConfig(compile=True, accumulation=accumulation)):
        assert encoder.compiled_layers["options"] == {"triton.cudagraphs": accumulation == 1}


def overflow_in(monkeypatch, passes):
    """Makes the gradients of these training passes, counted from 1, infinite. The losses stay finite."""
    original = TaggingModel.forward
    seen = []

    def forward(self, batch):
        loss, count = original(self, batch)
        seen.append(batch)
        if len(seen) in passes:
            loss.register_hook(lambda gradient: gradient * math.inf)
        return loss, count

    monkeypatch.setattr(TaggingModel, "forward", forward)


def saved_scaler(run):
    with safe_open(run / "last/state.safetensors", "pt") as file:
        return json.loads(file.metadata()["ner"])["scaler"]


def overflows(run):
    return [line["overflows"] for line in json_lines((run / "metrics.jsonl").read_text()) if "train_loss" in line]


@pytest.mark.parametrize("family", FAMILIES)
def test_fp16_stays_near_fp32(config, tmp_path, family):
    for precision in ("fp32", "fp16"):
        ner.train(config(family, precision=precision, steps=4), tmp_path / precision)
    exact = losses(tmp_path / "fp32")
    assert losses(tmp_path / "fp16") != exact and losses(tmp_path / "fp16") == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("family", TOKENIZER_OF)
def test_prediction_in_fp16_stays_near_fp32(checkpoint, family):
    documents = ner.read("sample:test")[:8]
    half, full = (ner.load(checkpoint(family, LABELS), device="cpu", precision=name) for name in ("fp16", "fp32"))
    for found, expected in zip(half.sentence_scores(documents), full.sentence_scores(documents), strict=True):
        assert (found != expected).any() and found == pytest.approx(expected, abs=0.02)


def test_a_query_that_sees_only_padding_stays_finite_in_fp16():
    batch = collate_tokens([[5] * 20, [5] * 2], CPU)
    (mask,) = attention_masks(batch, radius=2)
    assert (mask[1, 0, -1] < 0).all() and (mask.half() - 1000).softmax(-1).isfinite().all()


def test_an_overflow_skips_the_update_and_is_counted(config, tmp_path, monkeypatch, capsys):
    settings = config(precision="fp16", schedule="constant", warmup=0, steps=2)
    ner.train(settings, tmp_path / "two")
    overflow_in(monkeypatch, {3})
    settings["train"]["steps"] = 3
    ner.train(settings, tmp_path / "three")
    two, three = (load_file(tmp_path / name / "last/state.safetensors") for name in ("two", "three"))
    torch.testing.assert_close(three, two, atol=0, rtol=0)  # the weights, and AdamW's moments and step counts
    assert overflows(tmp_path / "three") == [0, 0, 1] and "overflowed in 1 of 3 steps" in capsys.readouterr().err
    assert saved_scaler(tmp_path / "three")["scale"] == loop.INITIAL_LOSS_SCALE / 2


def test_the_loss_scale_survives_a_resume(config, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "INITIAL_LOSS_SCALE", 2.0**15)  # so high that the first steps really overflow
    settings = config(precision="fp16", steps=10)
    ner.train(settings, tmp_path / "whole")
    at_step(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        ner.train(settings, tmp_path / "broken")
    ner.train(settings, tmp_path / "broken", resume=True)
    whole, broken = (tmp_path / "whole", tmp_path / "broken")
    assert overflows(broken) == overflows(whole) and 0 < overflows(whole)[-1] < 10
    assert saved_scaler(broken) == saved_scaler(whole) and losses(broken) == losses(whole)


@pytest.mark.parametrize("first, second", [("fp32", "fp16"), ("fp16", "fp32")])
def test_an_auto_run_resumes_in_another_precision(config, tmp_path, monkeypatch, first, second):
    monkeypatch.setattr(hardware, "_fastest_precision", lambda device: first)
    at_step(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        ner.train(config(precision="auto", steps=4), tmp_path)
    monkeypatch.setattr(hardware, "_fastest_precision", lambda device: second)
    assert ner.train(config(precision="auto", steps=4), tmp_path, resume=True)["steps"] == 4
    assert len(losses(tmp_path)) == 4 and bool(saved_scaler(tmp_path)) == (second == "fp16")


def test_a_run_that_only_overflows_never_finishes(config, tmp_path, monkeypatch):
    overflow_in(monkeypatch, range(100))
    for _ in range(2):
        with pytest.raises(UserError, match="every step, so nothing was learnt"):
            ner.train(config(precision="fp16", steps=3), tmp_path, resume=True)
    assert not (tmp_path / "results.json").exists()


def test_lasting_overflows_stop_the_run(config, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MOST_OVERFLOWS_IN_A_ROW", 3)
    overflow_in(monkeypatch, {1, 2, 4, 5, 6})
    with pytest.raises(UserError, match="3 steps in a row, up to step 6"):
        ner.train(config(precision="fp16"), tmp_path)


# Rank 1 alone overflows in its second step, and runs out of memory in its fourth.
TWO_RANKS = """
import itertools, math, os, sys, torch
from ner.cli import main
from ner.tagging.model import TaggingModel

rank, original, steps = os.environ["RANK"], TaggingModel.forward, itertools.count(1)

def forward(model, batch):
    step = next(steps)
    with open(f"weights-{rank}", "a") as file:
        print(sum(weight.double().sum().item() for weight in model.parameters()), file=file)
    if (rank, step) == ("1", 4):
        raise torch.OutOfMemoryError("CUDA out of memory.")
    loss, count = original(model, batch)
    if (rank, step) == ("1", 2):
        loss.register_hook(lambda gradient: gradient * math.inf)
    return loss, count

TaggingModel.forward = forward
sys.exit(main(["train", "--config", "config.yaml", "--out", "run"]))
"""


def test_one_rank_s_overflow_skips_the_step_on_both_and_its_error_is_heard(config, write, tmp_path, monkeypatch):
    write(yaml.safe_dump(config(precision="fp16")), "config.yaml")
    monkeypatch.setenv("PYTHONPATH", ner.__path__[0] + "/..")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", "2", "--rdzv-backend", "c10d"]
    launch += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1", write(TWO_RANKS, "script.py")]
    done = subprocess.run(launch, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode and "rank 1: error: the device ran out of memory" in done.stderr, done.stderr
    first, second = ((tmp_path / f"weights-{rank}").read_text().split() for rank in range(2))
    assert first == second and first[0] != first[1] == first[2] != first[3]
    assert overflows(tmp_path / "run") == [0, 1, 1]


def fail_with(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory (MPS allocated")]
)
def test_running_out_of_memory_in_python(checkpoint, config, tmp_path, monkeypatch, error):
    monkeypatch.setattr(Encoder, "forward", fail_with(error))
    with pytest.raises(UserError, match="train.accumulation.*train.activation_checkpointing"):
        ner.train(config(), tmp_path)
    with pytest.raises(torch.OutOfMemoryError, match="ran out of memory"):
        ner.load(checkpoint("bert", LABELS)).tag(WORDS)


def test_running_out_of_memory_on_the_command_line(checkpoint, cli, write, monkeypatch):
    command = ["predict", "--ckpt", checkpoint("bert", LABELS), write("Ada")]
    monkeypatch.setattr(TaggingModel, "to", lambda *arguments: torch.empty(2**60, dtype=torch.uint8))
    (said,) = cli(*command, status=2).err.splitlines()
    assert "ran out of memory" in said
    monkeypatch.setattr(TaggingModel, "to", fail_with(RuntimeError("another fault")))
    with pytest.raises(RuntimeError, match="another fault"):
        cli(*command)


@pytest.mark.cuda
@pytest.mark.parametrize("family", FAMILIES)
def test_fp16_on_cuda_follows_the_cpu(config, tmp_path, family):
    ner.train(config(family), tmp_path / "cpu")
    ner.train(config(family, device="cuda", precision="fp16", activation_checkpointing=True), tmp_path / "cuda")
    assert losses(tmp_path / "cuda") == pytest.approx(losses(tmp_path / "cpu"), rel=0.05)


@pytest.mark.cuda
def test_a_full_card_is_explained(config, tmp_path, monkeypatch):
    monkeypatch.setattr(Encoder, "forward", lambda *arguments: torch.empty(2**40, device="cuda"))
    with pytest.raises(UserError, match="train.accumulation"):
        ner.train(config(device="cuda"), tmp_path)
