"""The continual recipe. Each stage starts from what the last handed on, trains, is scored, and hands on in its turn."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Self

from ner.config.loading import refuse_keys, require_dev
from ner.config.sections import Config, ContinualConfig, DataConfig, EncoderConfig, TeacherConfig
from ner.data.source import Corpus
from ner.encoder.files import CheckpointFiles
from ner.messages import UserError, note, warn
from ner.methods.continual.data import StageData, annotated_types, apart_from, load_stages, stage_of_run
from ner.methods.continual.scores import UNION, ContinualResults, Scorer, matrix_table, summarise_stages
from ner.methods.continual.stage import adopt, begin, finish_stage, hand_on, load_previous, train_stage, with_sides
from ner.methods.continual.state import STAGE_FILES, ContinualState, check_protected, finished_stages, load_state
from ner.report.terminal import f1_with_interval, format_scores, format_table
from ner.runs import kept
from ner.runs.folder import Results, RunFolder, checkpoint_of, run_of
from ner.runs.run import CHECKPOINT_FILES, Run
from ner.runs.splits import Splits
from ner.runs.task import Recipe
from ner.scoring.familiarity import TrainingText
from ner.scoring.scores import strict_scores
from ner.tagging.evaluate import full_report
from ner.text.tags import split_tag
from ner.training.log import StageStart
from ner.training.state import Progress

DEFAULT_METHOD = {"ewc": 0.0, "replay": 100, "distil": 1.0}


@dataclass
class Plan:
    earlier: ContinualState  # what `continual.after` hands on
    adopted: StageData | None  # the data of an ordinary run that this one continues, which counts as a first stage
    new: list[StageData]

    @property
    def sets(self) -> list[StageData]:
        return [self.adopted, *self.new] if self.adopted else self.new

    @property
    def read(self) -> list[Corpus]:
        return [corpus for data in self.new for corpus in data.read]

    def fingerprints(self) -> dict[str, str]:
        """Returns digests that also cover where the stages part, and what each annotates."""
        by_set = [Splits(data.train, [data.dev], [data.test], []).fingerprints() for data in self.sets]
        outline = [self.earlier.learnt, [(data.name, sorted(annotated_types(data.train))) for data in self.sets]]
        contents = {role: [outline, [digests[role] for digests in by_set]] for role in by_set[0]}
        return {role: hashlib.sha256(ascii(content).encode()).hexdigest() for role, content in contents.items()}

    def reconciled(self, run: RunFolder) -> Self:
        """Keeps the stages to come apart from the finished ones. One that was under way starts again."""
        if not finished_stages(run):
            return self
        state = load_state(run)
        learnt = {name for stage in state.stages for name in stage["tasks"]}
        return replace(self, new=[data if data.name in learnt else apart_from(state, data) for data in self.new])


def check_config(config: Config) -> Config:
    stages = config.continual.stages
    data = config.data
    if not (stages or config.continual.after):
        raise UserError("continual needs continual.stages, or continual.after with data.train")
    if not (stages or data.names_train):
        raise UserError("continual.after needs the new data, as data.train or continual.stages")
    if stages and (data.train not in (DataConfig.train, ()) or data.dev or data.test):
        raise UserError(
            "continual.stages takes the place of data.train, data.dev and data.test; give each stage its own"
        )
    if config.teacher != TeacherConfig():
        raise UserError("teacher does not work with continual, whose teacher is the stage before; see continual.distil")
    refuse_keys(
        config, ("data.folds", "data.train_fraction", "augment.mentions", "augment.case", "augment.lone"), "continual"
    )
    require_dev(config, "continual")
    return config  # the head may be that of an earlier run, so each stage checks its settings


def load_data(config: Config) -> Plan:
    after = config.continual.after
    if not after:
        nothing = ContinualState()
        return Plan(nothing, None, load_stages(config, nothing))

    run = run_of(after)
    if run and not run.results.exists():
        raise UserError(f"{run.path} has not finished; finish it with --resume before you continue from it")
    if config.encoder.name != EncoderConfig.name:
        note(f"the encoder is that of {after}, so encoder.name is not used")
    files = CheckpointFiles(checkpoint_of(after))
    if files.task != "tagging":
        raise UserError(f"{after} is not a plain tagger, and stages would lose the rest; train a new run from it")
    known_types = {split_tag(label)[1] for label in config.encoder.labels or files.config.get("id2label", {}).values()}
    if run and finished_stages(run):
        earlier = replace(load_state(run), log_size=0)
        return Plan(earlier, None, load_stages(config, earlier, known_types))

    earlier = ContinualState(files.name)
    adopted = stage_of_run(run) if run else None
    if not adopted:
        _check_without_data(config, is_run=run is not None)
        return Plan(earlier, None, load_stages(config, earlier, known_types))
    with_adopted = replace(with_sides(earlier, [adopted]), stages=[{"tasks": [adopted.name]}])
    return Plan(earlier, adopted, load_stages(config, with_adopted, known_types))


def train(run: Run, plan: Plan) -> Results:
    given = run.config.continual
    method = _choose_method(given, plan.earlier)
    if given.after and not run.has_begun:
        run.folder.check_outside([given.after], "the run to continue from")
    own_files = (*STAGE_FILES, *(f"best/{name}" for name in CHECKPOINT_FILES))
    run.claim(*(f"stages/[0-9]*/{name}" for name in own_files))
    run.claim("stages/[0-9]*/last/state.safetensors", derived=True)
    if not run.has_begun:
        run.record["sets"] = f"stages/1/{kept.FILE}"

    stages = [plan.new] if given.baseline == "joint" else [[data] for data in plan.new]
    if plan.adopted:
        stages.insert(0, [plan.adopted])
    has_finished_stages = run.world.on_rank_zero(lambda: run.has_begun and bool(finished_stages(run.folder)))
    state = load_state(run.folder) if has_finished_stages else plan.earlier
    num_earlier = len(plan.earlier.stages)

    if len(state.stages) - num_earlier < len(stages):
        check_protected(state, method)

    scorer = None
    for index in range(len(state.stages) - num_earlier, len(stages)):
        steps_before = sum(record["steps"] for record in state.stages[num_earlier:])
        start = StageStart(num_earlier + index + 1, steps_before, state.log_size)
        sets = stages[index]
        note(f"stage {start.number} of {num_earlier + len(stages)}: {', '.join(data.name for data in sets)}")
        if sets[0] is plan.adopted:
            progress = adopt(run, state, start.number, method)
        else:
            progress = train_stage(run, state, sets, start, method)
        waiting = [data for later in stages[index + 1 :] for data in later]
        state, scorer = finish_stage(run, state, sets, waiting, method, progress)

    if scorer is None:  # the run had stopped after its last stage
        scorer = Scorer(load_previous(run, state), run.world)
        begin(run, method, scorer.tagger)
        hand_on(run, finished_stages(run.folder)[-1])
    return _finish_run(run, plan, state, scorer)


def _choose_method(given: ContinualConfig, earlier: ContinualState) -> ContinualConfig:
    """Fills in what the config leaves open as the run that it continues had it. A baseline does without all of it."""
    if given.baseline:
        return replace(given, ewc=0.0, replay=0, distil=0.0, fisher_examples=0)
    inherited: dict[str, Any] = DEFAULT_METHOD | earlier.method
    method = replace(given, **{key: value for key, value in inherited.items() if getattr(given, key) is None})
    if method.ewc and not method.fisher_examples:
        raise UserError("continual.ewc needs continual.fisher_examples above 0")
    if method.replay == 0 and given.replay_batch not in (0, ContinualConfig.replay_batch):
        raise UserError("continual.replay_batch does not work with continual.replay: 0; leave it out")
    return method


def _check_without_data(config: Config, is_run: bool) -> None:
    """Refuses replay and EWC for a run whose data is gone. A bare tagger never had any, so only asking for them is."""
    given = config.continual
    replays = (given.replay or (given.replay is None and is_run)) and given.replay_batch
    if (replays or given.ewc) and not given.baseline and (is_run or not given.stages):
        raise UserError(
            f"replay and EWC need the training data of {given.after}, which is gone, changed or unknown; "
            "restore it, or set continual.replay=0 and continual.ewc=0 to rely on distillation"
        )
    warn(f"without the data of {given.after}, only distillation protects its types, and forgetting is not measured")


def _finish_run(run: Run, plan: Plan, state: ContinualState, scorer: Scorer) -> Results:
    """Writes the results. Their `dev` is the last tagger on the union of the dev sets, to choose a method by."""
    knows_all_training_text = not plan.earlier.stages
    documents = [document for data in plan.sets for document in data.train]
    training = TrainingText.of(documents) if knows_all_training_text else None
    reports = {}
    for corpus in state.tests:
        evaluation = scorer.evaluate(corpus)
        run.write_predictions(f"{corpus.name}.jsonl", evaluation.as_lines())
        reports[corpus.name] = full_report(evaluation, training)
    run.write_predictions(f"{UNION}.jsonl", "".join(part.as_lines() for part in scorer.parts_of_union(state.tests)))
    reports[UNION] = full_report(scorer.union(state.tests), training)

    own_stages = state.stages[len(plan.earlier.stages) :]
    steps = sum(record["steps"] for record in own_stages)
    best_step = steps - own_stages[-1]["steps"] + own_stages[-1]["best_step"]
    progress = Progress(steps, best_step=best_step, best_report=strict_scores(scorer.union(state.devs).passages))
    run.training_seconds = sum(record["seconds"] for record in own_stages)
    return run.finish(progress, {"test": reports} | summarise_stages(state.stages, [test.name for test in state.tests]))


def summarise(results: ContinualResults) -> str:
    assert results["dev"]
    tables = [format_scores(results["test"][UNION], confusion=False), format_table(matrix_table(results))]
    return "\n".join([*tables, f"F1 on the union of the dev sets {f1_with_interval(results['dev'])}"])


RECIPE = Recipe(
    applies=lambda config: config.continual != ContinualConfig(),
    check_config=check_config,
    load_data=load_data,
    train=train,
    summarise=summarise,
    overview=matrix_table,
)
