"""Extract the features that captions describe: trend segments, extremes, steps, spikes, cycle and noise.

Indices are 0-based. A height is a min-max normalized value: 0 at the minimum of the series and 1 at its maximum.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from t2sfast.captions.analysis.noise import Spike, compute_upper_quartile, estimate_noise, find_spikes
from t2sfast.captions.analysis.period import compute_moving_average, find_row_periods, scale_to_unit_range
from t2sfast.captions.analysis.seasonality import Cycle, remove_cycle
from t2sfast.captions.analysis.segmentation import Segmentation, find_segmentations

MAX_SEGMENTS = 11
MAX_BASELINE_POINTS = 160  # longer series are downsampled by block means before segmentation
FLAT_THRESHOLD = 0.06  # a segment with a smaller change of height is flat


@dataclass(slots=True)
class TrendSegment:
    start: int
    end: int
    start_height: float
    end_height: float
    slope_class: str  # "sudden", "sharp", "plain", "gradual", "slight" or "uneven"; if flat, "calm" or "choppy"
    direction: str = field(init=False)

    def __post_init__(self) -> None:
        self.direction = (
            "flat"
            if self.slope_class in ("calm", "choppy")
            else "up"
            if self.end_height > self.start_height
            else "down"
        )


@dataclass
class SeriesFeatures:
    values: np.ndarray  # missing values are interpolated
    heights: np.ndarray
    argmin: int
    argmax: int
    mean_height: float
    noise_std: float  # of the point-to-point noise, as a height
    noise_trend: str | None  # "grows", "fades" or None
    spikes: list[Spike]
    is_spike_count_reliable: bool  # no other peak is near the spike threshold
    period: float | None
    cycle: Cycle | None  # set if the segments are fitted to the deseasonalized series
    is_exact: bool  # segment endpoints are values of the series, not local means
    segment_count: int  # minimizes the penalized squared error
    _baseline: np.ndarray  # the curve that the segments are fitted to
    _baseline_indices: list[int]  # the series index of each baseline point
    _segmentation: Segmentation

    def __post_init__(self) -> None:
        self.length, self._minimum = len(self.values), self.values.item(self.argmin)
        self._half_range = self.values.item(self.argmax) / 2 - self._minimum / 2

    @property
    def is_constant(self) -> bool:
        return self.argmin == self.argmax

    @property
    def noise_class(self) -> str:
        return "smooth" if self.noise_std < 0.008 else "mild" if self.noise_std < 0.05 else "noisy"

    def denormalize_height(self, height: float) -> float:
        half_offset = self.denormalize_difference(height / 2)  # the full offset can overflow
        return self._minimum + half_offset + half_offset

    def denormalize_difference(self, height_difference: float) -> float:
        return self._half_range * height_difference * 2

    def get_segments(self, max_count: int, via_extremes: bool = False) -> list[TrendSegment]:
        """Return the best fit with at most `max_count` segments. `via_extremes` may add two."""
        segments: list[TrendSegment] = []
        breakpoints = self._segmentation.get_breakpoints(min(max_count, self.segment_count), via_extremes)
        for (a, _), (b, error) in pairwise(breakpoints):
            start_height, end_height = self._baseline.item(a), self._baseline.item(b)
            start, end = segments[-1].end if segments else 0, self._baseline_indices[b]
            change, duration = abs(end_height - start_height), (end - start) / (self.length - 1)
            residual = (error / (b - a)) ** 0.5
            dispersion = residual + (0 if self.is_exact else self.noise_std)
            if change < FLAT_THRESHOLD:
                slope_class = "choppy" if dispersion > 0.05 or self.cycle else "calm"
            elif residual > max(0.15, 0.3 * change):
                slope_class = "uneven"
            elif (
                change > min(0.3, 0.1 + 8 * self.noise_std) and duration < 0.05 and b - a <= (1 if self.is_exact else 2)
            ):
                slope_class = "sudden"
            elif change < 0.2:
                slope_class = "slight"
            elif change > 0.3 and change > 3.5 * duration:
                slope_class = "sharp"
            else:
                slope_class = (
                    "gradual"
                    if duration > 0.25 and b - a > 2 and change < 2 * duration and dispersion < 0.12
                    else "plain"
                )
            segment = TrendSegment(start, end, start_height, end_height, slope_class)
            if slope_class == "sudden" and segments and end - start > 1:
                self._localize_step(segment)
                segments[-1].end = segment.start
            if (
                segments
                and segment.direction == (previous := segments[-1]).direction == "flat"
                and abs(end_height - previous.start_height) < FLAT_THRESHOLD
            ):
                previous.end, previous.end_height = end, end_height
                previous.slope_class = slope_class if slope_class == previous.slope_class else "choppy"
            else:
                segments.append(segment)
        return segments

    def _localize_step(self, segment: TrendSegment) -> None:
        """Narrow `segment` to the step's two points in the full-resolution series, since block means blur a step."""
        heights = self.heights[segment.start : segment.end + 1]
        progress = (heights - segment.start_height) / (segment.end_height - segment.start_height)
        offset = int((progress[:-1] - 0.5).cumsum().argmin())
        if progress[offset + 1] - progress[offset] >= 0.5 and segment.end != self.length - 1:
            segment.start, segment.end = segment.start + offset, segment.start + offset + 1

    def classify_trend(self) -> str:
        """Return "up", "down", "peak", "valley", "flat" or, if none applies, "mixed"."""
        y = self._baseline
        y_range, first, last = float(y.max()) - float(y.min()), float(y[0]), float(y[-1])
        if y_range < 0.15 or (self.segment_count == 1 and abs(last - first) < 0.15):
            return "flat"
        t, centered = np.arange(len(y)) - (len(y) - 1) / 2, y - y.sum() / len(y)
        sum_of_squares = float(centered @ centered)
        correlation = float(t @ centered) / (float(t @ t) * sum_of_squares) ** 0.5
        if abs(correlation) < 0.85 and self.segment_count > 1:
            _, (vertex, left_error), (_, right_error) = self._segmentation.get_breakpoints(2)
            rise, fall = float(y[vertex]) - first, float(y[vertex]) - last
            if (
                left_error + right_error < 0.5 * sum_of_squares
                and rise * fall > 0
                and min(abs(rise), abs(fall)) > 0.3 * y_range
            ):
                return "peak" if rise > 0 else "valley"
        if abs(correlation) > 0.55 and (last - first) * np.sign(correlation) > 0.25 * y_range:
            return "up" if correlation > 0 else "down"
        return "mixed"


