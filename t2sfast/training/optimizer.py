"""Muon (Jordan et al. 2024) for the matrices of the transformer blocks, and AdamW for all other parameters."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from t2sfast.ops.gpu_support import has_bf16_products
from t2sfast.ops.torch_compat import foreach_add_, foreach_mul_
from t2sfast.training.checkpoint import get_trainable_parameters


def orthogonalize_matrices(x: Tensor) -> Tensor:
    """Move the singular values of each matrix in the batch `x` toward 1, with five Newton-Schulz iterations."""
    is_tall = x.shape[1] > x.shape[2]
    x = x.mT if is_tall else x
    x = (x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(
        torch.bfloat16 if has_bf16_products(x.device) else x.dtype
    )
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if is_tall else x).float().contiguous()


class Muon(torch.optim.Optimizer):
    """Batches matrices of equal shape. `torch.optim.Muon` loops over them, which would dominate the step time."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        groups = defaultdict(list)
        for matrix in matrices:
            groups[matrix.shape].append(matrix)
        super().__init__([{"params": group} for group in groups.values()], {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices = group["params"]
            gradient = torch.stack([torch.zeros_like(m) if m.grad is None else m.grad for m in matrices])
            state = self.state[matrices[0]]
            state["momentum"] = gradient.lerp(state.get("momentum", gradient), 0.95)
            update = orthogonalize_matrices(gradient.lerp(state["momentum"], 0.95))
            foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            # The update is scaled to the magnitude of an AdamW update, so that both use one learning rate.
            foreach_add_(matrices, update.unbind(), alpha=-group["lr"] * 0.2 * max(matrices[0].shape) ** 0.5)


def create_optimizers(module: nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    parameters = get_trainable_parameters(module)
    matrices = [parameters.pop(name) for name in list(parameters) if ".blocks." in name and parameters[name].ndim == 2]
    adamw = torch.optim.AdamW(parameters.values(), learning_rate, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    return [adamw, Muon(matrices, learning_rate, weight_decay=0.05)] if matrices else [adamw]
