"""Combine the time arguments of a component into its occurrences on a timeline."""

import math
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from t2sfast.specification.moments import DAY, DAY_PARTS, REGIONS, SEASON_MONTHS, Duration, Moment, SpecError
from t2sfast.specification.series_spec import Component
from t2sfast.specification.timeline import EPSILON, Spans, Timeline


class Occurrence(NamedTuple):
    start: float
    stop: float  # exclusive
    # What the caption gives: "range" (both ends), "from", "until", "named" (a day, a month), "instant" (a step or a
    # clock time) or "region" (a vague part of the series).
    extent: str
    source: int = 0  # the index of the stated time, which selects among a list of values

    def to_slice(self, length: int) -> slice:
        start = min(max(0, math.ceil(self.start - EPSILON)), length - 1)
        return slice(start, min(length, max(start + 1, math.ceil(self.stop - EPSILON))))


class _Term(NamedTuple):
    rank: int
    extent: str
    spans: Spans
    source: int
    is_recurring: bool  # even without the flag "repeat"


def _get_extent(moment: Moment) -> str:
    if moment.rank == 5:
        return "region"
    return "named" if moment.rank or (moment.has_time_of_day and moment.time is None) else "instant"


def _is_recurring(moment: Moment) -> bool:
    """A vague time, a holiday or a month without a year applies whenever it occurs."""
    is_annual = bool(moment.holiday or moment.month or moment.quarter or moment.part in SEASON_MONTHS)
    return is_annual or (moment.part is not None and not moment.weekday and not moment.index and moment.time is None)


def _find_boundary(moment: Moment, timeline: Timeline, is_recurring: bool, is_end: bool) -> np.ndarray:
    """Return the positions at which a range that starts or ends at `moment` does so."""
    starts, stops = timeline.find_spans(moment, is_recurring)
    if moment.part in ("start", "end", "half1", "half2"):
        return stops if moment.part == "end" or (is_end and moment.part != "start") else starts
    if moment.part in REGIONS:
        return (starts + stops) / 2
    if moment.part in DAY_PARTS and moment.time is None and is_end:
        return starts
    if moment.index and moment.index.unit == "length":
        return stops if is_end else starts
    return stops if is_end else starts


def _build_range_term(
    start: Moment | None, end: Moment | None, source: int, timeline: Timeline, is_recurring: bool, is_restricted: bool
) -> _Term:
    """`is_restricted` is whether another term selects among the occurrences, as "on Thursday" does for "from 14:00"."""
    moment = start or end
    assert moment
    starts = _find_boundary(start, timeline, is_recurring, False) if start else np.zeros(0)
    stops = _find_boundary(end, timeline, is_recurring, True) if end else np.zeros(0)
    if start and end:
        following = stops.searchsorted(starts, "right")
        if len(starts) == len(stops) == 1 and following[0]:
            raise SpecError(f"the range from {start} until {end} ends before it starts")
        has_stop = following < len(stops)
        stop_indices = following[has_stop]
        spans = Spans(starts[has_stop], stops[stop_indices])
        return _Term(start.rank, "range", spans, source, _is_recurring(start) and start.rank > 0)
    positions = starts if start else stops
    is_restricted = is_restricted and moment.has_time_of_day
    if (
        (is_recurring or is_restricted) and moment.has_time_of_day and not moment.weekday
    ):  # "after 4 pm" lasts until midnight
        midnights = timeline.find_spans(Moment(time=0.0)).starts
        indices = midnights.searchsorted(positions, "right" if start else "left") - (not start)
        others = midnights.take(indices, mode="clip")
        return _Term(0, "from" if start else "until", Spans(*np.sort([positions, others], 0)), source, is_recurring)
    if not (is_recurring and moment.has_time_of_day) and not is_restricted:
        positions = positions[positions >= -EPSILON][:1] if len(positions) > 1 else positions
    bounds = (positions, np.full_like(positions, np.inf)) if start else (np.zeros_like(positions), positions)
    return _Term(moment.rank, "from" if start else "until", Spans(*bounds), source, False)


