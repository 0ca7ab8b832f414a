"""Select the ranges of a panel to caption: fixed-length windows (fragments), or whole series (instances)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from t2sfast.data.messages import InputError, Message, Option
from t2sfast.data.pairs import Pairs
from t2sfast.data.panel import Segment
from t2sfast.data.windows import SPLITS, Windows, extract_windows, normalize_split_ratios, validate_lengths
from t2sfast.utils.validation import MIN_LENGTH

MAX_WINDOW_LENGTH = 16_384  # the bundled model's limit
MAX_INTERPOLATED_FRACTION = 0.25  # of a window's points


def to_numeric_times(times: pd.Index) -> np.ndarray:
    """Datetimes become microseconds since the epoch."""
    return (
        times.as_unit("us").to_numpy("datetime64[us]").astype(np.int64)
        if isinstance(times, pd.DatetimeIndex)
        else times.to_numpy()
    )


@dataclass
class CaptionWindows:
    segments: list[Segment]
    windows: Windows
    warnings: list[str]
    captions: list[str] | None = None  # set if the input provides the captions

    def __len__(self) -> int:
        return len(self.windows)

    @cached_property
    def _segment_index(self) -> tuple[list[np.ndarray], np.ndarray, pd.Index, pd.DataFrame]:
        values = [segment.values for segment in self.segments]
        times = self.segments[0].times.append([segment.times for segment in self.segments[1:]])
        labels = pd.DataFrame(
            [(segment.id, segment.column) for segment in self.segments], columns=["unique_id", "column"], dtype="string"
        )
        return values, np.cumsum([0, *map(len, values)]), times, labels

    def get_values(self, rows: slice) -> list[np.ndarray]:
        return self.windows[rows].get_values(self._segment_index[0])

    def build_pairs(self, rows: slice, captions: list[str]) -> Pairs:
        windows, (values, offsets, times, labels) = self.windows[rows], self._segment_index
        starts = offsets[windows.series_index] + windows.start
        origins = labels.iloc[windows.series_index].reset_index(drop=True)
        origins = origins.assign(start=times[starts], end=times[starts + windows.length - 1])
        return Pairs(captions, windows.get_values(values), windows.split_names, None, origins)


def validate_window_lengths(lengths: Sequence[int]) -> list[int]:
    if (lengths := validate_lengths(lengths))[-1] > MAX_WINDOW_LENGTH:
        raise InputError(f"a window has at most {MAX_WINDOW_LENGTH:,} points, got {lengths[-1]:,}")
    return lengths


def describe_empty_splits(windows: Windows, lengths: Sequence[int], split_ratios: Sequence[float]) -> list[str]:
    """A warning for each length that has no window in some requested split."""
    is_requested = normalize_split_ratios(split_ratios) > 0
    return [
        f"the data is too short for windows of {length:,} points in: {', '.join(SPLITS[is_empty])}"
        for length in lengths
        if (is_empty := is_requested & ~np.isin(range(3), windows.split_index[windows.length == length])).any()
    ]


def extract_fragments(
    segments: list[Segment],
    lengths: Sequence[int],
    stride: int | None,
    split_ratios: Sequence[float],
    target_count: int,
) -> CaptionWindows:
    lengths, times = validate_window_lengths(lengths), [to_numeric_times(segment.times) for segment in segments]
    windows = extract_windows(
        [segment.values for segment in segments], lengths, stride, times, split_ratios, target_count
    )
    filled_counts = np.concatenate([[0], *(segment.filled for segment in segments)]).cumsum()
    starts = np.cumsum([0, *map(len, times)])[windows.series_index] + windows.start
    is_dropped = (
        filled_counts[starts + windows.length] - filled_counts[starts] > MAX_INTERPOLATED_FRACTION * windows.length
    )
    if is_dropped.all():
        raise InputError("over a quarter of each window is interpolated; use a longer step with ", Option("freq"))
    warnings = describe_empty_splits(windows[~is_dropped], lengths, split_ratios)
    if is_dropped.any():
        warnings.append(
            f"{is_dropped.sum():,} windows are dropped because over a quarter of their points are interpolated"
        )
    return CaptionWindows(segments, windows[~is_dropped], warnings)


def extract_instances(segments: list[Segment], split_ratios: Sequence[float]) -> CaptionWindows:
    """All segments and columns of one id are assigned to the same split."""
    rows, warnings = [], list[str]()
    for index, segment in enumerate(segments):
        length = len(segment.values)
        edges = np.linspace(0, length, -(-length // MAX_WINDOW_LENGTH) + 1).astype(int).tolist()
        rows += [(index, start, stop - start) for start, stop in pairwise(edges) if length >= MIN_LENGTH]
        if not MIN_LENGTH <= length <= MAX_WINDOW_LENGTH:
            action = "dropped" if length < MIN_LENGTH else f"split into windows of at most {MAX_WINDOW_LENGTH:,}"
            warnings.append(
                f"series {segment.name} has a segment of {length:,} point{'s' * (length > 1)}, which is {action}"
            )
    if not rows:
        raise InputError(f"no series has {MIN_LENGTH} points")
    ids = [segment.column if segment.id is None else segment.id for segment in segments]
    start_times = pd.Series([to_numeric_times(segment.times[:1])[0] for segment in segments], ids)
    indices, starts, lengths = np.array(rows).T
    sorted_ids = start_times.iloc[indices].groupby(level=0, sort=False).min().sort_values(kind="stable").index
    counts, fractions = [len(sorted_ids), 0, 0], normalize_split_ratios(split_ratios)
    for split in (2, 1):
        counts[split] = min(max(round(fractions[split] * len(sorted_ids)), int(fractions[split] > 0)), counts[0] - 1)
        counts[0] -= counts[split]
    splits = np.repeat(np.arange(3), counts)[sorted_ids.get_indexer(start_times.index[indices])]
    if any(fraction and not count for fraction, count in zip(fractions, counts, strict=True)):
        warnings.append(
            Message(f"{len(sorted_ids)} series cannot fill three splits; extract windows with ", Option("lengths"))
        )
    elif fractions[0] < 1:
        warnings.append("whole series are split in order of their start times, so the splits may cover the same dates")
    return CaptionWindows(segments, Windows(indices, starts, lengths, splits), warnings)
