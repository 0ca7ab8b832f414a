"""Synthetic series for pretraining: trends, cycles, seasons, holidays and noise, through several link functions."""

import numpy as np

from t2sfast.forecasting.features.calendar import get_easter, split_dates
from t2sfast.forecasting.features.periods import DAYS_PER_YEAR

MAX_PROFILE_SIZE = 2048
REGULAR_FRACTION = 0.18


class _Sampler:
    """Draws parameters of shape (rows, 1) and processes of shape (rows, length)."""

    def __init__(self, rng: np.random.Generator, row_count: int, length: int) -> None:
        self.rng, self.row_count, self.length = rng, row_count, length
        self.indices = np.arange(length, dtype=np.float32)
        # A regular series is a fixed trend and a fixed season, with white noise and perhaps level shifts or spikes.
        self.is_irregular = ~self.draw_flag(REGULAR_FRACTION)

    def draw_uniform(self, low: float, high: float) -> np.ndarray:
        return self.rng.uniform(low, high, (self.row_count, 1)).astype(np.float32)

    def draw_log_uniform(self, low: float, high: float) -> np.ndarray:
        return np.exp(self.draw_uniform(np.log(low), np.log(high)))

    def draw_flag(self, probability: float) -> np.ndarray:
        return self.draw_uniform(0, 1) < probability

    def draw_normal(self, length: int | None = None) -> np.ndarray:
        return self.rng.standard_normal((self.row_count, length or self.length), np.float32)

    def draw_events(self, rate: np.ndarray) -> np.ndarray:
        return self.rng.random((self.row_count, self.length), np.float32) < rate

    def convolve(self, x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        size = 1 << int(1.5 * self.length).bit_length()
        return np.fft.irfft(np.fft.rfft(x, size) * np.fft.rfft(kernel, size))[:, : self.length]

    def build_decay(self, time_constant: np.ndarray) -> np.ndarray:
        return np.exp(-np.minimum(self.indices / time_constant, 30))

    def draw_smooth(self, spacing: float) -> np.ndarray:
        """Autocorrelated knots about `spacing` points apart, interpolated linearly, with about unit variance."""
        positions = self.indices / max(spacing, 1) + self.rng.random()
        knots, left = self.draw_normal(int(positions[-1]) + 3), positions.astype(int)
        knots, fraction = 0.8 * (knots[:, 1:] + knots[:, :-1]), (positions % 1).astype(np.float32)
        return knots[:, left] * (1 - fraction) + knots[:, left + 1] * fraction

    def draw_profile(self, size: int) -> np.ndarray:
        """Return (rows, size) with unit variance: harmonics, which may be sharpened to peaks or plateaus."""
        harmonics = np.arange(1, size // 2 + 1)
        amplitudes = harmonics ** -self.draw_uniform(0.2 if size <= 13 else 0.7, 2.5)
        amplitudes = amplitudes * ((harmonics == 1) | self.draw_flag(0.9))
        spectrum = amplitudes * (self.draw_normal(size // 2) + 1j * self.draw_normal(size // 2))
        profile = _standardize(np.fft.irfft(np.pad(spectrum, ((0, 0), (1, 0))), size))
        shape = self.draw_uniform(0, 1)
        profile = np.where(shape < 0.12, np.tanh(3 * profile), np.where(shape < 0.27, profile.clip(min=0), profile))
        width = self.draw_log_uniform(0.3, 0.4 + size / 30)
        peak = np.exp(-(((np.arange(size) - np.floor(self.draw_uniform(0, size))) / width) ** 2))
        peak *= self.draw_flag(0.25) * self.draw_log_uniform(2, 40) * np.where(self.draw_flag(0.75), 1, -1)
        return _standardize(profile + peak).astype(np.float32)

    def draw_season(self, phases: np.ndarray, period: float) -> np.ndarray:
        """A profile that may evolve, at `phases` (rows, length) in cycles."""
        size = int(np.clip(round(period), 2, MAX_PROFILE_SIZE))
        bins = np.rint(phases * size).astype(int) % size
        first, second = (np.take_along_axis(self.draw_profile(size), bins, 1) for _ in range(2))
        drift = (
            self.draw_flag(0.7) * self.draw_log_uniform(0.04, 0.6) * self.draw_smooth(period * self.rng.uniform(1, 10))
        )
        gain = (
            self.draw_flag(0.6) * self.draw_log_uniform(0.03, 0.4) * self.draw_smooth(period * 12 ** self.rng.random())
        )
        return np.where(self.is_irregular, first * np.exp(gain) + second * drift, first)


def _standardize(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(1, keepdims=True)) / (x.std(1, keepdims=True) + 1e-9)


def _draw_level(sampler: _Sampler, is_coarse: bool) -> np.ndarray:
    """Noise, autoregressions, random walks, drifts and level shifts, whose one-step changes have a size of about 1."""
    length, flag, log_uniform = sampler.length, sampler.draw_flag, sampler.draw_log_uniform
    volatility = np.exp(flag(0.5) * sampler.draw_uniform(0, 0.6) * sampler.draw_smooth(5 * 20 ** sampler.rng.random()))
    tail_weight = flag(0.6) * sampler.draw_uniform(0, 0.6)
    noise, innovations = (
        sampler.draw_normal() * np.exp(tail_weight * sampler.draw_normal()) * volatility for _ in range(2)
    )
    time_constant = log_uniform(0.5, 20 if is_coarse else 200)
    kernel = sampler.build_decay(time_constant)
    cycle = sampler.build_decay(log_uniform(3, 100)) * np.sin((sampler.indices + 1) * 2 * np.pi / log_uniform(5, 80))
    kernel = np.where(flag(0.06), cycle, kernel) * flag(0.7)
    walk = flag(0.8 if is_coarse else 0.45) * (log_uniform(0.15, 1.5) if is_coarse else log_uniform(0.02, 1))
    momentum = flag(0.25) * sampler.draw_uniform(0, 0.9) * sampler.build_decay(log_uniform(1, 8))
    level = sampler.convolve(innovations, kernel - momentum * (kernel[:, :1] + walk)) + walk * innovations.cumsum(1)
    noise_size = np.where(flag(0.75) | ((kernel[:, :1] == 0) & (walk == 0)), log_uniform(0.1, 3), 0.01)
    slope_size = log_uniform(0.04, 2) if is_coarse else log_uniform(0.1, 20) / max(length, 30) ** 0.8 * 2
    slope = flag(0.8 if is_coarse else 0.4) * np.where(flag(0.75), 1, -1) * sampler.draw_uniform(0.3, 1.3)
    slope = slope + flag(0.5) * log_uniform(0.2, 1.3) * sampler.draw_smooth(length * 0.08 * 12 ** sampler.rng.random())
    slope = slope * slope_size * np.where(flag(0.06), log_uniform(3, 60), 1)
    jumps = sampler.draw_events(flag(0.25) * log_uniform(0.5, 5) / length) * sampler.draw_normal() * log_uniform(3, 40)
    regular_slope = flag(0.5) * np.sign(sampler.draw_normal(1)) * log_uniform(2, 200) / length
    regular = sampler.draw_normal() * np.where(flag(0.15), log_uniform(1e-4, 0.3), 1) + regular_slope * sampler.indices
    return np.where(sampler.is_irregular, level + noise_size * noise + slope.cumsum(1), regular) + jumps.cumsum(1)


def _draw_disruption(sampler: _Sampler, origin: int) -> np.ndarray:
    """A collapse in the history and an uneven recovery, as in a strike or a pandemic, in deviations of the series."""
    elapsed = sampler.indices - origin * sampler.draw_uniform(0.05, 0.95)
    duration = max(origin, 12) * sampler.draw_log_uniform(0.015, 0.3)
    envelope = (elapsed / (1 + duration / 15)).clip(0, 1) * np.exp(-(elapsed / duration).clip(0, 30))
    depth = sampler.draw_flag(0.12) * sampler.is_irregular * sampler.draw_log_uniform(1.5, 8)
    return -depth * envelope * np.exp(0.3 * sampler.draw_smooth(max(origin / 40, 2)))


def _draw_holidays(sampler: _Sampler, times: np.ndarray) -> np.ndarray:
    """Return the intensity of holidays, from 0 to 1: on fixed dates, on n-th weekdays and around Easter."""
    first_days = np.floor(times[:, :1])
    day_indices = (times - first_days).astype(int)
    days = first_days + np.arange(day_indices.max() + 1)
    months, day = split_dates(days)
    day, month, rng = day.astype(int), months % 12, sampler.rng
    table = (rng.random((sampler.row_count, 372)) < sampler.draw_uniform(0, 0.03)) * rng.uniform(
        0.6, 1, (sampler.row_count, 372)
    )
    table[:, -8:] = np.maximum(table[:, -8:], sampler.draw_uniform(-0.2, 0.7))
    table[:, [0, 365]] = sampler.draw_flag(0.85) * sampler.draw_uniform(0.9, 1.3)
    intensity = np.take_along_axis(table, month * 31 + day, 1)
    mondays = rng.random((sampler.row_count, 60)) < sampler.draw_flag(0.5) * 0.08
    intensity += np.take_along_axis(mondays, month * 5 + day // 7, 1) * ((days + 3) % 7 == 0)
    easter_offsets = days - get_easter(months)
    easter = (easter_offsets == -2) | (easter_offsets == np.where(sampler.draw_flag(0.7), 1, -3))
    return np.take_along_axis((intensity + easter * sampler.draw_flag(0.65)).clip(max=1.3), day_indices, 1)


def _draw_calendar_seasons(sampler: _Sampler, times: np.ndarray, step_days: float) -> np.ndarray:
    flag, log_uniform = sampler.draw_flag, sampler.draw_log_uniform
    if step_days > 20:
        period = round(DAYS_PER_YEAR / step_days)
        season = sampler.draw_season(np.zeros_like(times) + sampler.indices / period, period)
        return flag(0.7) * log_uniform(0.4, 25) * season
    total = np.zeros(times.shape, np.float32)
    if sampler.length * step_days > 60:
        annual = (
            sampler.draw_season(times / DAYS_PER_YEAR, min(DAYS_PER_YEAR / step_days, 365)) if step_days >= 1 else 0
        )
        annual = annual + sampler.draw_normal(1) * np.sin(
            2 * np.pi * (times / DAYS_PER_YEAR + sampler.draw_uniform(0, 1))
        )
        total += flag(0.65) * (sampler.is_irregular | flag(0.3)) * log_uniform(0.4, 8) * annual
    if step_days > 6:
        return total + flag(0.2) * log_uniform(0.3, 2) * np.sin(
            2 * np.pi * (times / 30.4375 + sampler.draw_uniform(0, 1))
        )
    weekday = (np.floor(times).astype(int) + 3) % 7
    rest_days = np.hstack(
        [
            0.12 * sampler.draw_normal(5) * flag(0.8),
            sampler.draw_uniform(0.3, 1.2).clip(max=1),
            np.ones((len(times), 1)),
        ]
    )
    rest = np.take_along_axis(np.where(flag(0.8), rest_days, 0.4 * sampler.draw_profile(7)), weekday, 1)
    holidays = flag(0.7) * sampler.is_irregular * _draw_holidays(sampler, times)
    rest = (rest + holidays * (1 - rest.clip(max=1))).astype(np.float32)
    direction = np.where(flag(0.75), -1, 1)
    if step_days >= 1:
        weekly = direction * rest * np.exp(flag(0.5) * 0.15 * sampler.draw_smooth(60))
        day_of_month = split_dates(times)[1].astype(int)
        monthly = np.take_along_axis(sampler.draw_profile(31), day_of_month, 1) * flag(0.12) * log_uniform(0.5, 5)
        return total + flag(0.8) * log_uniform(1, 40) * weekly + monthly
    daily, other = (sampler.draw_season(times, 1 / step_days) for _ in range(2))
    weekend = (
        direction * sampler.draw_uniform(0, 1.2)
        - sampler.draw_uniform(0, 0.8) * (daily + 1)
        + sampler.draw_uniform(0, 0.6) * other
    )
    return total + flag(0.88) * log_uniform(1, 50) * (daily + flag(0.65) * rest * weekend)


def _draw_counts(sampler: _Sampler, latent: np.ndarray) -> np.ndarray:
    """Overdispersed counts. Some are intermittent with larger sizes, or start or stop during the series."""
    flag, log_uniform, rng = sampler.draw_flag, sampler.draw_log_uniform, sampler.rng
    latent = latent * flag(0.75) * (sampler.is_irregular | flag(0.4))
    rate = log_uniform(0.05, 40) * np.exp((latent * log_uniform(0.1, 1.2)).clip(-8, 5))
    rate = rate * np.exp(flag(0.6) * sampler.draw_uniform(0, 0.8) * sampler.draw_normal())
    is_sparse = flag(0.4)
    occurs = sampler.draw_events(
        np.where(is_sparse, log_uniform(0.03, 0.7) * np.exp(latent.clip(-4, 4) * flag(0.5) / 2), 1)
    )
    is_active = sampler.indices >= flag(0.12) * sampler.draw_uniform(0, sampler.length)
    fade = np.exp(
        -1.0
        * flag(0.15)
        * (sampler.indices / sampler.length - sampler.draw_uniform(0, 1)).clip(min=0)
        * log_uniform(2, 20)
    )
    sizes = np.where(flag(0.2), np.floor(rate * (0.3 + 1.4 * rng.random(rate.shape))), rng.poisson(rate))
    counts = (sizes + is_sparse) * occurs * is_active * sampler.draw_events(fade)
    return counts * np.where(flag(0.1), np.exp(0.4 * sampler.draw_normal()), 1)


def generate_series(
    rng: np.random.Generator, times: np.ndarray, step_days: float, is_count: bool, origin: int
) -> np.ndarray:
    """Return float64 values at `times` (rows, length). If `step_days` is NaN, the periods are arbitrary.

    Only the first `origin` points determine the scale, which would otherwise reveal the later ones.
    """
    sampler = _Sampler(rng, *times.shape)
    flag, log_uniform, length = sampler.draw_flag, sampler.draw_log_uniform, sampler.length
    latent = _draw_level(sampler, length < 100 if np.isnan(step_days) else step_days > 20)
    if np.isnan(step_days):
        for probability in (0.7, 0.25):
            period = 3 * max(length / 9, 1.5) ** rng.random()
            periods = np.where(flag(0.7), round(period), period * sampler.draw_uniform(0.9, 1.1))
            latent += (
                flag(probability)
                * log_uniform(1, 60)
                * sampler.draw_season(sampler.indices / periods, 4 * period if period < 8 else period)
            )
    elif step_days < 200:
        latent += _draw_calendar_seasons(sampler, times, step_days)
    history = latent[:, : max(origin, 8)]
    spread = history.std(1, keepdims=True) + 1e-6
    spikes = sampler.draw_events(flag(0.25) * log_uniform(0.5, 4 + length / 40) / length) * np.exp(
        0.5 * sampler.draw_normal()
    )
    spikes = spikes * np.where(flag(0.7), 1, -1)
    if rng.random() < 0.4:
        spikes = sampler.convolve(spikes, sampler.build_decay(log_uniform(0.3, 12)))
    latent = ((latent - history.mean(1, keepdims=True)) / spread + _draw_disruption(sampler, origin)).astype(np.float64)
    if is_count:
        return _draw_counts(sampler, latent + 2 * spikes)
    link, growth = (
        sampler.draw_uniform(0, 1),
        np.minimum(log_uniform(0.04, 1.3) * np.where(sampler.is_irregular, 1, 1.6), 0.4 * spread),
    )
    additive = latent + np.where(
        flag(0.75), log_uniform(1, 30) - latent.min(1, keepdims=True), 2 * sampler.draw_normal(1)
    )
    values = np.where(link < 0.45, np.exp((growth * latent).clip(-12, 12)) / growth, additive)
    values = values + spikes * log_uniform(1, 8) * np.where(flag(0.15), log_uniform(2, 100), 1)
    values = np.where(link < 0.45, values.clip(min=0), values)
    values = np.where(link > 0.93, (latent + sampler.draw_uniform(-1.2, 1)).clip(0, log_uniform(1.5, 20)), values)
    return np.where(flag(0.15), np.rint(values * log_uniform(1, 100)), values)
