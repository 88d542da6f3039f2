"""The ordering task: its recipe, on cached cell vectors or end to end, and its record."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from ner.config.loading import refuse_keys, require_dev
from ner.config.sections import Config
from ner.messages import UserError, counted, note, warn
from ner.ordering.cache import cached_vectors
from ner.ordering.cells import Cells, tokenize_notebook
from ner.ordering.checkpoint import DECODERS_FILE, MARKDOWN_FOLDER, load_orderer, save_orderer, start_orderer
from ner.ordering.ensemble import Ensemble, load_ensemble, report_orders
from ner.ordering.examples import OrderingModel, make_example, with_repeats
from ner.ordering.folders import Collection
from ner.ordering.kaggle import as_csv, listed_places, read_table
from ner.ordering.kendall import compare_orders, format_taus
from ner.ordering.notebook import Notebook
from ner.ordering.orderer import Orderer
from ner.ordering.splits import NotebookSplits, find_test_sets, load_notebook_splits
from ner.report.terminal import format_comparison
from ner.runs.comparison import CompareRequest, System
from ner.runs.folder import Report, Results
from ner.runs.run import CHECKPOINT_FILES, Run
from ner.runs.sweep import Headlines
from ner.runs.task import EvaluateRequest, LoadOptions, Recipe, Task
from ner.training.loop import Validation


def check_config(config: Config) -> Config:
    settings = config.ordering
    refuse_keys(config, ("train.score_train", "data.train_fraction"), "task: ordering")
    refuse_keys(config, ("data.folds",), "task: ordering, which has ordering.folds")
    unused = ("train.layer_decay",) if settings.cached else ("ordering.cache",)
    refuse_keys(config, unused, f"ordering.cached: {str(settings.cached).lower()}")
    require_dev(config, "task: ordering")
    if settings.fold >= (settings.folds or 1) or (settings.folds and config.data.dev):
        raise UserError("ordering.fold counts from 0 to below ordering.folds, and takes the place of data.dev")
    return config


def train(run: Run, splits: NotebookSplits) -> Results:
    settings = run.config.ordering
    orderer = start_orderer(run)
    own_files = (DECODERS_FILE, *(f"{MARKDOWN_FOLDER}/{name}" for name in CHECKPOINT_FILES))
    run.claim(*(f"{folder}/{name}" for folder in ("best", "last") for name in own_files))
    run.claim("last/vectors/[0-9a-f]*.safetensors")
    run.begin(run.config)  # from here on cell vectors are kept, so even encoding them resumes

    # Train and dev are encoded together, so that every fold of the same notebooks finds the same files in the cache.
    cached = _through_cache(run, orderer, [*splits.train, *splits.dev])
    inputs: Sequence[Cells[Any]] = cached or [
        tokenize_notebook(notebook, orderer.encoders) for notebook in splits.train
    ]
    examples = list(map(make_example, splits.train, inputs))
    num_cut = sum(example.cells.num_cut for example in examples)
    note(f"{counted(num_cut, 'training cell was', 'training cells were')} cut to the token limit")
    epoch = [examples[index] for index in with_repeats(splits.train, settings.size_power)]
    progress = run.fit(
        OrderingModel(orderer, settings),
        run.batches(epoch, collate=list),
        orderer.encoders[0].encoder.config.hidden_size,
        validate=partial(_validate, run, orderer, splits.dev, cached and cached[len(splits.train) :]),
        save=partial(save_orderer, orderer, encoders_are_frozen=settings.cached),
    )

    best = load_orderer(run.best_checkpoint(), LoadOptions.on(run.hardware))
    reports = {}
    for test in splits.test:
        note(f"scoring {test.name} with the checkpoint of step {progress.best_step}")
        orders = Ensemble([best]).order(test.notebooks, run.world, _through_cache(run, best, test.notebooks))
        run.write_predictions(f"{test.name}.csv", as_csv(test.notebooks, [order.expected for order in orders]))
        reports[test.name] = {"name": test.name, **report_orders(test.notebooks, orders)}
    return run.finish(progress, {"test": reports, "cut_training_cells": num_cut})


def _through_cache(run: Run, orderer: Orderer, notebooks: list[Notebook]) -> list[Cells[Tensor]] | None:
    """Returns the notebooks' vectors through the cache, or None if the encoders are being trained."""
    if not run.config.ordering.cached:
        return None
    folder = Path(run.config.ordering.cache or run.folder.last / "vectors").expanduser()
    return orderer.encode(notebooks, partial(cached_vectors, folder, orderer, run.world))


