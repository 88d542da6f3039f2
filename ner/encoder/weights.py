"""Reading and writing weights in the layout of transformers, holding one copy of them at a time."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ner.encoder.architecture import FAMILIES, Architecture
from ner.encoder.files import CheckpointFiles
from ner.encoder.model import Encoder
from ner.encoder.names import plain_name, their_names
from ner.messages import UserError
from ner.storage import read_json, replacing


class StoredWeights:
    """A checkpoint's tensors by their plain names. Each can be taken once."""

    def __init__(self, files: CheckpointFiles, family: str) -> None:
        self.name = files.name
        self.readers: dict[str, Callable[[], Tensor]] = {}
        for path in _weight_files(files):
            try:
                if path.suffix == ".safetensors":
                    # Read rather than mapped: mapped pages would count as a second copy.
                    file = safe_open(path, framework="pt", backend="pread")
                    names, read = file.keys(), file.get_tensor
                else:
                    tensors = torch.load(path, map_location="cpu", weights_only=True)
                    names, read = list(tensors), tensors.pop
            except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
                reason = "it holds more than tensors" if isinstance(error, pickle.UnpicklingError) else error
                raise UserError(f"{path} cannot be read as weights ({reason}); copy or download it again") from error
            self.readers.update({plain_name(name, family): partial(read, name) for name in names})

    def __contains__(self, name: str) -> bool:
        return name in self.readers

    def take(self, name: str, shape: tuple[int, ...]) -> Tensor:
        if name not in self:
            raise UserError(f"{self.name} lacks the weight {name}; the checkpoint is incomplete")
        tensor = self.readers.pop(name)()
        if tensor.shape != shape:
            raise UserError(f"{self.name}: {name} has shape {tuple(tensor.shape)}, but config.json implies {shape}")
        return tensor.float().contiguous()


def _weight_files(files: CheckpointFiles) -> list[Path]:
    for filename in ("model.safetensors", "pytorch_model.bin"):
        if whole := files.find(filename):
            return [whole]
        if index := files.find(f"{filename}.index.json"):
            shards = {name: files.find(name) for name in sorted(set(read_json(index)["weight_map"].values()))}
            if missing := [name for name, path in shards.items() if path is None]:
                raise UserError(f"{files.name} lacks the shard {missing[0]}; copy or download it again")
            return [path for path in shards.values() if path]
    raise UserError(f"{files.name} has no weights: found neither model.safetensors nor pytorch_model.bin")


def load_encoder(shape: Architecture, weights: StoredWeights) -> Encoder:
    with torch.device("meta"):
        encoder = Encoder(shape)
    state = {}
    for ours, parameter in encoder.named_parameters():
        names = their_names(ours, shape.family)
        parts = [weights.take(name, (len(parameter) // len(names), *parameter.shape[1:])) for name in names]
        state[ours] = parts[0] if len(parts) == 1 else torch.cat(parts)
    encoder.load_state_dict(state, assign=True)
    return encoder


def export_encoder(encoder: Encoder) -> dict[str, Tensor]:
    family = encoder.shape.family
    tensors = {}
    for ours, parameter in encoder.state_dict().items():
        names = their_names(ours, family)
        for name, part in zip(names, parameter.chunk(len(names)), strict=True):
            tensors[f"{FAMILIES[family][0]}.{name}"] = part
    return tensors


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    with replacing(path) as scratch:
        try:
            save_file(tensors, scratch, metadata)
        except SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from error
