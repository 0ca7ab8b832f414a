import numpy as np
import pytest

from tests.specification.support import NO_NOISE, create_spec, render_markup, render_spec

LEVEL = {"kind": "level", "value": 100}


def compute_autocorrelation(values, lag=1):
    return np.corrcoef(values[lag:], values[:-lag])[0, 1]


def measure_amplitude(values, period):
    return 2 * abs(np.fft.rfft(values)[len(values) // period]) / len(values)


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("@trend.down and falls 30%^by", {0: 100, 95: 70}),
        ("@trend.up and rises by 35^by", {0: 100, 95: 135}),
        ("@trend.up and doubles^times", {95: 200}),
        ("@trend.down and halves^times", {95: 50}),
        ("@trend.up and grows by half^by", {95: 150}),
        ("@trend.down and falls by a third^by", {95: 200 / 3}),
        ("@trend.down and falls to 20%^times of that", {95: 20}),
        ("@trend.up and grows 2%^by per step^every", {1: 102, 95: 100 * 1.02**95}),
        ("@trend.up and gains 3^by per step^every", {10: 130, 95: 385}),
        ("@trend.up and doubles^times every 24 steps^every", {24: 200, 72: 800}),
        ("@trend.down and decays with a half-life of 10 steps^halflife", {10: 50, 20: 25}),
        ("@trend.down , loses 40%^by by step 40^until @trend.up , then regains half^share of it", {39: 60, 95: 80}),
        ("@trend.up , gains 50%^by by step 40^until @trend.down , then loses 50%^by", {39: 150, 95: 75}),
        ("@shift.up and jumps by 20^by at step 30^at", {28: 100, 29: 120, 95: 120}),
        ("@shift.down and drops 25%^by at step 30^at", {28: 100, 29: 75, 95: 75}),
        ("@shift.up.repeat and gains 5^by every 30 steps^every", {29: 100, 30: 105, 60: 110, 95: 115}),
        ("@trend.up and reaches 150^to at step 51^until @level , then stays there", {25: 125, 50: 150, 95: 150}),
    ],
)
def test_relative_move_reaches_stated_value(markup, expected):
    values = render_markup(f"@point starts^at:start at 100^value {markup}")
    assert values[list(expected)] == pytest.approx(list(expected.values()))


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("@spike.up a spike to 917^to at step 12^at", {11: 917}),
        ("@spike.up a spike of +15^by at step 12^at", {11: 115}),
        ("@spike.up a spike to 3x^times at step 96^at", {95: 300}),
        ("@spike.down a dip of 40%^by at step 1^at", {0: 60}),
        ("@spike.up spikes to 200^to and 300^to at steps 10^at and 20^at", {9: 200, 19: 300}),
        ("@spike.up a spike to 200^to every 40 steps^every", {39: 200, 79: 200}),
        (
            "@spike.up a spike to 200^to at step 10^at @spike.up.previous and one twice^times as high at step 50^at",
            {9: 200, 49: 400},
        ),
        ("@window.down.zero an outage from step 10^from to step 12^until", {9: 0, 10: 0, 11: 0}),
        ("@window.up 25%^by higher at step 10^at for 2 steps^for", {9: 125, 10: 125}),
        ("@window.down at half^times for the last 2 steps^last", {94: 50, 95: 50}),
        ("@window.up 150^to from step 10^from @shift.back , fixed 2 steps^after later", {9: 150, 10: 150}),
        ("@stuck stuck at 7^to from step 10^from to step 11^until", {9: 7, 10: 7}),
    ],
)
def test_event_changes_only_its_own_points(markup, expected):
    values = render_markup(f"@level around 100^value {markup}")
    assert {index: values[index] for index in np.flatnonzero(values != 100).tolist()} == pytest.approx(expected)


@pytest.mark.parametrize(("count", "length"), [(3, 96), (40, 2000), (48, 96)])
def test_spike_count_is_exact_and_spikes_are_separate(count, length):
    values = render_spec(create_spec(LEVEL, {"kind": "spike", "count": count, "to": 300}), length)
    indices = np.flatnonzero(values == 300)
    assert len(indices) == count
    assert np.diff(indices).min() > 1


