"""The baseline of a series: its initial level, and the trends, shifts and holds that move it."""

import math
from itertools import groupby
from operator import attrgetter

import numpy as np

from t2sfast.specification.labels import mark_event
from t2sfast.specification.schedule import Move, get_point_index, schedule_moves
from t2sfast.specification.series_spec import EVENT_KINDS, SIGNED_DOMAINS, Component
from t2sfast.specification.state import RenderState

DEFAULT_COUNT_LEVEL = 20.0  # of whole numbers without a stated size
MAX_GROWTH_EXPONENT = 600.0


def get_center(component: Component) -> float | None:
    """Return the stated value of `component`, or the middle of its stated range."""
    low, high = component.get("low"), component.get("high")
    center = component.get("value", default=None if low is None or high is None else (low + high) / 2)
    return None if center is None else float(center)


def _find_stated_level(state: RenderState) -> float | None:
    """Return the level at the first point, if it is stated or follows from the first move."""
    has_moved, later_level = False, None
    for component in state.spec.components:
        kind, occurrences = component.kind, state.plan.get_occurrences(component)
        if kind == "point" and component.has("value") and occurrences and occurrences[0].start < np.inf:
            if not get_point_index(component, occurrences[0], state.length):
                return float(component.get("value"))
        elif kind in ("trend", "shift", "walk") and not has_moved and component.has("initial"):
            return float(component.get("initial"))
        elif kind in ("level", "walk") and get_center(component) is not None and later_level is None:
            is_later = (occurrences and occurrences[0].start > 1) or ("then" in component.flags and has_moved)
            later_level = None if is_later else get_center(component)
            has_moved = has_moved or bool(occurrences) or component.has("for")
        has_moved = has_moved or kind in ("trend", "shift")
    return later_level


def _infer_level_before(component: Component, state: RenderState) -> float | None:
    """Return a level from which `component` reaches its stated value."""
    if (target := component.get("to", "value")) is None:
        return None if component.get("initial") is None else float(component.get("initial"))
    sign = component.sign or (1 if target else -1)
    if component.get("times") and not component.has("every"):
        return float(target / component.get("times"))
    if component.has("by") and not component.has("every"):
        return float(target - sign * component.get("by"))
    if component.kind in ("point", "level") and not component.has("max", "min"):
        return float(target)
    sign = -1 if "min" in component.flags else sign
    if not target and state.plan.has_scale:
        return -sign * state.get_reference_size(0) * state.draw_uniform(0.8, 1) if not any(state.plan.levels) else None
    is_growing = sign * (target or 1) > 0
    return (
        float(target * (state.draw_uniform(0.2, 0.4) if is_growing else state.draw_uniform(2, 3))) if target else None
    )


def choose_initial_level(state: RenderState) -> float:
    spec, plan = state.spec, state.plan
    if (level := _find_stated_level(state)) is not None:
        return level
    if plan.history:
        return plan.history.last_value if spec.find("walk") else plan.history.level
    for season in spec.select("season", "level"):
        if season.has("low", "high"):
            high = season.get(
                "high", default=season.get("low", default=0) + state.get_reference_size(season.get("low", default=0))
            )
            low = season.get(
                "low", default=0 if season.has("pulse", "square") or spec.domain == "solar" else high - 0.7 * abs(high)
            )
            return float(low + high) / 2
    events = spec.select(*EVENT_KINDS)
    recurring_values = [x.get("to") for x in events if x.kind == "window" and x.has("repeat") and x.get("to")]
    if len(recurring_values) > 1:
        return float(np.mean(recurring_values))
    floor = next((x.get("low") for x in spec.select("limit") if "saturating" in x.flags and x.has("low")), None)
    if floor is not None and events and all(x.sign > 0 for x in events):
        return float(floor)
    candidates = [*spec.select("trend", "shift", "point", "level"), *sorted(events, key=lambda x: not x.has("initial"))]
    for component in candidates:
        if component.kind in EVENT_KINDS and component.has("initial"):
            return float(component.get("initial"))
        if (level := _infer_level_before(component, state)) is not None:
            return level
    if any(plan.levels):
        low, high = min(plan.levels), max(plan.levels)
        limits = spec.select("limit")
        if not any(x.has("high") for x in limits):
            return high + 0.3 * abs(high) if limits and not events else 0.3 * high
        return (low + high) / 2 if low < high else high - (0.6 if spec.domain == "wind" else 0.2) * abs(high)
    if size := plan.get_stated_size():
        needs_level = spec.domain not in SIGNED_DOMAINS or spec.has("times", "relative", "zero", "positive")
        return 10 * size * needs_level
    return DEFAULT_COUNT_LEVEL if spec.has("integer") else 1.0


