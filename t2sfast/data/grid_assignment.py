"""Choose the time grid of each id of a table. An id with few rows takes the grid of an id that has more."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from t2sfast.data.cells import Source
from t2sfast.data.frequency import TimeGrid, infer_time_grid, to_sort_keys
from t2sfast.data.io.timestamps import SINGLE_TIMESTAMP_MESSAGE, parse_frequency
from t2sfast.data.messages import InputError, Message, Option

MAX_REFERENCE_COUNT = 8
MAX_EXTENSION_STEPS = 200_000  # by which a grid is extended to cover the other ids
MIN_REFERENCE_LENGTH = 5  # fewer times can be evenly spaced by coincidence


@dataclass
class _ReferenceGrid:
    grid: TimeGrid
    first_index: int
    keys: np.ndarray  # of consecutive indices from `first_index`

    def fit_times(self, keys: np.ndarray) -> TimeGrid | None:
        """The grid with the indices of `keys`, or None if one of them is between its steps."""
        positions = self.keys.searchsorted(keys)
        is_on_grid = (self.keys.take(positions, mode="clip") == keys).all()
        return replace(self.grid, indices=self.first_index + positions) if is_on_grid else None


def _count_steps_to_cover(grid: TimeGrid, index: int, key: float) -> int:
    """An upper bound of the number of steps between `index` and the time whose sort key is `key`."""
    keys = to_sort_keys(grid.get_times(index + np.arange(3)))
    steps = np.diff(keys)
    return int(min(abs(key - keys[0]) / steps[steps > 0].min() * 1.1, MAX_EXTENSION_STEPS))


def find_last_index(grid: TimeGrid, key: float) -> int:
    """The last index of `grid`, from its last input time on, whose time has a sort key of at most `key`."""
    index = int(grid.indices[-1])
    indices = index + 1 + np.arange(_count_steps_to_cover(grid, index, key) + 1)
    return index + int((to_sort_keys(grid.get_times(indices)) <= key).sum())


def _build_reference(grid: TimeGrid, first_key: float, last_key: float) -> _ReferenceGrid:
    first_index = int(grid.indices[0]) - _count_steps_to_cover(grid, grid.indices[0], first_key)
    indices = np.arange(first_index, min(find_last_index(grid, last_key), first_index + 10 * MAX_EXTENSION_STEPS) + 1)
    return _ReferenceGrid(grid, first_index, to_sort_keys(grid.get_times(indices)))


def _count_steps(grid: TimeGrid) -> int:
    return int(grid.indices[-1] - grid.indices[0])


def _choose_grid(times: pd.Index, references: list[_ReferenceGrid], is_sparse: bool) -> tuple[TimeGrid | None, bool]:
    """Return the grid, and whether it is inferred from `times` alone. One timestamp on no reference has no grid."""
    keys = to_sort_keys(times)
    shared_grid = min(filter(None, (item.fit_times(keys) for item in references)), key=_count_steps, default=None)
    if shared_grid and (len(times) < 3 or _count_steps(shared_grid) < len(times)):
        return shared_grid, False
    if len(times) < 2 and isinstance(times, pd.DatetimeIndex):
        return None, False
    grid = infer_time_grid(times, is_sparse=is_sparse)
    if shared_grid:
        is_weak_evidence = is_sparse or len(times) < MIN_REFERENCE_LENGTH
        if (
            _count_steps(shared_grid) <= _count_steps(grid)
            or (is_weak_evidence and _count_steps(shared_grid) < 5 * _count_steps(grid))
            or not grid.is_regular
        ):
            return shared_grid, False
    return grid, True


def infer_series_grid(times: pd.Index, reference_times: pd.Index | None, is_sparse: bool) -> TimeGrid | None:
    """The grid of one id, given the times of a longer id, if any. Unlike `assign_grids`, it may be irregular."""
    references, keys = [], to_sort_keys(times)
    if reference_times is not None and (grid := _choose_grid(reference_times, [], is_sparse)[0]) and grid.is_regular:
        references.append(_build_reference(grid, keys[0], keys[-1]))
    return _choose_grid(times, references, is_sparse)[0]


def _build_irregular_error(source: Source, series_id: str | None, grid: TimeGrid) -> InputError:
    return InputError(
        source.locate(),
        ": " if series_id is None else f", series {series_id}: ",
        f"the times are not evenly spaced (typically {grid.step_name} apart); ",
        "" if source.absent else Message("if absent rows are zeros, pass ", Option("absent", "zero"), "; otherwise "),
        Message("average them at a fixed frequency with ", Option("freq"), ", or ") if grid.step_days else "",
        "keep the row order with ",
        Option("time", "none"),
    )


def assign_grids(
    source: Source, times_by_id: Mapping[str | None, pd.Index], freq: str | None
) -> dict[str | None, TimeGrid]:
    """Each id's times increase strictly. Ids with equal times share one object. An id that has no grid is left out."""
    all_times = list(times_by_id.values())
    if freq is not None and not isinstance(all_times[0], pd.DatetimeIndex):
        raise InputError(
            Option("freq"),
            " needs dates, and ",
            source.locate(),
            " has none; select their column with ",
            Option("time"),
        )
    first_keys, last_keys = np.array([to_sort_keys(times)[[0, -1]] for times in all_times]).T
    grids, references, cache = dict[str | None, TimeGrid](), dict[str, _ReferenceGrid](), dict[bytes, TimeGrid]()
    for series_id, times in sorted(times_by_id.items(), key=lambda item: -len(item[1])):
        if not (grid := cache.get(key := to_sort_keys(times).tobytes())) and freq is not None:
            grid = infer_time_grid(times, parse_frequency(freq))
        elif not grid:
            grid, is_inferred = _choose_grid(times, list(references.values()), source.absent == "zero")
            if not grid:
                continue
            if not grid.is_regular:
                raise _build_irregular_error(source, series_id, grid)
            is_reference = len(times) >= MIN_REFERENCE_LENGTH or not references
            has_capacity = len(references) < min(MAX_REFERENCE_COUNT, len(all_times) - 1)
            if is_inferred and is_reference and has_capacity and grid.step_name not in references:
                references[grid.step_name] = _build_reference(grid, first_keys.min(), last_keys.max())
        grids[series_id] = cache[key] = grid
    if not grids:
        raise InputError(source.locate(), ": ", SINGLE_TIMESTAMP_MESSAGE)
    return grids
