"""Convert between instants and wall times, which are local times with the time zone removed."""

import zoneinfo
from datetime import tzinfo

import numpy as np
import pandas as pd

_ONE_HOUR, _ONE_DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")
# Tried first: a zone with few users can match the same offsets and have other rules in later years.
COMMON_TIME_ZONES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Athens",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Halifax",
    "America/Santiago",
    "Australia/Sydney",
    "Pacific/Auckland",
)


def localize_wall_times(wall_times: pd.DatetimeIndex, time_zone: tzinfo | None) -> pd.DatetimeIndex:
    """An ambiguous wall time becomes its first occurrence, and a nonexistent one becomes the next valid time."""
    return wall_times.tz_localize(time_zone, ambiguous=np.ones(len(wall_times), bool), nonexistent="shift_forward")


def get_times_of_day(times: np.ndarray) -> np.ndarray:
    """The time since midnight of each datetime64 in `times`."""
    return times - times.astype("M8[D]")


def to_wall_times(times: pd.DatetimeIndex) -> np.ndarray:
    """For steps of a day or more, a time that was shifted out of a nonexistent hour gets the usual time of day."""
    if times.tz is None:
        return times.values.copy()
    wall_times = times.tz_localize(None).to_numpy(copy=True)
    if (np.diff(wall_times) < 22 * _ONE_HOUR).any():
        return wall_times
    times_of_day, counts = np.unique(get_times_of_day(wall_times), return_counts=True)
    shifts = (get_times_of_day(wall_times) - times_of_day[counts.argmax()] + 12 * _ONE_HOUR) % _ONE_DAY - 12 * _ONE_HOUR
    scheduled = pd.DatetimeIndex(wall_times - shifts)
    is_nonexistent = scheduled.tz_localize(times.tz, ambiguous=np.ones(len(times), bool), nonexistent="NaT").isna()
    return np.where(is_nonexistent & (np.abs(shifts) <= _ONE_HOUR), scheduled.to_numpy(), wall_times)


def _find_time_zone(instants: pd.DatetimeIndex, wall_times: pd.DatetimeIndex) -> str | None:
    """The name of a time zone in which `instants` have the local times `wall_times`."""
    first_instant, first_offset = instants[0].to_pydatetime(warn=False), wall_times[0] - instants[0].tz_localize(None)
    for name in (*COMMON_TIME_ZONES, *sorted(zoneinfo.available_timezones())):
        if first_instant.astimezone(zoneinfo.ZoneInfo(name)).utcoffset() == first_offset and (
            (instants.tz_convert(name).tz_localize(None) == wall_times).all()
        ):
            return name
    return None


def _count_times_of_week(times: np.ndarray) -> int:
    return len(np.unique(times - times.astype("M8[W]")))


def is_phase_fixed_in_wall_time(utc_times: np.ndarray, wall_times: np.ndarray) -> bool:
    """Whether sorted times keep their phase on the local clock and not in UTC, as 00:00, 06:00, 12:00 and 18:00 do."""
    step = np.sort(np.diff(utc_times))[(len(utc_times) - 1) // 2]
    utc_fraction, wall_fraction = (
        np.unique((times - times[0]) % step, return_counts=True)[1].max() / len(times)
        for times in (utc_times, wall_times)
    )
    return bool(wall_fraction > max(utc_fraction, 0.9))


def resolve_mixed_offsets(instants: pd.DatetimeIndex, wall_times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Choose one clock for times that were written with several UTC offsets. `instants` are in UTC.

    Steps under a day stay in UTC, unless they follow the local clock, as opening hours do. Other times get a time zone
    that has their offsets. If there is none, as when ids are in different zones, the offsets are dropped.
    """
    unique_instants, unique_wall_times = np.unique(instants.tz_localize(None)), np.unique(wall_times)
    is_subdaily = len(unique_wall_times) < 2 or np.median(np.diff(unique_wall_times)) < 23 * _ONE_HOUR
    if is_subdaily and (
        len(np.unique(np.diff(unique_instants))) <= 1
        or not (
            _count_times_of_week(unique_wall_times) < _count_times_of_week(unique_instants)
            or is_phase_fixed_in_wall_time(unique_instants, unique_wall_times)
        )
    ):
        return instants
    if time_zone := _find_time_zone(instants, wall_times):
        return instants.tz_convert(time_zone)
    return instants if is_subdaily else wall_times
