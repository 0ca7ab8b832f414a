"""Small line charts for a terminal, drawn with Braille characters."""

import shutil
import sys

import numpy as np

from t2sfast.data.io.writers import SeriesBatch
from t2sfast.utils.strings import to_printable

MAX_CHARTS = 4
BRAILLE_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])  # of the 4 x 2 dots in a character
ASCII_FALLBACK = str.maketrans("┤│└─", "+|+-") | {0x2800 + bits: "*" for bits in range(1, 256)}


def _rasterize_line(values: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return a (height, width) bitmap, top row first. Each column covers the range of its points, including spikes."""
    value_range = np.ptp(values)
    y = (values.max() - values) / value_range * (height - 1) if value_range else np.full(len(values), height // 2)
    edges = np.interp(np.linspace(0, len(y) - 1, width + 1), np.arange(len(y)), y)
    low, high = np.minimum(edges[:-1], edges[1:]), np.maximum(edges[:-1], edges[1:])
    column_indices = np.minimum(np.arange(len(y)) * width // (len(y) - 1), width - 1)
    np.minimum.at(low, column_indices, y)
    np.maximum.at(high, column_indices, y)
    row_indices = np.arange(height)[:, None]
    return (row_indices >= low.round()) & (row_indices <= high.round())


def _format_limits(low: float, high: float) -> tuple[str, str]:
    magnitude = max(abs(low), abs(high))
    digit_count = 3 + int(np.log10(magnitude / (high - low)) + 0.5) if high > low else 6
    format_spec = ",.0f" if 10 ** (digit_count - 1) <= magnitude < 1e15 else f",.{min(digit_count, 17)}g"
    return format(low, format_spec), format(high, format_spec)


def render_chart(values: np.ndarray, start_label: str, end_label: str, column_count: int, row_count: int) -> str:
    """Return `row_count` lines of chart and two lines of time axis, for a terminal of `column_count` characters."""
    values = values.astype(np.float64)
    min_label, max_label = _format_limits(values.min(), values.max())
    margin = max(len(min_label), len(max_label))
    width = max(8, column_count - margin - 2)
    bitmap = _rasterize_line(values, 2 * width, 4 * row_count).reshape(row_count, 4, width, 2)
    labels = {0: max_label, row_count - 1: min_label} if np.ptp(values) else {row_count // 2: max_label}
    lines = [
        f"{labels.get(row, ''):>{margin}} {'┤' if row in labels else '│'}"
        + "".join(chr(0x2800 + bits) if bits else " " for bits in cells).rstrip()
        for row, cells in enumerate((bitmap * BRAILLE_BITS[:, None]).sum((1, 3)))
    ]
    time_labels = f"{start_label} {end_label:>{max(1, width - len(start_label) - 1)}}"
    return "\n".join([*lines, f"{'':{margin}} └{'─' * width}", f"{'':{margin + 2}}{time_labels}"])


def print_charts(batch: SeriesBatch) -> None:
    """Print one chart per row, or one per sample if `batch` has a single row."""
    column_count = min(shutil.get_terminal_size().columns - 1, 100)
    first_samples = (np.atleast_2d(row)[0] for row in batch.rows[:MAX_CHARTS])
    titled_series = list(zip(batch.iter_titles(), first_samples, strict=False))
    if len(batch.rows) == 1 and batch.rows[0].ndim > 1:
        samples = enumerate(batch.rows[0][:MAX_CHARTS], 1)
        titled_series = [(f"sample {number}: {batch.captions[0]}", sample) for number, sample in samples]
    sections, row_count = [], 10 if len(titled_series) == 1 else 5
    for title, values in titled_series:
        indices = range(len(values))[batch.plot_range]
        endpoints = [indices[0], indices[-1]]
        start_label, end_label = (
            (str(i + 1) for i in endpoints) if batch.times is None else batch.times[endpoints].astype(str)
        )
        chart = render_chart(values[batch.plot_range], start_label, end_label, column_count, row_count)
        sections.append(f"{to_printable(title, column_count)}\n{chart}")
    if omitted_count := sum(len(np.atleast_2d(row)) for row in batch.rows) - len(titled_series):
        sections.append(f"and {omitted_count:,} more; -o FILE saves them all")
    text, encoding = "\n\n".join(sections), sys.stdout.encoding
    if not "⠿".encode(encoding, "ignore"):
        text = text.translate(ASCII_FALLBACK).encode(encoding, "replace").decode(encoding)
    print(text)
