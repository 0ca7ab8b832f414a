"""Simulate blocks of each `TextureKind`, for kinds and sites that the public data sets lack."""

from typing import NamedTuple

import numpy as np

from t2sfast.models.t2s.texture_kinds import BEAT_LENGTH, BLOCK_LENGTH, R_PEAK_INDEX, RESIDUAL_COUNT, TextureKind

_HOURS, _DAYS = np.arange(BLOCK_LENGTH) % 24, np.arange(BLOCK_LENGTH) // 24
_IS_WEEKEND = _DAYS % 7 >= 5
_BURN_IN = 100  # points that a recursion discards, so that it is stationary


class _ResidualConfig(NamedTuple):
    correlation: tuple[float, float]  # the range of the lag-1 autocorrelation
    log_scale: float  # the deviation of the logarithm of a log-normal marginal; negative values skew to the left
    degrees_of_freedom: float  # of the Student's t innovations


_RESIDUAL_CONFIGS = {
    TextureKind.GENERIC: _ResidualConfig((0.1, 0.6), 0.03, 12),
    TextureKind.ROAD: _ResidualConfig((0.3, 0.7), -0.1, 6),
    TextureKind.WEB: _ResidualConfig((0.2, 0.6), 0.3, 12),
    TextureKind.SERVER: _ResidualConfig((0.0, 0.5), 0.2, 8),
    TextureKind.LATENCY: _ResidualConfig((0.1, 0.6), 0.65, 50),
    TextureKind.LOAD: _ResidualConfig((0.85, 0.96), 0.03, 8),
    TextureKind.WIND: _ResidualConfig((0.7, 0.93), 0.25, 10),
    TextureKind.TEMPERATURE: _ResidualConfig((0.93, 0.98), 0.01, 8),
    TextureKind.CLOUD: _ResidualConfig((0.8, 0.95), -0.15, 4),
    TextureKind.SALES: _ResidualConfig((0.1, 0.5), 0.25, 10),
}
# (offset from the R peak, width, amplitude) of the P, Q, R, S and T waves, in points.
_ECG_WAVES = ((-32, 4.5, 0.13), (-5, 1.5, -0.12), (0, 1.9, 1.0), (5, 1.7, -0.22), (48, 9.0, 0.28))


def standardize_blocks(blocks: np.ndarray) -> np.ndarray:
    """Give each row of `blocks` mean 0 and standard deviation 1."""
    centered = blocks - blocks.mean(1, keepdims=True)
    return centered / np.maximum(centered.std(1, keepdims=True), 1e-12)


