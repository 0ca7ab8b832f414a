"""The points that spikes, bumps, windows and stuck values occupy. Counts, times and widths that are open are drawn."""

import math

import numpy as np

from t2sfast.specification.moments import SpecError
from t2sfast.specification.placement import Occurrence
from t2sfast.specification.schedule import get_point_index
from t2sfast.specification.series_spec import Component
from t2sfast.specification.state import RenderState
from t2sfast.specification.timeline import EPSILON, Timeline

# The default width of one event, as a fraction of the length, and its limit in hours on a clock.
_WIDTH_BY_KIND = {"spike": 0.0, "bump": 0.3, "window": 0.12, "stuck": 0.18}
_HOURS_BY_KIND = {"spike": 0.0, "bump": 6.0, "window": 1.0, "stuck": 2.0}
MAX_PLACEMENT_ATTEMPTS, MAX_SEPARATED_COUNT = 8, 100

type Event = tuple[slice, int]  # its points, which may start before the series, and the index of its values


def check_event_count(component: Component, timeline: Timeline) -> None:
    """Raise `SpecError` if the stated number of events cannot be kept apart."""
    count, duration = component.get("count", default=0), component.get("for")
    width = 1 if component.has("at", "from", "every") or not duration else timeline.to_steps(duration)
    if count * (width + 1) > timeline.length + 1:
        raise SpecError(f"{count:g} events of {width:g} points do not fit in a series of length {timeline.length}")


def _draw_count(component: Component, length: float, state: RenderState) -> int:
    if count := component.get("count"):
        return max(1, round(count))
    if chance := component.get("chance"):
        return max(1, round(length * min(chance, 0.5) * state.draw_uniform(0.9, 1.1)))
    listed_count = max(len(component.arguments.get(role, ())) for role in ("to", "by", "times", "for"))
    if listed_count > 1 or not component.has("few", "many", "repeat", "both"):
        return max(1, listed_count)
    length = min(length, state.reference_length)
    count = max(8, length * 0.03) if "many" in component.flags else state.rng.integers(3, 6) + length // 300
    return max(1, int(min(count, length / 5)))


def _draw_starts(count: int, width: float, start: float, stop: float, state: RenderState) -> list[int]:
    """Return the starts of `count` separate events in a region, away from other events where that is possible."""
    margin, slack = 0.25 if count == 1 else 0.04, max(0, stop - start - count * (width + 1) + 1)
    start, slack = start + margin * slack, (1 - 2 * margin) * slack
    gap = 0.45 * slack / (count - 1) if count > 1 else 0
    for _ in range(MAX_PLACEMENT_ATTEMPTS):
        offsets = np.sort(state.rng.random(count)) * (slack - gap * (count - 1))
        starts = [min(state.length - 1, int(start + x + i * (width + 1 + gap))) for i, x in enumerate(offsets.tolist())]
        neighborhoods = (state.is_event[max(0, x - 2) : x + math.ceil(width) + 2] for x in starts)
        if count > MAX_SEPARATED_COUNT or not any(x.any() for x in neighborhoods):
            break
    return starts


def _draw_width(component: Component, count: int, index: int, state: RenderState) -> float:
    """Return the width of one of `count` events."""
    if duration := component.get("for", index=index):
        return max(1, state.timeline.to_steps(duration))
    width = _WIDTH_BY_KIND[component.kind] * state.reference_length * state.draw_uniform(0.8, 1.2) / count**0.75
    return max(3 if component.kind != "spike" and state.length > 8 * count else 1, round(width))


