"""The input of one forecast."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class History:
    """`times` and `covariates` end one horizon after `values`, and may start later if they cover the context."""

    values: np.ndarray  # (variables, time) float64, with NaN for missing values
    step_days: float = np.nan  # the mean time step, if known
    times: np.ndarray | None = None  # (time + horizon,): days since 1970-01-01 on the local clock
    covariates: np.ndarray | None = None  # (covariates, time + horizon), with NaN for unknown values
