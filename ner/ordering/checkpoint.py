"""Starts, saves and loads an orderer.

A checkpoint is the first encoder's model folder, with ner.json, decoders.safetensors and perhaps markdown/.
"""

from pathlib import Path
from typing import NamedTuple

import torch

from ner import migrations
from ner.config.sections import EncoderConfig
from ner.encoder.files import CheckpointFiles
from ner.encoder.pretrained import Pretrained, load_pretrained
from ner.messages import UserError, note, warn
from ner.ordering.model import Decoders
from ner.ordering.orderer import Orderer
from ner.runs.run import Run
from ner.runs.task import LoadOptions
from ner.storage import check_format, write_json
from ner.tensorfile import TensorFile, write_tensors

FORMAT = 3
DECODERS_FILE = "decoders.safetensors"
MARKDOWN_FOLDER = "markdown"  # of the second encoder


class StoredShape(NamedTuple):
    layers: int
    max_lengths: list[int]  # one for each encoder
    matcher: bool
    reviser: bool


def save_orderer(orderer: Orderer, folder: Path, encoders_are_frozen: bool) -> None:
    shape = StoredShape(
        layers=len(orderer.decoders.gap_layers),
        max_lengths=[pretrained.max_length for pretrained in orderer.encoders],
        matcher=orderer.decoders.matcher is not None,
        reviser=orderer.decoders.reviser is not None,
    )
    write_json(folder / "ner.json", {"format": FORMAT, "task": "ordering", "ordering": shape._asdict()})
    write_tensors(folder / DECODERS_FILE, orderer.decoders.state_dict(), {"format": "pt"})
    # The first encoder comes last, as its weights mark the folder as complete. Frozen ones are written once.
    places = list(zip(orderer.encoders, (folder, folder / MARKDOWN_FOLDER), strict=False))
    for pretrained, place in reversed(places):
        if not (encoders_are_frozen and (place / "model.safetensors").exists()):
            pretrained.save(place, "Model", config_keys={}, head_weights={})


def load_orderer(files: CheckpointFiles, options: LoadOptions) -> Orderer:
    if options.decoding not in (None, "expected", "argmax"):
        raise UserError(f"a checkpoint that orders notebooks decodes by expected or argmax, not {options.decoding!r}")
    shape = _stored_shape(files)
    encoders = [
        load_pretrained(encoder_files, EncoderConfig(max_length=max_length))[0]
        for encoder_files, max_length in zip(_encoder_files(files), shape.max_lengths, strict=True)
    ]
    decoders = _new_decoders(encoders, shape.layers, 0.0, shape.matcher, shape.reviser)
    _load_decoders(decoders, files)
    return Orderer(encoders, decoders, options.hardware, options.decoding or "expected")


def start_orderer(run: Run) -> Orderer:
    """Makes a run's orderer. If its encoder is an earlier one, its encoders are taken, and its decoders if they fit."""
    settings = run.config.ordering
    torch.manual_seed(run.config.seed)
    files = run.open_encoder()
    sources = _encoder_files(files)
    if second := settings.markdown_encoder:
        revision = run.remember("second_revision", lambda: run.open_checkpoint(second, "the second encoder").revision)
        sources = [files, _encoder_files(run.open_checkpoint(second, "the second encoder", revision))[-1]]
    encoders = [load_pretrained(source, run.config.encoder)[0] for source in sources]
    decoders = _new_decoders(encoders, settings.layers, settings.dropout, settings.matcher, settings.reviser)
    if "ordering" in files.ner_json:
        shape = _stored_shape(files)
        stored = {"layers": shape.layers, "matcher": shape.matcher, "reviser": shape.reviser}
        if all(getattr(settings, key) == value for key, value in stored.items()) and not second:
            _load_decoders(decoders, files)
            note(f"decoders: going on from those of {files.name}")
        else:
            needed = ", ".join(f"ordering.{key}={value}".lower() for key, value in stored.items())
            warn(f"the decoders start afresh; those of {files.name} need {needed} and no other second encoder")
    return Orderer(encoders, decoders, run.hardware)


def _stored_shape(files: CheckpointFiles) -> StoredShape:
    if "ordering" not in files.ner_json:
        raise UserError(f"{files.name} does not order notebooks; train a model that does, with task: ordering")
    check_format(files.ner_json, FORMAT, f"{files.name}/ner.json")
    try:
        stored = migrations.orderer_shape(files.ner_json)
        max_lengths = list(map(int, stored["max_lengths"]))
        return StoredShape(int(stored["layers"]), max_lengths, bool(stored["matcher"]), bool(stored["reviser"]))
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{files.name}/ner.json is damaged ({error!r}); restore it") from error


def _encoder_files(files: CheckpointFiles) -> list[CheckpointFiles]:
    """Returns the files of each encoder in a checkpoint. Only an orderer can have two."""
    if "ordering" in files.ner_json and len(_stored_shape(files).max_lengths) > 1:
        return [files, CheckpointFiles(files.name, files.revision, MARKDOWN_FOLDER)]
    return [files]


def _new_decoders(encoders: list[Pretrained], layers: int, dropout_p: float, matcher: bool, reviser: bool) -> Decoders:
    code_size = encoders[0].encoder.config.hidden_size
    markdown_size = encoders[-1].encoder.config.hidden_size
    return Decoders(code_size, markdown_size, layers, dropout_p, matcher, reviser)


def _load_decoders(decoders: Decoders, files: CheckpointFiles) -> None:
    if not (path := files.find(DECODERS_FILE)):
        raise UserError(f"{files.name} lacks {DECODERS_FILE}; the checkpoint is incomplete")
    try:
        decoders.load_state_dict(TensorFile(path).read_all())
    except RuntimeError as error:
        raise UserError(f"{path} is damaged or fits another encoder ({error}); restore it") from error
