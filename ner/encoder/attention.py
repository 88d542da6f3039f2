"""Self-attention over packed tokens: the one place where padding comes back, and only briefly."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ner.encoder.batch import TokenBatch
from ner.encoder.dropout import dropout
from ner.encoder.hardware import bf16_on_cpu

# Finite, so that a padded row with nothing in reach gives no NaN.
HIDDEN = -1e9


def attention_biases(batch: TokenBatch, reach: int | None) -> list[Tensor]:
    """For each group, [sequences, 1, 1 or length, length]: zero where a query may look."""
    biases = []
    for mask in batch.group_masks:
        visible = mask[:, None, None, :]
        if reach is not None and mask.shape[1] > reach:
            places = torch.arange(mask.shape[1], device=mask.device)
            visible = visible & ((places[:, None] - places).abs() <= reach)
        biases.append(~visible * HIDDEN)
    return biases


def attend(qkv: Tensor, batch: TokenBatch, biases: list[Tensor], slots: Tensor, rate: float) -> Tensor:
    """[tokens, 3, heads, head width] -> [len(slots), width], with dropout at `rate` on the attention weights."""
    if bf16_on_cpu(qkv.device):
        # These products are small and their shapes seldom recur, so their kernels would never pay for themselves.
        with torch.autocast("cpu", enabled=False):
            return attend(qkv.float(), batch, biases, slots, rate)
    sizes = [mask.numel() for mask in batch.group_masks]
    padded = qkv.index_select(0, batch.token_of_slot).split(sizes)
    outputs = []
    for group, mask, bias in zip(padded, batch.group_masks, biases, strict=True):
        query, key, value = group.unflatten(0, mask.shape).permute(2, 0, 3, 1, 4).unbind()
        if rate and qkv.device.type != "cuda":
            # Only CUDA has a fused kernel with dropout. Elsewhere the steps are spelt out, to use our cheaper masks.
            scores = torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)
            mixed = dropout(scores.softmax(-1), rate, training=True) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key, value, attn_mask=bias, dropout_p=rate)
        outputs.append(mixed.transpose(1, 2).reshape(mask.numel(), -1))
    return (outputs[0] if len(outputs) == 1 else torch.cat(outputs)).index_select(0, slots)


def rotate(qkv: Tensor, positions: Tensor, base: float) -> Tensor:
    """Rotary position encoding of the queries and keys in [tokens, 3, heads, head width]."""
    width = qkv.shape[-1]
    frequencies = 1.0 / base ** (torch.arange(0, width, 2, device=qkv.device, dtype=torch.float32) / width)
    angles = (positions[:, None] * frequencies)[:, None, None, :]
    cos, sin = angles.cos(), angles.sin()
    first, second = qkv[:, :2].chunk(2, dim=-1)
    turned = torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)
    return torch.cat([turned.to(qkv.dtype), qkv[:, 2:]], dim=1)
