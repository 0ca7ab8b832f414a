"""Change the kind of a component whose arguments show it to be another, such as a level that recurs."""

from dataclasses import replace

from t2sfast.specification.moments import Duration, Moment
from t2sfast.specification.series_spec import EVENT_KINDS, TIMING_ROLES, Component

_KINDS_WITH_ZERO_SIZE = ("noise", "amplitude", "volatility", "limit", "intermittent")  # their "zero" is not a level


def get_calendar_period(moment: Moment) -> Duration | None:
    """Return the calendar period in which `moment` occurs once."""
    if not moment.needs_calendar:
        return None
    if moment.weekday or moment.part in ("weekday", "weekend"):
        return Duration(1, "week")
    is_monthly = (moment.day and not moment.month) or moment.part in ("monthstart", "monthend")
    return Duration(1, "day" if moment.has_time_of_day else "month" if is_monthly else "year")


def _is_recurring(component: Component) -> bool:
    has_vague_time = any(x.part and x.rank < 3 for x in component.arguments.get("at", []))
    return any(x.needs_calendar for x in component.moments) and ("repeat" in component.flags or has_vague_time)


def _is_closed(component: Component) -> bool:
    """Return whether `component` states both when it starts and when it ends."""
    has_duration = component.has("from", "at", "after") and component.has("for")
    return has_duration or component.has("first") or (component.has("from") and component.has("until"))


def _reclassify_level(level: Component, has_base_level: bool) -> None:
    is_named_day = any(x.needs_calendar and x.rank == 1 for x in level.arguments.get("at", []))
    is_temporary = (_is_closed(level) and not level.has("first")) or level.has("at")
    if _is_recurring(level) or is_named_day or (has_base_level and is_temporary):
        level.flags |= {"repeat"} if _is_recurring(level) else set()
        level.kind = "window" if level.has("value", "low", "high", "times") else "none"
    elif level.sign and "then" in level.flags and level.arguments.keys() == {"value"}:  # "recovers to close at 7"
        level.kind = "trend"
        level.rename_role("value", "to")
    elif not level.has("repeat"):
        level.arguments.pop("every", None)  # "500 orders a day" names the sampling


def _reclassify_point(point: Component, has_base_level: bool) -> None:
    if _is_recurring(point) and point.has("max", "min") and len(point.moments) == 1:
        is_peak, point.kind = "max" in point.flags, "season"
        point.rename_role("at", "peak" if is_peak else "trough")
        point.rename_role("value", "high" if is_peak else "low")
        point.flags -= {"max", "min", "repeat"}
    elif _is_recurring(point):
        point.kind = "spike"


def _reclassify_trend(trend: Component, has_base_level: bool) -> None:
    if trend.has("at") and trend.has("until") and not trend.has("from") and trend.get("at").needs_calendar:
        trend.rename_role("at", "from")
    is_instant = trend.has("at") and [x.step is not None for x in trend.moments] == [True]
    if trend.flags <= {"detail", "then"} and trend.arguments.keys() <= {"initial", "until", "for"}:
        is_level = len(trend.arguments) == 1 and (trend.has("initial") or has_base_level or trend.has("then"))
        trend.kind = "level" if is_level else "trend" if trend.arguments else "none"  # "From 500, ..." is no move
        trend.rename_role("initial", "value" if is_level else "initial")
    elif is_instant and trend.has("by", "times", "share") and not trend.has("every", "for", "slow", "initial"):
        trend.kind = "shift"
    elif trend.has("every") and trend.get("for") == trend.get("every"):
        del trend.arguments["for"]  # "week over week"
    elif _is_recurring(trend) and not trend.has("back", "every") and all(x.rank < 2 for x in trend.moments):
        trend.kind = "window"
        trend.flags |= {"repeat", "linear"} if _is_closed(trend) else {"repeat"}


def _reclassify_shift(shift: Component, has_base_level: bool) -> None:
    is_temporary = _is_closed(shift) or (_is_recurring(shift) and not shift.has("by", "times"))
    is_unsigned_value = (
        len(shift.arguments) <= 1 and shift.arguments.keys() <= {"to", "initial"} and shift.flags <= {"detail"}
    )
    if is_unsigned_value and not (shift.arguments and has_base_level):  # "and stays there", "otherwise 90"
        shift.kind = "level"
        shift.rename_role("to" if shift.has("to") else "initial", "value")
    elif "linear" in shift.flags:
        shift.kind = "trend"
    elif is_temporary and not shift.has("back", "count", "every"):
        if not _is_closed(shift) and any(x.time is not None for x in shift.moments):
            shift.rename_role("at", "from")
        shift.kind = "window"


