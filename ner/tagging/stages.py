"""Trains one tagger in stages that share a run's log. Each goes on from the one before, and each can resume."""

from dataclasses import asdict, replace
from functools import partial

from ner.config.sections import TrainConfig
from ner.runs.folder import RunFolder
from ner.runs.run import Run
from ner.runs.splits import Splits
from ner.tagging.checkpoint import save_tagger
from ner.tagging.tagger import Tagger
from ner.tagging.train import validator
from ner.training.batches import Batches
from ner.training.log import StageStart
from ner.training.state import Progress

EARLY_STATES = "last/stages/[0-9]*/last/state.safetensors"


class Stages:
    """The stages of a run that has begun. The early ones are numbered from 0, and only the last saves checkpoints."""

    def __init__(self, run: Run, tagger: Tagger) -> None:
        self.run = run
        self.tagger = tagger
        self.done = [Progress(**stage) for stage in run.record["memo"].get("stages", [])]
        run.claim(EARLY_STATES)

    def is_past(self, number: int) -> bool:
        """Tells whether a later stage has saved its state, so that this one's weights are no longer needed."""
        return self.run.world.on_rank_zero(
            lambda: self.run.folder.state.exists() or self._folder(number + 1).state.exists()
        )

    def fit_early(self, number: int, batches: Batches, settings: TrainConfig) -> None:
        start = self._start(number)
        progress = self.run.fit_stage(
            self.tagger.model, batches, settings, None, lambda _: None, self._folder(number), start
        )
        self.done[number:] = [progress]
        self.run.memorise(stages=list(map(asdict, self.done)))

    def fit_last(self, batches: Batches, settings: TrainConfig, splits: Splits) -> Progress:
        """Trains the last stage, and returns its progress in the steps of the whole run."""
        run, tagger = self.run, self.tagger
        start = self._start(len(self.done))
        validate = validator(run, tagger, splits)
        last = run.fit_stage(tagger.model, batches, settings, validate, partial(save_tagger, tagger), run.folder, start)
        run.world.on_rank_zero(run.folder.delete, [EARLY_STATES])
        run.training_seconds += sum(stage.seconds for stage in self.done)
        return replace(last, step=start.step + last.step, best_step=start.step + last.best_step)

    def _start(self, number: int) -> StageStart:
        before = self.done[:number]
        return StageStart(step=sum(stage.step for stage in before), byte=before[-1].log_size if before else 0)

    def _folder(self, number: int) -> RunFolder:
        return RunFolder(self.run.folder.last / "stages" / str(number))
