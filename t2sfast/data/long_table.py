"""Build the long DataFrame that `generate_df` returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from t2sfast.data.io.timestamps import build_timestamps, parse_frequency, parse_start

ID_COLUMN, TIME_COLUMN, STEP_COLUMN = "unique_id", "ds", "step"


def build_time_index(length: int, start: str | None, freq: str | None) -> pd.Index:
    """Return `length` timestamps, or the steps from 1 unless both `start` and `freq` are set."""
    if start is None or freq is None:
        return pd.RangeIndex(1, length + 1)
    return build_timestamps(parse_start(start), parse_frequency(freq), length)


def build_long_table(columns: Mapping[str, Any], times: pd.Index, first_sample: int = 0) -> pd.DataFrame:
    """Return one row per sample and time, with the columns unique_id, ds or step, and `columns`.

    Args:
        columns: By name, an array of shape (samples, len(times)), or a flat pandas array of that size.
        times: The result of `build_time_index`.
        first_sample: The zero-based index of the first sample. Its unique_id is `first_sample + 1`.
    """
    values = {name: x.reshape(-1) if isinstance(x, np.ndarray) else x for name, x in columns.items()}
    sample_count = len(next(iter(values.values()))) // len(times)
    ids = np.arange(first_sample + 1, first_sample + sample_count + 1).repeat(len(times))
    time_name = TIME_COLUMN if isinstance(times, pd.DatetimeIndex) else STEP_COLUMN
    tiled_times = times.take(np.tile(np.arange(len(times)), sample_count))
    return pd.DataFrame({ID_COLUMN: ids, time_name: tiled_times, **values}, copy=False)
