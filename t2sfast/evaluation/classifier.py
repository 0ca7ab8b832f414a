"""Measure how well a classifier separates real windows from synthetic ones. Windows are (count, length, columns)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from t2sfast.evaluation.metrics import normalize_rows

FOLD_COUNT = 3  # odd, so that every fold has both even and odd groups
MIN_WINDOW_COUNT = 30  # of each class; with fewer, the standard error of the AUC is above 0.08
MAX_CORRELATED_COLUMNS = 32  # the pairs of this many columns have correlation features
BAND_COUNT = 5


class Fold(NamedTuple):
    """Boolean masks of a set of windows. No training window overlaps a test window."""

    train: np.ndarray
    test: np.ndarray


def build_folds(group_ids: np.ndarray) -> list[Fold]:
    """Return `FOLD_COUNT` folds of windows that overlap only if they have the same value in `group_ids`."""
    return [Fold(group_ids % FOLD_COUNT != index, group_ids % FOLD_COUNT == index) for index in range(FOLD_COUNT)]


def _compute_column_features(series: np.ndarray) -> list[np.ndarray]:
    """`series` is (count, columns, length). Each feature is (count, columns)."""
    steps = np.diff(series)
    shape, step_shape = normalize_rows(series), normalize_rows(steps)
    power = np.abs(np.fft.rfft(shape)[..., 1:]) ** 2
    edges = np.unique(np.geomspace(1, power.shape[-1] + 1, BAND_COUNT + 1)[:-1].astype(int)) - 1
    band_power = np.add.reduceat(power, edges, axis=-1)
    has_duplicate = np.diff(np.sort(series)) == 0
    return [
        *np.quantile(series, [0, 0.5, 1], axis=-1),
        series.std(-1),
        steps.mean(-1),
        *np.quantile(np.abs(steps), [0.25, 0.75, 1], axis=-1),
        *((x**exponent).sum(-1) for x in (shape, step_shape) for exponent in (3, 4)),  # skewness and kurtosis
        *((step_shape[..., lag:] * step_shape[..., :-lag]).sum(-1) for lag in (1, 2)),
        *np.moveaxis(band_power, -1, 0),
        (steps == 0).mean(-1),
        has_duplicate.mean(-1),  # reflects the precision of the values
    ]


def compute_features(windows: np.ndarray) -> np.ndarray:
    """Return (count, features): each column's level, spread and spectrum, and the correlations between columns."""
    series = np.ascontiguousarray(windows.transpose(0, 2, 1))
    features, correlated = _compute_column_features(series), series[:, :MAX_CORRELATED_COLUMNS]
    first, second = np.triu_indices(correlated.shape[1], 1)
    for x in (normalize_rows(correlated), normalize_rows(np.diff(correlated))):
        correlations = x @ x.transpose(0, 2, 1)
        features.append(correlations[:, first, second])
    return np.concatenate(features, axis=1)


def compute_classifier_auc(
    real: np.ndarray, synthetic: np.ndarray, real_folds: Sequence[Fold], synthetic_folds: Sequence[Fold]
) -> float:
    """Return the mean ROC AUC of gradient-boosted trees over the folds, or NaN if there are too few windows."""
    if min(len(real), len(synthetic)) < MIN_WINDOW_COUNT:
        return np.nan
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.metrics import roc_auc_score

    features = compute_features(np.concatenate([real, synthetic]))
    labels, scores = np.repeat([0, 1], [len(real), len(synthetic)]), []
    for real_fold, synthetic_fold in zip(real_folds, synthetic_folds, strict=True):
        if not all(mask.any() for mask in (*real_fold, *synthetic_fold)):
            continue
        train, test = np.r_[real_fold.train, synthetic_fold.train], np.r_[real_fold.test, synthetic_fold.test]
        classifier = HistGradientBoostingClassifier(
            learning_rate=0.2, max_iter=40, max_leaf_nodes=8, min_samples_leaf=10, max_bins=63, random_state=0
        ).fit(features[train], labels[train])
        scores.append(roc_auc_score(labels[test], classifier.decision_function(features[test])))
    return float(np.mean(scores)) if len(scores) > 1 else np.nan
