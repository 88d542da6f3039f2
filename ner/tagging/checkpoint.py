"""Starts, saves and loads a tagger. A checkpoint is a transformers model folder plus our small ner.json."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from ner.config.sections import EncoderConfig, TaggingConfig
from ner.encoder.files import CheckpointFiles
from ner.encoder.pretrained import Pretrained, load_pretrained
from ner.encoder.weights import StoredWeights
from ner.hardware import Hardware
from ner.messages import UserError, counted, warn
from ner.runs.task import LoadOptions
from ner.storage import write_json
from ner.tagging.heads import head_named, with_head_defaults
from ner.tagging.model import TaggingModel
from ner.tagging.ner_json import FORMAT, StoredSettings, read_settings
from ner.tagging.predictor import WordRules
from ner.tagging.tagger import Tagger
from ner.tagging.warm_start import by_module, warm_start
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
    stored = StoredSettings(
        tagger.settings, tagger.max_length, tagger.word_rules, tagger.limits, tagger.calibration, tagger.carried
    )
    return {"format": FORMAT, "task": "tagging"} | asdict(stored)


def load_tagger(files: CheckpointFiles, options: LoadOptions) -> Tagger:
    tagger, weights = read_tagger(files, options)
    if files.task == "tagging" and (unused := weights.beyond_encoder()):
        problem = f"{files.name} has weights that the {tagger.settings.head} head does not read: {by_module(unused)}"
        remedy = f"fine-tune it first: {_train_command(files)}"
        if any("weight_hh" in name for name in unused):  # a recurrent layer, whose output the classifier expects
            raise UserError(f"{problem}. Without them its tags would be wrong; {remedy}")
        warn(f"{problem}. Its tags may differ from its makers'; to be sure of them, {remedy}")
    return tagger


def _train_command(files: CheckpointFiles) -> str:
    return f"ner train --set {shlex.quote(f'encoder.name={files.name}')}"


def read_tagger(files: CheckpointFiles, options: LoadOptions) -> tuple[Tagger, StoredWeights]:
    """Loads a tagger of ours or from elsewhere, and returns it with the stored weights that it did not need."""
    stored = read_settings(files, options.decoding)
    pretrained, weights = load_pretrained(files, EncoderConfig(max_length=stored.max_length))
    if not _is_tagger(files, weights):
        raise UserError(f"{files.name} has no tagging head; fine-tune it first: {_train_command(files)}")
    model = _new_model(pretrained, stored_labels(files, options.labels, LABELS_IN_A_COMMAND), stored.tagging)
    weights.load_into(model.head_transform, TRANSFORM_PREFIX)
    weights.load_into(model.head)
    model.head.limits = stored.span_limits
    tagger = Tagger(model, pretrained, stored.word_rules, options.hardware)
    tagger.calibration = stored.calibration
    tagger.carried = stored.carried or {}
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
        warm_start(model.head, weights, old_labels)
        model.head.widen_limits(read_settings(files).span_limits)
    return Tagger(model, pretrained, word_rules, hardware)


def _new_model(pretrained: Pretrained, labels: list[str], settings: TaggingConfig) -> TaggingModel:
    encoder = pretrained.encoder
    head_transform = encoder.family.head_transform(encoder.config)
    head = head_named(settings.head)(encoder.config, labels, with_head_defaults(settings))
    return TaggingModel(encoder, head_transform, head)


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
