"""The sizes and shapes of spikes, bumps and windows, and their effect on the signal."""

import math
from typing import NamedTuple

import numpy as np

from t2sfast.specification.event_timing import Event, place_events
from t2sfast.specification.labels import is_routine, mark_event
from t2sfast.specification.series_spec import Component
from t2sfast.specification.state import RenderState

SIZE_ROLES = ("to", "by", "times", "low", "high")
DECAY_RATE = 4.0  # a decaying event ends at exp(-DECAY_RATE) of its size


class SizedEvent(NamedTuple):
    component: Component
    indices: slice
    level: float  # the signal at its center, without events
    target: float  # the value that it reaches


def is_pattern(component: Component) -> bool:
    """Return whether `component` is part of the usual calendar profile, like "lower at weekends"."""
    moments = component.moments
    is_recurring = "repeat" in component.flags or any(x.part and x.rank < 5 for x in moments)
    is_vague = not component.has(*SIZE_ROLES, "count", "negative")
    return component.kind in ("window", "bump") and is_recurring and is_vague and any(x.needs_calendar for x in moments)


def _compute_relative_target(component: Component, level: float, previous: SizedEvent, state: RenderState) -> float:
    """Return the value of an event that is sized against the `previous` one."""
    excursion = previous.target - previous.level
    if component.has("by"):
        return float(previous.target + (component.sign or 1) * component.get("by"))
    factor = component.get(
        "times", default=0.55 if "small" in component.flags else 1.7 if "large" in component.flags else 1
    )
    # "Twice as high" compares stated peaks, and "twice as deep" or an unstated scale compares excursions.
    compares_peaks = component.has("times") and excursion > 0 and state.plan.levels and factor * previous.target > level
    return float(factor * previous.target if compares_peaks else level + factor * excursion)


def _draw_target(component: Component, sign: int, level: float, state: RenderState) -> float:
    """Return the value of an event without a stated size. It stands out from the signal and the noise."""
    reference, factor, deviation = (
        state.get_reference_size(level),
        state.draw_size_factor(component),
        state.plan.get_stated_deviation(),
    )
    if not is_pattern(component):
        swing, size = state.usual_range, reference * (1 if sign > 0 else 0.6)
        size = max(8 * deviation, *((size, 1.1 * swing) if component.kind == "spike" else (0.8 * size, 0.6 * swing)))
    elif sign > 0:
        size = max(0.45 * reference, 4 * deviation) * (4 if "large" in component.flags else 1)
    else:
        size = 0.4 * reference
    if "negative" in component.flags:
        return -0.5 * abs(level or size) * factor
    stays_positive = (
        level > 0 and state.minimum >= 0 and (state.plan.has_scale or is_pattern(component) or state.spec.domain)
    )
    return max(level + sign * size * factor, 0.08 * level * state.rng.random() if stays_positive else -math.inf)


def _compute_target(component: Component, index: int, level: float, state: RenderState) -> float:
    """Return the value that event number `index` of `component` reaches from `level`."""
    sign = (-1) ** index if "both" in component.flags else component.sign or 1
    if (target := component.get("to", index=index)) is not None:
        return float(target)
    if component.has("low", "high"):
        high = component.get("high", default=level + 2 * (component.get("low", default=0) - level))
        return state.draw_uniform(component.get("low", default=level + 0.6 * (high - level)), high)
    if (times := component.get("times", index=index)) is not None:
        return float(level * (2 - times if "both" in component.flags and sign < 0 else times))
    if (size := component.get("by", index=index)) is None:
        return _draw_target(component, sign, level, state)
    deviation = state.plan.get_stated_deviation() or 0.02 * state.get_reference_size(level)
    return float(level + sign * size * (deviation if "sigmas" in component.flags else 1))


