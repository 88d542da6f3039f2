"""Starts, saves and loads a tagger. A checkpoint is a transformers model folder plus our small ner.json."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ner import schema
from ner.config.sections import EncoderConfig, TaggingConfig
from ner.encoder.files import CheckpointFiles
from ner.encoder.pretrained import Pretrained, load_pretrained
from ner.encoder.weights import StoredWeights
from ner.hardware import Hardware
from ner.messages import UserError, counted, note, warn
from ner.runs.task import LoadOptions
from ner.storage import write_json
from ner.tagging.decoding.decoder import types_of
from ner.tagging.heads import head_named, with_head_defaults
from ner.tagging.heads.head import Head
from ner.tagging.model import TaggingModel
from ner.tagging.ner_json import FORMAT, read_settings
from ner.tagging.predictor import WordRules
from ner.tagging.tagger import Tagger
from ner.text.span_limits import SpanLimits
from ner.text.tags import split_tag, standard_spellings, type_key

TRANSFORM_PREFIX = "head."  # of ModernBERT's layer below the classifier, in transformers
LABELS_IN_A_CONFIG = "encoder.labels: [O, B-PER, I-PER, ...]"
LABELS_IN_A_COMMAND = "--model-labels O,B-PER,I-PER,... (in Python, labels=[...])"


def save_tagger(
    tagger: Tagger, folder: Path, more_json: dict[str, Any] | None = None, more_weights: dict[str, Tensor] | None = None
) -> None:
    """Writes a checkpoint. A task that builds on the tagger adds its own keys of ner.json, and its own weights."""
    write_json(folder / "ner.json", settings_of(tagger) | (more_json or {}))
    labels = {
        "id2label": dict(enumerate(tagger.labels)),
        "label2id": {label: index for index, label in enumerate(tagger.labels)},
    }
    weights = tagger.model.head_transform.state_dict(prefix=TRANSFORM_PREFIX) | tagger.model.head.state_dict()
    tagger.pretrained.save(folder, "ForTokenClassification", labels, weights | (more_weights or {}))


def settings_of(tagger: Tagger) -> dict[str, Any]:
    """Returns the content of ner.json."""
    return {
        "format": FORMAT,
        "task": "tagging",
        "max_length": tagger.pretrained.max_length,
        **asdict(tagger.word_rules),
        "tagging": asdict(tagger.settings),
        "reach": asdict(tagger.limits),
        "calibration": asdict(tagger.calibration),
    }


def load_tagger(files: CheckpointFiles, options: LoadOptions) -> Tagger:
    return read_tagger(files, options)[0]


def read_tagger(files: CheckpointFiles, options: LoadOptions) -> tuple[Tagger, StoredWeights]:
    """Loads a tagger of ours or from elsewhere, and returns it with the stored weights that it did not need."""
    stored = read_settings(files, options.decoding)
    pretrained, weights = load_pretrained(files, stored.encoder)
    if not _is_tagger(files, weights):
        command = f"ner train --set {shlex.quote(f'encoder.name={files.name}')}"
        raise UserError(f"{files.name} has no tagging head; fine-tune it first: {command}")
    model = _new_model(pretrained, stored_labels(files, options.labels, LABELS_IN_A_COMMAND), stored.tagging)
    weights.load_into(model.head_transform, TRANSFORM_PREFIX)
    weights.load_into(model.head)
    model.head.limits = stored.limits
    tagger = Tagger(model, pretrained, stored.word_rules, options.hardware)
    tagger.calibration = stored.calibration
    tagger.may_be_iob1 = not files.ner_json
    return tagger, weights


def start_tagger(
    files: CheckpointFiles,
    encoder_settings: EncoderConfig,
    settings: TaggingConfig,
    labels: list[str],
    word_rules: WordRules,
    hardware: Hardware,
) -> Tagger:
    """Puts a new head for `labels` on an encoder. If that is a tagger, what it knows of these labels is kept."""
    pretrained, weights = load_pretrained(files, encoder_settings)
    model = _new_model(pretrained, labels, settings)
    transform_names = model.head_transform.state_dict(prefix=TRANSFORM_PREFIX)
    if all(name in weights for name in transform_names):
        weights.load_into(model.head_transform, TRANSFORM_PREFIX)
    if _is_tagger(files, weights):
        old_labels = stored_labels(files, encoder_settings.labels, LABELS_IN_A_CONFIG)
        _keep_known_labels(model.head, weights, old_labels, files.name)
        model.head.widen_limits(schema.build(SpanLimits, files.ner_json.get("reach"), "reach"))
    return Tagger(model, pretrained, word_rules, hardware)


def _new_model(pretrained: Pretrained, labels: list[str], settings: TaggingConfig) -> TaggingModel:
    encoder = pretrained.encoder
    head_transform = encoder.family.head_transform(encoder.config)
    head = head_named(settings.head)(encoder.config, labels, with_head_defaults(settings))
    return TaggingModel(encoder, head_transform, head)


def _keep_known_labels(head: Head, weights: StoredWeights, old_labels: list[str], name: str) -> None:
    """Copies the stored weights of each label that the new head has too, wherever that label now stands."""
    kept = [label for label in head.labels if label in old_labels]
    if not any(key in weights for key in (*head.label_axes, *head.type_axes)):
        note(f"head: starts afresh, since it can use no weight of the head of {name}")
        return
    for axes_by_key, old_names, new_names in (
        (head.label_axes, old_labels, head.labels),
        (head.type_axes, types_of(old_labels), head.types),
    ):
        shared = [item for item in new_names if item in old_names]
        for key, axes in axes_by_key.items():
            if key in weights:
                new = head.state_dict()[key]
                shape = tuple(len(old_names) if axis in axes else size for axis, size in enumerate(new.shape))
                old = weights.take(key, shape)
                new[_index_of(shared, new_names, axes, new)] = old[_index_of(shared, old_names, axes, old)]
    added = [label for label in head.labels if label not in old_labels]
    note(f"head: kept the rows of {name} for {', '.join(kept) or 'no label'}; new rows: {', '.join(added) or 'none'}")
    if lost := [label for label in old_labels if label != "O" and f"B{label[1:]}" not in head.labels]:
        warn(f"the training data has no {', '.join(lost)}, so the new tagger will not predict them")


def _index_of(wanted: list[str], labels: list[str], axes: tuple[int, ...], weight: Tensor) -> tuple[np.ndarray, ...]:
    """Returns the index that picks the `wanted` labels along a weight's `axes`, and everything along the others."""
    rows = [labels.index(label) for label in wanted]
    return np.ix_(*(rows if axis in axes else range(size) for axis, size in enumerate(weight.shape)))


