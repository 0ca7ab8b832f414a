"""Infer the regular time grid of a series from its times, and extend it into the future.

A tick is an integer time: a datetime in the unit of its dtype, or a number scaled by a power of 10. Wall time is the
local time with the time zone removed.
"""

import calendar
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timezone, tzinfo
from functools import partial

import numpy as np
import pandas as pd

from t2sfast.data.messages import InputError, Option
from t2sfast.data.time_zones import get_times_of_day, is_phase_fixed_in_wall_time, localize_wall_times, to_wall_times

DAYS_PER_MONTH = 30.436875
_ONE_DAY, _ONE_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
MAX_RESAMPLED_POINTS = 50_000_000
MAX_CACHED_RANGES = 256
UNIT_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True)
class TimeGrid:
    indices: np.ndarray  # the grid index of each input time; consecutive steps differ by 1
    get_times: Callable[[np.ndarray], pd.Index]  # maps any indices to times; built with `partial`, so it pickles
    step_name: str  # such as "15 minutes"
    step_days: float = 0  # the approximate length of a step; 0 for numeric times
    is_regular: bool = True  # if false, the times fit no grid and `step_name` is only the typical interval
    # Recent results of `get_range`. The grids that `dataclasses.replace` derives for a table's other ids share them.
    ranges: dict[tuple[int, int], pd.Index] = field(default_factory=dict, repr=False, compare=False)

    def get_range(self, start: int, stop: int) -> pd.Index:
        """The times of the indices from `start` up to, but excluding, `stop`."""
        if (times := self.ranges.get((start, stop))) is None:
            if len(self.ranges) >= MAX_CACHED_RANGES:
                self.ranges.clear()
            times = self.ranges[start, stop] = self.get_times(np.arange(start, stop))
        return times

    def get_times_after(self, index: int, count: int) -> pd.Index:
        if count * self.step_days > 36_500 and isinstance(times := self.get_times(np.array([index])), pd.DatetimeIndex):
            max_year = 2261 if times.unit == "ns" else 9999
            if times[0].year + count * self.step_days / 365 > max_year:
                raise InputError(
                    f"{count:,} steps of {self.step_name} from {times[0]} exceed the last date that can be represented"
                )
        return self.get_range(index + 1, index + 1 + count)

    def find_off_grid(self, times: pd.Index) -> np.ndarray:
        """A mask of the input `times` that are between steps. Days and longer steps are compared in wall time too."""
        grid_times = self.get_times(self.indices)
        is_off_grid = grid_times != times
        if self.step_days >= 1 and isinstance(times, pd.DatetimeIndex) and isinstance(grid_times, pd.DatetimeIndex):
            is_off_grid &= to_wall_times(grid_times) != to_wall_times(times)
        return is_off_grid


def to_sort_keys(times: pd.Index) -> np.ndarray:
    return times.asi8 if isinstance(times, pd.DatetimeIndex) else times.to_numpy()  # type: ignore[attr-defined]


def _format_duration(count: float, unit: str) -> str:
    return f"{count:g} {unit}{'' if count == 1 else 's'}"