def _size_event(
    component: Component, event: Event, is_first: bool, sized: list[SizedEvent], state: RenderState
) -> SizedEvent:
    """`is_first` is whether it is the first event of `component`, and `sized` holds the earlier events."""
    indices, index = event
    level = float(state.signal[min(max(0, (indices.start + indices.stop - 1) // 2), state.length - 1)])
    if not level and component.has("times"):  # a zero at the center must not cancel the factor for the other points
        level = float(state.signal[max(0, indices.start) : max(0, indices.stop)].max(initial=0))
    if "original" in component.flags and component.has("times", "by") and not state.spec.find("season"):
        target = _compute_target(component, index, state.level, state)
        return SizedEvent(Component(component.kind, component.flags, {"to": [target]}), indices, level, target)
    if "previous" not in component.flags:
        return SizedEvent(component, indices, level, _compute_target(component, index, level, state))
    if sized and not (is_first and component.has("to")):
        return SizedEvent(component, indices, level, _compute_relative_target(component, level, sized[-1], state))
    target = component.get("to", "initial", default=_draw_target(component, component.sign or 1, level, state))
    return SizedEvent(component, indices, level, target)  # the first of a progression


def _build_weights(component: Component, width: int) -> np.ndarray:
    """Return the fraction of its size that an event has at each of its points."""
    positions = np.arange(width)
    if component.kind == "bump" and width > 2:
        fills_named_time = any(x.needs_calendar and x.time is None for x in component.arguments.get("at", []))
        weights = np.sin(np.pi * (positions + 0.5) / width) ** (0.7 if fills_named_time else 2)
        return np.asarray(weights / weights.max())
    if component.kind == "window" and "linear" in component.flags:
        return (positions + 1) / width
    is_decaying = "decaying" in component.flags and not component.has("recovery")
    return np.asarray(np.exp(-DECAY_RATE * positions / width)) if is_decaying else np.ones(width)


def _apply_recovery(component: Component, stop: int, excess: float, state: RenderState) -> int:
    """Add the tail in which an event that ends at `stop` returns to the usual level. Return the tail's stop index."""
    duration = component.get("recovery")
    steps = (
        state.timeline.to_steps(duration)
        if duration
        else max(3, state.reference_length * state.draw_uniform(0.06, 0.12))
    )
    u = np.arange(1, min(math.ceil(steps), state.length - stop + 1)) / steps
    decay = (np.exp(-DECAY_RATE * u) - math.exp(-DECAY_RATE)) / -math.expm1(-DECAY_RATE)
    state.signal[stop : stop + len(u)] += excess * (decay if "decaying" in component.flags else 1 - u)
    state.is_event[stop : stop + len(u)] = True
    return stop + len(u)


def _is_exact(component: Component, width: int, target: float, state: RenderState) -> bool:
    """Return whether an event with a stated value has no noise. A long or recurring level keeps it."""
    is_level = component.has("repeat") or state.spec.find("noise") or width > 0.25 * state.length
    return component.kind != "window" or width == 1 or not target or "constant" in component.flags or not is_level


def _apply_event(event: SizedEvent, state: RenderState) -> int:
    """Return the index after the last point that `event` changes."""
    (component, indices, level, target), signal = event, state.signal
    weights = _build_weights(component, indices.stop - indices.start)[max(0, -indices.start) :]
    indices = slice(max(0, indices.start), min(state.length, indices.stop))
    weights, old_values = weights[: indices.stop - indices.start], signal[indices].copy()
    is_absolute = component.has("to", "low", "high") or (component.has("by") and not level)
    spans_cycles = "repeat" in component.flags and len(weights) >= (state.timeline.cycle_length or math.inf)
    if is_absolute and spans_cycles and target > 0 and old_values.min() > 0:
        signal[indices] *= target / old_values.mean()  # it keeps those cycles, in proportion
    elif is_absolute:
        signal[indices] += (target - old_values) * weights
    elif level > 0 and not component.has("by", "previous") and (component.has("times") or is_pattern(component)):
        signal[indices] *= 1 + (target / level - 1) * weights
    else:
        signal[indices] += (target - level) * weights
    if is_absolute and _is_exact(component, len(weights), target, state):
        state.fixed[indices] = np.where(weights == 1, target, np.nan)
    elif not is_pattern(component):
        is_zero = signal[indices] == 0
        state.fixed[indices] = np.where(is_zero, 0, np.nan)
        if is_absolute and any(x.step for x in component.arguments.get("at", [])):
            state.fixed[indices.start] = signal[indices.start]  # a value at a position holds exactly
    state.is_event[indices] |= not is_pattern(component)
    if component.has("recovery") or ("decaying" in component.flags and len(weights) == 1):
        return _apply_recovery(component, indices.stop, signal[indices.stop - 1] - old_values[-1], state)
    return int(indices.stop)


def _get_precedence(event: SizedEvent) -> tuple[int, int]:
    """Relative sizes apply first, then stated levels, spikes and zeros. Among equals, a shorter event prevails."""
    component = event.component
    rank = 3 if component.get("to") == 0 else 2 if component.kind == "spike" else int(component.has("to"))
    return rank, event.indices.start - event.indices.stop


def apply_events(components: list[Component], state: RenderState) -> None:
    """Apply the events to `state.signal`, and record those that freeze it in `state.stuck_slices`."""
    events_by_id: dict[int, list[Event]] = {}
    for component in sorted(
        components, key=lambda x: not state.plan.get_occurrences(x)
    ):  # drawn times avoid stated ones
        events_by_id[id(component)] = place_events(component, state)
        for indices, _ in [] if is_pattern(component) else events_by_id[id(component)]:
            state.is_event[max(0, indices.start) : indices.stop] = True
    if not components:
        return
    usual_values = state.signal if state.is_event.all() else state.signal[~state.is_event]
    state.usual_range, state.minimum = float(np.ptp(usual_values)), float(state.signal.min())
    routine_ids = {id(x) for x in components if is_pattern(x) or is_routine(x, state)}
    sized: list[SizedEvent] = []
    for component in components:
        for position, event in enumerate(events_by_id[id(component)]):
            if component.kind == "stuck" and not component.has("to"):
                state.stuck_slices.append(event[0])
            else:
                sized.append(_size_event(component, event, not position, sized, state))
    for sized_event in sorted(sized, key=_get_precedence):
        component, indices = sized_event.component, sized_event.indices
        stop = _apply_event(sized_event, state)
        if id(component) not in routine_ids:
            mark_event(component.kind, slice(indices.start, stop), state)
    for indices in state.stuck_slices:
        mark_event("stuck", indices, state)
