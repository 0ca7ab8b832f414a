"""The pretraining corpus: windows of synthetic series, and of the public data sets that may be bundled."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from t2sfast.data.public import DAY, read_datasets
from t2sfast.forecasting.features.calendar import get_month_start
from t2sfast.forecasting.features.periods import get_calendar_periods
from t2sfast.forecasting.training.synthetic import generate_series
from t2sfast.forecasting.training.windows import Examples, build_examples, sample_steps
from t2sfast.utils.filesystem import atomic_write

MONTH_DAYS = 30.4375
LONG_SERIES_LENGTH = 8000  # from this length, the last quarter is held out; otherwise every eighth series is
POINTS_PER_GROUP, MAX_PATH_LENGTH = 60_000, 192


class Frequency(NamedTuple):
    step_days: float  # NaN for arbitrary periods
    weight: float
    lengths: tuple[int, int]  # the range of the history's length
    horizons: tuple[int, int]
    real_fraction: float


FREQUENCIES = (
    Frequency(12 * MONTH_DAYS, 8, (10, 60), (4, 12), 0.3),
    Frequency(3 * MONTH_DAYS, 9, (12, 120), (4, 12), 0.45),
    Frequency(MONTH_DAYS, 17, (20, 360), (8, 30), 0.35),
    Frequency(7, 12, (50, 600), (6, 40), 0.4),
    Frequency(1, 10, (25, 500), (7, 60), 0.15),
    Frequency(1, 10, (400, 1600), (14, 90), 0.15),
    Frequency(1 / 24, 13, (72, 1600), (24, 170), 0.45),
    Frequency(1 / 24, 3, (8900, 10_080), (24, 170), 0.4),
    Frequency(1 / 48, 3, (96, 3000), (48, 200), 0.35),
    Frequency(1 / 144, 2.5, (96, 4000), (36, 300), 0.5),
    Frequency(1 / 288, 2, (96, 4000), (24, 300), 0.6),
    Frequency(np.nan, 7, (24, 1200), (8, 128), 0),
    Frequency(np.nan, 1, (100, 2048), (300, 2048), 0),
    Frequency(np.nan, 2.5, (1, 14), (3, 16), 0),
)


class RealSeries(NamedTuple):
    values: np.ndarray
    step_days: float
    start: float  # days since 1970, or NaN if unknown
    domain: str


def pack_real_series(source_directory: Path, output_path: Path) -> None:
    """Write the public data sets to one compressed file, with their gaps and start times."""
    series = list(read_datasets(source_directory))
    if not series:
        raise FileNotFoundError(f"none of the public data sets is in {source_directory}")
    series = [item._replace(values=item.values[: np.flatnonzero(~np.isnan(item.values))[-1] + 1]) for item in series]
    with atomic_write(output_path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(
            file,
            values=np.concatenate([item.values for item in series], dtype=np.float32),
            lengths=[len(item.values) for item in series],
            step_days=[item.interval / DAY for item in series],
            starts=[np.nan if item.start is None else item.start.timestamp() / DAY for item in series],
            domains=[item.domain for item in series],
        )


def load_real_series(path: Path, held_out: bool = False) -> list[RealSeries]:
    """Return the training part of a file from `pack_real_series`, or with `held_out` the validation part."""
    with np.load(path, allow_pickle=False) as arrays:
        values = np.split(arrays["values"].astype(np.float64), arrays["lengths"].cumsum()[:-1])
        series = list(map(RealSeries, values, *(arrays[key].tolist() for key in ("step_days", "starts", "domains"))))
    selected = []
    for index, item in enumerate(series):
        if len(item.values) >= LONG_SERIES_LENGTH:
            selected.append(item if held_out else item._replace(values=item.values[: len(item.values) * 3 // 4]))
        elif (index % 8 == 0) == held_out:
            selected.append(item)
    return selected


def aggregate_series(series: RealSeries, step_days: float) -> RealSeries | None:
    """Average `series` to `step_days`. Return None if that is not nearly a whole multiple of its step."""
    factor = round(step_days / series.step_days)
    is_excluded = series.domain == "tourism" and factor > 1  # the yearly totals belong to a test set
    if not factor or abs(factor * series.step_days / step_days - 1) > 0.01 or is_excluded:
        return None
    skipped = round(-series.start % min(step_days, 1) / series.step_days) if series.start == series.start else 0
    count = (len(series.values) - skipped) // factor
    values = series.values[skipped : skipped + count * factor].reshape(count, factor).mean(1)
    return RealSeries(values, step_days, series.start + skipped * series.step_days, series.domain)


def _draw_log_uniform(rng: np.random.Generator, bounds: tuple[int, int]) -> int:
    return int(bounds[0] * ((bounds[1] + 1) / bounds[0]) ** rng.random())


def _draw_times(rng: np.random.Generator, step_days: float, row_count: int, length: int) -> np.ndarray:
    if step_days > 20:
        months = round(step_days / MONTH_DAYS)
        return get_month_start(months * (rng.integers(-40, 20, (row_count, 1)) + np.arange(length))).astype(float)
    return rng.integers(8000, 20_000, (row_count, 1)) + np.arange(length) * np.nan_to_num(step_days, nan=1) + 1e-7


class Corpus:
    """Draws groups of windows that share a frequency and a length. With no real series, all are synthetic."""

    def __init__(self, real_series: list[RealSeries]) -> None:
        self.series_by_step: dict[float, list[RealSeries]] = {}
        for step_days in {item.step_days for item in FREQUENCIES if item.real_fraction}:
            aggregated = (aggregate_series(series, step_days) for series in real_series)
            self.series_by_step[step_days] = [item for item in aggregated if item and len(item.values) >= 14]

    def _draw_real(
        self, rng: np.random.Generator, times: np.ndarray, step_days: float, origin: int
    ) -> np.ndarray | None:
        """Also overwrite the rows of `times` whose series has timestamps."""
        row_count, length = times.shape
        min_history = max(origin // 2 if origin < LONG_SERIES_LENGTH else origin, 1)
        pool = [item for item in self.series_by_step[step_days] if len(item.values) >= length - origin + min_history]
        if len(pool) < 4:
            return None
        # A domain's probability grows with the square root of its size, so that small domains are not memorized.
        sizes = np.array([len(item.values) for item in pool])
        domain_indices = np.unique([item.domain for item in pool], return_inverse=True)[1]
        weights = sizes / np.sqrt(np.bincount(domain_indices, sizes))[domain_indices]
        values = np.full((2 * row_count, length), np.nan)
        for row, index in enumerate(rng.choice(len(pool), len(values), p=weights / weights.sum())):
            series = pool[index]
            end = int(rng.integers(length - origin + min_history, len(series.values) + 1))
            values[row, -min(end, length) :] = series.values[max(end - length, 0) : end]
            if row < row_count and series.start == series.start and step_days < 20:
                times[row] = series.start + np.arange(end - length, end) * step_days + 1e-7
        # Augmentation: a power transform, and a mixture with a second series.
        first, second = np.split(values, 2)
        is_nonnegative = ~(first < 0).any(1, keepdims=True)
        first = np.where(
            is_nonnegative & (rng.random((row_count, 1)) < 0.4),
            np.abs(first) ** rng.uniform(0.5, 1.5, (row_count, 1)),
            first,
        )
        changes = [np.diff(item[:, :origin]) for item in (first, second)]
        first_size, second_size = (np.nansum(abs(item), 1, keepdims=True) for item in changes)
        mixed = first + second * first_size / (second_size + 1e-9) * rng.uniform(0.1, 1, (row_count, 1))
        is_mixed = (rng.random((row_count, 1)) < 0.4) & (second_size > 0) & ~np.isnan(second[:, origin - 1 : origin])
        return np.where(is_mixed, mixed, first)

    def draw_group(self, rng: np.random.Generator, row_count: int, step_count: int | None) -> Examples:
        """Return up to `row_count` windows with `step_count` random steps, or if that is None, every step."""
        weights = np.array([item.weight for item in FREQUENCIES])
        frequency = FREQUENCIES[rng.choice(len(weights), p=weights / weights.sum())]
        step_days, origin = frequency.step_days, _draw_log_uniform(rng, frequency.lengths)
        horizon = _draw_log_uniform(rng, frequency.horizons)
        horizon = horizon if step_count else min(horizon, MAX_PATH_LENGTH)
        row_count = min(row_count, max(POINTS_PER_GROUP // origin, 12))
        times = _draw_times(rng, step_days, row_count, origin + horizon)
        values = self._draw_real(rng, times, step_days, origin) if rng.random() < frequency.real_fraction else None
        if values is None or np.isnan(values[:, origin - 1]).all():
            values = generate_series(rng, times, step_days, rng.random() < 0.17, origin)
        _mask_history(rng, values[:, : origin - 1])
        steps = (
            sample_steps(rng, np.full((row_count, 1), horizon), step_count)
            if step_count
            else np.tile(np.arange(1, horizon + 1), (row_count, 1))
        )
        has_timestamps = rng.random(row_count) < (0.5 if step_days > 20 else 0.8)
        periods = None
        if step_days < 20 and rng.random() < 0.6:  # skips detection, which is slow for long histories
            has_timestamps[:], periods = True, np.tile(get_calendar_periods(step_days), (row_count, 1))
        return build_examples(values, times, np.where(has_timestamps, step_days, np.nan), origin, steps, periods)


def _mask_history(rng: np.random.Generator, history: np.ndarray) -> None:
    """Shorten some rows, and give others scattered missing values or one long gap, in place."""
    indices, length = np.arange(history.shape[1]), history.shape[1]
    for row, kind in zip(history, rng.random(len(history)), strict=True):
        if kind < 0.12:
            row[: int(length * rng.random())] = np.nan
        elif kind < 0.17:
            row[rng.random(length) < 0.5 * rng.random() ** 2] = np.nan
        elif kind < 0.21:
            row[np.abs(indices - length * rng.random() ** 0.5) < length * 0.15 * rng.random()] = np.nan
