"""The objectives of the texture model: flow matching, then an energy score of the few-step sampler's output."""

from itertools import pairwise

import torch
from torch import Tensor

from t2sfast.diffusion.texture_sampler import sample_blocks
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import STRIDE
from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH, TextureKind
from t2sfast.models.t2s.texture_model import PATCH_SIZE, TextureModel, normalize_blocks
from t2sfast.ops.runtime import Runtime
from t2sfast.training.losses import TrainingObjective

_BAND_EDGES = (1, 2, 3, 5, 8, 13, 16, 21, 27, 30, 41, 44, 56, 70, 83, 86, 105, 125, 147, 169)  # in cycles per block
_QUANTILE_RANKS = (0, 1, 3, 8, 17, 34, 67, 110, 167)  # counted from both ends
# These terms keep residuals stationary. Without them, variance and spikes concentrate in the middle of each token.
_LOSS_WEIGHTS = {"patches": 3, "phases": 4}


class TextureObjective(TrainingObjective):
    """A batch is (kinds, n, BLOCK_LENGTH) data. Each step runs the network on `rows_per_kind` blocks of each kind."""

    model: TextureModel

    def __init__(self, model: TextureModel, runtime: Runtime, rows_per_kind: int) -> None:
        super().__init__(model, runtime, model.flow)
        device, self.rows_per_kind = next(model.parameters()).device, rows_per_kind
        self.kinds = torch.arange(len(TextureKind), device=device).repeat_interleave(rows_per_kind)
        self.layout = PackedLayout(model.config.grid, [BLOCK_LENGTH] * len(self.kinds), device=device)


class TextureFlowObjective(TextureObjective):
    """Flow matching in the latent space of the frozen LA-VAE."""

    def forward(self, batch: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
        frames = normalize_blocks(batch[:, : self.rows_per_kind].flatten(0, 1), self.kinds)
        latents = self.model.vae.to_frames(frames, self.layout)
        timestep = torch.rand(len(self.kinds), generator=generator, device=batch.device)
        return {"flow": self.compute_denoising_losses(latents, timestep, self.layout, generator, self.kinds).mean()}


class TextureScoreObjective(TextureObjective):
    """Trains the DiT and the decoder through both sampling steps, with energy scores (Gneiting and Raftery 2007).

    The score of whole blocks is insensitive to texture, so the loss sums those of short patches and of statistics.
    `WHITE` has an exact target instead: an orthonormal transform of the input noise.
    """

    def __init__(self, model: TextureModel, runtime: Runtime, rows_per_kind: int) -> None:
        super().__init__(model, runtime, rows_per_kind)
        for name in ("from_latent", "decode_stack", "up1", "up2", "synthesis"):
            model.vae.get_submodule(name).requires_grad_(True)
        # The LA-VAE's linear path is close to this cosine transform, so the DiT only has to scale the noise.
        indices = torch.arange(STRIDE, device=self.kinds.device)
        basis = torch.cos(torch.pi * indices[:, None] * (indices + 0.5) / STRIDE)
        self.cosine_basis = basis / basis.norm(dim=1, keepdim=True)

    def forward(self, batch: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
        noise = torch.randn(len(self.kinds), BLOCK_LENGTH, generator=generator, device=batch.device)
        blocks = sample_blocks(self.model, self.layout, self.runtime, self.kinds, noise)
        is_white = self.kinds == TextureKind.WHITE
        white_error = blocks[is_white].view(-1, STRIDE) - noise[is_white].view(-1, STRIDE) @ self.cosine_basis
        is_scored = ~is_white[:: self.rows_per_kind]
        generated = compute_feature_groups(blocks.view(len(batch), -1, BLOCK_LENGTH)[is_scored])
        observed = compute_feature_groups(batch[is_scored])
        losses = {
            name: _LOSS_WEIGHTS.get(name, 1) * compute_energy_score(generated[name], observed[name])
            for name in generated
        }
        return losses | {"white": 2 * (white_error.square().mean() + 1e-4).sqrt()}


def compute_feature_groups(blocks: Tensor) -> dict[str, Tensor]:
    """Map `blocks` (kinds, n, BLOCK_LENGTH) to named groups of features, each (kinds, groups, n, features)."""
    differences = blocks.diff(append=blocks[..., -2:-1])
    power = torch.view_as_real(torch.fft.rfft(blocks, norm="ortho")).square().sum(-1)
    bands = torch.stack([power[..., start:stop].mean(-1) for start, stop in pairwise(_BAND_EDGES)], -1)
    magnitudes = differences.abs() + 2e-3
    local_volatility = magnitudes.unflatten(-1, (-1, 12)).mean(-1).log()
    # The roughness at each index within a token reveals discontinuities between tokens and between frames.
    token_roughness = magnitudes.unflatten(-1, (-1, PATCH_SIZE * STRIDE)).mean(-2).log()
    moments = [blocks.mean(-1), blocks.std(-1), *((blocks * blocks.roll(lag, -1)).mean(-1) for lag in (1, 2, 4, 24))]
    statistics = {
        "quantiles": torch.cat([_select_quantiles(blocks), torch.stack(moments, -1)], -1),
        "differences": torch.cat([_select_quantiles(differences), _select_quantiles(blocks.diff(2))], -1),
        "spectrum": (bands + 1e-5).log(),
        "volatility": torch.cat(
            [local_volatility.sort().values[..., ::3], token_roughness - token_roughness.mean(-1, keepdim=True)], -1
        ),
    }
    tokens = blocks.unflatten(-1, (-1, PATCH_SIZE * STRIDE))
    patches = {
        "patches": blocks.roll(6, -1).unflatten(-1, (-1, 12)),  # half of them span two tokens
        "weeks": blocks.unflatten(-1, (2, -1)),
        "phases": torch.stack([tokens.mean(-2), tokens.std(-2)], -2),
    }
    groups = {name: features[:, None] for name, features in statistics.items()}
    return groups | {name: features.transpose(1, 2) for name, features in patches.items()}


def _select_quantiles(values: Tensor) -> Tensor:
    return values.sort().values[..., [*_QUANTILE_RANKS, *(-1 - rank for rank in _QUANTILE_RANKS)]]


def compute_energy_score(generated: Tensor, observed: Tensor) -> Tensor:
    """Return the unbiased mean energy score of `generated` (..., n, features) for `observed` (..., m, features).

    Features are standardized by `observed`. The expectation is lowest if both have the same distribution.
    """
    mean = observed.mean(-2, keepdim=True)
    scale = (observed.std(-2, keepdim=True) + 0.02) * observed.shape[-1] ** 0.5
    generated, observed, count = (generated - mean) / scale, (observed - mean) / scale, generated.shape[-2]
    spread = torch.cdist(generated, generated).mean() * count / (count - 1)
    return torch.cdist(generated, observed).mean() - spread / 2
