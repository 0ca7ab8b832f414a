"""The denoiser's input scaling, prediction target and loss, under flow matching and under DDPM."""

from typing import Any, NamedTuple

from torch import Tensor

from t2sfast.diffusion.ddpm import compute_ddpm_time, to_ddpm_state
from t2sfast.diffusion.flow import compute_flow_time
from t2sfast.models.t2s.batch_layout import BatchLayout
from t2sfast.models.t2s.config import DiTConfig

MIN_REMAINING_TIME = 0.05  # lower bound on `1 - t` in the loss weights, which otherwise diverge at t = 1
# Upweights small `t`, which determines caption adherence. Without it, high-frequency noise dominates the flow loss.
BASE_LOSS_WEIGHT = 6.0


class Parameterization(NamedTuple):
    """With token conditioning the denoiser predicts the clean latent. Otherwise, velocity, or noise under DDPM."""

    config: DiTConfig

    def compute_time(self, timestep: Any, length: Any) -> Any:
        if self.config.ddpm:
            return compute_ddpm_time(timestep)
        return compute_flow_time(timestep, length) if self.config.use_token_conditioning else timestep

    def scale_model_input(self, z: Tensor, t: Tensor | float) -> Tensor:
        return to_ddpm_state(z, t) if self.config.ddpm else z

    def compute_displacement(self, prediction: Tensor, z: Tensor) -> Tensor:
        """Return the predicted velocity multiplied by `compute_duration(t)`."""
        if self.config.use_token_conditioning:
            return prediction - z
        return z - prediction if self.config.ddpm else prediction

    def compute_duration(self, t: Any) -> Any:
        if self.config.use_token_conditioning:
            return 1 - t
        return t if self.config.ddpm else 1

    def compute_loss(self, prediction: Tensor, data: Tensor, noise: Tensor, t: Tensor, layout: BatchLayout) -> Tensor:
        """Return each row's squared error in velocity, or in noise under DDPM. `t` is (rows,)."""
        if not self.config.use_token_conditioning:
            return layout.compute_row_means((prediction - (noise if self.config.ddpm else data - noise)).square())
        remaining_time = (1 - t).clamp(min=MIN_REMAINING_TIME)
        weights = (t / remaining_time).square() if self.config.ddpm else remaining_time**-2 + BASE_LOSS_WEIGHT
        return layout.compute_row_means((prediction - data).square()) * weights
