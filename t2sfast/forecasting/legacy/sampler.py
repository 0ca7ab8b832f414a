"""The flow from noise to sample paths.

The linear flow path is divided by its standard deviation, which makes it a quarter circle. The noise already has the
errors' correlation, so for Gaussian errors the velocity is zero and any number of solver steps is exact.
"""

import math

from torch import Tensor, nn

from t2sfast.diffusion.solvers import take_midpoint_step
from t2sfast.models.mrcdm.model import MRCDM


class PathSampler(nn.Module):
    """Has no data-dependent control flow, so it can be exported with `backend="torch"`."""

    def __init__(self, model: MRCDM, backend: str = "auto") -> None:
        super().__init__()
        self.model, self.backend = model, backend

    def forward(self, history: Tensor, lengths: Tensor, features: Tensor, noise: Tensor) -> Tensor:
        """Transform `noise` into sample paths of the same shape, in the units of `history`.

        Args:
            history: float32 (batch, variables, time).
            lengths: int64 (batch, variables), the number of valid points at the end of `history`.
            features: float32 (batch, variables, 4), from `ForecastScaler.normalize`.
            noise: float32 (batch, variables, samples, horizon), from `ForecastScaler.sample_noise`.
        """
        denoiser, step_count = self.model.denoiser, self.model.config.architecture.steps
        encoding = self.model.encode_history(history, lengths, features, self.backend)
        marginals = self.model.compute_marginals(encoding, self.backend)
        condition = denoiser.build_condition(
            marginals.mean[:, :, 0], encoding.tokens, encoding.pooled_embedding, self.backend
        )

        def apply_velocity(origin: Tensor, z: Tensor, angle: float, start: float, stop: float) -> Tensor:
            velocities = denoiser(z, z.new_full((1, 1), angle), condition, self.backend)
            return origin + (stop - start) * (velocities * denoiser.blend_weights[:, None]).sum(-2)

        z = noise
        for step in range(step_count):
            z = take_midpoint_step(
                apply_velocity, z, step / step_count * math.pi / 2, (step + 1) / step_count * math.pi / 2
            )
        return marginals.to_values(z)
