"""The return type of `predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """Sample paths of one series' future, as float64 in the data's units."""

    samples: np.ndarray  # (samples, horizon[, variables])
    history: np.ndarray  # (time[, variables]): the last `context` input points, with NaN for missing values

    @property
    def mean(self) -> np.ndarray:
        """The mean over `samples`, of shape (horizon[, variables])."""
        return self.samples[0] + (self.samples - self.samples[0]).mean(0)

    def quantile(self, level: ArrayLike) -> np.ndarray:
        """Compute quantiles over `samples`.

        Args:
            level: A quantile level from 0 to 1, or a list of levels.

        Returns:
            An array of shape (horizon[, variables]). A list of levels adds a leading axis.
        """
        levels = np.asarray(level, np.float64)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"level must be from 0 to 1, got {levels}")
        # NumPy's vectorized sort is several times as fast as the partitioning in `np.quantile`.
        ordered, ranks = np.sort(self.samples, axis=0), levels * (len(self.samples) - 1)
        lower, upper = ordered[np.floor(ranks).astype(int)], ordered[np.ceil(ranks).astype(int)]
        return lower + (upper - lower) * np.expand_dims(ranks % 1, tuple(range(-ordered.ndim + 1, 0)))

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Plot a fan chart of the history, the mean, and the 50%, 80% and 95% intervals.

        Args:
            path: An image file to write, whose suffix selects the format. Default: None, which writes no file.

        Returns:
            A matplotlib figure with one subplot for each of the first 12 variables.
        """
        from t2sfast.plotting.fan_chart import plot_fan_chart, split_variables

        variable_count = self.history[0].size
        titles = [f"variable {index}" for index in range(variable_count)] if variable_count > 1 else [""]
        return plot_fan_chart(split_variables(titles, self.history, self.samples, self.mean), variable_count, path)

    def __repr__(self) -> str:
        return f"Forecast(samples of shape {self.samples.shape})"
