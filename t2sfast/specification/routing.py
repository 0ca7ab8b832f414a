"""Decide whether the DiT draws a caption free-form, and find the exact values to enforce on it if it does."""

from typing import Any

from t2sfast.specification.moments import Moment
from t2sfast.specification.series_spec import EVENT_KINDS, TIMING_ROLES, Component

MAX_FREE_FORM_WAVE_LENGTH = 1000  # above this, the DiT's sharp waves ring
MAX_FREE_FORM_LENGTH = 2**14
MAX_FREE_FORM_COUNT, MAX_FREE_FORM_CYCLES = 12, 168
_EXACT_KINDS = ("stuck", "reset", "limit", "intermittent", "states", "walk")
_EXACT_FLAGS = ("integer", "heavy", "clustered", "uniform", "constant", "negative", "multiplicative", "previous")
_STEADY_KINDS = ("level", "noise", "season")


def _is_vague_value(value: Any, role: str, component: Component, has_calendar: bool) -> bool:
    if not isinstance(value, Moment):  # without a calendar, "a daily cycle" is just a cycle, and "for months" a while
        return role in ("every", "for") and not has_calendar and value.count == 1 and value.seconds is not None
    if (value.offset and value.offset.unit == "length") or (
        component.kind == "point" and value.step and not component.has("value")
    ):
        return True  # "a third of the way through", and "the maximum is at point 50"
    is_recurring = value.part is not None or "repeat" in component.flags or component.kind == "season"
    return (value.part is not None and value.rank == 5) or (value.needs_calendar and is_recurring and not has_calendar)


def _is_vague(component: Component, has_calendar: bool) -> bool:
    """Return whether `component` has no number, and no time that code could place."""
    arguments = component.arguments.items()
    return all(_is_vague_value(x, role, component, has_calendar) for role, values in arguments for x in values)


def is_beyond_fine_tuning(component: Component, has_calendar: bool) -> bool:
    """Return whether code must place `component` even for a model that has learned its user's own captions."""
    is_placed_event = (
        component.kind in EVENT_KINDS and component.has("by", "from", "for") and component.has(*TIMING_ROLES)
    )
    is_on_calendar = has_calendar and component.kind != "calendar" and any(x.needs_calendar for x in component.moments)
    is_exact = component.kind in ("limit", "stuck") or component.has("times", "share", "integer")
    return is_placed_event or is_on_calendar or is_exact


def _is_readable_by_dit(component: Component, length: int, has_calendar: bool) -> bool:
    """Return whether the only number is a count, or the step of a turn, which the DiT's control signals can place."""
    is_turn = component.kind in ("bump", "trend") and [x.step is not None for x in component.moments] == [True]
    roles = ("at", "until") if is_turn and not component.has("linear") else ("count",)
    others = Component(
        component.kind, component.flags, {k: v for k, v in component.arguments.items() if k not in roles}
    )
    max_count = min(length / 6, MAX_FREE_FORM_CYCLES if component.kind == "season" else MAX_FREE_FORM_COUNT)
    is_in_range = component.get("count", default=0) <= max_count and all(
        (x.step or 0) <= length for x in component.moments
    )
    is_drawable = component.kind == "season" or (
        component.kind in ("spike", "bump", "shift", "trend") and length <= MAX_FREE_FORM_WAVE_LENGTH
    )
    return is_drawable and is_in_range and _is_vague(others, has_calendar)


def _is_drawn_with_points(facts: list[Component], numbered: list[Component], length: int, has_calendar: bool) -> bool:
    """Return whether the numbers are only values that the projection can enforce on the DiT's shape."""
    if any(x.kind == "shape" for x in facts):
        return all(x.kind in ("point", "level") for x in numbered)
    if all(_is_readable_by_dit(x, length, has_calendar) for x in numbered):
        return True
    if all(x.kind == "point" and x.has("at") and x.get("at").step and not x.has("max", "min") for x in numbered):
        return any(x.kind == "trend" for x in facts)
    (move, *others) = facts
    value_counts = {role: len(values) for role, values in move.arguments.items()}
    is_single_move = not others and move.kind == "trend" and value_counts == {"initial": 1, "to": 1}
    return is_single_move and move.flags <= {"up", "down", "slow"}


