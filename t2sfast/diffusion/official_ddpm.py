"""Ancestral sampling (Ho et al. 2020, algorithm 2), for checkpoints of the official T2S code's `--backbone ddpm`.

That code spreads the betas over its step count, conditions the denoiser on the integer step index, and adds noise of
variance beta at every step, including the last.
"""

import numpy as np
import torch
from torch import Tensor

from t2sfast.diffusion.solvers import SamplerConfig
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.dit import DiT
from t2sfast.ops import Runtime
from t2sfast.ops.noise import sample_latent_noise

FIRST_BETA, LAST_BETA = 1e-4, 0.02
SEED_INCREMENT = 0x9E3779B97F4A7C15  # 2**64 / golden ratio, so that the steps of nearby seeds share no noise

type NoiseKeys = tuple[int, np.ndarray, np.ndarray]  # the seed, and each series' row index and sample index


def sample_step_noise(noise_keys: NoiseKeys, step: int, layout: PackedLayout, channels: int, backend: str) -> Tensor:
    """Return (padded latents, channels) standard normals that are independent of other steps and the initial noise."""
    seed, rows, samples = noise_keys
    step_seed = (seed + (step + 1) * SEED_INCREMENT) % 2**64
    return sample_latent_noise(step_seed, rows, samples, layout.padded_latents, channels, backend)


def sample_official_ddpm(
    dit: DiT,
    layout: PackedLayout,
    config: SamplerConfig,
    runtime: Runtime,
    noise_keys: NoiseKeys,
    z: Tensor,
    embedding: Tensor,
) -> Tensor:
    """Denoise `z` (padded latents, channels) in `config.steps` steps, conditioned on `embedding` (rows, 128)."""
    if config.solver != "euler":
        raise ValueError(f"solver {config.solver!r} does not apply: an official DDPM checkpoint has its own sampler")
    dit_layout = layout.doubled_layout
    context = dit.build_context(dit_layout, torch.cat([embedding, torch.zeros_like(embedding)]))
    betas = np.linspace(FIRST_BETA, LAST_BETA, config.steps)
    noise_scales = np.sqrt(1 - np.cumprod(1 - betas))
    for step in reversed(range(config.steps)):
        beta, timestep = float(betas[step]), torch.full((1,), float(step), device=z.device)
        conditional, unconditional = dit(z.repeat(2, 1), timestep, context, dit_layout, runtime).chunk(2)
        predicted_noise = unconditional + config.guidance * (conditional - unconditional)
        mean = (z - beta / float(noise_scales[step]) * predicted_noise) / (1 - beta) ** 0.5
        z = mean + beta**0.5 * sample_step_noise(noise_keys, step, layout, z.shape[1], runtime.backend)
    return z
