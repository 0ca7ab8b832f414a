"""Convert pandas objects to a forecaster's input arrays, and forecasts to tables and charts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from t2sfast.data.cells import DataFrameSource
from t2sfast.data.covariates import CovariateOptions
from t2sfast.data.io.table import build_table
from t2sfast.data.io.timestamps import parse_frequency
from t2sfast.data.messages import InputError, Option, emit_warnings
from t2sfast.data.panel import Panel, panel_of
from t2sfast.forecasting.engine import Engine
from t2sfast.forecasting.result import Forecast
from t2sfast.forecasting.segments import (
    MultivariateSegment,
    align_columns,
    find_contiguous_segments,
    join_segments,
    select_histories,
)
from t2sfast.utils.validation import is_iterable_argument, to_list, validate_float

SUMMARY_POINTS = 2**18


def validate_levels(quantiles: Any) -> list[float]:
    levels = to_list(quantiles, "quantiles") if is_iterable_argument(quantiles) else [quantiles]
    return list(dict.fromkeys(validate_float(level, "a quantile", 0, 1) for level in levels))


def read_frame(
    frame: pd.DataFrame | pd.Series,
    engine: Engine | type[Engine],
    horizon: int | None,
    *,
    future: pd.DataFrame | None = None,
    covariates: Any = None,
    holidays: str | None = None,
    **read_options: Any,
) -> Panel:
    """Read `frame` with the covariates that `engine` can use. `read_options` go to `panel_of`."""
    names = (
        []
        if covariates is None
        else [str(name) for name in (covariates if is_iterable_argument(covariates) else [covariates])]
    )
    source = DataFrameSource(Path(), decimal=read_options.get("decimal"), dayfirst=read_options.get("dayfirst"))
    options = CovariateOptions(names, None if future is None else build_table(source, future), holidays, horizon)
    return panel_of(frame, **read_options, covariate_options=check_covariate_support(options, engine))


def check_covariate_support(options: CovariateOptions, engine: Engine | type[Engine]) -> CovariateOptions | None:
    """Return `options`, or None if `engine` reads no covariates and none was requested."""
    if engine.is_pretrained:
        return options
    for name, value in ("future", options.future), ("covariates", options.columns), ("holidays", options.holidays):
        if value:
            raise InputError(Option(name), " needs the pretrained forecaster; this model reads no covariates")
    return None


def prepare_histories(
    panel: Panel, engine: Engine | type[Engine], fitted_columns: list[str] | None, context: int, joint: bool
) -> tuple[list[MultivariateSegment], list[str]]:
    """Return the history of each forecast, and warnings. This reorders and joins the segments of `panel` in place."""
    align_columns(panel, engine.variable_count, fitted_columns)
    if engine.is_pretrained:
        join_segments(panel, context)
    return select_histories(panel, joint or engine.variable_count > 1, context, engine.min_length)


def count_future_steps(panel: Panel) -> int:
    """The number of steps after the history that have covariates in every series."""
    return min(segment.covariates.future_count if segment.covariates else 0 for segment in panel.series)


def read_training_segments(
    frame: pd.DataFrame | pd.Series,
    engine: type[Engine],
    horizon: int | None,
    *,
    joint: bool = False,
    warning_prefix: str = "",
    **read_options: Any,
) -> tuple[list[MultivariateSegment], list[str]]:
    """Return the segments and the column names. `read_options` go to `read_frame`."""
    panel = read_frame(frame, engine, horizon, **read_options)
    emit_warnings(warning_prefix + message for message in panel.notes)
    return find_contiguous_segments(panel, joint), panel.columns


def get_step_days(freq: str) -> float:
    """The mean length of a step of a pandas frequency."""
    times = pd.date_range("2001-01-01", periods=61, freq=parse_frequency(freq), unit="us")
    return (times[-1] - times[0]) / pd.Timedelta(days=60)


def _summarize_forecasts(forecasts: Iterable[Forecast], levels: list[float]) -> Iterator[np.ndarray]:
    """Yield (variables, horizon, 1 + levels) for groups of forecasts, which are treated as variables of one."""
    remaining = iter(forecasts)
    for first in remaining:
        group = [first, *islice(remaining, SUMMARY_POINTS // first.samples.size)]
        samples = np.concatenate([np.atleast_3d(item.samples).T for item in group])
        combined = Forecast(samples.T, first.history)
        yield np.concatenate([combined.mean[None], combined.quantile(levels)]).T


def build_forecast_table(
    panel: Panel, histories: list[MultivariateSegment], forecasts: Iterable[Forecast], levels: list[float]
) -> pd.DataFrame:
    """Return one row per series and forecast step. A wide table's column names become ids."""
    summaries = list(_summarize_forecasts(forecasts, levels))
    segments, horizon = [segment for history in histories for segment in history.segments], summaries[0].shape[1]
    times = [item.grid.get_times_after(history.end - 1, horizon) for history in histories for item in history.segments]
    series_indices = np.repeat(np.arange(len(segments)), horizon)
    ids = panel.ids.loc[[segment.id for segment in segments]] if panel.ids.shape[1] else pd.DataFrame()
    if ids.empty or len(panel.columns) > 1:
        ids = ids.assign(**{"unique_id" if ids.empty else "column": [segment.column for segment in segments]})
    names = ["mean", *(f"{level:.12g}" for level in levels)]
    values = pd.DataFrame(np.concatenate(summaries).reshape(-1, len(names)), columns=names)
    return pd.concat(
        [
            ids.iloc[series_indices].reset_index(drop=True),
            pd.DataFrame({panel.time_column: times[0].append(times[1:])}),
            values,
        ],
        axis=1,
    )


def plot_forecasts(
    histories: Sequence[MultivariateSegment], forecasts: Sequence[Forecast], path: Path, shows_actuals: bool = False
) -> None:
    """Save a fan chart on the table's time axis. `forecasts` may cover only the first of `histories`.

    With `shows_actuals`, the table's values after each history are drawn over its forecast.
    """
    from t2sfast.plotting.fan_chart import plot_fan_chart, split_variables

    subplots, columns = [], [segment.column for history in histories for segment in history.segments]
    has_one_column = len(set(columns)) == 1
    for history, forecast in zip(histories, forecasts, strict=False):
        times = history.segments[0].grid.get_times(history.end + np.arange(-len(forecast.history), len(forecast.mean)))
        titles = [(has_one_column and segment.id) or segment.name for segment in history.segments]
        actuals = history.get_following_values(len(forecast.mean)) if shows_actuals else None
        subplots += split_variables(titles, forecast.history, forecast.samples, forecast.mean, times, actuals)
    plot_fan_chart(subplots, len(columns), path)
