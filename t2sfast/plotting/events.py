"""A plot of the columns of one entity, with their events shaded."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from t2sfast.plotting.common import BLUE, GREY, MAX_SUBPLOTS, create_subplots, style_axes
from t2sfast.plotting.series import BIN_COUNT, draw_line

MAX_STACKED_SUBPLOTS = 6
_COLORS = colormaps["tab10"]([3, 2, 1, 4, 5, 6, 8, 9, 7])  # without the blue of the line


def _shade_points(axes: Axes, x: np.ndarray, mask: np.ndarray, name: str, color: np.ndarray) -> None:
    """Shade the runs of `mask`. Runs closer than a pixel are joined, and the edge keeps a short one visible."""
    starts, stops = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).T
    is_gap = starts[1:] - stops[:-1] > len(mask) // BIN_COUNT
    firsts, lasts = x[starts[np.append(True, is_gap)]], x[stops[np.append(is_gap, True)] - 1]
    if x.dtype.kind == "M":
        firsts, lasts = date2num(firsts), date2num(lasts)
    spans, transform = list(zip(firsts, lasts - firsts, strict=True)), axes.get_xaxis_transform()
    axes.broken_barh(spans, (0, 1), transform=transform, color=color, alpha=0.3, linewidth=2.5, label=name)


def plot_columns(
    values: np.ndarray,
    labels: np.ndarray,
    label_names: Sequence[str],
    titles: Sequence[str],
    times: pd.Index,
    entity_count: int,
) -> Figure:
    """Draw one subplot per column.

    Args:
        values: An array of shape (columns, length).
        labels: Indices into `label_names`, of the same shape. Zero is no event.
        label_names: The kinds of event.
        titles: One title per column.
        times: The timestamps or the step numbers.
        entity_count: The number of entities in the table, of which this is the first.
    """
    figure, subplots = create_subplots(titles[:MAX_SUBPLOTS], MAX_STACKED_SUBPLOTS)
    has_dates = isinstance(times, pd.DatetimeIndex)
    x = (times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times).to_numpy()
    for axes, column, column_labels in zip(subplots, values, labels, strict=False):
        draw_line(axes, x, column, color=BLUE)
        for label in np.unique(column_labels[column_labels > 0]).tolist():
            _shade_points(axes, x, column_labels == label, label_names[label], _COLORS[(label - 1) % len(_COLORS)])
        style_axes(axes, has_dates)
    if handles := {str(item.get_label()): item for axes in subplots for item in axes.collections}:
        figure.legend(handles.values(), handles, loc="outside upper right", ncols=len(handles), frameon=False)
    counts = {"columns": (len(subplots), len(values)), "entities": (1, entity_count)}
    if truncations := [f"{limit} of {total:,} {name}" for name, (limit, total) in counts.items() if limit < total]:
        figure.supxlabel(f"Showing {' and '.join(truncations)}", fontsize=9, color=GREY)
    return figure
