"""Elastic weight consolidation (Kirkpatrick et al. 2017): a penalty for moving the weights that mattered before."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ner.training.distributed import World

Fisher = dict[str, Tensor]  # the diagonal of the Fisher information, by the name of the weight and in its shape


def estimate_fisher(
    model: nn.Module, examples: Sequence[Any], collate: Callable[[list[Any]], Any], world: World
) -> Fisher:
    """Returns the mean over examples of the squared gradient of each one's summed loss, with no dropout or autocast.

    Each example gets a pass of its own: in a batch, opposite gradients would cancel before they were squared.
    """
    model.eval()
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    sums = [torch.zeros_like(weight) for weight in weights.values()]
    for example in examples[world.rank :: world.size]:
        loss, _ = model(collate([example]))
        for total, gradient in zip(sums, torch.autograd.grad(loss, list(weights.values())), strict=True):
            total.addcmul_(gradient, gradient)
    return {name: world.sum(total).div_(len(examples)).cpu() for name, total in zip(weights, sums, strict=True)}


def add_fishers(earlier: Fisher, later: Fisher) -> Fisher:
    """Adds two estimates. One sum stands for all stages, so memory does not grow with their number."""
    summed = {name: _grown_to(earlier[name], values) + values for name, values in later.items() if name in earlier}
    return earlier | later | summed


def _grown_to(values: Tensor, weight: Tensor) -> Tensor:
    """Pads `values` with zeros to a weight's shape. A head grows at its end, and new labels mattered to nothing."""
    grown = values.new_zeros(weight.shape)
    grown[tuple(slice(size) for size in values.shape)] = values
    return grown


class PenaltyTerm(NamedTuple):
    weight: Tensor
    rows: Tensor | None  # of an embedding table, the rows that matter; the next two then hold only those
    stiffness: Tensor  # lambda times the Fisher
    anchor: Tensor


class Penalty:
    """Computes lambda / 2 * sum(F * (weight - anchor) ** 2), where the anchor is the model as it is now.

    The gradient is written out, since autograd would make several more passes over every weight in each step.
    """

    def __init__(self, model: nn.Module, fisher: Fisher, strength: float) -> None:
        tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
        self.terms = []
        for name, weight in model.named_parameters():
            if weight.requires_grad and name in fisher:
                stiffness = strength * _grown_to(fisher[name], weight).to(weight.device)
                if weight in tables:  # most words never came up, so their rows can be passed over
                    rows = stiffness.any(dim=1).nonzero()[:, 0]
                    self.terms.append(PenaltyTerm(weight, rows, stiffness[rows], weight.detach()[rows]))
                else:
                    self.terms.append(PenaltyTerm(weight, None, stiffness, weight.detach().clone()))

    @torch.no_grad()
    def __call__(self, scale: float) -> Tensor:
        """Returns the penalty, and adds `scale` times its gradient to the weights' own."""
        parts = []
        for weight, rows, stiffness, anchor in self.terms:
            moved = (weight if rows is None else weight[rows]) - anchor
            gradient = stiffness * moved
            parts.append(gradient.flatten().dot(moved.flatten()) / 2)
            assert weight.grad is not None
            if rows is None:
                weight.grad.add_(gradient, alpha=scale)
            elif weight.grad.is_sparse:
                sparse = torch.sparse_coo_tensor(rows[None], gradient * scale, weight.shape, check_invariants=False)
                weight.grad = weight.grad + sparse
            else:
                weight.grad.index_add_(0, rows, gradient, alpha=scale)
        return torch.stack(parts).sum()
