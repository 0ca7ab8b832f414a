"""Forecasting without PyTorch: validation, and conversion of arrays and tables to histories for an `Engine`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import batched
from typing import TYPE_CHECKING, Any

import numpy as np

from t2sfast.data.messages import emit_warnings
from t2sfast.forecasting.engine import Engine
from t2sfast.forecasting.history import History
from t2sfast.forecasting.preprocessing import is_series_list, is_tabular, to_matrix
from t2sfast.forecasting.result import Forecast
from t2sfast.utils.validation import RowError, check_memory, resolve_seed, validate_integer

if TYPE_CHECKING:
    import pandas as pd

    from t2sfast.data.panel import Panel
    from t2sfast.forecasting.segments import MultivariateSegment

DEFAULT_HORIZON, MAX_HORIZON = 96, 2048
MAX_CONTEXT = 10_080  # 60 weeks of hours, so that an hourly history includes last year's holidays
MAX_SAMPLES = 100_000
MAX_POINTS_PER_CHUNK = 2**22  # of histories and sample paths that `predict_segments` holds in memory at once


class BaseForecaster(ABC):
    def __init__(self, horizon: int | None, context: int) -> None:
        self.has_own_horizon = horizon is not None  # if not, future covariates determine the horizon
        self.horizon = DEFAULT_HORIZON if horizon is None else validate_integer(horizon, "horizon", 1, MAX_HORIZON)
        self.context = validate_integer(context, "context", 2, MAX_CONTEXT)
        self.columns: list[str] | None = None  # the variables' names, if fitted on a DataFrame

    @property
    @abstractmethod
    def engine(self) -> Engine:
        """The model. Raises ValueError if it needs a fit first."""

    def predict(
        self,
        history: Any,
        samples: int = 100,
        seed: int | None = 0,
        *,
        horizon: int | None = None,
        freq: str | None = None,
        **covariate_options: Any,
    ) -> Any:
        """Sample paths of the points that follow `history`.

        Args:
            history: An array of shape (time,) or (time, variables) with NaN for missing values, a pandas object with
                one series, or a list of these. The model reads up to the last `context` points. Earlier points
                only determine whether the paths are whole numbers, and whether they are clipped at zero.
            samples: The number of paths per history, up to 100,000. Default: 100.
            seed: The noise seed, or None for a random one. Default: 0.
            horizon: The number of points, up to 2,048. Default: as in `predict_df`.
            freq: A pandas frequency, such as "h". For an array it gives the seasonal periods, and a pandas object is
                averaged to it. Default: None, which uses the timestamps, or else finds the periods in the values.
            **covariate_options: For a pandas object: `future`, `covariates` and `holidays`, as in `predict_df`.

        Returns:
            A `Forecast` whose `samples` has shape (samples, horizon[, variables]), or a list of them for a list.
        """
        sample_count, seed = validate_integer(samples, "samples", 1, MAX_SAMPLES), resolve_seed(seed)
        is_batch = is_series_list(history) or (isinstance(history, list | tuple) and not history)
        items, histories, has_variable_axis = list(history) if is_batch else [history], [], []
        if covariate_options and not all(map(is_tabular, items)):
            raise TypeError(f"predict got the keyword {next(iter(covariate_options))!r}, which needs a DataFrame")
        for row, item in enumerate(items):
            if is_tabular(item):
                panel, segments, horizon = self._read_table(item, horizon, True, freq=freq, **covariate_options)
                if len(panel.ids) > 1:
                    raise ValueError(f"the table contains {len(panel.ids):,} series; forecast it with predict_df")
                histories.append(segments[0].to_history(horizon, self.context))
            else:
                histories.append(self._read_array(item, freq, row if is_batch else None))
            has_variable_axis.append(np.ndim(item) > 1)
        horizon = self.validate_horizon(self.horizon if horizon is None else horizon)
        check_memory(2 * sum(len(item.values) for item in histories) * sample_count * horizon)
        try:
            paths = self.engine.sample_paths(histories, horizon, sample_count, seed, marginals_only=False)
        except RowError as error:
            raise (error if is_batch else ValueError(error.message)) from None
        forecasts = list(map(self._build_forecast, histories, paths, has_variable_axis))
        return forecasts if is_batch else forecasts[0]

    def predict_df(
        self,
        frame: "pd.DataFrame | pd.Series",
        quantiles: Any = (0.1, 0.5, 0.9),
        samples: int = 100,
        seed: int | None = 0,
        *,
        horizon: int | None = None,
        future: "pd.DataFrame | None" = None,
        covariates: Any = None,
        holidays: str | None = None,
        **read_options: Any,
    ) -> "pd.DataFrame":
        """Forecast every series in a table.

        Args:
            frame: A table in long or wide format. Trailing rows with an empty target give future covariate values.
            quantiles: A quantile level from 0 to 1, or a list of levels. Default: (0.1, 0.5, 0.9).
            samples: The number of samples per step, from which the mean and quantiles are computed. Default: 100.
            seed: The noise seed, or None for a random one. The pretrained model needs none here. Default: 0.
            horizon: The number of points, up to 2,048. Default: the forecaster's own; for the bundled one, the number
                of future rows, or else 96.
            future: A table with the time column, optionally the id columns, and covariates that `frame` also has.
                Default: None.
            covariates: The covariate columns. Default: those that have values in `future` or in the trailing rows.
            holidays: A country whose public holidays are a covariate, such as "DE" or "US-CA". Default: None.
            **read_options: Keywords of `t2sfast.data.panel.panel_of`, such as `columns` and `id_column`.

        Returns:
            One row per series and forecast step, with the id columns, the time, `mean` and one column per quantile.
        """
        from t2sfast.forecasting.dataframes import build_forecast_table, validate_levels

        levels, sample_count = validate_levels(quantiles), validate_integer(samples, "samples", 1, MAX_SAMPLES)
        panel, segments, horizon = self._read_table(
            frame, horizon, False, future=future, covariates=covariates, holidays=holidays, **read_options
        )
        return build_forecast_table(
            panel, segments, self.predict_segments(segments, sample_count, seed, horizon), levels
        )

    def predict_segments(
        self, segments: list["MultivariateSegment"], samples: int, seed: int | None, horizon: int
    ) -> Iterator[Forecast]:
        """Yield each segment's forecast, whose samples need not form paths. An error names the segment."""
        seed, max_length = resolve_seed(seed), max(segment.end - segment.start for segment in segments)
        point_count = (samples * (self.engine.max_horizon or horizon) + 8 * max_length) * len(segments[0].segments)
        check_memory(2 * point_count)
        for chunk in batched(segments, max(MAX_POINTS_PER_CHUNK // point_count, 1)):
            histories = [segment.to_history(horizon, self.context) for segment in chunk]
            try:
                paths = self.engine.sample_paths(histories, horizon, samples, seed, marginals_only=True)
            except RowError as error:
                raise ValueError(f"{chunk[error.row].name}: {error.message}") from None
            yield from map(self._build_forecast, histories, paths, (len(item.values) > 1 for item in histories))

    def validate_horizon(self, horizon: int) -> int:
        horizon, limit = validate_integer(horizon, "horizon", 1, MAX_HORIZON), self.engine.max_horizon
        if limit and horizon > limit:
            raise ValueError(f"horizon is {horizon}, but this model was fitted to forecast {limit} points")
        return horizon

    def get_config(self) -> dict[str, Any]:
        """Return the `config.json` entries that saved and exported forecasters have in common."""
        horizon = self.horizon if self.has_own_horizon else None
        return {
            "horizon": horizon,
            "context": self.context,
            "variables": self.engine.variable_count,
            "columns": self.columns,
        }

    def _read_table(
        self, frame: Any, horizon: int | None, joint: bool, **read_options: Any
    ) -> tuple["Panel", list["MultivariateSegment"], int]:
        """Also return the histories in the table, and the horizon."""
        from t2sfast.forecasting import dataframes

        if horizon is not None or self.has_own_horizon:
            horizon = self.validate_horizon(self.horizon if horizon is None else horizon)
        panel = dataframes.read_frame(frame, self.engine, horizon, default_columns=self.columns or (), **read_options)
        segments, messages = dataframes.prepare_histories(panel, self.engine, self.columns, self.context, joint)
        emit_warnings([*panel.notes, *messages])
        return panel, segments, self.validate_horizon(horizon or dataframes.count_future_steps(panel) or self.horizon)

    def _read_array(self, series: Any, freq: str | None, row: int | None) -> History:
        matrix, engine = to_matrix(series, "the history" if row is None else f"history[{row}]"), self.engine
        is_columnwise = engine.variable_count == 1 and (engine.is_pretrained or len(matrix) == len(self.columns or ()))
        if len(matrix) != engine.variable_count and not is_columnwise:
            message = (
                f"the history has {len(matrix):,} variables, and the model was fitted on {engine.variable_count:,}; "
                "time is the first axis, and several series must be passed as a list"
            )
            raise ValueError(message) if row is None else RowError(row, message)
        if freq is None:
            return History(matrix)
        from t2sfast.forecasting.dataframes import get_step_days

        return History(matrix, get_step_days(freq))

    def _build_forecast(self, history: History, paths: np.ndarray, has_variable_axis: bool) -> Forecast:
        context = history.values.T[-self.context :].copy()
        samples = np.ascontiguousarray(np.moveaxis(paths, 0, -1))
        return Forecast(samples, context) if has_variable_axis else Forecast(samples[..., 0], context[:, 0])
