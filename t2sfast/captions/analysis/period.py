"""Period detection with the YIN difference function (de Cheveigné and Kawahara, 2002). Time is the last axis."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
from numpy.typing import ArrayLike


def scale_to_unit_range(x: np.ndarray) -> np.ndarray:
    """Map finite values onto [0, 1], or a constant onto 0. Halving first prevents the range from overflowing."""
    shifted = x * 0.5 - x.min(-1, keepdims=True) * 0.5
    maximum = shifted.max(-1, keepdims=True)
    return shifted / (maximum + (maximum == 0))


def compute_moving_average(x: np.ndarray, width: int) -> np.ndarray:
    """Centered mean of `width` points, padded at each edge with the mean of the nearest complete window."""
    sums = np.concatenate((np.zeros_like(x[..., :1]), x.cumsum(-1)), -1)
    means = (sums[..., width:] - sums[..., :-width]) / width
    return means.take(np.arange(x.shape[-1]) - width // 2, -1, mode="clip")


def find_period(x: ArrayLike) -> float | None:
    """Return the fundamental period in points, or None unless `x` contains at least two similar cycles."""
    return find_periods([x])[0]


def find_periods(series: Sequence[ArrayLike]) -> list[float | None]:
    """Batched `find_period`. Series of equal length are vectorized, which amortizes NumPy's per-call overhead."""
    groups: dict[int, list[tuple[int, np.ndarray]]] = {}
    for row, x in enumerate(series):
        z = np.asarray(x, dtype=np.float64)
        n, is_finite = len(z), np.isfinite(z)
        if n >= 8 and (count := np.count_nonzero(is_finite)) >= n / 2:
            z = z if count == n else np.interp(np.arange(n), np.flatnonzero(is_finite), z[is_finite])
            groups.setdefault(n, []).append((row, z))
    periods: dict[int, float | None] = {}
    for n, group in groups.items():
        for batch in batched(group, 1 + 2**15 // n):  # batch size that fits the CPU cache
            rows, values = zip(*batch, strict=True)
            periods.update(
                zip(rows, find_row_periods(scale_to_unit_range(np.array(values)), retry_detrended=n >= 64), strict=True)
            )
    return [periods.get(row) for row in range(len(series))]


def find_row_periods(z: np.ndarray, retry_detrended: bool) -> list[float | None]:
    """`find_period` for rows of finite values of moderate magnitude. `retry_detrended` may double the run time."""
    n = z.shape[1]
    periods: list[float | None] = _search_periods(z, n // 2) if n >= 8 else [None] * len(z)
    if retry_detrended and (rows := [row for row, period in enumerate(periods) if period is None]):
        # A nonlinear trend or a drifting level can mask a short period.
        width = n // 8 | 1
        detrended = (z[rows] - compute_moving_average(z[rows], width))[:, width // 2 : -(width // 2)]
        for row, period in zip(rows, _search_periods(detrended, width), strict=True):
            periods[row] = period
    return periods


def has_period(x: np.ndarray, period: int) -> bool:
    """Whether `x` has a component with this `period`, even if a stronger or longer one is present."""
    if len(x) < 2 * period:
        return False
    difference = _compute_difference_function(scale_to_unit_range(x), period + 1)[0]
    return bool(difference[period] < 0.6 * difference[1:period].mean() and difference[1] > 1e-12)


def _compute_difference_function(z: np.ndarray, lag_count: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return var(z[t + lag] - z[t]) per lag (invariant to a linear trend), the power spectrum and the FFT size."""
    n = z.shape[-1]
    z = z - z[..., :1] - np.arange(n) * ((z[..., -1:] - z[..., :1]) / (n - 1))
    z -= z.sum(-1, keepdims=True) / n
    step = 1 << max((n + lag_count).bit_length() - 3, 0)
    fft_size = -(-(n + lag_count) // step) * step
    spectrum = np.fft.rfft(z, fft_size)
    power = spectrum.real**2 + spectrum.imag**2
    autocorrelation = np.fft.irfft(power, fft_size)[..., :lag_count]
    sums = np.zeros((2, *z.shape[:-1], n + 1))
    z.cumsum(-1, out=sums[0, ..., 1:])
    (z * z).cumsum(-1, out=sums[1, ..., 1:])
    head, tail = sums[..., n : n - lag_count : -1], sums[..., n:] - sums[..., :lag_count]
    count = np.arange(n, n - lag_count, -1.0)
    difference = (head[1] + tail[1] - 2 * autocorrelation) / count - ((tail[0] - head[0]) / count) ** 2
    return np.maximum(difference, 0), power, fft_size


def _search_periods(z: np.ndarray, max_lag: int) -> list[float | None]:
    n = z.shape[1]
    difference, power, fft_size = _compute_difference_function(z, min(n - 1, max(2 * n // 3, max_lag) + 2))
    lags = np.arange(1.0, max_lag + 1)
    cumulative_difference = difference[:, 1 : max_lag + 1].cumsum(1)
    score = (difference[:, 1 : max_lag + 1] + 1e-14) * lags / (cumulative_difference + 1e-14 * lags)
    # Spurious matches are likelier with few cycles or few points, so the threshold is lower for those.
    is_candidate = score < np.minimum(0.11 * (n / lags - 0.6), min(0.7, 0.045 * n**0.5))
    periods: list[float | None] = [None] * len(z)
    for row in (is_candidate.any(1) & (cumulative_difference[:, -1] >= 1e-12 * max_lag)).nonzero()[0].tolist():
        if period := _refine_period(difference[row], score[row], is_candidate[row]):
            period = max(2.0, period / _find_dominant_harmonic(power[row], fft_size / period))
            periods[row] = period if period <= 0.505 * n else None
    return periods


def _refine_period(difference: np.ndarray, normalized_difference: np.ndarray, is_candidate: np.ndarray) -> float | None:
    """Take the first candidate lag, and refine it with the minima of `difference` at its multiples."""
    first_lag = (
        int(
            (is_candidate & (normalized_difference <= normalized_difference[is_candidate].min() * 1.15 + 0.08)).argmax()
        )
        + 1
    )
    lag = first_lag + int(difference[first_lag : first_lag + first_lag // 3 + 1].argmin())
    if lag + 1 >= len(difference) or difference[lag + 1] < difference[lag]:
        return None
    period, multiple = _interpolate_minimum(difference, lag), 2
    radius = max(1, lag // 5)
    while (center := round(period * multiple)) + radius + 1 < len(difference):
        lag = center - radius + int(difference[center - radius : center + radius + 1].argmin())
        if (
            multiple == 2
            and difference[lag]
            > min(0.85, max(0.62, 1.35 * normalized_difference[first_lag - 1])) * difference[1:lag].mean()
        ):
            return None  # no minimum at twice the lag: two similar events, not a periodic signal
        if abs(lag - center) == radius > 1 or difference[lag] > min(difference[lag - 1], difference[lag + 1]):
            break
        period, multiple = _interpolate_minimum(difference, lag) / multiple, multiple * 2
    return period


def _interpolate_minimum(curve: np.ndarray, index: int) -> float:
    left, middle, right = curve[index - 1 : index + 2].tolist()
    if middle < 1e-6 * min(left, right):
        return float(index)
    curvature = left - 2 * middle + right
    return index + (max(-0.5, min(0.5, (left - right) / (2 * curvature))) if curvature > 0 else 0.0)


def _find_dominant_harmonic(power: np.ndarray, fundamental: float) -> int:
    """Return the divisor that corrects an octave error: period 3.5 matches at lag 7, with power at even harmonics."""
    bins = np.rint(np.arange(1, 13) * fundamental).astype(int)
    bins = bins[bins < len(power)]
    if len(bins) < 2:
        return 1
    harmonics = power.take(bins + np.array([[-1], [0], [1]]), mode="clip").max(0)
    strongest_index = int(harmonics.argmax())
    return (
        strongest_index + 1
        if strongest_index and harmonics[:strongest_index].sum() < 0.03 * harmonics[strongest_index]
        else 1
    )