def _build_terms(component: Component, timeline: Timeline, is_recurring: bool) -> list[_Term]:
    arguments, length = component.arguments, timeline.length
    terms = [
        _Term(
            moment.rank, _get_extent(moment), timeline.find_spans(moment, is_recurring), source, _is_recurring(moment)
        )
        for source, moment in enumerate(arguments.get("at", []))
    ]
    for source, (start, end) in enumerate(zip_longest(arguments.get("from", []), arguments.get("until", []))):
        terms.append(_build_range_term(start, end, source, timeline, is_recurring, "at" in arguments))
    for role in ("first", "last"):
        if duration := component.get(role):
            size = min(length, timeline.to_steps(duration))
            start = 0.0 if role == "first" else length - size
            terms.append(_Term(5, "range", Spans(np.array([start]), np.array([start + size])), 0, False))
    return terms


def _is_inside(positions: np.ndarray, spans: Spans) -> np.ndarray:
    stops = np.maximum.accumulate(np.maximum(spans.stops, spans.starts + 2 * EPSILON))
    previous = spans.starts.searchsorted(positions + EPSILON, "right") - 1
    return (previous >= 0) & (positions + EPSILON < stops[previous]) if len(stops) else positions < -np.inf


def _split_terms(terms: list[_Term]) -> tuple[list[_Term], list[list[_Term]]]:
    """Return the finest terms, which give the occurrences, and the groups of terms that restrict them."""
    closed_ranks = [term.rank for term in terms if term.extent not in ("from", "until")]
    rank = min(closed_ranks or [term.rank for term in terms])
    if finer_terms := [term for term in terms if term.rank < rank and len(term.spans.starts) > 1]:
        rank = finer_terms[0].rank
    primary = [term for term in terms if term.rank == rank]
    if named_terms := [term for term in primary if term.extent in ("named", "instant")]:
        # Beside "on Mondays", a single range of dates is a restriction and not another occurrence.
        primary = [
            term
            for term in primary
            if term.extent in ("named", "instant")
            or (term.extent == "range" and len(term.spans.starts) > min(1, len(named_terms[0].spans.starts) - 1))
        ]
    filters: dict[int, list[_Term]] = {}
    for term in terms:
        if not any(term is other for other in primary):
            filters.setdefault(term.rank if term.extent == "named" else -1 - len(filters), []).append(term)
    return primary, list(filters.values())


def _repeat_occurrence(first: Occurrence | None, component: Component, timeline: Timeline) -> list[Occurrence]:
    """Return an occurrence at each multiple of the component's `every`, within or after `first`."""
    every, stop = component.get("every"), float(timeline.length)
    if (period := timeline.to_steps(every)) < 1 - EPSILON:
        raise SpecError(f"every {every} is more often than one step")
    start = period - (every.unit == "step" and component.kind in ("spike", "bump"))  # "every 50 steps" is at step 50
    width, extent = 0.0, "instant"
    if first and first.extent == "from":
        start = first.start
    elif first and (
        first.extent in ("instant", "named") or (first.extent == "range" and first.stop - first.start < period)
    ):
        start, width, extent = first.start, first.stop - first.start, first.extent
    elif first:
        start, stop = first.start or start, min(stop, first.stop)
    elif every.unit in ("month", "quarter", "year") and period > 1.5:
        month_starts = [x for x in timeline.find_spans(Moment(day=1)).starts.tolist() if 0 <= x < stop]
        month_count = max(1, round(every.seconds / Duration(1, "month").seconds))
        return [Occurrence(x, x, extent) for x in month_starts[::month_count]]
    elif every.unit != "step" and component.kind in ("spike", "window"):
        start = 0
    count = math.ceil((stop - EPSILON - start) / period)
    starts = [math.floor(start + index * period + EPSILON) for index in range(count)]
    return [Occurrence(x, x + width, extent, source) for source, x in enumerate(starts)]


