"""The table of encoder families, by the `model_type` in a checkpoint's config.json."""

from ner.encoder.architecture import ConfigJson, Family, ModelConfig
from ner.encoder.families import bert, convolutions, deberta, distilbert, modernbert
from ner.messages import UserError

FAMILIES: dict[str, Family] = {
    "bert": bert.BERT,
    "roberta": bert.ROBERTA,
    "xlm-roberta": bert.XLM_ROBERTA,
    "camembert": bert.CAMEMBERT,
    "electra": bert.ELECTRA,
    "distilbert": distilbert.DISTILBERT,
    "modernbert": modernbert.MODERNBERT,
    "deberta-v2": deberta.DEBERTA,
    convolutions.MODEL_TYPE: convolutions.CONVOLUTIONS,
}


def model_type_of(config: ConfigJson, name: str) -> str:
    """Returns the key in FAMILIES of the checkpoint called `name`. Early checkpoints give no `model_type`."""
    model_type = config.get("model_type")
    classes = " ".join(config.get("architectures") or [])
    for candidate, family in FAMILIES.items():
        if not model_type and classes.startswith((f"{family.class_name}For", f"{family.class_name}Model")):
            model_type = candidate
    # The first BERT configs name no class either. They have two token types, where RoBERTa's have one.
    if not model_type and not classes and config.get("type_vocab_size") == 2:
        model_type = "bert"
    if model_type not in FAMILIES:
        raise UserError(f"{name}: the architecture {model_type!r} is not supported; use one of {', '.join(FAMILIES)}")
    return model_type


def read_model_config(config: ConfigJson, name: str) -> ModelConfig:
    """Reads the config.json of the checkpoint called `name`, and refuses what its family cannot run."""
    family = FAMILIES[model_type_of(config, name)]
    if config.get("is_decoder"):
        raise UserError(f"{name}: is_decoder is set in config.json, and only bidirectional encoders are supported")
    try:
        return family.read_config(config)
    except KeyError as error:
        raise UserError(f"{name}: config.json lacks the key {error}; add it") from error
    except UserError as error:
        raise UserError(f"{name}: {error}") from error