def _validate(run: Run, orderer: Orderer, dev: list[Notebook], cached: list[Cells[Tensor]] | None) -> Validation:
    report = report_orders(dev, Ensemble([orderer]).order(dev, run.world, cached))
    return Validation(_tau(report), {"dev_tau": _tau(report), "dev_tau_argmax": _tau(report["argmax"])}, report)


def _tau(report: Report | None) -> float:
    return (report and report["kendall_tau"]) or 0.0


def evaluate(request: EvaluateRequest) -> tuple[list[Report], str]:
    if request.page or request.target_precision or request.load_options.decoding == "viterbi":
        raise UserError(
            "a checkpoint that orders notebooks has no --report or --target-precision, "
            "and is scored with both of its decodings"
        )
    tests = find_test_sets(request.run, request.data, request.source_options)
    ensemble = load_ensemble(request.files, request.ensemble, request.weights, request.load_options.hardware)
    reports: list[Report] = []
    for test in tests:
        orders = ensemble.order(test.notebooks, request.world)
        reports.append({"name": test.name, **report_orders(test.notebooks, orders)})
    return reports, "\n".join(map(format_taus, reports))


def summarise(results: Results) -> str:
    tables = map(format_taus, results["test"].values())
    return "\n".join([*tables, f"best dev tau {_tau(results['dev']):.4f}, at step {results['best_step']}"])


def headlines(results: Results) -> Headlines:
    return Headlines(_tau(results["dev"]), {name: _tau(report) for name, report in results["test"].items()})


def holds_orders(path: Path) -> bool:
    """Tells whether a file starts with the header of Kaggle's table of orders, in UTF-8 or UTF-16."""
    with path.open("rb") as file:
        header = file.readline(100).replace(b"\0", b"")
    return bool(re.fullmatch(rb"\W*id\W+cell_order\W*", header, re.IGNORECASE))


def compare(request: CompareRequest) -> tuple[list[Report], str]:
    """Compares taus. A CSV file does not hold the true order, so that comes from --gold or the runs' own test sets."""
    for system in request.systems:
        if not all(map(holds_orders, system.files.values())):
            raise UserError(f"{system.path} holds no orders of notebook cells, so it cannot be compared with those")
    runs = [system.run for system in request.systems if system.run]
    if request.gold:
        if len(request.test_sets) > 1:
            raise UserError(f"say which test set --gold is for, with --test: {', '.join(request.test_sets)}")
        tests = {request.test_sets[0]: find_test_sets(None, [request.gold], request.options)[0]}
    elif not runs:
        raise UserError("name the folder of notebooks in their true order, with --gold")
    elif len({run.record()["data"]["test"] for run in runs}) > 1:
        raise UserError("the runs' test sets differ; compare one that they share, with --test and --gold")
    else:
        own = find_test_sets(runs[0], [], request.options)
        tests = {test.name: test for test in own if test.name in request.test_sets}

    comparisons: list[Report] = []
    for name, test in tests.items():
        a = [_read_orders(system, name, test) for system in request.a]
        b = [_read_orders(system, name, test) for system in request.b]
        comparisons.append({"name": test.name, "of": "orders"} | compare_orders(test.notebooks, a, b))
    return comparisons, "\n".join(format_comparison(result, "tau", "{:.4f}".format) for result in comparisons)


def _read_orders(system: System, test_set: str, gold: Collection) -> list[list[int]]:
    path = system.file_for(test_set)
    orders = read_table(path, "cell_order")
    if (extra := len(orders) - len(gold.notebooks)) > 0:
        warn(f"{path} lists {counted(extra, 'more notebook')} than the gold has; only the gold's are compared")
    return [listed_places(notebook, orders, notebook.name, f"row of {path}") for notebook in gold.notebooks]


TASK = Task(
    sections=("ordering",),
    command="order",
    recipes=(Recipe(check_config=check_config, load_data=load_notebook_splits, train=train, summarise=summarise),),
    load=load_orderer,
    evaluate=evaluate,
    headlines=headlines,
    compare=compare,
    owns_predictions=holds_orders,
)
