"""Encoders and decoders, ready to order notebooks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ner.encoder.pretrained import Pretrained
from ner.hardware import Hardware, to_device
from ner.messages import UserError
from ner.ordering.cells import TokenIds, TokenizedCells, encode_cells, tokenize_notebook
from ner.ordering.clues import Clues, clues_of
from ner.ordering.decoding import Tables, decode
from ner.ordering.model import Decoders
from ner.ordering.notebook import Notebook, parse_notebook, reordered

Vectoriser = Callable[[Pretrained, list[TokenIds]], Tensor]  # returns [cells, hidden_size], on the host


class Encoded(NamedTuple):
    """A notebook's cells as vectors, in the order of its `code` and `markdown`."""

    code: Tensor  # [code, hidden_size]
    markdown: Tensor  # [markdown, hidden_size]
    clues: Clues
    num_cut: int  # how many cells were longer than the token limit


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

    @property
    def for_code(self) -> Pretrained:
        return self.encoders[0]

    @property
    def for_markdown(self) -> Pretrained:
        return self.encoders[-1]

    def order(self, notebook: dict[str, Any]) -> dict[str, Any]:
        """Returns a copy of a notebook, as `json.load` gives it, with its markdown cells in their predicted places."""
        parsed = parse_notebook(notebook, "", "order()")
        (encoded,) = self.encode([parsed])
        return reordered(notebook, parsed.arranged(decode(self.tables(encoded), self.decoding)))

    def tokenize(self, notebook: Notebook) -> TokenizedCells:
        return tokenize_notebook(notebook, self.for_code, self.for_markdown)

    def vectors(self, pretrained: Pretrained, cells: list[TokenIds]) -> Tensor:
        pretrained.encoder.eval()
        with self.hardware.inference():
            return encode_cells(pretrained.encoder, cells, self.hardware.device).cpu()

    def encode(self, notebooks: Sequence[Notebook], vectorise: Vectoriser | None = None) -> list[Encoded]:
        """Encodes the cells of all the notebooks together, with `vectors` or with a cache that stands in for it."""
        vectorise = vectorise or self.vectors
        tokenized = list(map(self.tokenize, notebooks))
        code = vectorise(self.for_code, [ids for cells in tokenized for ids in cells.code])
        markdown = vectorise(self.for_markdown, [ids for cells in tokenized for ids in cells.markdown])
        code_parts = code.split([len(cells.code) for cells in tokenized])
        markdown_parts = markdown.split([len(cells.markdown) for cells in tokenized])
        return [
            Encoded(code_parts[index], markdown_parts[index], clues_of(notebook), tokenized[index].num_cut)
            for index, notebook in enumerate(notebooks)
        ]

    def tables(self, cells: Encoded) -> Tables:
        """Returns the decoders' three outputs for one notebook, as probabilities."""
        if not len(cells.markdown):
            num_gaps = len(cells.code) + 1
            return [np.zeros((0, num_gaps)), np.zeros((0, num_gaps)), np.zeros((0, 0))]
        self.decoders.eval()
        device = self.hardware.device
        clues = Clues(*(to_device(clue, device) for clue in cells.clues))
        with self.hardware.inference():
            (outputs,) = self.decoders(to_device(cells.code, device), to_device(cells.markdown, device), [clues])
        tables = [table.sigmoid().cpu().numpy() for table in outputs]
        if any(np.isnan(table).any() for table in tables):
            raise UserError("the model's output is non-finite: its weights are damaged, or train.lr was too high")
        return tables
