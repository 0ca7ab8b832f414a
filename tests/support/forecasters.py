"""Forecasters and synthetic series for the forecasting tests."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from t2sfast import Forecaster

LEGACY_DIRECTORY = Path(__file__).parents[1] / "compatibility/fixtures/forecaster-format-1"

HORIZON, ROW_COUNT = 6, 240
SINE = np.sin(np.arange(ROW_COUNT + HORIZON) * np.pi / 6)
NOISY_SINE = (SINE + np.random.default_rng(0).normal(0, 0.05, len(SINE)))[:ROW_COUNT]


def generate_seasonal_series(length, seed=0, noise_std=0.2):
    noise = np.random.default_rng(seed).normal(0, noise_std, length)
    return 10 + 2 * np.sin(2 * np.pi * np.arange(length) / 12) + noise


def build_frame(freq="h", start="2024-01-01", tz=None, y=NOISY_SINE):
    return pd.DataFrame(
        {"ds": pd.date_range(start, periods=len(y) if np.ndim(y) else ROW_COUNT, freq=freq, tz=tz), "y": y}
    )


def build_promotion_frame(length=214, seed=0):
    """A promotion adds 60 to a level of 100, with a noise of 5."""
    rng = np.random.default_rng(seed)
    is_promoted = rng.random(length) < 0.2
    return build_frame("D", y=100 + 60 * is_promoted + rng.normal(0, 5, length)).assign(promo=is_promoted.astype(int))


@cache
def load_forecaster(horizon=HORIZON):
    """The bundled forecaster, which tests share and must not fit."""
    return Forecaster(horizon, device="cpu")


def fit_forecaster(y, horizon=12, steps=1, **options):
    return Forecaster(horizon, device="cpu").fit(y, steps=steps, **options)