def test_bump_peaks_at_stated_step_and_returns():
    values = render_spec(create_spec(LEVEL, {"kind": "bump", "at": 40, "to": 180}, NO_NOISE))
    assert (values.argmax(), values.max(), values[0], values[-1]) == (39, 180, 100, 100)


def test_recovery_returns_to_level_after_its_duration():
    values = render_spec(create_spec(LEVEL, {"kind": "spike", "at": 11, "to": 200, "recovery": 4}, NO_NOISE))
    assert values[9:16] == pytest.approx([100, 200, 175, 150, 125, 100, 100])


def test_stuck_sensor_repeats_one_noisy_value():
    values = render_spec(create_spec(LEVEL, {"kind": "stuck", "from": 21, "until": 40}))
    assert np.flatnonzero(np.diff(values) == 0).tolist() == list(range(20, 39))


def test_reset_restarts_trend_at_threshold():
    trend = {"kind": "trend", "flags": ["down"], "initial": 90, "slope": 25}
    values = render_spec(create_spec(trend, {"kind": "reset", "to": 90, "threshold": 15}), 12)
    assert values.tolist() == [90, 65, 40, 15] * 3


def test_several_seasons_keep_their_amplitudes():
    seasons = [{"kind": "season", "every": 24, "amplitude": 10}, {"kind": "season", "every": 168, "swing": 8}]
    values = render_spec(create_spec(LEVEL, *seasons, NO_NOISE), 336)
    assert [values.mean(), measure_amplitude(values, 24), measure_amplitude(values, 168)] == pytest.approx([100, 10, 4])


def test_season_has_stated_extremes_at_stated_times():
    markup = "@season a daily^every cycle from 20^low to 80^high , highest at 6 pm^peak and lowest at 4 am^trough"
    days = render_markup(markup, 72, "2025-03-03", "h").reshape(3, 24)
    assert (days.argmax(1).tolist(), days.argmin(1).tolist()) == ([18] * 3, [4] * 3)
    assert (days.min(), days.max()) == pytest.approx((20, 80))


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_yearly_season_peaks_in_stated_month(freq):
    values = render_markup("@season a yearly^every cycle that peaks in July^peak", 36, "2023-01-01", freq)
    assert values.reshape(3, 12).argmax(1).tolist() == [6] * 3


def test_multiplicative_season_is_proportional_to_trend():
    season = {"kind": "season", "flags": ["multiplicative", "cosine"], "every": 8, "amplitude": 10}
    values = render_spec(create_spec({"kind": "trend", "initial": 100, "to": 300}, season, NO_NOISE))
    assert (values / np.linspace(100, 300, 96))[::8] == pytest.approx(1.1)


def test_square_wave_has_stated_duty_cycle():
    season = {"kind": "season", "flags": ["square"], "every": 8, "share": 0.25, "low": 0, "high": 5}
    assert render_spec(create_spec(season, NO_NOISE), 16).tolist() == [5, 5, 0, 0, 0, 0, 0, 0] * 2


def test_amplitude_and_frequency_change_from_stated_step():
    season = {"kind": "season", "every": 16, "amplitude": 10}
    changes = [{"kind": "amplitude", "times": 0.5, "from": 49}, {"kind": "frequency", "to": 8, "from": 49}]
    values = render_spec(create_spec(LEVEL, season, *changes, NO_NOISE))
    assert [measure_amplitude(values[:48], 16), measure_amplitude(values[48:], 8)] == pytest.approx([10, 5])


@pytest.mark.parametrize(
    "noise", [{"std": 3}, {"variance": 9}, {"std": 0.03, "flags": ["relative"]}, {"std": 3, "flags": ["heavy"]}]
)
def test_noise_has_stated_deviation(noise):
    values = render_spec(create_spec(LEVEL, {"kind": "noise", **noise}), 500)
    assert (values.mean(), values.std()) == pytest.approx((100, 3))


def test_noise_has_stated_distribution():
    def render_noise(**noise):
        return render_spec(create_spec(LEVEL, {"kind": "noise", **noise}), 4000) - 100

    assert 4.5 < np.abs(render_noise(spread=5)).max() <= 5
    assert compute_autocorrelation(render_noise(std=1, coefficient=0.7)) == pytest.approx(0.7, abs=0.05)
    assert np.mean(render_noise(std=1, flags=["heavy"]) ** 4) > 6 > 3.5 > np.mean(render_noise(std=1) ** 4)
    assert compute_autocorrelation(np.abs(render_noise(std=1, flags=["clustered"]))) > 0.2


