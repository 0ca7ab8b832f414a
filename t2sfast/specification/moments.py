"""The time values of a specification, and their JSON forms."""

import math
import re
from dataclasses import dataclass, fields
from typing import Any

from t2sfast.data.messages import InputError
from t2sfast.tokenization.clause_labels import SENSES
from t2sfast.tokenization.holiday_names import HOLIDAYS
from t2sfast.tokenization.literals import WEEKDAYS

DAY = 86400.0
SECONDS_BY_UNIT = {
    **{"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": DAY, "week": 7 * DAY},
    **{"month": 30.436875 * DAY, "quarter": 91.310625 * DAY, "year": 365.2425 * DAY},
}
UNITS = ("step", "cycle", "length", *SECONDS_BY_UNIT)
# (start, stop) of the vague times: as fractions of the length, in hours, and in months.
REGIONS = {
    **{"start": (0.0, 0.1), "early": (0.08, 0.27), "middle": (0.45, 0.55), "late": (0.73, 0.92), "end": (0.9, 1.0)},
    **{"half1": (0.0, 0.5), "half2": (0.5, 1.0)},
}
DAY_PARTS = {
    **{
        "night": [(22, 30)],
        "daytime": [(7, 19)],
        "morning": [(6, 11)],
        "midday": [(11, 14)],
        "afternoon": [(13, 17.5)],
    },
    **{"evening": [(17, 22)], "rush": [(7, 9.5), (16.5, 19)], "office": [(9, 17)], "offhours": [(17, 33)]},
}
SEASON_MONTHS = {"spring": (3, 4, 5), "summer": (6, 7, 8), "autumn": (9, 10, 11), "winter": (12, 1, 2)}
_INTEGER_RANGES = {"year": (1, 9999), "quarter": (1, 4), "month": (1, 12), "day": (-31, 31), "nth": (-53, 53)}


class SpecError(InputError):
    """A specification is invalid, or impossible at the requested length or calendar."""


def validate_number(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= 1e30:
        raise SpecError(f"{name} must be a number of magnitude at most 1e30, got {value!r:.40}")
    return value if abs(value) > 1e-100 else 0


def simplify_number(value: float) -> float:
    """Return `value` without binary rounding residue, and as an int if it is whole."""
    value = float(f"{value:.15g}")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


@dataclass(frozen=True)
class Duration:
    count: float
    unit: str = "step"  # "cycle" is the first season's period (or else a step), and "length" is the whole series

    @property
    def seconds(self) -> float | None:
        return self.count * SECONDS_BY_UNIT[self.unit] if self.unit in SECONDS_BY_UNIT else None

    def __str__(self) -> str:
        return f"{simplify_number(self.count)} {self.unit}{'s' * (self.count != 1)}"

    def to_json_value(self) -> float | str:
        return simplify_number(self.count) if self.unit == "step" else str(self)

    @classmethod
    def from_json_value(cls, value: object, name: str) -> "Duration":
        if not isinstance(value, str):
            return cls(validate_number(value, name))
        if not (match := re.fullmatch(rf"(-?\d+(?:\.\d+)?(?:e[-+]?\d\d?)?) ?({'|'.join(UNITS)})s?", value)):
            raise SpecError(f'{name} must be a number of steps or a duration such as "2 hours", got {value!r:.40}')
        return cls(float(match[1]), match[2])


@dataclass(frozen=True)
class Moment:
    """A time or a recurring set of times. It has one of the first three fields, or any calendar fields."""

    step: float | None = None  # from 1; negative counts from the end
    offset: Duration | None = None  # the time elapsed since the first point
    index: Duration | None = None  # "3 days" is the whole third day; negative counts from the end
    year: int | None = None
    quarter: int | None = None
    month: int | None = None
    day: int | None = None  # of the month; negative counts from its end
    holiday: str | None = None
    weekday: str | None = None
    nth: int | None = None  # the occurrence of `weekday` in its month if that recurs or is given, else in the series
    time: float | None = None  # hours since midnight
    part: str | None = None  # a vague time, one of SENSES

    @property
    def values(self) -> dict[str, Any]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    @property
    def is_start(self) -> bool:
        return self.part == "start" or self.step in (0, 1)

    @property
    def has_time_of_day(self) -> bool:
        return self.time is not None or self.part in DAY_PARTS

    @property
    def needs_calendar(self) -> bool:
        return self.step is None and not self.offset and not self.index and self.part not in REGIONS

    @property
    def rank(self) -> int:
        """The granularity: 0 for steps and times of day, then days, weeks, months, years, and 5 for a region."""
        if self.step is not None or self.offset or self.has_time_of_day:
            return 0
        if self.day or self.holiday or self.weekday or self.part in ("weekday", "weekend", "holiday"):
            return 1
        if self.index:
            return {"day": 1, "week": 2, "month": 3, "quarter": 3, "year": 4, "length": 5}.get(self.index.unit, 0)
        if self.part:
            return 5 if self.part in REGIONS else 3 if self.part in SEASON_MONTHS else 1
        return 3 if self.month or self.quarter else 4

    def __str__(self) -> str:
        if not isinstance(value := self.to_json_value(), dict):
            return f"step {value}"
        if self.index:
            value["index"] = f"{self.index.unit} {simplify_number(self.index.count)}"
        unlabelled_names = ("index", "holiday", "weekday", "time", "part")
        return " ".join(str(x) if name in unlabelled_names else f"{name} {x}" for name, x in value.items())

    def to_json_value(self) -> float | dict[str, Any]:
        values = {name: str(x) if isinstance(x, Duration) else x for name, x in self.values.items()}
        if self.time is not None:
            minutes, seconds = divmod(round(self.time * 3600), 60)
            values["time"] = f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")
        return values if self.step is None else simplify_number(self.step)

    @classmethod
    def from_json_value(cls, value: object, name: str) -> "Moment":
        if not isinstance(value, dict):
            return cls(validate_number(value, name))
        if not value:
            raise SpecError(f"{name} is empty")
        if len(value) > 1 and value.keys() & {"step", "offset"}:
            raise SpecError(f'{name} cannot have "step" or "offset" beside another field')
        return cls(**{key: _read_moment_field(key, x, f"{name}.{key}") for key, x in value.items()})


def _read_moment_field(key: str, value: Any, name: str) -> Any:
    choices = {"holiday": list(HOLIDAYS), "weekday": WEEKDAYS, "part": SENSES[1:]}
    if key in ("offset", "index"):
        return Duration.from_json_value(value, name)
    if key == "step":
        return validate_number(value, name)
    if key == "time":
        if not (match := re.fullmatch(r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d))?", str(value))):
            raise SpecError(f'{name} must be a clock time such as "14:30", got {value!r:.40}')
        return math.fsum(int(digits or 0) / 60**power for power, digits in enumerate(match.groups()))
    if key in choices:
        if value not in choices[key]:
            raise SpecError(f"{name} must be one of {', '.join(choices[key])}; got {value!r:.40}")
        return value
    if key not in _INTEGER_RANGES:
        raise SpecError(f"{name} is unknown: choose from {', '.join(field.name for field in fields(Moment))}")
    low, high = _INTEGER_RANGES[key]
    if validate_number(value, name) % 1 or not value or not low <= value <= high:
        raise SpecError(f"{name} must be a nonzero integer from {low} to {high}, got {value!r}")
    return int(value)
