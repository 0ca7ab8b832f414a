"""Split existing windows chronologically when their overlaps can be detected only from their values."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from t2sfast.data.messages import InputError, Location
from t2sfast.data.windows import normalize_split_ratios

CHUNK_WINDOW_COUNT = 2048
SHAPE_BINS_PER_RADIAN = 16  # coarse enough for windows that were rounded after scaling
# Shorter windows have too few shape codes to match, and discrete states share their extremes without any scaling.
MIN_SHAPE_LENGTH, MIN_DISTINCT_VALUES = 10, 32
MIN_MATCH_BITS = 48  # the collision entropy that a run of equal values needs to count as an overlap


def split_chronologically(
    series: Sequence[np.ndarray], ranks: np.ndarray, split_ratios: Sequence[float], location: Location
) -> np.ndarray:
    """The split index of each window, or -1 if it overlaps a window of a later split. Higher `ranks` are later."""
    if _is_scaled_per_window(series):
        series = [_compute_shape_codes(values) for values in series]
    fractions, run_length = normalize_split_ratios(split_ratios), _choose_run_length(series)
    splits, remaining = np.full(len(series), -1), ranks.argsort(kind="stable")
    for split in (split for split in (2, 1) if fractions[split]):
        count = max(1, round(len(remaining) * fractions[split] / fractions[: split + 1].sum()))
        # Rows of equal rank go to the same split, unless that would leave no earlier rows.
        remaining_ranks = ranks[remaining]
        first_rank = remaining_ranks[-count]
        boundary = remaining_ranks.searchsorted(first_rank) or len(remaining) - count
        remaining, held_out = remaining[:boundary], remaining[boundary:]
        splits[held_out] = split
        is_dropped = _find_overlaps(series, remaining, held_out, run_length)
        # An overlap shorter than `run_length` counts only if the window also overlaps a dropped window.
        edge_values = np.concatenate(
            [edge for row in held_out.tolist() for edge in (series[row][:run_length], series[row][-run_length:])]
        )
        endpoints = np.array([(series[row][0], series[row][-1]) for row in remaining.tolist()])
        is_candidate = np.isin(endpoints.reshape(-1, 2), edge_values).any(1) & ~is_dropped
        is_dropped[is_candidate] = _find_overlaps(series, remaining[is_candidate], remaining[is_dropped], run_length)
        if not len(remaining := remaining[~is_dropped]):
            raise InputError(
                location,
                f": the {len(series):,} rows are too few, or overlap too much, for a chronological split; "
                "sort them by time, or add a split column with the values train, validation and test",
            )
    splits[remaining] = 0
    return splits


def find_overlapping_rows(series: Sequence[np.ndarray], rows: np.ndarray, reference_rows: np.ndarray) -> np.ndarray:
    """A mask of the `rows` of `series` that overlap any of its `reference_rows`."""
    if _is_scaled_per_window(series):
        series = [_compute_shape_codes(values) for values in series]
    return _find_overlaps(series, rows, reference_rows, _choose_run_length(series))


def _is_scaled_per_window(series: Sequence[np.ndarray]) -> bool:
    """Whether most windows have the same minimum and maximum, or the same mean and standard deviation."""
    sample = series[:: len(series) // 1000 + 1]
    if min(map(len, series)) < MIN_SHAPE_LENGTH or len(np.unique(np.concatenate(sample))) < MIN_DISTINCT_VALUES:
        return False
    statistics = np.array([(x.min(), x.max(), x.mean(), x.std(), x.std(ddof=1)) for x in sample])
    medians = np.median(statistics, 0)
    is_equal = np.abs(statistics - medians) <= 1e-4 * medians[3]
    return any(is_equal[:, columns].all(1).mean() > 0.5 for columns in ([0, 1], [2, 3], [2, 4]))


def _compute_shape_codes(values: np.ndarray) -> np.ndarray:
    """Return the quantized ratio of each difference to the previous one, which shifting and scaling do not change."""
    differences = np.diff(values)
    # The irrational offset keeps the ratios of integer data away from the bin edges.
    return np.floor(SHAPE_BINS_PER_RADIAN * np.arctan2(differences[1:], differences[:-1]) + np.pi)


def _choose_run_length(series: Sequence[np.ndarray]) -> int:
    """The run length that is unlikely to match by chance: short for continuous values, long for small counts."""
    sample = series[:: len(series) // 1000 + 1]
    counts = np.unique(np.concatenate(sample), return_counts=True)[1]
    bits_per_value = -np.log2(((counts / counts.sum()) ** 2).sum())
    return int(min(max(MIN_MATCH_BITS / max(bits_per_value, 1), 6), np.median([len(values) for values in sample])))


def _iter_run_hashes(
    series: Sequence[np.ndarray], rows: np.ndarray, run_length: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each chunk: the hash of each run that is not nearly constant, and the index in `rows` of its window."""
    for start in range(0, len(rows), CHUNK_WINDOW_COUNT):
        windows = [series[row] for row in rows[start : start + CHUNK_WINDOW_COUNT].tolist()]
        window_indices = np.repeat(np.arange(start, start + len(windows)), [len(values) for values in windows])
        values = np.concatenate(windows) + 0.0  # turns -0.0 into 0.0, so that they hash equally
        run_count, value_hashes = max(len(values) - run_length + 1, 0), pd.util.hash_array(values)
        hashes = np.zeros(run_count, np.uint64)
        for shift in range(run_length):
            hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + value_hashes[shift : shift + run_count]
        change_counts = np.concatenate(([0], (values[1:] != values[:-1]).cumsum()))
        is_informative = (window_indices[:run_count] == window_indices[run_length - 1 :]) & (
            3 * (change_counts[run_length - 1 :] - change_counts[:run_count]) >= run_length
        )
        yield hashes[is_informative], window_indices[:run_count][is_informative]


