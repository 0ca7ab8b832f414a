"""Build the pretrained network's inputs from histories. Each forecast step's inputs are independent of the others'.

Baseline forecasts are computed in two spaces: the values, and their inverse hyperbolic sine, in which seasons and
growth are multiplicative. The network receives them relative to a reference forecast, in units of its error.
"""

from typing import NamedTuple

import numpy as np

from t2sfast.forecasting.features.baselines import (
    compute_calendar_effects,
    compute_trends,
    fit_direct_regression,
    fit_line,
)
from t2sfast.forecasting.features.calendar import encode_calendar
from t2sfast.forecasting.features.decomposition import clip_spikes, decompose_history, gather_seasonal_lags
from t2sfast.forecasting.features.periods import find_periods
from t2sfast.forecasting.features.rows import (
    compute_nan_mean,
    compute_nan_quantiles,
    compute_prefix_sums,
    compute_weighted_mean,
    gather_rows,
)
from t2sfast.forecasting.preprocessing import take_last_points
from t2sfast.models.forecast.config import BLOCK_COUNT, QUANTILE_LEVELS, RECENT_LENGTH

MAX_INPUT = 300  # in units of the reference forecast's error
MIN_RELATIVE_ERROR = 1e-4
ZERO_FRACTION_INDEX = 2  # in `statistics`: the fraction of zeros in the last 256 points
GAUSSIAN_SIZE_RATIOS = np.array([0.85, 1.61, 2.92])  # what `_describe_tails` finds for Gaussian differences


class Histories(NamedTuple):
    values: np.ndarray  # (rows, time) float64, with NaN for missing values and left padding. The last point is known
    times: np.ndarray  # (rows, time): ascending days since 1970 on the local clock; unused where `step_days` is NaN
    step_days: np.ndarray  # (rows,): the mean time step, or NaN without timestamps
    steps: np.ndarray  # (rows, steps) int64: the points to forecast, where 1 is the point after the last
    future_times: np.ndarray  # (rows, steps)


class NetworkInputs(NamedTuple):
    """The float32 arguments of `QuantileNetwork.forward`."""

    recent: np.ndarray  # (rows, 3, RECENT_LENGTH): the values, the seasonally adjusted values, and a mask
    blocks: np.ndarray  # (rows, 2, 3 * BLOCK_COUNT): means, deviations and a mask of cycles, and of the whole context
    statistics: np.ndarray  # (rows, STATISTIC_COUNT)
    step_features: np.ndarray  # (rows, steps, STEP_FEATURE_COUNT), in the order that the config describes


class Features(NamedTuple):
    """A network output `q` corresponds to the value `reference + unit * q`."""

    inputs: NetworkInputs
    reference: np.ndarray  # (rows, steps) float64
    unit: np.ndarray  # (rows, steps) float64


class _Spaces:
    """Standardizes values to `x`, and maps `x` to and from the second space. Attributes are float64 (rows, 1)."""

    def __init__(self, values: np.ndarray, is_observed: np.ndarray, weights: np.ndarray) -> None:
        last_values = values[:, -1:]
        offsets = np.where(is_observed, values - last_values, 0)
        mean_offset = compute_weighted_mean(offsets, weights)
        self.center = last_values + mean_offset
        deviation = compute_weighted_mean(np.abs(offsets - mean_offset), weights)
        self.is_constant = deviation <= 1e-13 * np.abs(self.center)
        self.scale = np.where(self.is_constant, np.where(self.center == 0, 1, np.abs(self.center)), deviation)
        self.zero = -self.center / self.scale
        minimum = np.fmin.reduce(values, 1, keepdims=True)
        self.is_nonnegative = minimum >= 0
        # asinh is nearly a logarithm for positive values, and nearly linear around the mean of signed values.
        self.origin = np.where(self.is_nonnegative, self.zero.clip(min=-100), 0)
        self.knee = np.where(self.is_nonnegative, np.where(minimum > 0, 0.03, 0.4) * -self.origin + 1e-3, 3)
        self.shift, self.gain = np.arcsinh(-self.origin / self.knee), np.hypot(self.origin, self.knee)

    def compress(self, x: np.ndarray) -> np.ndarray:
        origin, knee, shift, gain = (
            item.astype(np.float32) for item in (self.origin, self.knee, self.shift, self.gain)
        )
        return (np.arcsinh((x - origin) / knee) - shift) * gain

    def expand(self, u: np.ndarray) -> np.ndarray:
        """Invert `compress` for `u` (rows, steps, count)."""
        origin, knee, shift, gain = (item[..., None] for item in (self.origin, self.knee, self.shift, self.gain))
        return origin + knee * np.sinh((u / gain).clip(-12, 3.5) + shift)

    def expand_stacked(self, stacked: np.ndarray) -> np.ndarray:
        """Map (2 * rows, steps, count), with the linear space first, to `x` of shape (rows, steps, 2 * count)."""
        linear, compressed = np.split(stacked, 2)
        return np.concatenate([linear, self.expand(compressed)], -1)


