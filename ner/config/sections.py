"""The settings of a run: each key with its default, its range and its meaning. docs/config.md is the user's view."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from ner.data.source import Source
from ner.schema import Range

POSITIVE = Range(0, low_included=False)
NOT_NEGATIVE = Range(0)
PROBABILITY = Range(0, 1)
FRACTION = Range(0, 1, high_included=False)


@dataclass(frozen=True)
class EncoderConfig:
    name: str = "sentence-transformers/all-MiniLM-L6-v2"  # a Hub name, a model folder or a run folder
    revision: str | None = None  # a branch, tag or commit on the Hub
    layers: Annotated[int | None, POSITIVE] = None  # keep only this many, from the bottom
    dropout: Annotated[float | None, FRACTION] = None  # one probability for every dropout, the head's included
    max_length: Annotated[int, Range(8)] = 512  # subwords in a window
    freeze_embeddings: bool = False
    freeze_layers: Annotated[int, NOT_NEGATIVE] = 0  # from the bottom, and the embeddings with them
    labels: tuple[str, ...] = ()  # names for a starting tagger's LABEL_0, LABEL_1, ...
    add_case: bool = False  # give an uncased vocabulary capitalised forms
    convolutions: Annotated[int | None, Range(1, 64)] = None  # this many new ones take the place of the layers


@dataclass(frozen=True)
class DataConfig:
    train: tuple[Source, ...] = (Source("sample"),)
    dev: tuple[Source, ...] | None = None  # None takes the training source's own split, or else holds some out
    test: tuple[Source, ...] | None = None  # None takes the training source's own split, if it has one
    language: str | None = None  # for every source that names none
    dev_fraction: Annotated[float, FRACTION] = 0.1  # of train, held out if there is no dev set; 0 trains without one
    test_fraction: Annotated[float, FRACTION] = 0.0  # of train, held out as a further test set
    trial: Annotated[float, FRACTION] = 0.0  # of train, kept back for half the steps if there is no dev set
    train_fraction: Annotated[float, Range(0, 1, low_included=False)] = 1.0  # of what is left, to train on
    folds: Annotated[int | None, Range(2, 1000)] = None  # cross-validate first, in place of holding out a dev set
    seed: Annotated[int, NOT_NEGATIVE] = 0  # of holding out

    @property
    def names_train(self) -> bool:
        """Tells whether the config gave `train`, even if it named the default."""
        return self.train is not DataConfig.train


@dataclass(frozen=True)
class TrainConfig:
    auto: bool = True  # choose what the config leaves out from the data; see tagging/defaults.py
    steps: Annotated[int | None, POSITIVE] = None  # optimiser updates; wins over epochs
    epochs: Annotated[float | None, POSITIVE] = None
    batch_size: Annotated[int, POSITIVE] = 16  # examples in an update, over all processes and micro-batches
    accumulation: Annotated[int, Range(1, 4096)] = 1  # micro-batches in each process
    lr: Annotated[float | None, POSITIVE] = None  # the peak; None chooses by the encoder's size
    head_lr: Annotated[float | None, POSITIVE] = None  # the peak for all that is not the encoder; None asks the head
    layer_decay: Annotated[float, Range(0, 1, low_included=False)] = 1.0  # each layer's rate over that of the one above
    warmup: Annotated[float, NOT_NEGATIVE] = 0.1  # below 1 a share of the steps, from 1 a number of steps
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    lr_floor: Annotated[float, PROBABILITY] = 0.0  # where the schedule ends, as a share of the peak
    weight_decay: Annotated[float, NOT_NEGATIVE] = 0.01  # never applied to biases and norms
    clip: Annotated[float, NOT_NEGATIVE] = 1.0  # the largest gradient norm; 0 turns clipping off
    eval_every: Annotated[int | None, POSITIVE] = None  # steps; None is about once an epoch
    save_every: Annotated[int | None, POSITIVE] = None  # steps between saves for resuming; None goes by the clock
    log_every: Annotated[int, POSITIVE] = 10  # steps that a line of metrics.jsonl averages over
    patience: Annotated[int | None, POSITIVE] = None  # stop after this many evaluations without a better score
    score_train: bool = False  # also score the training set at each evaluation
    device: str = "auto"
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    activation_checkpointing: bool = False  # recompute each layer in the backward pass, to save memory
    compile: bool = False  # torch.compile the encoder's layers, and on a card replay them as CUDA graphs


@dataclass(frozen=True)
class TaggingConfig:
    head: str = "softmax"  # a name in the table of ner/tagging/heads
    options: dict[str, Any] | None = None  # the settings of a head from outside the package
    subwords: Literal["first", "all"] = "first"  # which subwords of a word are trained
    decoding: Literal["viterbi", "argmax"] = "viterbi"
    context: Annotated[int, NOT_NEGATIVE] = 0  # pack neighbouring sentences into windows of this many subwords
    threshold: Annotated[float | None, FRACTION] = None  # an entity's least probability; None asks the head
    smoothing: Annotated[float, Range(0, 0.5)] = 0.1  # the span head's share for spans that are off by one word


@dataclass(frozen=True)
class AugmentConfig:
    mentions: Annotated[float, PROBABILITY] = 0.0  # the chance that a mention is swapped for another of its type
    case: Annotated[float, PROBABILITY] = 0.0  # the chance that an example is all in lower case, or all in upper case
    lone: Annotated[float, PROBABILITY] = 0.0  # the chance that an example's sentences are read without context


@dataclass(frozen=True)
class RelationsConfig:
    scope: Literal["sentence", "document"] = "sentence"  # within which the two ends of a relation lie
    sentences_apart: Annotated[int, NOT_NEGATIVE] = 25  # with scope document, the farthest that two entities may be
    symmetric: tuple[str, ...] = ()  # relations whose direction does not count
    reach: Annotated[int, NOT_NEGATIVE] = 100  # the most words between two entities that are proposed as a pair
    negatives: Annotated[int, POSITIVE] = 200  # the most unrelated pairs of a sentence that are trained on
    weight: Annotated[float, POSITIVE] = 1.0  # of the pairs' loss, beside the words'
    threshold: Annotated[float | None, PROBABILITY] = None  # None chooses it on dev


@dataclass(frozen=True)
class LinkingConfig:
    vocabulary: str | None = None  # a table of ids, names and synonyms, or an OBO file
    candidates: Annotated[int, Range(1, 128)] = 16  # concepts that the encoder reads for each mention
    threshold: Annotated[float, PROBABILITY] = 0.4  # the least probability of an id that is given


@dataclass(frozen=True)
class OrderingConfig:
    markdown_encoder: str | None = None  # a second encoder, for markdown cells
    cached: bool = True  # train only the decoders, on cell vectors that are made once
    cache: str | None = None  # the folder of those vectors
    layers: Annotated[int, Range(1, 1000)] = 2  # pairs of decoder layers
    dropout: Annotated[float, FRACTION] = 0.1
    matcher: bool = False
    reviser: bool = False
    max_weight: Annotated[float, NOT_NEGATIVE] = 0.02  # of a table's largest loss, beside its mean
    sum_weight: Annotated[float, NOT_NEGATIVE] = 0.0  # of its summed loss
    size_power: Annotated[float, Range(0, 2)] = 1.0  # how much more often large notebooks are trained on
    folds: Annotated[int | None, Range(2)] = None  # divide the training notebooks, and hold `fold` out as dev
    fold: Annotated[int, NOT_NEGATIVE] = 0


@dataclass(frozen=True)
class StageConfig:
    train: tuple[Source, ...]
    dev: tuple[Source, ...] | None = None
    test: tuple[Source, ...] | None = None
    name: str | None = None


@dataclass(frozen=True)
class ContinualConfig:
    stages: tuple[StageConfig, ...] = ()
    after: str | None = None  # the finished run, or any tagger, to continue from
    baseline: Literal["plain", "joint"] | None = None  # turns the three methods off
    # For these three, None inherits from `after`.
    ewc: Annotated[float | None, NOT_NEGATIVE] = None  # EWC's lambda
    replay: Annotated[int | None, NOT_NEGATIVE] = None  # sentences kept from each stage
    distil: Annotated[float | None, NOT_NEGATIVE] = None  # the weight of distillation from the stage before
    fisher_examples: Annotated[int, NOT_NEGATIVE] = 200
    replay_batch: Annotated[int, Range(0, 100_000)] = 2  # kept sentences that are added to each batch


@dataclass(frozen=True)
class TeacherConfig:
    ckpt: tuple[str, ...] = ()  # several teach the mean of their probabilities
    terms: str | None = None  # a term list, in the place of `ckpt`
    coverage: Annotated[float, Range(0, 1, low_included=False)] = 0.5  # the share of the entities that the list finds
    unlabelled: tuple[Source, ...] = ()
    temperature: Annotated[float, POSITIVE] = 1.0
    confidence: Annotated[float, PROBABILITY] = 0.0  # a word is not taught if the teacher is less sure than this
    rename: dict[str, str | None] | None = None  # the teacher's types to the student's
    labels: tuple[str, ...] = ()  # names for a teacher's LABEL_0, LABEL_1, ...


@dataclass(frozen=True)
class TrackingConfig:
    tensorboard: bool = False
    wandb: str | None = None  # the name of a project


@dataclass(frozen=True)
class Config:
    task: str = "tagging"  # a name in the table of ner/tasks.py
    # The seed of new weights, of the order of examples and of dropout. torch takes none of more than 64 bits.
    seed: Annotated[int, Range(0, 2**64, high_included=False)] = 0
    encoder: EncoderConfig = EncoderConfig()
    data: DataConfig = DataConfig()
    train: TrainConfig = TrainConfig()
    tagging: TaggingConfig = TaggingConfig()
    augment: AugmentConfig = AugmentConfig()
    relations: RelationsConfig = RelationsConfig()
    linking: LinkingConfig = LinkingConfig()
    ordering: OrderingConfig = OrderingConfig()
    continual: ContinualConfig = ContinualConfig()
    teacher: TeacherConfig = TeacherConfig()
    tracking: TrackingConfig = TrackingConfig()
    chosen: tuple[str, ...] = ()  # a run's record of the keys that it chose
    # The dotted keys that the user set, while the others may still be chosen. It is neither read nor stored.
    given: frozenset[str] | None = field(default=None, compare=False, repr=False)


COMMON_KEYS = ("task", "seed", "encoder", "data", "train", "tracking", "chosen", "given")  # the rest belong to tasks