def compute_curve(component: Component, u: np.ndarray, ratio: float, state: RenderState) -> np.ndarray:
    """Map `u`, from 0 to 1, to the fraction of the move that is complete. `ratio` is the end level over the start."""
    if "sigmoid" in component.flags:
        return np.asarray(0.5 + np.tanh(5 * (u - 0.5)) / (2 * np.tanh(2.5)))
    rate = state.draw_uniform(2.8, 4.2)
    if "exponential" in component.flags:
        # Growth, and a decay to near zero, keep a constant ratio. Any other exponential approaches its target.
        is_geometric = (ratio > 1 or 0 < ratio < 0.15) and not component.has("back", "partial", "share")
        is_growth = component.sign > 0 and ratio <= 0 and not component.has("back", "partial", "share")
        rate = math.log(ratio) if is_geometric else rate if is_growth else -rate - 0.5
    elif component.has("accelerating", "decelerating"):
        rate *= 1 if "accelerating" in component.flags else -1
    elif component.has("linear", "to", "by", "times", "share", "value", "back"):
        return u
    else:
        rate = state.draw_uniform(-1, 1) or 1
    return np.asarray(np.expm1(rate * u) / math.expm1(rate))


def _apply_rate(move: Move, values: np.ndarray, state: RenderState) -> bool:
    """Apply a trend that has a slope, a growth rate or a half-life to `values`. Return whether it has one."""
    component, start = move.component, int(move.start or 0)
    every = state.timeline.to_steps(component.get("every")) if component.has("every") else None
    elapsed = np.minimum(np.arange(len(values) - start), (move.end or 0) - start) + bool(
        state.plan.history and not start
    )
    target, level = component.get("to"), values[start]
    if halflife := component.get("halflife"):
        asymptote = state.level if "back" in component.flags else target or 0
        values[start:] += (asymptote - level) * (1 - 0.5 ** (elapsed / state.timeline.to_steps(halflife)))
        return True
    if start and "previous" in component.flags and component.has("times") and not every:  # "twice as steep"
        change = (values[start] - values[start - 1]) * component.get("times") * elapsed
    elif every and component.get("times"):
        exponents = np.clip(math.log(component.get("times")) * elapsed / every, None, MAX_GROWTH_EXPONENT)
        change = values[start:] * np.expm1(exponents)
    elif component.has("slope") or (every and component.has("by")):
        slope = component.get("slope", "by") * (level if "relative" in component.flags else 1)
        change = (component.sign * abs(slope) or slope) * elapsed / (every or 1)
    elif (
        (history := state.plan.history)
        and history.slope * (component.sign or history.slope) > 0
        and not component.has("to", "by", "share", "back")
    ):
        if component.has("times") and "previous" not in component.flags:
            return False
        change = history.slope * component.get("times", default=1) * elapsed  # the known trend continues
    else:
        return False
    values[start:] += change if target is None else np.clip(change, min(0, target - level), max(0, target - level))
    return True


def _compute_change(move: Move, level: float, run_change: float, state: RenderState) -> float:
    """Return the change from `level`. `run_change` is the total of the latest moves in one direction."""
    component, index = move.component, move.source
    sign = component.sign if "both" not in component.flags else int(state.rng.choice([-1, 1]))
    target = component.get("to", "value", index=index)
    if component.kind == "level":
        target = get_center(component) if move.count == 1 else target
    if target is not None and not (move.count > 1 and component.has("by", "times")):
        is_staircase = move.count > 1 and len(component.arguments.get("to", ())) == 1
        return float(target - level) / (move.count - index if is_staircase else 1)
    if component.has("share", "partial") and not component.has("by", "times"):
        return float(-run_change * component.get("share", default=state.draw_uniform(0.4, 0.65)))
    if (times := component.get("times", index=index)) is not None:
        if "previous" in component.flags and run_change:
            return float((sign or math.copysign(1, run_change)) * abs(run_change) * times)
        return float(
            (state.level if component.kind == "level" or "original" in component.flags else level) * times - level
        )
    if component.has("by") and "original" in component.flags:
        return float(state.level + (sign or 1) * component.get("by", index=index) - level)
    if component.has("by"):
        return float((sign or 1) * component.get("by", index=index))
    if "back" in component.flags and run_change:
        return state.level - level if (state.level - level) * run_change < 0 else -run_change
    if component.kind in ("level", "point") or "back" in component.flags:
        return 0
    sign = sign or (-1 if run_change > 0 else 1)
    if level <= 0 and state.spec.domain not in SIGNED_DOMAINS and "negative" not in component.flags:
        sign = 1  # a count or a rate cannot fall from zero
    is_reversal = sign * run_change < 0
    size = 0.85 * abs(run_change) if is_reversal else 0.35 * state.get_reference_size(level) / move.count**0.5
    size *= state.draw_size_factor(component) * (6 if "exponential" in component.flags and not is_reversal else 1)
    for limit in state.spec.select("limit"):
        if (bound := limit.get("high" if sign > 0 else "low")) is not None and "saturating" in limit.flags:
            return float(bound - level) * state.draw_uniform(1.2, 1.6)
    if "negative" in component.flags:
        return -size - max(0, level)
    return float(sign * size if sign > 0 or level <= 0 else -min(size, 0.92 * level))


