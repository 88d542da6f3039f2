"""The encoder with a head on top, which is what the loop trains, and the batch that it takes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ner.encoder.collate import TokenBatch, collate_windows
from ner.encoder.model import Encoder
from ner.tagging.examples import Example, Gold
from ner.tagging.heads.head import Head


class TaggingBatch(NamedTuple):
    tokens: TokenBatch
    label_positions: Tensor  # [positions], the packed tokens whose hidden states the head gets
    gold: list[Gold]


def collate(examples: Sequence[Example], device: torch.device) -> TaggingBatch:
    windows = [window for example in examples for window in example.windows]
    tokens, label_positions = collate_windows(windows, device)
    return TaggingBatch(tokens, label_positions, [gold for example in examples for gold in example.gold])


class TaggingModel(nn.Module):
    """An ordinary module. Its attribute names are keys in saved states, so renaming one needs a migration."""

    def __init__(self, encoder: Encoder, head_transform: nn.Module, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head_transform = head_transform  # the identity, unless the encoder's family pretrains one
        self.head = head

    def forward(self, batch: TaggingBatch) -> tuple[Tensor, int]:
        """Returns the summed loss, and the count that it sums over."""
        hidden = self.encoder(batch.tokens, batch.label_positions)
        return self.head.loss(self.head_transform(hidden), batch.gold)
