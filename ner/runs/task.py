"""The records that a task and its recipes fill in, and what the commands ask of them. ner/tasks.py has the table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ner.config.sections import Config
    from ner.data.source import Source
    from ner.encoder.files import CheckpointFiles
    from ner.hardware import Hardware
    from ner.report.terminal import Table
    from ner.runs.comparison import CompareRequest
    from ner.runs.folder import Report, Results, RunFolder
    from ner.runs.run import Run
    from ner.runs.sweep import Headlines
    from ner.training.distributed import World


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One way to train a task's model."""

    # Tells whether a config asks for this recipe.
    applies: Callable[[Config], bool] = lambda config: True
    # Refuses settings that do not go together, and returns the config with the recipe's own defaults.
    check_config: Callable[[Config], Config]
    # Reads the data. The result is a `runs.resuming.Data`.
    load_data: Callable[[Config], Any]
    # Builds a model, calls `run.fit`, scores the test sets, and returns `run.finish(...)`.
    train: Callable[[Run, Any], Results]
    # Returns what `ner train` prints at the end, from the recipe's own kind of `Results`.
    summarise: Callable[[Any], str]
    # Returns figures of the whole run, which `ner evaluate` shows beside the scores.
    overview: Callable[[Any], Table] | None = None


@dataclass(frozen=True, kw_only=True)
class Task:
    """All that the commands need of a task."""

    sections: tuple[str, ...]  # of the config, besides the common ones
    command: str  # the one that applies its checkpoints to new input
    recipes: tuple[Recipe, ...]  # the first that applies trains the model

    # Returns what `ner.load` gives the user.
    load: Callable[[CheckpointFiles, LoadOptions], Any]
    # Scores a checkpoint, and returns a report for each data set with the same as text for a terminal.
    evaluate: Callable[[EvaluateRequest], tuple[list[Report], str]]
    # Returns the figures that `ner sweep` tabulates.
    headlines: Callable[[Any], Headlines]
    # Tests whether B is better than A, on each test set, and returns the same as text too.
    compare: Callable[[CompareRequest], tuple[list[Report], str]]
    # Returns the README.md of a finished run's best/.
    model_card: Callable[[Results, CheckpointFiles], str] | None = None
    # Tells whether a file holds predictions in a format that only this task writes.
    owns_predictions: Callable[[Path], bool] = lambda path: False


@dataclass(frozen=True)
class LoadOptions:
    device: str = "auto"
    precision: str = "auto"
    decoding: str | None = None  # in place of the checkpoint's own
    labels: tuple[str, ...] = ()  # names for LABEL_0, LABEL_1, ...
    terms: str | None = None  # a file of terms and patterns, whose matches win over the model's
    linker: str | None = None  # a vocabulary, or a run of task: linking
    link_types: tuple[str, ...] = ()  # the entity types that it is for
    owns_process: bool = False  # a command may tune the allocator, which a library call must leave alone

    @classmethod
    def on(cls, hardware: Hardware, labels: tuple[str, ...] = ()) -> LoadOptions:
        return cls(str(hardware.device), hardware.precision, labels=labels)

    @cached_property
    def hardware(self) -> Hardware:
        """Chooses the hardware for a torch model. An export never asks, and so never imports torch."""
        from ner.cpu import keep_freed_memory
        from ner.hardware import choose_hardware

        if self.owns_process:
            keep_freed_memory()
        return choose_hardware(self.device, self.precision)


@dataclass(frozen=True, kw_only=True)
class EvaluateRequest:
    name: str  # of the checkpoint, as the user gave it
    files: CheckpointFiles
    run: RunFolder | None  # if the checkpoint is still in its run
    load_options: LoadOptions
    world: World
    data: list[str]  # none means the run's own test sets
    source_options: Source  # how to read the data
    page: Path | None = None  # where to write an HTML report
    page_has_text: bool = True
    target_precision: float | None = None  # for which to find a confidence threshold
    ensemble: Sequence[str] = ()  # more checkpoints to average with
    weights: Sequence[str] = ()
    overview: Table | None = None  # of the run, if its recipe gives one
    loaded: Any = None  # the tagger, if the caller has it already
