"""Reads and writes an encoder's weights under the names that transformers gives them, holding one copy at a time."""

import pickle
import re
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path

import torch
from torch import Tensor, nn

from ner.encoder.architecture import Family, ModelConfig
from ner.encoder.files import CheckpointFiles
from ner.encoder.model import Encoder
from ner.messages import UserError
from ner.storage import read_json
from ner.tensorfile import TensorFile

TENSORFLOW_NAMES = {"gamma": "weight", "beta": "bias"}
PRETRAINING_HEADS = {"pooler", "cls", "lm_head"}
REMEDY = "copy or download it again"


class StoredWeights:
    """A checkpoint's tensors, by their names without the model's prefix. Each can be taken once."""

    def __init__(self, files: CheckpointFiles, family: Family) -> None:
        self.checkpoint_name = files.name
        self.encoder_modules = {name.partition(".")[0] for names in family.weight_names.values() for name in names}
        self.readers: dict[str, Callable[[], Tensor]] = {}
        for path in _weight_files(files):
            for stored_name, reader in _open_weights(path).items():
                module, _, kind = stored_name.removeprefix(f"{family.weight_prefix}.").rpartition(".")
                if module.endswith("LayerNorm"):
                    kind = TENSORFLOW_NAMES.get(kind, kind)
                self.readers[f"{module}.{kind}" if module else kind] = reader

    def __contains__(self, name: str) -> bool:
        return name in self.readers

    def take(self, name: str, shape: tuple[int, ...] | None = None) -> Tensor:
        """Returns a tensor, in fp32 unless it holds whole numbers, and checks that it has this `shape`."""
        if name not in self:
            raise UserError(f"{self.checkpoint_name} lacks the weight {name}; the checkpoint is incomplete")
        tensor = self.readers.pop(name)()
        if shape is not None and tensor.shape != shape:
            found = tuple(tensor.shape)
            raise UserError(f"{self.checkpoint_name}: {name} has shape {found}, but config.json implies {shape}")
        return (tensor.float() if tensor.is_floating_point() else tensor).contiguous()

    def beyond_encoder(self) -> list[str]:
        """Names the tensors not yet taken that are neither the encoder's nor left from its pretraining."""
        return [name for name in self.readers if name.partition(".")[0] not in self.encoder_modules | PRETRAINING_HEADS]

    def load_into(self, module: nn.Module, prefix: str = "") -> None:
        """Fills all of a module's weights from those whose names start with `prefix`."""
        for name, weight in module.state_dict(prefix=prefix).items():
            weight.copy_(self.take(name, tuple(weight.shape)))


def _weight_files(files: CheckpointFiles) -> list[Path]:
    """Returns the one file of weights, or its shards."""
    for filename in ("model.safetensors", "pytorch_model.bin"):
        if whole := files.find(filename):
            return [whole]
        if index := files.find(f"{filename}.index.json"):
            shards = []
            for shard_name in sorted(set(read_json(index)["weight_map"].values())):
                if not (shard := files.find(shard_name)):
                    raise files.error(f"lacks the shard {shard_name}; {REMEDY}")
                shards.append(shard)
            return shards
    raise files.error("has no weights: found neither model.safetensors nor pytorch_model.bin")


def _open_weights(path: Path) -> dict[str, Callable[[], Tensor]]:
    """Returns a function that reads each tensor of a file, by its stored name."""
    if path.suffix == ".safetensors":
        file = TensorFile(path, REMEDY)
        # safetensors.save_model stores tied weights once, and lists each name left out with the name that it kept.
        tied = {name: kept for name, kept in file.metadata.items() if kept in file.names}
        stored_as = tied | {name: name for name in file.names}
        return {name: partial(file.read, stored) for name, stored in stored_as.items()}
    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        reason = "it holds more than tensors" if isinstance(error, pickle.UnpicklingError) else error
        raise UserError(f"{path} cannot be read as weights ({reason}); {REMEDY}") from error
    return {name: partial(tensors.pop, name) for name in tensors}


def stored_names(parameter_name: str, family: Family) -> list[str]:
    """Returns the checkpoint's names, without the model's prefix, for one of our parameters."""
    module, _, kind = parameter_name.rpartition(".")
    in_layer = re.fullmatch(r"layers\.(\d+)\.(.+)", module)
    if not in_layer:
        return [f"{name}.{kind}" for name in family.weight_names[module]]
    index, module = in_layer.groups()
    return [f"{name.format(index)}.{kind}" for name in family.weight_names["layers.{}." + module]]


def import_encoder(config: ModelConfig, family: Family, weights: StoredWeights) -> Encoder:
    """Builds an encoder from stored weights. It is never given random ones."""
    with torch.device("meta"):
        encoder = Encoder(config, family)
    state = {}
    for parameter_name, parameter in encoder.named_parameters():
        names = stored_names(parameter_name, family)
        part_shape = (len(parameter) // len(names), *parameter.shape[1:])
        parts = [weights.take(name, part_shape) for name in names]
        state[parameter_name] = parts[0] if len(parts) == 1 else torch.cat(parts)
    encoder.load_state_dict(state, assign=True)
    return encoder


@torch.no_grad()
def export_encoder(encoder: Encoder) -> dict[str, Tensor]:
    """Returns an encoder's weights as transformers would store them. A parametrized one, such as LoRA's, is merged."""
    with torch.device("meta"):
        plain_names = list(Encoder(encoder.config, encoder.family).state_dict())
    if added := [name for name in encoder.state_dict() if name not in plain_names and ".parametrizations." not in name]:
        raise UserError(
            f"the encoder has a weight {added[0]}, for which a checkpoint has no place; merge it first, "
            "or add it with torch.nn.utils.parametrize as examples/lora.py does"
        )
    tensors = {}
    for parameter_name in plain_names:
        names = stored_names(parameter_name, encoder.family)
        for name, part in zip(names, attrgetter(parameter_name)(encoder).chunk(len(names)), strict=True):
            tensors[f"{encoder.family.weight_prefix}.{name}"] = part
    return tensors
