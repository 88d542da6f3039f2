"""Elastic weight consolidation (Kirkpatrick et al. 2017): a penalty for moving the weights that mattered before."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ner.encoder.attention import select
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


class Penalty:
    """Computes lambda / 2 * sum(F * (weight - anchor) ** 2), where the anchor is the model as it is now.

    The gradient is written out, and each operation serves all the weights at once.
    """

    def __init__(self, model: nn.Module, fisher: Fisher, strength: float) -> None:
        tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
        self.weights: list[Tensor] = []
        self.rows: list[Tensor | None] = []  # of an embedding table, those that matter. Most words never came up.
        self.roots: list[Tensor] = []  # the square root of lambda times the Fisher
        for name, weight in model.named_parameters():
            if weight.requires_grad and name in fisher:
                root = (strength * _grown_to(fisher[name], weight).to(weight.device)).sqrt()
                rows = root.any(dim=1).nonzero()[:, 0] if weight in tables else None
                self.weights.append(weight)
                self.rows.append(rows)
                self.roots.append(select(root, rows))
        self.anchors = [values.detach().clone() for values in map(select, self.weights, self.rows)]

    @torch.no_grad()
    def __call__(self, scale: float) -> Tensor:
        """Returns the penalty, and adds `scale` times its gradient to the weights' own."""
        pulls = torch._foreach_sub(list(map(select, self.weights, self.rows)), self.anchors)
        torch._foreach_mul_(pulls, self.roots)
        penalty = torch.stack(torch._foreach_norm(pulls)).square().sum() / 2
        torch._foreach_mul_(pulls, self.roots)

        whole_gradients, whole_pulls = [], []
        for weight, rows, pull in zip(self.weights, self.rows, pulls, strict=True):
            assert weight.grad is not None
            if rows is None:
                whole_gradients.append(weight.grad)
                whole_pulls.append(pull)
            elif weight.grad.is_sparse:
                sparse = torch.sparse_coo_tensor(rows[None], pull * scale, weight.shape, check_invariants=False)
                weight.grad = weight.grad + sparse
            else:
                weight.grad.index_add_(0, rows, pull, alpha=scale)
        torch._foreach_add_(whole_gradients, whole_pulls, alpha=scale)
        return penalty
