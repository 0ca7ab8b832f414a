"""Spike detection and noise estimation for rows normalized to [0, 1]."""

from typing import NamedTuple

import numpy as np


class Spike(NamedTuple):
    position: int
    magnitude: float  # signed offset from the neighboring points


def compute_upper_quartile(magnitudes: np.ndarray) -> np.ndarray:
    sample = magnitudes[:, :: magnitudes.shape[1] // 2048 | 1]
    rank = 3 * sample.shape[1] // 4
    return np.partition(sample, rank)[:, rank]


def find_spikes(z: np.ndarray) -> tuple[list[list[Spike]], list[bool], np.ndarray]:
    """Detect outliers of up to three points. Return them, whether their count is reliable, and `z` without them."""
    spikes, is_count_reliable, despiked = [list[Spike]() for _ in z], [False] * len(z), z.copy()
    if z.shape[1] < 16:
        return spikes, is_count_reliable, despiked
    differences = z[:, 2:] - z[:, :-2]
    threshold = np.maximum(0.2, 3.5 * compute_upper_quartile(np.abs(differences)))
    left, right = differences[:, :-2], -differences[:, 2:]
    magnitudes = np.maximum(np.minimum(left, right), 0) + np.minimum(np.maximum(left, right), 0)
    for row in (np.abs(magnitudes).max(1) > threshold).nonzero()[0].tolist():
        spikes[row], is_count_reliable[row], despiked[row] = _confirm_spikes(
            z[row], magnitudes[row], threshold.item(row)
        )
    return spikes, is_count_reliable, despiked


def _confirm_spikes(z: np.ndarray, magnitudes: np.ndarray, threshold: float) -> tuple[list[Spike], bool, np.ndarray]:
    peaks: list[Spike] = []
    candidates = (np.abs(magnitudes) > 0.6 * threshold).nonzero()[0]
    local_medians = np.sort(z.take(candidates[:, None] + np.arange(-4, 9), mode="clip"), axis=1)[:, 6]
    for position, magnitude, local_median in zip(
        (candidates + 2).tolist(), magnitudes[candidates].tolist(), local_medians.tolist(), strict=True
    ):
        # Comparing with the local median rejects broad peaks, and the valley between two adjacent spikes.
        if not 0.6 < (float(z[position]) - local_median) / magnitude < 1.6:
            continue
        if peaks and position - peaks[-1].position <= 2:
            if magnitude * peaks[-1].magnitude > 0 and (z[position] - z[peaks[-1].position]) * magnitude > 0:
                peaks[-1] = Spike(position, magnitude)
        else:
            peaks.append(Spike(position, magnitude))
    spikes = [spike for spike in peaks if abs(spike.magnitude) > threshold]
    if not spikes:
        return [], False, z
    keep_mask = np.ones(len(z), dtype=bool)
    keep_mask[np.array([spike.position for spike in spikes])[:, None] + np.arange(-1, 2)] = False
    despiked = z.copy()
    despiked[~keep_mask] = np.interp((~keep_mask).nonzero()[0], keep_mask.nonzero()[0], z[keep_mask])
    return spikes, len(spikes) == len(peaks), despiked


def estimate_noise(z: np.ndarray) -> tuple[np.ndarray, list[str | None]]:
    """Return the standard deviation of the noise in each row, and its trend: "grows", "fades" or None."""
    row_count, n = z.shape
    if n < 8:
        return np.zeros(row_count), [None] * row_count
    second_differences = z[:, 2:] - 2 * z[:, 1:-1] + z[:, :-2]
    curvature = np.abs(second_differences)
    noise = compute_upper_quartile(curvature) / 2.82  # the upper quartile for unit Gaussian noise
    if n < 64:
        # In a short series the signal's curvature inflates second differences; fourth differences are less biased.
        fourth_differences = second_differences[:, 2:] - 2 * second_differences[:, 1:-1] + second_differences[:, :-2]
        noise = np.minimum(noise, compute_upper_quartile(np.abs(fourth_differences)) / 9.62)
    if n < 40:
        return noise, [None] * row_count
    third_length = (n - 2) // 3
    end_quartiles = zip(
        compute_upper_quartile(curvature[:, :third_length]).tolist(),
        compute_upper_quartile(curvature[:, -third_length:]).tolist(),
        strict=True,
    )
    return noise, [
        None if max(early, late) < max(0.08, 2.5 * min(early, late)) else "grows" if late > early else "fades"
        for early, late in end_quartiles
    ]
