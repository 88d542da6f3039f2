"""The Slurm script under stand-ins for Slurm's commands, the notebook, and `make gpu-check` on a CPU."""

import os
import re
import signal
import subprocess
import sys
import time
from multiprocessing import Pipe

import matplotlib
import nbformat
import pytest
import yaml
from helpers import ROOT, TINY_TRAINING, losses

from benchmarks import gpu_check, recipe, tagging, training
from benchmarks.measure import Job
from benchmarks.turns import Result, Stopwatch
from benchmarks.workload import RANDOM_MODELS, write_random_tagger

# srun runs its command here, scancel signals that command and not the script, and scontrol notes a requeue.
SLURM_COMMANDS = {
    "srun": 'echo "$1" > "$JOB/srun"; shift; echo $$ > "$JOB/step"; exec "$@"',
    "scancel": 'kill -"${1#--signal=}" "$(cat "$JOB/step")"',
    "scontrol": 'if [ "$1" = show ]; then echo 127.0.0.1; else echo "$@" >> "$JOB/events"; fi',
}
SLURM_VARIABLES = {
    "JOB_ID": "7",
    "JOB_NODELIST": "n1",
    "JOB_NUM_NODES": "1",
    "GPUS_ON_NODE": "2",
    "CPUS_PER_TASK": "16",
}


@pytest.fixture
def sbatch(write, tmp_path):
    """`sbatch(torchrun, *arguments)` starts the script, with the shell code `torchrun` in that command's place."""

    def start(torchrun, *arguments):
        for name, code in (SLURM_COMMANDS | {"torchrun": torchrun}).items():
            write(f"#!/bin/bash\n{code}\n", f"bin/{name}").chmod(0o755)
        environment = os.environ | {f"SLURM_{name}": value for name, value in SLURM_VARIABLES.items()}
        environment |= {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "JOB": str(tmp_path), "PORT": "0"}
        return subprocess.Popen([ROOT / "examples/slurm.sh", *arguments], cwd=ROOT, env=environment)

    return start


def warn_of_time_limit(job, once_exists):
    while not once_exists.exists() and job.poll() is None:
        time.sleep(0.01)
    job.send_signal(signal.SIGUSR1)


def test_near_the_time_limit_the_job_waits_for_the_save_and_is_requeued(sbatch, tmp_path):
    job = sbatch("""
        trap 'sleep 0.2; echo saved >> "$JOB/events"; exit 1' TERM
        touch "$JOB/training"
        for _ in {1..600}; do sleep 0.05; done
    """)
    warn_of_time_limit(job, tmp_path / "training")
    assert job.wait(60) == 0 and (tmp_path / "events").read_text() == "saved\nrequeue 7\n"
    assert (tmp_path / "srun").read_text() == "--cpus-per-task=16\n"


@pytest.mark.parametrize("status", [0, 1])
def test_a_job_that_finishes_or_fails_is_not_requeued(sbatch, tmp_path, status):
    assert sbatch(f"exit {status}").wait(60) == status and not (tmp_path / "events").exists()


@pytest.mark.slow
def test_a_requeued_job_of_two_workers_loses_no_step(sbatch, checkpoint, write, tmp_path, capfd):
    config = {"encoder": {"name": str(checkpoint())}, "train": TINY_TRAINING | {"steps": 150, "eval_every": 150}}
    run = tmp_path / "run"
    arguments = ["--config", write(yaml.safe_dump(config), "config.yaml"), "--out", run, "--set", "train.device=cpu"]
    torchrun = f'exec {sys.executable} -m torch.distributed.run --local-addr 127.0.0.1 "$@"'
    job = sbatch(torchrun, *arguments)
    warn_of_time_limit(job, run / "metrics.jsonl")
    assert job.wait(300) == 0 and (tmp_path / "events").read_text() == "requeue 7\n"
    stopped_at = re.search(r"stopped at step (\d+) and saved", capfd.readouterr().err)[1]
    assert sbatch(torchrun, *arguments).wait(300) == 0
    assert f"resumed at step {stopped_at}\n" in capfd.readouterr().err and len(losses(run)) == 150


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("is_tiny", [True, pytest.param(False, marks=[pytest.mark.slow, pytest.mark.hub])])
def test_the_notebook_ends_with_entities_and_a_plot(trained, hub, tmp_path, monkeypatch, is_tiny):
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", as_version=4)
    nbformat.validate(notebook)
    install, *cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    assert install.source == '%pip install --quiet "..[plot]"'
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in cells:
        exec(cell.source, names)
        if "parameters" in cell.metadata.get("tags", ()):
            names["config"]["encoder"]["name"] = str(trained) if is_tiny else hub(names["config"]["encoder"]["name"])
            names["config"]["train"]["epochs"] = 2 if is_tiny else names["config"]["train"]["epochs"]
    assert names["record"]["entities"]
    assert [len(panel.lines[0].get_xdata()) >= 2 for panel in names["figure"].axes] == [True, True]


