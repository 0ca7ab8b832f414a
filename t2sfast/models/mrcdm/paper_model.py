"""MR-CDM as published, without its sampling loop. Series are z-scores under the training set's statistics."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from t2sfast.models.layers.transformer import Transformer
from t2sfast.models.mrcdm.denoiser import CONDITION_DIM, Reconstructor, UNet
from t2sfast.models.mrcdm.images import Fusion
from t2sfast.models.mrcdm.paper_config import IMAGE_SIZE, PaperConfig
from t2sfast.models.mrcdm.paper_images import ImageTransform
from t2sfast.ops import Packing, Runtime
from t2sfast.ops.conditioning import add_timestep_embedding

ROUND_TRIP_GAIN = 3.0  # restores unit variance to noise that is averaged over about 9 pixels


class HistoryCondition(NamedTuple):
    """Computed once for all sampling steps."""

    image: Tensor  # (batch, height / 2, width / 2, channels)
    embedding: Tensor  # (batch, CONDITION_DIM)


class PaperMRCDM(nn.Module):
    """Predicts the clean images of the whole future from their noisy version and the history's images."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.config, architecture = config, config.architecture
        self.mean = nn.Buffer(torch.zeros(config.variable_count, 1, dtype=torch.float64))
        self.std = nn.Buffer(torch.ones(config.variable_count, 1, dtype=torch.float64))
        self.transform = ImageTransform(config)
        self.fusion, self.history_fusion = JointFusion(config), JointFusion(config)
        self.position_embedding = nn.Parameter(
            0.1 * torch.randn(IMAGE_SIZE // 2, config.image_width // 2, architecture.channels)
        )
        self.history_projection = nn.Linear(IMAGE_SIZE // 2 * architecture.channels, CONDITION_DIM)
        self.unet = UNet(architecture.channels, config.variable_count * self.transform.image_shape[1])
        # A point's copies span the delay image, which exceeds the receptive field of the convolutions.
        self.unet.levels[2] = AttentionLevel(2 * architecture.channels, architecture.width, architecture.depth)
        self.reconstructor = Reconstructor(architecture.scale_count, config.padded_length)

    def encode_history(self, history: Tensor) -> HistoryCondition:
        """`history` is (batch, variables, context)."""
        if not self.config.architecture.conditioned:
            history = torch.zeros_like(history)
        image = self.history_fusion(self.transform.to_images(history))
        return HistoryCondition(image + self.position_embedding, self.history_projection(image.mean(2).flatten(1)))

    def denoise_images(self, images: Tensor, timestep: Tensor, condition: HistoryCondition) -> Tensor:
        """Map the DDPM state (batch, *image_shape) to clean images. `timestep` (batch or 1) is 0 at pure noise."""
        embedding = add_timestep_embedding(timestep, condition.embedding)
        # The round trip keeps a clean image and averages the noise over each point's copies, which a small network
        # is slow to learn.
        images = ROUND_TRIP_GAIN * self.transform.embed_components(self.transform.to_components(images))
        return self.unet((self.fusion(images) + condition.image)[:, None], embedding[:, None]).reshape(images.shape)

    def reconstruct_series(self, images: Tensor, condition: HistoryCondition) -> Tensor:
        """Map clean images (batch, *image_shape) to (batch, variables, horizon)."""
        components = self.reconstructor(self.transform.to_components(images), condition.embedding[:, None])
        return components.sum(2)[..., : self.config.horizon]


class JointFusion(nn.Module):
    """Fuses each variable's scales, then all variables, into one feature map."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        channels, variable_count = config.architecture.channels, config.variable_count
        self.scale_fusion = Fusion(config.architecture)
        self.variable_fusion = nn.Linear(variable_count * channels, channels) if variable_count > 1 else nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, *image_shape) to (batch, height / 2, width / 2, channels)."""
        features = self.scale_fusion(images.flatten(0, 1)).unflatten(0, images.shape[:2])
        return self.variable_fusion(features.movedim(1, 3).flatten(3))


class AttentionLevel(nn.Module):
    """Self-attention over all pixels, with the interface of `ResidualBlock`."""

    def __init__(self, channels: int, hidden_width: int, depth: int) -> None:
        super().__init__()
        self.transformer = Transformer(channels, 2, hidden_width, depth, CONDITION_DIM)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        packing = Packing([x.shape[2] * x.shape[3]] * len(x), x.device)
        runtime = Runtime("native" if x.is_cpu else "torch")
        return self.transformer(x.reshape(-1, x.shape[-1]), packing, runtime, embedding[:, 0]).view(x.shape)