def extract_features(values: np.ndarray) -> list[SeriesFeatures]:
    """Analyze each row of `values`, a float64 matrix with NaN for missing values and at least two others per row.

    Rows are vectorized because NumPy's per-call overhead exceeds the arithmetic for a short series.
    """
    n, is_observed = values.shape[1], ~np.isnan(values)
    argmins = np.where(is_observed, values, np.inf).argmin(1).tolist()
    argmaxes = np.where(is_observed, values, -np.inf).argmax(1).tolist()
    values, incomplete_rows = values.copy(), (~is_observed.all(1)).nonzero()[0].tolist()
    for row in incomplete_rows:
        values[row] = np.interp(np.arange(n), np.flatnonzero(is_observed[row]), values[row, is_observed[row]])
    heights = scale_to_unit_range(values)
    means = heights.sum(1) / n
    means[incomplete_rows] = [heights[row, is_observed[row]].mean() for row in incomplete_rows]
    spikes, is_count_reliable, despiked = find_spikes(heights)
    periods = _detect_periods(heights, spikes, despiked)
    cycles, deseasonalized, baseline = _extract_cycles(despiked, periods)
    noise_std, noise_trends = estimate_noise(deseasonalized)

    has_cycle, variance = np.array([cycle is not None for cycle in cycles]), _compute_variance(heights)
    noise_variance = np.where(has_cycle, 0.0, noise_std**2)  # of the noise that remains in `baseline`
    is_exact = (
        ~has_cycle
        & (n <= MAX_BASELINE_POINTS)
        & ((n < 20) | (noise_variance <= (1.0 if n <= 50 else 0.6) * _compute_variance(despiked)))
    )
    indices = list(range(min(n, MAX_BASELINE_POINTS)))
    if n > MAX_BASELINE_POINTS:
        baseline, indices = _downsample_rows(baseline)
        noise_variance *= MAX_BASELINE_POINTS / n
    point_count, steps = len(indices), np.abs(np.diff(baseline))
    # One line fits a staircase with little error, so rows with steps get a lower penalty per segment.
    has_steps = steps.max(1) > 12 * compute_upper_quartile(steps)
    penalties = (
        np.where(has_steps, 0.002, 0.007) * variance * point_count
        + np.where(is_exact, min(2, n / 24), 10) * noise_variance
    )
    penalties = np.where(has_cycle, 0.025 * variance * point_count, penalties) + 1e-12
    if (is_noisy := ~has_cycle & ~is_exact & (noise_variance > 0.4 * _compute_variance(baseline))).any():
        baseline[is_noisy] = compute_moving_average(baseline[is_noisy], point_count // 12 * 2 + 1)
    # Exact rows allow breakpoints only at observed points, not where a missing value or a spike is interpolated.
    allowed_mask = ((despiked == heights) & is_observed)[:, :point_count] | ~is_exact[:, None]
    features = []
    for row, segmentation in enumerate(find_segmentations(baseline, MAX_SEGMENTS, variance * is_exact, allowed_mask)):
        penalty = penalties.item(row)
        scores = [error + penalty * index for index, error in enumerate(segmentation.errors)]
        features.append(SeriesFeatures(
            values[row], heights[row], argmins[row], argmaxes[row], means.item(row), noise_std.item(row),
            noise_trends[row], spikes[row], is_count_reliable[row], periods[row], cycles[row], is_exact.item(row),
            scores.index(min(scores)) + 1, baseline[row], indices, segmentation,
        ))  # fmt: skip
    return features


def _detect_periods(heights: np.ndarray, spikes: list[list[Spike]], despiked: np.ndarray) -> list[float | None]:
    """Return each row's period. If a row's spikes are periodic, clear them in `spikes` and restore `despiked`."""
    n = heights.shape[1]
    periods = find_row_periods(despiked, n > MAX_BASELINE_POINTS)
    if rows := [row for row, row_spikes in enumerate(spikes) if len(row_spikes) > 2]:
        for row, period in zip(rows, find_row_periods(heights[rows], False), strict=True):
            if period and len(spikes[row]) > 0.6 * n / period:
                periods[row], spikes[row], despiked[row] = period, [], heights[row]
    return periods


def _extract_cycles(z: np.ndarray, periods: list[float | None]) -> tuple[list[Cycle | None], np.ndarray, np.ndarray]:
    """Return the cycles, the deseasonalized rows and their moving averages. Sets `periods` to None for staircases."""
    n, residuals, baselines = z.shape[1], z.copy(), z.copy()
    cycles: list[Cycle | None] = [None] * len(z)
    for row, period in enumerate(periods):
        if not period:
            continue
        cycle, residual = remove_cycle(z[row], period)
        baseline = compute_moving_average(residual, round(period))
        rise_per_cycle = float(baseline[-1] - baseline[0]) * period / (n - period)
        if (
            cycle.waveform == ("rsaw" if rise_per_cycle > 0 else "saw")
            and abs(abs(rise_per_cycle) / 2 - cycle.amplitude) < 0.2 * cycle.amplitude
        ):
            periods[row] = None  # a regular staircase equals a ramp plus a sawtooth, but is described as steps
        # Up to 4.6 cycles are described as trend segments, unless they are near-identical with a known waveform.
        elif n > 4.6 * period or (
            cycle.waveform != "any"
            and _compute_variance(residual - baseline) < 0.1 * _compute_variance(z[row] - baseline)
        ):
            cycles[row], residuals[row], baselines[row] = cycle, residual, baseline
    return cycles, residuals, baselines


def _compute_variance(z: np.ndarray) -> np.ndarray:
    centered = z - z.sum(-1, keepdims=True) / z.shape[-1]
    return (centered * centered).sum(-1) / z.shape[-1]


def _downsample_rows(z: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Return MAX_BASELINE_POINTS block means per row, and the series index that represents each block."""
    edges = np.arange(MAX_BASELINE_POINTS + 1) * z.shape[1] // MAX_BASELINE_POINTS
    indices = (edges[:-1] + edges[1:] - 1) // 2
    indices[0], indices[-1] = 0, z.shape[1] - 1
    return np.add.reduceat(z, edges[:-1], axis=1) / (edges[1:] - edges[:-1]), indices.tolist()
