"""Fan charts: the history, the mean forecast, and the central 50%, 80% and 95% intervals of the sample paths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator
from matplotlib.figure import Figure

from t2sfast.plotting.common import BLUE, GREY, MAX_SUBPLOTS, create_subplots, save_figure, style_axes

INTERVAL_COLORS = {95: "#dbe8f4", 80: "#b7d1e8", 50: "#8bb5d9"}  # keyed by coverage in percent
MIN_HISTORY_POINTS, HISTORY_HORIZONS = 96, 3  # the longer of these is drawn


class SubplotData(NamedTuple):
    title: str
    history: np.ndarray  # (time)
    samples: np.ndarray  # (samples, horizon)
    mean: np.ndarray  # (horizon)
    times: Any  # a pandas index of length time + horizon, or None to count steps from the forecast origin
    actuals: np.ndarray | None = None  # (horizon): the true values, in a backtest


def plot_fan_chart(subplots: Sequence[SubplotData], series_count: int, path: str | Path | None = None) -> Figure:
    """`subplots` holds the first of `series_count` series. The figure is saved unless `path` is None."""
    figure, all_axes = create_subplots([subplot.title for subplot in subplots[:MAX_SUBPLOTS]])
    for axes, subplot in zip(all_axes, subplots, strict=False):
        _draw_subplot(axes, subplot)
    title = f"Showing the first {len(all_axes)} of {series_count:,} series" if len(all_axes) < series_count else None
    figure.legend(
        *all_axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=6,
        frameon=False,
        fontsize=9,
        title=title,
    )
    if path is not None:
        save_figure(figure, Path(path).expanduser())
    return figure


def split_variables(
    titles: Sequence[str],
    history: np.ndarray,
    samples: np.ndarray,
    mean: np.ndarray,
    times: Any = None,
    actuals: np.ndarray | None = None,
) -> list[SubplotData]:
    """Return one subplot per title. The arrays have a trailing variable axis, which is optional for one variable."""
    history, samples, mean = history.reshape(len(history), -1), np.atleast_3d(samples), mean.reshape(len(mean), -1)
    return [
        SubplotData(
            title, history[:, i], samples[..., i], mean[:, i], times, None if actuals is None else actuals[:, i]
        )
        for i, title in enumerate(titles)
    ]


def _draw_subplot(axes: Axes, subplot: SubplotData) -> None:
    _, history, samples, mean, times, actuals = subplot
    history = history[-max(MIN_HISTORY_POINTS, HISTORY_HORIZONS * len(mean)) :]
    if times is None:
        x = np.arange(1 - len(history), len(mean) + 1)
        axes.set_xlabel("steps ahead", fontsize=9)
    else:
        x = (times.tz_localize(None) if times.dtype.kind == "M" else times).to_numpy()[-len(history) - len(mean) :]
        axes.set_xlabel(str(getattr(times, "tz", None) or ""), fontsize=9, loc="right")
    history_x, forecast_x = x[: len(history)], x[len(history) - 1 :]  # the forecast starts at the last history point
    is_isolated = (np.convolve(~np.isnan(history), [1, 1, 1])[1:-1] == 1).tolist()
    axes.plot(history_x, history, color=GREY, linewidth=1.2, marker=".", markevery=is_isolated, label="history")
    axes.plot(forecast_x, np.r_[history[-1], mean], color=BLUE, linewidth=1.4, label="mean")
    if actuals is not None:
        axes.plot(forecast_x, np.r_[history[-1], actuals], color="black", linewidth=1, label="actual")
    for index, (percent, color) in enumerate(INTERVAL_COLORS.items()):
        quantiles = np.quantile(samples, [0.5 - percent / 200, 0.5 + percent / 200], axis=0)
        lower, upper = (np.r_[history[-1], quantile] for quantile in quantiles)
        axes.fill_between(forecast_x, lower, upper, color=color, linewidth=0, zorder=index / 10, label=f"{percent}%")
    if has_dates := x.dtype.kind == "M":
        axes.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=8))
    style_axes(axes, has_dates)
    y_min, y_max = axes.get_ylim()
    # Without an offset, the tick labels of a very narrow range would be identical.
    axes.ticklabel_format(axis="y", useOffset=bool(y_max - y_min < 1e-5 * abs(y_max)))