def _is_proportional(component: Component, level: float) -> bool:
    """Return whether a move multiplies the values from its start, instead of adding to them."""
    return component.has("times") and not component.has("to", "original") and bool(level)


def _record_arrival(move: Move, level: float, value: float, is_last: bool, state: RenderState) -> None:
    """Record what holds exactly after `move` has gone from `level` to `value`."""
    component, end, history = move.component, int(move.end or 0), state.plan.history
    end = int(move.start or 0) if component.kind == "level" else end
    target = component.get("to", index=move.source)
    if target is None or state.spec.find("season") or (history and history.season.any()):
        return
    if target == 0 and level > 0 and is_last:
        state.noise_gain[end:] = 0  # it has stopped
    is_timed = component.has("at", "until") or (component.kind == "trend" and end == state.length - 1)
    if is_timed and math.isclose(value, target, abs_tol=1e-9 * abs(level)):
        state.fixed[end] = target


def _accumulate_change(run_change: float, change: float) -> float:
    return run_change + change if run_change * change >= 0 else change


def _apply_jumps(jumps: list[Move], values: np.ndarray, run_change: float, is_last: bool, state: RenderState) -> float:
    """Apply consecutive jumps in one pass over `values`. Return the new `run_change`."""
    gain, offset = 1.0, 0.0  # the composition of the jumps so far
    for move, following in zip(jumps, [*jumps[1:], None], strict=True):
        start = int(move.start or 0)
        level = float(values[start] * gain + offset)
        change = _compute_change(move, level, run_change, state)
        if _is_proportional(move.component, level):
            gain, offset = gain * (1 + change / level), offset * (1 + change / level)
        else:
            offset += change
        indices = slice(start, int(following.start or 0) if following else None)
        values[indices] = values[indices] * gain + offset
        _record_arrival(move, level, level + change, is_last and not following, state)
        if change:
            mark_event("shift", slice(start, start + 1), state)
        run_change = _accumulate_change(run_change, change)
    return run_change


def _apply_move(move: Move, values: np.ndarray, run_change: float, is_last: bool, state: RenderState) -> float:
    """Apply a trend, a hold or a move to a point. Return the new `run_change`."""
    component, start, end, history = move.component, int(move.start or 0), int(move.end or 0), state.plan.history
    if (
        component.kind == "level"
        and (component.has("constant") or (component.get("value") == 0 and state.spec.has("to")))
        and state.plan.get_occurrences(component)
    ):
        state.noise_gain[start : end + 1] = 0
    end = start if component.kind == "level" else end
    if component.kind == "trend" and (initial := component.get("initial")) is not None and not move.source:
        values[start:] += initial - values[start]
        state.knots.append(start)
        has_season = state.spec.find("season") or (history and history.season.any())
        if not has_season and (start or not history):
            state.fixed[start] = initial
    level = float(values[start])
    if component.kind != "trend" or not _apply_rate(move, values, state):
        change = _compute_change(move, level, run_change, state)
        ratio = (level + change) / level if level else 0.0
        curve = np.ones(len(values) - start)
        if end > start:
            curve[: end - start] = compute_curve(component, np.arange(end - start) / (end - start), ratio, state)
        if _is_proportional(component, level):
            values[start:] *= 1 + (ratio - 1) * curve
        else:
            values[start:] += change * curve
        _record_arrival(move, level, values[end], is_last, state)
    return _accumulate_change(run_change, float(values[end] - level))


def apply_moves(values: np.ndarray, state: RenderState) -> None:
    """Apply the trends, shifts and holds to `values`, in place. A later move adds to the earlier ones."""
    run_change, moves = state.plan.history.change if state.plan.history else 0.0, schedule_moves(state)
    for is_jump, group in groupby(moves, attrgetter("is_jump")):
        if is_jump:
            jumps = list(group)
            run_change = _apply_jumps(jumps, values, run_change, jumps[-1] is moves[-1], state)
        else:
            for move in group:
                run_change = _apply_move(move, values, run_change, move is moves[-1], state)
    for move in (x for x in moves if x.component.has("to", "by", "times", "share", "value", "back")):
        state.knots.append(int((move.start if move.component.kind == "level" else move.end) or 0))
