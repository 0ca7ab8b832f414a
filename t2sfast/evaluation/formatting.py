"""Column headings, descriptions and number formats of the evaluation tables."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from t2sfast.utils.strings import to_printable


class Column(NamedTuple):
    heading: str
    format_spec: str  # empty for three significant digits
    description: str


COLUMNS = {
    "mse": Column("MSE", "", "Mean squared error, with one sample per caption. Lower is better."),
    "wape": Column("WAPE", "", "The sum of absolute errors over the sum of absolute values. Lower is better."),
    "mrr": Column(
        "MRR@10",
        ".3f",
        "Mean reciprocal rank of the first of ten samples whose cosine similarity with the real window exceeds 0.5. "
        "Scaled values are rarely negative, so nearly any series matches, including a flat line.",
    ),
    "shape_mrr": Column("Shape MRR", ".3f", "MRR@10 with correlation instead of cosine similarity. Higher is better."),
    "diversity": Column(
        "Diversity",
        "",
        "The root mean square difference between two samples for one caption. It should be close to the square root "
        "of the MSE; a much lower value means that the samples have too little variance.",
    ),
    "value_distance": Column(
        "Values", "", "The Wasserstein distance from the real values, after scaling. Lower is better."
    ),
    "step_distance": Column("Steps", "", "The Wasserstein distance between first differences, which reflect noise."),
    "autocorrelation_distance": Column(
        "ACF", ".3f", "The mean absolute error of the mean autocorrelation function, over lags. Lower is better."
    ),
    "correlation_error": Column(
        "Correlation", ".3f", "The mean absolute error of the correlation between two columns, over all pairs."
    ),
    "step_correlation_error": Column("Step correlation", ".3f", "The same for first differences."),
    "max_correlation_error": Column("Worst pair", ".3f", "The largest error in either correlation matrix."),
    "auc": Column(
        "AUC",
        ".3f",
        "The area under the ROC curve of gradient-boosted trees that separate real windows from samples, on folds "
        "that do not overlap their training windows: 0.5 if they cannot, and 1 if they always can.",
    ),
    "tstr": Column(
        "TSTR",
        ".3f",
        "Train on synthetic, test on real: the mean absolute error of a ridge forecaster fitted to the samples, over "
        "that of one fitted to real windows. 1 means no loss.",
    ),
    **{
        f"{source}_{statistic}": Column(f"{source.capitalize()} {statistic}", ",.5g", "")
        for statistic in ("mean", "std", "min", "max")
        for source in ("real", "model")
    },
    "nearest": Column(
        "Nearest",
        ".3f",
        "The median distance to the nearest training window, after standardizing both: 0 for identical shapes, and "
        "1.4 for uncorrelated ones.",
    ),
    "copies": Column(
        "Copies",
        ".1%",
        "The fraction whose distance to a training window is below half the 5th percentile for real held-out windows. "
        "The model's fraction should not be much higher than theirs, although a detailed caption brings even the "
        "untuned model close to the window that it describes.",
    ),
}


def format_cell(value: float, format_spec: str = "") -> str:
    if np.isnan(value):
        return "-"
    if format_spec or not 1e-6 <= value < 100:
        return format(value, format_spec or ".3g")
    return f"{value:.{2 - int(np.floor(np.log10(value)))}f}"


def format_cells(frame: pd.DataFrame) -> list[list[str]]:
    """Return the header row, followed by the two index labels and the formatted values of each row."""
    columns = [COLUMNS[name] for name in frame.columns]
    header = [*(str(name).capitalize() for name in frame.index.names), *(column.heading for column in columns)]
    return [header] + [
        [*map(to_printable, labels), *map(format_cell, values, (column.format_spec for column in columns))]
        for labels, values in zip(frame.index, frame.to_numpy(), strict=True)
    ]


def format_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(text.ljust(widths[i]) if i < 2 else text.rjust(widths[i]) for i, text in enumerate(row))
        for row in rows
    )
