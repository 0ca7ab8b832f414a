"""Sample textures of any length by joining blocks of the texture model. This module must not import PyTorch."""

from collections.abc import Callable

import numpy as np

from t2sfast.models.t2s.texture_kinds import BEAT_LENGTH, BLOCK_LENGTH, R_PEAK_INDEX, RESIDUAL_COUNT, TextureKind
from t2sfast.utils.philox import encrypt_counters, sample_normal, validate_keys

type Denoise = Callable[[np.ndarray, np.ndarray], np.ndarray]

BATCH_BLOCKS = 384  # the maximum number of blocks per `denoise` call
OVERLAP = 16  # points in the crossfade between two blocks of a residual

# Each block of these kinds gets a random sign, so that a bias of the network cannot make a cumulative sum drift.
_SYMMETRIC_KINDS = (TextureKind.WHITE, TextureKind.RETURNS)
_DRAWS_PER_BLOCK = BLOCK_LENGTH + 1  # the last one is the sign
# The squares of the two weights sum to 1, so a crossfade of independent blocks keeps their variance.
_FADE_IN = np.sin(np.pi / 2 * (np.arange(OVERLAP) + 0.5) / OVERLAP)


def sample_textures(
    denoise: Denoise,
    kinds: np.ndarray,
    lengths: np.ndarray,
    seed: int,
    rows: np.ndarray,
    samples: np.ndarray,
    streams: np.ndarray,
) -> list[np.ndarray]:
    """Return one float64 array per entry. A longer entry with the same kind and keys extends a shorter one.

    Args:
        denoise: The back end's network call, from int64 kinds (n,) and float32 noise (n, BLOCK_LENGTH) to blocks.
        kinds: The `TextureKind` of each entry.
        lengths: The number of points of each entry.
        seed: The seed. An entry's noise depends only on it and on the entry's row, sample and stream.
        rows: The row index of each entry.
        samples: The sample index of each entry.
        streams: An index in [0, 2**32) that distinguishes the textures of one sample.
    """
    seed, (rows, samples) = validate_keys(seed, rows, samples, len(kinds))
    kinds = _validate_integers("kinds", kinds, len(rows), len(TextureKind))
    lengths = _validate_integers("lengths", lengths, len(rows), 2**32)
    streams = _validate_integers("streams", streams, len(rows), 2**32)
    is_residual = kinds < RESIDUAL_COUNT
    hop_lengths = BLOCK_LENGTH - OVERLAP * is_residual
    block_counts = np.maximum(1, -(-lengths // hop_lengths))

    textures: dict[int, np.ndarray] = {}
    order = np.argsort(streams, kind="stable")
    batch_indices = (block_counts[order].cumsum() - 1) // BATCH_BLOCKS
    for entries in np.split(order, np.flatnonzero(np.diff(batch_indices)) + 1) if len(order) else []:
        counts = block_counts[entries]
        noise = _sample_noise(seed, rows[entries], samples[entries], streams[entries], counts)
        blocks = _denoise_blocks(denoise, kinds[entries].repeat(counts), noise)
        for entry, count, stop in zip(entries.tolist(), counts.tolist(), counts.cumsum().tolist(), strict=True):
            entry_blocks = blocks[stop - count : stop]
            joined = _crossfade_blocks(entry_blocks) if is_residual[entry] else entry_blocks
            textures[entry] = joined.ravel()[: lengths[entry]].copy()
    return [textures[entry] for entry in range(len(kinds))]


def _validate_integers(name: str, values: np.ndarray, count: int, stop: int) -> np.ndarray:
    values = np.asarray(values, np.int64)
    if values.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), got {values.shape}")
    if len(invalid := np.flatnonzero((values < 0) | (values >= stop))):
        raise ValueError(f"{name}[{invalid[0]}] must be in [0, {stop}), got {values[invalid[0]]}")
    return values


def _sample_noise(
    seed: int, rows: np.ndarray, samples: np.ndarray, streams: np.ndarray, block_counts: np.ndarray
) -> np.ndarray:
    """Return (block_counts.sum(), _DRAWS_PER_BLOCK) standard normals. `streams` must be sorted."""
    parts = []
    for stream in np.unique(streams):
        # Each stream has its own Philox key, which makes it independent of the noise that `seed` itself keys.
        counter = np.full((4, 1), 2**32 - 1, np.uint32)
        counter[0] = stream
        low, high = encrypt_counters(counter, seed)[:2, 0].tolist()
        mask = streams == stream
        parts.append(sample_normal(high << 32 | low, rows[mask], samples[mask], block_counts[mask] * _DRAWS_PER_BLOCK))
    return np.concatenate(parts).reshape(-1, _DRAWS_PER_BLOCK)


def _denoise_blocks(denoise: Denoise, kinds: np.ndarray, noise: np.ndarray) -> np.ndarray:
    blocks = np.empty((len(kinds), BLOCK_LENGTH))
    for start in range(0, len(kinds), BATCH_BLOCKS):
        batch = slice(start, start + BATCH_BLOCKS)
        blocks[batch] = denoise(kinds[batch], noise[batch, :BLOCK_LENGTH].copy())
    blocks[np.isin(kinds, _SYMMETRIC_KINDS) & (noise[:, -1] < 0)] *= -1
    is_beat = (kinds == TextureKind.HEARTBEAT).repeat(BLOCK_LENGTH // BEAT_LENGTH)
    beats = blocks.reshape(-1, BEAT_LENGTH)
    beats[is_beat] /= beats[is_beat, R_PEAK_INDEX][:, None]  # the network's R peaks differ from 1 by up to 12%
    return blocks


def _crossfade_blocks(blocks: np.ndarray) -> np.ndarray:
    """Mix the end of each block into the start of the next, in place, and return the blocks without their ends."""
    if len(blocks) > 1:
        blocks[1:, :OVERLAP] *= _FADE_IN
        blocks[1:, :OVERLAP] += blocks[:-1, -OVERLAP:] * _FADE_IN[::-1]
    return blocks[:, :-OVERLAP]
