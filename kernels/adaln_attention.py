"""The fused attention sublayer.

Sequences no longer than a tile are grouped into tiles, and one kernel computes the entire sublayer. Longer sequences
need keys from other tiles, so one kernel writes Q, K and V, and a second computes the attention and the output.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from t2sfast.kernels.adaln_unfused import adaln_unfused
from t2sfast.kernels.launch import launch_kernel, runtime_range
from t2sfast.kernels.operands import get_cached_weights, get_modulation_layout, validate_inputs
from t2sfast.kernels.protocols import PackedBatch
from t2sfast.kernels.softmax import init_softmax, update_softmax, zero_nonfinite
from t2sfast.kernels.tile_ops import (
    can_fuse,
    compute_tile_rows,
    has_register_headroom,
    load_modulated_tile,
    load_tile,
    merge_strip_pairs,
    project_tile,
    select_strip_width,
    store_strip,
)
from t2sfast.kernels.tile_schedule import get_tile_tables

SHORT_CONFIG = (64, 4, 2)  # tokens per tile, num_warps, num_stages
LONG_ROWS = 64
QKV_CONFIG = (32, 4, 3)  # output columns per step, num_warps, num_stages
LONG_CONFIG = (64, 4, 3)  # keys per step, num_warps, num_stages


@triton.jit
def _locate_tile(
    tile_table: tl.tensor,
    modulation: tl.tensor,
    modulation_stride: int,
    sequence_ids: tl.tensor,
    BLOCK_ROWS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Returns this program's first token, row indices, row mask, sequence ids, and pointers to each row's shift."""
    first_token = tl.load(tile_table + 2 * tl.program_id(0))
    row, row_mask, sequence_id = compute_tile_rows(
        first_token, tl.load(tile_table + 2 * tl.program_id(0) + 1).to(tl.int32), sequence_ids, BLOCK_ROWS
    )
    return first_token, row, row_mask, sequence_id, modulation + sequence_id[:, None] * modulation_stride


@triton.jit
def _replace_strip(strips: tl.tuple, index: tl.tensor, strip: tl.tensor) -> tl.tuple:
    """`strips[index] = strip`, for registers, which cannot be indexed at run time."""
    result: tl.tuple = ()
    for i in tl.static_range(len(strips)):
        result += (tl.where(index == i, strip, strips[i]),)
    return result


@triton.jit
def _store_output(
    tile: tl.tuple, x: tl.tensor, out: tl.tensor, gate: tl.tensor, row_mask: tl.tensor, weight: tl.tensor,
    bias: tl.tensor, WIDTH: tl.constexpr, STAGES: tl.constexpr,
) -> None:  # fmt: skip
    """Output projection, gate and residual."""
    for start in tl.range(0, WIDTH, 32, num_stages=STAGES):  # an explicit num_stages also prefetches x
        store_strip(x, out, gate, row_mask, project_tile(tile, weight, bias, start + tl.arange(0, 32), WIDTH), start)


