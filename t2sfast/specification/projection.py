"""Enforce the stated facts on a generated series: exact values, extremes, bounds, whole numbers and monotonicity."""

import numpy as np

from t2sfast.specification.schedule import get_point_index
from t2sfast.specification.series_spec import Component
from t2sfast.specification.state import RenderPlan

SHAPE_CORRECTION_REACH = 1 / 8  # of the length: how far a stated value pulls the shape that the DiT drew


def get_stated_points(plan: RenderPlan) -> dict[int, float]:
    """Return the value of each point that a "point" component states."""
    length = plan.timeline.length
    return {
        get_point_index(point, occurrence, length): point.get("value", index=occurrence.source)
        for point in plan.spec.select("point")
        for occurrence in plan.get_occurrences(point)
        if point.has("value") and occurrence.start < np.inf
    }


def pull_to_points(values: np.ndarray, points: dict[int, float], reach: float) -> None:
    """Make `values` equal `points` in place, with a correction that decays over about `reach` points."""
    if not points:
        return
    indices, positions = np.array(sorted(points)), np.arange(len(values))
    targets = np.array([points[index] for index in indices.tolist()])
    nearest = indices[((indices[1:] + indices[:-1]) / 2).searchsorted(positions)]
    errors = targets - values[indices]
    corrections = np.interp(positions, indices, errors)
    values += corrections * np.exp(-np.abs(positions - nearest) / reach)
    values[indices] = targets


def _choose_pivot(signed: np.ndarray, sign: int, target: float, plan: RenderPlan) -> float:
    """Return the value beyond which `signed`, the series times `sign`, is stretched to reach the signed `target`."""
    inner_levels = [sign * x for x in plan.levels if sign * x < target]
    has_only_extremes = sum(x.has("max", "min") for x in plan.spec.select("point")) == len(plan.levels)
    if inner_levels and has_only_extremes:
        return min(max(float(np.median(signed)), *inner_levels), (max(inner_levels) + target) / 2)
    if inner_levels:
        return max(inner_levels)
    if sign > 0 and not plan.history and signed.min() >= 0 and target > 0:
        return 0.0  # the whole series is scaled
    return float(signed.min()) if signed.min() < min(target, signed.max()) else target - abs(target) - 1


def enforce_extremes(values: np.ndarray, plan: RenderPlan, is_fixed: np.ndarray) -> None:
    """Stretch the part of `values` beyond the other stated levels, in place, to each stated maximum or minimum."""
    for point in (x for x in plan.spec.select("point") if x.has("max", "min") and x.has("value")):
        sign = 1 if "max" in point.flags else -1
        signed, target = sign * values, sign * point.get("value")
        pivot = _choose_pivot(signed, sign, target, plan)
        is_free = (signed > pivot) & ~is_fixed
        if not is_free.any() or (signed[is_fixed] > target).any():
            continue
        extreme, is_reached = signed[is_free].max(), (signed[is_fixed] == target).any()
        if extreme > target or not is_reached:  # no other point may pass an extreme that is in place
            scale = (target - pivot) / (extreme - pivot) * (0.99 if is_reached else 1)
            values[is_free] = sign * (pivot + (signed[is_free] - pivot) * scale)


def enforce_points(values: np.ndarray, plan: RenderPlan, reach: float, fixed: np.ndarray | None = None) -> None:
    """Enforce the stated points and extremes in place. `fixed` has other exact values, and NaN elsewhere."""
    points = get_stated_points(plan)
    fixed = np.full(len(values), np.nan) if fixed is None else fixed.copy()
    fixed[list(points)] = list(points.values())
    is_fixed = ~np.isnan(fixed)
    pull_to_points(values, points, reach)
    values[is_fixed] = fixed[is_fixed]
    enforce_extremes(values, plan, is_fixed)


def enforce_limits(values: np.ndarray, plan: RenderPlan) -> np.ndarray:
    """Return `values` with the stated monotonicity, rounding and bounds."""
    limits, is_integer = plan.spec.select("limit"), plan.spec.has("integer")
    for limit in limits:
        if "monotonic" in limit.flags:
            values = np.minimum.accumulate(values) if limit.sign < 0 else np.maximum.accumulate(values)
        if multiple := limit.get("multiple"):
            values = (values / multiple).round() * multiple
    values = values.round() if is_integer else values
    for limit in limits:
        low = limit.get("low", default=0 if "positive" in limit.flags else -np.inf)
        high = limit.get("high", default=np.inf)
        if step := next((x.get("multiple") for x in limits if x.has("multiple")), int(is_integer)):
            inner_low, inner_high = np.ceil(low / step - 1e-9) * step, np.floor(high / step + 1e-9) * step
            values = values.clip(inner_low, inner_high) if inner_low <= inner_high else values
        values = values.clip(low, high)
    return values + 0.0  # turns -0.0 into 0.0


def _limit_continuation(values: np.ndarray, shape: Component, plan: RenderPlan) -> None:
    """Scale, in place, a move from the known values whose size is not stated, so that it suits them."""
    history = plan.history
    if history is None or plan.levels:
        return
    reference = history.level + history.season
    deviations = values - reference
    scale = 1.0
    if "small" in shape.flags:
        scale = min(1, 0.3 * history.value_range / (np.abs(deviations).max() or 1))
    is_falling = (deviations < 0) & (reference > 0)
    if history.is_positive and "negative" not in shape.flags and is_falling.any():
        scale = min(scale, 0.95 * (reference[is_falling] / -deviations[is_falling]).min())
    if scale < 1:
        values[:] = reference + scale * deviations
    if history.is_positive and "negative" not in shape.flags:
        values.clip(min=0, out=values)


def project_shape(plan: RenderPlan, shape: np.ndarray) -> np.ndarray:
    """Return the DiT's `shape` of a free-form specification, with its stated values and limits enforced."""
    values = shape.astype(np.float64)
    _limit_continuation(values, plan.spec.select("shape")[0], plan)
    enforce_points(values, plan, SHAPE_CORRECTION_REACH * len(values))
    return enforce_limits(values, plan)
