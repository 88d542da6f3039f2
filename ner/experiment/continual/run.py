"""A continual run. Each stage starts from what the last handed on, trains, is scored, and hands on in its turn."""

import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ner.config.sections import Config, ContinualConfig, EncoderConfig
from ner.experiment.continual.carry import Carry, clear_superseded, finished_stages, load_carry, save_carry
from ner.experiment.continual.scores import Scorer, summarise_stages
from ner.experiment.continual.stage import consolidate, train_stage, with_sides
from ner.experiment.continual.tasks import UNION, Task, fingerprint_tasks, load_tasks, task_of_run
from ner.experiment.evaluation import as_lines, full_report
from ner.experiment.fitting import Run
from ner.experiment.folder import checkpoint_of, run_of
from ner.experiment.loading import task_of
from ner.experiment.splits import absolute, anchored
from ner.messages import UserError, note, warn
from ner.scoring.errors import TrainingText
from ner.scoring.scores import strict_scores
from ner.storage import write_text
from ner.tasks.tagging.checkpoint import load_tagger, save_tagger
from ner.tasks.tagging.tagger import Tagger
from ner.training.log import StageStart
from ner.training.state import Progress

DEFAULT_METHOD = {"ewc": 0.0, "replay": 100, "distil": 1.0}


@dataclass
class Plan:
    earlier: Carry
    adopted: Task | None  # the data of an ordinary run that this one continues, which counts as a first stage
    tasks: list[Task]

    def fingerprints(self) -> dict[str, str]:
        return fingerprint_tasks([self.adopted, *self.tasks] if self.adopted else self.tasks, self.earlier)


def load_data(config: Config) -> Plan:
    after = config.continual.after
    run = run_of(after) if after else None
    if run and not run.results.exists():
        raise UserError(f"{run.path} has not finished; finish it with --resume before you continue from it")
    if after and config.encoder.name != EncoderConfig.name:
        note(f"the encoder is that of {after}, so encoder.name is not used")
    if after and task_of(checkpoint_of(after)) != "tagging":
        raise UserError(
            f"{after} is not a plain tagger, and stages would lose the rest; train a new run from it instead"
        )
    if run and run.has_stages():
        earlier = replace(load_carry(run), log_size=0)
        return Plan(earlier, None, load_tasks(config, earlier))
    earlier, adopted = Carry(checkpoint_of(after) if after else None), task_of_run(run) if run else None
    known = replace(with_sides(earlier, [adopted]), stages=[{"tasks": [adopted.name]}]) if adopted else earlier
    if after and not adopted:
        warn(f"without the data of {after}, only distillation protects its types, and forgetting is not measured")
    return Plan(earlier, adopted, load_tasks(config, known))


def train(run: Run, plan: Plan) -> dict[str, Any]:
    given = run.config.continual
    method = _method(given, plan.earlier)
    if given.after:
        run.outside(given.after, "the run to continue from")
    given = replace(given, stages=tuple(map(anchored, given.stages)), after=given.after and absolute(given.after))
    run.config = replace(run.config, continual=given)
    groups = [plan.tasks] if given.baseline == "joint" else [[task] for task in plan.tasks]
    groups = [[plan.adopted], *groups] if plan.adopted else groups

    resumed = run.world.lead(lambda: run.continuing and bool(finished_stages(run.folder)))
    carry = load_carry(run.folder) if resumed else plan.earlier
    first, scorer = len(plan.earlier.stages), None
    for tasks in groups[len(carry.stages) - first :]:
        steps_before = sum(stage["steps"] for stage in carry.stages[first:])
        start = StageStart(len(carry.stages) + 1, steps_before, carry.log_size)
        note(f"stage {start.number} of {first + len(groups)}: {', '.join(task.name for task in tasks)}")
        waiting = [task for group in groups[start.number - first :] for task in group]
        carry, scorer = _run_stage(run, carry, tasks, waiting, start, method, trains=tasks[0] is not plan.adopted)
    if not scorer:  # stopped after the last stage
        scorer = Scorer(load_tagger(str(carry.checkpoint), run.hardware), run.world)
        _begin(run, method, [], scorer.tagger)
        run.world.lead(partial(clear_superseded, run.folder))
        run.trained_at = time.perf_counter()
    return _conclude(run, plan, carry, scorer)


