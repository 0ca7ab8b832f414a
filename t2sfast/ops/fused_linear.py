"""The small linear layers around a transformer, whose cost is dominated by call overhead and memory traffic."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.ops import native

ACTIVATIONS = {None: lambda x: x, "relu": F.relu, "silu": F.silu}
_ACTIVATION_CODES = {name: code for code, name in enumerate(ACTIVATIONS)}


def _can_use_triton(
    x: Tensor, weight: Tensor, bias: Tensor | None, norm: nn.LayerNorm | None, residual: Tensor | None
) -> bool:
    """Broadcasting, gradients, tracing and invalid arguments use the PyTorch reference."""
    if torch.is_grad_enabled() or torch.compiler.is_compiling() or x.dim() != 2:
        return False
    (token_count, in_features), out_features = x.shape, len(weight)
    operands = [
        (x, x.shape),
        (weight, (out_features, in_features)),
        (bias, (out_features,)),
        (residual, (token_count, out_features)),
    ]
    expected = [(tensor, shape) for tensor, shape in operands if tensor is not None]
    if norm is not None:
        expected += [(norm.weight, (in_features,)), (norm.bias, (in_features,))]
    return all(
        tensor is not None and (tensor.shape, tensor.dtype, tensor.device) == (shape, torch.float32, x.device)
        for tensor, shape in expected
    )


def fused_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    backend: str,
    precision: str = "fp32",
    norm: nn.LayerNorm | None = None,
    residual: Tensor | None = None,
    index: Tensor | None = None,
    activation: str | None = None,
    weight_cache: object = None,
) -> Tensor:
    """Compute `activation(linear(norm(x[index])) + residual)`.

    Args:
        x: The input, of shape (rows, channels).
        weight: Shape (out_features, in_features), where in_features is `channels`, or `taps * channels` with `index`.
        bias: Shape (out_features,), or None.
        backend: "native", "triton" or "torch".
        precision: The precision of the matrix operands. The PyTorch reference ignores it. Default: "fp32".
        norm: A layer norm over in_features. Default: None.
        residual: An addend of shape (tokens, out_features). Default: None.
        index: The rows of `x` to concatenate for each token, of shape (tokens, taps). The value `len(x)` selects a
            row of zeros. Default: None, for one token per row.
        activation: "relu", "silu" or None. Default: None.
        weight_cache: The `weight_cache` of a `Runtime`. Default: None.

    Returns:
        A tensor of shape (tokens, out_features).
    """
    if native.can_bypass_dispatcher(backend):
        affine = None if norm is None else (norm.weight, norm.bias, norm.eps)
        output = native.load_cpu_module().fused_linear(
            x, weight, bias, affine, residual, index, _ACTIVATION_CODES[activation], precision, weight_cache
        )
        if output is not None:  # None denotes a tensor with an unsupported dtype, shape or layout
            return output
    if index is not None:
        x = F.pad(x, (0, 0, 0, 1)).index_select(0, index.flatten()).view(-1, index.shape[1] * x.shape[1])
    if backend == "triton" and _can_use_triton(x, weight, bias, norm, residual):
        from t2sfast.kernels.fused_linear import fused_linear as kernel

        return ACTIVATIONS[activation](kernel(x, weight, bias, precision, norm, residual))
    output = F.linear(x if norm is None else norm(x), weight, bias)
    return ACTIVATIONS[activation](output if residual is None else output + residual)
