"""Add the components that a domain or a limit implies, so that a specification shows everything that is drawn."""

from t2sfast.specification.moments import DAY, Duration
from t2sfast.specification.series_spec import Component, SeriesSpec
from t2sfast.specification.timeline import Timeline

PROFILE_DOMAINS = ("road", "web", "load", "solar", "temperature")
DAILY_RAIN_MILLIMETRES, HOURLY_RAIN_MILLIMETRES = 6, 1.5
_PROCESS_KINDS = ("walk", "reset", "intermittent", "states")
_DAILY, _WEEKLY, _YEARLY = (Duration(1, unit) for unit in ("day", "week", "year"))


def _set_natural_periods(spec: SeriesSpec, timeline: Timeline) -> None:
    """On a calendar, a season without a period has the one that suits the sampling."""
    is_annual = timeline.step_seconds * timeline.length > 300 * DAY
    period = _DAILY if timeline.is_intraday else _YEARLY if is_annual else _WEEKLY
    for season in spec.select("season"):
        if (
            not season.has("every", "count", "sine", "square", "peak", "trough")
            and 2 <= timeline.to_steps(period) <= 2 * timeline.length
        ):
            season.arguments["every"] = [period]


def _add_domain_seasons(spec: SeriesSpec, timeline: Timeline) -> None:
    """Add the usual cycles of the domain, unless they would disturb sizes that the caption states."""
    periods = [season.get("every").seconds for season in spec.select("season") if season.has("every")]
    has_levels = any(x.has("value", "initial") or x.get("to") for x in spec.components)
    has_sizes = spec.has("by", "times", "std", "spread", "constant", "initial", "slope")
    has_sizes = (
        has_sizes
        or any(x.get("to") for x in spec.components)
        or (spec.domain in ("web", "sales") and not spec.has("mean"))
    )
    is_unconstrained = not has_levels or not has_sizes
    vague_events = [x for x in spec.select("window", "bump") if not x.has("to", "by", "times")]
    names_day_parts = any(moment.part and moment.has_time_of_day for x in vague_events for moment in x.moments)
    if (
        timeline.step_seconds <= DAY / 4
        and DAY not in periods
        and (is_unconstrained or names_day_parts or spec.domain == "solar")
    ):
        spec.components.append(Component("season", arguments={"every": [_DAILY]}))
    has_years = timeline.step_seconds < 100 * DAY and timeline.step_seconds * timeline.length > 360 * DAY
    if has_years and is_unconstrained and spec.domain in ("temperature", "solar") and _YEARLY.seconds not in periods:
        spec.components.append(Component("season", {"large"}, {"every": [_YEARLY]}))


def _get_domain_process(spec: SeriesSpec, timeline: Timeline) -> Component | None:
    """Return the process that a series of the domain follows when the caption states no other movement."""
    if spec.domain == "rain":
        return Component("intermittent")
    if spec.domain == "ecg" or (spec.domain == "solar" and not timeline.has_calendar):
        return Component("season")
    is_level_with_events = spec.find("level") and (spec.find("spike", "bump", "window") or spec.has("std", "spread"))
    if spec.domain == "price" and not is_level_with_events:
        return Component("walk", {"reverting"} if spec.find("level") else set())
    return Component("reset") if spec.domain == "inventory" and not spec.has("value") else None


def add_implied_components(spec: SeriesSpec, length: int, has_history: bool) -> None:
    """Modify `spec` in place. A known history takes the place of the domain's usual behaviour."""
    if not spec.freq and spec.domain in PROFILE_DOMAINS and not spec.has("at", "from", "until", "count", "every"):
        spec.freq = "h"
    timeline = Timeline(length, spec.start, spec.freq)
    if timeline.has_calendar and spec.domain != "ecg" and not has_history:
        _set_natural_periods(spec, timeline)
        if spec.domain in (*PROFILE_DOMAINS, "sales") and not spec.find(*_PROCESS_KINDS):
            _add_domain_seasons(spec, timeline)
    is_moving = spec.find("trend", "season", *_PROCESS_KINDS) or (spec.find("shift") and spec.domain != "ecg")
    is_moving = is_moving or any(not moment.is_start for point in spec.select("point") for moment in point.moments)
    monotonic_limit = next((x for x in spec.select("limit") if "monotonic" in x.flags), None)
    if monotonic_limit and not is_moving:
        spec.components.append(Component("trend", {"down" if monotonic_limit.sign < 0 else "up", "large"}))
    elif not is_moving and not has_history and (process := _get_domain_process(spec, timeline)):
        spec.components.append(process)
    if spec.domain == "rain" and (rain := spec.find("intermittent")) and not spec.has("value", "low", "high", "to"):
        rain.arguments["value"] = [HOURLY_RAIN_MILLIMETRES if timeline.is_intraday else DAILY_RAIN_MILLIMETRES]
    bounds = next((x for x in spec.select("limit") if x.has("low") and x.has("high")), None)
    if bounds and all(x.kind in ("limit", "noise") for x in spec.components):  # the series fills its bounds
        spec.components.append(Component("level", arguments={role: bounds.arguments[role] for role in ("low", "high")}))
    if spec.find("amplitude", "frequency") and not spec.find("season") and not has_history:
        spec.components.insert(0, Component("season"))
    season, change = spec.find("season"), spec.find("amplitude")
    if (
        season
        and change
        and not season.has("every", "count")
        and change.has("for")
        and change.get("for").unit == "cycle"
    ):
        season.arguments["count"] = [change.arguments.pop("for")[0].count]  # "grows over nine cycles"
