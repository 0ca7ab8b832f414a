"""The velocity network: a conditional U-Net on fused images, and a reconstructor that refines its output series."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.models.mrcdm.config import MRCDMConfig
from t2sfast.models.mrcdm.images import Fusion, count_image_channels, decompose_series, from_images, to_images

CONDITION_DIM, KEY_DIM = 32, 8


class Condition(NamedTuple):
    """Conditioning on the history, computed once for all paths and solver steps. rows = batch * variables."""

    image: Tensor  # (rows, 1, height, width, channels)
    embedding: Tensor  # (rows, 1, CONDITION_DIM)


class Denoiser(nn.Module):
    """Predicts the velocity of the flow from Gaussian noise to standardized forecast errors; zero at initialization."""

    def __init__(self, config: MRCDMConfig) -> None:
        super().__init__()
        self.config, architecture = config, config.architecture
        scale_count, width = architecture.scale_count, 4 * architecture.width
        self.token_projection = nn.Parameter(torch.zeros(scale_count, width // scale_count, config.padded_horizon))
        self.pooled_projection = nn.Linear(width, CONDITION_DIM)
        self.time_embedding = nn.Linear(4, CONDITION_DIM)
        self.fusion, self.history_fusion = Fusion(architecture), Fusion(architecture)
        self.unet = UNet(architecture.channels, count_image_channels(scale_count))
        self.reconstructor = Reconstructor(scale_count, config.padded_horizon)
        self.component_std = nn.Buffer(torch.ones(config.variable_count, scale_count))
        # The weight of each scale's velocity, fitted on validation data.
        self.blend_weights: Tensor = nn.Buffer(torch.zeros(scale_count))

    def forward(self, z: Tensor, angle: Tensor, condition: Condition, backend: str) -> Tensor:
        """Map `z` (batch, variables, paths, horizon) to velocities (batch, variables, paths, scales, horizon).

        `angle` is (rows or 1, paths or 1), and runs from 0 at the noise to π/2 at the data.
        """
        time_features = torch.stack([angle.sin(), angle.cos(), (2 * angle).sin(), (2 * angle).cos()], -1)
        embedding = F.silu(condition.embedding + self.time_embedding(time_features))
        component_std = self.component_std[:, None, :, None]
        components = (self.decompose_padded(z, backend) / component_std).flatten(0, 1)
        images = self.fusion(to_images(components.flatten(0, 1), backend))
        images = self.unet(images.reshape(*components.shape[:2], *images.shape[1:]) + condition.image, embedding)
        velocities = self.reconstructor(from_images(images, backend).reshape(components.shape), embedding)
        return velocities.reshape(*z.shape[:-1], *velocities.shape[-2:])[..., : self.config.horizon] * component_std

    def build_condition(self, mean: Tensor, tokens: Tensor, pooled_embedding: Tensor, backend: str) -> Condition:
        """`mean` is the forecast's, (batch, variables, horizon). The other tensors are outputs of `Encoder`."""
        components = (
            self.decompose_padded(mean, backend)
            + torch.einsum("bksw,swc->bksc", tokens, self.token_projection) / tokens.shape[-1]
        )
        components, pooled_embedding = components.flatten(0, 1).asinh(), pooled_embedding.flatten(0, 1)
        if not self.config.architecture.conditioned:
            components, pooled_embedding = torch.zeros_like(components), torch.zeros_like(pooled_embedding)
        return Condition(
            self.history_fusion(to_images(components, backend))[:, None],
            self.pooled_projection(pooled_embedding)[:, None] / 4,
        )

    def decompose_padded(self, x: Tensor, backend: str) -> Tensor:
        return decompose_series(
            F.pad(x, (0, self.config.padded_horizon - self.config.horizon)), self.config.architecture, backend
        )


class UNet(nn.Module):
    def __init__(self, channels: int, output_channels: int) -> None:
        super().__init__()
        # The optimizer would apply Muon, not AdamW, to parameters under an attribute named `blocks`.
        self.levels = nn.ModuleList(ResidualBlock(multiplier * channels) for multiplier in (1, 2, 2, 1))
        self.downsample = nn.Conv2d(channels, 2 * channels, 2, stride=2)
        self.upsample = nn.Linear(2 * channels, 4 * channels)
        self.output_projection = nn.Linear(channels, 4 * output_channels)
        for parameter in self.output_projection.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        """Map (rows, paths, height, width, channels) to (rows * paths, output_channels, 2 * height, 2 * width)."""
        skip = self.levels[0](x, embedding)
        x = self.levels[2](self.levels[1](_apply_convolution(self.downsample, skip), embedding), embedding)
        x = self.upsample(x).unflatten(-1, (2, -1)).transpose(3, 4).reshape(skip.shape)
        return F.pixel_shuffle(
            self.output_projection(self.levels[3](skip + x, embedding)).flatten(0, 1).permute(0, 3, 1, 2), 2
        )


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.modulation = nn.Linear(CONDITION_DIM, 2 * channels)
        self.convolution = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        shift, scale = self.modulation(embedding)[:, :, None, None].chunk(2, -1)
        return x + _apply_convolution(self.convolution, F.silu(torch.addcmul(shift, x, 1 + scale)))


def _apply_convolution(layer: nn.Module, x: Tensor) -> Tensor:
    """`x` is (rows, paths, height, width, channels), which `layer` receives as channels-last without a copy."""
    output = layer(x.flatten(0, 1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    return output.reshape(x.shape[0], x.shape[1], *output.shape[1:])


class Reconstructor(nn.Module):
    """Refines each scale from the coarser scales and by attention across all scales, then applies a gate."""

    def __init__(self, scale_count: int, padded_horizon: int) -> None:
        super().__init__()
        self.scale_mixing = nn.Parameter(torch.zeros(scale_count, scale_count))
        self.query_key = nn.Linear(padded_horizon, 2 * KEY_DIM)
        self.scale_embedding = nn.Parameter(torch.randn(scale_count, 2 * KEY_DIM))
        self.attention_gate = nn.Parameter(torch.full((scale_count, 1), 0.1))
        self.output_gate = nn.Linear(CONDITION_DIM, scale_count)

    def forward(self, components: Tensor, embedding: Tensor) -> Tensor:
        """`components` and the result are (rows, paths, scales, padded_horizon)."""
        query, key = (self.query_key(components) + self.scale_embedding).chunk(2, -1)
        attention = (query @ key.mT / KEY_DIM**0.5).softmax(-1)
        components = components + (self.scale_mixing.triu(1) + self.attention_gate * attention) @ components
        return components * (2 * self.output_gate(embedding).sigmoid())[..., None]
