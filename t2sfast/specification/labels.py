"""The event labels of a series. A label is an index into LABEL_NAMES."""

from t2sfast.specification.moments import DAY_PARTS, SEASON_MONTHS
from t2sfast.specification.series_spec import EVENT_KINDS, Component
from t2sfast.specification.state import RenderState

LABEL_NAMES = ["", *EVENT_KINDS, "shift", "reset", "volatility", "amplitude", "frequency"]
MAX_EVENT_COVERAGE = 1 / 8  # a calendar window that recurs over a larger fraction of the series is its usual pattern
_ROUTINE_PARTS = (*DAY_PARTS, *SEASON_MONTHS, "weekday", "weekend")


def is_routine(component: Component, state: RenderState) -> bool:
    """Return whether `component` describes the usual pattern, as "30% lower at weekends" does, and not an event."""
    moments, occurrences = component.moments, state.plan.get_occurrences(component)
    if component.kind in ("spike", "stuck") or not any(x.needs_calendar for x in moments):
        return False
    is_recurring = "repeat" in component.flags or len(occurrences) > len(moments)
    if is_recurring and not component.has("for") and all(x.part in _ROUTINE_PARTS for x in moments):
        return True
    coverage = sum(x.stop - x.start for x in occurrences if x.start < state.length) / state.length
    return is_recurring and coverage > MAX_EVENT_COVERAGE


def mark_event(kind: str, indices: slice, state: RenderState) -> None:
    state.labels[max(0, indices.start) : indices.stop] = LABEL_NAMES.index(kind)
