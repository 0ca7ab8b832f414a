"""Score synthetic windows of a table against its real windows. Windows are (count, length, columns)."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from t2sfast.evaluation.classifier import build_folds, compute_classifier_auc
from t2sfast.evaluation.length_result import (
    MODEL_METHOD,
    REAL_METHOD,
    ColumnWindows,
    Rows,
    TableLengthResult,
)
from t2sfast.evaluation.memorization import MAX_COMPARISON_LENGTH, find_nearest_windows
from t2sfast.evaluation.metrics import (
    compute_column_statistics,
    compute_correlation_errors,
    compute_correlations,
    compute_distribution_distances,
)
from t2sfast.evaluation.table_windows import RealTable, WindowSet
from t2sfast.evaluation.utility import compute_error_ratios, compute_forecast_errors


def score_windows(
    table: RealTable, real: WindowSet, synthetic: dict[str, WindowSet], held_out: WindowSet | None = None
) -> TableLengthResult:
    """Compare each method of `synthetic` with `real`, and the even blocks of `real` with its odd blocks.

    `real` is from `table.sample_windows`. Forecasters are tested on `held_out`, or by cross-validation on `real` if it
    is None.
    """
    mean, std = table.values.mean(0), table.values.std(0)
    std = np.where(np.ptp(table.values, axis=0) > 0, std, np.maximum(np.abs(mean), 1))

    def standardize(windows: WindowSet) -> WindowSet:
        return replace(windows, values=(windows.values - mean) / std)

    scaled_real, scaled = standardize(real), {method: standardize(windows) for method, windows in synthetic.items()}
    comparisons = {method: (scaled_real, windows) for method, windows in scaled.items()}
    comparisons[REAL_METHOD] = scaled_real.take(real.block_ids % 2 == 0), scaled_real.take(real.block_ids % 2 == 1)
    error_ratios = _compute_tstr(scaled_real, scaled, held_out and standardize(held_out))

    scores: Rows = {method: _compare_distributions(a.values, b.values) for method, (a, b) in comparisons.items()}
    realism: Rows = {
        method: {"auc": _compute_auc(*pair), "tstr": pd.Series(error_ratios.get(method, np.nan)).mean()}
        for method, pair in comparisons.items()
    }
    columns, column_scores, unscaled = [], {}, {REAL_METHOD: real, MODEL_METHOD: synthetic[MODEL_METHOD]}
    times = {method: windows.times for method, windows in unscaled.items() if windows.times is not None}
    for index, name in enumerate(table.columns):
        values = {method: windows.values[..., index] for method, windows in unscaled.items()}
        columns.append(ColumnWindows(name, values, times if len(times) == len(unscaled) else None))
        a, b = (replace(windows, values=windows.values[..., [index]]) for windows in comparisons[MODEL_METHOD])
        column_scores[name] = {
            **compute_column_statistics(*values.values()),
            **compute_distribution_distances(a.values[..., 0], b.values[..., 0]),
            "auc": _compute_auc(a, b),
            "tstr": error_ratios[MODEL_METHOD][index],
        }
    correlations = {
        method: compute_correlations(windows.values) for method, windows in {REAL_METHOD: scaled_real, **scaled}.items()
    }
    distances, nearest_pair = _find_copies(table, real, synthetic)
    return TableLengthResult(
        str(real.values.shape[1]), scores, realism, column_scores, columns, distances, nearest_pair, correlations
    )


def _compare_distributions(real: np.ndarray, synthetic: np.ndarray) -> dict[str, float]:
    if not len(synthetic):  # the table has one block
        return {}
    columns = range(real.shape[2])
    distances = pd.DataFrame([compute_distribution_distances(real[..., i], synthetic[..., i]) for i in columns])
    return compute_correlation_errors(real, synthetic) | {str(name): x.mean() for name, x in distances.items()}


def _compute_auc(real: WindowSet, synthetic: WindowSet) -> float:
    folds = build_folds(real.block_ids), build_folds(synthetic.block_ids)
    return compute_classifier_auc(real.values, synthetic.values, *folds)


def _compute_tstr(
    real: WindowSet, synthetic: dict[str, WindowSet], held_out: WindowSet | None
) -> dict[str, np.ndarray]:
    """Return each method's forecast error in each column, relative to that of a forecaster fitted to `real`."""

    def compute_errors(windows: WindowSet) -> np.ndarray:
        if held_out is not None:
            return compute_forecast_errors(windows.values, held_out.values)
        fold_errors = [
            real_fold.test.mean() * compute_forecast_errors(windows.values[fold.train], real.values[real_fold.test])
            for fold, real_fold in zip(build_folds(windows.block_ids), build_folds(real.block_ids), strict=True)
            if real_fold.test.any()
        ]
        return np.sum(fold_errors, axis=0)

    real_errors = compute_errors(real)
    return {method: compute_error_ratios(compute_errors(x), real_errors) for method, x in synthetic.items()}


def _find_copies(
    table: RealTable, real: WindowSet, synthetic: dict[str, WindowSet]
) -> tuple[dict[str, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Search the windows at every row of `table`. A real window skips those that it overlaps."""
    length = min(real.values.shape[1], MAX_COMPARISON_LENGTH)
    candidates = sliding_window_view(table.values, length, axis=0).transpose(0, 2, 1)
    window_sets = {REAL_METHOD: real, **synthetic}
    queries = np.concatenate([windows.values[:, :length] for windows in window_sets.values()])
    excluded_ranges = np.zeros((len(queries), 2), int)
    excluded_ranges[: len(real.starts)] = real.starts[:, None] + [1 - length, length]
    all_distances, all_indices = find_nearest_windows(queries, candidates, length, excluded_ranges)
    boundaries = np.cumsum([len(windows.values) for windows in window_sets.values()])[:-1]
    distances, indices = (
        dict(zip(window_sets, np.split(x, boundaries), strict=True)) for x in (all_distances, all_indices)
    )
    row = np.nan_to_num(distances[MODEL_METHOD], nan=np.inf).argmin()
    return distances, (synthetic[MODEL_METHOD].values[row, :length, 0], candidates[indices[MODEL_METHOD][row], :, 0])