def _is_tagger(files: CheckpointFiles, weights: StoredWeights) -> bool:
    """Tells whether a checkpoint has a tagging head. A sentence classifier's weights have the same names as one."""
    classes = " ".join(files.config.get("architectures") or [])
    has_token_classifier = "classifier.weight" in weights and not re.search("Sequence|MultipleChoice", classes)
    return "tagging" in files.ner_json or has_token_classifier


def stored_labels(files: CheckpointFiles, given: Sequence[str], remedy: str) -> list[str]:
    """Returns a checkpoint's labels, or the names that the user has `given` for them."""
    by_id = files.config.get("id2label") or {}
    stored = [by_id[key] for key in sorted(by_id, key=int)]
    if given and stored and len(given) != len(stored):
        names_given = counted(len(given), "name was", "names were")
        raise UserError(f"{files.name} has {len(stored)} labels, but {names_given} given")
    if not given and all(re.fullmatch(r"LABEL_\d+", label) for label in stored):
        raise UserError(f"{files.name} calls its labels LABEL_0, LABEL_1, ...; give their names in order with {remedy}")
    labels = list(given or stored)
    # Our own labels are exactly the types of the training data, and stay as they are.
    respell = bool(given) or not files.ner_json
    spellings: dict[str, set[str]] = {}
    for name in {split_tag(label)[1] for label in labels}:
        spellings.setdefault(type_key(name), set()).add(name)
    for names in (sorted(names) for names in spellings.values() if len(names) > 1):
        outcome = "they are read as one type" if respell else "it was trained to keep them apart"
        warn(f"{files.name} has the near-equal types {' and '.join(map(repr, names))}; {outcome}")
    return list(map(standard_spellings(labels).__getitem__, labels)) if respell else labels
