"""The table of tasks, and what the commands and the Python API do with them.

A task is imported only when it is needed, so that an export runs without torch.
"""

import importlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ner.config.loading import ConfigSource, changed_sections, load_config, refuse_keys
from ner.config.paths import sources_of
from ner.config.sections import Config
from ner.data.formats import check_format_option
from ner.data.source import Source
from ner.encoder.files import CheckpointFiles
from ner.messages import UserError, is_rank_zero, note, suggest
from ner.runs.comparison import CompareRequest
from ner.runs.folder import Report, Results, RunFolder, checkpoint_of, run_of
from ner.runs.outputs import check_spares_runs
from ner.runs.sweep import Cell, Headlines
from ner.runs.task import EvaluateRequest, LoadOptions, Recipe, Task
from ner.storage import check_not_an_input
from ner.tagging.evaluate import evaluate_tagger
from ner.tagging.predictor import Predictor
from ner.training.distributed import World, joined_world

# Each module has a `TASK`.
TASKS = {
    "tagging": "ner.tagging.task",
    "relations": "ner.relations.task",
    "linking": "ner.linking.task",
    "ordering": "ner.ordering.task",
}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"task cannot be {name!r}; {suggest(name, TASKS)}")
    return importlib.import_module(TASKS[name]).TASK


def recipe_for(config: Config) -> Recipe:
    """Returns the first of its task's recipes that applies to a config, or else the first such in ner/methods."""
    for recipe in get_task(config.task).recipes:
        if recipe.applies(config):
            return recipe
    from ner.methods import RECIPES

    return next(recipe for recipe in RECIPES.values() if recipe.applies(config))


def read_config(base: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Config:
    """Loads a config, with its task's own checks and defaults."""
    return load_config(base, overrides, _check_for_task)


def _check_for_task(config: Config) -> Config:
    for section in sorted(changed_sections(config) - set(get_task(config.task).sections)):
        owners = " or ".join(name for name in TASKS if section in get_task(name).sections)
        raise UserError(f"{section} is for task: {owners}, and this task is {config.task}")
    for source in sources_of(config):
        check_format_option(source)
    is_plain_tagging = config.task == "tagging" and changed_sections(config) <= {"tagging", "augment"}
    if not is_plain_tagging:
        refuse_keys(config, ["data.trial"], "anything but plain tagging")
    may_be_noisy = config.data.train if is_plain_tagging else ()
    if misplaced := [source.path for source in sources_of(config) if source.noisy and source not in may_be_noisy]:
        raise UserError(f"{misplaced[0]}: noisy is only for data.train, with no teacher, stage or other task")
    return recipe_for(config).check_config(config)


def train(config: Config, out: Path, resume: bool = False, overwrite: bool = False) -> Results:
    from ner.runs.run import execute

    task = get_task(config.task)
    recipe = recipe_for(config)
    results = execute(config, out, recipe.load_data, recipe.train, resume, overwrite)
    folder = RunFolder(out)
    if task.model_card and is_rank_zero() and (folder.best / "config.json").exists() and not folder.card.exists():
        folder.write_card(task.model_card(results, CheckpointFiles(str(folder.best))))
    return results


def train_cells(cells: Sequence[Cell]) -> None:
    """Trains the cells of a sweep in turn, going on wherever an earlier attempt stopped."""
    with joined_world(LoadOptions(cells[0].config.train.device).hardware.device.type):
        for number, cell in enumerate(cells, 1):
            note(f"cell {number} of {len(cells)}: {cell.folder.path}")
            train(cell.config, cell.folder.path, resume=True)
            cell.folder.state.unlink(missing_ok=True)


def headlines(results: Results) -> Headlines:
    return get_task(results["config"]["task"]).headlines(results)


def open_checkpoint(name: str) -> CheckpointFiles:
    """Opens a run folder, a checkpoint folder or a Hub name."""
    files = CheckpointFiles(checkpoint_of(name))
    if files.task not in TASKS:
        raise UserError(f"{name} is a checkpoint of the task {files.task!r}, which this release lacks; upgrade ner-lab")
    return files


def world_for(files: CheckpointFiles, options: LoadOptions) -> AbstractContextManager[World]:
    """Joins the other processes that torchrun has started to run this checkpoint, if there are any."""
    return joined_world("cpu" if files.is_export else options.hardware.device.type)


def load(name: str, options: LoadOptions, for_command: str | None = None, outs: Sequence[Path] = ()) -> Any:
    """Loads a checkpoint as its task's predictor. A command names itself, and the files that it is going to write."""
    files = open_checkpoint(name)
    for out in outs:
        check_not_an_input(out, files.folder.iterdir() if files.folder else [])
        check_spares_runs(out, run_of(name))
    command = "predict" if files.is_export else get_task(files.task).command
    if for_command not in (None, command):
        raise UserError(f"{name} is a checkpoint of task: {files.task}; use `ner {command}`")
    model = _load_export(files, options) if files.is_export else get_task(files.task).load(files, options)
    model.loaded_from = files
    if (options.terms or options.linker) and not isinstance(model, Predictor):
        raise UserError(f"terms and a linker are for a tagger, and {name} is a checkpoint of task: {files.task}")
    if options.terms:
        from ner.serving.rules import add_terms

        add_terms(model, options.terms)
    if options.linker or options.link_types:
        from ner.linking.annotator import add_linker

        add_linker(model, options, outs)
    return model


def _load_export(files: CheckpointFiles, options: LoadOptions) -> Predictor:
    from ner.serving.runtime import ExportedTagger

    return ExportedTagger(files, options)


def evaluate(request: EvaluateRequest) -> tuple[list[Report], str]:
    """Scores a checkpoint, and returns a report for each data set with the same as text for a terminal."""
    if request.load_options.linker or request.load_options.link_types or (request.loaded and request.loaded.linker):
        from ner.linking.scores import evaluate_with_linker

        return evaluate_with_linker(request, request.loaded or load(request.name, request.load_options))
    if request.files.is_export:
        return evaluate_tagger(request, request.loaded or _load_export(request.files, request.load_options))
    run = request.run
    if run and run.results.exists() and (overview := recipe_for(run.config()).overview):
        request = replace(request, overview=overview(run.read_results()))
    return get_task(request.files.task).evaluate(request)


def evaluate_on(ckpt: Any, source: Source) -> Report:
    """Scores a checkpoint, or a tagger that `load` has returned, on one source and in this process alone."""
    if not isinstance(ckpt, str | Predictor):
        raise UserError(f"expected a checkpoint's name or a tagger from ner.load, not {ckpt!r:.60}")
    files = open_checkpoint(ckpt) if isinstance(ckpt, str) else ckpt.loaded_from
    request = EvaluateRequest(
        name=files.name,
        files=files,
        run=run_of(files.name),
        load_options=LoadOptions(),
        world=World(),
        data=[source.path],
        source_options=source,
        loaded=None if isinstance(ckpt, str) else ckpt,
    )
    return evaluate(request)[0][0]


def compare(request: CompareRequest) -> tuple[list[Report], str]:
    files = [path for system in request.systems for path in system.files.values()]
    owners = [task for task in map(get_task, TASKS) if any(map(task.owns_predictions, files))]
    # Entities may come in any format that the readers know, so they are what is left.
    return (owners[0] if owners else get_task("tagging")).compare(request)
