"""Line plots of generated series."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from t2sfast.plotting.common import BLUE, GREY, MAX_SUBPLOTS, create_subplots, style_axes

if TYPE_CHECKING:
    import pandas as pd

MAX_SAMPLES = 16
BIN_COUNT = 4000  # more than the width of a subplot in pixels


def _select_extrema(values: np.ndarray) -> np.ndarray:
    """Return the indices to draw. Min-max decimation of a long series renders the same as all of its points."""
    bin_size = len(values) // BIN_COUNT
    if bin_size < 4:
        return np.arange(len(values))
    starts = np.arange(0, len(values) - bin_size + 1, bin_size)
    stop = starts[-1] + bin_size
    bins = values[:stop].reshape(-1, bin_size)
    return np.unique(np.r_[0, starts + bins.argmin(1), starts + bins.argmax(1), stop - 1 : len(values)])


def draw_line(axes: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    indices = _select_extrema(y)
    axes.plot(x[indices], y[indices], **{"linewidth": 1.4 if len(x) < 400 else 0.8, **style})


def plot_series(
    rows: Sequence[np.ndarray],
    titles: Iterable[str],
    window: slice = slice(None),
    times: "pd.DatetimeIndex | None" = None,
    known: np.ndarray | None = None,
    original: np.ndarray | None = None,
) -> Figure:
    """Draw one subplot per row, with the row's samples overlaid.

    Args:
        rows: Arrays of shape (length,) or (samples, length).
        titles: One title per row.
        window: The range of points to draw.
        times: Timestamps for the longest row. By default, points are numbered from 1.
        known: Observed values of shape (length,), with NaN at the generated points.
        original: The series before an edit, of shape (length,). It is drawn instead of `known`.
    """
    figure, subplots = create_subplots(list(islice(titles, min(len(rows), MAX_SUBPLOTS))))
    for axes, row in zip(subplots, rows, strict=False):
        indices = np.arange(row.shape[-1])[window]
        x = indices + 1 if times is None else times.tz_localize(None).to_numpy()[indices]
        generated_mask = np.ones(len(x), bool)
        if known is not None:
            # Dilated by one point, so that the generated line connects to the known line.
            is_generated = np.isnan(known[window])
            generated_mask = np.convolve(is_generated, [1, 1, 1])[1:-1] > 0
            reference, label = (known, "known") if original is None else (original, "original")
            draw_line(axes, x, reference[window], color=GREY, label=label)
        for index, sample in enumerate(np.atleast_2d(row)[:MAX_SAMPLES, window]):
            style = {"alpha": 0.3, "linewidth": 0.8} if index else {"label": "generated"}
            draw_line(axes, x, np.where(generated_mask, sample, np.nan), color=BLUE, **style)
        if known is not None:
            axes.legend(frameon=False, fontsize=8, ncols=2, loc="upper right", bbox_to_anchor=(1, -0.15))
        style_axes(axes, has_dates=times is not None)
    counts = {"rows": (len(subplots), len(rows)), "samples": (MAX_SAMPLES, len(np.atleast_2d(rows[0])))}
    if truncations := [f"{limit} of {total:,} {name}" for name, (limit, total) in counts.items() if limit < total]:
        figure.supxlabel(f"Showing the first {' and '.join(truncations)}", fontsize=9, color=GREY)
    return figure
