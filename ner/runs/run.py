"""The set-up around the loop that all tasks share: claim the folder, record the start, fit, and record the end."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from torch import Tensor, nn

from ner import cpu, schema
from ner.config.sections import Config, TrainConfig
from ner.encoder.files import CheckpointFiles
from ner.hardware import Hardware, choose_hardware
from ner.messages import UserError, counted, note
from ner.runs.folder import RESULTS_FORMAT, Results, RunFolder, checkpoint_of
from ner.runs.provenance import describe_environment
from ner.runs.splits import with_absolute_paths
from ner.storage import write_json
from ner.training.batches import Augment, Batches
from ner.training.distributed import World, joined_world
from ner.training.log import Log, StageStart
from ner.training.loop import Validation, fit
from ner.training.settings import resolve
from ner.training.state import Progress
from ner.training.trackers import Trackers, check_installed


class SourceRead(Protocol):
    hashes: dict[str, str]  # the SHA-256 of each file, by its path
    skipped_rows: int


class Data(Protocol):
    """What a run needs to know of a task's data."""

    @property
    def read(self) -> Sequence[SourceRead]: ...

    def fingerprints(self) -> dict[str, str]:
        """Returns a digest of each data set's content, by which a resumed run knows that it is unchanged."""


D = TypeVar("D", bound=Data)


@dataclass
class Run:
    """A run in progress. A task's `train` gets one, and calls `fit` and then `finish`."""

    config: Config  # as given, until `begin` puts the resolved one in its place
    folder: RunFolder
    hardware: Hardware
    world: World
    read: Sequence[SourceRead]
    record: dict[str, Any]  # of run.json. A task may add to it before `begin`, and finds that again on resuming.
    has_begun: bool  # whether the folder holds this run: from the start when resuming, and otherwise after `begin`
    training_seconds: float = 0.0
    trained_at: float = field(default_factory=time.perf_counter)

    def open_checkpoint(self, name: str, what: str, revision_key: str | None = None) -> CheckpointFiles:
        """Opens a model that this run reads. Under `revision_key` its revision is recorded, and kept on resuming."""
        checkpoint = checkpoint_of(name)
        if not self.has_begun:
            self.folder.check_outside([checkpoint], what)
        files = CheckpointFiles(checkpoint, self.record.get(revision_key) if revision_key else None)
        if revision_key:
            self.record[revision_key] = files.revision
        return files

    def open_encoder(self) -> CheckpointFiles:
        return self.open_checkpoint(self.config.encoder.name, "the encoder", "encoder_revision")

    def batches(
        self, examples: Sequence[Any], collate: Callable[[list[Any]], Any], augment: Augment | None = None
    ) -> Batches:
        """Returns the run's batches of these examples, each of which gives its size as `tokens`."""
        size = self.config.train.batch_size
        return Batches(examples, collate, size, self.config.seed, lambda example: example.tokens, augment=augment)

    def begin(self, resolved: Config) -> None:
        """Writes run.json and config.yaml. Nothing is touched before this, so an early mistake costs no earlier run."""
        if not self.has_begun:
            self.world.on_rank_zero(self.folder.begin, self.config, self.record)
            self.has_begun = True
        self.world.on_rank_zero(self.folder.write_config, resolved)
        self.config = resolved

    def fit(
        self,
        model: nn.Module,
        batches: Batches,
        hidden_size: int,
        validate: Callable[[], Validation] | None,
        save: Callable[[Path], None],
    ) -> Progress:
        """Trains the model. `save(folder)` writes best/ and last/, and `hidden_size` chooses the default rate."""
        settings = resolve(self.config.train, batches.steps_per_epoch, hidden_size)
        self.begin(replace(self.config, train=settings))
        return self.fit_stage(model, batches, settings, validate, save, StageStart())

    def fit_stage(
        self,
        model: nn.Module,
        batches: Batches,
        settings: TrainConfig,
        validate: Callable[[], Validation] | None,
        save: Callable[[Path], None],
        stage: StageStart,
        penalty: Callable[[float], Tensor] | None = None,
    ) -> Progress:
        """Trains one stage of a run that has begun. Each stage has a best/ and a state, and all share the log."""
        assert settings.steps
        epochs = settings.steps / batches.steps_per_epoch
        rates = f"{settings.lr:g}" + (f", the head at {settings.head_lr:g}" if settings.head_lr else "")
        plan = f"{counted(settings.steps, 'step')} of {settings.batch_size} ({epochs:.2f} epochs) at {rates}"
        processes = f"{self.world.size} processes, each " if self.world.size > 1 else ""
        note(f"training: {plan}; {processes}{self.hardware}")

        folder = self.folder.stage(stage.number) if stage.number else self.folder
        scales_loss = self.hardware.precision == "fp16"
        log = Log(self.folder.metrics, self.world, settings.steps, batches.steps_per_epoch, scales_loss, stage=stage)
        with ExitStack() as stack:
            if self.world.is_rank_zero:
                log.trackers = stack.enter_context(closing(Trackers(self.config, self.folder.path)))
            progress = fit(
                model,
                batches,
                settings,
                self.hardware,
                self.world,
                log,
                state_path=folder.state,
                validate=validate,
                save_best=lambda: save(folder.best),
                penalty=penalty,
            )
        if progress.step < settings.steps:
            note(f"stopped early at step {progress.step}: no better dev score in {settings.patience} evaluations")
        if validate is None:  # with no dev set, the last model is the best
            progress.best_step = progress.step
            self.world.on_rank_zero(save, folder.best)
        self.world.on_rank_zero(save, self.folder.last)
        self.training_seconds = progress.seconds
        self.trained_at = time.perf_counter()
        return progress

    def best_checkpoint(self) -> CheckpointFiles:
        """Opens best/, so that test sets are scored with the model as it is on disk."""
        return CheckpointFiles(str(self.folder.best))

    def write_predictions(self, filename: str, text: str) -> None:
        self.world.on_rank_zero(self.folder.write_predictions, filename, text)

    def finish(self, progress: Progress, scores: Results) -> Results:
        """Writes results.json, which marks the run as finished. `scores` has at least the key "test"."""
        testing_seconds = time.perf_counter() - self.trained_at
        results = {
            "format": RESULTS_FORMAT,
            "steps": progress.step,
            "best_step": progress.best_step,
            "dev": progress.best_report,
            **scores,
            "skipped_rows": sum(source.skipped_rows for source in self.read),
            "config": schema.plain(self.config),
            "encoder_revision": self.record["encoder_revision"],
            "data_sha256": {path: digest for source in self.read for path, digest in source.hashes.items()},
            "seconds": {"training": round(self.training_seconds, 1), "testing": round(testing_seconds, 1)},
            **describe_environment(self.hardware, self.world.size),
        }
        self.world.on_rank_zero(write_json, self.folder.results, results)
        return self.world.gather(results)[0]  # each rank has its own timings, and all return what was written


