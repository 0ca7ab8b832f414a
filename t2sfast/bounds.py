"""Map a series into a valid range, such as that of a percentage or a count, while preserving its shape."""

import math
from dataclasses import dataclass

import numpy as np

DEFAULT_INTEGER_RANGE = 100  # the range that the unit scale maps to if `integer` is set and the bounds do not set one


@dataclass(frozen=True)
class Bounds:
    """A valid range for series, as in `Bounds(0, 100).apply(x)`. Each series is transformed independently.

    Args:
        low: The minimum value. Default: no minimum.
        high: The maximum value. Default: no maximum.
        integer: Whether to round to int64. Default: False.
    """

    low: float = -math.inf
    high: float = math.inf
    integer: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ValueError(f"the minimum ({self.low:g}) must be less than the maximum ({self.high:g})")
        if self._limits[0] > self._limits[1]:
            raise ValueError(f"there is no integer from {self.low:g} to {self.high:g}")

    def __bool__(self) -> bool:
        return self != Bounds()

    @property
    def _limits(self) -> tuple[float, float]:
        return (float(np.ceil(self.low)), float(np.floor(self.high))) if self.integer else (self.low, self.high)

    def apply(self, series: np.ndarray, unit_scale: bool = False) -> np.ndarray:
        """Shift and scale each series that exceeds the bounds, without clipping. Other series are unchanged.

        Args:
            series: An array of shape (..., length).
            unit_scale: Whether to map the range 0 to 1 onto the bounds first. Set it for a caption without values
                (see `Generator.states_values`), whose scale is arbitrary. Default: False.

        Returns:
            An array of the same shape: int64 if `integer` is set, float32 if `series` is float32 and that precision
            suffices, and otherwise float64.
        """
        low, high = self._limits
        x = series.astype(np.float64)
        if unit_scale:
            target_low, target_high = self._get_unit_scale_target()
            x = target_low + (target_high - target_low) * x
        minimum, maximum = x.min(-1, keepdims=True), x.max(-1, keepdims=True)
        extent, overlap = maximum - minimum, np.minimum(maximum, high) - np.maximum(minimum, low)
        # If at least half of the range is within the bounds, scale about the valid extreme. Otherwise shift the series.
        width = np.where(2 * overlap >= extent, overlap, np.minimum(extent, high - low))
        start = np.maximum(np.minimum(minimum, high - width), low)
        rescaled = start + (x - minimum) * (width / np.where(extent > 0, extent, 1))
        return self._cast_output(np.where((minimum < low) | (maximum > high), rescaled, x), series.dtype)

    def apply_between(self, series: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Change only the points where `known` is NaN, scaling each gap toward the line between its known ends."""
        is_missing = np.isnan(known)
        if is_missing.all():
            return self.apply(series)
        low, high = self._limits
        gap_indices, known_indices = np.flatnonzero(is_missing), np.flatnonzero(~is_missing)
        baseline = np.interp(gap_indices, known_indices, known[known_indices]).clip(low, high)
        deviation = series[..., gap_indices] - baseline
        is_gap_start = np.diff(gap_indices, prepend=-2) > 1
        gap_values = series[..., gap_indices].astype(np.float64)
        for mask, headroom in ((deviation > 0, high - baseline), (deviation < 0, low - baseline)):
            factor = np.divide(headroom, deviation, out=np.ones_like(deviation), where=mask)
            factor = np.minimum.reduceat(factor, np.flatnonzero(is_gap_start), axis=-1)[..., is_gap_start.cumsum() - 1]
            gap_values = np.where(mask & (factor < 1), baseline + factor * deviation, gap_values)
        out = series.astype(np.float64)
        out[..., gap_indices] = self._cast_output(gap_values, out.dtype)
        return out.astype(np.int64) if self.integer and ((out % 1 == 0) & (np.abs(out) < 2**63)).all() else out

    def _get_unit_scale_target(self) -> tuple[float, float]:
        low, high = self._limits
        width = DEFAULT_INTEGER_RANGE if self.integer else 1
        if high < math.inf:
            return low if low > -math.inf else 0 if high > 0 else high - max(width, -high), high
        target_low = max(low, 0)
        return target_low, target_low + max(width, target_low)

    def _cast_output(self, x: np.ndarray, dtype: np.dtype) -> np.ndarray:
        x = x.clip(*self._limits)  # x exceeds the limits only by rounding error
        if self.integer:
            if np.abs(x).max() >= 2**63:
                raise ValueError(f"a value of {np.abs(x).max():g} is too large for a 64-bit integer")
            return np.rint(x).astype(np.int64)
        if dtype != np.float32 or np.abs(x).max() > np.finfo(np.float32).max:
            return x
        x32 = x.astype(np.float32)
        if np.abs(x32 - x).max() > 1e-3 * np.ptp(x):  # float32 cannot resolve this range at this magnitude
            return x
        for is_outside, direction in ((x32 < np.float64(self.low), np.inf), (x32 > np.float64(self.high), -np.inf)):
            x32[is_outside] = np.nextafter(x32[is_outside], np.float32(direction))
        return x32
