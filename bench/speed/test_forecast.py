"""The bundled forecaster against Chronos-Bolt tiny, and its sample paths against the same weights in eager PyTorch."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import t2sfast
from bench.speed.harness import measure_peak_memory
from t2sfast.ops import Runtime

DECILES = (np.arange(1, 10) / 10).tolist()


def build_table(series_count, min_length, max_length, freq, period):
    """Seasonal random walks in long format, which end at the same time."""
    rng, times = np.random.default_rng(0), pd.date_range(end="2024-01-01", periods=max_length, freq=freq)
    lengths = rng.integers(min_length, max_length + 1, series_count)
    indices = np.concatenate([np.arange(max_length - length, max_length) for length in lengths])
    walks = np.concatenate([rng.normal(size=length).cumsum() for length in lengths])
    values = 100 + walks + 5 * np.sin(2 * np.pi * indices / period)
    return pd.DataFrame({"unique_id": np.arange(series_count).repeat(lengths), "ds": times[indices], "y": values})


@pytest.fixture(scope="module")
def forecaster():
    return t2sfast.Forecaster.from_pretrained(device="cpu")


@pytest.fixture(scope="module")
def chronos():
    module = pytest.importorskip("chronos", reason="needs the bench extra")
    return module.BaseChronosPipeline.from_pretrained("amazon/chronos-bolt-tiny", device_map="cpu", use_kernels=False)


@pytest.mark.parametrize(
    ("shape", "horizon"),
    [((1500, 50, 130, "MS", 12), 18), ((100, 2048, 2048, "h", 24), 48)],
    ids=["1,500 monthly series", "100 contexts of 2,048"],
)
def test_predict_df(comparison, forecaster, chronos, shape, horizon):
    table = build_table(*shape)
    options = {"prediction_length": horizon, "quantile_levels": DECILES, "id_column": "unique_id"}
    baseline = partial(chronos.predict_df, table, timestamp_column="ds", target="y", **options)
    comparison(
        partial(forecaster.predict_df, table, DECILES, horizon=horizon), {"Chronos-Bolt tiny": baseline}, rounds=3
    )


@pytest.mark.parametrize(("count", "horizon"), [(1, 96), (20, 18), (20, 96)])
def test_sample_paths(comparison, forecaster, count, horizon):
    """Times 100 paths per history."""
    histories = list(build_table(count, 300, 300, "h", 24).y.to_numpy().reshape(count, -1))
    eager = t2sfast.Forecaster.from_pretrained(device="cpu")
    eager.engine.runtime = Runtime()
    calls = [partial(item.predict, histories, horizon=horizon) for item in (forecaster, eager)]
    comparison(calls[0], {"eager fp32": calls[1]}, rounds=3)


def test_memory_of_many_series(benchmark, forecaster):
    table = build_table(100_000, 50, 130, "MS", 12)
    call = partial(measure_peak_memory, partial(forecaster.predict_df, table, horizon=18))
    print(f"100,000 series: {benchmark.pedantic(call, rounds=1) / 1e9:.2f} GB")
