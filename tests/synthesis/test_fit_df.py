import numpy as np
import pandas as pd
import pytest
import torch

import t2sfast
from t2sfast import Generator
from t2sfast.synthesis import training
from t2sfast.training import loop
from tests.support.tables import create_table

COLUMNS = ["load", "heat", "visits", "rain"]


@pytest.fixture(scope="module")
def table():
    return create_table()


@pytest.fixture(scope="module")
def base():
    return Generator.from_pretrained(device="cpu")


@pytest.fixture
def fit(base):
    def fit_table(table, steps=2, **options):
        return Generator(base.model, "cpu").fit_df(table, steps=steps, **options)

    return fit_table


@pytest.fixture(scope="module")
def fitted(table):
    return Generator.from_pretrained(device="cpu").fit_df(table, lengths=[24], steps=20)


@pytest.fixture(scope="module")
def samples(fitted):
    return fitted.generate_df(length=60, samples=40, seed=0)


def test_samples_keep_units_support_and_precision(table, samples):
    assert list(samples) == ["unique_id", "ds", *COLUMNS] and len(samples) == 2400
    assert samples.visits.dtype == np.int64 and set(samples.visits) <= set(table.visits)
    assert (samples.load == samples.load.round(1)).all() and (samples.heat != samples.heat.round(1)).any()
    assert samples[COLUMNS].min().ge(table[COLUMNS].min()).all()
    assert samples[COLUMNS].max().le(table[COLUMNS].max()).all()
    assert samples.load.mean() == pytest.approx(table.load.mean(), rel=0.02)
    assert samples.load.std() == pytest.approx(table.load.std(), rel=0.1)
    assert (samples.rain == 0).mean() > 0.4


def test_samples_keep_relations_and_daily_profile_across_windows(table, samples):
    steps = samples.groupby("unique_id")[["ds", *COLUMNS]].diff().dropna()
    assert (steps.ds == pd.Timedelta("1h")).all()
    assert steps.load.corr(steps.heat) == pytest.approx(table.load.diff().corr(table.heat.diff()), abs=0.02)
    assert steps.load.std() == pytest.approx(table.load.diff().std(), rel=0.1)
    expected_profile = table.groupby(table.date.dt.hour).load.mean()
    np.testing.assert_allclose(samples.groupby(samples.ds.dt.hour).load.mean(), expected_profile, atol=25)


def test_an_entity_depends_only_on_seed_and_number(fitted, samples):
    first = fitted.generate_df(length=60, samples=2, seed=0)
    assert first.ds.equals(samples.ds[:120])
    np.testing.assert_allclose(first.load, samples.load[:120], atol=1)
    assert np.abs(fitted.generate_df(length=60, samples=2, seed=1).load - first.load).mean() > 20


def test_other_columns_respond_to_known_values(fitted):
    load = np.repeat([400.0, 600.0], 18)
    result = fitted.generate_df(known={"load": load}, samples=8, seed=0, start="2025-01-06")
    assert result.ds[0] == pd.Timestamp("2025-01-06") and np.array_equal(result.load, np.tile(load, 8))
    assert np.abs(result.heat - result.load / 20).mean() < 0.5


def test_other_columns_respond_to_a_caption(fitted):
    result = fitted.generate_df({"load": "around 450, with a spike to 650 at step 10"}, 24, 4, 0, labels=True)
    assert (result.load[9::24] == 650).all() and (result.load_event[9::24] == "spike").all()
    assert result.heat[9::24].to_numpy() == pytest.approx(32.5, abs=1.5)


def test_saved_model_gives_the_same_table(fitted, samples, tmp_path):
    fitted.save_pretrained(tmp_path)
    loaded = Generator.from_pretrained(tmp_path, device="cpu")
    assert loaded.columns == COLUMNS
    pd.testing.assert_frame_equal(loaded.generate_df(length=60, samples=40, seed=0), samples)


def test_long_table_with_gaps_and_a_time_zone(fit, table):
    frame = pd.concat([table[:300].assign(unique_id="a"), table[100:500].assign(unique_id="b")], ignore_index=True)
    frame["date"] = frame.date.dt.tz_localize("Europe/Paris")
    frame.loc[50:70, "heat"] = np.nan
    result = fit(frame).generate_df(samples=4, seed=0)
    assert str(result.ds.dt.tz) == "Europe/Paris" and len(result) == 4 * 48
    assert result.load.corr(result.heat) > 0.95


def test_32_columns_without_times_keep_their_correlations(fit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(900, 3)) @ rng.normal(size=(3, 32)) + 0.1 * rng.normal(size=(900, 32)))
    frame = frame.add_prefix("sensor_").assign(constant=7.5)
    result = fit(frame, lengths=8).generate_df(samples=100, seed=0)
    assert result.step.max() == 8 and (result.constant == 7.5).all()
    assert np.nanmean(np.abs(result[list(frame)].corr() - frame.corr()).to_numpy()) < 0.06


def test_interrupted_run_resumes_to_the_same_weights(fit, table, tmp_path, monkeypatch):
    expected = fit(table, steps=4, lengths=8)._table_model.network.state_dict()
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    sample_batch, steps = training._sample_batch, []

    def interrupt_once(dataset, starts, count, seed, device):
        if len(seed) > 1:
            steps.append(seed[1])
            if steps == [0, 1, 2]:
                raise KeyboardInterrupt
        return sample_batch(dataset, starts, count, seed, device)

    monkeypatch.setattr(training, "_sample_batch", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        fit(table, steps=4, lengths=8, checkpoint=tmp_path)
    resumed = fit(table, steps=4, lengths=8, checkpoint=tmp_path)
    assert steps.count(0) == 1
    torch.testing.assert_close(resumed._table_model.network.state_dict(), expected, rtol=0, atol=0)


def test_evaluation_scores_the_model_beside_the_untuned_one(fitted, table):
    result = t2sfast.evaluate(fitted, table, windows=60)
    errors = result.scores["step_correlation_error"]["24"]
    assert errors["model"] < 0.06 < errors["untuned"]
    assert result.copies["copies"]["24"]["model"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"captions": {"cpu": "rises"}}, "has the column 'cpu'"),
        ({"captions": {"load": "rises"}, "known": {"load": [1.0, 2.0]}}, "both a caption and known"),
        ({"known": {"load": np.ones(30)}, "length": 10}, "exceeds length=10"),
        ({"freq": "D"}, "differs from the fitted table's step"),
    ],
)
def test_invalid_request_names_its_cause(fitted, arguments, message):
    with pytest.raises(ValueError, match=message):
        fitted.generate_df(**arguments)


def test_invalid_table_names_its_cause(fit, table):
    with pytest.raises(ValueError, match="needs 100 consecutive points"):
        fit(table[:50], lengths=100)
    with pytest.raises(ValueError, match="select at most 64"):
        fit(pd.DataFrame(np.random.default_rng(0).normal(size=(20, 65))).add_prefix("x"))
