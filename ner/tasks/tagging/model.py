"""The encoder with a classifier on top, and its loss."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from ner.encoder.architecture import ACTIVATIONS
from ner.encoder.batch import TokenBatch
from ner.encoder.dropout import dropout
from ner.encoder.model import Encoder, layer_norm


class TaggingBatch(NamedTuple):
    tokens: TokenBatch
    read: Tensor  # [labelled], places among the real tokens
    targets: Tensor  # [labelled]


class TaggingModel(nn.Module):
    """The head's parameters have the names that transformers gives them."""

    def __init__(self, encoder: Encoder, labels: int) -> None:
        super().__init__()
        shape = encoder.shape
        self.encoder = encoder
        self.head = nn.ModuleDict()
        if shape.modern:
            self.head["dense"] = nn.Linear(shape.width, shape.width, bias=shape.head_bias)
            self.head["norm"] = layer_norm(shape)
        self.classifier = nn.Linear(shape.width, labels)
        nn.init.normal_(self.classifier.weight, std=0.02)
        nn.init.zeros_(self.classifier.bias)

    def head_weights(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.state_dict().items() if not name.startswith("encoder.")}

    def logits(self, tokens: TokenBatch, read: Tensor) -> Tensor:
        """[len(read), labels], in fp32."""
        shape, hidden = self.encoder.shape, self.encoder(tokens, read)
        if self.head:
            hidden = self.head["norm"](ACTIVATIONS[shape.head_activation](self.head["dense"](hidden)))
        return self.classifier(dropout(hidden, shape.head_dropout, self.training)).float()

    def forward(self, batch: TaggingBatch) -> tuple[Tensor, int]:
        logits = self.logits(batch.tokens, batch.read)
        return F.cross_entropy(logits, batch.targets, reduction="sum"), len(batch.targets)
