import numpy as np
import pytest

from t2sfast.captions.analysis.period import find_period, find_periods, has_period

WAVEFORMS = {
    "sine": lambda phase: np.sin(2 * np.pi * phase),
    "saw": lambda phase: 2 * (phase % 1),
    "square": lambda phase: 2.0 * (phase % 1 < 0.5),
    "strong second harmonic": lambda phase: np.sin(2 * np.pi * phase) + 1.3 * np.sin(4 * np.pi * phase + 1),
}


@pytest.mark.parametrize("waveform", WAVEFORMS)
@pytest.mark.parametrize(("length", "period"), [(48, 12), (96, 24), (96, 17.3), (500, 7), (2048, 301.7), (16384, 99.9)])
def test_find_period_returns_fundamental_despite_trend_and_noise(waveform: str, length: int, period: float) -> None:
    t = np.arange(length)
    x = WAVEFORMS[waveform](t / period + 0.01) + 8 * t / length + np.random.default_rng(0).normal(0, 0.1, length)
    assert find_period(x) == pytest.approx(period, rel=0.015)


@pytest.mark.parametrize(("length", "period"), [(12, 2), (24, 12), (48, 24), (100, 3.5), (96, 41.5), (1000, 23.456)])
def test_find_period_is_accurate_for_noiseless_signal(length: int, period: float) -> None:
    x = 1e9 + np.cos(2 * np.pi * np.arange(length) / period)
    assert find_period(x) == pytest.approx(period, rel=0.003)


def test_find_period_detects_weak_cycle_on_exponential_trend() -> None:
    t = np.arange(400)
    assert find_period(np.exp(t / 100) + np.sin(2 * np.pi * t / 12)) == pytest.approx(12, rel=0.005)


@pytest.mark.parametrize("length", [12, 24, 96, 1000])
def test_false_positive_rate_is_low_for_noise_and_random_walks(length: int) -> None:
    noise = np.random.default_rng(length).normal(size=(100, length))
    assert sum(find_period(x) is not None for x in [*noise, *noise.cumsum(axis=1)]) <= 6


def test_find_period_returns_none_for_aperiodic_series() -> None:
    t = np.linspace(0, 1, 200)
    two_spikes = np.isin(np.arange(200), (50, 70))
    for x in ([1.0], 0 * t, t, t**2, t > 0.5, np.exp(8 * t), np.sin(9 * t), two_spikes):
        assert find_period(x) is None


def test_find_periods_matches_find_period_per_series() -> None:
    rng = np.random.default_rng(0)
    series = [np.sin(np.arange(n) / rng.uniform(1, 4)) + rng.normal(0, 0.4, n) for n in rng.choice([3, 40, 900], 150)]
    series[0][::5] = np.nan
    expected = [find_period(x) for x in series]
    assert find_periods(series) == pytest.approx(expected) and 30 < expected.count(None) < 120


def test_has_period_detects_component_in_mixture_of_periods() -> None:
    t = np.arange(1000)
    x = np.sin(2 * np.pi * t / 24) + np.sin(2 * np.pi * t / 168)
    assert has_period(x, 24)
    assert not has_period(x, 12)
    assert not has_period(t * 1.0, 24)
