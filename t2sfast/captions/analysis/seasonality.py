"""Estimate the mean cycle of a periodic series normalized to [0, 1]."""

from typing import NamedTuple

import numpy as np

from t2sfast.captions.analysis.period import compute_moving_average


class Cycle(NamedTuple):
    amplitude: float  # half of the mean cycle's range
    peak_index: int  # 0-based index of the mean cycle's first maximum
    trough_index: int
    waveform: str  # "sine", "triangle", "square", "saw", "rsaw", "pulse" or "any"
    amplitude_trend: str | None  # "grows", "fades" or None


def remove_cycle(z: np.ndarray, period: float) -> tuple[Cycle, np.ndarray]:
    """Return the mean cycle and the deseasonalized series."""
    width = round(period)
    bin_count = min(width, 48)
    phase = (np.arange(len(z)) * (bin_count / period) + 0.5).astype(np.intp) % bin_count
    valid_range = slice(width // 2, len(z) - (width - 1) // 2)  # indices with a complete window
    detrended = (z - compute_moving_average(z, width))[valid_range]
    profile = np.bincount(phase[valid_range], detrended, bin_count) / np.maximum(
        np.bincount(phase[valid_range], minlength=bin_count), 1
    )
    peak_index, trough_index = int(profile.argmax()), int(profile.argmin())
    amplitude = float(profile[peak_index] - profile[trough_index]) / 2
    waveform = (
        _classify_waveform((profile - profile[trough_index]) / (2 * amplitude), (peak_index - trough_index) % bin_count)
        if amplitude
        else "any"
    )
    edge_length = max(1, len(detrended) // width // 3) * width
    early, late = float(np.abs(detrended[:edge_length]).sum()), float(np.abs(detrended[-edge_length:]).sum())
    amplitude_trend = "grows" if late > 1.8 * early else "fades" if early > 1.8 * late else None
    cycle = Cycle(
        amplitude,
        round(peak_index * period / bin_count),
        round(trough_index * period / bin_count),
        waveform,
        amplitude_trend,
    )
    return cycle, z - profile[phase]


def _classify_waveform(profile: np.ndarray, rising_bin_count: int) -> str:
    """`profile` is one cycle normalized to [0, 1], with `rising_bin_count` bins from its trough to its peak."""
    bin_count = len(profile)
    if bin_count < 8:
        return "any"
    if float(profile.sum()) / bin_count < 0.2:
        return "pulse"
    if (np.abs(profile - 0.5) > 0.38).sum() > 0.85 * bin_count:
        return "square"
    # The values of a linear ramp are uniformly distributed.
    is_uniform = np.abs(np.sort(profile) - np.arange(bin_count) / (bin_count - 1)).max() < 0.04 + 0.5 / bin_count
    if is_uniform and min(rising_bin_count, bin_count - rising_bin_count) <= max(1, bin_count // 8):
        return "saw" if 2 * rising_bin_count > bin_count else "rsaw"
    power = np.abs(np.fft.rfft(profile)[1:]) ** 2
    purity = power[0] / power.sum()
    return "sine" if purity > 0.994 else "triangle" if is_uniform and purity > 0.975 and bin_count >= 16 else "any"
