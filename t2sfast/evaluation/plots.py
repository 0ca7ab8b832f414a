"""The figures of the HTML report. Each has one topic, so that the page can reflow them on a narrow screen."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from t2sfast.evaluation.length_result import (
    MODEL_METHOD,
    NEAREST_CAPTION_METHOD,
    REAL_METHOD,
    ColumnWindows,
    LengthResult,
    PairLengthResult,
)
from t2sfast.evaluation.memorization import compute_copy_threshold
from t2sfast.evaluation.metrics import Windows, compute_autocorrelation, compute_differences
from t2sfast.evaluation.table_windows import get_median_step
from t2sfast.plotting.common import BLUE, GREY
from t2sfast.utils.strings import to_printable

BLACK, ORANGE, GREEN = "#222222", "#d9822b", "#2e9e6b"
METHOD_COLORS = {REAL_METHOD: BLACK, MODEL_METHOD: BLUE}
FIGURE_SIZE, MATRIX_SIZE = (4, 2.7), (4, 3.8)
SAMPLES_PER_EXAMPLE = 5
BIN_COUNT = 40
MAX_ANNOTATED_COLUMNS, MAX_LABEL_LENGTH = 8, 12
# The longest step that has the cycle, its name, and the attribute of `DatetimeIndex`.
CALENDAR_CYCLES = (
    ("12h", "hour of the day", "hour"),
    ("3D", "day of the week, from Monday", "dayofweek"),
    ("100D", "month", "month"),
)


def _create_figure(title: str = "", row_count: int = 1, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(FIGURE_SIZE, dpi=130, layout="constrained")
    figure.subplots(row_count, sharex=True, sharey=share_y)
    figure.axes[0].set_title(title, loc="left", fontsize=10)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.ticklabel_format(useOffset=False)
        axes.locator_params(nbins=6 // row_count)
    return figure, figure.axes


def _add_legend(axes: Axes) -> None:
    axes.legend(fontsize=7.5, framealpha=0.7, edgecolor="none")


def _draw_line(axes: Axes, values: np.ndarray, **style: Any) -> None:
    axes.plot(np.arange(1, len(values) + 1), values, **style)


def select_examples(result: PairLengthResult) -> dict[str, int]:
    """Return window indices by label, at fixed quantiles of the model's error to avoid selection bias."""
    errors = [np.square(x[0] - y).mean() for x, y in zip(result.samples[MODEL_METHOD], result.targets, strict=True)]
    order = np.argsort(errors)
    quantiles = {"A good case (10th percentile of error)": 0.1, "The median case": 0.5, "The worst case": 1}
    return {label: int(order[round(quantile * (len(order) - 1))]) for label, quantile in quantiles.items()}


def plot_example(result: PairLengthResult, index: int) -> Figure:
    figure, (axes,) = _create_figure()
    scaled = result.targets[index], result.samples[MODEL_METHOD][index], result.samples[NEAREST_CAPTION_METHOD][index]
    target, samples, neighbors = (x * result.scales[index] + result.offsets[index] for x in scaled)
    for sample in samples[1:SAMPLES_PER_EXAMPLE]:
        _draw_line(axes, sample, color=BLUE, alpha=0.25, linewidth=0.8)
    _draw_line(axes, target, color=BLACK, label=REAL_METHOD)
    _draw_line(axes, samples[0], color=BLUE, label=MODEL_METHOD)
    _draw_line(axes, neighbors[0], color=ORANGE, linewidth=1, linestyle="--", label=NEAREST_CAPTION_METHOD)
    figure.legend(loc="outside upper left", ncols=3, frameon=False, fontsize=8)
    return figure


