"""Safetensors files that are written whole or not at all, with a checksum for every tensor."""

import json
import zlib
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ner.messages import UserError
from ner.storage import WRITER, replacing

CHECKSUMS = "ner_crc32"  # the key in the file's metadata


class TensorFile:
    """Reads tensors one at a time, and verifies them if the file has checksums."""

    def __init__(self, path: Path, remedy: str = "restore it") -> None:
        self.path = path
        self.remedy = remedy
        try:
            # Read rather than mapped: mapped pages would count as a second copy of the weights.
            self.file = safe_open(path, framework="pt", backend="pread")
            self.metadata: dict[str, str] = self.file.metadata() or {}
            self.checksums: dict[str, int] = json.loads(self.metadata.get(CHECKSUMS, "{}"))
        except (SafetensorError, ValueError, FileNotFoundError) as error:
            raise self._damaged(str(error)) from error
        self.names: list[str] = self.file.keys()

    def read(self, name: str) -> Tensor:
        try:
            tensor = self.file.get_tensor(name)
        except SafetensorError as error:
            raise self._damaged(str(error)) from error
        if name in self.checksums and checksum(tensor) != self.checksums[name]:
            raise self._damaged(f"{name} does not match its checksum")
        return tensor

    def read_all(self) -> dict[str, Tensor]:
        return {name: self.read(name) for name in self.names}

    def _damaged(self, reason: str) -> UserError:
        return UserError(f"{self.path} is damaged, and cannot be read as weights ({reason}); {self.remedy}")


def checksum(tensor: Tensor, previous: int = 0) -> int:
    """Returns the CRC-32 of a tensor's bytes, going on from the `previous` one."""
    as_bytes = tensor.detach().cpu().flatten().view(torch.uint8)
    return zlib.crc32(as_bytes.numpy().data, previous)


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    if writer := WRITER.get():  # training goes on meanwhile, so the thread gets copies
        copies = {
            name: tensor.detach().to("cpu", copy=address_of(tensor) not in writer.unchanging)
            for name, tensor in tensors.items()
        }
        return writer.add(partial(write_tensors, path, copies, metadata))
    tensors = _unshared({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
    checksums = {name: checksum(tensor) for name, tensor in tensors.items()}
    with replacing(path) as scratch:
        try:
            save_file(tensors, scratch, metadata | {CHECKSUMS: json.dumps(checksums, sort_keys=True)})
        except SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from error
        _sort_header(scratch)


def address_of(tensor: Tensor) -> int:
    """Returns where a tensor's memory starts, which is the same for all its views."""
    return tensor.untyped_storage().data_ptr()


def _unshared(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies each tensor that shares its memory with an earlier one, as tied weights do. safetensors refuses those."""
    storages = set()
    unshared = {}
    for name, tensor in tensors.items():
        storage = address_of(tensor)
        unshared[name] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    return unshared


def _sort_header(path: Path) -> None:
    """Sorts the header's keys, so that equal weights give equal files. safetensors writes metadata in random order."""
    with path.open("rb+") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.dumps(json.loads(file.read(size)), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        file.seek(8)
        file.write(header.encode().ljust(size))
