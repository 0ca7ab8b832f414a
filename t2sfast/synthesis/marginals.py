"""The monotone map between a column's values and the latent scale, which also holds its support and precision."""

from dataclasses import dataclass

import numpy as np

MAX_KNOTS = 4096
MAX_DECIMALS = 12
MAX_SINGLETON_FRACTION = 0.02  # of the rows. By Good-Turing, it is the probability of a value that was not observed.
MIN_ATOM_FRACTION = 0.02  # a minimum or maximum in more of the rows, such as zero rainfall, is an atom
ATOM_MARGIN = 0.3  # the latent distance that separates an atom from the other values, so that it is generated exactly


@dataclass(frozen=True)
class Marginal:
    values: np.ndarray  # increasing, from the column's minimum to its maximum
    latents: np.ndarray  # of `values`, with a mean of about 0 and a variance of about 1 over the rows
    decimals: int | None  # None for values that are not rounded
    is_discrete: bool  # whether only `values` can occur

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return the latents of `values`, which are extrapolated outside the support. NaN stays NaN."""
        minimum, maximum = self.values[0], self.values[-1]
        excess = values - values.clip(minimum, maximum)
        slope = np.ptp(self.latents) / (np.ptp(self.values) or 1)
        return np.interp(values, self.values, self.latents) + slope * excess

    def decode(self, latents: np.ndarray) -> np.ndarray:
        """Return the values of `latents`, within the support and at the column's precision."""
        midpoints = (self.latents[1:] + self.latents[:-1]) / 2
        nearest = self.values.take(midpoints.searchsorted(latents))
        if self.is_discrete:
            return nearest
        interpolated = self.round_values(np.interp(latents, self.latents, self.values))
        is_interior = (latents > self.latents[1]) & (latents < self.latents[-2])
        minimum, maximum = self.values[0], self.values[-1]
        return np.where(is_interior, interpolated.clip(minimum, maximum), nearest)

    def round_values(self, values: np.ndarray) -> np.ndarray:
        return values if self.decimals is None else values.round(self.decimals) + 0.0  # the sum removes -0.0


def _infer_decimals(values: np.ndarray) -> int | None:
    with np.errstate(over="ignore"):
        dtype = np.float32 if np.array_equal(values.astype(np.float32), values) else np.float64
        tolerance = 4 * np.finfo(dtype).eps * np.abs(values)
        for decimals in range(MAX_DECIMALS + 1):
            # A tolerance as large as the last decimal would accept any value.
            if (np.abs(values.round(decimals) - values) <= tolerance.clip(max=0.05 / 10**decimals)).all():
                return decimals
    return None


def fit_marginal(observed: np.ndarray) -> Marginal:
    """Fit the marginal of the finite values `observed`."""
    values, counts = np.unique(observed, return_counts=True)
    decimals, weights = _infer_decimals(values), counts / len(observed)
    has_few_singletons = (counts == 1).sum() <= MAX_SINGLETON_FRACTION * len(observed)
    is_discrete = len(values) < 4 or (len(values) <= MAX_KNOTS and bool(has_few_singletons))
    indices = np.arange(len(values))
    if len(values) > MAX_KNOTS:
        indices = np.unique([0, *np.linspace(1, len(values) - 2, MAX_KNOTS - 2).astype(int), len(values) - 1])
    scaled = (values - values[0]) / (np.ptp(values) or 1)
    centered = scaled - weights @ scaled
    latents = centered[indices] / (np.sqrt(weights @ centered**2) or 1)
    for index, sign in (0, -1), (-1, 1):
        latents[index] += sign * ATOM_MARGIN * (counts[index] > max(1, MIN_ATOM_FRACTION * len(observed)))
    return Marginal(values[indices], latents, decimals, is_discrete)
