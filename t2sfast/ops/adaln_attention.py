"""The attention sublayer of an AdaLN transformer block."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops.adaln_dispatch import SublayerOp
from t2sfast.ops.modulation import Layers, apply_modulated_residual
from t2sfast.ops.packing import Packing
from t2sfast.ops.runtime import Runtime


def _compute_dense_attention(qkv: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    q, k, v = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2).flatten(0, 1)


def _compute_packed_attention(qkv: Tensor, packing: Packing, heads: int) -> Tensor:
    """Sequences are bucketed by length, rounded up to a power of two, and each bucket is one padded call."""
    if packing.total == len(packing) * packing.max_length:
        return _compute_dense_attention(qkv.view(len(packing), packing.max_length, qkv.shape[1]), heads)
    bucket_ids = np.ceil(np.log2(packing.lengths.clip(16)))
    outputs, output_indices, offset = [], np.empty(packing.total, np.int64), 0
    for sequence_ids in (np.flatnonzero(bucket_ids == bucket_id) for bucket_id in np.unique(bucket_ids)):
        positions = np.arange(packing.lengths[sequence_ids].max())
        mask = positions < packing.lengths[sequence_ids, None]
        index = np.where(mask, packing.cu_seqlens[sequence_ids, None] + positions, 0)
        output_indices[index[mask]] = offset + np.flatnonzero(mask)
        offset += mask.size
        padded = qkv.index_select(0, torch.from_numpy(index.ravel()).to(qkv.device)).unflatten(0, index.shape)
        outputs.append(_compute_dense_attention(padded, heads, torch.from_numpy(mask).to(qkv.device)[:, None, None]))
    return torch.cat(outputs).index_select(0, torch.from_numpy(output_indices).to(qkv.device))


def _run_reference(
    x: Tensor, modulation: Tensor, packing: Packing, layers: Layers, heads: int, precision: str
) -> Tensor:
    return apply_modulated_residual(
        x, modulation, packing, layers, lambda qkv: _compute_packed_attention(qkv, packing, heads), precision
    )


_native_op = SublayerOp("adaln_attention", 3, _run_reference)


def adaln_attention(
    x: Tensor,
    modulation: Tensor,
    packing: Packing,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    heads: int,
    runtime: Runtime,
) -> Tensor:
    """Compute `x + gate * attention(norm(x) * (1 + scale) + shift)`, with self-attention within each sequence.

    Args:
        x: The tokens, of shape (packing.total, width).
        modulation: The shift, scale and gate, of shape (batch_size or 1, 3, width).
        packing: The sequences of `x`.
        qkv_weight: Shape (3 * hidden, width). Rows are ordered by projection (q, k, v), then by head.
        qkv_bias: Shape (3 * hidden,).
        out_weight: The output projection, of shape (width, hidden).
        out_bias: Shape (width,).
        heads: The number of attention heads, which must divide `hidden`.
        runtime: The back end and precision.

    Returns:
        A tensor with the shape of `x`.
    """
    layers = (qkv_weight, qkv_bias, out_weight, out_bias)
    if runtime.backend == "triton":
        from t2sfast.kernels.adaln_attention import adaln_attention as kernel

        return kernel(x, modulation, packing, *layers, heads, runtime.precision, runtime.weight_cache)
    implementation = _native_op if runtime.backend == "native" else _run_reference
    return implementation(x, modulation, packing, layers, heads, runtime.precision)