def _summarize_blocks(x: np.ndarray, mask: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return (rows, 3 * BLOCK_COUNT) for the last blocks of `sizes` (rows, 1) points."""
    edges = x.shape[1] - sizes * np.arange(BLOCK_COUNT, -1, -1)
    counts, sums, squares = (np.diff(gather_rows(compute_prefix_sums(item), edges)) for item in (mask, x, x * x))
    means = sums / counts.clip(min=1)
    deviations = np.sqrt((squares / counts.clip(min=1) - means**2).clip(min=0))
    offsets = means - means[:, -1:]
    levels, spreads = np.arcsinh(2 * offsets) * (counts > 0), np.arcsinh(2 * deviations)
    return np.hstack([levels, spreads, counts / sizes])


def _describe_values(values: np.ndarray, spaces: _Spaces) -> list[np.ndarray]:
    """Statistics of sign, integrality and zeros, each of shape (rows, 1)."""
    recent = take_last_points(values, 256)
    is_zero = np.where(np.isnan(recent), np.nan, recent == 0)
    is_integer = ~(np.abs(recent - np.rint(recent)) > 0).any(1, keepdims=True)
    zero_run = (is_zero[:, ::-1] != 1).argmax(1, keepdims=True)
    return [
        *(compute_nan_mean(is_zero[:, -count:]) for count in (8, 32, 256)),
        np.log1p(zero_run) / 2,
        (np.diff(recent[:, -64:]) == 0).mean(1, keepdims=True),
        is_integer / np.maximum(spaces.scale, 0.25),
        spaces.is_nonnegative,
        spaces.is_constant,
        np.arcsinh(spaces.zero.clip(-1e3, 1e3)) / 2,
    ]


def _describe_tails(adjusted: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
    """Return (rows, 3): log quantiles of the differences' sizes, relative to their mean."""
    sizes = np.abs(np.diff(take_last_points(np.where(is_observed, adjusted, np.nan), 513)))
    ratios = compute_nan_quantiles(sizes, [0.5, 0.8, 0.98]) / (compute_nan_mean(sizes) + 1e-9)
    return np.nan_to_num(2 * np.log(ratios / GAUSSIAN_SIZE_RATIOS + 0.1))


def _describe_differences(adjusted: np.ndarray, is_observed: np.ndarray, noise: np.ndarray) -> list[np.ndarray]:
    """The drift, volatility, skew and autocorrelations of the differences, each of shape (rows, 1)."""
    differences = np.diff(take_last_points(np.where(is_observed, adjusted, np.nan), 257)) / noise
    statistics = []
    for count in (6, 24, 256):
        recent = differences[:, -count:]
        statistics += [compute_nan_mean(recent), np.log(compute_nan_mean(np.abs(recent)) + 0.05)]
    centered = differences - compute_nan_mean(differences)
    statistics += [compute_nan_mean(np.sign(differences)), np.log(compute_nan_mean(centered**2) + 0.01) / 2]
    centered = np.nan_to_num(centered).clip(-5, 5)
    variance = np.vecdot(centered, centered) + 1e-6
    statistics += [(2 * np.vecdot(centered[:, lag:], centered[:, :-lag]) / variance)[:, None] for lag in (1, 2, 3, 4)]
    return [np.nan_to_num(item).clip(-5, 5) for item in statistics]


def build_features(histories: Histories, periods: np.ndarray | None = None) -> Features:
    """`periods` is (rows, 2). By default it comes from `find_periods`."""
    values, steps, step_days = histories.values, histories.steps, histories.step_days[:, None]
    periods = find_periods(values, histories.step_days) if periods is None else periods
    (row_count, length), is_observed, short, long = values.shape, ~np.isnan(values), periods[:, :1], periods[:, 1:]
    lengths, counts = length - is_observed.argmax(1, keepdims=True), is_observed.sum(1, keepdims=True)
    mask, ages = is_observed.astype(np.float32), np.arange(length - 1, -1, -1, dtype=np.float32)
    weights = mask / (1 + ages / np.maximum(4 * short, 32).astype(np.float32)) ** 2
    spaces = _Spaces(values, is_observed, weights.astype(np.float64))
    raw = ((values - spaces.center) / spaces.scale).astype(np.float32)
    clean = clip_spikes(raw, periods)

    # Both spaces are processed in one batch of 2 * rows.
    def stack(x: np.ndarray) -> np.ndarray:
        return np.concatenate([x, x])

    both = np.where(stack(is_observed), np.concatenate([clean, spaces.compress(clean)]), 0)
    parts = decompose_history(both, stack(is_observed), stack(periods), stack(steps))
    trends = compute_trends(parts.adjusted, stack(lengths), stack(short), stack(steps))
    regression = fit_direct_regression(parts.adjusted, stack(is_observed), stack(lengths), stack(steps))
    future_season, adjusted = parts.future_season[..., None], parts.adjusted[:row_count]
    center = regression.forecast[..., None] + future_season
    centers = spaces.expand_stacked(center)
    line, line_error = fit_line(parts.adjusted, stack(is_observed), stack(steps))
    levels = spaces.expand_stacked(np.concatenate([trends.levels, line[..., None]], -1) + future_season)
    reference = levels[..., :1].clip(centers.min(-1, keepdims=True), centers.max(-1, keepdims=True))  # their median

    def to_changes(changes: np.ndarray) -> np.ndarray:
        return spaces.expand_stacked(center + changes) - centers.repeat(changes.shape[-1], -1)

    floor = MIN_RELATIVE_ERROR + 0.3 / counts**3
    noise = compute_weighted_mean(np.abs(np.diff(adjusted)), weights[:, 1:] * mask[:, :-1]) + floor
    # With few earlier origins, the errors are shrunk toward those of a slowly diverging series.
    origin_count, prior_error = regression.origin_count[:row_count], noise * steps**0.4
    trust = (origin_count / (origin_count + 4))[..., None]
    errors = to_changes(np.stack([regression.error, regression.naive_error], -1))
    recent_errors = trust * to_changes(regression.recent_error[..., None]) + (1 - trust) * prior_error[..., None]
    errors = trust * errors + (1 - trust) * prior_error[..., None]
    unit = np.sqrt(errors[..., :2].mean(-1) * errors[..., 2:].mean(-1).clip(min=0))[..., None] + floor[..., None]
    line_errors = to_changes(line_error[..., None])

    short_lags, long_lags = gather_seasonal_lags(raw, short, steps, 7), gather_seasonal_lags(raw, long, steps, 4)
    recent_raw = take_last_points(raw, 256)
    constants = [compute_nan_mean(recent_raw[:, -count:]) for count in (12, 48, 256)]
    constants += [raw[:, -1:], compute_nan_quantiles(recent_raw[:, -128:], [0.03, 0.25, 0.5, 0.75, 0.9, 0.97])]
    quantiles = compute_nan_quantiles(raw[:, -1024:], [0.9, 0.97, *QUANTILE_LEVELS])
    constants += [compute_nan_mean(raw[:, -1024:]), quantiles[:, :2]]
    constants += [np.where(spaces.is_nonnegative & (spaces.zero > -30), spaces.zero, np.nan)]
    forecasts = [
        centers,
        levels,
        short_lags[..., :3],
        compute_nan_quantiles(short_lags, [0, 0.5, 1]),
        compute_nan_mean(short_lags),
        long_lags[..., :2],
        compute_nan_quantiles(long_lags, [0.5]),
        np.hstack(constants)[:, None].repeat(steps.shape[1], 1),
    ]

    seasonal_changes = []
    for season, period in zip(parts.seasons, (short, long), strict=True):
        lags = gather_seasonal_lags(
            np.where(stack(is_observed), season.residual, np.nan), stack(period), stack(steps), 3
        )
        profile, shrinkage = season.future[..., None], season.shrinkage[..., None]
        seasonal_changes += [-shrinkage * profile, (1 - shrinkage) * profile, lags[..., :1], compute_nan_mean(lags)]
    calendar_effects, calendar_correlations = compute_calendar_effects(
        spaces.compress(raw),
        parts.past_season[row_count:],
        parts.future_season[row_count:],
        histories.times,
        histories.future_times,
        step_days,
    )
    adjustments = [
        to_changes(np.concatenate([trends.changes, *seasonal_changes], -1)),
        spaces.expand(center[row_count:] + calendar_effects) - centers[..., 1:],
    ]

    spreads = np.stack([season.spread[:row_count] for season in parts.seasons], -1)
    scales = [prior_error, noise, np.ones_like(noise), np.abs(reference[..., 0] - spaces.zero).clip(max=100) / 8]
    scales = [errors, line_errors, spreads, np.stack(np.broadcast_arrays(*scales), -1), recent_errors]
    center_values, units, last_adjusted = reference[..., 0], unit[..., 0], adjusted[:, -1:]
    expected_change = (center_values - last_adjusted) / units
    others = [
        np.log(steps) / 2 - 1,
        1 / steps,
        np.log(steps / lengths) / 3,
        np.log1p(steps / short),
        np.log1p(origin_count) / 3,
        np.arcsinh(center_values),
        np.arcsinh(expected_change),
        np.arcsinh(parts.future_season[:row_count]),
        np.cos(2 * np.pi * steps / short),
        (~np.isnan(short_lags)).mean(-1),
        (~np.isnan(long_lags)).mean(-1),
        (~np.isnan(calendar_effects[..., :3])).mean(-1),
    ]
    relative = np.concatenate([np.concatenate(forecasts, -1) - reference, *adjustments], -1, dtype=np.float32)
    relative /= unit.astype(np.float32)
    step_features = [
        np.where(np.isnan(relative), 0, relative).clip(-MAX_INPUT, MAX_INPUT),
        np.log((np.concatenate(scales, -1) / unit).clip(0.02, 1e3)),
        np.stack(others, -1),
        encode_calendar(histories.future_times, step_days),
        ((quantiles[:, None, 2:] - reference) / unit).clip(-MAX_INPUT, MAX_INPUT),
    ]

    explained = np.hstack([item for season in parts.seasons for item in np.split(season.explained, 2)])
    statistics = [
        *_describe_values(values, spaces),
        *_describe_differences(adjusted, is_observed, noise),
        *(season.shrinkage[:row_count] for season in parts.seasons),
        -np.log(1.01 - explained) / 2,
        2 * calendar_correlations,
        np.log(periods) / 3,
        np.log(lengths.clip(max=2048)) / 2 - 2,
        np.log((lengths / short).clip(max=64)) / 2,
        counts / lengths,
        1 / counts,
        np.log(noise) / 2,
        *(np.log((error + floor) / noise) for error in np.split(line_error, 2)),
        np.nan_to_num(np.log(step_days)).clip(-7, 7) / 4,
        np.isnan(step_days),
        _describe_tails(adjusted, is_observed),
    ]
    recent_mask = take_last_points(mask, RECENT_LENGTH) == 1
    recent_adjusted = (adjusted - last_adjusted) / (2 * noise)
    recent = [np.where(recent_mask, np.arcsinh(take_last_points(x, RECENT_LENGTH)), 0) for x in (raw, recent_adjusted)]
    block_sizes = np.where(short > 1, short, 4), -(-lengths.clip(max=2048) // BLOCK_COUNT)
    blocks = [_summarize_blocks(both[:row_count], mask, sizes) for sizes in block_sizes]
    inputs = NetworkInputs(
        np.stack([*recent, recent_mask], 1, dtype=np.float32),
        np.stack(blocks, 1, dtype=np.float32),
        np.concatenate(statistics, 1, dtype=np.float32),
        np.concatenate(step_features, -1, dtype=np.float32),
    )
    return Features(inputs, spaces.center + spaces.scale * center_values, spaces.scale * units)