def needs_structure(
    components: list[Component], domain: str, length: int, has_calendar: bool, has_history: bool
) -> bool:
    """Return whether the components state something that the DiT, reading the caption, would not get exactly."""
    facts = [x for x in components if x.kind not in ("none", "calendar")]
    if any(x.kind in _EXACT_KINDS or x.has(*_EXACT_FLAGS) or (x.has("zero") and x.kind != "noise") for x in components):
        return True
    if domain in ("solar", "rain", "ecg") and not any(x.kind == "trend" for x in facts):
        return True  # only the texture model knows these patterns
    if length > MAX_FREE_FORM_WAVE_LENGTH and any(x.has("square", "pulse", "sawtooth") for x in facts):
        return True
    if numbered := [x for x in facts if not _is_vague(x, has_calendar)]:
        states_sampling = any(x.kind == "calendar" and x.arguments for x in components)  # the DiT may misread a year
        return has_history or states_sampling or not _is_drawn_with_points(facts, numbered, length, has_calendar)
    if has_history and any(x.has("back", "partial") for x in facts[:1]):
        return True
    is_steady = all(x.kind in _STEADY_KINDS for x in facts)
    return is_steady and (bool(domain) or has_history)


def needs_column_structure(components: list[Component], length: int) -> bool:
    """Return whether a table's column has an event to label, a season to align, or more points than the DiT draws."""
    kinds = (*EVENT_KINDS, "shift", "volatility", "season", "amplitude", "frequency")
    return length > MAX_FREE_FORM_LENGTH or any(x.kind in kinds for x in components)


def _get_value_moments(component: Component, is_first: bool, is_only: bool) -> list[tuple[float, Moment]]:
    """Return the values that `component` states at a time. `is_first` and `is_only` count the moves of the caption."""
    arguments = component.arguments
    values, moments = (
        arguments.get("to") or arguments.get("value", []),
        arguments.get("until") or arguments.get("at", []),
    )
    if len(values) == 1 and component.has("at") and component.get("at").step:
        moments = arguments["at"]  # a step is more exact than "around the middle"
    pairs = list(zip(values, moments, strict=False))
    if component.kind == "trend":
        is_whole = is_only or "detail" in component.flags
        start = component.get("from", default=Moment(part="start") if is_first or is_whole else None)
        if start and component.has("initial"):
            pairs.append((component.get("initial"), start))
        if is_whole and component.has("to") and not component.has(*TIMING_ROLES):
            pairs.append((component.get("to"), Moment(part="end")))
    return pairs


def extract_points(components: list[Component], length: int) -> list[Component]:
    """Return a "point" for each value that the components state at a position, and for each stated extreme."""
    points: list[Component] = []
    moves = [x for x in components if x.kind in ("trend", "point", "shift", "level")]
    for component in (x for x in components if x.kind in ("trend", "point", "shift", "spike", "bump")):
        pairs = _get_value_moments(component, bool(moves) and component is moves[0], len(moves) == 1)
        extreme_flags = component.flags & {"max", "min"}
        if extreme_flags and component.has("value") and not pairs:
            points.append(Component("point", extreme_flags, {"value": [component.get("value")]}))
        for value, moment in pairs:
            if moment.part in ("start", "end") or (moment.step is not None and abs(moment.step) <= length):
                points.append(Component("point", set(extreme_flags), {"value": [value], "at": [moment]}))
    # The highest value that a rise or a spike reaches inside the series is its maximum, and likewise the lowest.
    values = [
        x for c in components for role in ("value", "initial", "to", "low", "high") for x in c.arguments.get(role, [])
    ]
    for flag, sign, extreme in (("max", 1, max(values, default=0)), ("min", -1, min(values, default=0))):
        is_reached = any(x.sign == sign and x.get("to") == extreme and x.kind != "shift" for x in components)
        for point in points:
            if is_reached and point.get("value") == extreme and point.has("at") and not point.has("max", "min"):
                point.flags |= {flag} if 1 < (point.get("at").step or 0) < length else set()
    return points