def _method(given: ContinualConfig, earlier: Carry) -> ContinualConfig:
    """What the config leaves open is as in the run that it continues. A baseline does without all of it."""
    if given.baseline:
        return replace(given, ewc=0.0, replay=0, distil=0.0, fisher_examples=0)
    inherited: dict[str, Any] = DEFAULT_METHOD | earlier.method
    method = replace(given, **{key: value for key, value in inherited.items() if getattr(given, key) is None})
    if method.ewc and not method.fisher_examples:
        raise UserError("continual.ewc needs continual.fisher_examples above 0")
    for wanted, held, what in ((method.ewc, earlier.fisher, "Fisher"), (method.replay, earlier.memory, "memory")):
        if wanted and earlier.stages and not held:
            warn(f"{given.after} holds no {what}, so that protects only the stages from here on")
    return method


def _begin(run: Run, method: ContinualConfig, names: list[str], tagger: Tagger) -> None:
    """The resolved config shows what was inherited."""
    continual = replace(run.config.continual, **_inheritable(method))
    run.begin(
        replace(run.config, continual=continual, tagging=tagger.settings), tagger.base.revision, stage_names=names
    )


def _inheritable(method: ContinualConfig) -> dict[str, Any]:
    return {} if method.baseline else {key: getattr(method, key) for key in DEFAULT_METHOD}


def _run_stage(
    run: Run,
    carry: Carry,
    tasks: list[Task],
    waiting: list[Task],
    start: StageStart,
    method: ContinualConfig,
    trains: bool,
) -> tuple[Carry, Scorer]:
    begin = partial(_begin, run, method, [task.name for task in (*tasks, *waiting)])
    folder = run.folder.stages / str(start.number)
    if trains:
        progress = train_stage(run, carry, tasks, start, method, begin)
        tagger = load_tagger(str(folder / "best"), run.hardware)
    else:
        progress, tagger = Progress(), load_tagger(str(carry.checkpoint), run.hardware)
        begin(tagger)
        run.world.lead(partial(save_tagger, tagger, folder / "best"))

    carry = consolidate(run, carry, tagger, tasks, start.number, method)
    scorer = Scorer(tagger, run.world)
    sets = [*carry.tests, *(task.test for task in waiting)]
    f1 = {each.name: strict_scores(scorer.evaluate(each).passages)["micro"]["f1"] for each in sets}
    record: dict[str, Any] = {
        "name": " + ".join(task.name for task in tasks),
        "tasks": [task.name for task in tasks],
        "f1": f1,
    }
    record |= {"union": strict_scores(scorer.union(carry.tests).passages)}
    record |= {"steps": progress.step, "best_step": progress.best_step, "seconds": round(progress.seconds, 1)}
    note("test F1: " + ", ".join(f"{name} {value:.4f}" for name, value in f1.items()))
    carry = replace(
        carry,
        checkpoint=str(folder / "best"),
        method=_inheritable(method),
        stages=[*carry.stages, record | {"dev": progress.best_report}],
        log_size=progress.log_size,
    )
    run.world.lead(partial(_hand_on, run, carry, scorer, folder))
    return carry, scorer


def _hand_on(run: Run, carry: Carry, scorer: Scorer, folder: Path) -> None:
    save_tagger(scorer.tagger, run.folder.best)
    save_carry(carry, folder)
    clear_superseded(run.folder)


def _conclude(run: Run, plan: Plan, carry: Carry, scorer: Scorer) -> dict[str, Any]:
    """`dev` is the last tagger on the union of the dev sets, which is the figure to choose a method by."""
    documents = [document for task in (plan.adopted, *plan.tasks) if task for document in task.train]
    training, reports = None if plan.earlier.stages else TrainingText(documents), {}
    files = [(each.name, scorer.evaluate(each), [scorer.evaluate(each)]) for each in carry.tests]
    for name, evaluation, parts in [*files, (UNION, scorer.union(carry.tests), scorer.parts_of_union(carry.tests))]:
        run.world.lead(partial(write_text, run.folder.predictions / f"{name}.jsonl", as_lines(parts)))
        reports[name] = full_report(evaluation, training)
    own = carry.stages[len(plan.earlier.stages) :]
    steps, run.training_seconds = sum(stage["steps"] for stage in own), sum(stage["seconds"] for stage in own)
    progress = Progress(steps, best_step=steps - own[-1]["steps"] + own[-1]["best_step"])
    progress.best_report = strict_scores(scorer.union(carry.devs).passages)
    scores = {"test": reports} | summarise_stages(carry.stages, [each.name for each in carry.tests])
    return run.finish(progress, scores, [corpus for task in plan.tasks for corpus in task.read])