def _reclassify_window(window: Component, has_base_level: bool) -> None:
    if window.references:  # the other column gives its times
        window.flags -= {"repeat", "few", "many", "then"}
    is_remainder = window.arguments.keys() == {"to"} and (not window.flags or "repeat" in window.flags)
    if (is_remainder or window.arguments.keys() == {"value"}) and not has_base_level:
        window.kind, window.flags = "level", window.flags & {"integer", "constant", "mean"}
        window.rename_role("to", "value")
    elif window.has("by", "times") and [x.part for x in window.moments] == ["weekend", "weekday"]:
        window.arguments["at"].pop()  # "weekends are 40% lower than weekdays"


def _reclassify_amplitude(change: Component, has_base_level: bool) -> None:
    if change.has("times", "by") and not change.has("initial"):
        change.rename_role("to", "initial")


def _reclassify_season(season: Component, has_base_level: bool) -> None:
    if season.arguments.keys() == {"for"} and season.get("for").seconds is None:
        season.arguments = {"count": [season.get("for").count]}  # "two full periods"
    periods = season.arguments.get("every", [])
    is_extreme = any(
        x.needs_calendar and (x.rank < 2 or periods in ([], [get_calendar_period(x)])) for x in season.moments
    )
    if is_extreme and not season.has("peak", "from", "until"):
        season.rename_role("at", "trough" if "down" in season.flags else "peak")
    periods[:] = [Duration(x.count) if x.unit == "cycle" else x for x in periods]  # "a period-30 cycle"
    days, times = season.arguments.get("at", []), season.arguments.get("peak", [])
    if len(days) == len(times) == 1 and days[0].weekday and times[0].time is not None:  # "peaks on Friday at noon"
        times[0] = replace(season.arguments.pop("at")[0], time=times[0].time)
    moment = season.get("peak", "trough")
    if moment and not season.has("every", "count") and (period := get_calendar_period(moment)):
        season.arguments["every"] = [period]


def _reclassify_limit(limit: Component, has_base_level: bool) -> None:
    if bound := limit.arguments.pop("spread", None):
        limit.arguments |= {"low": [-bound[0]], "high": [bound[0]]}


def _reclassify_noise(noise: Component, has_base_level: bool) -> None:
    if noise.has(*TIMING_ROLES):
        noise.kind = "volatility"
        noise.rename_role("std", "to")
        noise.flags.add("down" if noise.has("small", "zero") else "up")


_RULE_BY_KIND = {
    "level": _reclassify_level,
    "point": _reclassify_point,
    "trend": _reclassify_trend,
    "shift": _reclassify_shift,
    "window": _reclassify_window,
    "limit": _reclassify_limit,
    "noise": _reclassify_noise,
    "amplitude": _reclassify_amplitude,
}


def reclassify_component(component: Component, has_base_level: bool) -> None:
    """Modify `component` in place. `has_base_level` is whether another component states the usual level."""
    if "zero" in component.flags and component.kind not in _KINDS_WITH_ZERO_SIZE:
        component.flags.remove("zero")
        component.flags |= {"constant"} if component.kind == "level" and not has_base_level else set()
        if not component.has("value", "to", "by", "times"):
            component.arguments["value" if component.kind in ("level", "point") else "to"] = [0.0]
    if rule := _RULE_BY_KIND.get(component.kind):
        rule(component, has_base_level)
    if component.kind == "season":
        _reclassify_season(component, has_base_level)
    if component.kind in EVENT_KINDS:
        component.rename_role("value", "initial" if component.has("by", "times", "to") else "to")
        if any(x.time is not None for x in component.moments):  # in "at night from 23:00", the clock time governs
            exact_moments = [x for x in component.arguments.pop("at", []) if x.time is not None or x.rank or x.weekday]
            component.arguments |= {"at": exact_moments} if exact_moments else {}
    if component.kind == "none" and "integer" in component.flags:
        component.kind, component.flags, component.arguments = "limit", {"integer"}, {}
    low, high = component.get("low"), component.get("high")
    if low is not None and high is not None and low > high:
        component.arguments |= {"low": [high], "high": [low]}
