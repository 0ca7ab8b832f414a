"""The time grid of a table, and the calendar features of its times. `days` count from 1970 on the local clock."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from t2sfast.data.frequency import TimeGrid, infer_time_grid, to_sort_keys
from t2sfast.data.io.timestamps import build_timestamps, infer_frequency, parse_frequency, parse_start
from t2sfast.data.messages import InputError, Option

DAYS_PER_YEAR = 365.2425
MAX_DAILY_HARMONICS = 24


@dataclass(frozen=True)
class Cycles:
    """The cycles that a table both resolves and covers."""

    daily_harmonic_count: int = 0
    has_weekdays: bool = False
    yearly_harmonic_count: int = 0

    @classmethod
    def from_times(cls, days: np.ndarray, step_days: float) -> "Cycles":
        """`days` are the times of the table's rows, and `step_days` is the length of a step."""
        dates = np.unique(np.floor(days))
        year_count = (np.ptp(days) + step_days + 1) / DAYS_PER_YEAR
        has_hours = step_days <= 0.5 and len(dates) >= 3 and len(np.unique(np.floor(24 * days))) >= 2 * len(dates)
        yearly_count = 0 if year_count < 0.98 else 2 if year_count < 3 else 6
        return cls(
            min(round(0.5 / step_days), MAX_DAILY_HARMONICS) * bool(has_hours),
            step_days < 6 and len(dates) >= 14,
            min(yearly_count, int(0.51 * DAYS_PER_YEAR / step_days)),
        )

    def build_features(self, days: np.ndarray) -> np.ndarray:
        """Return the denoiser's (..., CALENDAR_FEATURE_COUNT) inputs. Those of an absent cycle are 0."""
        weekdays = (days[..., None] + 3) % 7
        features = [
            _build_harmonics(days, 2) * bool(self.daily_harmonic_count),
            _build_harmonics(days / 7, 1) * self.has_weekdays,
            (weekdays >= 5) * self.has_weekdays,
            _build_harmonics(days / DAYS_PER_YEAR, 2) * bool(self.yearly_harmonic_count),
        ]
        return np.concatenate(features, -1, dtype=np.float32)

    def build_regressors(self, days: np.ndarray) -> np.ndarray:
        """Return the (..., regressors) of the mean profile: a daily one for weekdays and for weekends, and so on."""
        daily = _build_harmonics(days, self.daily_harmonic_count)
        regressors = [np.ones((*days.shape, 1)), daily]
        if self.has_weekdays:
            weekdays = np.floor(days[..., None] + 3) % 7
            regressors += [daily * (weekdays >= 5), weekdays == np.arange(7)]
        return np.concatenate([*regressors, _build_harmonics(days / DAYS_PER_YEAR, self.yearly_harmonic_count)], -1)


def _build_harmonics(cycle_counts: np.ndarray, harmonic_count: int) -> np.ndarray:
    angles = (2 * np.pi * (cycle_counts[..., None] % 1) * np.arange(1, harmonic_count + 1)).astype(np.float32)
    return np.concatenate([np.sin(angles), np.cos(angles)], -1)


def to_days(times: pd.Index) -> np.ndarray:
    """Convert `times` to days. An index of steps has no calendar, and gives zeros."""
    if not isinstance(times, pd.DatetimeIndex):
        return np.zeros(len(times))
    return (times.tz_localize(None).to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")


@dataclass(frozen=True)
class TableCalendar:
    grid_times: pd.DatetimeIndex  # consecutive steps, from which the grid is inferred
    start_times: pd.DatetimeIndex  # the first times of a sample of the training windows

    @cached_property
    def grid(self) -> TimeGrid:
        return infer_time_grid(self.grid_times)

    def find_indices(self, times: pd.DatetimeIndex) -> np.ndarray:
        """Return the index in `grid` of the first step at or after each of `times`, by bisection."""
        ticks, grid_ticks = to_sort_keys(times.as_unit(self.grid_times.unit)), to_sort_keys(self.grid_times)
        distance = np.abs(ticks - grid_ticks[-1]) / np.diff(grid_ticks).mean()
        high = (2 * distance).astype(np.int64) + len(grid_ticks)
        low = -high
        while (low < high).any():
            middle = (low + high) // 2
            is_before = to_sort_keys(self.grid.get_times(middle)) < ticks
            low, high = np.where(is_before, middle + 1, low), np.where(is_before, high, middle)
        return high

    def infer_frequency(self) -> str | None:
        """Return the grid's pandas frequency, or None if it has none, as for opening hours."""
        return infer_frequency(self.grid_times)

    def check_frequency(self, freq: str) -> None:
        """Raise an error unless the pandas frequency `freq` has the table's step."""
        times = pd.date_range("2001-01-01", periods=8, freq=parse_frequency(freq), unit="us")
        if not np.isclose(np.median(np.diff(to_days(times))), self.grid.step_days, rtol=0.04, atol=0):
            raise InputError(Option("freq", freq), f" differs from the fitted table's step of {self.grid.step_name}")

    def build_times(self, length: int, start: str | None, freq: str | None) -> pd.Index:
        """Return `length` times from `start`, in the table's time zone: at `freq`, or else on the table's grid.

        `start` defaults to the earliest start time.
        """
        time, zone = self.start_times.min() if start is None else parse_start(start), self.grid_times.tz
        if zone is not None and time.tz is not None:
            time = time.tz_convert(zone)
        time = time.tz_localize(None).tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        if freq is not None:
            return build_timestamps(time, parse_frequency(freq), length)
        return self.grid.get_times_after(int(self.find_indices(pd.DatetimeIndex([time]))[0]) - 1, length)

    def draw_times(self, length: int, uniforms: np.ndarray) -> pd.Index:
        """Return `length` times for each of `uniforms`, concatenated. Each uniform number selects a start time."""
        starts = self.find_indices(self.start_times[(uniforms.astype(float) * len(self.start_times)).astype(int)])
        self.grid.get_times_after(int(starts.max()) - 1, length)  # raises an error if the dates overflow
        return self.grid.get_times((starts[:, None] + np.arange(length)).ravel())
