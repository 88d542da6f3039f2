"""Settings that are out of range, or that do not go together."""

from ner import schema
from ner.config.sections import Config, ContinualConfig, DataConfig, TaggingConfig, TeacherConfig, is_continual
from ner.messages import UserError

RANGES = {
    "above 0": (
        lambda value: value > 0,
        "encoder.layers train.steps train.epochs train.batch_size train.accumulation train.lr train.eval_every "
        "train.save_every train.log_every train.patience data.dev_fraction continual.replay_batch "
        "relations.negatives relations.weight ordering.layers teacher.temperature",
    ),
    "at least 0": (
        lambda value: value >= 0,
        "seed data.seed encoder.freeze_layers train.warmup train.weight_decay train.clip tagging.context "
        "continual.ewc continual.replay continual.distil continual.fisher_examples relations.reach "
        "ordering.max_weight ordering.sum_weight ordering.fold",
    ),
    "at least 0 and below 1": (
        lambda value: 0 <= value < 1,
        "encoder.dropout data.dev_fraction data.test_fraction ordering.dropout",
    ),
    "from 0 to 1": (lambda value: 0 <= value <= 1, "train.lr_floor relations.threshold teacher.confidence"),
    "from 0 to 2": (lambda value: 0 <= value <= 2, "ordering.size_power"),
    "at least 2": (lambda value: value >= 2, "ordering.folds"),
    "at least 8": (lambda value: value >= 8, "encoder.max_length"),
}
TASK_OF_SECTION = {"continual": "tagging", "teacher": "tagging", "relations": "relations", "ordering": "ordering"}


def check_ranges(config: Config) -> None:
    values = schema.flatten(schema.plain(config))
    for wanted, (holds, keys) in RANGES.items():
        for key in keys.split():
            if values[key] is not None and not holds(values[key]):
                raise UserError(f"{key} should be {wanted}, not {values[key]}")


def check_sections(config: Config, names_data: bool) -> None:
    """A setting that would be ignored is a mistake. `names_data` is whether data.train was given."""
    continual, data = config.continual, config.data
    for section, task in TASK_OF_SECTION.items():
        if config.task != task and getattr(config, section) != getattr(Config(), section):
            raise UserError(f"{section} is for task: {task}, and this task is {config.task}")
    if config.task == "relations" and (config.tagging.context or config.tagging.subwords != "first"):
        raise UserError("tagging.context and tagging.subwords do not work with task: relations; leave them out")
    if config.task == "ordering" and (config.tagging != TaggingConfig() or config.train.score_train):
        raise UserError("tagging and train.score_train do not work with task: ordering; leave them out")
    if config.ordering.fold >= (config.ordering.folds or 1) or (config.ordering.folds and data.dev):
        raise UserError("ordering.fold counts from 0 to below ordering.folds, and takes the place of data.dev")
    if config.teacher != TeacherConfig() and not (config.teacher.ckpt and config.teacher.unlabelled):
        raise UserError("teacher needs both teacher.ckpt and teacher.unlabelled")
    if config.teacher.ckpt and is_continual(config):
        raise UserError("teacher does not work with continual, whose teacher is the stage before; see continual.distil")
    if continual != ContinualConfig() and not is_continual(config):
        raise UserError("continual needs continual.stages, or continual.after with data.train")
    if continual.after and not (continual.stages or names_data):
        raise UserError("continual.after needs the new data, as data.train or continual.stages")
    if continual.stages and (data.train not in (DataConfig().train, ()) or data.dev or data.test):
        raise UserError(
            "continual.stages takes the place of data.train, data.dev and data.test; give each stage its own"
        )
