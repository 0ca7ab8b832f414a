"""Operations of the fused kernels on a tile of tokens held in on-chip memory.

Triton block sizes must be powers of two. To avoid computing on padding, a tile is a tuple of column strips: for
example, three strips of 64 columns for a width of 192.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.target_info import cuda_capability_geq

from t2sfast.kernels.launch import INTERPRETED, dot
from t2sfast.kernels.modulation import EPS


def can_fuse(tensors: tuple[Tensor, ...], precision: str) -> bool:
    """Whether a sublayer with inputs `tensors`, x first, needs no gradient and has tiles that fit in on-chip memory."""
    if torch.compiler.is_compiling() or (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
        return False
    width = tensors[0].shape[1]
    return precision != "fp32" and width % 32 == 0 and width <= 192


def select_strip_width(width: int) -> int:
    return 32 if width % 64 else 64


@triton.constexpr_function
def has_register_headroom(width: int) -> bool:
    """Only on Hopper can a wide tile and the operands of a step stay in registers without spills.

    In the interpreter, the result depends only on `width`, so that the tests cover both code paths.
    """
    return width <= 128 or (not INTERPRETED and cuda_capability_geq(9) and not cuda_capability_geq(10))


@triton.jit
def compute_tile_rows(
    first_token: tl.tensor, token_count: tl.tensor, sequence_ids: tl.tensor, BLOCK_ROWS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Row indices from `first_token`, their mask and sequence ids. Indices are clamped, so loads need no mask."""
    row = tl.minimum(tl.arange(0, BLOCK_ROWS), token_count - 1)
    return row[:, None], tl.arange(0, BLOCK_ROWS)[:, None] < token_count, tl.load(sequence_ids + first_token + row)


@triton.jit
def load_tile(row_pointers: tl.tensor, dtype: tl.constexpr, WIDTH: tl.constexpr, STRIP: tl.constexpr) -> tl.tuple:
    """`row_pointers` contains (rows, 1) pointers to each token's first column."""
    tile: tl.tuple = ()
    for start in tl.static_range(0, WIDTH, STRIP):
        tile += (tl.load(row_pointers + start + tl.arange(0, STRIP)[None, :]).to(dtype),)
    return tile


@triton.jit
def merge_strip_pairs(tile: tl.tuple) -> tl.tuple:
    """Concatenate adjacent strips, because a matrix product synchronizes with the tensor cores once per strip."""
    merged: tl.tuple = ()
    for i in tl.static_range(0, len(tile) - 1, 2):
        pair = tl.permute(tl.join(tile[i], tile[i + 1]), 0, 2, 1)
        merged += (tl.reshape(pair, pair.shape[0], 2 * pair.shape[2]),)
    if len(tile) % 2:
        merged += (tile[len(tile) - 1],)
    return merged


@triton.jit
def load_modulated_tile(
    x: tl.tensor, shift: tl.tensor, dtype: tl.constexpr, WIDTH: tl.constexpr, STRIP: tl.constexpr
) -> tl.tuple:
    """Norm and modulation, as the operand of `project_tile`. `x` and `shift` are (rows, 1) pointers."""
    values = load_tile(x, tl.float32, WIDTH, STRIP)
    accumulator = values[0]
    for i in tl.static_range(1, len(values)):
        accumulator += values[i]
    mean = tl.sum(accumulator, 1, keep_dims=True) * (1.0 / WIDTH)
    squares = tl.zeros_like(accumulator)
    for i in tl.static_range(len(values)):
        squares += (values[i] - mean) * (values[i] - mean)
    rstd = tl.rsqrt(tl.sum(squares, 1, keep_dims=True) * (1.0 / WIDTH) + EPS)
    tile: tl.tuple = ()
    for i in tl.static_range(len(values)):
        offset = shift + i * STRIP + tl.arange(0, STRIP)[None, :]
        tile += (((values[i] - mean) * rstd * (1 + tl.load(offset + WIDTH)) + tl.load(offset)).to(dtype),)
    return merge_strip_pairs(tile)


@triton.jit
def project_tile(
    tile: tl.tuple, weight: tl.tensor, bias: tl.tensor, feature: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    """The output columns `feature` of a linear layer on the tile, in fp32."""
    out = tl.zeros((tile[0].shape[0], feature.shape[0]), tl.float32)
    for i in tl.static_range(len(tile)):
        column = i * tile[0].shape[1] + tl.arange(0, tile[i].shape[1])
        out = dot(tile[i], tl.load(weight + feature[None, :] * WIDTH + column[:, None]), out)
    return out + tl.load(bias + feature)[None, :]


@triton.jit
def load_bias_tile(bias: tl.tensor, BLOCK_ROWS: tl.constexpr, WIDTH: tl.constexpr, STRIP: tl.constexpr) -> tl.tuple:
    """The initial accumulator of `accumulate_projection`."""
    tile: tl.tuple = ()
    for start in tl.static_range(0, WIDTH, STRIP):
        tile += (tl.broadcast_to(tl.load(bias + start + tl.arange(0, STRIP))[None, :], BLOCK_ROWS, STRIP),)
    return tile


@triton.jit
def accumulate_projection(
    update: tl.tuple, hidden: tl.tensor, weight: tl.tensor, feature: tl.tensor, IN_FEATURES: tl.constexpr
) -> tl.tuple:
    """Returns `update + hidden @ weight[:, feature].T`, where `weight` has IN_FEATURES columns."""
    STRIP: tl.constexpr = update[0].shape[1]
    accumulator: tl.tuple = ()
    for i in tl.static_range(len(update)):
        column = i * STRIP + tl.arange(0, STRIP)
        accumulator += (dot(hidden, tl.load(weight + column[None, :] * IN_FEATURES + feature[:, None]), update[i]),)
    return accumulator


@triton.jit
def store_strip(
    x: tl.tensor, out: tl.tensor, gate: tl.tensor, row_mask: tl.tensor, update: tl.tensor, start: int
) -> None:
    """Gate and residual for the columns from `start`. `x`, `out` and `gate` are (rows, 1) pointers."""
    # With a third axis, Triton converts `update` to the layout of the two loads, instead of converting both loads.
    update = tl.reshape(update, update.shape[0], 1, update.shape[1])
    column = start + tl.arange(0, update.shape[2])[None, None, :]
    # Reloading x from the cache is cheaper than keeping it in registers.
    residual = tl.load(x[:, :, None] + column, eviction_policy="evict_first")
    tl.store(out[:, :, None] + column, residual + tl.load(gate[:, :, None] + column) * update, row_mask[:, :, None])


@triton.jit
def store_tile(x: tl.tensor, out: tl.tensor, gate: tl.tensor, row_mask: tl.tensor, update: tl.tuple) -> None:
    for i in tl.static_range(len(update)):
        store_strip(x, out, gate, row_mask, update[i], i * update[0].shape[1])
