"""Metrics on scaled windows, which may differ in length.

`targets` and `predictions` contain one (length,) array per window, and `samples` one (k, length) array per window.
"""

from collections.abc import Sequence

import numpy as np

Windows = Sequence[np.ndarray] | np.ndarray

MRR_CUTOFF, MRR_THRESHOLD = 10, 0.5
MAX_LAG = 96


def sample_stratified(rows: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw one row from each of `max_count` equal intervals, so that the sample covers the entire time range."""
    edges = np.arange(max_count + 1) * len(rows) // max_count
    return rows if len(rows) <= max_count else rows[rng.integers(edges[:-1], edges[1:])]


def normalize_rows(x: np.ndarray, center: bool = True) -> np.ndarray:
    """Scale rows to norm 1, so that dot products are correlations, or cosines if not `center`. Zero rows stay 0."""
    if center:
        x = x - x[..., :1]  # makes a constant row exactly 0, despite rounding error in its mean
        x = x - x.mean(-1, keepdims=True)
    norm = np.linalg.norm(x, axis=-1, keepdims=True)
    return x / np.where(norm > 0, norm, 1)


def compute_mse(targets: Windows, predictions: Windows) -> float:
    return float(np.square(np.concatenate(targets) - np.concatenate(predictions)).mean())


def compute_wape(targets: Windows, predictions: Windows) -> float:
    """Return the sum of absolute errors over the sum of absolute targets, or NaN if every target is 0."""
    values = np.concatenate(targets)
    denominator = np.abs(values).sum()
    return float(np.abs(values - np.concatenate(predictions)).sum() / denominator) if denominator else np.nan


def compute_mrr(targets: Windows, samples: Windows, center: bool = False) -> float:
    """Return the mean reciprocal rank of the first sample whose cosine with the target exceeds `MRR_THRESHOLD`.

    A window with no match in its first `MRR_CUTOFF` samples scores 0. Scaled values are rarely negative, so nearly any
    series matches. With `center`, the similarity is the correlation, which compares shapes.
    """
    masks = (
        normalize_rows(x[:MRR_CUTOFF], center) @ normalize_rows(target, center) > MRR_THRESHOLD
        for target, x in zip(targets, samples, strict=True)
    )
    return float(np.mean([1 / (mask.argmax() + 1) if mask.any() else 0 for mask in masks]))


def compute_diversity(samples: Windows) -> float:
    """Return the root mean square difference between two samples for one caption."""
    return float(np.sqrt(2 * np.concatenate([(x - x[0]).var(0, ddof=len(x) > 1) for x in samples]).mean()))


def compute_differences(windows: Windows) -> np.ndarray:
    return np.diff(windows).ravel() if isinstance(windows, np.ndarray) else np.concatenate(list(map(np.diff, windows)))


def compute_wasserstein(a: np.ndarray, b: np.ndarray) -> float:
    """Return the Wasserstein-1 distance between two samples. The smaller one is upsampled by repetition."""
    count = max(len(a), len(b))
    a, b = (np.sort(x)[(2 * np.arange(count) + 1) * len(x) // (2 * count)] for x in (a, b))
    return float(np.abs(a - b).mean())


def compute_autocorrelation(windows: Windows) -> np.ndarray:
    """Return the mean over `windows`, at lags from 1 to half the minimum length. A constant window contributes 0."""
    lag_count = min(min(map(len, windows)) // 2, MAX_LAG)
    batches = [windows] if isinstance(windows, np.ndarray) else [x[None] for x in windows]
    power_spectra = (np.abs(np.fft.rfft(normalize_rows(x), 2 * x.shape[1])) ** 2 for x in batches)
    return np.concatenate([np.fft.irfft(spectrum)[:, 1 : lag_count + 1] for spectrum in power_spectra]).mean(0)


def compute_distribution_distances(real: Windows, synthetic: Windows) -> dict[str, float]:
    return {
        "value_distance": compute_wasserstein(np.concatenate(real), np.concatenate(synthetic)),
        "step_distance": compute_wasserstein(compute_differences(real), compute_differences(synthetic)),
        "autocorrelation_distance": float(
            np.abs(compute_autocorrelation(real) - compute_autocorrelation(synthetic)).mean()
        ),
    }


def compute_column_statistics(real: Windows, synthetic: Windows) -> dict[str, float]:
    values = {"real": np.concatenate(real), "model": np.concatenate(synthetic)}
    return {
        f"{source}_{statistic}": float(getattr(x, statistic)())
        for statistic in ("mean", "std", "min", "max")
        for source, x in values.items()
    }


def compute_correlations(windows: np.ndarray) -> np.ndarray:
    """Return the correlation matrices of the values and of the steps of (count, length, columns) `windows`.

    A constant column has correlation 0 with every column.
    """
    columns = (normalize_rows(x.reshape(-1, windows.shape[2]).T) for x in (windows, np.diff(windows, axis=1)))
    return np.stack([x @ x.T for x in columns])


def compute_correlation_errors(real: np.ndarray, synthetic: np.ndarray) -> dict[str, float]:
    """Compare (count, length, columns) arrays over all pairs of columns. The result is empty for one column."""
    first, second = np.triu_indices(real.shape[2], 1)
    if not len(first):
        return {}
    errors = np.abs(compute_correlations(real) - compute_correlations(synthetic))[:, first, second]
    return {
        "correlation_error": float(errors[0].mean()),
        "step_correlation_error": float(errors[1].mean()),
        "max_correlation_error": float(errors.max()),
    }


def compute_metrics(targets: Windows, samples: Windows) -> dict[str, float]:
    """Return all metrics by column name. Except for the MRRs and diversity, they use each window's first sample."""
    predictions = [x[0] for x in samples]
    return {
        "mse": compute_mse(targets, predictions),
        "wape": compute_wape(targets, predictions),
        "mrr": compute_mrr(targets, samples),
        "shape_mrr": compute_mrr(targets, samples, center=True),
        "diversity": compute_diversity(samples),
        **compute_distribution_distances(targets, predictions),
    }
