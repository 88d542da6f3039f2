"""Reads a tagger's settings from ner.json, which a checkpoint and an export both have."""

from dataclasses import asdict
from typing import NamedTuple

from ner import schema
from ner.config.sections import EncoderConfig, TaggingConfig
from ner.encoder.files import CheckpointFiles
from ner.messages import UserError
from ner.scoring.calibration import Calibration
from ner.storage import check_format
from ner.tagging.predictor import WordRules
from ner.text.span_limits import SpanLimits

FORMAT = 2  # 1 had no tagging.head (so softmax), text_rules (so rules 1), reach (so flat) or calibration


class StoredSettings(NamedTuple):
    tagging: TaggingConfig
    encoder: EncoderConfig
    limits: SpanLimits
    calibration: Calibration
    word_rules: WordRules


def read_settings(files: CheckpointFiles, decoding: str | None) -> StoredSettings:
    """Returns the defaults for a tagger from elsewhere. `decoding` takes the place of the stored one."""
    ner_json = files.ner_json
    if ner_json:
        check_format(ner_json, FORMAT, f"{files.name}/ner.json")
    try:
        tagging = schema.build(TaggingConfig, ner_json.get("tagging"), "tagging")
        encoder = schema.build(EncoderConfig, {"max_length": ner_json.get("max_length", 512)})
        limits = schema.build(SpanLimits, ner_json.get("reach"), "reach")
        calibration = schema.build(Calibration, ner_json.get("calibration"), "calibration")
    except UserError as error:
        raise UserError(f"{files.name}/ner.json: {error}") from error
    if decoding:
        tagging = schema.build(TaggingConfig, asdict(tagging) | {"decoding": decoding})
    return StoredSettings(tagging, encoder, limits, calibration, stored_word_rules(files))


def stored_word_rules(files: CheckpointFiles) -> WordRules:
    """Returns how a checkpoint's training data wrote words. Corpora from elsewhere nearly all keep compounds whole."""
    if not files.ner_json:
        return WordRules(joins_compounds=True)
    stored = files.ner_json
    return WordRules(stored.get("joins_compounds", False), tuple(stored.get("units", ())))
