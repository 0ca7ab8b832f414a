"""Apply an `nn.Linear` with its surrounding ops: as one fused kernel on a CPU, and as PyTorch ops elsewhere."""

from typing import Any

import torch
from torch import Tensor, nn

from t2sfast.models.layers.unfold import SequenceUnfold
from t2sfast.ops.fused_linear import fused_linear
from t2sfast.ops.torch_compat import get_weight_and_bias


def apply_linear(
    layer: nn.Module, x: Tensor, backend: str, unfold: SequenceUnfold | None = None, **options: Any
) -> Tensor:
    if backend == "native" and not torch.is_grad_enabled():
        return fused_linear(
            x, *get_weight_and_bias(layer), backend, index=unfold.native_indices if unfold else None, **options
        )
    return fused_linear(unfold(x) if unfold else x, *get_weight_and_bias(layer), "torch", **options)
