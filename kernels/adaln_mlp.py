"""The fused MLP sublayer: one kernel that reads and writes each token once."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from t2sfast.kernels.adaln_unfused import adaln_unfused
from t2sfast.kernels.launch import INTERPRETED, count_blocks, launch_kernel
from t2sfast.kernels.operands import get_cached_weights, get_modulation_layout, validate_inputs
from t2sfast.kernels.protocols import PackedBatch
from t2sfast.kernels.tile_ops import (
    accumulate_projection,
    can_fuse,
    compute_tile_rows,
    has_register_headroom,
    load_bias_tile,
    load_modulated_tile,
    project_tile,
    select_strip_width,
    store_tile,
)

# Tokens per program, hidden units per step, num_warps and num_stages.
MLP_CONFIG = (64, 32, 4, 3)


@triton.jit
def _apply_gelu(x: tl.tensor) -> tl.tensor:
    tanh_argument = x * (0.7978845608028654 + 0.035677408136300125 * x * x)  # sqrt(2 / pi) * (x + 0.044715 x^3)
    if INTERPRETED:
        tanh = 2 * tl.sigmoid(tl.maximum(2 * tanh_argument, -80.0)) - 1
    else:  # one instruction, accurate to the 11 significand bits of a half-precision operand
        tanh = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [tanh_argument], tl.float32, True, 1)
    half_x = 0.5 * x
    return half_x + half_x * tanh


@triton.jit(do_not_specialize=["token_count"])
def _mlp_kernel(
    x: tl.tensor, out: tl.tensor, modulation: tl.tensor, modulation_stride: int, sequence_ids: tl.tensor,
    up_weight: tl.tensor, up_bias: tl.tensor, down_weight: tl.tensor, down_bias: tl.tensor, token_count: int,
    WIDTH: tl.constexpr, STRIP: tl.constexpr, HIDDEN: tl.constexpr, BLOCK_ROWS: tl.constexpr,
    BLOCK_HIDDEN: tl.constexpr,
) -> None:  # fmt: skip
    dtype: tl.constexpr = up_weight.dtype.element_ty
    STEP: tl.constexpr = BLOCK_HIDDEN if has_register_headroom(WIDTH) else 16
    first_token = tl.program_id(0).to(tl.int64) * BLOCK_ROWS
    row, row_mask, sequence_id = compute_tile_rows(
        first_token, (token_count - first_token).to(tl.int32), sequence_ids, BLOCK_ROWS
    )
    offset, shift = first_token * WIDTH + row * WIDTH, modulation + sequence_id[:, None] * modulation_stride
    tile = load_modulated_tile(x + offset, shift, dtype, WIDTH, STRIP)
    update = load_bias_tile(down_bias, BLOCK_ROWS, WIDTH, STRIP)
    for start in range(0, HIDDEN, STEP):
        feature = start + tl.arange(0, STEP)
        hidden = _apply_gelu(project_tile(tile, up_weight, up_bias, feature, WIDTH))
        update = accumulate_projection(update, hidden.to(dtype), down_weight, feature, HIDDEN)
    store_tile(x + offset, out + offset, shift + 2 * WIDTH, row_mask, update)


def adaln_mlp(
    x: Tensor,
    modulation: Tensor,
    packing: PackedBatch,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    precision: str,
    weight_cache: object = None,
) -> Tensor:
    """`t2sfast.ops.adaln_mlp` with matrix operands at `precision`."""
    tensors = validate_inputs((x, modulation, up_weight, up_bias, down_weight, down_bias), packing, 1)
    x, modulation, up_weight, up_bias, down_weight, down_bias = tensors
    block_rows, step, num_warps, num_stages = MLP_CONFIG
    hidden, width = up_weight.shape
    if not can_fuse(tensors, precision) or hidden % step:
        return adaln_unfused(tensors, packing.offsets, packing.sequence_ids, 0, precision)
    x = x.contiguous()
    out = torch.empty_like(x)
    up_weight, down_weight = get_cached_weights(weight_cache, precision, *tensors[2:])
    launch_kernel(
        _mlp_kernel, count_blocks(packing.total, block_rows), x, out, *get_modulation_layout(modulation),
        packing.sequence_ids, up_weight, up_bias.contiguous(), down_weight, down_bias.contiguous(), packing.total,
        width, select_strip_width(width), hidden, block_rows, step, num_warps=num_warps, num_stages=num_stages,
    )  # fmt: skip
    return out
