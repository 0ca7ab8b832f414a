"""The length-adaptive autoencoder (Ge et al. 2025, section 3.2), over packed series of mixed lengths."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.models.layers.linear import apply_linear
from t2sfast.models.layers.unfold import SequenceUnfold
from t2sfast.models.t2s.batch_layout import BatchLayout
from t2sfast.models.t2s.config import STRIDE, LAVAEConfig
from t2sfast.ops import resample_packed


class ResidualStack(nn.Module):
    def __init__(self, config: LAVAEConfig) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Linear(3 * config.width, config.hidden, bias=False) for _ in range(config.depth)
        )
        self.projections = nn.ModuleList(
            nn.Linear(config.hidden, config.width, bias=False) for _ in range(config.depth)
        )

    def forward(self, x: Tensor, unfold: SequenceUnfold, backend: str = "auto") -> Tensor:
        """Both `x` and the result are outputs of a ReLU."""
        for convolution, projection in zip(self.convolutions, self.projections, strict=True):
            h = apply_linear(convolution, x, backend, unfold, activation="relu")
            x = apply_linear(projection, h, backend, residual=x, activation="relu")
        return x


class LAVAE(nn.Module):
    """Series are (frames, STRIDE) and latents are (padded latents, channels), as indexed by a `BatchLayout`."""

    def __init__(self, config: LAVAEConfig) -> None:
        super().__init__()
        self.config = config
        width, half_width, channels = config.width, config.width // 2, config.channels
        self.down1, self.down2 = nn.Linear(4, half_width), nn.Linear(4 * half_width, width)  # kernel 4, stride 2
        self.encode_convolution, self.encode_stack = nn.Linear(3 * width, width), ResidualStack(config)
        self.to_latent, self.from_latent = nn.Linear(width, channels), nn.Linear(3 * channels, width)
        self.decode_stack = ResidualStack(config)
        # Each of these maps one input row to two output rows.
        self.up1, self.up2 = nn.Linear(3 * width, 2 * half_width), nn.Linear(3 * half_width, 2)
        if config.linear_path:
            self.analysis = nn.Linear(STRIDE, channels, bias=False)
            self.synthesis = nn.Linear(3 * channels, STRIDE, bias=False)
            self._initialize_cosine_transform()

    @torch.no_grad()
    def _initialize_cosine_transform(self) -> None:
        """The AC coefficients get a larger gain than the DC one, so decoding attenuates the denoiser's errors in them.

        That keeps smooth series smooth.
        """
        k = torch.arange(self.config.channels)[:, None]
        basis = torch.cos(torch.pi * k * (torch.arange(STRIDE) + 0.5) / STRIDE) * torch.where(k == 0, 0.3, 1.4)
        self.analysis.weight.copy_(basis)
        self.synthesis.weight.copy_(F.pad(torch.linalg.pinv(basis), (len(basis), len(basis))))
        for parameter in (*self.to_latent.parameters(), *self.up2.parameters()):
            parameter.zero_()

    def encode(self, series: Tensor, layout: BatchLayout, backend: str = "auto") -> Tensor:
        return self.to_grid(self.to_frames(series, layout), layout, backend)

    def decode(self, z: Tensor, layout: BatchLayout, backend: str = "auto") -> Tensor:
        return self.from_frames(self.from_grid(z, layout, backend) if layout.is_resampled else z, layout, backend)

    def to_frames(self, series: Tensor, layout: BatchLayout) -> Tensor:
        unfold, half_frame_unfold = layout.get_unfolds(self.config.zero_padding)
        half_width = self.config.width // 2
        x = self.down1(half_frame_unfold(series.reshape(-1, 2))[:, 1:-1]).relu()
        x = self.down2(unfold(x.view(len(series), -1))[:, half_width:-half_width]).relu()
        h = self.to_latent(self.encode_stack(self.encode_convolution(unfold(x)).relu(), unfold))
        return h + self.analysis(series) if self.config.linear_path else h

    def from_frames(self, h: Tensor, layout: BatchLayout, backend: str = "auto") -> Tensor:
        unfold, half_frame_unfold = layout.get_unfolds(self.config.zero_padding)
        x = self.decode_stack(apply_linear(self.from_latent, h, backend, unfold, activation="relu"), unfold, backend)
        x = apply_linear(self.up1, x, backend, unfold, activation="relu")
        series = apply_linear(self.up2, x.view(-1, self.config.width // 2), backend, half_frame_unfold).view(-1, STRIDE)
        return apply_linear(self.synthesis, h, backend, unfold, residual=series) if self.config.linear_path else series

    def to_grid(self, h: Tensor, layout: BatchLayout, backend: str = "auto") -> Tensor:
        """Resample per-frame latents to the latent grid, and pad it to a multiple of the patch size."""
        return resample_packed(h, layout.frames, layout.latent_grid, backend).index_select(0, layout.grid_indices)

    def from_grid(self, z: Tensor, layout: BatchLayout, backend: str = "auto") -> Tensor:
        z = z[: layout.latent_grid.total] if layout.is_single_series else z.index_select(0, layout.latent_indices)
        return resample_packed(z, layout.latent_grid, layout.frames, backend) if layout.is_upsampled else z
