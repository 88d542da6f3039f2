"""Every trick that only a CPU needs. None changes what is learnt; docs/speed.md gives what each is worth."""

import ctypes
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

DROPOUT_LEVELS = 2**16  # a mask compares 16 random bits with the dropout probability
PAIRS_PER_ATTENTION_CALL = 6000  # one more attention call costs about as much as this many query-key pairs
ROW_MULTIPLE = 32
BATCH_TOKENS = 1024  # prediction is fastest while a batch's activations fit the cache
M_TRIM_THRESHOLD = -1  # the numbers of two options in glibc's malloc.h
M_MMAP_THRESHOLD = -3


def uses_tricks(device: torch.device) -> bool:
    """Tells whether to save arithmetic at the cost of more operations. An accelerator is bound by their number."""
    return device.type == "cpu"


def dropout(values: Tensor, p: float, training: bool) -> Tensor:
    """Applies dropout, with one 64-bit draw for four elements. Torch's CPU dropout draws a number for every element."""
    if not training or p == 0:
        return values
    if not uses_tricks(values.device) or torch.compiler.is_compiling():
        return torch.dropout(values, p, train=True)
    dropped_levels = min(round(p * DROPOUT_LEVELS), DROPOUT_LEVELS - 1)
    draws = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: values.numel()].view(values.shape)
    keep = levels.ge_(dropped_levels - DROPOUT_LEVELS // 2).to(values.dtype)
    return values * keep.mul_(DROPOUT_LEVELS / (DROPOUT_LEVELS - dropped_levels))


def attention_with_dropout(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, p: float, scale: float) -> Tensor:
    """Computes scaled dot-product attention step by step, so that it can use `dropout`. Only CUDA fuses the two."""
    scores = torch.add(bias, query @ key.mT, alpha=scale)
    return dropout(scores.softmax(-1), p, training=True) @ value


def group_by_length(lengths: np.ndarray) -> list[np.ndarray]:
    """Divides a batch's sequences into groups for attention, and returns the rows of each, longest first.

    A new group starts wherever the padding that it saves on all remaining sequences pays for one more call.
    """
    order = np.argsort(-lengths, kind="stable")
    cuts = []
    longest = lengths[order[0]]
    for rank, length in enumerate(lengths[order]):
        pairs_saved = (longest**2 - length**2) * (len(order) - rank)
        if pairs_saved > PAIRS_PER_ATTENTION_CALL:
            cuts.append(rank)
            longest = length
    return np.split(order, cuts)


@contextmanager
def sparse_gradients(embeddings: Sequence[nn.Embedding], optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """Gives the embeddings sparse gradients, and makes them dense only for the optimiser's step.

    A batch touches few rows, so clearing, measuring and clipping all the others is wasted work. The update itself has
    to be dense, because a row without a gradient still decays and follows its momentum.
    """
    embeddings = [table for table in embeddings if uses_tricks(table.weight.device) and table.weight.requires_grad]
    buffers = {table.weight: torch.zeros_like(table.weight) for table in embeddings}
    filled: list[tuple[Tensor, Tensor]] = []

    def fill_buffers(*_: object) -> None:
        for weight, buffer in buffers.items():
            if weight.grad is not None and weight.grad.is_sparse:
                gradient = weight.grad.coalesce()
                rows = gradient.indices()[0]
                weight.grad = buffer.index_copy_(0, rows, gradient.values())
                filled.append((buffer, rows))

    def clear_buffers(*_: object) -> None:
        for buffer, rows in filled:
            buffer.index_fill_(0, rows, 0.0)
        filled.clear()

    hooks = [optimizer.register_step_pre_hook(fill_buffers), optimizer.register_step_post_hook(clear_buffers)]
    for table in embeddings:
        table.sparse = True
    try:
        yield
    finally:
        for table in embeddings:
            table.sparse = False
            table.weight.grad = None
        for hook in hooks:
            hook.remove()


def gradient_values(parameters: Sequence[Tensor]) -> list[Tensor]:
    """Returns the parameters' gradients as dense tensors to change in place: of a sparse one, the rows that it has."""
    values = []
    for parameter in parameters:
        gradient = parameter.grad
        if gradient is not None and gradient.is_sparse:
            parameter.grad = gradient.coalesce()
            values.append(parameter.grad.values())
        elif gradient is not None:
            values.append(gradient)
    return values


def is_autocasting(device: torch.device) -> bool:
    """Tells whether matmuls now go to oneDNN, which builds and keeps a kernel for every new shape.

    Callers then round their row counts up with `round_up`, or stay in fp32 where shapes seldom recur.
    """
    return device.type == "cpu" and torch.is_autocast_enabled("cpu")


def round_up(indices: Tensor) -> Tensor:
    """Pads a list of indices with zeros to a multiple of ROW_MULTIPLE."""
    return F.pad(indices, (0, -len(indices) % ROW_MULTIPLE))


@contextmanager
def without_onednn() -> Iterator[None]:
    """Turns oneDNN off for fp32 prediction on x86, where it does only the GELU and keeps a kernel for every shape."""
    was_enabled = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = was_enabled and not torch.backends.mkl.is_available()  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = was_enabled


def keep_freed_memory() -> None:
    """Makes glibc reuse large blocks. By default it returns them to the kernel, and every batch faults them in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
