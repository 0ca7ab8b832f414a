"""Convert the literals and the vague times of a parsed clause to `Moment`s and `Duration`s."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

from t2sfast.specification.moments import DAY_PARTS, REGIONS, SECONDS_BY_UNIT, Duration, Moment, SpecError
from t2sfast.specification.series_spec import MAX_VALUES, MOMENT_ROLES
from t2sfast.tokenization.clauses import Argument, Clause
from t2sfast.tokenization.literals import WEEKDAYS, Literal


@dataclass
class ReadingContext:
    caption: str
    length: int
    is_intraday: bool | None  # None without a calendar
    has_percent_levels: bool  # the series itself is a percentage


def read_ratio(literal: Literal) -> float | None:
    """Return the ratio that `literal` spells, or None if it is a plain number."""
    if literal.unit in ("percent", "quarter"):
        return literal.value / (100 if literal.unit == "percent" else 4)
    if literal.is_ordinal and literal.value > 2:
        return 1 / literal.value
    return literal.value if literal.kind == "multiplier" or literal.unit in ("times", "fraction") else None


def read_duration(literal: Literal) -> Duration | None:
    if literal.kind not in ("number", "unit", "multiplier") or not literal.value:
        return None
    count = abs(literal.value) * literal.unit_factor
    if literal.unit == "hertz":
        return Duration(1 / count, "second")
    if literal.unit in SECONDS_BY_UNIT or (literal.unit == "cycle" and not literal.is_index):
        return Duration(count, literal.unit)
    ratio = read_ratio(literal)
    return Duration(ratio, "length") if ratio and ratio < 1 else Duration(count)


def _read_bare_number(argument: Argument, clause: Clause, context: ReadingContext) -> Moment | None:
    """A number without a unit takes the unit of the nearest other time in its clause, as in "from 2 to 4 pm"."""
    literal = argument.literal
    assert literal
    value, text = literal.value, context.caption[literal.start : literal.end]
    others = [x for x in clause.arguments if x is not argument and x.role in (*MOMENT_ROLES, "every")]
    others.sort(key=lambda x: abs(x.token_index - argument.token_index))
    literals = [x.literal for x in others if x.literal and x.role != "every"]
    is_monthly = any(x.literal and x.literal.unit == "month" for x in others if x.role == "every")
    if literal.is_ordinal and others and 0 < others[0].token_index - argument.token_index <= 2:
        if others[0].literal and others[0].literal.kind == "weekday":
            return Moment(nth=int(value))
        if others[0].sense == "weekend":
            return Moment(index=Duration(value, "week"))
    if literal.is_ordinal and text.isalpha() and value > 2 and not is_monthly:
        return Moment(offset=Duration(1 / value, "length"))
    if len(text) == 4 and 1900 <= value <= 2200 and (value > context.length or context.is_intraday is False):
        return Moment(year=int(value))
    partner = next((x for x in literals if x.unit or x.kind in ("clock", "date")), None)
    is_day = value % 1 == 0 and 1 <= abs(value) <= 31
    if partner and partner.kind == "date" and is_day and (literal.is_ordinal or "day" in (partner.fields or ())):
        return Moment.from_json_value({**(partner.fields or {}), "day": int(value)}, repr(text))
    if is_day and (
        is_monthly or (literal.is_ordinal and context.is_intraday is not None and not (partner and partner.unit))
    ):
        return Moment(day=int(value))
    has_calendar_partner = any(x.sense in (*DAY_PARTS, "weekday", "weekend") for x in others) or any(
        x.kind in ("clock", "weekday") for x in literals
    )
    is_daily = "repeat" in clause.flags or argument.role in ("peak", "trough")
    if 0 <= value <= 24 and (has_calendar_partner or (context.is_intraday and is_daily and not partner)):
        is_afternoon = partner and partner.unit == "pm" and value + 12 < partner.value
        is_afternoon = is_afternoon or (value < 12 and any(x.sense in ("afternoon", "evening") for x in others))
        return Moment(time=value + 12 * bool(is_afternoon))
    if partner and partner.kind == "number" and partner.unit:
        return _read_number_moment(replace(partner, value=value), argument.role)
    return Moment(step=value)


def _read_number_moment(literal: Literal, role: str) -> Moment | None:
    if literal.unit == "step":
        return Moment(step=literal.value + (role == "from" and not literal.is_index))
    if literal.is_index:
        return Moment(index=Duration(literal.value, literal.unit))
    duration = Duration(0) if literal.value == 0 else read_duration(literal)
    return Moment(offset=Duration(1, "length") if literal.unit == "percent" and literal.value == 100 else duration)


def read_moment(argument: Argument, clause: Clause, context: ReadingContext) -> Moment | None:
    literal = argument.literal
    if literal and literal.is_ordinal and argument.sense in ("monthstart", "monthend") and abs(literal.value) == 1:
        return Moment(day=int(literal.value))
    if argument.sense and not (literal and literal.kind in ("clock", "date", "weekday")):
        return Moment(part=argument.sense)
    if not literal or (literal.kind == "unit" and literal.unit != "quarter"):
        return None
    if literal.error:
        raise SpecError(f"{context.caption[literal.start : literal.end]!r} {literal.error}")
    if literal.fields:
        return Moment.from_json_value(literal.fields, repr(context.caption[literal.start : literal.end]))
    if literal.kind == "weekday":
        return Moment(weekday=WEEKDAYS[int(literal.value)])
    if literal.kind == "clock":
        return Moment(time=literal.value)
    if literal.unit == "quarter" and (not literal.is_index or context.is_intraday is None):
        return Moment(offset=Duration((literal.value - 0.5 * literal.is_index) % 5 / 4, "length"))
    if literal.kind == "multiplier":
        return Moment(part="middle") if literal.value == 0.5 else None
    return _read_number_moment(literal, argument.role) if literal.unit else _read_bare_number(argument, clause, context)


def merge_moments(first: Moment, second: Moment) -> Moment | None:
    """Return the conjunction of two moments, such as "Thursday" and "14:00", or None if they are alternatives."""
    if first.part in REGIONS or second.part in REGIONS:  # "late March"
        region, other = (first, second) if first.part in REGIONS else (second, first)
        day = {"start": 1, "early": 3, "middle": 15, "late": 25, "end": -1}.get(region.part or "")
        if day and other.month and not other.day:
            return replace(other, day=day)
        return other if other.rank < 5 else None
    names = first.values.keys() | second.values.keys()
    if first.values.keys() & second.values.keys() or names & {"step", "offset"}:
        return None
    is_redundant = names >= {"time", "part"} or names >= {"day", "weekday"}  # "Monday 3 March"
    is_alternative = first.rank == second.rank and not is_redundant and "nth" not in names
    return None if is_alternative else Moment(**first.values, **second.values)


def _merge_adjacent(moments: Iterable[Moment]) -> list[Moment]:
    groups: list[Moment] = []
    for moment in moments:
        merged = groups and merge_moments(groups[-1], moment)
        groups[-1:] = [merged] if merged else [*groups[-1:], moment]
    return groups


def group_moments(moments: list[Moment]) -> list[Moment]:
    """Pair "Monday at 9:00 and Friday at 15:00", and multiply out "Mondays and Fridays at 9:00 and 15:00"."""
    groups = _merge_adjacent(moments)
    if len(groups) == len(moments) or len({tuple(group.values) for group in groups}) == 1:
        return groups
    by_rank: dict[int, list[Moment]] = {}
    for moment in moments:
        by_rank.setdefault(-1 if moment.nth else moment.rank, []).append(moment)
    if math.prod(map(len, by_rank.values())) > MAX_VALUES:
        raise SpecError(f"the caption combines more than {MAX_VALUES:,} times")
    return list(dict.fromkeys(x for combination in product(*by_rank.values()) for x in _merge_adjacent(combination)))
