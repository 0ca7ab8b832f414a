"""Measure the forecaster. This produces the tables in docs/mr-cdm.md.

pip install ".[bench]"
python -m bench.quality.forecast [--only headline,baselines,chronos2,covariates,paths,speed]

Needs the reference data (T2SFAST_SHARED, by default ../shared). Series are split 70/10/20 in time, and scores are
in the data's units.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from bench.quality.forecast_baselines import (
    build_arima_predictor,
    build_chronos_predictor,
    build_csdi_sampler,
    build_lstm_predictor,
)
from bench.quality.forecast_data import load_covariate_table, load_path_windows, load_series
from bench.speed.harness import time_interleaved
from t2sfast import Forecaster
from t2sfast.evaluation import backtest
from t2sfast.evaluation.backtest import DECILES, Prediction, Scores, summarise
from t2sfast.forecasting.history import History

MAIN_SERIES = LUFL, WEATHER, VICTORIA = "ETTh1 LUFL", "Weather OT", "Victoria Demand"
SCORE_HEADINGS = "MSE", "MAE", "CRPS", "80% coverage"


def print_row(*cells: Any) -> None:
    print(
        "|",
        " | ".join(cell if isinstance(cell, str) else f"{float(f'{cell:.4g}'):,g}" for cell in cells),
        "|",
        flush=True,
    )


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def load_training_split(name: str) -> np.ndarray:
    y = load_series(name)
    return y[: backtest.split(len(y))[0]]


def sample_marginals(forecaster: Forecaster, histories: list[np.ndarray], horizon: int) -> np.ndarray:
    """Return (windows, 100, horizon), as `predict_df` computes it."""
    items = [History(history[None]) for history in histories]
    return np.concatenate(forecaster.engine.sample_paths(items, horizon, 100, 0, marginals_only=True))


def score_forecaster(forecaster: Forecaster, y: np.ndarray) -> Scores:
    """The windows of `backtest.backtest` at horizon 96, each with its whole history."""
    origins = range(backtest.split(len(y))[1], len(y) - 95, backtest.STRIDE)
    samples = sample_marginals(forecaster, [y[max(origin - forecaster.context, 0) : origin] for origin in origins], 96)
    return backtest.score(summarise(samples), np.array([y[origin : origin + 96] for origin in origins]))


def report_headline(minutes: float = 1) -> None:
    """Arrays without timestamps. The fit reads the training and validation periods."""
    print_header("Series", "Model", *SCORE_HEADINGS)
    for name in MAIN_SERIES:
        y = load_series(name)
        print_row(name, "zero-shot, context 96", *score_forecaster(Forecaster(96, 96), y))
        print_row(name, "zero-shot", *score_forecaster(Forecaster(96), y))
        forecaster = Forecaster(96).fit(y[: backtest.split(len(y))[1]], minutes=minutes, seed=42)
        print_row(name, "fine-tuned", *score_forecaster(forecaster, y))


def report_baselines() -> None:
    """Score the baselines on the same windows as `report_headline`, with a context of 96."""
    print_header("Series", "Model", *SCORE_HEADINGS)
    for name in MAIN_SERIES:
        y = load_training_split(name)
        histories, futures = backtest.windows(y, 96, 96)
        models = {
            "Seasonal naive": backtest.seasonal_naive(histories, futures, backtest.best_season(histories, futures)),
            "Linear map": backtest.linear_map(histories, futures),
            "ARIMA(2,1,2)": build_arima_predictor(y, 96),
            "LSTM": build_lstm_predictor(y, 96, 96, steps=300),
            "Chronos-Bolt small": build_chronos_predictor("amazon/chronos-bolt-small", 96),
        }
        for model, predict in models.items():
            print_row(name, model, *backtest.backtest(predict, load_series(name), 96, 96))


def report_chronos_2() -> None:
    print_header("Series", "Model", *SCORE_HEADINGS)
    predict = build_chronos_predictor("amazon/chronos-2", 96)
    for name in MAIN_SERIES:
        print_row(name, "Chronos-2", *backtest.backtest(predict, load_series(name), 96, 96))


def score_covariates(table: pd.DataFrame, origins: range, horizon: int, columns: list[str]) -> Scores:
    """`table` has the columns `ds` and `y`, and perhaps `unique_id`. `origins` are indices of its distinct times."""
    forecaster, times, levels = Forecaster.from_pretrained(), np.unique(table["ds"]), DECILES.tolist()
    keys, results, futures = [name for name in ("unique_id", "ds") if name in table], [], []
    for origin in origins:
        history, future = table[table["ds"] < times[origin]], table[table["ds"].isin(times[origin : origin + horizon])]
        with warnings.catch_warnings(action="ignore"):
            options = {"future": future[keys + columns]} if columns else {}
            results.append(forecaster.predict_df(history, levels, horizon=horizon, columns="y", **options))
        futures.append(future["y"].to_numpy())
    statistics = pd.concat(results).iloc[:, 2:].to_numpy().T
    return backtest.score(Prediction(statistics[0], statistics[1:]), np.concatenate(futures))


def report_covariates() -> None:
    """Zero-shot. The bike windows are in the last quarter of that set, which pretraining leaves out."""
    print_header("Series", "Covariates", *SCORE_HEADINGS)
    for name, horizon, window_count, stride in (
        ("Bike rentals", 48, 40, 101),
        ("Victoria Demand", 96, 30, 571),
        ("European load", 48, 12, 48),
    ):
        table = load_covariate_table(name)
        last_origin = table["ds"].nunique() - horizon
        origins = range(last_origin, last_origin - window_count * stride, -stride)
        for columns in [], [column for column in table if column not in ("unique_id", "ds", "y")]:
            print_row(name, ", ".join(columns) or "none", *score_covariates(table, origins, horizon, columns))


def _reorder_samples(samples: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.take_along_axis(np.sort(samples, 1), scores.argsort(1).argsort(1), 1)


def _fit_gaussian_copula(samples: np.ndarray, futures: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a square root of the correlation of the targets' normal scores, shrunk toward its Toeplitz form."""
    below, tied = (samples < futures[:, None]).sum(1), (samples == futures[:, None]).sum(1)
    ranks = (below + rng.random(futures.shape) * (tied + 1)) / (samples.shape[1] + 1)
    correlation = np.corrcoef(torch.special.ndtri(torch.from_numpy(ranks)).numpy().T)
    lags = np.abs(np.subtract.outer(*[np.arange(len(correlation))] * 2))
    toeplitz = (np.bincount(lags.ravel(), correlation.ravel()) / np.bincount(lags.ravel()))[lags]
    eigenvalues, eigenvectors = np.linalg.eigh((correlation + toeplitz) / 2)
    return eigenvectors * np.sqrt(eigenvalues.clip(min=0))


