"""The adaptive layer norm and the gated residual connection that the attention and MLP sublayers share."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops.packing import Packing
from t2sfast.ops.runtime import DTYPES

EPS = 1e-6
Layers = tuple[Tensor, Tensor, Tensor, Tensor]  # the weight and bias of a sublayer's first and second linear layer


def apply_modulated_residual(
    x: Tensor,
    modulation: Tensor,
    packing: Packing,
    layers: Layers,
    activation: Callable[[Tensor], Tensor],
    precision: str,
) -> Tensor:
    """The PyTorch reference of `x + gate * linear(activation(linear(norm(x) * (1 + scale) + shift)))`."""
    token_modulation = modulation if len(modulation) == 1 else modulation.index_select(0, packing.sequence_ids)
    shift, scale, gate = token_modulation.unbind(1)
    normalized = torch.addcmul(shift, F.layer_norm(x, x.shape[-1:], eps=EPS), 1 + scale)
    with (
        torch.autocast(x.device.type, DTYPES[precision])
        if precision in ("bf16", "fp16")
        else torch.autocast(x.device.type, enabled=False)
    ):
        update = F.linear(activation(F.linear(normalized, *layers[:2])), *layers[2:])
    return x + gate * update
