"""The velocity network that gives sample paths their dependence over time: MR-CDM's decomposition, images and U-Net."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast import ops
from t2sfast.models.forecast.config import PATH_FEATURE_COUNT, TILE_LENGTH, NetworkConfig
from t2sfast.models.mrcdm.config import Architecture
from t2sfast.models.mrcdm.denoiser import CONDITION_DIM, Reconstructor, UNet
from t2sfast.models.mrcdm.images import Fusion, count_image_channels, from_images, to_images

WINDOWS = (3, 9, 25, 75)
MARGIN = sum(window // 2 for window in WINDOWS)
BAND_COUNT = len(WINDOWS) + 2  # the last band is the mean over the horizon
SCALE_COUNT = 4  # of the U-Net's images: the finest bands, and the sum of the others


def decompose_masked(z: Tensor, mask: Tensor, backend: str) -> Tensor:
    """Map `z` (rows, paths, time) to bands (rows, paths, BAND_COUNT, time), averaging only where `mask` is 1."""
    bands = ops.decompose(F.pad(torch.cat([mask, z * mask], 1), (MARGIN, MARGIN)), WINDOWS, backend)
    trends = torch.ones(len(WINDOWS) + 1, len(WINDOWS) + 1, device=z.device).triu() @ bands[..., MARGIN:-MARGIN]
    trends = trends[:, 1:] / trends[:, :1].clamp(min=1e-3)
    mean = ((z * mask).sum(-1, keepdim=True) / mask.sum(-1, keepdim=True)).expand_as(z)[:, :, None]
    return torch.cat([trends - torch.cat([trends[:, :, 1:], mean], 2), mean], 2) * mask[:, :, None]


def _split_into_tiles(x: Tensor) -> Tensor:
    """Map (rows, paths, scales, time) to (rows * tiles, paths, scales, TILE_LENGTH)."""
    return x.unflatten(3, (-1, TILE_LENGTH)).permute(0, 3, 1, 2, 4).flatten(0, 1)


class PathDenoiser(nn.Module):
    """The velocity is a gain on each band, which is exact for Gaussian bands, plus a U-Net's output on each tile."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width, architecture = 2 * CONDITION_DIM, Architecture(channels=config.channels)
        self.history_projection = nn.Linear(config.width, width)
        self.step_projection = nn.Linear(PATH_FEATURE_COUNT, width)
        self.step_mixer = nn.Linear(width, width)
        self.step_head = nn.Linear(width, BAND_COUNT + SCALE_COUNT)
        self.pooled_projection = nn.Linear(width, CONDITION_DIM)
        self.path_projection = nn.Linear(2 * BAND_COUNT + 5, CONDITION_DIM)
        self.path_mixer = nn.Linear(CONDITION_DIM, CONDITION_DIM)
        self.path_head = nn.Linear(CONDITION_DIM, 2 * BAND_COUNT)
        self.fusion, self.history_fusion = Fusion(architecture), Fusion(architecture)
        self.unet = UNet(config.channels, count_image_channels(SCALE_COUNT))
        self.reconstructor = Reconstructor(SCALE_COUNT, TILE_LENGTH)
        for parameter in self.path_head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, z: Tensor, angle: Tensor, features: Tensor, embedding: Tensor, backend: str) -> Tensor:
        """Return the velocity at `z` (rows, paths, time), where time is a multiple of `TILE_LENGTH`.

        `angle` is (rows or 1, paths or 1), `features` comes from `forecasting.paths.build_path_features`, and
        `embedding` (rows, width) from `QuantileNetwork`.
        """
        mask = features[:, :1]
        count = mask.sum(-1, keepdim=True)
        steps = F.silu(self.step_projection(features.mT) + self.history_projection(embedding)[:, None])
        steps = F.silu(self.step_mixer(steps))
        log_variances, guides = self.step_head(steps).mT[:, None].split([BAND_COUNT, SCALE_COUNT], 2)
        bands = decompose_masked(z, mask, backend)

        sin, cos = angle.sin()[..., None], angle.cos()[..., None]
        energies = (bands.square().sum(-1) / count + 1e-4).log() / 2 + 1
        time_features = torch.cat([sin, cos, 2 * sin * cos, (sin + 0.02).log() / 2, (cos + 0.02).log() / 2], -1)
        last_mean = bands[:, :, -1, :1]
        inputs = [energies, energies * last_mean.tanh(), time_features.expand(z.shape[0], z.shape[1], -1)]
        condition = F.silu(self.pooled_projection(mask @ steps / count) + self.path_projection(torch.cat(inputs, -1)))
        condition = F.silu(self.path_mixer(condition))
        log_variance_shifts, gain_shifts = self.path_head(condition)[..., None].chunk(2, 2)
        variances = (2 * (log_variances + log_variance_shifts)).clamp(-7, 7).exp()
        sin, cos = sin[..., None], cos[..., None]
        gains = sin * cos * ((variances - 1) / (sin.square() * variances + cos.square()) + gain_shifts)

        components = torch.cat([bands[:, :, : SCALE_COUNT - 1], bands[:, :, SCALE_COUNT - 1 :].sum(2, keepdim=True)], 2)
        return ((gains * bands).sum(2) + self._run_unet(components, guides * mask[:, None], condition, backend)) * mask

    def _run_unet(self, components: Tensor, guides: Tensor, condition: Tensor, backend: str) -> Tensor:
        row_count, path_count, _, length = components.shape
        tiles = _split_into_tiles(components)
        condition = condition[:, None].expand(-1, length // TILE_LENGTH, -1, -1).flatten(0, 1)
        images = self.fusion(to_images(tiles.flatten(0, 1), backend))
        images = images.reshape(tiles.shape[0], path_count, *images.shape[1:])
        images = images + self.history_fusion(to_images(_split_into_tiles(guides)[:, 0], backend))[:, None]
        outputs = self.reconstructor(from_images(self.unet(images, condition), backend).reshape(tiles.shape), condition)
        return outputs.sum(2).unflatten(0, (row_count, -1)).transpose(1, 2).flatten(2)
