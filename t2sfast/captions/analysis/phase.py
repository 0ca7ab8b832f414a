"""Phase estimation, and the periodicity (frequency, phase, chirp) that extrapolates the cycle of a history."""

import numpy as np

from t2sfast.captions.analysis.period import find_periods

NO_PERIODICITY = (0.0, 0.0, 0.0)


def estimate_initial_phase(values: np.ndarray, period: float) -> float:
    """Return the phase at index 0, in cycles, of a least-squares fit of a sinusoid plus a linear trend."""
    indices = np.arange(len(values))
    angle = 2 * np.pi * indices / period
    basis = np.stack([np.sin(angle), np.cos(angle), indices / len(indices), np.ones(len(indices))], 1)
    sine, cosine, *_ = np.linalg.lstsq(basis, values - values.mean())[0]
    return float(np.arctan2(cosine, sine) / (2 * np.pi))


def _extrapolate_periodicity(history: np.ndarray, period: float) -> tuple[float, float, float]:
    tail = history[-round(period * min(4, len(history) // period)) :].astype(np.float64)
    return 1 / period, (estimate_initial_phase(tail, period) + len(tail) / period) % 1, 0.0


def estimate_history_periodicities(histories: list[np.ndarray]) -> list[tuple[float, float, float]]:
    """Return the periodicity at the point after each history, or NO_PERIODICITY if the history is aperiodic."""
    tails = [history[-8192:] for history in histories]
    return [
        _extrapolate_periodicity(tail, period) if period else NO_PERIODICITY
        for tail, period in zip(tails, find_periods(tails), strict=True)
    ]
