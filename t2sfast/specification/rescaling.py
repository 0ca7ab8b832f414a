"""Move a series that is derived from other columns to the level, the range or the limits of its own caption."""

import numpy as np

from t2sfast.specification.operands import Column
from t2sfast.specification.series_spec import Component

RANGE_MARGIN = 0.01  # of the range, at each end
MAX_VARIATION, DEFAULT_VARIATION = 0.6, 0.2  # standard deviations, as fractions of the level


def _map_to_range(values: np.ndarray, low: float, high: float) -> np.ndarray:
    if not np.ptp(values):
        return np.full(len(values), (low + high) / 2)
    margin = RANGE_MARGIN * (high - low)
    return np.asarray(low + margin + (values - values.min()) * ((high - low - 2 * margin) / np.ptp(values)))


def _map_to_level(column: Column, level: Component, low: float, high: float) -> np.ndarray:
    """Keep the relative size of the variation, unless it is stated or would pass `low`, `high` or zero."""
    usual_values, target = column.select_usual_values(), level.get("value")
    center, deviation = float(usual_values.mean()), float(usual_values.std())
    deviations = column.values - center
    if size := level.get("std", default=level.get("variance", default=0) ** 0.5):
        return np.asarray(target + deviations * (size / (deviation or 1)))
    if spread := level.get("spread"):
        return np.asarray(target + deviations * (spread / (np.abs(usual_values - center).max() or 1)))
    if not target:
        return np.asarray(deviations)
    is_proportional = deviation < MAX_VARIATION * abs(center)
    gain = abs(target / center) if is_proportional else DEFAULT_VARIATION * abs(target) / (deviation or 1)
    for room, extreme in ((high - target, deviations.max()), (target - max(low, 0), -deviations.min())):
        if room > 0 and extreme > 0:
            gain = min(gain, room / extreme)
    return np.asarray(target + gain * deviations)


def rescale_column(column: Column, level: Component, limit: Component, keeps_units: bool) -> np.ndarray:
    """Return an increasing linear function of the values of `column`.

    `level` and `limit` hold all that the caption states of those kinds. If `keeps_units`, the caption gives the
    arithmetic, so the size changes only if most values would otherwise be clipped.
    """
    values = column.values
    low, high = (level.get(role, default=limit.get(role)) for role in ("low", "high"))
    if level.has("value") and keeps_units:
        return np.asarray(values + level.get("value") - column.select_usual_values().mean())
    if level.has("value"):
        is_clipped = "saturating" in limit.flags
        floor, ceiling = (-np.inf if is_clipped or low is None else low), np.inf if is_clipped or high is None else high
        return _map_to_level(column, level, floor, ceiling)
    if low is None and high is None:
        return values
    median = np.median(values)
    if low is not None and high is not None:
        return values if keeps_units and low <= median <= high else _map_to_range(values, low, high)
    if not keeps_units and high is not None and median > high:
        is_scaled = high > 0 and values.min() >= 0
        return np.asarray(values * (high / values.max()) if is_scaled else values - values.max() + high)
    return np.asarray(values - values.min() + low) if not keeps_units and low is not None and median < low else values
