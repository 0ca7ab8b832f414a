"""Sample latents of any length from a table model, given any known values. This module must not import PyTorch."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from t2sfast.diffusion.solvers import SamplerConfig, integrate_ode
from t2sfast.models.table.whitening import apply_spectral_matrices, build_cosine_basis
from t2sfast.synthesis.statistics import TableStatistics
from t2sfast.utils.philox import sample_normal

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 2048, 2**17
SAMPLER_CONFIG = SamplerConfig(steps=8, solver="midpoint")
MAX_KNOWN_DEVIATIONS = 8.0  # the network sees less plausible known values as if they were at this distance


class TableModel(Protocol):
    """`TorchTableModel` in model.py and `OnnxTableModel` in deploy/ implement it."""

    statistics: TableStatistics
    max_batch_tokens: int

    def compute_velocity(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """Run `TableDiT` on the float32 arrays z, angle, profile and calendar."""


class Constraint(NamedTuple):
    """Known values fix a subspace of a whitened window. Projecting onto it is exact conditioning for Gaussian data."""

    basis: np.ndarray  # (window values, known values), with orthonormal columns
    to_coordinates: np.ndarray  # maps a row of known residuals to its coordinates in `basis`


class TableSampler:
    """Generates a long series window by window. Each is conditioned on the second half of the one before it."""

    def __init__(self, model: TableModel, seed: int) -> None:
        self.model, self.statistics, self.seed = model, model.statistics, seed
        self.window_length = self.statistics.config.window_length
        self.cosine_basis = build_cosine_basis(self.window_length)
        self.get_constraint = lru_cache(maxsize=4)(self._build_constraint)

    def fill_latents(
        self, latents: np.ndarray, days: np.ndarray, sample_ids: np.ndarray, on_progress: Callable[[int], object]
    ) -> None:
        """Replace each NaN in `latents` with a generated value, in place.

        Args:
            latents: The known latents, of shape (samples, length, columns). The length is at least one window.
            days: The (samples, length) times.
            sample_ids: The (samples,) indices that key the noise.
            on_progress: Receives the number of points of each finished batch.
        """
        length, window_length = latents.shape[1], self.window_length
        batch_size = max(1, self.model.max_batch_tokens // self.statistics.config.token_count)
        offsets = [*range(0, length - window_length, window_length // 2), length - window_length]
        for window_index, offset in enumerate(offsets):
            windows, window_days = (x[:, offset : offset + window_length] for x in (latents, days))
            rows_by_mask: dict[bytes, list[int]] = {}
            for row, window in enumerate(windows):
                rows_by_mask.setdefault((~np.isnan(window)).tobytes(), []).append(row)
            new_point_count = offset - offsets[window_index - 1] if window_index else window_length
            for mask, mask_rows in rows_by_mask.items():
                for rows in np.split(np.array(mask_rows), range(batch_size, len(mask_rows), batch_size)):
                    keys = np.full(len(rows), window_index), sample_ids[rows]
                    noise = sample_normal(self.seed, *keys, np.full(len(rows), len(mask))).reshape(len(rows), -1)
                    windows[rows] = self._sample_windows(windows[rows], window_days[rows], noise, mask)
                    on_progress(len(rows) * new_point_count)

    def _build_constraint(self, mask: bytes) -> Constraint:
        points, columns = np.frombuffer(mask, bool).reshape(self.window_length, -1).nonzero()
        # Row i is the gradient of known value i with respect to the whitened window.
        coefficients = self.cosine_basis.T[points, :, None] * self.statistics.coloring.transpose(2, 0, 1)[columns]
        basis, triangle = np.linalg.qr((self.cosine_basis.T @ coefficients).reshape(len(points), len(mask)).T)
        return Constraint(basis.astype(np.float32), np.linalg.inv(triangle))

    def _sample_windows(self, known: np.ndarray, days: np.ndarray, noise: np.ndarray, mask: bytes) -> np.ndarray:
        statistics, is_known = self.statistics, np.frombuffer(mask, bool)
        profile, calendar = statistics.compute_profile(days), statistics.cycles.build_features(days)
        basis, to_coordinates = self.get_constraint(mask)
        coordinates = (known - profile).reshape(noise.shape)[:, is_known] @ to_coordinates
        clipped = coordinates.clip(-MAX_KNOWN_DEVIATIONS, MAX_KNOWN_DEVIATIONS).astype(np.float32)
        noise_coordinates = noise @ basis

        def project(z: np.ndarray, target: np.ndarray) -> np.ndarray:
            return (z + (target - z @ basis) @ basis.T).reshape(known.shape)

        def take_step(origin: np.ndarray, z: np.ndarray, timestep: float, start: float, stop: float) -> np.ndarray:
            angle = np.full(len(z), np.pi / 2 * timestep, np.float32)
            z = project(z, np.sin(angle[0]) * clipped + np.cos(angle[0]) * noise_coordinates)
            velocity = self.model.compute_velocity({"z": z, "angle": angle, "profile": profile, "calendar": calendar})
            return origin + np.pi / 2 * (stop - start) * velocity.reshape(origin.shape)

        whitened = project(integrate_ode(take_step, noise, SAMPLER_CONFIG), coordinates)
        latents = apply_spectral_matrices(whitened, statistics.coloring, self.cosine_basis) + profile
        return np.where(np.isnan(known), latents, known)
