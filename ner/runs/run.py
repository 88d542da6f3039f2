"""The set-up around the loop that all tasks share: claim the folder, record the start, fit, and record the end."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor, nn

from ner import cpu, schema
from ner.config.loading import refuse_keys, to_yaml, with_chosen
from ner.config.paths import map_sources, with_absolute_paths
from ner.config.sections import Config, TrainConfig
from ner.data.source import Corpus, with_found_options
from ner.encoder.files import CheckpointFiles
from ner.hardware import Hardware, choose_hardware
from ner.messages import UserError, counted, note
from ner.runs import kept, resuming
from ner.runs.folder import FORMAT, RESULTS_FORMAT, Results, RunFolder, RunRecord, checkpoint_of
from ner.runs.kept import write_kept
from ner.runs.provenance import describe_environment
from ner.runs.resuming import D, Data, source_digests
from ner.runs.splits import Splits
from ner.storage import write_json, write_text
from ner.training.batches import Augment, Batches
from ner.training.distributed import World, joined_world
from ner.training.log import Log, StageStart
from ner.training.loop import Validation, fit
from ner.training.settings import resolve
from ner.training.state import Progress
from ner.training.trackers import Trackers, check_installed, tracker_files

NO_STAGE = StageStart()
CHECKPOINT_FILES = ("config.json", "ner.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
T = TypeVar("T")


@dataclass
class Run:
    """A run in progress. A task's `train` gets one, and calls `fit` and then `finish`."""

    config: Config  # as given, until `begin` puts the resolved one in its place
    folder: RunFolder
    hardware: Hardware
    world: World
    data: Data
    record: RunRecord
    has_begun: bool  # whether the folder holds this run: from the start when resuming, and otherwise after `begin`
    training_seconds: float = 0.0
    trained_at: float = field(default_factory=time.perf_counter)

    def remember(self, key: str, settle: Callable[[], T]) -> T:
        """Returns `settle()`, a JSON value, or on resuming what that gave at first. Call it before `begin`."""
        if key not in self.record["memo"]:
            self.record["memo"][key] = settle()
        return self.record["memo"][key]

    def memorise(self, **values: Any) -> None:
        """Writes JSON values into the memo of a run that has begun."""
        self.record["memo"] |= values
        self.world.on_rank_zero(write_json, self.folder.record_path, self.record)

    def claim(self, *patterns: str, derived: bool = False) -> None:
        """Lists files in run.json before they are written, so that overwriting the run deletes them and no others.

        The patterns are globs within the folder. `derived` files also go if the run's sources are read differently.
        """
        self.record["files"] = list(dict.fromkeys([*self.record["files"], *patterns]))
        if derived:
            self.record["derived"] = list(dict.fromkeys([*self.record["derived"], *patterns]))
        if self.has_begun:
            self.world.on_rank_zero(write_json, self.folder.record_path, self.record)

    def open_checkpoint(self, name: str, what: str, revision: str | None = None) -> CheckpointFiles:
        """Opens a model that this run reads, which must not lie where the run will write."""
        checkpoint = checkpoint_of(name)
        if not self.has_begun:
            self.folder.check_outside([checkpoint], what)
        return CheckpointFiles(checkpoint, revision)

    def open_encoder(self) -> CheckpointFiles:
        """Opens the encoder, on resuming at the revision that the run began with."""
        files = self.open_checkpoint(self.config.encoder.name, "the encoder", self.record["encoder_revision"])
        self.record["encoder_revision"] = files.revision
        return files

    def batches(
        self, examples: Sequence[Any], collate: Callable[[list[Any]], Any], augment: Augment | None = None
    ) -> Batches:
        """Returns the run's batches of these examples, each of which gives its size as `tokens`."""
        size = self.config.train.batch_size
        return Batches(examples, collate, size, self.config.seed, lambda example: example.tokens, augment=augment)

    def begin(self, resolved: Config) -> None:
        """Writes run.json, config.yaml and the kept sets. Nothing is touched before, so a mistake costs no run."""
        self.claim(
            "config.yaml", "metrics.jsonl", "results.json", "last/state.safetensors", *tracker_files(resolved.tracking)
        )
        self.claim(*(f"{folder}/{name}" for folder in ("best", "last") for name in CHECKPOINT_FILES))
        if isinstance(self.data, Splits):
            self.claim(kept.FILE)
        if not self.has_begun:
            self.world.on_rank_zero(self.folder.begin, self.record)
            self.has_begun = True
        corpora = [source for source in self.data.read if isinstance(source, Corpus)]
        as_read = map_sources(resolved, lambda source: with_found_options(source, corpora))
        self.world.on_rank_zero(write_text, self.folder.config_path, to_yaml(as_read))
        self.config = resolved
        if isinstance(self.data, Splits) and not self.record["sets"]:
            self.world.on_rank_zero(write_kept, self.data.to_keep(), self.folder.path / kept.FILE)
            self.name_kept_sets(self.folder.path / kept.FILE)

    def name_kept_sets(self, path: Path) -> None:
        """Records which file holds the dev and test sets that the run is scored on."""
        self.record["sets"] = path.relative_to(self.folder.path).as_posix()
        self.claim(self.folder.pattern_for(path))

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
        return self.fit_stage(model, batches, settings, validate, save, self.folder)

    def fit_stage(
        self,
        model: nn.Module,
        batches: Batches,
        settings: TrainConfig,
        validate: Callable[[], Validation] | None,
        save: Callable[[Path], None],
        folder: RunFolder,
        stage: StageStart = NO_STAGE,
        penalty: Callable[[float], Tensor] | None = None,
    ) -> Progress:
        """Trains one stage of a run that has begun. Its best/ and its state go into `folder`, and all share the log."""
        assert settings.steps
        epochs = settings.steps / batches.steps_per_epoch
        rates = f"{settings.lr:g}" + (f", the head at {settings.head_lr:g}" if settings.head_lr else "")
        plan = f"{counted(settings.steps, 'step')} of {settings.batch_size} ({epochs:.2f} epochs) at {rates}"
        processes = f"{self.world.size} processes, each " if self.world.size > 1 else ""
        note(f"training: {plan}; {processes}{self.hardware}")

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
            progress.best_step, progress.best_report = progress.step, None
            self.world.on_rank_zero(save, folder.best)
        self.world.on_rank_zero(save, self.folder.last)
        self.training_seconds = progress.seconds
        self.trained_at = time.perf_counter()
        return progress

    def best_checkpoint(self) -> CheckpointFiles:
        """Opens best/, so that test sets are scored with the model as it is on disk."""
        return CheckpointFiles(str(self.folder.best))

    def write_predictions(self, filename: str, text: str) -> None:
        self.claim(self.folder.pattern_for(self.folder.predictions / filename))
        self.world.on_rank_zero(write_text, self.folder.predictions / filename, text)

    def finish(self, progress: Progress, scores: dict[str, Any]) -> Results:
        """Writes results.json, which marks the run as finished. `scores` has at least the key "test"."""
        testing_seconds = time.perf_counter() - self.trained_at
        results = {
            "format": RESULTS_FORMAT,
            "steps": progress.step,
            "best_step": progress.best_step,
            "dev": progress.best_report,
            **scores,
            "skipped_rows": sum(source.skipped_rows for source in self.data.read),
            "config": schema.plain(self.config),
            "encoder_revision": self.record["encoder_revision"],
            "data_sha256": {path: digest for source in self.data.read for path, digest in source.hashes.items()},
            "seconds": {"training": round(self.training_seconds, 1), "testing": round(testing_seconds, 1)},
            **describe_environment(self.hardware, self.world.size),
        }
        self.world.on_rank_zero(write_json, self.folder.results, results)
        return self.world.on_rank_zero(self.folder.read_results)  # each rank has its own timings


