"""Infer a missing `freq` or `start` from what a caption says about its sampling."""

import math
from datetime import datetime, timedelta

from t2sfast.specification.moments import DAY, SECONDS_BY_UNIT, Duration, Moment
from t2sfast.specification.series_spec import Component

_MONTH = SECONDS_BY_UNIT["month"]
_FIXED_ALIASES = {"D": DAY, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "us": 1e-6}


def format_frequency(seconds: float) -> str | None:
    """Return the pandas alias of a step, or None if it is under a microsecond. Whole months may be 3% off."""
    month_count = round(seconds / _MONTH)
    if month_count and abs(seconds / _MONTH - month_count) < 0.03 * month_count:
        return {1: "MS", 3: "QS", 12: "YS"}.get(month_count, f"{month_count}MS")
    for alias, size in _FIXED_ALIASES.items():
        count = round(seconds / size)
        if count and (abs(seconds / size - count) < (0.006 * count if alias == "D" else 1e-6) or alias == "us"):
            return f"{count}{alias}" if count > 1 else alias
    return None


def _to_datetime(moment: Moment, is_end: bool) -> datetime | None:
    """Return the start of a date that has a year, or else its exclusive end."""
    if not moment.year or moment.year > 9998 or moment.holiday or (moment.day or 1) < 0:
        return None
    month = moment.month or 3 * (moment.quarter or 1) - 2
    start = datetime(moment.year, month, 1) + timedelta((moment.day or 1) - 1, hours=moment.time or 0)
    if not is_end or moment.time is not None:
        return start
    if moment.day:
        return start + timedelta(1)
    year, month_index = divmod(12 * moment.year + month - 1 + (1 if moment.month else 3 if moment.quarter else 12), 12)
    return datetime(year, month_index + 1, 1)


def _find_date_range(components: list[Component]) -> tuple[datetime | None, datetime | None]:
    """Return the dates that a calendar clause covers, or else those over which the caption's trends run."""
    for kinds, roles in (
        (("calendar",), ("from", "at", "until")),
        (("trend", "point", "level"), ("from", "until", "at")),
    ):
        moments = [
            x
            for component in components
            if component.kind in kinds
            for role in roles
            for x in component.arguments.get(role, [])
        ]
        starts = [date for moment in moments if (date := _to_datetime(moment, False))]
        is_open = len(starts) == 1 and not any(
            x.kind == "calendar" and x.has("at") and x.get("at").day is None for x in components
        )
        if len(starts) > (kinds != ("calendar",)):
            return min(starts), None if is_open else max(date for x in moments if (date := _to_datetime(x, True)))
    return None, None


def _get_sampling_seconds(calendar: Component) -> float | None:
    """Read "every 5 minutes", and "50 samples per second"."""
    intervals = calendar.arguments.get("every", [])
    seconds = next((x.seconds for x in intervals if x.seconds), None)
    return seconds and seconds / next(
        (x.count for x in intervals if x.unit == "step"), calendar.get("count", default=1)
    )


def _infer_step_from_units(components: list[Component], length: int) -> float | None:
    """Without a stated sampling, the finest time unit is one step, as in "a spike on day 30"."""
    units, cycle_units = set[str](), set[str]()
    for component in components:
        for values in component.arguments.values():
            for value in values:
                duration = value.index or value.offset if isinstance(value, Moment) else value
                if isinstance(duration, Duration) and duration.seconds:
                    is_cycle = (
                        duration.count == 1
                        and component.kind not in ("trend", "level", "walk")
                        and values is component.arguments.get("every")
                    )
                    (cycle_units if is_cycle else units).add(duration.unit)
    # A cycle needs several points, so its conventional sampling applies.
    step_by_cycle = {
        "minute": "second",
        "hour": "minute",
        "day": "hour",
        "week": "day",
        "month": "day",
        "quarter": "month",
    }
    units |= {step_by_cycle.get(unit, "day" if length > 360 else "month") for unit in cycle_units - {"second"}}
    return min(map(SECONDS_BY_UNIT.__getitem__, units), default=None)


def infer_calendar(components: list[Component], length: int) -> tuple[str | None, str | None, bool]:
    """Return the start and the frequency that `components` imply, and whether they state that frequency."""
    calendars = [x for x in components if x.kind == "calendar"]
    start, end = _find_date_range(components)
    step = next(filter(None, map(_get_sampling_seconds, calendars)), None)
    total = next(
        (duration.seconds for x in calendars for duration in x.arguments.get("for", []) if duration.seconds), None
    )
    if start and end and not total:
        total = (end - start).total_seconds()
    is_stated = bool(step or total)
    step = step or (total / length if total else _infer_step_from_units(components, length))
    start_text = start.isoformat(" ", "minutes").removesuffix(" 00:00") if start else None
    return start_text, format_frequency(step) if step and math.isfinite(step) else None, is_stated
