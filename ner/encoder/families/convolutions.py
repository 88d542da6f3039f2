"""Dilated convolutions (Strubell et al. 2017) over a pretrained encoder's word embeddings, for very fast students.

It is our own family, so transformers cannot load it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.cpu import dropout
from ner.encoder.architecture import ConfigJson, Family, ModelConfig
from ner.encoder.attention import select
from ner.encoder.collate import TokenBatch

MODEL_TYPE = "ner-convolutions"
DILATIONS = (1, 2, 1, 4)  # of successive layers, and then from the start again
LR = 2e-3  # the default, since new layers need far more than a fine-tuning rate
WIDTH = 3  # a token, and one to each side


@dataclass(frozen=True, kw_only=True)
class ConvolutionsConfig(ModelConfig):
    dilations: tuple[int, ...]


class ConvolutionLayer(nn.Module):
    """A pre-norm block. The convolution is a linear layer on each token and its neighbours, so int8 applies to it."""

    def __init__(self, config: ModelConfig, index: int) -> None:
        super().__init__()
        self.config = config
        self.norm = config.layer_norm()
        self.mix = nn.Linear(WIDTH * config.hidden_size, config.hidden_size)

    def forward(self, hidden: Tensor, batch: TokenBatch, neighbours: Tensor, output_positions: Tensor | None) -> Tensor:
        """Maps [tokens, hidden_size] to the same, or to the rows at `output_positions` alone."""
        after_zeros = F.pad(self.norm(hidden), (0, 0, 1, 0))
        windows = after_zeros.index_select(0, select(neighbours, output_positions).flatten())
        update = self.config.activation(self.mix(windows.view(-1, self.mix.in_features)))
        return select(hidden, output_positions) + dropout(update, self.config.feed_forward_dropout, self.training)


class Neighbours(nn.Module):
    """Gives each layer the tokens that it reads, [tokens, WIDTH], counted from 1. Beyond a sequence's ends it is 0."""

    def __init__(self, config: ConvolutionsConfig) -> None:
        super().__init__()
        self.dilations = [config.dilations[index % len(config.dilations)] for index in range(config.num_layers)]

    def forward(self, batch: TokenBatch) -> list[Tensor]:
        positions = batch.positions
        tokens = torch.arange(positions.shape[0], device=positions.device)
        by_dilation = {}
        for dilation in set(self.dilations):
            offsets = dilation * torch.arange(-1, 2, device=positions.device)
            rows = (tokens[:, None] + offsets).clamp(0, positions.shape[0] - 1)
            is_in_sequence = positions[rows] == positions[:, None] + offsets
            by_dilation[dilation] = (rows + 1) * is_in_sequence
        return [by_dilation[dilation] for dilation in self.dilations]


def config_over(pretrained: ModelConfig, layers: int) -> ConfigJson:
    """Returns the config.json of convolutions over this encoder's word embeddings."""
    return {
        "model_type": MODEL_TYPE,
        "vocab_size": pretrained.vocab_size,
        "hidden_size": pretrained.embedding_size,
        "num_hidden_layers": layers,
        "dilations": list(DILATIONS),
        "max_position_embeddings": pretrained.max_length,
        "dropout": pretrained.feed_forward_dropout,
    }


def read_convolutions_config(config: ConfigJson) -> ConvolutionsConfig:
    return ConvolutionsConfig(
        vocab_size=config["vocab_size"],
        hidden_size=config["hidden_size"],
        embedding_size=config["hidden_size"],
        intermediate_size=0,
        num_layers=config["num_hidden_layers"],
        num_heads=0,
        max_length=config["max_position_embeddings"],
        activation=F.gelu,
        norm_eps=1e-12,
        embedding_dropout=config["dropout"],
        attention_dropout=0.0,
        attention_output_dropout=0.0,
        feed_forward_dropout=config["dropout"],
        head_dropout=config["dropout"],
        absolute_positions=False,
        final_norm=True,
        dilations=tuple(config["dilations"]),
    )


CONVOLUTIONS = Family(
    class_name="NerConvolutions",
    weight_prefix="convolutions",
    read_config=read_convolutions_config,
    layers_key="num_hidden_layers",
    dropout_keys=("dropout",),
    weight_names={
        "embeddings.words": ["embeddings.words"],
        "embeddings.norm": ["embeddings.norm"],
        "layers.{}.norm": ["layers.{}.norm"],
        "layers.{}.mix": ["layers.{}.mix"],
        "final_norm": ["final_norm"],
    },
    layer=ConvolutionLayer,
    layer_inputs=Neighbours,
)
