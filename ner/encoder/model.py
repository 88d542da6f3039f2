"""The encoder. Its hidden states are packed, [tokens, hidden_size]: the real tokens of all sequences, end to end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.experimental import _config as shape_config
from torch.utils.checkpoint import checkpoint

from ner import cpu
from ner.encoder.architecture import Family, ModelConfig, blank_embedding
from ner.encoder.collate import TokenBatch, batch_tokens, collate_windows, pad_to_bucket
from ner.encoder.windows import Window, batches_by_length
from ner.hardware import keeps_a_graph_per_shape, to_device

# The first and the last layer each need a graph of their own, as do a batch of one and frozen layers, and the models of
# a sweep add theirs to the same count. Past its limit, 8 by default, Dynamo runs uncompiled.
MOST_COMPILED_GRAPHS = 128


class Embeddings(nn.Module):
    """Looks up the real tokens of a padded batch, and so drops its padding."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size = config.embedding_size
        self.config = config
        self.words = blank_embedding(config.vocab_size, size)
        num_positions = config.first_position + config.max_length
        self.positions = blank_embedding(num_positions, size) if config.absolute_positions else None
        self.token_types = blank_embedding(config.num_token_types, size) if config.num_token_types else None
        self.norm = config.layer_norm(size)
        self.project = nn.Linear(size, config.hidden_size) if size != config.hidden_size else nn.Identity()

    def forward(self, batch: TokenBatch) -> Tensor:
        hidden = self.words(batch.ids.flatten().index_select(0, batch.token_indices))
        if self.token_types is not None:
            hidden = hidden + self.token_types.weight[0]
        if self.positions is not None:
            hidden = hidden + self.positions(batch.positions + self.config.first_position)
        return self.project(cpu.dropout(self.norm(hidden), self.config.embedding_dropout, self.training))


class Encoder(nn.Module):
    """Embeddings and a stack of layers. The layers, and what they share, come from the family."""

    def __init__(self, config: ModelConfig, family: Family) -> None:
        super().__init__()
        self.config = config
        self.family = family
        self.embeddings = Embeddings(config)
        self.layer_inputs = family.layer_inputs(config)
        self.layers = nn.ModuleList(family.layer(config, index) for index in range(config.num_layers))
        self.final_norm = config.layer_norm() if config.final_norm else nn.Identity()
        self.activation_checkpointing = False
        self.compiled_call: Callable[..., Tensor] | None = None

    def forward(self, batch: TokenBatch, output_positions: Tensor | None = None) -> Tensor:
        """Returns the hidden states of all real tokens, or only of the packed tokens at `output_positions`.

        The last layer then skips the other tokens, whose outputs nothing would read.
        """
        num_outputs = (batch.token_indices if output_positions is None else output_positions).shape[0]
        # Evaluation is short, and compiling graphs for it would take longer than they save.
        compiled_call = self.compiled_call if self.training else None
        if compiled_call:
            batch = batch.in_one_group()
        device = batch.ids.device
        if cpu.is_autocasting(device) or keeps_a_graph_per_shape(device):
            round_up = pad_to_bucket if keeps_a_graph_per_shape(device) else cpu.round_up
            batch = batch.rounded_up(round_up)
            output_positions = None if output_positions is None else round_up(output_positions)

        call = compiled_call or call_layer
        hidden = self.embeddings(batch)
        for layer, layer_input in zip(self.layers, self.layer_inputs(batch), strict=True):
            positions = output_positions if layer is self.layers[-1] else None
            if self.activation_checkpointing and self.training:
                hidden = checkpoint(call, layer, hidden, batch, layer_input, positions, use_reentrant=False)
            else:
                hidden = call(layer, hidden, batch, layer_input, positions)
        return self.final_norm(hidden[:num_outputs])

    def from_the_top(self) -> list[tuple[int, nn.Module]]:
        """Returns the layers and then the embeddings, each after the number of layers above it."""
        bottom = len(self.layers)
        return [*enumerate(reversed(self.layers)), (bottom, self.embeddings), (bottom, self.layer_inputs)]

    def freeze(self, embeddings: bool, layers: int) -> None:
        """Freezes the bottom `layers`, and with them the embeddings: else the backward pass would still cross them."""
        for module in (self.embeddings, self.layer_inputs):
            module.requires_grad_(not (embeddings or layers))
        for layer in self.layers[:layers]:
            layer.requires_grad_(False)

    @contextmanager
    def training_options(self, activation_checkpointing: bool, compile: bool) -> Iterator[None]:
        """Turns these options on for the length of a training run, and leaves an ordinary module behind."""
        with ExitStack() as stack:
            self.activation_checkpointing = activation_checkpointing
            if compile:
                # The layers are alike and batches differ in size, so a graph with dynamic shapes serves them all.
                self.compiled_call = torch.compile(call_layer, dynamic=True)
                # DDP already overlaps its traffic between layers, so Dynamo need not split a layer's graph for that.
                stack.enter_context(
                    torch._dynamo.config.patch(recompile_limit=MOST_COMPILED_GRAPHS, optimize_ddp=False)
                )
                # Otherwise two sizes that happen to be equal in the first batch are taken to be always equal.
                stack.enter_context(shape_config.patch(use_duck_shape=False))  # type: ignore[attr-defined]
            try:
                yield
            finally:
                self.activation_checkpointing = False
                self.compiled_call = None


def call_layer(
    layer: nn.Module, hidden: Tensor, batch: TokenBatch, layer_input: Any, positions: Tensor | None
) -> Tensor:
    """Runs one layer. Compiling this function leaves the layers themselves untouched."""
    return layer(hidden, batch, layer_input, positions)


def encode_windows(encoder: Encoder, windows: Sequence[Window], device: torch.device) -> Tensor:
    """Returns [label positions, hidden_size] for any number of windows, in their order. This is for prediction."""
    sizes = [len(window.label_positions) for window in windows]
    starts = np.cumsum([0, *sizes])
    hidden = torch.empty(starts[-1], encoder.config.hidden_size, device=device)
    for indices in batches_by_length([len(window.ids) for window in windows], batch_tokens(device)):
        rows = np.concatenate([np.arange(starts[index], starts[index + 1]) for index in indices])
        encoded = encoder(*collate_windows([windows[index] for index in indices], device))
        hidden.index_copy_(0, to_device(rows, device), encoded.float())
    return hidden