def _hash_first_runs(series: Sequence[np.ndarray], rows: np.ndarray, run_length: int) -> tuple[np.ndarray, ...]:
    chunks = [
        (hashes[is_first], window_indices[is_first])
        for hashes, window_indices in _iter_run_hashes(series, rows, run_length)
        for is_first in [np.diff(window_indices, prepend=-1) > 0]
    ]
    return tuple(map(np.concatenate, zip(*chunks, strict=True)))


def _find_overlaps(
    series: Sequence[np.ndarray], rows: np.ndarray, reference_rows: np.ndarray, run_length: int
) -> np.ndarray:
    """A mask of the `rows` that have a run in common with any of `reference_rows`.

    If two windows overlap, one starts inside the other, so only first runs are searched for, in both directions.
    """
    if not len(rows) or not len(reference_rows):
        return np.zeros(len(rows), bool)
    reference_hashes = {hash(series[row].tobytes()) for row in reference_rows.tolist()}
    has_overlap = np.array([hash(series[row].tobytes()) in reference_hashes for row in rows.tolist()])
    reference_first_hashes = pd.Index(_hash_first_runs(series, reference_rows, run_length)[0]).unique()
    for hashes, window_indices in _iter_run_hashes(series, rows, run_length):
        has_overlap[window_indices[reference_first_hashes.get_indexer(pd.Index(hashes)) >= 0]] = True
    first_hashes, window_indices = _hash_first_runs(series, rows, run_length)
    codes, unique_hashes = pd.factorize(pd.Index(first_hashes))
    is_in_reference = np.zeros(len(unique_hashes) + 1, bool)  # `get_indexer` maps misses to -1, the extra element
    for hashes, _ in _iter_run_hashes(series, reference_rows, run_length):
        is_in_reference[pd.Index(unique_hashes).get_indexer(pd.Index(hashes))] = True
    has_overlap[window_indices[is_in_reference[codes]]] = True
    return has_overlap
