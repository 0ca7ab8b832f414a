"""Convert the moments and durations of a specification to positions: zero-based, fractional point indices."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from t2sfast.data.messages import MessagePart, Option
from t2sfast.specification.moments import DAY, DAY_PARTS, REGIONS, SEASON_MONTHS, Duration, Moment, SpecError
from t2sfast.tokenization.holiday_names import get_holiday_dates
from t2sfast.tokenization.literals import WEEKDAYS

ASSUMED_START = "2024-01-01"  # a Monday, and the first day of a year
MARGIN_DAYS = 370  # calendar spans are also found this far outside the series, since one may overlap its start
MAX_CALENDAR_DAYS = 1_000_000
EPSILON = 1e-6
_MONTHS_BY_UNIT = {"month": 1, "quarter": 3, "year": 12}


class Spans(NamedTuple):
    """The occurrences of a moment. `stops` is exclusive, and equals `starts` for an instant."""

    starts: np.ndarray
    stops: np.ndarray


@lru_cache(maxsize=16)
def _compute_seconds(start: str, freq: str, offset: int, length: int) -> tuple[np.ndarray, bool, float | None]:
    """Return the wall-clock times of `length + 1` points, whether they label period ends, and any fixed step."""
    from pandas.tseries.offsets import Tick

    from t2sfast.data.io.timestamps import build_timestamps, parse_frequency, parse_start  # imports pandas

    frequency = parse_frequency(freq)
    times = build_timestamps(parse_start(start), frequency, offset + length + 1)[offset:].tz_localize(None).to_numpy()
    is_period_end = type(frequency).__name__.endswith("End")
    times = np.maximum.accumulate(times)  # the clock goes back when daylight saving time ends
    fixed_step = frequency.nanos / 1e9 if isinstance(frequency, Tick) else None
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s"), is_period_end, fixed_step


class Timeline:
    """`length` points, of which the first is `offset` steps after `start`. Without `freq` there is no calendar."""

    def __init__(self, length: int, start: str | None = None, freq: str | None = None, offset: int = 0) -> None:
        self.length, self.has_calendar, self.has_start = length, freq is not None, start is not None
        self._arguments = start or ASSUMED_START, freq, offset, length
        self._spans: dict[tuple[Moment, bool], Spans] = {}
        self.cycle_length: float | None = None  # the period of the first season, in steps

    @cached_property
    def seconds(self) -> np.ndarray:
        """(length + 1,) seconds since 1970. The last one is the end of the series."""
        return _compute_seconds(*self._arguments)[0]

    @cached_property
    def step_seconds(self) -> float:
        return _compute_seconds(*self._arguments)[2] or float(np.median(np.diff(self.seconds[:64])))

    @property
    def is_intraday(self) -> bool:
        return self.has_calendar and self.step_seconds < DAY

    def to_steps(self, duration: Duration) -> float:
        if (seconds := duration.seconds) is None:
            return duration.count * {"step": 1, "length": self.length, "cycle": self.cycle_length or 1}[duration.unit]
        if not self.has_calendar:
            raise SpecError(f"{duration} cannot be converted to steps; specify ", Option("freq"))
        if fixed_step := _compute_seconds(*self._arguments)[2]:
            return seconds / fixed_step
        # Business days and months are irregular, so a week or more is measured with the mean step.
        mean_step = (self.seconds[-1] - self.seconds[0]) / self.length
        steps = seconds / (mean_step if seconds >= 7 * DAY else self.step_seconds)
        is_irregular = abs(mean_step / self.step_seconds - 1) > 1e-9
        return float(round(steps) if is_irregular and abs(steps - round(steps)) < 0.04 * steps else steps)

    def to_positions(self, times: np.ndarray) -> np.ndarray:
        seconds, step = self.seconds, self.step_seconds
        inside = np.interp(times, seconds, np.arange(len(seconds)))
        first, last = seconds[0], seconds[-1]
        return inside + (np.minimum(times - first, 0) + np.maximum(times - last, 0)) / step

    def covers(self, times: np.ndarray) -> np.ndarray:
        """Return the mask of the `times` that are not in a gap, such as a weekend between business days."""
        previous = self.seconds[np.maximum(self.seconds.searchsorted(times, "right") - 1, 0)]
        return (times - previous < self.step_seconds * (1 if self.step_seconds <= DAY else 1.2)) | (
            times >= self.seconds[-1]
        )

    def find_spans(self, moment: Moment, is_recurring: bool = False) -> Spans:
        if (key := (moment, is_recurring)) not in self._spans:
            self._spans[key] = self._find_spans(moment, is_recurring)
        return self._spans[key]

    def _find_spans(self, moment: Moment, is_recurring: bool) -> Spans:
        length = self.length
        if moment.step is not None:
            if abs(moment.step) > length:
                raise SpecError(f"{moment} is outside a series of length {length}")
            start = moment.step + length if moment.step < 0 else max(0, moment.step - 1)
            bounds = start, start + 1
        elif moment.offset:
            start = self.to_steps(moment.offset) * ((length - 1) / length if moment.offset.unit == "length" else 1)
            if not 0 <= start <= length + EPSILON:
                raise SpecError(f"{moment.offset} is outside a series of length {length}")
            bounds = start, start
        elif moment.part in REGIONS:
            bounds = REGIONS[moment.part][0] * length, REGIONS[moment.part][1] * length
        elif moment.index and (moment.index.seconds is None or moment.index.unit in ("second", "minute", "hour")):
            size, index = self.to_steps(Duration(1, moment.index.unit)), moment.index.count
            # "Hour 5" is the fifth point of hourly data, and otherwise starts after five hours.
            is_elapsed = moment.index.seconds is not None and abs(size - 1) > EPSILON
            start = length + index * size if index < 0 else max(0, index - (not is_elapsed)) * size
            if not 0 <= start <= length:
                raise SpecError(f"{moment} is outside a series of length {length}")
            bounds = start, start + size * (not is_elapsed)
        else:
            return self._find_calendar_spans(moment, is_recurring)
        return Spans(np.array(bounds[:1], float), np.array(bounds[1:], float))

    @cached_property
    def _days(self) -> np.ndarray:
        first_day, last_day = (int(x // DAY) for x in self.seconds[[0, -1]])
        if last_day - first_day > MAX_CALENDAR_DAYS:
            raise SpecError(f"calendar times need a series of at most {MAX_CALENDAR_DAYS:,} days")
        return np.arange(first_day - MARGIN_DAYS, last_day + MARGIN_DAYS)

    def _find_calendar_spans(self, moment: Moment, is_recurring: bool) -> Spans:
        needs_start = bool(moment.year or moment.holiday or (moment.day and moment.month) or moment.part == "holiday")
        if not self.has_calendar or (needs_start and not self.has_start):
            start_parts: list[MessagePart] = (
                [Option("start"), " and "] if not self.has_start and not moment.index else []
            )
            parts = [*start_parts, Option("freq")] if not self.has_calendar else start_parts[:1]
            raise SpecError(f'"{moment}" cannot be placed without a calendar; specify ', *parts)
        day_mask = self._select_days(moment, is_recurring)
        midnights = self._days[day_mask] * DAY
        if moment.has_time_of_day and self.is_intraday:
            hours = np.array(DAY_PARTS[moment.part or ""] if moment.time is None else [(moment.time, moment.time)])
            starts, stops = ((midnights[:, None] + 3600 * column).ravel() for column in hours.T)
            if moment.part == "offhours":  # Friday evening lasts until Monday morning
                stops += 2 * DAY * ((midnights // DAY + 3) % 7 == 4)
        elif moment.has_time_of_day and day_mask.all():
            raise SpecError(f'"{moment}" is a time of day, which needs a ', Option("freq"), " of less than a day")
        else:
            edges = np.flatnonzero(np.diff(day_mask, prepend=False, append=False))
            starts, stops = (self._days[0] + edges.reshape(-1, 2).T) * DAY
        spans = Spans(self.to_positions(starts), self.to_positions(stops))
        # A span between two points belongs to the point whose period contains it.
        is_between = np.ceil(spans.starts - EPSILON) >= np.ceil(spans.stops - EPSILON)
        if _compute_seconds(*self._arguments)[1]:
            nearest = np.ceil(spans.starts - EPSILON)
        else:
            nearest = np.floor(spans.starts + EPSILON)
        is_kept = ~is_between | self.covers(starts)
        extents = (stops > starts).astype(float)
        starts, stops = (
            np.where(is_between, nearest, spans.starts),
            np.where(is_between, nearest + extents, spans.stops),
        )
        return Spans(starts[is_kept], stops[is_kept])

    def _select_days(self, moment: Moment, is_recurring: bool) -> np.ndarray:
        days = self._days
        dates = days.astype("datetime64[D]")
        month_starts = dates.astype("datetime64[M]")
        month_ids, weekdays = month_starts.astype(int), (days + 3) % 7
        months, years = month_ids % 12 + 1, month_ids // 12 + 1970
        day_numbers = days - month_starts.astype("datetime64[D]").astype(int) + 1
        days_from_end = days - (month_starts + np.timedelta64(1, "M")).astype("datetime64[D]").astype(int)
        conditions: list[Any] = [np.ones(len(days), bool)]
        for value, actual in ((moment.year, years), (moment.month, months), (moment.quarter, (months + 2) // 3)):
            conditions += [actual == value] if value else []
        if moment.day:
            conditions.append((day_numbers if moment.day > 0 else days_from_end) == moment.day)
        if moment.holiday or moment.part == "holiday":
            holidays = [day for year in np.unique(years).tolist() for day in get_holiday_dates(moment.holiday, year)]
            conditions.append(np.isin(dates, np.array(holidays, "datetime64[D]")))
        if moment.weekday:
            conditions.append(weekdays == WEEKDAYS.index(moment.weekday))
        first, last = MARGIN_DAYS, MARGIN_DAYS + int(self.seconds[-2] // DAY - self.seconds[0] // DAY)
        if moment.nth:
            is_monthly = is_recurring or moment.month
            from_start, from_end = (
                (day_numbers - 1, days_from_end) if is_monthly else (days - days[first], days - days[last] - 1)
            )
            conditions.append((from_start // 7 + 1 if moment.nth > 0 else from_end // 7) == moment.nth)
        if moment.index:
            unit, index = moment.index.unit, int(moment.index.count)
            ids, size = (
                (month_ids, _MONTHS_BY_UNIT[unit]) if unit in _MONTHS_BY_UNIT else (days, 7 if unit == "week" else 1)
            )
            conditions.append(
                (ids - ids[last] - 1) // size == index if index < 0 else (ids - ids[first]) // size == max(0, index - 1)
            )
        masks_by_part = {
            "weekday": weekdays < 5,
            "weekend": weekdays >= 5,
            "monthstart": day_numbers <= 2,
            "monthend": days_from_end >= -3,
            "quarterend": (days_from_end >= -5) & (months % 3 == 0),
            "yearend": (day_numbers >= 20) & (months == 12),
        }
        if moment.part in ("office", "offhours") and not moment.weekday:
            conditions.append(weekdays < 5)
        elif moment.part in SEASON_MONTHS:
            conditions.append(np.isin(months, SEASON_MONTHS[moment.part]))
        elif moment.part in masks_by_part:
            conditions.append(masks_by_part[moment.part])
        return np.asarray(np.logical_and.reduce(conditions))
