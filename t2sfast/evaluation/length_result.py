"""The windows and figures of an evaluation at one length, from which tables and plots are made."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from t2sfast.evaluation.metrics import Windows

# Row labels of the tables in `EvaluationResult`.
MODEL_METHOD, UNTUNED_METHOD, REAL_METHOD = "model", "untuned", "real"
NEAREST_CAPTION_METHOD, FLAT_LINE_METHOD = "nearest caption", "flat line"
REAL_SOURCE, HELD_OUT_SOURCE, TRAINING_SOURCE, UNTUNED_SOURCE = (
    "real held-out windows",
    "model, held-out captions",
    "model, training captions",
    "untuned, training captions",
)

type Rows = dict[str, dict[str, float]]  # figures by row label and metric


@dataclass
class ColumnWindows:
    """One column's windows, in the data's units. The keys are `REAL_METHOD` and `MODEL_METHOD`."""

    name: str
    values: Mapping[str, Windows]
    times: dict[str, np.ndarray] | None = None  # (count, length) local times, if the table has dates


@dataclass
class LengthResult:
    """The results of one length, or of one bucket of lengths."""

    length: str  # such as "96" or "20 to 32"
    scores: Rows
    realism: Rows
    column_scores: Rows
    columns: list[ColumnWindows]
    distances: dict[str, np.ndarray]  # from each window to its nearest training window; the first entry is real data
    nearest_pair: tuple[np.ndarray, np.ndarray]  # the sample with the minimum distance, and its training window

    @property
    def real_distances(self) -> np.ndarray:
        return next(iter(self.distances.values()))


@dataclass
class PairLengthResult(LengthResult):
    held_out_count: int  # `targets` is a subsample of this many windows
    captions: list[str]
    targets: Windows  # min-max scaled, as are `samples`
    samples: dict[str, Windows]  # by method: one (k, length) array per target
    offsets: np.ndarray  # per target: the value that is scaled to 0
    scales: np.ndarray  # per target: the range that is scaled to 1


@dataclass
class TableLengthResult(LengthResult):
    correlations: dict[str, np.ndarray]  # by method: (2, columns, columns), of values and of steps
