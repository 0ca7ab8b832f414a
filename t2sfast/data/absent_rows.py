"""Decide whether the absent rows of a series are zeros or missing values, and insert them."""

import numpy as np

from t2sfast.data.frequency import MAX_RESAMPLED_POINTS
from t2sfast.data.io.table import Table
from t2sfast.data.messages import InputError, Option

MIN_AMBIGUOUS_GAP_COUNT = 5


def check_absent_rows(table: Table, column: str, indices: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """Unless `absent` is set, reject a series that may omit its zeros, as a sales export does.

    Such a series is non-negative, has almost no zeros, and has many gaps. Gaps are counted instead of absent rows, so
    that one long outage is not evidence. `rows` and `values` have one entry for each of the grid's `indices`.
    """
    follows_gap = indices[1:] - indices[:-1] > 1
    if table.source.absent or (gap_count := follows_gap.sum()) < MIN_AMBIGUOUS_GAP_COUNT:
        return
    observed = values[~np.isnan(values)]
    if not observed.any() or observed.min() < 0 or 10 * (observed == 0).sum() >= gap_count:
        return
    minimum, is_integer = observed[observed > 0].min(), (observed % 1 == 0).all() and observed.max() < 2**53
    unit = np.gcd.reduce(observed.astype(np.int64)) if is_integer else minimum  # a pack size or a price
    is_count = is_integer or np.allclose(observed / unit, np.rint(observed / unit), 0, 1e-6)
    is_near_zero = 3 * minimum <= np.median(observed) or (is_count and minimum <= 3 * unit)
    min_gap_fraction = 0.1 if is_count and is_near_zero else 0.25
    if (is_count or is_near_zero) and gap_count >= min_gap_fraction * len(indices):
        step_count = indices[-1] - indices[0] + 1
        raise InputError(
            table.locate(rows[follows_gap.argmax() + 1], column),
            f": follows absent rows ({(np.diff(indices)[follows_gap] - 1).sum():,} of {step_count:,} steps); "
            "if they are zeros, pass ",
            Option("absent", "zero"),
            ", and if they are missing values, pass ",
            Option("absent", "missing"),
        )


def insert_absent_rows(
    indices: np.ndarray, rows: np.ndarray, values: np.ndarray, fill_value: float, last_index: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `indices`, `rows` and `values` with `fill_value` at each absent index up to `last_index`.

    An inserted entry has the row that follows it, or else the last row.
    """
    if last_index - indices[0] > MAX_RESAMPLED_POINTS:
        raise InputError(Option("absent", "zero"), f" gives over {MAX_RESAMPLED_POINTS:,} points; see ", Option("freq"))
    absent_indices = np.setdiff1d(np.arange(indices[0], last_index + 1), indices)
    positions = indices.searchsorted(absent_indices)
    return (
        np.insert(indices, positions, absent_indices),
        np.insert(rows, positions, rows.take(positions, mode="clip")),
        np.insert(values, positions, fill_value),
    )
