import numpy as np
import pandas as pd
import pytest

import t2sfast
from t2sfast.generation import scenario
from tests.specification.support import NO_NOISE, create_spec

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HOURLY = {"start": "2025-03-03", "freq": "h"}
CAPTIONS = {
    "cpu": "follows web requests, between 10 and 90",
    "web_requests": "a level between 200 and 900 with a daily cycle, and an outage of 5 hours",
    "queue": "lags cpu by 3 hours",
    "total": "the sum of cpu and queue",
}


def test_table_holds_relations_and_labels():
    table = t2sfast.generate_df(CAPTIONS, 168, samples=8, seed=0, labels=True, **HOURLY)
    assert list(table) == ["unique_id", "ds", *CAPTIONS, *(f"{name}_event" for name in CAPTIONS)]
    assert table.groupby("unique_id").web_requests.median().std() > 100
    np.testing.assert_allclose(table.total, table.cpu + table.queue)
    assert table.cpu.between(10, 90).all()
    for _, entity in table.groupby("unique_id"):
        assert entity.ds.tolist() == pd.date_range(periods=168, **HOURLY).tolist()
        assert entity.cpu.corr(entity.web_requests) > 0.95 and entity.queue.corr(entity.cpu.shift(3)) > 0.99
        is_outage = entity.web_requests == 0
        assert is_outage.sum() == 5 and (is_outage == (entity.cpu_event == "window")).all()
        assert (is_outage.shift(3, fill_value=False) == (entity.queue_event != "")).all()


def test_entity_does_not_depend_on_batch_or_labels(monkeypatch):
    captions = CAPTIONS | {"shape": "rises, then levels off"}
    expected = t2sfast.generate_df(captions, 48, 4, 1, **HOURLY)
    monkeypatch.setattr(scenario, "MAX_BATCH_POINTS", 1)
    actual = t2sfast.generate_df(captions, 48, 3, 1, labels=True, **HOURLY)
    pd.testing.assert_frame_equal(actual[list(expected)], expected[: 3 * 48], rtol=0.01, atol=0.03)


@pytest.mark.parametrize("caption", ["a daily cycle", "a sine wave with a period of 24"])
def test_seasons_of_an_entity_are_in_phase(caption):
    table = t2sfast.generate_df({"first_metric": caption, "second_metric": caption}, 96, 6, 0)
    assert list(table)[:2] == ["unique_id", "step"]
    assert min(x.first_metric.corr(x.second_metric) for _, x in table.groupby("unique_id")) > 0.8


def test_one_caption_sets_the_calendar_of_all_columns():
    table = t2sfast.generate_df({"load": "hourly data around 40", "heat": "lags load by 1 day"}, 72, start="2025-03-03")
    assert table.ds.iloc[-1] == pd.Timestamp("2025-03-05 23:00")
    assert table.heat.corr(table.load.shift(24)) > 0.95


def test_column_name_can_be_an_ordinary_word():
    table = t2sfast.generate_df({"a": "a random walk from 50", "b": "twice a", "c": "a level of 7"}, 64, seed=0)
    np.testing.assert_allclose(table.b, 2 * table.a)
    assert table.c.mean() == pytest.approx(7, rel=0.05)


def test_trend_and_season_are_unbroken_beyond_the_length_of_the_dit():
    length, trend = 40_000, {"kind": "trend", "initial": 0, "slope": 0.01}
    spec = create_spec(trend, {"kind": "season", "flags": ["cosine"], "every": 1000, "amplitude": 5}, NO_NOISE)
    expected = 0.01 * np.arange(length) + 5 * np.cos(2 * np.pi * np.arange(length) / 1000)
    np.testing.assert_allclose(t2sfast.generate_df(spec, length).y, expected, atol=1e-6)
    shape = t2sfast.generate_df(create_spec({"kind": "shape", "text": "rises"}), length, seed=0).y
    assert shape[-1000:].mean() > shape[:1000].mean() + 0.5


def test_parsed_relation_can_be_edited_and_needs_a_table():
    spec = t2sfast.parse_caption("twice sales", 48, columns=["sales"])
    spec.components[0].arguments["times"] = [3]
    table = t2sfast.generate_df({"sales": "around 5", "cost": spec}, 48)
    np.testing.assert_allclose(table.cost, 3 * table.sales)
    with pytest.raises(ValueError, match="needs generate_df"):
        t2sfast.generate(spec, 48)


@pytest.mark.parametrize(
    ("captions", "options", "message"),
    [
        ({"cpu": "follows load", "load": "lags cpu by 2 steps"}, {}, "cycle: 'cpu' -> 'load' -> 'cpu'"),
        ({"cpu": "follows cpu"}, {}, "cycle: 'cpu' -> 'cpu'"),
        ({"requests": "rises", "cpu": "follows reqests"}, {}, "'cpu' refers to 'reqests'.*did you mean 'requests'"),
        ({"sales": "rises", "total": "the sum of sales and refunds"}, {}, "'refunds', which is not a column"),
        ({"cpu": "a spike at step 500"}, {}, "column 'cpu': step 500 is outside"),
        ({"cpu": " "}, {}, "column 'cpu': the caption is empty"),
        ({"ds": "rises"}, {}, "reserved"),
        ({}, {}, "1 to 1,000 columns"),
        ({"x": "rises", "x_event": "falls"}, {"labels": True}, "name of the labels"),
        ({"x": "hourly data around 5", "y": "monthly data around 9"}, {}, "share one calendar.*freq="),
        ("rises", {"start": "2025-03-03"}, "start= needs freq="),
        ("rises", {"length": 10**7 + 1}, "length must be an integer from 2 to 10,000,000"),
        ("rises", {"samples": 2**32 - 1}, "too large for memory"),
    ],
)
def test_invalid_scenario_is_rejected(captions, options, message):
    with pytest.raises(ValueError, match=message):
        t2sfast.generate_df(captions, **{"length": 96} | options)


@pytest.mark.parametrize(
    ("caption", "is_below"),
    [
        ("around 100, 50% higher when price is below 9", True),
        ("around 100, 50% higher when price is above 9", False),
        ("around 100, doubles whenever price drops under 9", True),
        ("around 100, up by 50% while price exceeds 9", False),
    ],
)
def test_condition_applies_on_the_stated_side(caption, is_below):
    table = t2sfast.generate_df({"price": "a straight line from 5 to 13", "units": caption}, 100, seed=0)
    assert ((table.units > 125) == (table.price < 9 if is_below else table.price > 9)).all()


def test_factor_applies_across_a_zero_at_the_center_of_its_window():
    source = "exactly 10, zero at step 5"
    window = {"kind": "window", "from": 2, "until": 8, "times": 2}
    spec = t2sfast.SeriesSpec.from_dict({"components": [{"kind": "relation", "source": "load", "times": 1}, window]})
    table = t2sfast.generate_df({"load": source, "heat": spec}, 12, seed=0)
    assert table.load[4] == 0
    np.testing.assert_allclose(table.heat, table.load * np.where(table.step.between(2, 8), 2, 1))
