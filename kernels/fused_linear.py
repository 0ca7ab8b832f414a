"""A linear layer fused with a preceding layer norm or a residual addition, in one pass over memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from t2sfast.kernels.launch import compute_block_size, count_blocks, dot, launch_kernel

_BLOCK_ROWS, _MAX_BLOCK_COLUMNS, _STEP = 64, 64, 16
_OPERAND_DTYPES = {"fp32": tl.float32, "bf16": tl.bfloat16, "fp16": tl.float16}


@triton.jit
def _compute_moments(
    row_pointers: tl.tensor, eps: float, IN_FEATURES: tl.constexpr, BLOCK_ROWS: tl.constexpr, STEP: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Each row's mean and reciprocal standard deviation. `row_pointers` has shape (BLOCK_ROWS, 1)."""
    step = tl.arange(0, STEP)[None, :]
    accumulator = tl.zeros((BLOCK_ROWS, STEP), tl.float32)
    for start in tl.static_range(0, IN_FEATURES, STEP):
        accumulator += tl.load(row_pointers + start + step, start + step < IN_FEATURES, 0.0)
    mean = tl.sum(accumulator, 1, keep_dims=True) * (1.0 / IN_FEATURES)
    squares = tl.zeros((BLOCK_ROWS, STEP), tl.float32)
    for start in range(0, IN_FEATURES, STEP):
        feature_mask = start + step < IN_FEATURES
        centered = tl.where(feature_mask, tl.load(row_pointers + start + step, feature_mask, 0.0) - mean, 0.0)
        squares += centered * centered
    return mean, tl.rsqrt(tl.sum(squares, 1, keep_dims=True) * (1.0 / IN_FEATURES) + eps)


@triton.jit(do_not_specialize=["token_count"])
def _linear_kernel(
    x: tl.tensor, out: tl.tensor, weight: tl.tensor, bias: tl.tensor, residual: tl.tensor, norm_weight: tl.tensor,
    norm_bias: tl.tensor, eps: float, token_count: int, IN_FEATURES: tl.constexpr, OUT_FEATURES: tl.constexpr,
    OPERAND_DTYPE: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_COLUMNS: tl.constexpr, STEP: tl.constexpr,
) -> None:  # fmt: skip
    COLUMN_BLOCK_COUNT: tl.constexpr = (OUT_FEATURES + BLOCK_COLUMNS - 1) // BLOCK_COLUMNS
    row = (tl.program_id(0) // COLUMN_BLOCK_COUNT).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.program_id(0) % COLUMN_BLOCK_COUNT * BLOCK_COLUMNS + tl.arange(0, BLOCK_COLUMNS)[None, :]
    row_pointers = x + tl.minimum(row, token_count - 1) * IN_FEATURES
    if norm_weight is not None:
        mean, rstd = _compute_moments(row_pointers, eps, IN_FEATURES, BLOCK_ROWS, STEP)
    accumulator = tl.zeros((BLOCK_ROWS, BLOCK_COLUMNS), tl.float32)
    for start in range(0, IN_FEATURES, STEP):
        feature = start + tl.arange(0, STEP)
        feature_mask = feature < IN_FEATURES
        values = tl.load(row_pointers + feature[None, :], feature_mask[None, :], 0.0)
        if norm_weight is not None:
            values = (values - mean) * rstd * tl.load(norm_weight + feature, feature_mask, 0.0)[None, :]
            values += tl.load(norm_bias + feature, feature_mask, 0.0)[None, :]
        weights = tl.load(
            weight + column * IN_FEATURES + feature[:, None], feature_mask[:, None] & (column < OUT_FEATURES), 0.0
        )
        accumulator = dot(values.to(OPERAND_DTYPE), weights.to(OPERAND_DTYPE), accumulator)
    offset, mask = row * OUT_FEATURES + column, (row < token_count) & (column < OUT_FEATURES)
    if bias is not None:
        accumulator += tl.load(bias + column, column < OUT_FEATURES, 0.0)
    if residual is not None:
        accumulator += tl.load(residual + offset, mask, 0.0)
    tl.store(out + offset, accumulator, mask)


def fused_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, precision: str, norm: nn.LayerNorm | None, residual: Tensor | None
) -> Tensor:
    """`t2sfast.ops.fused_linear` for fp32 tensors whose shapes have been validated."""
    (token_count, in_features), out_features = x.shape, weight.shape[0]
    norm_weight, norm_bias, eps = (None, None, 0.0) if norm is None else (norm.weight, norm.bias, norm.eps)
    operands = [
        None if tensor is None else tensor.contiguous() for tensor in (weight, bias, residual, norm_weight, norm_bias)
    ]
    out = torch.empty(token_count, out_features, dtype=x.dtype, device=x.device)
    block_columns = min(compute_block_size(out_features), _MAX_BLOCK_COLUMNS)
    launch_kernel(
        _linear_kernel, count_blocks(token_count, _BLOCK_ROWS) * count_blocks(out_features, block_columns),
        x.contiguous(), out, *operands, eps, token_count, in_features, out_features, _OPERAND_DTYPES[precision],
        _BLOCK_ROWS, block_columns, _STEP, num_warps=4, num_stages=3,
    )  # fmt: skip
    return out
