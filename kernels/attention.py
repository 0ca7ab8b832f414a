"""Attention within packed sequences, with its backward pass (Dao, 2023). The score matrix is never materialized.

A program computes one head for a block of consecutive tokens, which can span several sequences, and iterates over the
tokens of those sequences. Short sequences thus share a matrix instruction, and the grid ignores sequence lengths.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from t2sfast.kernels.launch import compute_block_size, count_blocks, dot, launch_kernel, runtime_range
from t2sfast.kernels.softmax import LOG2_E, init_softmax, update_softmax, zero_nonfinite

# Rows per program, rows per step, num_warps and num_stages.
FORWARD_CONFIG = (64, 32, 4, 2)
BACKWARD_CONFIG = (64, 32, 4, 2)
# Smaller tiles, which fit in registers when one head of a token takes 65 to 128 bytes, or more than 128.
MEDIUM_HEAD_CONFIG, LARGE_HEAD_CONFIG = (64, 16, 4, 2), (16, 16, 4, 1)


@triton.jit
def _locate_block(
    offsets: tl.tensor, sequence_ids: tl.tensor, token_count: int, HEADS: tl.constexpr, BLOCK_ROWS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Returns this program's head and rows, the token range of each row's sequence, and the union of those ranges."""
    first_token = tl.program_id(0) // HEADS * BLOCK_ROWS
    row = first_token + tl.arange(0, BLOCK_ROWS)
    sequence_id = tl.load(sequence_ids + tl.minimum(row, token_count - 1))
    seq_start = tl.load(offsets + sequence_id).to(tl.int32)
    seq_end = tl.load(offsets + sequence_id + 1).to(tl.int32)
    begin = tl.load(offsets + tl.load(sequence_ids + first_token)).to(tl.int32)
    end = tl.load(offsets + tl.load(sequence_ids + tl.minimum(first_token + BLOCK_ROWS, token_count) - 1) + 1).to(
        tl.int32
    )
    return tl.program_id(0) % HEADS, row, seq_start[:, None], seq_end[:, None], begin, end


@triton.jit
def _load_rows(
    base: tl.tensor, row: tl.tensor, end: int, STRIDE: tl.constexpr, HEAD_DIM: tl.constexpr, BLOCK_DIM: tl.constexpr
) -> tl.tensor:
    column = tl.arange(0, BLOCK_DIM)[None, :]
    return tl.load(base + row.to(tl.int64)[:, None] * STRIDE + column, (row[:, None] < end) & (column < HEAD_DIM), 0.0)


@triton.jit
def _store_rows(
    base: tl.tensor, row: tl.tensor, end: int, values: tl.tensor, STRIDE: tl.constexpr, HEAD_DIM: tl.constexpr
) -> None:
    column = tl.arange(0, values.shape[1])[None, :]
    tl.store(base + row.to(tl.int64)[:, None] * STRIDE + column, values, (row[:, None] < end) & (column < HEAD_DIM))


@triton.jit(do_not_specialize=["token_count"])
def _forward_kernel(
    qkv: tl.tensor, out: tl.tensor, logsumexp: tl.tensor, offsets: tl.tensor, sequence_ids: tl.tensor, token_count: int,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, BLOCK_DIM: tl.constexpr, BLOCK_ROWS: tl.constexpr, STEP: tl.constexpr,
) -> None:  # fmt: skip
    WIDTH: tl.constexpr = HEADS * HEAD_DIM
    head, row, seq_start, seq_end, begin, end = _locate_block(offsets, sequence_ids, token_count, HEADS, BLOCK_ROWS)
    qkv += head * HEAD_DIM
    q = _load_rows(qkv, row, token_count, 3 * WIDTH, HEAD_DIM, BLOCK_DIM)
    acc, row_max, row_sum = init_softmax(BLOCK_ROWS, BLOCK_DIM)
    for start in runtime_range(begin, end, STEP):
        step_row = start + tl.arange(0, STEP)
        k = _load_rows(qkv + WIDTH, step_row, end, 3 * WIDTH, HEAD_DIM, BLOCK_DIM)
        v = zero_nonfinite(_load_rows(qkv + 2 * WIDTH, step_row, end, 3 * WIDTH, HEAD_DIM, BLOCK_DIM))
        attention_mask = (step_row[None, :] >= seq_start) & (step_row[None, :] < seq_end)
        acc, row_max, row_sum = update_softmax(acc, row_max, row_sum, q, k, v, attention_mask, HEAD_DIM)
    _store_rows(out + head * HEAD_DIM, row, token_count, acc / row_sum[:, None], WIDTH, HEAD_DIM)
    tl.store(logsumexp + head.to(tl.int64) * token_count + row, row_max + tl.log2(row_sum), row < token_count)


