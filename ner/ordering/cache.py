"""Keeps cell vectors on disk, a few thousand a file, so that no run has to encode them again."""

import hashlib
import json
import time
from pathlib import Path

import torch
from torch import Tensor

from ner.encoder.model import Encoder
from ner.encoder.pretrained import Pretrained
from ner.messages import UserError, note, warn
from ner.ordering.cells import TokenIds
from ner.ordering.orderer import Orderer
from ner.tensorfile import TensorFile, write_tensors
from ner.training.distributed import World
from ner.training.log import SECONDS_BETWEEN_LINES

FORMAT = 1
CELLS_PER_FILE = 2048
PRECISION_KEYS = {"fp32": False, "bf16": True, "fp16": "fp16"}  # as they enter the names of stored files


def cached_vectors(
    folder: Path, orderer: Orderer, world: World, pretrained: Pretrained, cells: list[TokenIds]
) -> Tensor:
    """Returns what `Orderer.vectors` would. The ranks share the encoding of the files that are missing."""
    # Sorted, so that any division of the same notebooks into folds gets the same files.
    distinct = sorted(set(map(tuple, cells)), key=lambda ids: (len(ids), ids))
    starts = range(0, len(distinct), CELLS_PER_FILE)
    chunks = [list(map(list, distinct[start : start + CELLS_PER_FILE])) for start in starts]
    # A file is named by all that its vectors depend on, so a stale one is never found.
    maker = [FORMAT, digest_of(pretrained.encoder), PRECISION_KEYS[orderer.hardware.precision]]
    digests = [hashlib.sha256(json.dumps([maker, chunk]).encode()).hexdigest() for chunk in chunks]
    paths = [folder / f"{digest[:32]}.safetensors" for digest in digests]

    last_line = time.monotonic()
    for number in range(world.rank, len(chunks), world.size):
        _read_or_encode(orderer, paths[number], pretrained, chunks[number])
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            note(f"encoding cells: part {number + 1} of {len(chunks)}")
            last_line = time.monotonic()
    world.barrier()

    parts = [_read_or_encode(orderer, path, pretrained, chunk) for path, chunk in zip(paths, chunks, strict=True)]
    table = torch.cat([torch.zeros(0, pretrained.encoder.config.hidden_size), *parts])
    row_of = {ids: row for row, ids in enumerate(distinct)}
    return table[[row_of[tuple(ids)] for ids in cells]]


def _read_or_encode(orderer: Orderer, path: Path, pretrained: Pretrained, cells: list[TokenIds]) -> Tensor:
    if path.exists():
        try:
            return TensorFile(path).read("vectors")
        except UserError:
            warn(f"{path} is damaged, so its cells are encoded again")
    vectors = orderer.vectors(pretrained, cells)
    write_tensors(path, {"vectors": vectors}, {"format": str(FORMAT)})
    return vectors


def digest_of(encoder: Encoder) -> str:
    """Returns a hash that two encoders share if they give the same vectors."""
    digest = hashlib.sha256(str(encoder.config.num_heads).encode())
    for weight in encoder.parameters():
        digest.update(weight.detach().cpu().numpy().data)
    return digest.hexdigest()
