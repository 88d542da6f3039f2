"""The settings of a run. docs/config.md explains every key."""

from dataclasses import dataclass
from typing import Literal

from ner.data.source import Source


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
    add_case: bool = False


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
    matcher: bool = False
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


def is_continual(config: Config) -> bool:
    return bool(config.continual.stages or config.continual.after)