def _select_occurrences(component: Component, state: RenderState) -> list[Occurrence]:
    length, stated = state.length, state.plan.get_occurrences(component)
    is_new_level = (
        component.kind == "window"
        and component.arguments.keys() in ({"times"}, {"by"})
        and not component.has("then", "few")
    )
    if not stated and is_new_level and state.plan.history and not state.spec.has("back", "then"):
        return [Occurrence(0, length, "range")]  # "30% higher" than the known values, throughout
    if not stated:
        return [state.slots.get(id(component), Occurrence(0, length, "region"))]
    occurrences, every, count = (
        [x for x in stated if x.start < length + 1],
        component.get("every"),
        component.get("count"),
    )
    if not (every and count):
        return occurrences
    if every.count != 1 or not every.seconds or any(x.extent != "instant" for x in occurrences):
        return occurrences[: round(count)]  # "five spikes, one every 20 steps"
    period = state.timeline.to_steps(every)  # "three spikes a day"
    if component.has("at") or period < 2 * count:
        return occurrences
    return [Occurrence(x, min(length, x + period), "region") for x in np.arange(0, length, period).tolist()]


def _fills_occurrence(component: Component, occurrence: Occurrence, state: RenderState) -> bool:
    """Return whether a single event lasts for all of `occurrence`, instead of lying somewhere inside it."""
    start, stop, extent, _ = occurrence
    if extent == "region":  # only "in the second half" is a span
        is_half = component.has("at") and stop - start >= 0.45 * state.length and not component.has("for", "count")
        return is_half and component.kind in ("window", "stuck")
    if component.kind in ("window", "stuck"):
        return extent != "instant"
    is_sized_range = extent == "range" and component.has("for", "to", "by")
    is_filled = component.kind == "bump" or is_sized_range or component.has("times", "repeat") or stop - start <= 1
    return is_filled and extent in ("range", "named")


def _place_at_instant(component: Component, start: float, width: float, state: RenderState) -> slice:
    is_clock_time = any(x.time is not None for x in component.moments)
    if ("repeat" in component.flags or is_clock_time) and state.timeline.is_intraday and not component.has("for"):
        width = min(width, max(1, _HOURS_BY_KIND[component.kind] * 3600 / state.timeline.step_seconds))
    if component.kind != "bump":
        return Occurrence(start, start + width, "range").to_slice(state.length)
    center = min(state.length - 1, math.ceil(start - EPSILON))
    return slice(center - int(width) // 2, center + int(width) // 2 + 1)


def _place_in_occurrence(
    component: Component, occurrence: Occurrence, sibling_count: int, state: RenderState
) -> list[Event]:
    """`sibling_count` is the number of occurrences that `component` has."""
    (start, stop, extent, source), length, moment = occurrence, state.length, component.get("at")
    count = _draw_count(component, stop - start, state) if sibling_count == 1 or extent == "region" else 1
    is_divisible = extent != "instant" and component.has("count", "chance", "few", "many") and stop - start >= 3 * count
    count = count if extent == "region" or is_divisible else 1
    if count == 1 and _fills_occurrence(component, occurrence, state):
        if component.kind == "bump" and extent == "range" and moment and not moment.needs_calendar:
            return [(_place_at_instant(component, start, stop - start, state), source)]  # its position is its center
        return [(occurrence.to_slice(length), source)]
    if component.kind == "spike" and component.has("to") and moment and moment.part in ("start", "end"):
        start, extent = get_point_index(component, occurrence, length), "instant"
    width = _draw_width(component, max(count, sibling_count, len(state.spec.select(component.kind))), source, state)
    if extent == "instant" or (extent == "from" and count == 1):
        return [(_place_at_instant(component, start, width, state), source)]
    if moment and count == 1 and extent == "region":  # the region holds the center of the event
        start, stop = max(0, start - width / 2), min(length, stop + width / 2)
    width = min(width, max(1, (stop - start) / count - (count > 1)))
    events = []
    for index, first in enumerate(_draw_starts(count, width, max(0, start), stop, state)):
        own_width = _draw_width(component, 1, index, state) if component.has("for") else width
        events.append((slice(first, min(length, first + round(own_width))), index if count > 1 else source))
    return events


def place_events(component: Component, state: RenderState) -> list[Event]:
    occurrences = _select_occurrences(component, state)
    return [event for x in occurrences for event in _place_in_occurrence(component, x, len(occurrences), state)]
