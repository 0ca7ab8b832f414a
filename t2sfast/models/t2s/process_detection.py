"""Infer from its weights whether an official T2S denoiser was trained by flow matching or by DDPM.

For pure-noise input at timestep 0, a flow predicts `mean(data) - noise`, whose correlation with the input is -1. A DDPM
predicts the noise in its input, so the correlation is positive, and near 1 at its last timestep.
"""

import torch

from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import OFFICIAL_DDPM_CONFIG, PAPER_CONFIG
from t2sfast.models.t2s.dit import DiT
from t2sfast.ops import Runtime

# Random weights map the 4 values of a patch by a random matrix, so their correlation has a standard deviation of 0.25.
MIN_CORRELATION = 0.75


def detect_process(dit: DiT) -> str | None:
    """Return "flow" or "ddpm" for `dit`, which is on the CPU, or None if its weights show neither."""
    first_correlation = measure_noise_correlation(dit, 0)
    if first_correlation < -MIN_CORRELATION:
        return "flow"
    last_correlation = measure_noise_correlation(dit, OFFICIAL_DDPM_CONFIG.steps - 1)
    return "ddpm" if max(first_correlation, last_correlation) > MIN_CORRELATION else None


@torch.no_grad()
def measure_noise_correlation(dit: DiT, timestep: int) -> float:
    """Return the correlation between standard normal input and the unconditional prediction at `timestep`."""
    layout = PackedLayout(PAPER_CONFIG.grid, [96, 96])
    noise = torch.randn(layout.padded_latents.total // 2, dit.channels, generator=torch.Generator().manual_seed(0))
    context = dit.build_context(layout, torch.zeros(2, dit.config.condition_dim))
    prediction = dit(torch.cat([noise, -noise]), torch.tensor([float(timestep)]), context, layout, Runtime())
    positive, negative = prediction.flatten().chunk(2)  # their difference cancels the data's mean
    return float(torch.cosine_similarity(positive - negative, noise.flatten(), 0))
