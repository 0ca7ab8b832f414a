"""Extract windows from series, and split them by time so that no time is in two splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from t2sfast.data.messages import InputError, Option
from t2sfast.utils.validation import MIN_LENGTH, validate_float, validate_integer

SPLITS = np.array(["train", "validation", "test"])
DEFAULT_SPLIT_RATIOS = (70, 10, 20)
TARGET_WINDOW_COUNT = 20_000  # for each length; the default stride grows to stay near it


@dataclass
class Windows:
    """Each array has one entry for each window."""

    series_index: np.ndarray
    start: np.ndarray  # an index into the series
    length: np.ndarray
    split_index: np.ndarray  # an index into SPLITS

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: slice | np.ndarray) -> "Windows":
        return Windows(self.series_index[rows], self.start[rows], self.length[rows], self.split_index[rows])

    @property
    def split_names(self) -> np.ndarray:
        return SPLITS[self.split_index]

    def get_values(self, series: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The results are views of `series`."""
        rows = zip(self.series_index.tolist(), self.start.tolist(), self.length.tolist(), strict=True)
        return [series[index][start : start + length] for index, start, length in rows]


def normalize_split_ratios(split_ratios: Sequence[float]) -> np.ndarray:
    ratios = np.array([validate_float(ratio, "each split ratio", 0, 100) for ratio in split_ratios])
    if len(ratios) != 3 or not ratios[0]:
        raise InputError(
            "the split needs three ratios, for training, validation and test, and the first must be above 0"
        )
    return ratios / ratios.sum()


def validate_lengths(lengths: Sequence[int]) -> list[int]:
    """Return the distinct lengths in ascending order."""
    if not len(lengths):
        raise InputError("there must be at least one length")
    return sorted({validate_integer(length, "each length", MIN_LENGTH) for length in lengths})


def _fit_boundaries(
    times: np.ndarray, start_times: np.ndarray, end_times: np.ndarray, fractions: np.ndarray
) -> np.ndarray | None:
    """None if some split cannot contain one of the windows from `start_times` to `end_times`, which are inclusive."""
    boundaries = [np.inf if times.dtype.kind == "f" else np.iinfo(np.int64).max]
    for split in (2, 1):
        if not len(feasible_starts := start_times[end_times < boundaries[0]]):
            return None
        quantile = times[min(round(fractions[:split].sum() * len(times)), len(times) - 1)]
        boundaries.insert(0, min(quantile, feasible_starts.max()) if fractions[split] else boundaries[0])
    return np.array(boundaries[:2]) if (end_times < boundaries[0]).any() else None


def compute_split_boundaries(
    times: np.ndarray,
    get_spans: Callable[[int], tuple[np.ndarray, np.ndarray]],
    lengths: Sequence[int],
    split_ratios: Sequence[float],
) -> np.ndarray:
    """The times at which validation and test begin. `get_spans(length)` gives the first and last time of each window.

    The boundaries divide `times` by `split_ratios`. They move earlier if necessary, so that each split contains a
    window of the longest length for which the training split keeps at least half of its fraction.
    """
    fractions, times = normalize_split_ratios(split_ratios), np.sort(times)
    for length in lengths[::-1]:
        boundaries = _fit_boundaries(times, *get_spans(length), fractions)
        if boundaries is not None and (length == lengths[0] or (times < boundaries[0]).mean() >= fractions[0] / 2):
            return boundaries
    raise InputError(
        f"the data is too short for a window of {lengths[0]:,} points in each chronological split; use shorter ",
        Option("lengths"),
        ", or ",
        Option("level", "instance"),
        " for whole series, or ",
        Option("split", (100, 0, 0)),
        " for no held-out data",
    )


def find_complete_starts(values: np.ndarray, length: int) -> np.ndarray:
    missing_counts = np.concatenate(([0], np.isnan(values).cumsum()))
    return np.flatnonzero(missing_counts[length:] == missing_counts[:-length])


def _build_stride_mask(starts: np.ndarray, splits: np.ndarray, stride: int) -> np.ndarray:
    """Select every `stride`th window. The count restarts after each gap and each split boundary.

    `splits` is -1 for a window that crosses a boundary, which is never selected.
    """
    positions = np.arange(len(starts))
    is_restart = (np.diff(starts, prepend=-2) > 1) | (np.diff(splits, prepend=-2) != 0)
    return ((positions - np.maximum.accumulate(positions * is_restart)) % stride == 0) & (splits >= 0)


def extract_windows(
    series: Sequence[np.ndarray],
    lengths: Sequence[int],
    stride: int | None = None,
    times: Sequence[np.ndarray] | None = None,
    split_ratios: Sequence[float] = DEFAULT_SPLIT_RATIOS,
    target_count: int = TARGET_WINDOW_COUNT,
) -> Windows:
    """The windows of each length that contain no NaN. All series and lengths use the same two split boundaries.

    `times` has ascending numbers for each series; by default all series start together. The default `stride` is the
    smallest that gives at most about `target_count` windows of a length, and never exceeds that length.
    """
    lengths = validate_lengths(lengths)
    stride = None if stride is None else validate_integer(stride, "the stride", 1)
    timed_series = list(zip([np.arange(len(x)) for x in series] if times is None else times, series, strict=True))
    max_run = max((np.diff(np.flatnonzero(np.r_[True, np.isnan(x), True])).max() - 1 for x in series), default=0)
    if max_run < lengths[0]:
        raise InputError(
            f"no window of {lengths[0]:,} points fits in the longest run, of {max_run:,}; use shorter ",
            Option("lengths"),
        )

    def get_spans(length: int) -> tuple[np.ndarray, np.ndarray]:
        starts = [(t, find_complete_starts(x, length)) for t, x in timed_series]
        return np.concatenate([t[i] for t, i in starts]), np.concatenate([t[i + length - 1] for t, i in starts])

    observed_times = np.concatenate([t[~np.isnan(x)] for t, x in timed_series])
    boundaries, groups = compute_split_boundaries(observed_times, get_spans, lengths, split_ratios), []
    for length in lengths:
        candidates = [(t, find_complete_starts(x, length)) for t, x in timed_series]
        step = stride or min(length, sum(len(starts) for _, starts in candidates) // target_count + 1)
        for index, (series_times, starts) in enumerate(candidates):
            splits = boundaries.searchsorted(series_times[starts], "right").astype(np.int8)
            splits[splits != boundaries.searchsorted(series_times[starts + length - 1], "right")] = -1
            mask = _build_stride_mask(starts, splits, step)
            groups.append((np.full(mask.sum(), index), starts[mask], np.full(mask.sum(), length), splits[mask]))
    return Windows(*map(np.concatenate, zip(*groups, strict=True)))
