"""Cut training windows from series, and convert them to the network's inputs and targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from t2sfast.forecasting.features.inputs import Histories, build_features
from t2sfast.forecasting.features.rows import gather_rows

MAX_TARGET, ZERO_RESOLUTION = 1e5, 0.05  # in the network's units


class Examples(NamedTuple):
    """The fields of `NetworkInputs`, followed by float32 (rows, steps) arrays."""

    recent: np.ndarray
    blocks: np.ndarray
    statistics: np.ndarray
    step_features: np.ndarray
    targets: np.ndarray  # in the network's units, with NaN for missing values
    units: np.ndarray  # each step's unit, relative to the mean over the window
    resolutions: np.ndarray  # the half-width of the interval that a target stands for: over 0 for integers and zeros


def sample_steps(rng: np.random.Generator, horizons: np.ndarray, count: int) -> np.ndarray:
    """Return (rows, count) steps from 1 to `horizons` (rows, 1), with more of the early ones."""
    return 1 + (horizons * rng.random((len(horizons), count)) ** 1.3).astype(int)


def build_examples(
    values: np.ndarray,
    times: np.ndarray,
    step_days: np.ndarray,
    origin: int,
    steps: np.ndarray,
    periods: np.ndarray | None = None,
) -> Examples:
    """The first `origin` points of `values` (rows, time) are the history. Rows whose last one is NaN are dropped."""
    rows = ~np.isnan(values[:, origin - 1])
    values, times, steps = values[rows], times[rows], steps[rows]
    indices = origin - 1 + steps
    histories = Histories(
        values[:, :origin].copy(), times[:, :origin].copy(), step_days[rows], steps, gather_rows(times, indices)
    )
    inputs, reference, unit = build_features(histories, None if periods is None else periods[rows])
    futures, is_integer = gather_rows(values, indices), ~(np.abs(values - np.rint(values)) > 0).any(1, keepdims=True)
    targets = ((futures - reference) / unit).clip(-MAX_TARGET, MAX_TARGET)
    resolutions = np.where(is_integer, 0.5 / unit, ZERO_RESOLUTION * (futures == 0)).clip(max=MAX_TARGET)
    return Examples(
        *inputs, *(item.astype(np.float32) for item in (targets, unit / unit.mean(1, keepdims=True), resolutions))
    )


def concatenate_examples(groups: Sequence[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*groups, strict=True)))


def select_examples(examples: Examples, rows: np.ndarray | slice, steps: slice = slice(None)) -> Examples:
    return Examples(*(item[rows] for item in examples[:3]), *(item[rows, steps] for item in examples[3:]))
