"""Dropout whose masks are cheap to draw on a CPU."""

import torch
from torch import Tensor
from torch.nn import functional as F

LEVELS = 2**16


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """Torch's CPU dropout draws a random number for each element. Here one 64-bit draw serves four."""
    if not training or rate == 0:
        return values
    if values.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(values, rate)
    dropped = min(round(rate * LEVELS), LEVELS - 1)
    draws = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: values.numel()].view(values.shape)
    mask = levels.ge_(dropped - LEVELS // 2).to(values.dtype).mul_(LEVELS / (LEVELS - dropped))
    return values * mask
