"""The ordering model's training step never waits for its device, and tau's interval is an ordinary bootstrap."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.host import random_cells
from ner.ordering.batch import collate_notebooks
from ner.ordering.kendall import inversions, score_orders
from ner.ordering.model import Decoders, ordering_loss
from ner.ordering.notebook import Cell, Notebook


class HostTensorRecorder(TorchDispatchMode):
    """Records each operation that takes or makes an array on the CPU."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        for value in tree_leaves([args, kwargs, result]):
            if isinstance(value, torch.Tensor) and value.is_cpu and value.dim() > 0:
                self.operations.append(operation)
        return result


def test_a_step_neither_reads_from_the_device_nor_copies_to_it():
    """A tensor on the meta device has no values, so any attempt to read one on the host raises an error."""
    sizes = [(2, 3), (1, 0), (3, 2)]  # markdown cells and code cells
    with torch.device("meta"):
        decoders = Decoders(8, 8, 1, 0.1, matcher=True, reviser=True)
        code = torch.zeros(5, 8)
        markdown = torch.zeros(6, 8)
        targets = torch.arange(3).expand(3, 3)
    batch = collate_notebooks(code, markdown, [random_cells(*size) for size in sizes])

    with HostTensorRecorder() as recorder:
        ordering_loss(decoders(batch), batch, targets, targets, 0.02, 0.1).backward()
    assert recorder.operations == []
    assert all(weight.grad is not None for weight in decoders.parameters())


def test_tau_s_interval_agrees_with_a_plain_bootstrap():
    generator = np.random.default_rng(0)
    sizes = generator.integers(2, 12, size=300)
    notebooks = [Notebook("", [Cell("", False, "x", True, "")] * size) for size in sizes]
    orders = [np.argsort(np.arange(size) + generator.normal(0, 2, size)).tolist() for size in sizes]

    inverted = np.array([inversions(order) for order in orders])
    drawn = generator.integers(len(sizes), size=(4000, len(sizes)))
    taus = 1 - 4 * inverted[drawn].sum(axis=1) / (sizes * (sizes - 1))[drawn].sum(axis=1)
    assert score_orders(notebooks, orders)["interval"] == pytest.approx(np.percentile(taus, [2.5, 97.5]), abs=0.003)
