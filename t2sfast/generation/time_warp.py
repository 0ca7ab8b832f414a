"""Vary the pace of a plain trend, which its caption leaves open. Guidance makes the DiT's own samples too alike."""

import numpy as np

from t2sfast.utils.philox import sample_uniform

MAX_BEND = 0.36  # of each of the two terms of the warp; below 0.5, the warp is monotonic
SEED_MASK = 0x5851F42D4C957F2D  # makes these draws independent of the others that the seed keys


def warp_series(series: np.ndarray, seed: int, rows: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return `series`, (count, length), with a smooth random warp of time. Their ends and their noise do not move."""
    length, radius = series.shape[1], series.shape[1] // 24
    padded = np.pad(series.astype(np.float64), ((0, 0), (radius + 1, radius)), "reflect", reflect_type="odd")
    sums = padded.cumsum(1)
    trends = (sums[:, 2 * radius + 1 :] - sums[:, :length]) / (2 * radius + 1)
    u, bends = np.linspace(0, 1, length), MAX_BEND * (2 * sample_uniform(seed ^ SEED_MASK, rows, samples, 2) - 1)
    terms = np.stack([u * (1 - u), np.sin(2 * np.pi * u) / (2 * np.pi)])
    positions = (u + bends[:, :1] * terms[0] + bends[:, 1:] * terms[1]) * (length - 1)
    indices = positions.astype(np.int64).clip(0, length - 2)
    left, right = np.take_along_axis(trends, indices, 1), np.take_along_axis(trends, indices + 1, 1)
    warped = left + (positions - indices) * (right - left)
    return np.asarray(series + (warped - trends), series.dtype)
