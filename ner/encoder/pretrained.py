"""An encoder together with its tokenizer and its config.json: what every task starts from and saves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ner.config.sections import EncoderConfig
from ner.encoder.architecture import FAMILIES, edit_config, read_architecture
from ner.encoder.casing import add_case
from ner.encoder.files import CheckpointFiles
from ner.encoder.model import Encoder
from ner.encoder.subwords import Subwords, load_subwords
from ner.encoder.weights import StoredWeights, export_encoder, load_encoder, write_tensors
from ner.messages import UserError, counted
from ner.storage import write_json


@dataclass
class Pretrained:
    encoder: Encoder
    subwords: Subwords
    config: dict[str, Any]
    max_length: int
    revision: str | None = None

    def save(self, folder: Path, config: dict[str, Any], head: dict[str, Tensor]) -> None:
        """Write a model folder for transformers, with a task's own `config` keys and `head` weights."""
        family = self.encoder.shape.family
        stale = ("_name_or_path", "torch_dtype", "transformers_version", "_num_labels", "num_labels", "auto_map")
        base = {key: value for key, value in self.config.items() if key not in stale}
        ours = {"model_type": family, "architectures": [f"{FAMILIES[family][1]}ForTokenClassification"]}
        write_json(folder / "config.json", base | ours | {"dtype": "float32"} | config)
        self.subwords.save(folder, self.max_length)
        # The weights come last, so a folder that has them is complete.
        write_tensors(folder / "model.safetensors", export_encoder(self.encoder) | head, {"format": "pt"})


def load_pretrained(files: CheckpointFiles, settings: EncoderConfig) -> tuple[Pretrained, StoredWeights]:
    """The encoder as `settings` ask for it, and the stored weights that are left over, such as a head's."""
    available = read_architecture(files.config, files.name).layers
    if (settings.layers or 0) > available:
        raise UserError(f"encoder.layers is {settings.layers}, but {files.name} has only {available}")
    config = edit_config(files.config, settings.layers, settings.dropout)
    shape = read_architecture(config, files.name)
    if settings.freeze_layers > shape.layers:
        raise UserError(
            f"encoder.freeze_layers is {settings.freeze_layers}, but the encoder has {counted(shape.layers, 'layer')}"
        )
    subwords = load_subwords(files)
    if (size := subwords.tokenizer.get_vocab_size()) > shape.vocabulary:
        raise UserError(f"{files.name}: the tokenizer has {size} entries and the model {shape.vocabulary}")
    weights = StoredWeights(files, shape.family)
    encoder = load_encoder(shape, weights)
    if settings.add_case:
        add_case(encoder, subwords)
        config |= {"vocab_size": encoder.shape.vocabulary}
    encoder.freeze(settings.freeze_embeddings, settings.freeze_layers)
    return Pretrained(encoder, subwords, config, min(settings.max_length, shape.max_length), files.revision), weights
