"""The conditional DDPM of the paper's model: its training loss and its ancestral sampler."""

import math
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast import ops
from t2sfast.diffusion.ddpm import compute_ddpm_time, to_ddpm_state
from t2sfast.diffusion.flow import interpolate_path
from t2sfast.diffusion.official_ddpm import SEED_INCREMENT, NoiseKeys
from t2sfast.models.mrcdm.paper_model import PaperMRCDM


class DenoisingObjective(nn.Module):
    """The squared error in the clean images (the paper's equation 2), and in the series reconstructed from them."""

    def __init__(self, model: PaperMRCDM) -> None:
        super().__init__()
        self.model = model

    def forward(self, windows: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
        """`windows` is (batch, variables, context + horizon)."""
        model = self.model
        history, future = windows.split([model.config.context, model.config.horizon], -1)
        condition, images = model.encode_history(history), model.transform.to_images(future)
        timestep = torch.rand(len(images), generator=generator, device=images.device)
        noise = torch.randn(images.shape, generator=generator, device=images.device)
        t = compute_ddpm_time(timestep).view(-1, 1, 1, 1, 1)
        prediction = model.denoise_images(to_ddpm_state(interpolate_path(images, noise, t), t), timestep, condition)
        return {
            "images": F.mse_loss(prediction, images) * images.shape[2],  # summed over a variable's channels
            "series": F.mse_loss(model.reconstruct_series(prediction, condition), future),
        }


def take_ancestral_step(z: Tensor, data: Tensor, noise: Tensor, t: float, next_t: float) -> Tensor:
    """Sample the path's state at `next_t`, given `z` at `t` and the clean `data` (Ho et al. 2020, equation 6)."""
    correlation = t * (1 - next_t) / (next_t * (1 - t))  # between the noise terms of the two states
    next_noise = correlation / (1 - t) * (z - t * data) + math.sqrt(1 - correlation**2) * noise
    return next_t * data + (1 - next_t) * next_noise


def sample_futures(model: PaperMRCDM, history: Tensor, noise_keys: NoiseKeys) -> Tensor:
    """Map `history` (paths, variables, context) to one future (paths, variables, horizon) for each row."""
    (seed, rows, samples), shape, device = noise_keys, model.transform.image_shape, history.device
    packing = ops.Packing(np.full(len(history), math.prod(shape)), device)
    backend = ops.Runtime.resolve(device).backend

    def sample_noise(step: int) -> Tensor:
        step_seed = (seed + step * SEED_INCREMENT) % 2**64
        return ops.sample_normal(step_seed, rows, samples, packing, backend).view(-1, *shape)

    def predict_images(z: Tensor, timestep: float) -> Tensor:
        state = to_ddpm_state(z, compute_ddpm_time(timestep))
        return model.denoise_images(state, history.new_full((1,), timestep), condition)

    step_count = model.config.architecture.steps
    condition, z = model.encode_history(history), sample_noise(0)
    images = predict_images(z, 0.0)
    for step, (timestep, next_timestep) in enumerate(pairwise(i / step_count for i in range(step_count)), 1):
        t, next_t = compute_ddpm_time(timestep), compute_ddpm_time(next_timestep)
        z = take_ancestral_step(z, images, sample_noise(step), t, next_t)
        images = predict_images(z, next_timestep)
    return model.reconstruct_series(images, condition)
