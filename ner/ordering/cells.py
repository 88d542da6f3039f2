"""Turns cells into vectors: each is encoded alone, as it is, and its tokens are averaged."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ner.encoder.collate import TokenBatch, batch_tokens, collate_tokens
from ner.encoder.model import Encoder
from ner.encoder.pretrained import Pretrained
from ner.encoder.windows import NUM_SPECIAL_TOKENS, batches_by_length
from ner.hardware import to_device
from ner.ordering.clues import Clues, clues_of
from ner.ordering.hints import Hints, hints_of
from ner.ordering.notebook import Notebook

T = TypeVar("T")
TokenIds = list[int]  # of one cell

# A cell may hold megabytes of an image. No real token is this long, so there is no need to tokenize further.
CHARACTERS_PER_TOKEN = 100


class Cells(NamedTuple, Generic[T]):
    """What the model sees of a notebook, in the order of its `code` and `markdown`."""

    code: T  # the token ids of each cell, or their vectors, [cells, hidden_size]
    markdown: T
    clues: Clues
    hints: Hints
    num_cut: int  # how many cells were longer than the token limit


def tokenize_notebook(notebook: Notebook, encoders: Sequence[Pretrained]) -> Cells[list[TokenIds]]:
    code, code_cut = _tokenize([notebook.cells[index].text for index in notebook.code], encoders[0])
    markdown, markdown_cut = _tokenize([notebook.cells[index].text for index in notebook.markdown], encoders[-1])
    return Cells(code, markdown, clues_of(notebook), hints_of(notebook), code_cut + markdown_cut)


def _tokenize(texts: Sequence[str], pretrained: Pretrained) -> tuple[list[TokenIds], int]:
    """Returns the ids of each text, cut to the token limit, and how many were cut."""
    subwords = pretrained.subwords
    room = pretrained.max_length - NUM_SPECIAL_TOKENS
    most_characters = CHARACTERS_PER_TOKEN * pretrained.max_length
    ids_by_text = subwords.encode(text[:most_characters] for text in texts)
    cells = []
    num_cut = 0
    for text in texts:
        ids = ids_by_text[text[:most_characters]]
        cells.append([subwords.opening, *ids[:room], subwords.closing])
        num_cut += len(ids) > room or len(text) > most_characters
    return cells, num_cut


def encode_cells(encoder: Encoder, cells: Sequence[TokenIds], device: torch.device) -> Tensor:
    """Returns [cells, hidden_size]. Each chunk of cells is recomputed for its gradient, so one is held at a time."""
    chunks = batches_by_length(list(map(len, cells)), batch_tokens(device))
    recompute = torch.is_grad_enabled() and len(chunks) > 1
    vectors = [torch.zeros(0, encoder.config.hidden_size, device=device)]
    for chunk in chunks:
        batch = collate_tokens([cells[index] for index in chunk], device)
        if recompute:
            vectors.append(checkpoint(_mean_pool, encoder, batch, use_reentrant=False))
        else:
            vectors.append(_mean_pool(encoder, batch))
    sorted_order = np.array([index for chunk in chunks for index in chunk], dtype=np.int64)
    return torch.cat(vectors).index_select(0, to_device(np.argsort(sorted_order), device))


def _mean_pool(encoder: Encoder, batch: TokenBatch) -> Tensor:
    hidden = encoder(batch).float()
    num_sequences, longest = batch.ids.shape
    sums = hidden.new_zeros(num_sequences, hidden.shape[1]).index_add(0, batch.token_indices // longest, hidden)
    return sums / batch.mask.sum(dim=1, keepdim=True)
