"""The encoder. Hidden states are [tokens, width]: the real tokens of all sequences, end to end."""

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ner.encoder.architecture import ACTIVATIONS, Architecture
from ner.encoder.attention import attend, attention_biases, rotate
from ner.encoder.batch import TokenBatch, rounded_up
from ner.encoder.dropout import dropout
from ner.encoder.hardware import bf16_on_cpu


def layer_norm(shape: Architecture, width: int | None = None) -> nn.LayerNorm:
    return nn.LayerNorm(width or shape.width, eps=shape.norm_eps, bias=shape.norm_bias)


class Embeddings(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, width = shape, shape.embedding_width
        self.words = nn.Embedding(shape.vocabulary, width)
        self.positions = None if shape.modern else nn.Embedding(shape.first_position + shape.max_length, width)
        self.token_types = nn.Embedding(shape.token_types, width) if shape.token_types else None
        self.norm = layer_norm(shape, width)
        self.project = nn.Linear(width, shape.width) if width != shape.width else nn.Identity()

    def forward(self, batch: TokenBatch) -> Tensor:
        hidden = self.words(batch.ids.flatten().index_select(0, batch.real))
        if self.token_types is not None:
            hidden = hidden + self.token_types.weight[0]
        if self.positions is not None:
            hidden = hidden + self.positions(batch.positions + self.shape.first_position)
        return self.project(dropout(self.norm(hidden), self.shape.embedding_dropout, self.training))


class Layer(nn.Module):
    """BERT normalises after each block. ModernBERT normalises before it, rotates, and gates its feed-forward."""

    def __init__(self, shape: Architecture, index: int) -> None:
        super().__init__()
        self.shape = shape
        self.rotary_base = shape.rotary_bases[index] if shape.modern else 0.0
        self.qkv = nn.Linear(shape.width, 3 * shape.width, bias=shape.attention_bias)
        self.attention_output = nn.Linear(shape.width, shape.width, bias=shape.attention_bias)
        self.attention_norm = nn.Identity() if shape.modern and index == 0 else layer_norm(shape)
        self.up = nn.Linear(shape.width, shape.inner_width * (2 if shape.modern else 1), bias=shape.feed_forward_bias)
        self.down = nn.Linear(shape.inner_width, shape.width, bias=shape.feed_forward_bias)
        self.feed_forward_norm = layer_norm(shape)
        self.activation = ACTIVATIONS[shape.activation]

    def forward(self, hidden: Tensor, batch: TokenBatch, biases: list[Tensor], wanted: Tensor | None) -> Tensor:
        shape, slots = self.shape, batch.slot_of_token
        qkv = self.qkv(self.attention_norm(hidden) if shape.modern else hidden).unflatten(1, (3, shape.heads, -1))
        if shape.modern:
            qkv = rotate(qkv, batch.positions, self.rotary_base)
        if wanted is not None:
            hidden, slots = hidden.index_select(0, wanted), slots.index_select(0, wanted)
        mixed = attend(qkv, batch, biases, slots, shape.attention_dropout if self.training else 0.0)
        hidden = hidden + dropout(self.attention_output(mixed), shape.attention_output_dropout, self.training)

        if shape.modern:
            inner, gate = self.up(self.feed_forward_norm(hidden)).chunk(2, dim=-1)
            return hidden + self.down(dropout(self.activation(inner) * gate, shape.feed_forward_dropout, self.training))
        hidden = self.attention_norm(hidden)
        update = self.down(self.activation(self.up(hidden)))
        return self.feed_forward_norm(hidden + dropout(update, shape.feed_forward_dropout, self.training))


class Encoder(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.embeddings = Embeddings(shape)
        self.layers = nn.ModuleList(Layer(shape, index) for index in range(shape.layers))
        self.final_norm = layer_norm(shape) if shape.modern else nn.Identity()
        self.activation_checkpointing = False

    def forward(self, batch: TokenBatch, wanted: Tensor | None = None) -> Tensor:
        """Hidden states of all real tokens, or of the `wanted` ones, which spares the last layer the others."""
        count = len(batch.real if wanted is None else wanted)
        if bf16_on_cpu(batch.real.device):
            batch, wanted = batch.rounded_up(), None if wanted is None else rounded_up(wanted)
        reaches = self.shape.reaches or (None,) * len(self.layers)
        biases = {reach: attention_biases(batch, reach) for reach in set(reaches)}
        hidden = self.embeddings(batch)
        for index, layer in enumerate(self.layers):
            inputs = (hidden, batch, biases[reaches[index]], wanted if index == len(self.layers) - 1 else None)
            recompute = self.activation_checkpointing and self.training
            hidden = checkpoint(layer, *inputs, use_reentrant=False) if recompute else layer(*inputs)
        return self.final_norm(hidden if len(hidden) == count else hidden[:count])

    def freeze(self, embeddings: bool, layers: int) -> None:
        """Freezing layers freezes the embeddings too: otherwise the backward pass would still cross those layers."""
        self.embeddings.requires_grad_(not (embeddings or layers))
        for layer in self.layers[:layers]:
            layer.requires_grad_(False)

    def compile_layers(self) -> None:
        """The layers are alike and batches differ in size, so one graph with dynamic shapes serves them all."""
        for layer in self.layers:
            layer.compile(dynamic=True)