def _round_to_steps(ticks: np.ndarray, step: int) -> np.ndarray:
    return (ticks + step // 2) // step


def _infer_step(intervals: np.ndarray, units: list[int], is_sparse: bool) -> int:
    """A step of which most intervals are small multiples, or else their median, rounded to the coarsest close unit."""
    unique_intervals, counts = np.unique(intervals, return_counts=True)
    median = int(np.sort(intervals)[(len(intervals) - 1) // 2])
    for step in (unique_intervals[counts.argmax()], np.gcd.reduce(unique_intervals)):
        is_plausible = is_sparse and (step == unique_intervals[0] or step in units[:3] or not units)
        if (is_plausible or 4 * step >= median) and (intervals % step == 0).mean() >= 0.8:
            return int(step)
    candidates = (round(median / unit) * unit for unit in (*units, *(10**power for power in range(9, -1, -1))))
    return next(step for step in candidates if abs(step - median) <= median / 20)


def _is_regular(intervals: np.ndarray, step: int) -> bool:
    return bool((np.abs(intervals - np.maximum(_round_to_steps(intervals, step), 1) * step) <= step / 4).mean() >= 0.6)


def _infer_origin(ticks: np.ndarray, step: int) -> int:
    """A grid point with the median phase of the last three ticks, so that one off-grid tick does not shift it."""
    offsets = ticks[-3:] - ticks[-1]
    return int(ticks[-1] + np.sort(offsets - _round_to_steps(offsets, step) * step)[len(offsets) // 2])


def _get_numeric_times(origin: int, step: int, scale: int, indices: np.ndarray) -> pd.Index:
    ticks = origin + indices * step
    return pd.Index(ticks if scale == 1 else ticks / scale)


def _infer_numeric_grid(values: np.ndarray, is_sparse: bool) -> TimeGrid:
    scales = [10**power for power in range(10) if power == 0 or np.abs(values).max() * 10**power < 2**53]
    scale = next(
        (scale for scale in scales if np.abs(values * scale - np.rint(values * scale)).max() < 1e-6), scales[-1]
    )
    ticks = np.rint(values * scale).astype(np.int64)
    intervals = np.diff(np.unique(ticks))
    step = _infer_step(intervals, [], is_sparse) if len(intervals) else scale
    origin = _infer_origin(ticks, step)
    return TimeGrid(
        _round_to_steps(ticks - origin, step),
        partial(_get_numeric_times, origin, step, scale),
        f"{step / scale:g}",
        is_regular=not len(intervals) or _is_regular(intervals, step),
    )


def _get_datetimes(
    get_ticks: Callable, dtype: np.dtype, time_zone: tzinfo | None, is_wall_time: bool, indices: np.ndarray
) -> pd.Index:
    times = pd.DatetimeIndex(get_ticks(indices).view(dtype))
    if time_zone is None:
        return times
    return localize_wall_times(times, time_zone) if is_wall_time else times.tz_localize("UTC").tz_convert(time_zone)


def _get_monthly_dates(
    origin: np.datetime64,
    step_months: int,
    days: tuple[int, ...],
    roll: str,
    indices: np.ndarray,
    time_of_day: np.timedelta64 = 0 * _ONE_DAY,
) -> np.ndarray:
    """`days` are days of the month, with 31 for the last. `roll` is the direction in which weekend dates move."""
    months = origin + indices // len(days) * step_months * _ONE_MONTH
    next_days = months.astype("M8[D]") + np.array(days, "m8[D]")[indices % len(days)]
    dates = np.minimum(next_days, (months + _ONE_MONTH).astype("M8[D]")) - _ONE_DAY
    return (np.busday_offset(dates, 0, roll) if roll else dates) + time_of_day  # type: ignore[call-overload]


def _infer_monthly_grid(
    wall_times: np.ndarray, time_zone: tzinfo | None, is_wall_time: bool, step_days: float, is_exact: bool
) -> TimeGrid | None:
    """`is_exact` means that every interval is a multiple of `step_days`, as in a series with a four-week step."""
    dates, origin = wall_times.astype("M8[D]"), wall_times[-1].astype("M8[M]")
    day_of_month = (dates - dates.astype("M8[M]")).astype(int) + 1
    intervals = np.diff(dates).astype(int)
    step_months = round(np.quantile(intervals, 0.25, method="lower") / DAYS_PER_MONTH)
    month_counts = np.rint(intervals / DAYS_PER_MONTH).astype(int)
    if step_months and (month_counts % step_months > 0).mean() > 0.2:  # so many months are absent that few are adjacent
        step_months = int(np.gcd.reduce(month_counts))
    is_month_end = (dates + _ONE_DAY).astype("M8[M]") > dates.astype("M8[M]")
    unique_days = tuple(np.unique(np.where(is_month_end, 31, day_of_month)).tolist())
    if 13 <= step_days <= 18 and len(unique_days) == 2 and not is_exact:
        step_months, rules = 1, [(unique_days, "")]
    elif step_months and (
        np.median(
            np.abs(intervals - np.rint(intervals / (step_months * DAYS_PER_MONTH)) * step_months * DAYS_PER_MONTH)
        )
        <= 5
    ):
        median_day = int(np.sort(day_of_month)[len(day_of_month) // 2])
        rules = [((31,), ""), ((median_day,), ""), ((31,), "backward"), ((1,), "forward")]
    else:
        return None
    fits, period_days = [], step_months * DAYS_PER_MONTH
    for days, roll in rules:
        get_dates = partial(_get_monthly_dates, origin, step_months, days, roll)
        indices = np.rint((dates - get_dates(np.array(0))).astype(int) * len(days) / period_days).astype(np.int64)
        fits.append((np.abs((get_dates(indices) - dates).astype(int)).mean(), indices, get_dates))
    error, indices, get_dates = min(fits, key=lambda fit: fit[0])
    if is_exact and error:
        return None
    duration = (step_months, "month") if step_months % 12 else (step_months // 12, "year")
    return TimeGrid(
        indices,
        partial(
            _get_datetimes,
            partial(get_dates, time_of_day=wall_times[-1] - dates[-1]),
            wall_times.dtype,
            time_zone,
            is_wall_time,
        ),
        "half a month" if len(days) == 2 else _format_duration(*duration),
        period_days / len(days),
    )


def _find_active_slots(slots: np.ndarray, slots_per_day: int) -> np.ndarray:
    """A (7, slots_per_day) mask of the steps of a week that have data. Markets and shops skip the same ones weekly."""
    slots_per_week = 7 * slots_per_day
    counts = np.bincount(slots % slots_per_week, minlength=slots_per_week).reshape(7, slots_per_day)
    if np.median(counts[counts > 0]) >= 3:
        return 10 * counts >= counts.max()
    is_active, daily_counts = np.ones((7, slots_per_day), bool), counts.sum(0)
    is_active[5:] = counts[5:].any() or slots[0] // slots_per_week == slots[-1] // slots_per_week
    return is_active & ((daily_counts > 0) | (np.median(daily_counts[daily_counts > 0]) < 3))


def _get_ticks(origin: int, step: int, active_slots: np.ndarray, period: int, indices: np.ndarray) -> np.ndarray:
    """The grid has a point at `active_slots` of every `period` steps."""
    return origin + (indices // len(active_slots) * period + active_slots[indices % len(active_slots)]) * step


def _infer_weekly_schedule(wall_ticks: np.ndarray, step: int, day: int) -> tuple[np.ndarray, Callable, str] | None:
    """If the same days or hours are absent from every week: the indices, their map to ticks, and a description.

    `step` and `day` are durations in ticks.
    """
    if day % step or day // step > 1440 or np.diff(wall_ticks).max() < 1.5 * step or np.diff(wall_ticks).min() < 0:
        return None
    origin = _infer_origin(wall_ticks, step) % step + 4 * day  # 4 days after the epoch is a Monday
    slots = _round_to_steps(wall_ticks - origin, step)
    is_active = _find_active_slots(slots, day // step)
    active_slots = np.flatnonzero(is_active)
    indices = slots // is_active.size * len(active_slots) + np.searchsorted(active_slots, slots % is_active.size)
    is_active_day = is_active.any(1).tolist()
    is_business_week = is_active_day == [True] * 5 + [False] * 2
    gap_count, unexplained_count = (np.diff(slots) > 1).sum(), (np.diff(indices) > 1).sum()
    if is_active.all() or (2 * unexplained_count > gap_count and not (is_business_week and step == day)):
        return None  # the gaps have no weekly pattern
    day_names = "Monday to Friday" if is_business_week else ", ".join(np.array(calendar.day_abbr[:])[is_active_day])
    description = ("" if all(is_active_day) else f", {day_names}") + (
        "" if is_active[is_active_day].all() else ", at the observed hours"
    )
    return indices, partial(_get_ticks, origin, step, active_slots, is_active.size), description


def _infer_datetime_grid(times: pd.DatetimeIndex, is_sparse: bool) -> TimeGrid:
    wall_times, second = to_wall_times(times), int(np.timedelta64(1, "s") / np.timedelta64(1, times.unit))
    utc_times = to_sort_keys(times).view(wall_times.dtype)
    # Days that start at a fixed UTC time are regular in UTC, even if they are written in local time.
    follows_utc = not np.ptp(get_times_of_day(utc_times)) and bool(np.ptp(get_times_of_day(wall_times)))
    wall_times = utc_times if follows_utc else wall_times
    wall_ticks, day = wall_times.view(np.int64), UNIT_SECONDS["day"] * second
    units = {name: seconds * second for name, seconds in UNIT_SECONDS.items()}
    intervals, wall_intervals = np.diff(to_sort_keys(times)), np.diff(wall_ticks)
    step = _infer_step(wall_intervals if wall_intervals.min() >= day else intervals, list(units.values()), is_sparse)
    is_exact = not (wall_intervals % step).any()
    if max(step, int(wall_intervals.min())) >= 13 * day and (
        grid := _infer_monthly_grid(wall_times, times.tz, not follows_utc, step / day, is_exact)
    ):
        return grid
    indices, get_ticks, description = _infer_weekly_schedule(wall_ticks, step, day) or (None, None, "")
    # Across a daylight saving change, days and opening hours are regular in wall time, and hours are regular in UTC.
    is_wall_time = not follows_utc and bool(
        description
        or step >= day
        or (wall_intervals == step).sum() > (intervals == step).sum()
        or (times.tz and is_phase_fixed_in_wall_time(utc_times, wall_times))
    )
    if indices is None or get_ticks is None:
        ticks = wall_ticks if is_wall_time else to_sort_keys(times)
        origin = _infer_origin(ticks, step)
        indices, get_ticks = (
            _round_to_steps(ticks - origin, step),
            partial(_get_ticks, origin, step, np.zeros(1, int), 1),
        )
    unit = next((name for name, duration in units.items() if step % duration == 0), "second")
    return TimeGrid(
        indices,
        partial(_get_datetimes, get_ticks, wall_times.dtype, times.tz, is_wall_time),
        _format_duration(step / second / UNIT_SECONDS[unit], unit) + description,
        step / day,
        _is_regular(intervals, step),
    )


def to_step_clock(times: pd.DatetimeIndex, freq: pd.offsets.BaseOffset) -> pd.DatetimeIndex:
    """`times` on a clock without daylight saving: wall time for a calendar `freq`, and otherwise their first offset."""
    if isinstance(freq, pd.offsets.Tick) and (utc_offset := times[0].utcoffset()) is not None:
        return times.tz_convert(timezone(utc_offset))
    return pd.DatetimeIndex(to_wall_times(times))


def from_step_clock(times: pd.DatetimeIndex, time_zone: tzinfo | None) -> pd.DatetimeIndex:
    """The inverse of `to_step_clock`."""
    return localize_wall_times(times, time_zone) if times.tz is None else times.tz_convert(time_zone)


def _get_resampled_times(
    origin: pd.Timestamp, freq: pd.offsets.BaseOffset, time_zone: tzinfo | None, indices: np.ndarray
) -> pd.Index:
    times = pd.date_range(origin, periods=indices.max() + 1, freq=freq, unit=origin.unit)[indices]
    return from_step_clock(times, time_zone)


def _build_resampled_grid(times: pd.DatetimeIndex, freq: pd.offsets.BaseOffset) -> TimeGrid:
    time_zone, times = times.tz, to_step_clock(times, freq)
    step = (times[0] + 2 * freq) - (times[0] + freq)
    if (times[-1] - times[0]) / step > MAX_RESAMPLED_POINTS:
        raise InputError(
            Option("freq", freq.freqstr), f" gives over {MAX_RESAMPLED_POINTS:,} points from {times[0]} to {times[-1]}"
        )
    counts = pd.Series(0, times).resample(freq).size()
    return TimeGrid(
        np.repeat(np.arange(len(counts)), counts),
        partial(_get_resampled_times, counts.index[0], freq, time_zone),
        freq.freqstr,
        step / pd.Timedelta(days=1),
    )


def infer_time_grid(times: pd.Index, freq: pd.offsets.BaseOffset | None = None, is_sparse: bool = False) -> TimeGrid:
    """`times` increase strictly. Without `freq`, at least two datetimes are needed; `freq` bins like `resample`.

    `is_sparse` means that most steps may be absent.
    """
    if not isinstance(times, pd.DatetimeIndex):
        return _infer_numeric_grid(times.to_numpy(), is_sparse)
    return _infer_datetime_grid(times, is_sparse) if freq is None else _build_resampled_grid(times, freq)