def test_volatility_changes_deviation_from_stated_step():
    spec = create_spec(LEVEL, {"kind": "noise", "std": 1}, {"kind": "volatility", "times": 4, "from": 1001})
    assert render_spec(spec, 2000).reshape(2, -1).std(1) == pytest.approx([1, 4], rel=0.1)


@pytest.mark.parametrize("length", [50, 16_384])
def test_walk_has_stated_start_step_deviation_and_drift(length):
    values = render_spec(create_spec({"kind": "walk", "initial": 10, "std": 2, "slope": 0.5}), length)
    assert values[0] == 10
    assert np.diff(values).std() == pytest.approx(2, rel=0.1)
    assert np.diff(values).mean() == pytest.approx(0.5, abs=0.15)


def test_walk_variance_grows_with_length():
    spec = create_spec({"kind": "walk", "initial": 0, "std": 1})
    ends = np.array([render_spec(spec, 100, seed)[-1] for seed in range(200)])
    assert ends.std() == pytest.approx(10, rel=0.2)
    assert (ends > 0).mean() == pytest.approx(0.5, abs=0.12)


def test_reverting_walk_stays_near_its_mean():
    values = render_spec(create_spec({"kind": "walk", "flags": ["reverting"], "value": 50, "std": 1}), 4000)
    assert values.mean() == pytest.approx(50, abs=1)
    assert values.std() < 4


def test_counts_are_poisson():
    values = render_markup("@level.mean.integer counts averaging 7^value", 4000, noise=True)
    assert not (values % 1).any()
    assert (values.mean(), values.var()) == pytest.approx((7, 7), rel=0.1)


def test_intermittent_series_has_stated_share_of_zeros():
    values = render_markup("@intermittent.integer zero 80%^share of the time, else 2^low to 5^high", 1000, noise=True)
    assert (values == 0).mean() == pytest.approx(0.8, abs=0.02)
    assert set(values) == {0, 2, 3, 4, 5}


def test_states_have_stated_levels_and_share():
    values = render_spec(create_spec({"kind": "states", "value": [2, 9], "share": 0.3, "for": 10}), 4000)
    assert set(values) == {2, 9}
    assert (values == 9).mean() == pytest.approx(0.3, abs=0.05)


def test_cap_is_reached_and_not_exceeded():
    limit = {"kind": "limit", "flags": ["saturating"], "high": 140}
    values = render_spec(create_spec({"kind": "trend", "flags": ["up"], "initial": 100}, limit))
    assert values.max() == values[-1] == 140


@pytest.mark.parametrize(("direction", "initial", "to"), [("up", 0, 500), ("down", 500, 0)])
def test_monotonic_series_keeps_its_end_values(direction, initial, to):
    limit = {"kind": "limit", "flags": ["monotonic", direction]}
    values = render_spec(create_spec({"kind": "trend", "initial": initial, "to": to}, limit))
    assert (values[0], values[-1]) == (initial, to)
    assert (np.diff(values) * (to - initial) > 0).all()


def test_rounding_and_bounds_hold_together():
    limit = {"kind": "limit", "multiple": 5, "low": 88, "high": 112}
    assert set(render_spec(create_spec(LEVEL, {"kind": "noise", "std": 20}, limit), 500)) == {90, 95, 100, 105, 110}


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ([{"kind": "season", "count": 100}], "100 cycles in a series of length 96"),
        ([{"kind": "spike", "count": 60}], "60 events .* length 96"),
        ([{"kind": "limit", "low": 5, "high": 1}], "low above its high"),
        ([{"kind": "limit", "high": 1}, {"kind": "point", "value": 7, "at": 3}], "7 contradicts"),
        ([{"kind": "limit", "high": 1}, {"kind": "limit", "low": 5}], "contradict"),
        ([{"kind": "limit", "flags": ["positive"]}, {"kind": "point", "value": -7, "at": 3}], "-7 contradicts"),
    ],
)
def test_impossible_specification_is_rejected(components, message):
    with pytest.raises(ValueError, match=message):
        render_spec(create_spec(*components))
