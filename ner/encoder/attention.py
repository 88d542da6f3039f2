"""Self-attention over packed tokens: the one place where padding comes back, and only briefly."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from ner import cpu
from ner.encoder.collate import TokenBatch

# Finite even in fp16, so that a padded query with no visible key gives no NaN.
MASK_VALUE = -3e4


def attention_masks(batch: TokenBatch, radius: int | None = None) -> list[Tensor]:
    """Returns an additive mask for each group, [sequences, 1, 1 or length, length]: zero where a query may look.

    With a `radius`, a query sees only that many tokens to each side.
    """
    masks = []
    for is_real in batch.group_masks:
        visible = is_real[:, None, None, :]
        if radius is not None:
            positions = torch.arange(is_real.shape[1], device=is_real.device)
            visible = visible & ((positions[:, None] - positions).abs() <= radius)
        masks.append(~visible * MASK_VALUE)
    return masks


def attend(
    qkv: Tensor,
    batch: TokenBatch,
    masks: list[Tensor],
    output_positions: Tensor | None,
    dropout_p: float,
    scale: float | None = None,
    score_bias: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Tensor:
    """Maps [tokens, 3, heads, head_size] to [tokens, hidden_size], or to the rows at `output_positions` alone.

    `scale` multiplies the dot products, and defaults to head_size ** -0.5. `score_bias(query, key)` is added to them;
    it gets [sequences, heads, length, head_size] twice, and returns [sequences, heads, length, length].
    """
    if cpu.is_autocasting(qkv.device):
        with torch.autocast("cpu", enabled=False):
            return attend(qkv.float(), batch, masks, output_positions, dropout_p, scale, score_bias)
    scale = scale or qkv.shape[-1] ** -0.5
    outputs = []
    for group, mask in zip(pad_into_groups(qkv, batch), masks, strict=True):
        query, key, value = group.permute(2, 0, 3, 1, 4).unbind()
        bias = mask + score_bias(query, key) if score_bias else mask
        if dropout_p and qkv.device.type != "cuda":
            attended = cpu.attention_with_dropout(query, key, value, bias, dropout_p, scale)
        else:
            attended = F.scaled_dot_product_attention(query, key, value, bias, dropout_p, scale=scale)
        outputs.append(attended.transpose(1, 2))
    return pack_groups(outputs, batch, output_positions)


def pad_into_groups(packed: Tensor, batch: TokenBatch) -> list[Tensor]:
    """Maps [tokens, ...] to a [sequences, length, ...] for each group. Padded places hold arbitrary values."""
    padded = packed.index_select(0, batch.packed_indices)
    masks = batch.group_masks
    groups = padded.split([mask.numel() for mask in masks]) if len(masks) > 1 else [padded]
    return [group.view(*mask.shape, *packed.shape[1:]) for group, mask in zip(groups, masks, strict=True)]


def pack_groups(groups: list[Tensor], batch: TokenBatch, output_positions: Tensor | None) -> Tensor:
    """Maps each group's [sequences, length, ...] to [tokens, features], or to the rows at `output_positions` alone."""
    rows = [group.reshape(-1, math.prod(group.shape[2:])) for group in groups]
    padded = rows[0] if len(rows) == 1 else torch.cat(rows)
    return padded.index_select(0, select(batch.padded_indices, output_positions))


def select(packed: Tensor, positions: Tensor | None) -> Tensor:
    """Returns the rows at `positions`, or with None all of them."""
    return packed if positions is None else packed.index_select(0, positions)
