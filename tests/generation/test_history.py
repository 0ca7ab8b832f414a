import numpy as np
import pytest

from t2sfast.generation.history import summarize_history
from t2sfast.generation.inpainting import parse_known

NOISE = np.random.default_rng(0).normal(size=240)


def summarize_known(before, length=48, after=()):
    known = np.concatenate([before, np.full(length, np.nan), after])
    return summarize_history(parse_known([known], [len(known)], 16_384)[0])


def test_stationary_history_has_level_and_noise_only():
    history = summarize_known(50 + 2 * NOISE)
    assert history.level == pytest.approx(50, abs=1.5)
    assert history.noise == pytest.approx(2, rel=0.2)
    assert (history.slope, history.change, history.season.any(), history.is_positive) == (0, 0, False, True)


def test_linear_history_has_slope_and_its_last_level():
    history = summarize_known(0.5 * np.arange(240) - 20 + 0.3 * NOISE)
    assert (history.slope, history.level) == pytest.approx((0.5, 99.5), rel=0.02)
    assert not history.is_positive


def test_recent_shift_sets_level_and_change():
    history = summarize_known(np.repeat([100, 60], [220, 20]) + 0.5 * NOISE)
    assert (history.level, history.change) == pytest.approx((60, -40), abs=1.5)


@pytest.mark.parametrize("period", [24, 7, 12.5])
def test_cycle_continues_in_phase(period):
    cycle = 10 * np.sin(2 * np.pi * np.arange(288) / period)
    history = summarize_known(50 + cycle[:240] + 0.2 * NOISE)
    assert history.season == pytest.approx(cycle[240:], abs=1.5)
    assert history.level == pytest.approx(50, abs=1)


def test_later_values_are_used_if_span_is_first():
    history = summarize_known([], after=np.repeat([30.0, 70.0], 40))
    assert (history.level, history.last_value) == (30, 30)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[0.0], [7.0], [7.0] * 3, [-7.0] * 100])
def test_constant_history_has_no_noise(values):
    history = summarize_known(values)
    assert (history.level, history.noise, history.slope) == (values[0], 0, 0)


def test_unknown_series_has_no_history():
    assert summarize_known([]) is None
