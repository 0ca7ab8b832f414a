"""Online softmax (Milakov and Gimelshein, 2018), in base 2, which the hardware exponentiates directly."""

import math

import triton
import triton.language as tl

from t2sfast.kernels.launch import dot

LOG2_E = tl.constexpr(math.log2(math.e))


@triton.jit
def init_softmax(BLOCK_ROWS: tl.constexpr, BLOCK_DIM: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The initial weighted sum of values, maximum score and sum of weights."""
    # A finite initial maximum avoids inf - inf in a row whose keys have all been masked so far.
    return (
        tl.zeros((BLOCK_ROWS, BLOCK_DIM), tl.float32),
        tl.full((BLOCK_ROWS,), -1e30, tl.float32),
        tl.zeros((BLOCK_ROWS,), tl.float32),
    )


@triton.jit
def update_softmax(
    accumulator: tl.tensor, row_max: tl.tensor, row_sum: tl.tensor, q: tl.tensor, k: tl.tensor, v: tl.tensor,
    attention_mask: tl.tensor, HEAD_DIM: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """Accumulate one block of keys. `attention_mask` has shape (queries, keys), or is None if no key is masked."""
    SCALE: tl.constexpr = LOG2_E * HEAD_DIM**-0.5
    scores = dot(q, tl.trans(k))
    if attention_mask is not None:
        scores = tl.where(attention_mask, scores, float("-inf"))
    new_row_max = tl.maximum(row_max, tl.max(scores, 1) * SCALE)
    weights = tl.exp2(scores * SCALE - new_row_max[:, None])
    rescale_factor = tl.exp2(row_max - new_row_max)
    return (
        dot(weights.to(v.dtype), v, accumulator * rescale_factor[:, None]),
        new_row_max,
        row_sum * rescale_factor + tl.sum(weights, 1),
    )


@triton.jit
def zero_nonfinite(v: tl.tensor) -> tl.tensor:
    """Prevents 0 * NaN in other sequences of the tile. A NaN still propagates within its sequence, through its key."""
    return tl.where(tl.abs(v.to(tl.float32)) < float("inf"), v, tl.zeros_like(v))