@triton.jit(do_not_specialize=["token_count"])
def _delta_kernel(
    out: tl.tensor, d_out: tl.tensor, delta: tl.tensor, token_count: int,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, BLOCK_DIM: tl.constexpr, BLOCK_ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Computes `delta = sum(out * d_out)` for each token and head, which the softmax gradient subtracts."""
    head, row = tl.program_id(0) % HEADS, tl.program_id(0) // HEADS * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    output = _load_rows(out + head * HEAD_DIM, row, token_count, HEADS * HEAD_DIM, HEAD_DIM, BLOCK_DIM).to(tl.float32)
    grad = _load_rows(d_out + head * HEAD_DIM, row, token_count, HEADS * HEAD_DIM, HEAD_DIM, BLOCK_DIM).to(tl.float32)
    tl.store(delta + head.to(tl.int64) * token_count + row, tl.sum(output * grad, 1), row < token_count)


@triton.jit(do_not_specialize=["token_count"])
def _backward_kernel(
    qkv: tl.tensor, d_out: tl.tensor, logsumexp: tl.tensor, delta: tl.tensor, d_qkv: tl.tensor,
    offsets: tl.tensor, sequence_ids: tl.tensor, token_count: int,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, BLOCK_DIM: tl.constexpr, BLOCK_ROWS: tl.constexpr, STEP: tl.constexpr,
) -> None:  # fmt: skip
    """Computes d_k and d_v, then d_q, for one block of tokens. Each gradient has one writer, so needs no atomics."""
    WIDTH: tl.constexpr = HEADS * HEAD_DIM
    SCALE: tl.constexpr = HEAD_DIM**-0.5
    head, row, seq_start, seq_end, begin, end = _locate_block(offsets, sequence_ids, token_count, HEADS, BLOCK_ROWS)
    qkv += head * HEAD_DIM
    d_qkv += head * HEAD_DIM
    d_out += head * HEAD_DIM
    logsumexp += head.to(tl.int64) * token_count
    delta += head.to(tl.int64) * token_count

    block_k = _load_rows(qkv + WIDTH, row, token_count, 3 * WIDTH, HEAD_DIM, BLOCK_DIM)
    block_v = _load_rows(qkv + 2 * WIDTH, row, token_count, 3 * WIDTH, HEAD_DIM, BLOCK_DIM)
    d_k, d_v = tl.zeros((BLOCK_ROWS, BLOCK_DIM), tl.float32), tl.zeros((BLOCK_ROWS, BLOCK_DIM), tl.float32)
    for start in runtime_range(begin, end, STEP):
        step_row = start + tl.arange(0, STEP)
        q = _load_rows(qkv, step_row, end, 3 * WIDTH, HEAD_DIM, BLOCK_DIM)
        grad = _load_rows(d_out, step_row, end, WIDTH, HEAD_DIM, BLOCK_DIM)
        logits = (
            dot(block_k, tl.trans(q)) * (SCALE * LOG2_E) - tl.load(logsumexp + step_row, step_row < end, 0.0)[None, :]
        )
        weights = tl.exp2(
            tl.where((step_row[None, :] >= seq_start) & (step_row[None, :] < seq_end), logits, float("-inf"))
        )
        d_v = dot(weights.to(q.dtype), grad, d_v)
        d_scores = weights * (dot(block_v, tl.trans(grad)) - tl.load(delta + step_row, step_row < end, 0.0)[None, :])
        d_k = dot(d_scores.to(q.dtype), q, d_k)
    _store_rows(d_qkv + WIDTH, row, token_count, d_k * SCALE, 3 * WIDTH, HEAD_DIM)
    _store_rows(d_qkv + 2 * WIDTH, row, token_count, d_v, 3 * WIDTH, HEAD_DIM)

    block_q = _load_rows(qkv, row, token_count, 3 * WIDTH, HEAD_DIM, BLOCK_DIM)
    block_grad = _load_rows(d_out, row, token_count, WIDTH, HEAD_DIM, BLOCK_DIM)
    block_logsumexp = tl.load(logsumexp + row, row < token_count, 0.0)[:, None]
    block_delta = tl.load(delta + row, row < token_count, 0.0)[:, None]
    d_q = tl.zeros((BLOCK_ROWS, BLOCK_DIM), tl.float32)
    for start in runtime_range(begin, end, STEP):
        step_row = start + tl.arange(0, STEP)
        k = _load_rows(qkv + WIDTH, step_row, end, 3 * WIDTH, HEAD_DIM, BLOCK_DIM)
        v = _load_rows(qkv + 2 * WIDTH, step_row, end, 3 * WIDTH, HEAD_DIM, BLOCK_DIM)
        logits = dot(block_q, tl.trans(k)) * (SCALE * LOG2_E) - block_logsumexp
        weights = tl.exp2(
            tl.where((step_row[None, :] >= seq_start) & (step_row[None, :] < seq_end), logits, float("-inf"))
        )
        d_q = dot((weights * (dot(block_grad, tl.trans(v)) - block_delta)).to(k.dtype), k, d_q)
    _store_rows(d_qkv, row, token_count, d_q * SCALE, 3 * WIDTH, HEAD_DIM)


def _launch_attention(
    kernel: triton.JITFunction, config: tuple[int, ...], heads: int, qkv: Tensor, *args: Tensor
) -> None:
    token_count, head_dim = qkv.shape[0], qkv.shape[1] // (3 * heads)
    block_dim = compute_block_size(head_dim)
    head_bytes = block_dim * qkv.element_size()
    block_rows, step, num_warps, num_stages = (
        config if head_bytes <= 64 else MEDIUM_HEAD_CONFIG if head_bytes <= 128 else LARGE_HEAD_CONFIG
    )
    sizes = (token_count, heads, head_dim, block_dim, block_rows, step)
    launch_kernel(
        kernel,
        count_blocks(token_count, block_rows) * heads,
        qkv,
        *args,
        *sizes,
        num_warps=num_warps,
        num_stages=num_stages,
    )


def attention_forward(qkv: Tensor, offsets: Tensor, sequence_ids: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    """Returns the (tokens, width) output, and the (heads, tokens) base-2 logarithms of the softmax denominators."""
    out = qkv.new_empty(qkv.shape[0], qkv.shape[1] // 3)
    logsumexp = qkv.new_empty(heads, qkv.shape[0], dtype=torch.float32)
    _launch_attention(_forward_kernel, FORWARD_CONFIG, heads, qkv, out, logsumexp, offsets, sequence_ids)
    return out, logsumexp


def attention_backward(
    d_out: Tensor, qkv: Tensor, out: Tensor, logsumexp: Tensor, offsets: Tensor, sequence_ids: Tensor
) -> Tensor:
    """The gradient of `qkv`, given the outputs of `attention_forward`."""
    heads, token_count = logsumexp.shape
    head_dim, block_rows = out.shape[1] // heads, 64
    delta, d_qkv = torch.empty_like(logsumexp), torch.empty_like(qkv)
    sizes = (token_count, heads, head_dim, compute_block_size(head_dim), block_rows)
    launch_kernel(_delta_kernel, count_blocks(token_count, block_rows) * heads, out, d_out, delta, *sizes)
    _launch_attention(
        _backward_kernel, BACKWARD_CONFIG, heads, qkv, d_out, logsumexp, delta, d_qkv, offsets, sequence_ids
    )
    return d_qkv
