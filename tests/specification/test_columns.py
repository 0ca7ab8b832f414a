"""Relations, ranges and labels, from annotated captions and without the networks."""

import numpy as np
import pytest

from t2sfast.specification.columns import ColumnPlan, SampleInputs
from t2sfast.specification.labels import LABEL_NAMES
from t2sfast.specification.moments import SpecError
from t2sfast.specification.operands import Column
from t2sfast.specification.series_spec import SeriesSpec
from t2sfast.specification.timeline import Timeline
from tests.specification.support import NO_NOISE, build_from_markup, create_spec

pytestmark = pytest.mark.filterwarnings("error")

LENGTH, HOURLY = 336, {"start": "2025-03-03", "freq": "h"}
SPIKE_INDEX = 100
X = 50 + 10 * np.sin(2 * np.pi * np.arange(LENGTH) / 24) + 40 * (np.arange(LENGTH) == SPIKE_INDEX)
Y = 200 + np.random.default_rng(0).normal(size=LENGTH).cumsum()
COLUMNS = {
    "x": Column(X, np.int8(LABEL_NAMES.index("spike")) * (np.arange(LENGTH) == SPIKE_INDEX), 24),
    "y": Column(Y, np.zeros(LENGTH, np.int8)),
    "flag": Column(1.0 * (np.arange(LENGTH) % 100 < 10), np.zeros(LENGTH, np.int8)),
}


def render_column(source, seed=0):
    """`source` is markup, which must give no warning, or a specification."""
    spec, messages = build_from_markup(source, LENGTH, **HOURLY) if isinstance(source, str) else (source, [])
    assert not messages
    plan = ColumnPlan(SeriesSpec.from_json(spec.to_json()), Timeline(LENGTH, **HOURLY))
    rng = np.random.default_rng(seed)
    textures = {use: rng.normal(size=size) for use, (_, size) in plan.textures.items()}
    return plan.render_sample(SampleInputs(rng, textures, COLUMNS, 0.0))


def compute_correlation(first, second):
    return np.corrcoef(first, second)[0, 1]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("@relation.constant twice^times «x»^source", 2 * X),
        ("@relation.constant -2 times^times «x»^source", -2 * X),
        ("@relation.constant.down 20%^by below «x»^source", 0.8 * X),
        ("@relation.constant «x»^source divided by 4^divisor @relation.constant.down less 3^by", X / 4 - 3),
        ("@relation.constant.total half^times the sum of «x»^source and «y»^source", (X + Y) / 2),
        ("@relation.constant «y»^source @relation.constant minus 0.5 times^times «x»^subtrahend", Y - X / 2),
        ("@relation.constant.up 100^by @relation.constant minus «x»^subtrahend", 100 - X),
        ("@relation.constant «x»^source times «y»^factor", X * Y),
        ("@relation.constant «x»^source over «flag»^divisor", X * COLUMNS["flag"].values),
        ("@relation.mean the average of «x»^source and «y»^source", (X + Y) / 2),
        ("@relation.min the lesser of «y»^source and «x»^source", X),
        ("@relation.constant.monotonic the running total of «x»^source", X.cumsum()),
        ("@relation.constant equals «x»^source @limit.saturating , capped at 55^high", X.clip(max=55)),
        ("@relation.constant twice^times «x»^source @level , between 0^low and 150^high", (2 * X).clip(max=150)),
    ],
)
def test_formula_is_exact(markup, expected):
    np.testing.assert_allclose(render_column(markup).values, expected)


@pytest.mark.parametrize(
    ("markup", "lag"),
    [
        ("@relation.constant «x»^source delayed by 5 steps^lag", 5),
        ("@relation.constant a copy of «x»^source @relation , two days^lag later", 48),
        ("@relation.constant «x»^source but 3 hours^lead early", -3),
    ],
)
def test_lag_moves_the_event_and_continues_the_cycle(markup, lag):
    values, labels, _ = render_column(markup)
    np.testing.assert_allclose(values, np.roll(X, lag))
    assert np.flatnonzero(labels).tolist() == [SPIKE_INDEX + lag]


def test_lag_does_not_copy_an_event_before_the_start():
    values, labels, _ = render_column("@relation.constant «x»^source delayed by 110 steps^lag")
    assert np.flatnonzero(values > 61).tolist() == np.flatnonzero(labels).tolist() == [SPIKE_INDEX + 110]


def test_fraction_of_a_step_is_interpolated():
    values = render_column("@relation.constant «y»^source delayed by 15 minutes^lag").values
    np.testing.assert_allclose(values[1:], 0.75 * Y[1:] + 0.25 * Y[:-1])


@pytest.mark.parametrize(("markup", "sign"), [("@relation follows", 1), ("@relation.negative is opposite to", -1)])
@pytest.mark.parametrize("kind", ["level", "limit"])
def test_follower_fills_its_range_with_the_event_of_its_source(markup, sign, kind):
    values, labels, _ = render_column(f"{markup} «x»^source @{kind} , between 1^low and 9^high")
    assert 1 <= values.min() < 1.2 and 8.8 < values.max() <= 9
    assert 0.99 < sign * compute_correlation(values, X) < 1
    assert np.flatnonzero(labels).tolist() == [(sign * values).argmax()]


def test_follower_has_its_own_level_and_events():
    markup = "@relation follows «x»^source @level , around 5^value @window.zero , off for steps 11^from to 20^until"
    values, labels, _ = render_column(markup)
    assert values[20:].mean() == pytest.approx(5, rel=0.02)
    assert not values[10:20].any()
    assert [LABEL_NAMES[x] for x in labels if x] == ["window"] * 10 + ["spike"]


