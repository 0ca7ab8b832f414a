"""Colours, subplot layout, axis styling and atomic saving for all figures."""

import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from t2sfast.utils.filesystem import atomic_write
from t2sfast.utils.strings import to_printable

MAX_SUBPLOTS = 12
BLUE, GREY = "#1f6fb4", "#8a8a8a"


def create_subplots(titles: Sequence[str], max_stacked_count: int = 3) -> tuple[Figure, list[Axes]]:
    """Create one subplot per title. Titles are user text, so they are never parsed as TeX."""
    column_count, figure_width, title_width = (1, 9, 100) if len(titles) <= max_stacked_count else (2, 13, 72)
    row_count = -(-len(titles) // column_count)
    figure = Figure((figure_width, 1 + 2.4 * row_count), dpi=120, layout="constrained")
    for index, title in enumerate(titles, 1):
        wrapped_title = textwrap.fill(to_printable(title), title_width, max_lines=3, placeholder=" ...")
        figure.add_subplot(row_count, column_count, index).set_title(
            wrapped_title, loc="left", fontsize=10, parse_math=False, usetex=False
        )
    return figure, figure.axes


def style_axes(axes: Axes, has_dates: bool) -> None:
    if has_dates:
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.margins(x=0.01)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format of the suffix of `path`, or as PNG if it has no suffix."""
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context({"agg.path.chunksize": 2000}),
        atomic_write(path) as temporary_path,
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a title may contain a character that the font lacks
        figure.savefig(temporary_path, format=path.suffix[1:].lower() or "png")
