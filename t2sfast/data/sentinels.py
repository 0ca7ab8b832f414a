"""Find the numbers, such as -9999, that a series uses in place of missing values."""

from collections.abc import Iterator

import numpy as np

_NINES = [float("9" * digits + "." + "9" * decimals) for digits in range(2, 16) for decimals in range(7)]
_INTEGER_LIMITS = [
    -(2**15),
    1 - 2**15,
    2**15 - 1,
    2**16 - 1,
    -(2**31),
    1 - 2**31,
    2**31 - 1,
    2**32 - 1,
    -(2**63),
    2**63,
]
_CODES = [
    *(-value for value in _NINES),
    *(value for value in _NINES if value > 100),
    *(-int(digit * count) for digit in "5678" for count in range(3, 9)),
    *(code - 10**power for power in range(3, 7) for code in (2, 3)),  # -998, -9997
    *_INTEGER_LIMITS,
    -200,
    -999.25,
]
# A float32 column stores -999.9 inexactly. A code that rounds to a power of 10 is left out.
SENTINEL_VALUES = np.setdiff1d(np.r_[_CODES, np.array(_CODES, np.float32)], np.outer([-1, 1], 10 ** np.arange(16)))
_SENTINEL_SET = frozenset(SENTINEL_VALUES.tolist())
MIN_FILL_RATIO = 100
MIN_FILL_MAGNITUDE = 1e20  # netCDF, GIS rasters and instruments use values such as 1e20, 9.97e36 and -3.4e38


def _find_candidates(unique_values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A mask of the sorted `unique_values` that have the form of a sentinel."""
    is_candidate = SENTINEL_VALUES.take(SENTINEL_VALUES.searchsorted(unique_values), mode="clip") == unique_values
    magnitudes = np.abs(unique_values)
    is_fill_value = magnitudes >= MIN_FILL_MAGNITUDE
    if is_fill_value.sum() <= 4 and 0 < magnitudes[~is_fill_value & ~is_candidate].max(initial=0) < 1e12:
        is_candidate |= is_fill_value
    # In non-negative data, a negative value far larger than the maximum is a code if it repeats or is a power of 10.
    if len(others := np.flatnonzero(~is_candidate)) > 10 and unique_values[others[1]] >= 0:
        minimum, maximum = unique_values[others[[0, -1]]]
        if minimum <= -MIN_FILL_RATIO * maximum and (counts[others[0]] > 1 or np.log10(-minimum) % 1 == 0):
            is_candidate[others[0]] = True
    return is_candidate


def _is_outlier(sentinel: float, count: int, other_values: np.ndarray) -> bool:
    """The threshold is stricter for a sentinel that occurs once, or that is positive and so could be a price."""
    if not len(other_values):
        return sentinel < 0
    ratios = other_values / sentinel
    is_outside_spread = len(ratios) >= 10 and 1 - ratios.max() > 10 * np.ptp(ratios)
    return bool(ratios.max() < (0.5 if (count > 1 and sentinel < 0) or is_outside_spread else 0.1))


def find_sentinels(values: np.ndarray) -> Iterator[tuple[float, bool]]:
    """Yield each sentinel outside the range of the other `values`, and whether it is far enough to count as missing."""
    # A sentinel that is reported is an extreme value, or has another sentinel beyond it. Most series have none.
    minimum, maximum = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if (
        -MIN_FILL_RATIO * maximum < minimum
        and max(-minimum, maximum) < MIN_FILL_MAGNITUDE
        and _SENTINEL_SET.isdisjoint((minimum, maximum))
    ):
        return
    unique_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_candidate = _find_candidates(unique_values, counts)
    other_values = unique_values[~is_candidate]
    # From the smallest magnitude up, so that -9999 is not compared with a -999 that is itself a sentinel.
    for index in sorted(np.flatnonzero(is_candidate), key=lambda index: abs(unique_values[index])):
        sentinel = float(unique_values[index])
        if not (is_outlier := _is_outlier(sentinel, int(counts[index]), other_values)):
            other_values = np.append(other_values, sentinel)
        if is_outlier or index in (0, len(unique_values) - 1):
            yield sentinel, is_outlier
