"""The one forward path: a batch goes through the encoder to the head, whose scores give the loss."""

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
    gold: list[Gold]  # for each sentence
    words: list[list[str]]


class Output(NamedTuple):
    loss: Tensor  # summed
    loss_count: int
    hidden: Tensor  # [positions, hidden_size]
    scores: Tensor  # [positions, the head's width]


def collate(examples: Sequence[Example], device: torch.device) -> TaggingBatch:
    windows = [window for example in examples for window in example.windows]
    tokens, label_positions = collate_windows(windows, device)
    gold = [gold for example in examples for gold in example.gold]
    words = [sentence.words for example in examples for sentence in example.sentences]
    return TaggingBatch(tokens, label_positions, gold, words)


class TaggingModel(nn.Module):
    """An encoder with a head. Its attribute names are keys in saved states, so renaming one needs a migration."""

    def __init__(self, encoder: Encoder, head_transform: nn.Module, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head_transform = head_transform  # the identity, unless the encoder's family pretrains one
        self.head = head

    def forward(self, batch: TaggingBatch) -> tuple[Tensor, int]:
        """Returns the summed loss, and the count that it sums over."""
        output = self.output(batch)
        return output.loss, output.loss_count

    def output(self, batch: TaggingBatch) -> Output:
        """Returns the loss with the tensors behind it, to which a student or a relation head adds its own loss."""
        hidden = self.encoder(batch.tokens, batch.label_positions)
        scores = self.scores(hidden, [gold.length for gold in batch.gold], batch.words)
        return Output(*self.head.loss(scores, batch.gold), hidden, scores)

    def scores(self, hidden: Tensor, lengths: Sequence[int], words: Sequence[list[str]]) -> Tensor:
        """Maps the hidden states of whole sentences, [positions, hidden_size], to [positions, the head's width]."""
        return self.head(self.head_transform(hidden), lengths, words)
