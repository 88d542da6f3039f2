"""Reads a tagger's settings from ner.json, which a checkpoint and an export both have."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated

from ner import migrations, schema
from ner.config.sections import EncoderConfig, TaggingConfig
from ner.encoder.files import CheckpointFiles
from ner.messages import UserError
from ner.scoring.calibration import Calibration
from ner.storage import check_format
from ner.tagging.predictor import WordRules
from ner.text.span_limits import SpanLimits

FORMAT = 3


@dataclass(frozen=True)
class StoredSettings:
    """The defaults are those of a tagger from elsewhere, whose corpus will nearly always have kept compounds whole."""

    tagging: TaggingConfig = TaggingConfig()
    max_length: Annotated[int, schema.Range(8)] = EncoderConfig.max_length
    word_rules: WordRules = WordRules(joins_compounds=True)
    span_limits: SpanLimits = SpanLimits()
    calibration: Calibration = Calibration()
    carried: dict[str, float] | None = None


def read_settings(files: CheckpointFiles, decoding: str | None = None) -> StoredSettings:
    """Returns a checkpoint's settings. `decoding` takes the place of the stored one."""
    stored = StoredSettings()
    if files.ner_json:
        check_format(files.ner_json, FORMAT, f"{files.name}/ner.json")
        content = migrations.tagger_settings(files.ner_json)
        try:
            stored = schema.build(StoredSettings, {key: content.get(key) for key in vars(stored)})
        except UserError as error:
            raise UserError(f"{files.name}/ner.json: {error}") from error
    if decoding:
        return replace(stored, tagging=schema.build(TaggingConfig, asdict(stored.tagging) | {"decoding": decoding}))
    return stored
