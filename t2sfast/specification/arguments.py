"""Convert the literals of one parsed clause to the numbers, moments and durations of a `Component`."""

from dataclasses import replace

from t2sfast.specification.moments import (
    DAY_PARTS,
    SEASON_MONTHS,
    SECONDS_BY_UNIT,
    Duration,
    Moment,
)
from t2sfast.specification.ranges import create_range
from t2sfast.specification.series_spec import MOMENT_ROLES, Component, is_duration_role
from t2sfast.specification.time_arguments import (
    ReadingContext,
    group_moments,
    merge_moments,
    read_duration,
    read_moment,
    read_ratio,
)
from t2sfast.tokenization.clause_labels import RANGE_ROLE
from t2sfast.tokenization.clauses import Argument, Clause
from t2sfast.tokenization.literals import Literal

_RATIO_ROLES = ("times", "share", "chance")
_SIZE_ROLES = ("amplitude", "swing", "std", "spread", "slope")
_PERIOD_BY_SENSE = {  # of a season that recurs "every night"
    **dict.fromkeys(DAY_PARTS, Duration(1, "day")),
    **dict.fromkeys(("weekday", "weekend"), Duration(1, "week")),
    **dict.fromkeys(SEASON_MONTHS, Duration(1, "year")),
}


def _add_value(component: Component, role: str, literal: Literal, context: ReadingContext) -> bool:
    """Add a number to `component`, converting a relative size to `times`. Return whether `literal` is a number."""
    if literal.kind not in ("number", "multiplier", "identifier") and (literal.kind, literal.unit) != (
        "unit",
        "quarter",
    ):
        return False
    value, ratio, kind = literal.value, read_ratio(literal), component.kind
    is_percent, is_falling = literal.unit == "percent", "down" in component.flags
    if role == "divisor" and value:
        role, value = "times", 1 / value
    elif role == "coefficient" and is_percent:
        value /= 100
    elif role == "by" and ratio is not None:
        is_factor = not is_percent and ratio > 1
        role, value = "times", ratio if is_factor else max(0, 1 - abs(ratio) if is_falling or ratio < 0 else 1 + ratio)
    elif role in _RATIO_ROLES or (role in ("to", "value") and ratio is not None and not is_percent):
        is_share = role in ("share", "chance")
        role, value = role if is_share else "times", value if ratio is None else ratio
        value = value if kind == "relation" else abs(value)
        value /= 100 if is_share and value > 1 and ratio is None else 1
    elif role in _SIZE_ROLES and is_percent and not context.has_percent_levels:
        value = value / 100
        component.flags.add("relative")
    elif role == "by" and literal.unit == "sigma":
        component.flags.add("sigmas")
    if (
        role == "times"
        and is_falling
        and value > 1
        and kind != "frequency"
        and not is_percent
        and "previous" not in component.flags
    ):
        value = 1 / value
    if role == "by" and value < 0 and "both" not in component.flags:
        component.flags -= {"up"}
        component.flags.add("down")
    is_magnitude = role in ("by", "count", "amplitude", "swing", "std", "spread", "variance", "multiple")
    if role in ("count", "multiple", "divisor") and not value:
        return False
    component.arguments.setdefault(role, []).append(abs(value) if is_magnitude else value)
    return True


def _complete_ranges(component: Component, may_end_after_noon: bool) -> None:
    """Read "9 to 5" as 9:00 to 17:00, and give "March to June 2024" its year at both ends."""
    days, starts, ends = (component.arguments.get(role, []) for role in ("at", "from", "until"))
    if component.kind == "trend" and len(days) == 2 and len(starts) == len(ends) == 1:
        starts[0], ends[0] = (merge_moments(day, time) or time for day, time in zip(days, starts + ends, strict=True))
        del component.arguments["at"]  # "on Tuesday it ramps from noon until noon on Thursday"
    for index, (start, end) in enumerate(zip(starts, ends, strict=False)):
        if end.year and not start.year and start.month and end.month:
            starts[index] = replace(start, year=end.year - (start.month > end.month))
        is_clock_range = start.time and end.time and not end.weekday
        if may_end_after_noon and is_clock_range and end.time < start.time <= 12:
            ends[index] = replace(end, time=end.time + 12)


