"""An encoder together with its tokenizer and its config.json: what every task starts from and saves."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from ner.config.sections import EncoderConfig
from ner.encoder.architecture import ConfigJson, Family
from ner.encoder.casing import add_case
from ner.encoder.families import FAMILIES, convolutions, model_type_of, read_model_config
from ner.encoder.files import CheckpointFiles
from ner.encoder.model import Encoder
from ner.encoder.subwords import Subwords, load_subwords
from ner.encoder.weights import StoredWeights, export_encoder, import_encoder
from ner.messages import UserError, counted
from ner.storage import write_json
from ner.tensorfile import write_tensors

# These keys of config.json describe the checkpoint that we started from, and would be wrong for ours.
STALE_KEYS = (
    *("_name_or_path", "torch_dtype", "transformers_version"),
    *("_num_labels", "num_labels", "auto_map", "tokenizer_class"),
)


@dataclass
class Pretrained:
    encoder: Encoder
    subwords: Subwords
    config_json: ConfigJson
    max_length: int  # of a window, in subwords

    def save(self, folder: Path, model_class: str, config_keys: ConfigJson, head_weights: dict[str, Tensor]) -> None:
        """Writes a model folder for transformers. `model_class` is the end of its class name, such as "Model"."""
        config = {key: value for key, value in self.config_json.items() if key not in STALE_KEYS}
        config["architectures"] = [self.encoder.family.class_name + model_class]
        config["dtype"] = "float32"
        write_json(folder / "config.json", config | config_keys)
        self.subwords.save(folder, self.max_length)
        # The weights come last, so a folder that has them is complete.
        write_tensors(folder / "model.safetensors", export_encoder(self.encoder) | head_weights, {"format": "pt"})


def load_pretrained(files: CheckpointFiles, settings: EncoderConfig) -> tuple[Pretrained, StoredWeights]:
    """Returns the encoder as `settings` ask for it, and the stored weights that are left over, such as a head's."""
    if files.is_export:
        raise UserError(f"{files.name} is an export, which can only tag; give the checkpoint that it was made from")
    model_type = model_type_of(files.config, files.name)
    family = FAMILIES[model_type]
    available_layers = read_model_config(files.config, files.name).num_layers
    if settings.layers and settings.layers > available_layers:
        raise UserError(f"encoder.layers is {settings.layers}, but {files.name} has only {available_layers}")
    if settings.convolutions and (settings.layers or settings.freeze_layers):
        raise UserError("encoder.convolutions replaces all layers, so none can be kept or frozen")

    config_json = _with_settings(files.config | {"model_type": model_type}, family, settings)
    config = read_model_config(config_json, files.name)
    if settings.freeze_layers > config.num_layers:
        layers = counted(config.num_layers, "layer")
        raise UserError(f"encoder.freeze_layers is {settings.freeze_layers}, but the encoder has {layers}")
    subwords = load_subwords(files)
    if (size := subwords.tokenizer.get_vocab_size()) > config.vocab_size:
        raise UserError(f"{files.name}: the tokenizer has {size} entries and the model {config.vocab_size}")

    weights = StoredWeights(files, family)
    encoder = import_encoder(config, family, weights)
    if settings.add_case:
        add_case(encoder, subwords)
        config_json["vocab_size"] = encoder.config.vocab_size
    if settings.convolutions:
        config_json = convolutions.config_over(encoder.config, settings.convolutions)
        encoder = _with_new_layers(encoder, config_json)
    encoder.freeze(settings.freeze_embeddings, settings.freeze_layers)
    max_length = min(settings.max_length, config.max_length)
    return Pretrained(encoder, subwords, config_json, max_length), weights


def _with_new_layers(encoder: Encoder, config_json: ConfigJson) -> Encoder:
    """Returns an encoder of random convolutions over this one's word embeddings."""
    new = Encoder(convolutions.read_convolutions_config(config_json), convolutions.CONVOLUTIONS)
    new.embeddings.words = encoder.embeddings.words
    return new


def _with_settings(config_json: ConfigJson, family: Family, settings: EncoderConfig) -> ConfigJson:
    """Writes `encoder.layers` and `encoder.dropout` into a copy of config.json, so that a saved model keeps them."""
    edited = dict(config_json)
    if settings.layers is not None:
        edited[family.layers_key] = settings.layers
        if edited.get("layer_types"):  # transformers wants one for each layer, in any family
            edited["layer_types"] = edited["layer_types"][: settings.layers]
    if settings.dropout is not None:
        edited.update(dict.fromkeys(family.dropout_keys, settings.dropout))
    return edited
