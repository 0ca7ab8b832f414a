"""Multi-scale decomposition, conversion between components and equally sized images, and image fusion."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast import ops
from t2sfast.models.mrcdm.config import Architecture

IMAGE_HEIGHT, DELAY = 8, 4
N_FFT, HOP_LENGTH = 64, 16
STFT_GAIN = N_FFT / 4  # the Hann-windowed STFT magnitude of a sine of amplitude 1


def decompose_series(x: Tensor, architecture: Architecture, backend: str) -> Tensor:
    """Map (..., time) to (..., scales, time): the residual, then the trends from fine to coarse."""
    components = ops.decompose(x, architecture.windows, backend) if architecture.windows else x[..., None, :]
    if architecture.dropped is None:
        return components
    return components * (torch.arange(architecture.scale_count, device=x.device) != architecture.dropped)[:, None]


def count_image_channels(scale_count: int) -> int:
    """The coarsest trend has two channels: the real and imaginary parts of its STFT."""
    return scale_count + (scale_count > 1)


def to_images(components: Tensor, backend: str) -> Tensor:
    """Map (n, scales, padded_horizon) to (n, channels, IMAGE_HEIGHT, padded_horizon / DELAY). The last axis is time."""
    image_width = components.shape[-1] // DELAY
    if components.shape[1] == 1:
        return ops.delay_embed(components, DELAY, IMAGE_HEIGHT, image_width, backend)
    # After three moving averages, the coarsest trend has negligible energy above the lowest IMAGE_HEIGHT bins.
    spectrum = ops.stft(components[:, -1], N_FFT, HOP_LENGTH, backend)[:, :, :IMAGE_HEIGHT] / STFT_GAIN
    delay_images = ops.delay_embed(components[:, :-1], DELAY, IMAGE_HEIGHT, image_width, backend)
    return torch.cat([delay_images, ops.resample(spectrum, image_width, backend)], 1)


def from_images(images: Tensor, backend: str) -> Tensor:
    length = images.shape[-1] * DELAY
    if images.shape[1] == 1:
        return ops.delay_unembed(images, length, DELAY, backend)
    spectrum = ops.resample(images[:, -2:], length // HOP_LENGTH + 1, backend) * STFT_GAIN
    coarsest_trend = ops.istft(F.pad(spectrum, (0, 0, 0, N_FFT // 2 + 1 - IMAGE_HEIGHT)), length, HOP_LENGTH, backend)
    return torch.cat([ops.delay_unembed(images[:, :-2], length, DELAY, backend), coarsest_trend[:, None]], 1)


class Fusion(nn.Module):
    """Merges the images into one of half the height and width, with a learned gate per scale and output pixel."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        patch_size = 4 * count_image_channels(architecture.scale_count)
        self.gate = nn.Linear(patch_size, architecture.scale_count) if architecture.gated else None
        self.merge = nn.Linear(patch_size, architecture.channels)
        scale_indices = (torch.arange(patch_size) // 4).clamp(max=architecture.scale_count - 1)
        # (scales, patch features): 1 where the feature belongs to the scale.
        self.scale_mask = nn.Buffer(F.one_hot(scale_indices).T.float(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Map (n, channels, height, width) to (n, height / 2, width / 2, `architecture.channels`)."""
        patches = F.pixel_unshuffle(images, 2).permute(0, 2, 3, 1).contiguous()
        if self.gate is not None:
            patches = patches * (self.gate(patches).sigmoid() @ (2 * self.scale_mask))
        return self.merge(patches)
