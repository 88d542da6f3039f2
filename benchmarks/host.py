"""Measures the host's share of a training step on a GPU, with no GPU.

The network has 12 layers of width 4, so it does next to no arithmetic, and it takes the code path of an accelerator.
What is left is the time in Python and in torch's dispatcher, which a card has to wait for. On a card, attention with
dropout is one kernel, so it has no dropout here, where it would be several.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import training
from benchmarks.measure import Job
from benchmarks.turns import Contender, Stopwatch, run_round
from benchmarks.workload import TYPES, model_folder, sample_sentences
from ner import cpu
from ner.config.sections import EncoderConfig, OrderingConfig, TaggingConfig
from ner.encoder.files import CheckpointFiles
from ner.methods.continual.ewc import Penalty
from ner.ordering.cells import Cells
from ner.ordering.clues import Clues, clues_of
from ner.ordering.examples import NotebookExample, OrderingModel
from ner.ordering.hints import Hints, hints_of
from ner.ordering.model import Decoders
from ner.ordering.notebook import Cell, Notebook
from ner.ordering.orderer import Orderer
from ner.tagging.checkpoint import start_tagger
from ner.tagging.decoding.scheme import labels_for
from ner.tagging.predictor import WordRules
from ner.text.document import Document

STEPS = 200
SENTENCES = 16
NOTEBOOK_SIZES = [(cells, 2 * cells) for cells in range(4, 36, 4)]  # of markdown and of code


def as_on_a_card() -> None:
    cpu.uses_tricks = lambda device: False
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]  # its set-up takes longer than any launch
    torch.set_num_threads(1)


def timed(contender: Contender, job: Job, watch: Stopwatch, compile: bool = False) -> None:
    as_on_a_card()
    contender(replace(job, compile=compile), watch)


class Counter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        return operation(*args, **(kwargs or {}))


def operations_of(work: Callable[[], object]) -> int:
    with Counter() as counter:
        work()
    return counter.count


def count_operations(job: Job) -> dict[str, int]:
    """Counts the operations of a forward and a backward pass, views included."""
    documents = [Document([sentence]) for sentence in sample_sentences(job.data, "train", SENTENCES)]
    counts = {}
    for head in ("softmax", "crf"):
        settings = (EncoderConfig(), TaggingConfig(head=head), labels_for(TYPES), WordRules(), job.hardware())
        tagger = start_tagger(CheckpointFiles(job.model), *settings)
        batch = tagger.collate(tagger.examples(documents))
        counts[f"a tagger with the {head} head"] = operations_of(partial(backward, tagger.model.train(), batch))
    fisher = {name: torch.ones_like(weight) for name, weight in tagger.model.named_parameters()}
    counts["EWC's penalty"] = operations_of(partial(Penalty(tagger.model, fisher, 1.0), 1.0))

    notebooks = []
    for markdown, code in NOTEBOOK_SIZES:
        places = torch.arange(markdown).numpy()
        notebooks.append(NotebookExample(random_cells(markdown, code), places, places, 0))
    orderer = Orderer([], Decoders(4, 4, layers=2, dropout_p=0.1, matcher=True, reviser=True), job.hardware())
    model = OrderingModel(orderer, OrderingConfig())
    return counts | {f"ordering {len(notebooks)} notebooks": operations_of(partial(backward, model, notebooks))}


def random_cells(markdown: int, code: int) -> Cells[torch.Tensor]:
    """Returns random vectors and features for a notebook with these numbers of cells."""
    notebook = Notebook("", [Cell("", index < markdown, "text", True, "") for index in range(markdown + code)])
    clues = Clues(*map(torch.rand_like, clues_of(notebook)))
    hints = Hints(*map(torch.rand_like, hints_of(notebook)))
    return Cells(torch.rand(code, 4), torch.rand(markdown, 4), clues, hints, 0)


def backward(model: torch.nn.Module, batch: Any) -> None:
    model(batch)[0].backward()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.host", description=__doc__.splitlines()[0])
    parser.add_argument("--batch-size", type=int, default=2, help="more sentences add arithmetic, and no operations")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="add train.compile, which needs a C++ compiler")
    options = parser.parse_args()
    contenders = {"ner-lab": partial(timed, training.ours), "Trainer": partial(timed, training.trainer)}
    if options.compile:
        contenders["ner-lab, compiled"] = partial(timed, training.ours, compile=True)

    as_on_a_card()
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(model_folder("random:thin", Path(scratch)), "config.json")
        config.write_text(json.dumps(json.loads(config.read_text()) | {"attention_probs_dropout_prob": 0}))
        job = Job(scratch, "synthetic", STEPS * options.batch_size, options.batch_size, "cpu", "fp32")
        counts = count_operations(job)
        rounds = [run_round(dict(contenders), job) for _ in range(options.rounds)]
    for work, count in counts.items():
        print(f"{work}: {count:,} operations")
    if rounds:
        print("\n| | ms a step | share of the Trainer's (range) |\n|---|---|---|")
    for name in contenders if rounds else ():
        shares = [results[name].seconds / results["Trainer"].seconds for results in rounds]
        milliseconds = 1000 * median(results[name].seconds for results in rounds) / STEPS
        print(f"| {name} | {milliseconds:.1f} | {median(shares):.2f} ({min(shares):.2f} to {max(shares):.2f}) |")


if __name__ == "__main__":
    main()
