"""The paper's conversion between series and images: three delay embeddings and one STFT per variable."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast import ops
from t2sfast.models.mrcdm.images import HOP_LENGTH, N_FFT, STFT_GAIN, count_image_channels, decompose_series
from t2sfast.models.mrcdm.paper_config import DELAY, IMAGE_SIZE, PaperConfig


class ImageTransform(nn.Module):
    """Has no trainable parameters. Without the decomposition, the only channel is the series' delay embedding."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.config = config
        channel_count = count_image_channels(config.architecture.scale_count)
        self.image_shape = config.variable_count, channel_count, IMAGE_SIZE, config.image_width
        # (columns, frames): the least-squares inverse of resampling the STFT frames to the image's width.
        resampling = ops.resample(torch.eye(config.padded_length // HOP_LENGTH + 1), config.image_width, "torch")
        self.frame_projection = nn.Buffer(torch.linalg.pinv(resampling), persistent=False)

    def to_images(self, series: Tensor) -> Tensor:
        """Map (batch, variables, time) to (batch, *image_shape)."""
        components = decompose_series(series, self.config.architecture, "auto")
        return self.embed_components(F.pad(components, (0, self.config.padded_length - series.shape[-1])))

    def embed_components(self, components: Tensor) -> Tensor:
        """Map (batch, variables, scales, padded_length) to (batch, *image_shape)."""
        if not self.config.architecture.windows:
            return ops.delay_embed(components, DELAY, IMAGE_SIZE, self.config.image_width)
        delay_images = ops.delay_embed(components[:, :, :-1], DELAY, IMAGE_SIZE, self.config.image_width)
        # The paper counts 32 of the 33 bins. The Nyquist bin is omitted, since a smooth trend has no energy there.
        spectrum = ops.stft(components[:, :, -1], N_FFT, HOP_LENGTH)[..., :IMAGE_SIZE, :] / STFT_GAIN
        return torch.cat([delay_images, ops.resample(spectrum, self.config.image_width)], 2)

    def to_components(self, images: Tensor) -> Tensor:
        """Map (batch, *image_shape) to (batch, variables, scales, padded_length)."""
        length = self.config.padded_length
        if not self.config.architecture.windows:
            return ops.delay_unembed(images, length, DELAY)
        spectrum = F.pad(images[:, :, -2:] @ self.frame_projection * STFT_GAIN, (0, 0, 0, 1))
        coarsest_trend = ops.istft(spectrum, length, HOP_LENGTH)
        return torch.cat([ops.delay_unembed(images[:, :, :-2], length, DELAY), coarsest_trend[:, :, None]], 2)