def _find_stated_occurrences(component: Component, timeline: Timeline) -> list[Occurrence]:
    every = component.get("every")
    is_recurring = "repeat" in component.flags or (every is not None and component.kind not in ("trend", "season"))
    if not (terms := _build_terms(component, timeline, is_recurring)):
        return []
    primary, filters = _split_terms(terms)
    has_recurring_filter = any(term.is_recurring or term.extent == "range" for group in filters for term in group)
    exclusions = [timeline.find_spans(moment, True) for moment in component.arguments.get("except", [])]
    occurrences = []
    for term in primary:
        starts, stops = term.spans
        is_kept = (np.maximum(stops, starts + 2 * EPSILON) > EPSILON) & (
            starts < timeline.length + EPSILON * (len(starts) == 1)
        )
        for group in filters:
            is_kept &= np.any([_is_inside(np.maximum(starts, 0), x.spans) for x in group], 0)
        for spans in exclusions:
            is_kept &= ~_is_inside(starts, spans)
        indices = np.flatnonzero(is_kept)
        if not (is_recurring or term.is_recurring or has_recurring_filter) and len(indices) > 1:
            indices = indices[int(starts[indices[0]] < -EPSILON) :][:1]
        elif every and every.count > 1 and every.seconds and every.seconds >= DAY:
            stride = timeline.to_steps(every) / np.median(np.diff(starts)) if len(starts) > 1 else 1
            indices = indices[:: max(1, round(stride))]
        pairs = zip(starts[indices].tolist(), stops[indices].tolist(), strict=True)
        occurrences += [
            Occurrence(start, min(stop, timeline.length), term.extent, term.source) for start, stop in pairs
        ]
    is_dated = any(x.year or x.holiday or (x.month and x.day) for x in component.moments)
    if not occurrences and not is_recurring and (is_dated or not all(term.is_recurring for term in terms)):
        raise SpecError(f'the time in "{component}" is outside a series of length {timeline.length}')
    # A recurring time that never occurs, such as a holiday in another month, has an empty occurrence.
    return sorted(occurrences) or [Occurrence(np.inf, np.inf, "range")]


def find_occurrences(component: Component, timeline: Timeline, previous_end: float = 0.0) -> list[Occurrence]:
    """Return the occurrences in time order, or an empty list if the component does not say when it occurs.

    `previous_end` is the position to which a delay (`after`) refers. An occurrence that starts at infinity is absent.
    """
    occurrences, every = _find_stated_occurrences(component, timeline), component.get("every")
    if (delay := component.get("after")) and not occurrences:
        start = previous_end + timeline.to_steps(delay)
        if start > timeline.length:
            raise SpecError(f"after {delay} is outside a series of length {timeline.length}")
        occurrences = [Occurrence(start, start, "instant")]
    is_last = [moment.part for moment in component.moments] == ["end"]
    is_next = (
        previous_end > 0
        and ("then" in component.flags or is_last)
        and component.kind in ("window", "stuck", "volatility")
    )
    if is_next and len(occurrences) == 1 and occurrences[0].extent == "until" and not component.has("for"):
        occurrences = [occurrences[0]._replace(start=previous_end, extent="range")]
    elif is_next and not occurrences and component.has("for") and not component.has("count", "every", "few"):
        occurrences = [Occurrence(previous_end, previous_end, "instant")]
    if every and every == Duration(1, "day") and [x.extent for x in occurrences] in (["from"], ["until"], ["range"]):
        every = every if any(x.has_time_of_day for x in component.moments) else None  # "every day from 1 May"
    if every and every.seconds and every.seconds < DAY and [x.time is not None for x in component.moments] == [True]:
        period = timeline.to_steps(every)  # "every six hours from midnight" also runs before that time
        occurrences = [Occurrence(occurrences[0].start % period, occurrences[0].start % period, "instant")]
    is_absent = bool(occurrences) and occurrences[0].start == np.inf
    if (
        every
        and component.kind not in ("trend", "season", "walk", "level", "point")
        and len(occurrences) <= 1
        and not is_absent
    ):
        is_calendar_time = any(moment.needs_calendar for moment in component.arguments.get("at", []))
        if not (is_calendar_time and timeline.to_steps(every) >= timeline.length / 2):
            occurrences = _repeat_occurrence(occurrences[0] if occurrences else None, component, timeline)
        occurrences = occurrences or [Occurrence(np.inf, np.inf, "range")]
    if component.has("for") and not (len(occurrences) == 1 and occurrences[0].extent == "region"):
        occurrences = [_apply_duration(x, timeline.to_steps(component.get("for", index=x.source))) for x in occurrences]
    return occurrences


def _apply_duration(occurrence: Occurrence, steps: float) -> Occurrence:
    if occurrence.extent == "range":
        return occurrence
    start = occurrence.stop - steps if occurrence.extent == "until" else occurrence.start
    return Occurrence(start, start + steps, "range", occurrence.source)