@triton.jit
def _short_kernel(
    x: tl.tensor, out: tl.tensor, tile_table: tl.tensor, modulation: tl.tensor, modulation_stride: int,
    sequence_ids: tl.tensor, qkv_weight: tl.tensor, qkv_bias: tl.tensor, out_weight: tl.tensor, out_bias: tl.tensor,
    WIDTH: tl.constexpr, STRIP: tl.constexpr, HEAD_DIM: tl.constexpr, BLOCK_ROWS: tl.constexpr,
) -> None:  # fmt: skip
    dtype: tl.constexpr = qkv_weight.dtype.element_ty
    first_token, row, row_mask, sequence_id, shift = _locate_tile(
        tile_table, modulation, modulation_stride, sequence_ids, BLOCK_ROWS
    )
    offset = first_token * WIDTH + row * WIDTH
    tile = load_modulated_tile(x + offset, shift, dtype, WIDTH, STRIP)
    segment_ids = sequence_id.to(tl.int32)
    attention_mask = segment_ids[:, None] == tl.where(tl.reshape(row_mask, BLOCK_ROWS), segment_ids, -1)[None, :]
    heads: tl.tuple = ()
    for _head in tl.static_range(WIDTH // HEAD_DIM):
        heads += (tl.zeros((BLOCK_ROWS, HEAD_DIM), dtype),)
    kv_column = tl.arange(0, 2 * HEAD_DIM)
    for start in range(0, WIDTH, HEAD_DIM):
        kv = project_tile(
            tile, qkv_weight, qkv_bias, start + (1 + kv_column // HEAD_DIM) * WIDTH + kv_column % HEAD_DIM, WIDTH
        )
        k, v = tl.split(tl.permute(tl.reshape(kv.to(dtype), BLOCK_ROWS, 2, HEAD_DIM), 0, 2, 1))
        q = project_tile(tile, qkv_weight, qkv_bias, start + tl.arange(0, HEAD_DIM), WIDTH).to(dtype)
        acc, row_max, row_sum = init_softmax(BLOCK_ROWS, HEAD_DIM)
        acc, row_max, row_sum = update_softmax(acc, row_max, row_sum, q, k, zero_nonfinite(v), attention_mask, HEAD_DIM)
        acc *= (1 / row_sum)[:, None]
        if has_register_headroom(WIDTH):
            heads = _replace_strip(heads, start // HEAD_DIM, acc.to(dtype))
        else:  # use `out` as scratch memory
            tl.store(out + offset + start + tl.arange(0, HEAD_DIM)[None, :], acc, row_mask)
    if not has_register_headroom(WIDTH):
        tl.debug_barrier()
        heads = load_tile(out + offset, dtype, WIDTH, STRIP)
        tl.debug_barrier()
    _store_output(
        merge_strip_pairs(heads), x + offset, out + offset, shift + 2 * WIDTH, row_mask, out_weight, out_bias, WIDTH, 3
    )


@triton.jit
def _qkv_kernel(
    x: tl.tensor, qkv: tl.tensor, tile_table: tl.tensor, modulation: tl.tensor, modulation_stride: int,
    sequence_ids: tl.tensor, weight: tl.tensor, bias: tl.tensor, WIDTH: tl.constexpr, STRIP: tl.constexpr,
    BLOCK_ROWS: tl.constexpr, STEP: tl.constexpr,
) -> None:  # fmt: skip
    first_token, row, row_mask, _, shift = _locate_tile(
        tile_table, modulation, modulation_stride, sequence_ids, BLOCK_ROWS
    )
    tile = load_modulated_tile(x + first_token * WIDTH + row * WIDTH, shift, qkv.dtype.element_ty, WIDTH, STRIP)
    qkv += first_token * (3 * WIDTH)
    for start in range(0, 3 * WIDTH, STEP):
        feature = start + tl.arange(0, STEP)
        tl.store(qkv + row * (3 * WIDTH) + feature[None, :], project_tile(tile, weight, bias, feature, WIDTH), row_mask)


@triton.jit
def _long_kernel(
    x: tl.tensor, out: tl.tensor, qkv: tl.tensor, tile_table: tl.tensor, modulation: tl.tensor, modulation_stride: int,
    sequence_ids: tl.tensor, offsets: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    WIDTH: tl.constexpr, STRIP: tl.constexpr, HEAD_DIM: tl.constexpr, BLOCK_ROWS: tl.constexpr, STEP: tl.constexpr,
) -> None:  # fmt: skip
    first_token, row, row_mask, _, _ = _locate_tile(tile_table, modulation, modulation_stride, sequence_ids, BLOCK_ROWS)
    sequence_id = tl.load(sequence_ids + first_token)
    sequence_start = tl.load(offsets + sequence_id)
    length = (tl.load(offsets + sequence_id + 1) - sequence_start).to(tl.int32)
    aligned_length = length // STEP * STEP
    queries = qkv + first_token * (3 * WIDTH) + row * (3 * WIDTH)
    key_index = tl.arange(0, STEP)
    for head in range(0, WIDTH, HEAD_DIM):
        column = head + tl.arange(0, HEAD_DIM)[None, :]
        q = tl.load(queries + column, row_mask, 0.0)
        keys, block_offset = qkv + sequence_start * (3 * WIDTH) + WIDTH, key_index[:, None] * (3 * WIDTH) + column
        acc, row_max, row_sum = init_softmax(BLOCK_ROWS, HEAD_DIM)
        for start in runtime_range(0, aligned_length, STEP):
            k_pointers = keys + start * (3 * WIDTH) + block_offset
            acc, row_max, row_sum = update_softmax(
                acc, row_max, row_sum, q, tl.load(k_pointers), tl.load(k_pointers + WIDTH), None, HEAD_DIM
            )
        if aligned_length < length:
            k_pointers = keys + aligned_length * (3 * WIDTH) + block_offset
            tail_mask = key_index < length - aligned_length
            k, v = (tl.load(k_pointers, tail_mask[:, None], 0.0), tl.load(k_pointers + WIDTH, tail_mask[:, None], 0.0))
            acc, row_max, row_sum = update_softmax(acc, row_max, row_sum, q, k, v, tail_mask[None, :], HEAD_DIM)
        # No other program reads these queries, so the result overwrites them, in cache. This lowers register use and
        # raises occupancy, so that the softmax of one program overlaps with the matrix products of another.
        tl.store(queries + column, acc * (1 / row_sum)[:, None], row_mask)
    tl.debug_barrier()
    tile = merge_strip_pairs(load_tile(queries, qkv.dtype.element_ty, WIDTH, STRIP))
    offset = first_token * WIDTH + row * WIDTH
    gate = (modulation + sequence_id * modulation_stride + 2 * WIDTH)[None, None]
    _store_output(tile, x + offset, out + offset, gate, row_mask, weight, bias, WIDTH, 2)


def adaln_attention(
    x: Tensor,
    modulation: Tensor,
    packing: PackedBatch,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    heads: int,
    precision: str,
    weight_cache: object = None,
) -> Tensor:
    """`t2sfast.ops.adaln_attention` with matrix operands at `precision`."""
    tensors = validate_inputs((x, modulation, qkv_weight, qkv_bias, out_weight, out_bias), packing, 3)
    x, modulation, qkv_weight, qkv_bias, out_weight, out_bias = tensors
    width, hidden_size = out_weight.shape
    if heads < 1 or hidden_size % heads:
        raise ValueError(f"{hidden_size} features do not divide into {heads} heads")
    if not can_fuse(tensors, precision) or hidden_size != width or width // heads not in (16, 32):
        return adaln_unfused(tensors, packing.offsets, packing.sequence_ids, heads, precision)
    x, qkv_bias, out_bias = x.contiguous(), qkv_bias.contiguous(), out_bias.contiguous()
    out = torch.empty_like(x)
    qkv_weight, out_weight = get_cached_weights(weight_cache, precision, *tensors[2:])
    modulation_args = (*get_modulation_layout(modulation), packing.sequence_ids)
    width_args = (width, select_strip_width(width))
    block_rows, num_warps, num_stages = SHORT_CONFIG
    short_tiles, long_tiles = get_tile_tables(packing, block_rows, LONG_ROWS)
    launch_kernel(
        _short_kernel, short_tiles.shape[0], x, out, short_tiles, *modulation_args, qkv_weight, qkv_bias, out_weight,
        out_bias, *width_args, width // heads, block_rows, num_warps=num_warps, num_stages=num_stages,
    )  # fmt: skip
    if long_tiles.shape[0]:
        qkv = qkv_weight.new_empty(packing.total, 3 * width)
        step, num_warps, num_stages = QKV_CONFIG
        launch_kernel(
            _qkv_kernel, long_tiles.shape[0], x, qkv, long_tiles, *modulation_args, qkv_weight, qkv_bias,
            *width_args, LONG_ROWS, step, num_warps=num_warps, num_stages=num_stages,
        )  # fmt: skip
        step, num_warps, num_stages = LONG_CONFIG
        launch_kernel(
            _long_kernel, long_tiles.shape[0], x, out, qkv, long_tiles, *modulation_args, packing.offsets, out_weight,
            out_bias, *width_args, width // heads, LONG_ROWS, step, num_warps=num_warps, num_stages=num_stages,
        )  # fmt: skip
    return out
