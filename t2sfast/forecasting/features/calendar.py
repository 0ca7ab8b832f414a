"""Calendar arithmetic on times given as float days since 1970-01-01 on the local clock."""

from functools import cache

import numpy as np

LAG_COUNT = 3  # of earlier years, and of earlier months
EASTER_DAYS = (-3, 1)  # from Maundy Thursday to Easter Monday
FIRST_YEAR, LAST_YEAR = 1600, 2400


@cache
def _get_easter_table() -> np.ndarray:
    """The date of Western Easter in each year from `FIRST_YEAR`, by Lichtenberg's form of Gauss's algorithm."""
    years = np.arange(FIRST_YEAR, LAST_YEAR)
    century, golden = years // 100, years % 19
    lunar_shift = 15 + (3 * century + 3) // 4 - (8 * century + 13) // 25
    moon_age = (19 * golden + lunar_shift) % 30
    march_first = ((years - 1970) * 12 + 2).astype("M8[M]").astype("M8[D]").astype(int)
    full_moon = march_first + 20 + moon_age - (moon_age + golden // 11) // 29
    return full_moon + 7 - (full_moon + 4) % 7


def get_easter(months: np.ndarray) -> np.ndarray:
    """Return the day of Easter in the year of each of `months`, which count from January 1970."""
    return _get_easter_table().take(months // 12 + 1970 - FIRST_YEAR, mode="clip")


def get_month_start(months: np.ndarray) -> np.ndarray:
    return months.astype("M8[M]").astype("M8[D]").astype(int)


def split_dates(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the month since January 1970, and the days since the start of that month."""
    months = np.floor(times).astype(int).astype("M8[D]").astype("M8[M]").astype(int)
    return months, times - get_month_start(months)


def is_near_easter(times: np.ndarray, months: np.ndarray) -> np.ndarray:
    offsets = np.floor(times) - get_easter(months)
    return (offsets >= EASTER_DAYS[0]) & (offsets <= EASTER_DAYS[1])


def compute_aligned_times(times: np.ndarray) -> np.ndarray:
    """Return (..., 3, LAG_COUNT): the same date in earlier years, their nearest same weekday, and earlier months.

    Days around Easter align with earlier Easters, and no other day does.
    """
    months, days = (item[..., None] for item in split_dates(times))
    times, lags = times[..., None], np.arange(1, LAG_COUNT + 1)
    earlier_months = months - 12 * lags
    same_date = get_month_start(earlier_months) + days
    same_weekday = times - 7 * np.rint((times - same_date) / 7)
    easter_aligned = times - get_easter(months) + get_easter(earlier_months)
    is_easter = is_near_easter(times, months)
    yearly = [
        np.where(is_easter, easter_aligned, np.where(is_near_easter(aligned, earlier_months), aligned + 7, aligned))
        for aligned in (same_date, same_weekday)
    ]
    # The second half of a month is aligned by its end.
    end_aligned = times - get_month_start(months + 1) + get_month_start(months + 1 - lags)
    return np.stack([*yearly, np.where(days < 26, get_month_start(months - lags) + days, end_aligned)], -2)


def encode_calendar(times: np.ndarray, step_days: np.ndarray) -> np.ndarray:
    """Return (rows, steps, 12) for `times` (rows, steps). A cycle that `step_days` (rows, 1) cannot resolve is 0."""
    months, days = split_dates(times)
    month, day, weekday = months % 12 + 1, np.floor(days) + 1, (np.floor(times) + 3) % 7
    has_hours, has_days, has_months = step_days < 0.75, step_days < 6, step_days < 200
    features = []
    for phase, is_resolved in (times % 1, has_hours), (weekday / 7, has_days), ((month + days / 31) / 12, has_months):
        features += [np.sin(2 * np.pi * phase) * is_resolved, np.cos(2 * np.pi * phase) * is_resolved]
    flags = [
        weekday >= 5,
        ((month == 12) & (day == 25)) | ((month == 1) & (day == 1)),
        (month == 12) & (day >= 24),
        is_near_easter(times, months),
    ]
    month_length = get_month_start(months + 1) - get_month_start(months)
    features += [flag & has_days for flag in flags]
    features += [(month_length - 30.4) * (np.abs(step_days - 30.4) < 2), has_months & (times == times)]
    return np.stack(features, -1)
