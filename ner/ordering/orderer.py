"""Encoders and decoders, ready to order notebooks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ner.encoder.pretrained import Pretrained
from ner.hardware import Hardware, to_device
from ner.messages import UserError
from ner.ordering.batch import collate_notebooks
from ner.ordering.cells import Cells, TokenIds, encode_cells, tokenize_notebook
from ner.ordering.decoding import Tables, decode
from ner.ordering.model import Decoders
from ner.ordering.notebook import Notebook, parse_notebook, reordered

Vectoriser = Callable[[Pretrained, list[TokenIds]], Tensor]  # returns [cells, hidden_size], on the host


@dataclass
class Orderer:
    encoders: list[Pretrained]  # one for all cells, or one for code and one for markdown
    decoders: Decoders
    hardware: Hardware
    decoding: str = "expected"

    def __post_init__(self) -> None:
        self.decoders.to(self.hardware.device)
        for pretrained in self.encoders:
            pretrained.encoder.to(self.hardware.device)

    def order(self, notebook: dict[str, Any]) -> dict[str, Any]:
        """Returns a copy of a notebook, as `json.load` gives it, with its markdown cells in their predicted places."""
        parsed = parse_notebook(notebook, "", "order()")
        (encoded,) = self.encode([parsed])
        return reordered(notebook, parsed.arranged(decode(self.tables(encoded), self.decoding)))

    def vectors(self, pretrained: Pretrained, cells: list[TokenIds]) -> Tensor:
        pretrained.encoder.eval()
        with self.hardware.inference():
            return encode_cells(pretrained.encoder, cells, self.hardware.device).cpu()

    def encode(self, notebooks: Sequence[Notebook], vectorise: Vectoriser | None = None) -> list[Cells[Tensor]]:
        """Encodes the cells of all the notebooks together, with `vectors` or with a cache that stands in for it."""
        vectorise = vectorise or self.vectors
        tokenized = [tokenize_notebook(notebook, self.encoders) for notebook in notebooks]
        code = vectorise(self.encoders[0], [ids for cells in tokenized for ids in cells.code])
        markdown = vectorise(self.encoders[-1], [ids for cells in tokenized for ids in cells.markdown])
        code_parts = code.split([len(cells.code) for cells in tokenized])
        markdown_parts = markdown.split([len(cells.markdown) for cells in tokenized])
        parts = zip(code_parts, markdown_parts, tokenized, strict=True)
        return [Cells(code, markdown, cells.clues, cells.hints, cells.num_cut) for code, markdown, cells in parts]

    def tables(self, cells: Cells[Tensor]) -> Tables:
        """Returns the decoders' three outputs for one notebook, as probabilities."""
        if not len(cells.markdown):
            num_gaps = len(cells.code) + 1
            return [np.zeros((0, num_gaps)), np.zeros((0, num_gaps)), np.zeros((0, 0))]
        self.decoders.eval()
        device = self.hardware.device
        batch = collate_notebooks(to_device(cells.code, device), to_device(cells.markdown, device), [cells])
        with self.hardware.inference():
            tables = [table[0].sigmoid().cpu().numpy() for table in self.decoders(batch)]
        if any(np.isnan(table).any() for table in tables):
            raise UserError("the model's output is non-finite: its weights are damaged, or train.lr was too high")
        return tables