def _plot_windows(title: str, windows_by_label: Mapping[str, Windows], share_y: bool) -> Figure:
    """Draw evenly spaced windows of the real data and of the model, one above the other."""
    figure, subplots = _create_figure(title, 2, share_y)
    for axes, color, (label, windows) in zip(subplots, (BLACK, BLUE), windows_by_label.items(), strict=True):
        for index in np.unique((np.arange(SAMPLES_PER_EXAMPLE) + 0.5) * len(windows) // SAMPLES_PER_EXAMPLE):
            _draw_line(axes, windows[int(index)], color=color, linewidth=0.9)
        axes.set_ylabel(label, fontsize=8)
    return figure


def _plot_histograms(title: str, values_by_method: dict[str, np.ndarray]) -> Figure:
    """Clip to the 0.5% and 99.5% quantiles, so that outliers do not set the range."""
    figure, (axes,) = _create_figure(title)
    low, high = np.quantile(np.concatenate(list(values_by_method.values())), [0.005, 0.995])
    edges = np.histogram_bin_edges([], BIN_COUNT, (low, max(high, low + 1e-6 * (1 + abs(low)))))
    for method, values in values_by_method.items():
        counts, _ = np.histogram(values.clip(low, high), edges)
        axes.stairs(counts / len(values), edges, color=METHOD_COLORS[method], label=method, linewidth=1.3)
    _add_legend(axes)
    return figure


def _plot_autocorrelation(column: ColumnWindows) -> Figure:
    figure, (axes,) = _create_figure("Mean autocorrelation, by lag")
    for method, windows in column.values.items():
        style = {"color": METHOD_COLORS[method], "label": method, "marker": ".", "markersize": 3}
        _draw_line(axes, compute_autocorrelation(windows), **style)
    _add_legend(axes)
    return figure


def _plot_calendar_profile(
    values: Mapping[str, Windows], times: dict[str, np.ndarray], cycle_name: str, attribute: str
) -> Figure:
    figure, (axes,) = _create_figure(f"Mean and quartiles, by {cycle_name}")
    for method, windows in values.items():
        phases = getattr(pd.DatetimeIndex(times[method].ravel()), attribute)
        groups, color = pd.Series(np.ravel(windows)).groupby(phases), METHOD_COLORS[method]
        means = groups.mean()
        axes.plot(means.index, means, color=color, label=method)
        axes.fill_between(means.index, groups.quantile(0.25), groups.quantile(0.75), color=color, alpha=0.12, lw=0)
    axes.locator_params(axis="x", integer=True)
    _add_legend(axes)
    return figure


def plot_column(column: ColumnWindows) -> Iterator[tuple[str, Figure]]:
    """Yield the alternative text and the figure of each comparison of `column`."""
    values = column.values
    yield "Real and generated windows", _plot_windows("Windows", values, share_y=True)
    yield "Histograms of values", _plot_histograms("Values", {key: np.concatenate(x) for key, x in values.items()})
    steps = {method: compute_differences(windows) for method, windows in values.items()}
    yield "Histograms of first differences", _plot_histograms("Steps (first differences)", steps)
    yield "Autocorrelation functions", _plot_autocorrelation(column)
    if times := column.times:
        step = get_median_step(times[REAL_METHOD])
        if cycle := next((cycle for cycle in CALENDAR_CYCLES if step <= pd.Timedelta(cycle[0])), None):
            yield "Calendar profiles", _plot_calendar_profile(values, times, *cycle[1:])


def plot_correlations(title: str, matrix: np.ndarray, names: Sequence[str]) -> Figure:
    """Draw a (columns, columns) matrix. `names` are user text, so they are never parsed as TeX."""
    figure = Figure(MATRIX_SIZE, dpi=130, layout="constrained")
    axes, indices = figure.add_subplot(), range(len(names))
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    labels = [to_printable(name, MAX_LABEL_LENGTH) for name in names]
    style: dict[str, Any] = {"fontsize": min(8, 160 / len(names)), "parse_math": False, "usetex": False}
    axes.set_xticks(indices, labels, rotation=90, **style)
    axes.set_yticks(indices, labels, **style)
    axes.set_title(title, loc="left", fontsize=10)
    if len(names) > MAX_ANNOTATED_COLUMNS:
        figure.colorbar(image, shrink=0.7, ticks=[-1, 0, 1]).ax.tick_params(labelsize=8)
        return figure
    for (row, column), value in np.ndenumerate(matrix):
        color = "white" if abs(value) > 0.6 else BLACK
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", fontsize=7.5, color=color)
    return figure


def plot_copy_distances(result: LengthResult) -> Figure:
    figure, (axes,) = _create_figure("Distance to the nearest training window (CDF)")
    colors = (BLACK, BLUE, GREEN, GREY)
    for (source, distances), color in zip(result.distances.items(), colors, strict=False):
        cdf = np.arange(1, len(distances) + 1) / len(distances)
        axes.step(np.sort(distances), cdf, where="post", color=color, label=source)  # NaN sorts last and is not drawn
    axes.axvline(compute_copy_threshold(result.real_distances), color=ORANGE, linestyle=":", label="copy threshold")
    axes.set_xlim(left=0)
    _add_legend(axes)
    return figure


def plot_nearest_pair(result: LengthResult) -> Figure:
    sample, training_window = result.nearest_pair
    windows: dict[str, Windows] = {"training": [training_window], MODEL_METHOD: [sample]}
    return _plot_windows("The sample nearest to a training window", windows, share_y=False)