@pytest.mark.parametrize("suite", [training, tagging])
def test_every_contender_runs_at_toy_size(suite, tmp_path):
    write_random_tagger(RANDOM_MODELS["random:toy"], tmp_path)
    for contender in suite.CONTENDERS.values():
        referee, own_end = Pipe()
        for _ in range(2):  # a turn for each step
            referee.send(None)
        watch = Stopwatch(own_end)
        contender(Job(str(tmp_path), "synthetic", 16, 8, "cpu", "fp16"), watch)
        assert watch.seconds > 0


def test_a_recipe_is_timed_against_three_epochs_of_the_trainer(checkpoint, write, monkeypatch, capsys):
    def run_round(contenders, job):
        for contender in contenders.values():
            referee, own_end = Pipe()
            for _ in range(2):
                referee.send(None)
            watch = Stopwatch(own_end)
            contender(job, watch)
            assert watch.seconds > 0
        return {"ner-lab": Result(6.0, 1.0), "Trainer": Result(40.0, 1.0)}

    data = write("Ada B-PER\nsang O\n\n" * 40)
    config = {"encoder": {"name": str(checkpoint())}, "data": {"train": str(data), "dev_fraction": 0}}
    config = write(yaml.safe_dump(config | {"train": {"epochs": 1, "batch_size": 4}}), "recipe.yaml")
    monkeypatch.setattr(recipe, "run_round", run_round)
    monkeypatch.setattr(sys, "argv", ["recipe", str(config), "--steps", "2", "--usual-model", str(checkpoint())])
    recipe.main()
    table = capsys.readouterr().out
    assert "| ner-lab | 3.00 | 10 | 0.5 | 1.00x |" in table
    assert "| Trainer | 20.00 | 9 | 3.0 | 6.00x |" in table


def test_the_table_keeps_what_was_measured_when_a_round_fails_or_time_runs_out(monkeypatch, capsys):
    def run_round(contenders, job, deadline):
        if job.precision == "fp16":
            raise TimeoutError if job.compile else EOFError
        return {name: Result(0.5 if job.compile else number, 1.0) for number, name in enumerate(contenders, 1)}

    monkeypatch.setattr(gpu_check, "run_round", run_round)
    rounds = gpu_check.plan_rounds(Job("", "synthetic", 100, 16, "cpu", "auto"), ["bf16", "fp16"])
    gpu_check.print_table(gpu_check.measure(rounds, time.monotonic() + 60), 100)
    table = capsys.readouterr().out
    assert "| training | bf16 | Trainer | 50 | 1.00 | 2.00x | 4.00x | 3x |" in table
    assert "| tagging | fp16 | pipeline | failed |" in table and "| ner-lab, compiled | out of time |" in table
    assert {line.count("|") for line in table.splitlines()} == {9}


@pytest.mark.slow
def test_the_cpu_twin_of_gpu_check_measures_every_row():
    toy = re.search(r"benchmarks\.gpu_check (--device cpu .*)", (ROOT / "Makefile").read_text())[1].split()
    command = [sys.executable, "-m", "benchmarks.gpu_check", *toy]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (
        len(re.findall(r"^\| (training|tagging) \| (bf16|fp16) \| [^|]+ \| [\d,]+ \|", done.stdout, re.MULTILINE)) == 14
    )
