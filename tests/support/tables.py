"""A small table with known relations, for the tests of table models."""

import numpy as np
import pandas as pd


def create_table(row_count=1200, seed=0):
    """Hourly rows: a load that peaks at noon, a heat that follows it, whole-number visits and sparse rain."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=row_count, freq="h")
    noise = pd.Series(rng.normal(size=row_count)).ewm(alpha=0.3).mean().to_numpy()
    load = 500 - 100 * np.cos(2 * np.pi * times.hour.to_numpy() / 24) + 100 * noise
    columns = {
        "load": load.round(1),
        "heat": (load / 20 + 0.2 * rng.normal(size=row_count)).round(2),
        "visits": rng.poisson(4, row_count),
        "rain": (rng.exponential(3, row_count) * (rng.random(row_count) < 0.2)).round(1),
    }
    return pd.DataFrame({"date": times, **columns})
