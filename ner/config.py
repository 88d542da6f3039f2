"""The settings of a run, from YAML and `--set` overrides. docs/config.md explains every key."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import yaml

from ner import schema
from ner.data.source import Source
from ner.data.textfile import read_text
from ner.messages import UserError


@dataclass(frozen=True)
class EncoderConfig:
    name: str = "sentence-transformers/all-MiniLM-L6-v2"
    revision: str | None = None
    layers: int | None = None
    dropout: float | None = None
    max_length: int = 512
    freeze_embeddings: bool = False
    freeze_layers: int = 0
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class DataConfig:
    train: tuple[Source, ...] = (Source("sample"),)
    dev: tuple[Source, ...] | None = None
    test: tuple[Source, ...] | None = None
    language: str | None = None
    dev_fraction: float = 0.1
    test_fraction: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class TrainConfig:
    steps: int | None = None
    epochs: float | None = None
    batch_size: int = 16
    accumulation: int = 1
    lr: float | None = None
    warmup: float = 0.1
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    lr_floor: float = 0.0
    weight_decay: float = 0.01
    clip: float = 1.0
    eval_every: int | None = None
    save_every: int = 500
    log_every: int = 10
    patience: int | None = None
    score_train: bool = False
    device: str = "auto"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    activation_checkpointing: bool = False
    compile: bool = False


@dataclass(frozen=True)
class TaggingConfig:
    subwords: Literal["first", "all"] = "first"
    decoding: Literal["viterbi", "argmax"] = "viterbi"
    context: int = 0


@dataclass(frozen=True)
class RelationsConfig:
    symmetric: tuple[str, ...] = ()
    reach: int = 100
    negatives: int = 200
    weight: float = 1.0
    threshold: float | None = None


@dataclass(frozen=True)
class OrderingConfig:
    markdown_encoder: str | None = None
    cached: bool = True
    cache: str | None = None
    layers: int = 2
    dropout: float = 0.1
    max_weight: float = 0.02
    sum_weight: float = 0.0
    size_power: float = 1.0
    folds: int | None = None
    fold: int = 0


@dataclass(frozen=True)
class Stage:
    train: tuple[Source, ...]
    dev: tuple[Source, ...] | None = None
    test: tuple[Source, ...] | None = None
    name: str | None = None


@dataclass(frozen=True)
class ContinualConfig:
    stages: tuple[Stage, ...] = ()
    after: str | None = None
    baseline: Literal["plain", "joint"] | None = None
    ewc: float | None = None
    replay: int | None = None
    distil: float | None = None
    fisher_examples: int = 200
    replay_batch: int = 2


@dataclass(frozen=True)
class TeacherConfig:
    ckpt: str | None = None
    unlabelled: tuple[Source, ...] = ()
    temperature: float = 1.0
    confidence: float = 0.0
    rename: dict[str, str | None] | None = None
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrackingConfig:
    tensorboard: bool = False
    wandb: str | None = None


@dataclass(frozen=True)
class Config:
    task: Literal["tagging", "relations", "ordering"] = "tagging"
    seed: int = 0
    encoder: EncoderConfig = EncoderConfig()
    data: DataConfig = DataConfig()
    train: TrainConfig = TrainConfig()
    tagging: TaggingConfig = TaggingConfig()
    relations: RelationsConfig = RelationsConfig()
    ordering: OrderingConfig = OrderingConfig()
    continual: ContinualConfig = ContinualConfig()
    teacher: TeacherConfig = TeacherConfig()
    tracking: TrackingConfig = TrackingConfig()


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


class _Loader(yaml.SafeLoader):
    """YAML as people mean it: `2e-5` is a number, `no` is Norwegian, and a key given twice is a mistake."""

    yaml_implicit_resolvers = {
        first: [pair for pair in pairs if not pair[0].endswith((":bool", ":timestamp"))]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("(?i)(true|false)$"), list("tTfF"))
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise UserError(f"{where}{line}: not valid YAML: {getattr(error, 'problem', error)}") from error


def parse_overrides(pairs: list[str]) -> dict[str, Any]:
    """`["train.lr=2e-5"]` as `{"train.lr": 2e-5}`."""
    overrides = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"expected KEY=VALUE, such as train.lr=2e-5, not {pair!r}")
        overrides[key.strip()] = parse_yaml(value, pair)
    return overrides


def load_config(base: str | Path | Mapping[str, Any] | None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a YAML file or a mapping, apply dotted overrides, and check every key, type and range."""
    text = read_text(Path(base)).text if isinstance(base, str | Path) else ""
    values = copy.deepcopy(dict(base)) if isinstance(base, Mapping) else parse_yaml(text, str(base)) or {}
    if not isinstance(values, dict):
        raise UserError(f"{base} should hold keys and values, such as 'data: {{train: train.txt}}'")
    for key, value in (overrides or {}).items():
        _assign(values, key.split("."), copy.deepcopy(value))
    try:
        config = schema.build(Config, values)
        _check_ranges(config)
        _check_sections(config)
        names_data = "train" in (values.get("data") or {})
        if config.continual.after and not (config.continual.stages or names_data):
            raise UserError("continual.after needs the new data, as data.train or continual.stages")
    except UserError as error:
        raise UserError(f"{_place(str(error), base, text, overrides or {})}{error}") from None
    if config.teacher.ckpt and not names_data:
        return replace(config, data=replace(config.data, train=()))
    if config.task == "relations" and config.data.train == DataConfig().train:
        return replace(
            config, data=replace(config.data, train=(Source("sample-relations"), Source("sample-unrelated")))
        )
    return config


def _assign(values: dict[str, Any], keys: list[str], value: Any) -> None:
    if len(keys) == 1:
        values[keys[0]] = value
        return
    inner = values.get(keys[0]) or {}
    # A source may be a bare path or a list of them, and an option set from outside applies to each.
    items = inner if isinstance(inner, list) else [inner]
    items = [item if isinstance(item, dict) else {"path": item} for item in items]
    for item in items:
        _assign(item, keys[1:], value)
    values[keys[0]] = items if isinstance(inner, list) else items[0]


def _check_ranges(config: Config) -> None:
    values = schema.flatten(schema.plain(config))
    for wanted, (holds, keys) in RANGES.items():
        for key in keys.split():
            if values[key] is not None and not holds(values[key]):
                raise UserError(f"{key} should be {wanted}, not {values[key]}")


def is_continual(config: Config) -> bool:
    return bool(config.continual.stages or config.continual.after)


def _check_sections(config: Config) -> None:
    """A setting that would be ignored is a mistake."""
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
    if continual.stages and (data.train not in (DataConfig().train, ()) or data.dev or data.test):
        raise UserError(
            "continual.stages takes the place of data.train, data.dev and data.test; give each stage its own"
        )


def _place(message: str, base: object, text: str, overrides: Mapping[str, Any]) -> str:
    """The file and line of the key that a message is about, unless it came from an override."""
    named = re.match(r"(?:unknown key ')?([\w.-]+)", message)
    if not text or not named or any(named[1].startswith(key) or key.startswith(named[1]) for key in overrides):
        return ""
    position = 0
    for key in named[1].split("."):
        found = re.compile(rf"(?<![\w.]){re.escape(key)}\s*:").search(text, position)
        if not found:
            return f"{base}: "
        position = found.end()
    return f"{base}, line {len(text[:position].splitlines())}: "


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(schema.plain(config), sort_keys=False, allow_unicode=True)
