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
from ner.config.sections import TrainConfig
from ner.encoder.architecture import Family, ModelConfig, blank_embedding
from ner.encoder.attention import select
from ner.encoder.collate import TokenBatch, batch_tokens, collate_windows
from ner.encoder.windows import Window, batches_by_length
from ner.hardware import keeps_a_graph_per_shape, to_device

# Each model of a sweep adds its graph to one count. Past its limit, 8 by default, Dynamo runs uncompiled.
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
        self.compiled_layers: Callable[..., Tensor] | None = None

    def forward(self, batch: TokenBatch, output_positions: Tensor | None = None) -> Tensor:
        """Returns the hidden states of all real tokens, or only of the packed tokens at `output_positions`.

        The last layer then skips the other tokens, whose outputs nothing would read.
        """
        num_outputs = (batch.token_indices if output_positions is None else output_positions).shape[0]
        # Evaluation is short, and compiling graphs for it would take longer than they save.
        compiled_layers = self.compiled_layers if self.training else None
        if compiled_layers or keeps_a_graph_per_shape(batch.ids.device):
            batch = batch.in_buckets()
            # The last layer runs on all tokens here, since the number of outputs would multiply the shapes.
            hidden = (compiled_layers or self.run_layers)(self.embeddings(batch), batch, self.layer_inputs(batch), None)
            hidden = select(hidden, output_positions)
        else:
            if cpu.is_autocasting(batch.ids.device):
                batch = batch.rounded_up()
                output_positions = None if output_positions is None else cpu.round_up(output_positions)
            hidden = self.run_layers(self.embeddings(batch), batch, self.layer_inputs(batch), output_positions)
        return self.final_norm(hidden[:num_outputs])

    def run_layers(
        self, hidden: Tensor, batch: TokenBatch, layer_inputs: list[Any], output_positions: Tensor | None
    ) -> Tensor:
        last = len(self.layers) - 1
        for index, (layer, layer_input) in enumerate(zip(self.layers, layer_inputs, strict=True)):
            positions = output_positions if index == last else None
            if self.activation_checkpointing and self.training:
                hidden = checkpoint(layer, hidden, batch, layer_input, positions, use_reentrant=False)
            else:
                hidden = layer(hidden, batch, layer_input, positions)
        return hidden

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
    def training_options(self, settings: TrainConfig) -> Iterator[None]:
        """Turns checkpointing and compiling on for the length of a run, and leaves an ordinary module behind."""
        with ExitStack() as stack:
            self.activation_checkpointing = settings.activation_checkpointing
            if settings.compile:
                # One graph with dynamic shapes serves all batches, and a card records a CUDA graph of it for each
                # bucket. Each replay overwrites the last one's gradients, so those could not be accumulated.
                records = self.embeddings.words.weight.is_cuda and settings.accumulation == 1
                options: dict[str, Any] = {"triton.cudagraphs": records}
                self.compiled_layers = torch.compile(self.run_layers, dynamic=True, options=options)
                # Dynamo would otherwise split the graph at DDP's buckets, and pass floats in as tensors on the host,
                # which a CUDA graph cannot take.
                changes = {"recompile_limit": MOST_COMPILED_GRAPHS, "optimize_ddp": False, "specialize_float": True}
                stack.enter_context(torch._dynamo.config.patch(changes))
                # Otherwise two sizes that happen to be equal in the first batch are taken to be always equal.
                stack.enter_context(shape_config.patch(use_duck_shape=False))  # type: ignore[attr-defined]
            try:
                yield
            finally:
                self.activation_checkpointing = False
                self.compiled_layers = None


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
