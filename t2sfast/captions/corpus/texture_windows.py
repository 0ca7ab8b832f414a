"""Extract blocks of each `TextureKind` from the public data sets, split into training and held-out windows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from t2sfast.captions.corpus.texture_simulators import scale_profiles, standardize_blocks
from t2sfast.data.public import DAY, HOUR, PublicSeries
from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH, RESIDUAL_COUNT, TextureKind

KINDS_BY_DOMAIN = {
    "traffic": (TextureKind.ROAD, TextureKind.ROAD_WEEK),
    "occupancy": (TextureKind.ROAD,),
    "speed": (TextureKind.ROAD,),
    "tweets": (TextureKind.WEB, TextureKind.WEB_WEEK),
    "requests": (TextureKind.WEB,),
    "cpu": (TextureKind.SERVER,),
    "network": (TextureKind.SERVER,),
    "load": (TextureKind.LOAD, TextureKind.LOAD_WEEK),
    "wind": (TextureKind.WIND,),
    "temperature": (TextureKind.TEMPERATURE, TextureKind.TEMPERATURE_WEEK),
    "solar": (TextureKind.CLOUD, TextureKind.SOLAR_WEEK),
    "bikes": (TextureKind.SALES,),
    "taxi": (TextureKind.SALES,),
}
LOAD_SERIES_COUNT = 96  # M4 names no sources, but its first hourly series have the shape of regional electricity load
MAX_WINDOWS_PER_SERIES = 400
MIN_SPLIT_LENGTH = 1200  # a shorter series is not split in time: every fourth one is held out whole
TWEET_UTC_OFFSET = pd.Timedelta(hours=-5)  # the tweets are about US companies, and their timestamps are in UTC


class TextureWindows(NamedTuple):
    """Each field maps the kinds that have data to (n, BLOCK_LENGTH) blocks. No point is in both fields."""

    training: dict[TextureKind, np.ndarray]
    held_out: dict[TextureKind, np.ndarray]


def extract_texture_windows(public_series: Iterable[PublicSeries]) -> TextureWindows:
    """Return the windows of `public_series`, the output of `read_datasets`."""
    splits: tuple[dict[TextureKind, list[np.ndarray]], ...] = defaultdict(list), defaultdict(list)
    for index, (domain, series) in enumerate(_index_by_local_time(public_series)):
        for kind in (TextureKind.GENERIC, *KINDS_BY_DOMAIN.get(domain, ())):
            values = _transform_series(series, kind)
            split_index = len(values) - max(len(values) // 4, 3 * BLOCK_LENGTH // 2)
            if len(values) < MIN_SPLIT_LENGTH:
                split_index = len(values) if index % 4 else 0
            for split, part in zip(splits, (values.iloc[:split_index], values.iloc[split_index:]), strict=True):
                if len(part) >= BLOCK_LENGTH and len(windows := _extract_windows(part, kind)):
                    split[kind].append(windows[:: -(-len(windows) // MAX_WINDOWS_PER_SERIES)])
    return TextureWindows(*({kind: np.concatenate(parts) for kind, parts in split.items()} for split in splits))


def _index_by_local_time(public_series: Iterable[PublicSeries]) -> Iterator[tuple[str, pd.Series]]:
    demand_count = 0
    for values, domain, interval, start in public_series:
        if np.isfinite(values).sum() < BLOCK_LENGTH:
            continue
        if domain == "demand":
            if (demand_count := demand_count + 1) > LOAD_SERIES_COUNT:
                continue
            domain, start = "load", _estimate_load_start(values)
        start = (start or pd.Timestamp(0)) + TWEET_UTC_OFFSET * int(domain == "tweets")
        series = pd.Series(values, pd.date_range(start, periods=len(values), freq=f"{interval}s", unit="s"))
        yield domain, series.interpolate(limit=2, limit_area="inside").loc[: series.last_valid_index()]


def _estimate_load_start(values: np.ndarray) -> pd.Timestamp:
    """M4 has no timestamps here. Assume that load is lowest at 04:00, and that the lowest two days are a weekend."""
    week = values[: np.isfinite(values).sum() // 168 * 168].reshape(-1, 168).mean(0)
    midnight = (int(week.reshape(7, 24).mean(0).argmin()) - 4) % 24
    days = np.roll(week, -midnight).reshape(7, 24).mean(1)
    saturday = int((days + np.roll(days, -1)).argmin())
    return pd.Timestamp("2000-01-01") - pd.Timedelta(hours=midnight + 24 * saturday)  # that date is a Saturday


def _transform_series(series: pd.Series, kind: TextureKind) -> pd.Series:
    """Return the hourly values of `series` for a profile, and otherwise its residual."""
    if kind >= RESIDUAL_COUNT:
        hourly = series.resample("h", offset="30min").median()
        hourly.index = pd.DatetimeIndex(hourly.index).ceil("h")
        if kind == TextureKind.TEMPERATURE_WEEK:  # weather fronts would otherwise hide the daily cycle
            return hourly - 0.7 * hourly.rolling(48, 12, center=True).mean()
        return hourly
    times = pd.DatetimeIndex(series.index)
    time_of_day = times.hour * HOUR + times.minute * 60

    if kind == TextureKind.CLOUD:
        clear_sky = series.groupby(time_of_day).rolling(21, 1, center=True).max().droplevel(0).sort_index()
        return (series / clear_sky)[clear_sky > 0.2 * clear_sky.max()].iloc[::2]
    if (times[1] - times[0]).total_seconds() >= DAY:
        return series - series.rolling(12, 1, center=True).median()
    groups = series.groupby(time_of_day + DAY * (times.day_of_week >= 5))
    residual = series - groups.rolling(14, 1, center=True).median().droplevel(0).sort_index()
    residual -= residual.rolling(168, 1, center=True).median()
    hourly_scale = residual.abs().groupby(times.hour).transform("mean")
    return residual / hourly_scale.where(hourly_scale > 0)


def _extract_windows(series: pd.Series, kind: TextureKind) -> np.ndarray:
    windows = sliding_window_view(series.to_numpy(), BLOCK_LENGTH)
    if kind < RESIDUAL_COUNT:
        windows = windows[:: 61 if kind == TextureKind.GENERIC else 7]
        return _select_residuals(standardize_blocks(windows[np.isfinite(windows).all(1)]), kind)
    starts = pd.DatetimeIndex(series.index[: len(windows)])
    has_weekly_cycle = kind not in (TextureKind.SOLAR_WEEK, TextureKind.TEMPERATURE_WEEK)
    windows = windows[(starts.hour == 0) & ((starts.day_of_week == 0) | (not has_weekly_cycle))]
    profiles = scale_profiles(windows[np.isfinite(windows).all(1)])
    mean_day = profiles.reshape(len(profiles), BLOCK_LENGTH // 24, 24).mean(1)
    # Windows with an incident or without a clear daily cycle are dropped, since a caption states such facts.
    is_typical = (np.abs(profiles - 0.7).max(1) < 1.5) & (np.ptp(mean_day, axis=1) > 0.6)
    if kind == TextureKind.LOAD_WEEK:  # some series switch between two constant levels
        is_typical &= (np.abs(np.diff(profiles)) < 0.003).mean(1) < 0.2
    if kind == TextureKind.TEMPERATURE_WEEK:  # part of one data set is not in local time
        is_typical &= np.abs(mean_day.argmax(1) - 15) <= 2
    return profiles[is_typical]


def _select_residuals(windows: np.ndarray, kind: TextureKind) -> np.ndarray:
    """Drop the `windows` that have an extreme outlier, a constant run or a remaining period."""
    correlations = np.fft.irfft(np.abs(np.fft.rfft(windows)) ** 2)[:, :60] / BLOCK_LENGTH
    correlation, rebounds = correlations[:, 1], correlations - np.minimum.accumulate(correlations, 1)
    peak_limit = 4.5 if kind == TextureKind.GENERIC else 6.5
    mask = (np.abs(windows).max(1) < peak_limit) & (correlation > -0.2) & ((np.diff(windows) == 0).mean(1) < 0.1)
    if kind in (TextureKind.GENERIC, TextureKind.SERVER):  # periodic jobs and seasons
        mask &= rebounds.max(1) < 0.35
    if kind == TextureKind.GENERIC:
        mask &= (correlation > 0.05) & (correlation < 0.75)
    return windows[mask]
