"""Elastic weight consolidation: how much each weight mattered to earlier data, and a penalty for moving it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ner.training.distributed import World

Fisher = dict[str, Tensor]  # by the name of the weight, and of its shape


def estimate_fisher(
    model: nn.Module, examples: Sequence[Any], collate: Callable[[list[Any]], Any], world: World
) -> Fisher:
    """The mean over examples of the squared gradient of each one's summed loss, with dropout off and no autocast.

    Each example gets a pass of its own: in a batch, opposite gradients would cancel before they were squared.
    """
    model.eval()
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    sums = [torch.zeros_like(weight) for weight in weights.values()]
    for example in examples[world.rank :: world.size]:
        loss, _ = model(collate([example]))
        for total, gradient in zip(sums, torch.autograd.grad(loss, list(weights.values())), strict=True):
            if gradient.is_sparse:
                rows = gradient.coalesce()  # a word that comes twice has one gradient, the sum
                total.index_add_(0, rows.indices()[0], rows.values().square())
            else:
                total.addcmul_(gradient, gradient)
    return {name: world.sum(total).div_(len(examples)).cpu() for name, total in zip(weights, sums, strict=True)}


def add_fishers(earlier: Fisher, later: Fisher) -> Fisher:
    """One sum stands for all stages, so memory does not grow with their number."""
    summed = {
        name: _with_rows(earlier[name], len(values)) + values for name, values in later.items() if name in earlier
    }
    return earlier | later | summed


def _with_rows(values: Tensor, rows: int) -> Tensor:
    """A head grows at its end, and its new rows matter to nothing earlier."""
    return torch.cat([values, values.new_zeros(rows - len(values), *values.shape[1:])])


class Penalty:
    """strength / 2 * sum(F * (weight - anchor) ** 2), where the anchor is the model as it is now.

    The gradient is written out, since autograd would make several more passes over every weight in each step.
    """

    def __init__(self, model: nn.Module, fisher: Fisher, strength: float) -> None:
        self.terms: list[tuple[Tensor, Tensor | None, Tensor, Tensor]] = []
        sparse = {id(each.weight) for each in model.modules() if isinstance(each, nn.Embedding) and each.sparse}
        for name, weight in model.named_parameters():
            if weight.requires_grad and name in fisher:
                stiffness = strength * _with_rows(fisher[name], len(weight)).to(weight.device)
                # Most words never came up, so their rows can be passed over, and the gradient stays sparse.
                rows = stiffness.any(dim=1).nonzero()[:, 0] if id(weight) in sparse else None
                chosen = slice(None) if rows is None else rows
                self.terms.append((weight, rows, stiffness[chosen], weight.detach()[chosen].clone()))

    @torch.no_grad()
    def __call__(self, scale: float) -> Tensor:
        parts = []
        for weight, rows, stiffness, anchor in self.terms:
            moved = (weight if rows is None else weight[rows]) - anchor
            pull = stiffness * moved
            parts.append(pull.flatten().dot(moved.flatten()))
            assert weight.grad is not None
            if rows is None:
                weight.grad.add_(pull, alpha=scale)
            else:
                weight.grad = weight.grad + torch.sparse_coo_tensor(
                    rows[None], pull * scale, weight.shape, check_invariants=False
                )
        return torch.stack(parts).sum() / 2
