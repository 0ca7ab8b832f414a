"""The modulated layer norm and the gated residual connection of a sublayer, and their backward passes.

The backward kernels assign one program to each sequence, so the reductions need no atomics and are deterministic.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from t2sfast.kernels.launch import compute_block_size, count_blocks, launch_kernel, runtime_range
from t2sfast.kernels.operands import get_modulation_layout

EPS = tl.constexpr(1e-6)


@triton.jit
def _normalize_rows(x: tl.tensor, mask: tl.tensor, WIDTH: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Returns the standardized rows of `x` and their `rstd`. `x` must be zero where `mask` is false."""
    centered = tl.where(mask, x - tl.sum(x, 1, keep_dims=True) / WIDTH, 0.0)
    rstd = tl.rsqrt(tl.sum(centered * centered, 1, keep_dims=True) / WIDTH + EPS)
    return centered * rstd, rstd


@triton.jit
def _locate_block(
    modulation: tl.tensor, modulation_stride: int, sequence_ids: tl.tensor, token_count: int,
    WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_COLUMNS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """Returns this program's element offsets, their mask, and pointers to their shifts."""
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.arange(0, BLOCK_COLUMNS)[None, :]
    shift = modulation + tl.load(sequence_ids + row, row < token_count, 0) * modulation_stride + column
    return row * WIDTH + column, (row < token_count) & (column < WIDTH), shift


@triton.jit(do_not_specialize=["token_count"])
def _modulate_kernel(
    x: tl.tensor, out: tl.tensor, modulation: tl.tensor, modulation_stride: int, sequence_ids: tl.tensor,
    token_count: int, WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    offset, mask, shift = _locate_block(
        modulation, modulation_stride, sequence_ids, token_count, WIDTH, BLOCK_ROWS, BLOCK_COLUMNS
    )
    normalized, _ = _normalize_rows(tl.load(x + offset, mask, 0.0), mask, WIDTH)
    tl.store(out + offset, normalized * (1 + tl.load(shift + WIDTH, mask)) + tl.load(shift, mask), mask)


@triton.jit(do_not_specialize=["token_count"])
def _gate_kernel(
    x: tl.tensor, update: tl.tensor, out: tl.tensor, modulation: tl.tensor, modulation_stride: int,
    sequence_ids: tl.tensor, token_count: int, WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    offset, mask, shift = _locate_block(
        modulation, modulation_stride, sequence_ids, token_count, WIDTH, BLOCK_ROWS, BLOCK_COLUMNS
    )
    gated = tl.load(shift + 2 * WIDTH, mask) * tl.load(update + offset, mask).to(tl.float32)
    tl.store(out + offset, tl.load(x + offset, mask) + gated, mask)


@triton.jit
def _gate_backward_kernel(
    d_out: tl.tensor, update: tl.tensor, d_update: tl.tensor, d_bias: tl.tensor, d_modulation: tl.tensor,
    modulation: tl.tensor, modulation_stride: int, offsets: tl.tensor,
    WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    sequence_id = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, BLOCK_COLUMNS)[None, :]
    column_mask = column < WIDTH
    gate = tl.load(modulation + sequence_id * modulation_stride + 2 * WIDTH + column, column_mask, 0.0)
    d_gate = tl.zeros((BLOCK_ROWS, BLOCK_COLUMNS), tl.float32)
    grad_sum = tl.zeros((BLOCK_ROWS, BLOCK_COLUMNS), tl.float32)
    end = tl.load(offsets + sequence_id + 1)
    for start in runtime_range(tl.load(offsets + sequence_id), end, BLOCK_ROWS):
        row = start + tl.arange(0, BLOCK_ROWS)[:, None]
        offset, mask = row * WIDTH + column, (row < end) & column_mask
        grad = tl.load(d_out + offset, mask, 0.0)
        d_gate += grad * tl.load(update + offset, mask, 0.0).to(tl.float32)
        grad_sum += grad
        tl.store(d_update + offset, grad * gate, mask)
    tl.store(d_modulation + (3 * sequence_id + 2) * WIDTH + column, tl.sum(d_gate, 0, keep_dims=True), column_mask)
    tl.store(d_bias + sequence_id * WIDTH + column, tl.sum(grad_sum, 0, keep_dims=True) * gate, column_mask)


@triton.jit
def _modulate_backward_kernel(
    d_out: tl.tensor, d_modulated: tl.tensor, x: tl.tensor, d_x: tl.tensor, d_modulation: tl.tensor,
    modulation: tl.tensor, modulation_stride: int, offsets: tl.tensor,
    WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    sequence_id = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, BLOCK_COLUMNS)[None, :]
    column_mask = column < WIDTH
    gain = 1 + tl.load(modulation + sequence_id * modulation_stride + WIDTH + column, column_mask, 0.0)
    d_shift = tl.zeros((BLOCK_ROWS, BLOCK_COLUMNS), tl.float32)
    d_scale = tl.zeros((BLOCK_ROWS, BLOCK_COLUMNS), tl.float32)
    end = tl.load(offsets + sequence_id + 1)
    for start in runtime_range(tl.load(offsets + sequence_id), end, BLOCK_ROWS):
        row = start + tl.arange(0, BLOCK_ROWS)[:, None]
        offset, mask = row * WIDTH + column, (row < end) & column_mask
        grad = tl.load(d_modulated + offset, mask, 0.0).to(tl.float32)
        d_residual = tl.load(d_out + offset, mask, 0.0)
        normalized, rstd = _normalize_rows(tl.load(x + offset, mask, 0.0), mask, WIDTH)
        d_shift += grad
        d_scale += grad * normalized
        grad *= gain
        # Layer norm is invariant to offset and scale, so project `grad` off the ones vector and `normalized`.
        projection = tl.sum(grad, 1, keep_dims=True) + normalized * tl.sum(grad * normalized, 1, keep_dims=True)
        tl.store(d_x + offset, d_residual + (grad - projection * (1.0 / WIDTH)) * rstd, mask)
    tl.store(d_modulation + 3 * sequence_id * WIDTH + column, tl.sum(d_shift, 0, keep_dims=True), column_mask)
    tl.store(d_modulation + (3 * sequence_id + 1) * WIDTH + column, tl.sum(d_scale, 0, keep_dims=True), column_mask)


def _launch_rowwise(
    kernel: triton.JITFunction, batch_size: int | None, first_tensor: Tensor, *args: Tensor | int
) -> None:
    """One program per sequence, or per block of rows if `batch_size` is None. Each thread processes 16 elements."""
    token_count, width = first_tensor.shape
    block_columns = compute_block_size(width)
    block_rows = max(1, 4096 // block_columns)
    program_count = count_blocks(token_count, block_rows) if batch_size is None else batch_size
    launch_kernel(kernel, program_count, first_tensor, *args, width, block_rows, block_columns, num_warps=8)


def apply_modulation(x: Tensor, modulation: Tensor, sequence_ids: Tensor, dtype: torch.dtype) -> Tensor:
    """`norm(x) * (1 + scale) + shift`, rounded to `dtype`."""
    out = torch.empty_like(x, dtype=dtype)
    _launch_rowwise(_modulate_kernel, None, x, out, *get_modulation_layout(modulation), sequence_ids, x.shape[0])
    return out


def apply_gate(x: Tensor, update: Tensor, modulation: Tensor, sequence_ids: Tensor) -> Tensor:
    """`x + gate * update`."""
    out = torch.empty_like(x)
    _launch_rowwise(_gate_kernel, None, x, update, out, *get_modulation_layout(modulation), sequence_ids, x.shape[0])
    return out


def gate_backward(
    d_out: Tensor, update: Tensor, modulation: Tensor, offsets: Tensor, d_modulation: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradient of `update`, and its sum over tokens. Writes each sequence's gate row of `d_modulation`."""
    batch_size, _, width = d_modulation.shape
    d_update, d_bias = torch.empty_like(update), d_out.new_empty(batch_size, width)
    _launch_rowwise(
        _gate_backward_kernel,
        batch_size,
        d_out,
        update,
        d_update,
        d_bias,
        d_modulation,
        *get_modulation_layout(modulation),
        offsets,
    )
    return d_update, d_bias.sum(0)


def modulation_backward(
    d_out: Tensor, d_modulated: Tensor, x: Tensor, modulation: Tensor, offsets: Tensor, d_modulation: Tensor
) -> Tensor:
    """The gradient of `x`, including the residual path. Writes the shift and scale rows of `d_modulation`."""
    d_x, batch_size = torch.empty_like(x), d_modulation.shape[0]
    _launch_rowwise(
        _modulate_backward_kernel,
        batch_size,
        d_out,
        d_modulated,
        x,
        d_x,
        d_modulation,
        *get_modulation_layout(modulation),
        offsets,
    )
    return d_x
