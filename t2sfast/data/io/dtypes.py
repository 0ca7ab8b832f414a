"""Convert a DataFrame's index and column types to those that `Table` works with."""

import numpy as np
import pandas as pd

from t2sfast.data.cells import HEAD_ROW_COUNT

TEXT_DTYPE = pd.StringDtype("pyarrow")


def move_index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """An unnamed numeric index is dropped, and so is a level that has the name of a column."""
    index = frame.index
    names = [
        name if name is not None else "ds" if index.nlevels == 1 else f"level_{level}"
        for level, name in enumerate(index.names)
    ]
    is_data = any(index.names) or index.dtype.kind not in "iuf"
    levels = [level for level, name in enumerate(names) if is_data and name not in frame.columns]
    return frame.rename_axis(names).reset_index(levels).reset_index(drop=True)


def _normalize_dtype(cells: pd.Series) -> pd.Series:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object).infer_objects()
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if cells.dtype != object:
        return cells if cells.dtype.kind in "fiuM" else cells.astype(TEXT_DTYPE)
    if any(isinstance(cell, list | np.ndarray) for cell in cells.dropna().head(HEAD_ROW_COUNT)):
        return cells
    return cells.map(str, na_action="ignore").astype(TEXT_DTYPE)  # astype alone would try to decode a column of bytes


def normalize_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    """Numeric and datetime columns keep their dtype, list columns stay `object`, and all others become text."""
    columns = {index: _normalize_dtype(cells) for index, (_, cells) in enumerate(frame.items())}
    return pd.DataFrame(columns, frame.index).set_axis([str(name) for name in frame.columns], axis=1)
