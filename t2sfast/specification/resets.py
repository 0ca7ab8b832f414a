"""A baseline that accumulates: a sawtooth between resets, or a total that moves in one direction only."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from t2sfast.specification.baseline import compute_curve
from t2sfast.specification.labels import mark_event
from t2sfast.specification.moments import Duration
from t2sfast.specification.series_spec import Component
from t2sfast.specification.state import RenderState


def draw_increments(state: RenderState) -> np.ndarray:
    """Return positive weights with a mean of about 1, which make an accumulation uneven."""
    noise = state.spec.find("noise") or Component("noise")
    unevenness = 0 if "zero" in noise.flags else 0.9 if "large" in noise.flags else 0.3
    return np.asarray(np.exp(unevenness * state.textures["noise"].clip(-3, 3) - unevenness**2 / 2))


class Ramp(NamedTuple):
    """One tooth of a sawtooth. It has a `target`, a `rate` or both."""

    base: float
    target: float | None
    rate: float | None  # the signed change per step


def _choose_ramp(reset: Component, trend: Component, state: RenderState) -> Ramp:
    limit = state.spec.find("limit") or Component("limit")
    base = reset.get("to", default=trend.get("initial", default=state.level if state.plan.has_scale else None))
    target = reset.get("threshold", default=trend.get("to", default=limit.get("low" if trend.sign < 0 else "high")))
    sign = (trend.sign or 1) if base is None or target is None else 1 if target > base else -1
    base = float(sign < 0) if base is None else base
    if trend.has("slope") or (trend.has("by") and trend.has("every")):
        interval = state.timeline.to_steps(trend.get("every", default=Duration(1)))
        return Ramp(base, target, sign * abs(trend.get("slope", "by")) / interval)
    size = trend.get("by", default=state.get_reference_size(base) * (0.85 if sign < 0 else 1.5))
    return Ramp(base, base + sign * size if target is None else target, None)


def _draw_reset_indices(
    reset: Component, trend: Component, ramp: Ramp, first_value: float, state: RenderState
) -> list[int]:
    length = state.length
    if occurrences := state.plan.get_occurrences(reset):
        return sorted({x.to_slice(length).start for x in occurrences if x.start < length} - {0})
    if not reset.has("count") and ((ramp.rate and ramp.target is not None) or trend.has("for")):
        if ramp.rate and ramp.target is not None:
            first, period = (abs((ramp.target - x) / ramp.rate) + 1 for x in (first_value, ramp.base))
        else:
            first = period = state.timeline.to_steps(trend.get("for"))
        return [
            round(x) for x in np.arange(min(length, max(1, first)), length - 0.5, min(length, max(2, period))).tolist()
        ]
    is_single = "then" in reset.flags and not reset.has("repeat", "threshold", "few", "many")
    count = round(reset.get("count", default=min(1 if is_single else state.rng.integers(3, 7), length // 4)))
    ends = state.rng.uniform(0.9, 1.1, count + 1).cumsum().tolist()
    return sorted({round(x / (ends[-2] + (0.7 if count == 1 else 0.2)) * length) for x in ends[:-1]} - {0, length})


def build_sawtooth(reset: Component, state: RenderState) -> np.ndarray:
    """Return a series that follows the trend from each reset to the next."""
    spec, length = state.spec, state.length
    trend = spec.find("trend") or Component("trend", {"down" if spec.domain == "inventory" else "up"})
    base, target, rate = ramp = _choose_ramp(reset, trend, state)
    has_first_value = trend.has("initial") or any(x.has("value") for x in spec.select("point", "level"))
    first_value = state.level if has_first_value or state.plan.history else base
    indices = _draw_reset_indices(reset, trend, ramp, first_value, state)
    for index in indices:
        mark_event("reset", slice(index, index + 1), state)
    values, increments = np.empty(length), draw_increments(state) if rate is None else np.ones(length)
    max_width = max((stop - start for start, stop in pairwise([0, *indices])), default=length)
    for start, stop in pairwise([0, *indices, length]):
        origin, first_increment = base if start else first_value, increments[start]
        elapsed = increments[start:stop].cumsum() - first_increment
        if rate is not None or target is None:
            values[start:stop] = origin + (rate or 0) * elapsed
            continue
        fraction = min(1, (stop - start) / max_width) if stop == length else 1  # the last ramp may be unfinished
        u = elapsed * (fraction / max(elapsed[-1], 1e-9))
        curve = compute_curve(trend, u, 0, state) if trend.has("exponential", "accelerating", "decelerating") else u
        values[start:stop] = origin + (target - origin) * curve
    if target is not None:
        values = values.clip(max=target) if target > base else values.clip(min=target)
    state.noise_gain *= bool(spec.find("noise"))
    return values.clip(min=0) if spec.domain == "inventory" else values


def accumulate_baseline(baseline: np.ndarray, rates: np.ndarray, state: RenderState) -> np.ndarray:
    """Return a monotonic series whose increments are those of `baseline` times `rates`, with its stated values."""
    increments = np.diff(baseline, prepend=baseline[0])
    weighted = increments * rates * draw_increments(state)
    fixed_indices = np.flatnonzero(~np.isnan(state.fixed)).tolist()
    for start, end in pairwise(sorted({0, *state.knots, *fixed_indices})):
        is_rate = any(x.has("every", "slope") for x in state.spec.select("trend")) and end not in fixed_indices
        if (total := weighted[start + 1 : end + 1].sum()) and not is_rate:
            weighted[start + 1 : end + 1] *= (baseline[end] - baseline[start]) / total
    return np.asarray(baseline[0] + weighted.cumsum())
