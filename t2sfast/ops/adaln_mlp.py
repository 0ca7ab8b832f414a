"""The MLP sublayer of an AdaLN transformer block."""

import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops.adaln_dispatch import SublayerOp
from t2sfast.ops.modulation import Layers, apply_modulated_residual
from t2sfast.ops.packing import Packing
from t2sfast.ops.runtime import Runtime


def _run_reference(
    x: Tensor, modulation: Tensor, packing: Packing, layers: Layers, heads: int, precision: str
) -> Tensor:
    return apply_modulated_residual(x, modulation, packing, layers, lambda h: F.gelu(h, approximate="tanh"), precision)


_native_op = SublayerOp("adaln_mlp", 1, _run_reference)


def adaln_mlp(
    x: Tensor,
    modulation: Tensor,
    packing: Packing,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    runtime: Runtime,
) -> Tensor:
    """Compute `x + gate * mlp(norm(x) * (1 + scale) + shift)`, where the MLP uses the tanh approximation of GELU.

    Args:
        x: The tokens, of shape (packing.total, width).
        modulation: The shift, scale and gate, of shape (batch_size or 1, 3, width).
        packing: The sequences of `x`.
        up_weight: The first linear layer, of shape (hidden, width).
        up_bias: Shape (hidden,).
        down_weight: The second linear layer, of shape (width, hidden).
        down_bias: Shape (width,).
        runtime: The back end and precision.

    Returns:
        A tensor with the shape of `x`.
    """
    layers = (up_weight, up_bias, down_weight, down_bias)
    if runtime.backend == "triton":
        from t2sfast.kernels.adaln_mlp import adaln_mlp as kernel

        return kernel(x, modulation, packing, *layers, runtime.precision, runtime.weight_cache)
    implementation = _native_op if runtime.backend == "native" else _run_reference
    return implementation(x, modulation, packing, layers, 1, runtime.precision)