def execute(
    config: Config,
    out: Path,
    load_data: Callable[[Config], D],
    train: Callable[[Run, D], T],
    resume: bool,
    overwrite: bool,
) -> T | Results:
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
        if resume and config.given is not None and world.on_rank_zero(folder.exists):
            config = with_chosen(config, world.on_rank_zero(resuming.earlier_choices, folder))
        data = load_data(config)
        if isinstance(data, Splits):
            config = data.config or config
        # Rank 0 takes the lock for all ranks, and holds it until this block ends.
        world.on_rank_zero(held_locks.enter_context, folder.lock())
        world.on_rank_zero(folder.check_free, resume, overwrite)

        if not world.on_rank_zero(lambda: resume and folder.exists()):
            return train(Run(config, folder, hardware, world, data, _new_record(folder, config, data), False), data)
        world.on_rank_zero(resuming.check_unchanged, folder, config, data)
        if folder.results.exists():
            world.on_rank_zero(resuming.follow_sources, folder, config)
            note(f"{out} has already finished")
            return folder.read_results()
        data, record = resuming.go_on(folder, config, data, world)
        return train(Run(config, folder, hardware, world, data, record, has_begun=True), data)


def _new_record(folder: RunFolder, config: Config, data: Data) -> RunRecord:
    folder.check_outside((path for source in data.read for path in source.hashes), "the data")
    if isinstance(data, Splits):
        refuse_keys(config, data.unused_keys, "this data, of which it would hold nothing out")
    return RunRecord(
        format=FORMAT,
        config=schema.plain(config),
        data=data.fingerprints(),
        source_digests=source_digests(data),
        encoder_revision=config.encoder.revision,
        files=[],
        derived=[],
        sets=None,
        memo={},
    )