def _read_monthly_days(component: Component) -> None:
    """With a monthly recurrence, "day 15" and "the last 3 days" are days of each month."""
    arguments = component.arguments
    if (every := component.get("every")) is None or every.unit not in ("month", "quarter"):
        return
    for role in ("at", "from", "until"):
        for index, moment in enumerate(arguments.get(role, [])):
            if moment.index and moment.index.unit == "day" and 1 <= abs(moment.index.count) <= 31:
                arguments[role][index] = replace(moment, index=None, day=int(moment.index.count))
            elif moment.part in ("start", "end"):
                arguments[role][index] = Moment(part="monthstart" if moment.part == "start" else f"{every.unit}end")
    for role in ("first", "last"):
        if (duration := component.get(role)) and duration.seconds:
            day_count = min(28, max(1, round(duration.seconds / SECONDS_BY_UNIT["day"])))
            first_day, last_day = (1, day_count) if role == "first" else (-day_count, -1)
            arguments["from"], arguments["until"] = [Moment(day=first_day)], [Moment(day=last_day)]
            del arguments[role]


def _resolve_role(argument: Argument, component: Component) -> str:
    """Return the role that holds `argument`. In "every Monday" or "for the night", it is a time and not a duration."""
    literal, role = argument.literal, argument.role
    is_named_time = bool(literal and literal.kind in ("weekday", "date", "holiday", "clock"))
    if role == "every" and (argument.sense or is_named_time):
        component.flags.add("repeat")
        return role if component.kind == "season" and not is_named_time else "at"
    return "at" if argument.sense and role in ("first", "last", "for") else role


def _read_duration_argument(argument: Argument, context: ReadingContext) -> Duration | None:
    literal = argument.literal
    if argument.sense in _PERIOD_BY_SENSE:
        return _PERIOD_BY_SENSE[argument.sense]
    if (
        literal
        and literal.unit == "quarter"
        and argument.role in ("first", "last")
        and context.is_intraday is not False
    ):
        return Duration(0.25, "length")
    return None if literal is None else read_duration(literal)


def _add_argument(component: Component, role: str, argument: Argument, context: ReadingContext) -> bool:
    """Add a column name, a duration or a number to `component`. Return whether `argument` is one."""
    literal = argument.literal
    if literal and literal.kind == "column":
        component.arguments.setdefault(role, []).append(literal.name)
    elif not is_duration_role(component.kind, role):
        return bool(literal and _add_value(component, role, literal, context))
    elif duration := _read_duration_argument(argument, context):
        component.arguments.setdefault(role, []).append(duration)
    else:
        return False
    return True


def _add_range(component: Component, role: str, lower: Argument, upper: Argument, context: ReadingContext) -> bool:
    """Add the range between two numbers. In "2 to 5 hours", the unit of `upper` also applies to `lower`."""
    if not (lower.literal and upper.literal and lower.literal.kind == upper.literal.kind == "number"):
        return False
    written = lower.literal if lower.literal.unit else upper.literal
    ends = Component(component.kind, set(component.flags))
    for literal in (lower.literal, upper.literal):
        literal = literal if literal.unit else replace(literal, unit=written.unit, unit_factor=written.unit_factor)
        _add_argument(ends, role, replace(lower, literal=literal), context)
    if [len(values) for values in ends.arguments.values()] != [2]:
        return False
    ((role, values),) = ends.arguments.items()
    component.flags = ends.flags
    component.arguments.setdefault(role, []).append(create_range(*values))
    return True


def read_clause(clause: Clause, context: ReadingContext) -> tuple[Component, set[int]]:
    """Return the component of `clause`, and the token indices of the literals that it uses."""
    component, used_indices, may_end_after_noon = Component(clause.kind, set(clause.flags)), set(), True
    runs: list[tuple[str, list[Moment]]] = []  # consecutive moments with one role
    for argument, following in zip(clause.arguments, [*clause.arguments[1:], None], strict=False):
        role, literal = _resolve_role(argument, component), argument.literal
        if role == RANGE_ROLE:
            continue
        text = context.caption[literal.start : literal.end].lower() if literal else ""
        if role in MOMENT_ROLES:
            if (moment := read_moment(argument, clause, context)) is None:
                continue
            runs += [] if runs and runs[-1][0] == role else [(role, [])]
            runs[-1][1].append(moment)
            component.flags |= {"repeat"} if moment.weekday and text.endswith("days") else set()
            if role == "until" and literal and (literal.unit == "am" or text.startswith("0")):
                may_end_after_noon = False
        elif following and following.role == RANGE_ROLE and _add_range(component, role, argument, following, context):
            used_indices.add(following.token_index)
        elif not _add_argument(component, role, argument, context):
            continue
        used_indices.add(argument.token_index)
    for role, moments in runs:
        component.arguments.setdefault(role, []).extend(group_moments(moments))
    if len(at_moments := component.arguments.get("at", [])) == 2:  # "on Thursday it peaks ... at 14:00"
        component.arguments["at"] = group_moments(at_moments)
    _complete_ranges(component, may_end_after_noon)
    _read_monthly_days(component)
    return component, used_indices