def execute(
    config: Config,
    out: Path,
    load_data: Callable[[Config], D],
    train: Callable[[Run, D], Results],
    resume: bool,
    overwrite: bool,
) -> Results:
    """Runs a task's two functions in the folder `out`, or returns the results if the run there has finished."""
    if resume and overwrite:
        raise UserError("--resume and --overwrite contradict each other; give one")
    check_installed(config.tracking)
    config = with_absolute_paths(config)
    folder = RunFolder(out)
    hardware = choose_hardware(config.train.device, config.train.precision)
    cpu.keep_freed_memory()

    with joined_world(hardware.device.type) as world, ExitStack() as held_locks:
        # Only rank 0 looks at the folder. `on_rank_zero` hands its result or its error to every rank, so all agree.
        # This first check is only to fail fast, and reading before locking leaves no folder behind a mistyped path.
        world.on_rank_zero(folder.check_free, resume, overwrite)
        data = load_data(config)
        # Rank 0 takes the lock for all ranks, and holds it until this block ends.
        world.on_rank_zero(held_locks.enter_context, folder.lock())
        world.on_rank_zero(folder.check_free, resume, overwrite)

        resuming = world.on_rank_zero(lambda: resume and folder.exists())
        if resuming:
            world.on_rank_zero(folder.check_unchanged, config, data.fingerprints())
            world.on_rank_zero(folder.go_on, config)
            if folder.results.exists():
                note(f"{out} has already finished")
                return folder.read_results()
            record = folder.record()
        else:
            folder.check_outside((path for source in data.read for path in source.hashes), "the data")
            record = {
                "data": data.fingerprints(),
                "encoder_revision": config.encoder.revision,
            }
        return train(Run(config, folder, hardware, world, data.read, record, has_begun=resuming), data)
