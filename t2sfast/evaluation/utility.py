"""Train on synthetic, test on real (TSTR), with a ridge forecaster. Windows are (count, length, columns)."""

import numpy as np

MAX_CONTEXT, MAX_HORIZON = 24, 12
OTHER_COLUMN_LAGS = 2
EXAMPLES_PER_WINDOW = 4
RIDGE_PENALTY = 1e-3  # per example, on standardized values. Tuning it on overlapping examples would leak
MIN_TRAINING_WINDOWS = 20


def _extract_examples(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the contexts and the futures at evenly spaced origins of each window."""
    length = windows.shape[1]
    context, horizon = min(length // 2, MAX_CONTEXT), min(max(length // 4, 1), MAX_HORIZON)
    origins = np.unique(np.linspace(context, length - horizon, EXAMPLES_PER_WINDOW).astype(int))
    examples = np.concatenate([windows[:, origin - context : origin + horizon] for origin in origins])
    return examples[:, :context], examples[:, context:]


def _select_inputs(contexts: np.ndarray, column: int) -> np.ndarray:
    other_columns = np.delete(contexts[:, -OTHER_COLUMN_LAGS:], column, axis=2)
    return np.column_stack([contexts[..., column], other_columns.reshape(len(contexts), -1)])


def compute_forecast_errors(training_windows: np.ndarray, test_windows: np.ndarray) -> np.ndarray:
    """Fit one forecaster per column, and return its mean absolute error, or NaN if there are too few windows.

    The columns must be standardized.
    """
    errors = np.full(test_windows.shape[2], np.nan)
    if len(training_windows) < MIN_TRAINING_WINDOWS or not len(test_windows):
        return errors
    from sklearn.linear_model import Ridge

    contexts, futures = _extract_examples(training_windows)
    test_contexts, test_futures = _extract_examples(test_windows)
    for column in range(len(errors)):
        model = Ridge(RIDGE_PENALTY * len(contexts)).fit(_select_inputs(contexts, column), futures[..., column])
        predictions = model.predict(_select_inputs(test_contexts, column)).reshape(len(test_contexts), -1)
        errors[column] = np.abs(predictions - test_futures[..., column]).mean()
    return errors


def compute_error_ratios(synthetic_errors: np.ndarray, real_errors: np.ndarray) -> np.ndarray:
    """Divide the errors of forecasters fitted to synthetic and to real data. A constant column's ratio is NaN."""
    return synthetic_errors / np.where(real_errors > 1e-9, real_errors, np.nan)
