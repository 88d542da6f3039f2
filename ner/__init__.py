"""Named-entity recognition in plain PyTorch. These functions are the whole public API; see docs/python.md."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ner.version import VERSION

# Each function imports what it needs, so that reading and scoring never wait for torch.
if TYPE_CHECKING:
    import torch
    from torch import nn

    from ner.data.source import Source
    from ner.encoder.words import WordEncoder
    from ner.linking.linker import Linker
    from ner.ordering.orderer import Orderer
    from ner.runs.fit import FitResult
    from ner.runs.folder import Report, Results
    from ner.scoring.scores import ScoreReport
    from ner.tagging.heads import Head
    from ner.tagging.predictor import Predictor
    from ner.text.document import Document

__all__ = ["evaluate", "fit", "load", "load_encoder", "read", "register_head", "score", "train"]
__version__ = VERSION

# ONNX Runtime reports to Microsoft unless this is set when it starts. It is set here because torch can start it too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def train(
    config: str | Path | Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> Results:
    """Runs a YAML file or a mapping of the same shape, as `ner train` does, and returns the content of results.json."""
    from ner import tasks
    from ner.runs.folder import default_folder

    folder = _as_path(out or default_folder(config), "out")
    return tasks.train(tasks.read_config(config), folder, resume, overwrite)


def load(
    ckpt: str | Path,
    *,
    device: str | torch.device = "auto",
    precision: str = "auto",
    decoding: str | None = None,
    labels: Sequence[str] = (),
    terms: str | Path | None = None,
    linker: str | Path | None = None,
    link_types: Sequence[str] = (),
) -> Predictor | Orderer | Linker:
    """Loads the model of a run folder, a checkpoint folder or a Hub name. Its task decides which kind it is."""
    from ner import schema, tasks
    from ner.runs.task import LoadOptions

    name = schema.convert(str, ckpt, "ckpt")
    precision = schema.convert(str, precision, "precision")
    options = LoadOptions(
        _device_name(device),
        precision,
        decoding,
        _as_names(labels, "labels"),
        terms=None if terms is None else str(_as_path(terms, "terms")),
        linker=None if linker is None else str(_as_path(linker, "linker")),
        link_types=_as_names(link_types, "link_types"),
    )
    return tasks.load(name, options)


def read(path: Any, **options: Any) -> list[Document]:
    """Returns the documents of a labelled file, folder, corpus or table in memory. The options are a source's."""
    from ner.data.corpora import read_corpus, warn_of_oddities

    corpus = read_corpus(_as_source(path, options))
    warn_of_oddities(corpus)
    return corpus.documents


def evaluate(ckpt: str | Path | Predictor, data: Any, **options: Any) -> Report:
    """Returns a checkpoint's or a loaded tagger's scores on one data set, as `ner evaluate --json` does."""
    from ner import tasks

    return tasks.evaluate_on(str(ckpt) if isinstance(ckpt, Path) else ckpt, _as_source(data, options))


def score(
    gold: Sequence[Any], predicted: Sequence[Any], *, scheme: str | None = None, symmetric: Sequence[str] = ()
) -> ScoreReport:
    """Returns strict scores, as `ner score --json` does. Each side is documents, tag lists, or `predict`'s records."""
    from ner.scoring.inputs import pair_values
    from ner.scoring.relations import undirected
    from ner.scoring.scores import score_passages

    passages = pair_values(gold, predicted, scheme)
    return score_passages(undirected(passages, _as_names(symmetric, "symmetric"), check=True))


def load_encoder(name: str | Path, **options: Any) -> WordEncoder:
    """Loads a pretrained encoder as an ordinary module, in eval mode. The options are a config's `encoder` keys."""
    from ner import schema
    from ner.config.sections import EncoderConfig
    from ner.encoder.files import CheckpointFiles
    from ner.encoder.pretrained import load_pretrained
    from ner.encoder.words import WordEncoder
    from ner.runs.folder import checkpoint_of

    settings = schema.build(EncoderConfig, {"name": name} | options, "encoder")
    pretrained, _ = load_pretrained(CheckpointFiles(checkpoint_of(settings.name), settings.revision), settings)
    return WordEncoder(pretrained).eval()


def fit(
    model: nn.Module,
    examples: Sequence[Any],
    collate: Callable[[list[Any]], Any],
    out: str | Path,
    *,
    validate: Callable[[], float] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    **settings: Any,
) -> FitResult:
    """Trains any module in our loop. The settings are a config's `train` keys.

    `model(collate(some_examples))` returns a summed loss and the count that it sums over. `validate()` returns a score
    for which higher is better, and the model is left with the weights that got the best.
    """
    from ner import schema
    from ner.config.sections import Config
    from ner.runs.fit import fit_own_model

    if "device" in settings:
        settings["device"] = _device_name(settings["device"])
    config = schema.build(Config, {"seed": seed, "train": settings})
    return fit_own_model(model, examples, collate, _as_path(out, "out"), validate, resume, overwrite, config)


def register_head(name: str, head: type[Head]) -> None:
    """Adds a subclass of `ner.tagging.heads.Head`, which a config can then choose with `tagging.head: NAME`."""
    from ner.tagging import heads

    heads.register(name, head)


def _as_source(data: Any, options: dict[str, Any]) -> Source:
    from ner import schema
    from ner.data.formats.memory import as_path
    from ner.data.source import Source

    return schema.build(Source, {"path": as_path(data)} | options, "source")


def _as_path(value: Any, name: str) -> Path:
    from ner.messages import UserError

    try:
        return Path(value)
    except TypeError:
        raise UserError(f"{name} should be a path, not {value!r:.60}") from None


def _as_names(value: Any, name: str) -> tuple[str, ...]:
    """Returns the names in any collection. One string is one name, and None is none."""
    from ner import schema

    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    return schema.convert(tuple[str, ...], list(value) if is_collection else value, name)


def _device_name(device: object) -> str:
    if isinstance(device, str):
        return device
    import torch

    from ner.messages import UserError

    if not isinstance(device, torch.device):
        raise UserError(f"device should be a torch.device, or a name such as 'cpu' or 'cuda:0', not {device!r:.60}")
    return str(device)