def test_follower_is_rescaled_below_a_limit_that_would_clip_it():
    values = render_column("@relation follows «y»^source @limit , never above 1^high").values
    assert values.max() <= 1 and compute_correlation(values, Y) > 0.99


@pytest.mark.parametrize(
    "own", ["", "@walk a random walk from 9^initial", "@level around 9^value @season , daily^every"]
)
def test_several_correlations_are_exact(own):
    relations = "@relation.correlated r = 0.6^coefficient with «x»^source"
    relations += " @relation.correlated.negative and anticorrelated at 0.3^coefficient with «y»^source"
    values = render_column(f"{own} {relations}").values
    assert [compute_correlation(values, x) for x in (X, Y)] == pytest.approx([0.6, -0.3])


def test_correlation_of_returns_keeps_the_walk():
    markup = "@walk a walk from 80^initial with steps of 1%^std"
    values = render_column(f"{markup} @relation.correlated.returns , returns at 0.5^coefficient to «y»^source").values
    returns = np.diff(np.log(values))
    assert compute_correlation(returns, np.diff(np.log(Y))) == pytest.approx(0.5)
    assert (values[0], returns.std()) == pytest.approx((80, 0.01), rel=0.01)


def test_impossible_correlations_give_a_warning():
    spec = create_spec({"kind": "relation", "source": ["x", "y"], "coefficient": [0.95, -0.95]})
    with pytest.warns(UserWarning, match="impossible together"):
        render_column(spec)


@pytest.mark.parametrize(
    ("condition", "mask"),
    [
        ("«flag»^when is on", COLUMNS["flag"].values == 1),
        ("«flag»^when is 1^threshold", COLUMNS["flag"].values == 1),
        ("«flag»^unless is 0^threshold", COLUMNS["flag"].values == 0),
        ("«x»^unless is below 44^threshold", X < 44),
        ("«x»^when exceeds 500^threshold", X > 500),
    ],
)
def test_condition_switches_a_window(condition, mask):
    values, labels, _ = render_column(f"@level.constant exactly 10^value @window.up , doubled^times when {condition}")
    np.testing.assert_allclose(values, 10 + 10 * mask)
    np.testing.assert_array_equal(labels > 0, mask)


@pytest.mark.parametrize(
    ("component", "message"),
    [({"lag": LENGTH}, "does not fit"), ({"coefficient": 1.5}, "from -1 to 1"), ({"source": 3}, "name of a column")],
)
def test_impossible_relation_is_rejected(component, message):
    with pytest.raises(SpecError, match=message):
        render_column(create_spec({"kind": "relation", "source": "x"} | component))


def test_each_sample_draws_from_the_ranges():
    markup = "@level a level between 200^value and 900^upto @noise.zero , no noise"
    markup += " @window.down , and a dip of 10^by to 30%^upto for 2^for to 4 steps^upto"
    samples = np.array([render_column(markup, seed).values for seed in range(40)])
    levels, ratios = samples[:, 0], samples.min(1) / samples[:, 0]
    assert 200 <= levels.min() < 300 and 800 < levels.max() <= 900
    assert 0.7 <= ratios.min() < 0.73 and 0.87 < ratios.max() <= 0.9
    assert {*(samples < levels[:, None]).sum(1)} == {2, 3, 4}


def test_range_has_a_json_and_a_printed_form():
    spec = create_spec({"kind": "window", "for": {"between": ["30 minutes", "2 hours"]}})
    assert spec.to_dict()["components"][0]["for"] == {"between": ["30 minutes", "120 minutes"]}
    assert str(spec) == "window: for between 30 minutes and 120 minutes"


@pytest.mark.parametrize(
    "event",
    [
        {"kind": "spike", "count": 5},
        {"kind": "spike", "flags": ["decaying"], "to": 300},
        {"kind": "bump", "flags": ["down"]},
        {"kind": "window", "to": 0, "count": 2, "for": "5 hours"},
        {"kind": "window", "times": 2, "recovery": 12},
        {"kind": "window", "flags": ["repeat"], "to": 70, "from": {"time": "01:00"}, "until": {"time": "03:00"}},
    ],
)
def test_labels_are_the_points_that_an_event_changes(event):
    for seed in range(3):
        values, labels, _ = render_column(create_spec({"kind": "level", "value": 100}, event, NO_NOISE), seed)
        np.testing.assert_array_equal(labels > 0, values != 100)
        assert {LABEL_NAMES[x] for x in labels} == {"", event["kind"]}


def test_lasting_shifts_have_labels_at_their_first_points():
    spec = create_spec({"kind": "level", "value": 100}, {"kind": "shift", "times": 2, "count": 3}, NO_NOISE)
    values, labels, _ = render_column(spec)
    assert values[labels > 0].tolist() == [200, 400, 800]
    np.testing.assert_array_equal(labels[1:] > 0, np.diff(values) > 0)


@pytest.mark.parametrize("time", [{"part": "weekend"}, {"weekday": "Sunday"}, {"part": "night"}])
def test_usual_calendar_pattern_has_no_labels(time):
    window = {"kind": "window", "flags": ["repeat"], "times": 0.5, "at": time}
    values, labels, _ = render_column(create_spec({"kind": "level", "value": 100}, window, NO_NOISE))
    assert values.min() == 50 and not labels.any()
