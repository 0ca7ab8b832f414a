"""Counter-based random numbers: Philox4x32-10 (Salmon et al., 2011), in NumPy alone.

The key is the seed, and the counter is (block of four elements, sample, row, stream). The generator is
stateless: each element depends only on the seed and its coordinates.
"""

import operator

import numpy as np
from numpy.typing import ArrayLike

NORMAL_STREAM, UNIFORM_STREAM = 0, 1

_MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_KEY_INCREMENTS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint64)
_CHUNK_SIZE = 8192  # counters per iteration, so that all ten rounds stay in the L2 cache


def encrypt_counters(counter: np.ndarray, key: int) -> np.ndarray:
    """Encrypt (4, n) 32-bit counters with a 64-bit key, low word first. Returns (4, n) uint32."""
    key_words = np.array([[key & 0xFFFFFFFF], [key >> 32]], np.uint64)
    round_keys = (key_words + np.arange(10, dtype=np.uint64)[:, None, None] * _KEY_INCREMENTS).astype(np.uint32)
    out = np.empty(counter.shape, np.uint32)
    for start in range(0, counter.shape[1], _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        even, odd = counter[0::2, chunk], counter[1::2, chunk].astype(np.uint32)
        for round_key in round_keys:
            product = np.multiply(even, _MULTIPLIERS, dtype=np.uint64, casting="unsafe")[::-1]
            even = (product >> np.uint64(32)).astype(np.uint32) ^ odd ^ round_key
            odd = product.astype(np.uint32)
        out[0::2, chunk], out[1::2, chunk] = even, odd
    return out


def validate_keys(seed: int, rows: ArrayLike, samples: ArrayLike, sequence_count: int) -> tuple[int, np.ndarray]:
    """Return `seed` as an int, and `rows` and `samples` as (2, sequence_count) int64. Both must fit the counter."""
    seed = operator.index(seed)
    if not 0 <= seed < 2**64:
        raise ValueError(f"seed must be in [0, 2**64), got {seed}")
    rows, samples = np.asarray(rows, np.int64), np.asarray(samples, np.int64)
    if not rows.shape == samples.shape == (sequence_count,):
        raise ValueError(f"expected {sequence_count} rows and samples, got shapes {rows.shape} and {samples.shape}")
    coordinates = np.array((rows, samples))
    if coordinates.min(initial=0) < 0 or coordinates[1].max(initial=0) >= 2**32:
        raise ValueError("rows must be in [0, 2**63) and samples in [0, 2**32)")
    return seed, coordinates


def _draw_uniform_blocks(
    seed: int, rows: ArrayLike, samples: ArrayLike, block_counts: np.ndarray, stream: int
) -> np.ndarray:
    """Return (4, block_counts.sum()) float32 in (0, 1): the first `block_counts[i]` blocks of each sequence i."""
    seed, (row, sample) = validate_keys(seed, rows, samples, len(block_counts))
    counter = np.empty((4, block_counts.sum()), np.uint32)
    counter[0] = np.arange(counter.shape[1]) - np.repeat(block_counts.cumsum() - block_counts, block_counts)
    counter[1:] = np.repeat(np.stack([sample, row, row >> 32 | stream << 31]).astype(np.uint32), block_counts, axis=1)
    # With 23 bits, the offset of 0.5 is exact in float32, so neither 0 nor 1 can appear.
    return ((encrypt_counters(counter, seed) >> 9).astype(np.float32) + 0.5) * 2.0**-23


def sample_uniform(seed: int, rows: ArrayLike, samples: ArrayLike, count: int) -> np.ndarray:
    """(n, count) float32 in (0, 1), independent of `sample_normal` at the same coordinates."""
    sequence_count, block_count = np.size(rows), -(-count // 4)
    uniforms = _draw_uniform_blocks(seed, rows, samples, np.full(sequence_count, block_count), UNIFORM_STREAM)
    return np.ascontiguousarray(uniforms.T.reshape(sequence_count, 4 * block_count)[:, :count])


def sample_normal(seed: int, rows: ArrayLike, samples: ArrayLike, counts: ArrayLike) -> np.ndarray:
    """(counts.sum(),) float32 standard normals by Box-Muller, with `counts[i]` of them for sequence i."""
    counts = np.asarray(counts, np.int64)
    block_counts = (counts + 3) // 4
    uniforms = _draw_uniform_blocks(seed, rows, samples, block_counts, NORMAL_STREAM)
    radius, angle = np.sqrt(-2 * np.log(uniforms[0::2])), 2 * np.pi * uniforms[1::2]
    values = np.empty((uniforms.shape[1], 4), np.float32)
    values.T[0::2], values.T[1::2] = radius * np.cos(angle), radius * np.sin(angle)
    padding_counts = 4 * block_counts - counts
    if not padding_counts.any():
        return values.ravel()
    return values.ravel()[np.arange(counts.sum()) + np.repeat(padding_counts.cumsum() - padding_counts, counts)]
