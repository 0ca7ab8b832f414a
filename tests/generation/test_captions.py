"""Captions that an earlier model misread, through the bundled parser."""

import numpy as np
import pytest

import t2sfast


def generate_samples(caption, length=96, samples=4, **options):
    return t2sfast.generate(caption, length, samples, seed=0, **options)


def continue_history(caption, history, length, samples=4):
    known = np.append(history, np.full(length, np.nan))
    return generate_samples(caption, len(known), samples, known=known)[:, len(history) :]


@pytest.fixture
def positive_history():
    return 50 + 28 * np.sin(np.arange(120) * np.pi / 12) + np.random.default_rng(0).uniform(-2, 2, 120)


def test_slight_dip_stays_near_range_of_history(positive_history):
    values = continue_history("a slight dip", positive_history, 48)
    assert values.min() >= 0
    assert values.max() < 90
    assert 35 < values.mean() < 50


def test_decline_from_positive_history_stays_nonnegative(positive_history):
    values = continue_history("declines", positive_history, 48)
    assert values.min() >= 0
    assert (values[:, 24:].mean(1) < values[:, :24].mean(1)).all()


def test_walk_after_history_ends_higher_in_about_half_of_samples():
    history = 100 + np.random.default_rng(0).normal(size=250).cumsum()
    assert (continue_history("a random walk", history, 96, 100)[:, -1] > history[-1]).mean() == pytest.approx(0.5, 0.3)


def test_daily_cycle_has_seven_cycles_in_a_week():
    values = generate_samples("a daily cycle", 168, start="2024-01-01", freq="h")
    spectra = np.abs(np.fft.rfft(values - values.mean(1, keepdims=True), 1680))
    assert spectra.argmax(1) / 10 == pytest.approx(7, abs=0.11)


@pytest.mark.parametrize(
    ("caption", "first", "last"),
    [
        ("stock starts at 100 and falls 30%", 100, 70),
        ("rises from 20 to 80 between 2019 and 2024", 20, 80),
        ("revenue grows from 5 to 10 million", 5e6, 1e7),
        ("rises from 10 000 to 20 000", 1e4, 2e4),
        ("from 0,5 to 2,5", 0.5, 2.5),
    ],
)
def test_series_runs_between_stated_values(caption, first, last):
    values, tolerance = generate_samples(caption), 0.1 * abs(last - first)
    assert values[:, 0] == pytest.approx(first, abs=tolerance)
    assert values[:, -1] == pytest.approx(last, abs=tolerance)
    assert np.ptp(values) < 1.4 * abs(last - first)


@pytest.mark.parametrize("caption", ["sales rise from 2020 to 2023", "incresing steadly"])
def test_rise_without_values_is_on_unit_scale(caption):
    values = generate_samples(caption)
    assert np.abs(values).max() < 1.5
    assert min(np.corrcoef(row, np.arange(96))[0, 1] for row in values) > 0.8


def test_bare_numbers_in_prose_are_positions():
    caption = (
        "The series shows an upward trend from 0.005 to 0.045, peaking at 11.0. "
        "It then falls steadily, decreasing to 0.004 by 24.0."
    )
    values = generate_samples(caption, 24)
    assert -0.01 < values.min() < values.max() < 0.06
    assert values.argmax(1) == pytest.approx(10.5, abs=2.5)


def test_price_has_stated_maximum_and_negative_dips():
    values = generate_samples("electricity price around 50 with a few negative dips and one spike to 900", 336)
    assert (values.max(1) == 900).all()
    assert (values.min(1) < 0).all()
    assert np.median(values, 1) == pytest.approx(50, abs=10)


def test_error_rate_is_high_between_deploy_and_rollback():
    values = generate_samples("error rate near zero until a bad deploy at step 200, rolled back at step 240", 400)
    outside = np.delete(values, np.s_[198:241], 1)
    assert values.min() >= 0
    assert values[:, 201:238].min() > 2 * outside.max()


def test_all_zeros_is_exactly_zero():
    assert not generate_samples("all zeros").any()


def test_large_spike_count_is_exact():
    for row in generate_samples("flat with 40 spikes", 2000):
        is_high = row > np.median(row) + 0.3 * np.ptp(row)
        assert np.diff(is_high, prepend=False, append=False).sum() == 2 * 40


@pytest.mark.parametrize(
    ("caption", "message"), [("flat with a spike at step 300", "300.*96"), ("a sine wave with 100 cycles", "100.*96")]
)
def test_impossible_caption_error_names_number_and_length(caption, message):
    with pytest.raises(ValueError, match=message):
        generate_samples(caption)


@pytest.mark.parametrize("caption", ["scende", "las ventas bajan", "N/A", "TODO"])
def test_text_that_is_not_an_english_description_is_rejected(caption):
    with pytest.raises(ValueError, match="English"):
        generate_samples(caption)


def test_each_value_of_a_chain_is_reached():
    values = generate_samples("from 0 up to 25 and back down to 10", 120)
    np.testing.assert_allclose([values[:, 0], values.max(1), values[:, -1]], np.tile([[0], [25], [10]], 4), atol=1.5)
