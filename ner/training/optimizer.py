"""AdamW with gradient clipping, in as few passes over the weights as possible."""

import torch
from torch import Tensor, nn


class Optimizer:
    """Frozen weights are left out, and biases and norms, the one-dimensional weights, are not decayed."""

    def __init__(self, model: nn.Module, weight_decay: float, clip: float) -> None:
        self.weights, self.clip = [weight for weight in model.parameters() if weight.requires_grad], clip
        groups = [
            {"params": [weight for weight in self.weights if weight.ndim > 1], "weight_decay": weight_decay},
            {"params": [weight for weight in self.weights if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        self.adamw = torch.optim.AdamW(groups, fused=True)
        self.zeros: dict[Tensor, Tensor] = {}  # for each table with sparse gradients, a dense one kept for reuse

    def step(self, rate: float, divisor: float) -> Tensor:
        """Divide the gradients, clip them and update the weights. Returns the gradients' norm before clipping."""
        gradients = {weight: weight.grad for weight in self.weights if weight.grad is not None}
        sparse = {weight: gradient.coalesce() for weight, gradient in gradients.items() if gradient.is_sparse}
        norm = _norm([sparse[weight].values() if weight in sparse else each for weight, each in gradients.items()])
        norm = norm / divisor
        scale = divisor * (norm / self.clip).clamp(min=1.0) if self.clip else torch.full_like(norm, divisor)

        # Rows without a gradient still decay and follow their momentum, so the update itself has to be dense.
        for weight, rows in sparse.items():
            if weight not in self.zeros:
                self.zeros[weight] = torch.zeros_like(weight)
            weight.grad = self.zeros[weight].index_copy_(0, rows.indices()[0], rows.values())
        for group in self.adamw.param_groups:
            group["lr"] = rate
        if norm.device.type == "mps":
            torch._foreach_div_(list(gradients.values()), scale)
        else:
            # The fused kernel divides by this as it reads each gradient, which saves a pass over all of them.
            self.adamw.grad_scale = scale  # type: ignore[attr-defined]
        self.adamw.step()
        self.adamw.zero_grad()
        for weight, rows in sparse.items():
            self.zeros[weight].index_fill_(0, rows.indices()[0], 0.0)
        return norm


def _norm(tensors: list[Tensor]) -> Tensor:
    if tensors[0].device.type != "cpu":
        return nn.utils.get_total_norm(tensors)
    # On a CPU torch's norm uses one thread, and the dot product all of them.
    return torch.stack([tensor.flatten().dot(tensor.flatten()) for tensor in tensors]).sum().sqrt()