def scale_profiles(blocks: np.ndarray) -> np.ndarray:
    """Map the median daily minimum of each row of hourly `blocks` to 0, and its median daily maximum to 1."""
    days = blocks.reshape(len(blocks), BLOCK_LENGTH // 24, 24)
    low, high = np.median(days.min(2), 1)[:, None], np.median(days.max(2), 1)[:, None]
    return (blocks - low) / np.maximum(high - low, 1e-12)


def simulate_blocks(kind: TextureKind, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` blocks of `kind`, (count, BLOCK_LENGTH), drawn with `rng`."""
    if kind == TextureKind.WHITE:
        return rng.standard_normal((count, BLOCK_LENGTH))
    if kind == TextureKind.RETURNS:
        return _simulate_returns(count, rng)
    if kind == TextureKind.HEARTBEAT:
        return _simulate_heartbeats(count, rng)
    if kind >= RESIDUAL_COUNT:
        return scale_profiles(_PROFILE_SIMULATORS[kind](_SiteSampler(count, rng)))
    config = _RESIDUAL_CONFIGS[kind]
    correlation = rng.uniform(*config.correlation, count)
    values = _simulate_autoregression(correlation, count, rng, config.degrees_of_freedom)
    return standardize_blocks(np.expm1(config.log_scale * values.clip(-4.5, 4.5)) / config.log_scale)


def _simulate_autoregression(
    correlation: np.ndarray | float, count: int, rng: np.random.Generator, degrees_of_freedom: float = 50
) -> np.ndarray:
    values = rng.standard_t(degrees_of_freedom, (_BURN_IN + BLOCK_LENGTH, count))
    for index in range(1, len(values)):
        values[index] += correlation * values[index - 1]
    return standardize_blocks(values[_BURN_IN:].T)


def _simulate_returns(count: int, rng: np.random.Generator) -> np.ndarray:
    """A stochastic volatility model. The mean is not removed, so that the cumulative sum is a random walk."""
    volatility = np.exp(0.45 * _simulate_autoregression(0.96, count, rng))
    returns = volatility * rng.standard_t(10, (count, BLOCK_LENGTH))
    return returns / returns.std(1, keepdims=True)


def _simulate_heartbeats(count: int, rng: np.random.Generator) -> np.ndarray:
    """A sum of Gaussian waves (McSharry et al. 2003), which differ much between subjects and little between beats."""
    offsets, beats = np.arange(BEAT_LENGTH) - R_PEAK_INDEX, np.zeros((count, 2, BEAT_LENGTH))
    for offset, width, amplitude in _ECG_WAVES:
        shift, stretch, gain = np.exp(rng.normal(0, 1, (3, count, 1, 1)) + rng.normal(0, 0.2, (3, count, 2, 1)))
        distance = (offsets - offset * shift**0.06) / (width * stretch**0.1)
        beats += amplitude * gain ** (0.25 if offset else 0) * np.exp(-0.5 * distance**2)
    beats /= beats[:, :, R_PEAK_INDEX, None]
    return beats.reshape(count, BLOCK_LENGTH) + 0.005 * _simulate_autoregression(0.7, count, rng)


class _SiteSampler(NamedTuple):
    """Draws the parameters of `site_count` sites. Every result broadcasts to (site_count, BLOCK_LENGTH)."""

    site_count: int
    rng: np.random.Generator

    def sample_uniform(self, low: float, high: float) -> np.ndarray:
        return self.rng.uniform(low, high, (self.site_count, 1))

    def sample_daily_factor(self, deviation: float) -> np.ndarray:
        return np.exp(self.rng.normal(0, deviation, (self.site_count, _DAYS[-1] + 1)))[:, _DAYS]

    def sample_noise(self, correlation: float) -> np.ndarray:
        return _simulate_autoregression(correlation, self.site_count, self.rng)

    def sample_peak(self, hour: float, width: float) -> np.ndarray:
        """A daily Gaussian of height 1, within 45 minutes of `hour`, with a deviation of about `width` hours."""
        distance = (_HOURS - hour - self.sample_uniform(-0.75, 0.75) + 12) % 24 - 12
        return np.exp(-0.5 * (distance / (width * self.sample_uniform(0.8, 1.25))) ** 2)


def _simulate_road_weeks(sites: _SiteSampler) -> np.ndarray:
    daytime = sites.sample_peak(11, 3) + sites.sample_peak(17, 3.3)
    morning = sites.sample_uniform(0.45, 0.85) * sites.sample_peak(7.6, 1.2) * sites.sample_daily_factor(0.06)
    evening = sites.sample_uniform(0.35, 0.65) * sites.sample_peak(17, 1.4) * sites.sample_daily_factor(0.06)
    weekday = sites.sample_uniform(0.3, 0.5) * daytime + morning + evening
    weekend = sites.sample_uniform(0.5, 0.75) * sites.sample_peak(14.5, 4.3) * sites.sample_daily_factor(0.08)
    return (0.05 + np.where(_IS_WEEKEND, weekend, weekday)) * np.exp(0.04 * sites.sample_noise(0.6))


def _simulate_web_weeks(sites: _SiteSampler) -> np.ndarray:
    daytime = sites.sample_peak(10.5, 2.2) * 0.75 + sites.sample_peak(15, 2.7) * 0.85
    activity = daytime + sites.sample_uniform(0.45, 0.95) * sites.sample_peak(20.4, 2.2)
    activity *= np.where(_IS_WEEKEND, sites.sample_uniform(0.6, 0.9), 1) * sites.sample_daily_factor(0.05)
    return (0.15 + activity) * np.exp(sites.sample_uniform(0.02, 0.06) * sites.sample_noise(0.6))


def _simulate_load_weeks(sites: _SiteSampler) -> np.ndarray:
    morning = sites.sample_uniform(0.3, 0.7) * sites.sample_peak(8.3, 1.7)
    working_hours = morning + sites.sample_uniform(0.5, 0.8) * sites.sample_peak(13.3, 3)
    evening = sites.sample_uniform(0.7, 1) * sites.sample_peak(19, 2.4) * sites.sample_daily_factor(0.05)
    weekend = sites.sample_uniform(0.5, 0.8) * (0.85 * evening + 0.8 * sites.sample_peak(11.8, 2.8))
    load = np.where(_IS_WEEKEND, weekend, working_hours + evening)
    return (1 + load) * np.exp(0.025 * sites.sample_noise(0.97) + 0.005 * sites.sample_noise(0.3))


def _simulate_solar_weeks(sites: _SiteSampler) -> np.ndarray:
    hour_angle = (_HOURS - sites.sample_uniform(11.7, 12.5)) * np.pi / 12
    elevation = np.maximum(np.cos(hour_angle) + sites.sample_uniform(-0.3, 0.35), 0)
    clearness = sites.sample_uniform(0.5, 2.5) + np.log(sites.sample_daily_factor(1.3)) + 0.7 * sites.sample_noise(0.7)
    return elevation**1.2 * (0.15 + 0.85 / (1 + np.exp(-clearness)))


def _simulate_temperature_weeks(sites: _SiteSampler) -> np.ndarray:
    cycle = sites.sample_peak(15, 4) - 0.3 * sites.sample_peak(5.5, 2.2)
    return cycle * np.exp(0.2 * sites.sample_noise(0.97)) + sites.sample_uniform(0.08, 0.2) * sites.sample_noise(0.98)


_PROFILE_SIMULATORS = {
    TextureKind.ROAD_WEEK: _simulate_road_weeks,
    TextureKind.WEB_WEEK: _simulate_web_weeks,
    TextureKind.LOAD_WEEK: _simulate_load_weeks,
    TextureKind.SOLAR_WEEK: _simulate_solar_weeks,
    TextureKind.TEMPERATURE_WEEK: _simulate_temperature_weeks,
}