def report_paths() -> None:
    """The CRPS of each window's total and maximum, relative to independent draws from the same quantiles.

    The Gaussian copula is fitted to each set: to its odd windows for the even ones, and the reverse.
    """
    print_header("Set", "Windows", "Total, diffusion", "Total, copula", "Maximum, diffusion", "Maximum, copula")
    rng, rows = np.random.default_rng(0), []
    for name, (histories, futures) in load_path_windows().items():
        forecasts = Forecaster.from_pretrained().predict(histories, horizon=futures.shape[1])
        paths = np.array([forecast.samples for forecast in forecasts])
        noise = rng.normal(size=paths.shape)
        correlated = np.empty_like(noise)
        for fold in 0, 1:
            correlated[fold::2] = (
                noise[fold::2] @ _fit_gaussian_copula(paths[1 - fold :: 2], futures[1 - fold :: 2], rng).T
            )
        scales, ratios = np.array([np.abs(np.diff(history)).mean() + 1e-9 for history in histories]), []
        for reduce in np.sum, np.max:
            scores = [
                backtest.score(summarise(reduce(samples, -1) / scales[:, None]), reduce(futures, -1) / scales).crps
                for samples in (_reorder_samples(paths, noise), paths, _reorder_samples(paths, correlated))
            ]
            ratios += [score / scores[0] for score in scores[1:]]
        print_row(name, len(histories), *ratios)
        rows.append(ratios)
    print_row("Geometric mean", "", *np.exp(np.log(rows).mean(0)))


def report_sampling_speed() -> None:
    """Neither model's speed depends on its weights. CSDI's time per path does not decrease with the batch size."""
    history = load_training_split(LUFL)[None, -96:]
    sample_mrcdm, sample_csdi = (
        partial(Forecaster(96).predict, list(history)),
        partial(build_csdi_sampler(load_training_split(LUFL), 96, 96, 1), history),
    )
    print_header("Paths", "Threads", "MR-CDM, ms", "CSDI, ms", "Ratio")
    for path_count in (1, 16):
        seconds = time_interleaved(
            {"mrcdm": partial(sample_mrcdm, path_count), "csdi": partial(sample_csdi, path_count)}, 3
        )
        print_row(
            path_count,
            torch.get_num_threads(),
            1e3 * seconds["mrcdm"],
            1e3 * seconds["csdi"],
            seconds["csdi"] / seconds["mrcdm"],
        )
    print_row(
        100, torch.get_num_threads(), 1e3 * time_interleaved({"mrcdm": partial(sample_mrcdm, 100)})["mrcdm"], "", ""
    )


REPORTS: dict[str, Callable[[], None]] = {
    "headline": report_headline,
    "baselines": report_baselines,
    "chronos2": report_chronos_2,
    "covariates": report_covariates,
    "paths": report_paths,
    "speed": report_sampling_speed,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join(REPORTS), help="the tables to print")
    for report_name in parser.parse_args().only.split(","):
        REPORTS[report_name]()
