"""The denoiser of a table: a DiT with one token for each patch of each column, and attention across all of them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.models.layers.transformer import Transformer
from t2sfast.models.table.config import CALENDAR_FEATURE_COUNT, TableDiTConfig
from t2sfast.models.table.whitening import apply_spectral_matrices, build_cosine_basis
from t2sfast.ops import Runtime, SequenceBatch

LAGS = (-2, -1, 1, 2)
VIEW_COUNT = 3  # whitened values, levels and steps
ANGLE_HARMONIC_COUNT = 8
OUTPUT_SCALE = 0.3


class ColumnLinear(nn.Module):
    """A linear layer with separate weights for each column: (columns, rows, inputs) to (columns, rows, outputs)."""

    def __init__(self, column_count: int, input_count: int, output_count: int, std: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(std * torch.randn(column_count, input_count, output_count))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight


class TableDiT(nn.Module):
    """Predicts the velocity on the path `sin(angle) * data + cos(angle) * noise`, for whitened data.

    That velocity is 0 for Gaussian data, so the untrained network already samples the fitted covariance. What remains
    is mostly a covariance that varies in time. So each token reads the products of its patch with the other columns and
    with its own `LAGS`, and outputs a gain for each of them.

    Args:
        config: The sizes.
        coloring: The result of `fit_coloring_matrices`.
    """

    basis: Tensor
    coloring: Tensor
    step_scales: Tensor

    def __init__(self, config: TableDiTConfig, coloring: Tensor) -> None:
        super().__init__()
        self.config = config
        column_count, patch_size, width = config.column_count, config.patch_size, config.width
        basis = torch.from_numpy(build_cosine_basis(config.window_length)).float()
        step_variances = basis.diff().square().mean(1) @ coloring.square().sum(1)
        for name, value in ("basis", basis), ("coloring", coloring), ("step_scales", step_variances.sqrt()):
            self.register_buffer(name, value, persistent=False)
        gain_count = column_count + len(LAGS)
        self.patch_embed = ColumnLinear(column_count, (VIEW_COUNT + 2) * patch_size + 2 * gain_count, width, 0.15)
        self.position_embed = nn.Parameter(0.2 * torch.randn(column_count, 1, config.patch_count, width))
        self.context_embed = nn.Linear(VIEW_COUNT * patch_size * column_count + 2 * CALENDAR_FEATURE_COUNT, width)
        self.window_embed = nn.Sequential(
            nn.Linear(2 * ANGLE_HARMONIC_COUNT + 4 * column_count, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )
        self.transformer = Transformer(width, config.heads, 2 * width, config.depth)
        self.unembed = ColumnLinear(column_count, width, 4 * patch_size + gain_count, 0.0)

    def forward(
        self, z: Tensor, angle: Tensor, profile: Tensor, calendar: Tensor, packing: SequenceBatch, runtime: Runtime
    ) -> Tensor:
        """Return the velocity at `z` (windows, length, columns), for `angle` (windows,) from 0 to pi / 2.

        `profile` is the calendar's mean, in the shape of `z`, and `calendar` is (windows, length, features).
        `packing` has one sequence of `config.token_count` tokens for each window.
        """
        config = self.config
        levels = apply_spectral_matrices(z, self.coloring, self.basis) + angle.sin()[:, None, None] * profile
        steps = F.pad(levels[:, 1:] - levels[:, :-1], (0, 0, 1, 0)) / self.step_scales
        z_patches, level_patches, step_patches = map(self._split_into_patches, (z, levels, steps))
        padded = F.pad(z, (0, 0, max(LAGS), max(LAGS)))
        lagged = [self._split_into_patches(padded.narrow(1, max(LAGS) + lag, config.window_length)) for lag in LAGS]
        lagged_patches = torch.stack(lagged, 3)  # (windows, patches, columns, lags, patch_size)

        views = _compress(torch.cat([z_patches, level_patches, step_patches], -1) / 2) * 2
        magnitudes = (torch.cat([z_patches, step_patches], -1).abs() + 0.3).log()
        products = torch.cat([z_patches @ z_patches.mT, (lagged_patches * z_patches[..., None, :]).sum(-1)], -1)
        products = products / config.patch_size
        pooled_products = _compress(3 * products.mean(1, keepdim=True)).expand_as(products)
        features = torch.cat([views, magnitudes, _compress(products), pooled_products], -1)
        tokens = self.patch_embed(features.flatten(0, 1).transpose(0, 1)).unflatten(1, (-1, config.patch_count))

        calendar_edges = self._split_into_patches(calendar)[..., :: config.patch_size - 1]
        context = self.context_embed(torch.cat([views.flatten(2), calendar_edges.flatten(2)], -1))
        context = context + self._embed_window(z, levels, steps, angle)[:, None]
        tokens = (tokens + self.position_embed + context).transpose(0, 1).reshape(-1, config.width)
        tokens = F.layer_norm(self.transformer(tokens, packing, runtime), (config.width,))

        tokens = tokens.view(-1, config.column_count, config.patch_count, config.width).transpose(0, 1)
        outputs = self.unembed(tokens.flatten(1, 2)).transpose(0, 1).unflatten(0, (-1, config.patch_count))
        shift, gain, step_shift, step_gain, column_gains, lag_gains = outputs.split(
            [*[config.patch_size] * 4, config.column_count, len(LAGS)], -1
        )
        velocity = shift + gain * z_patches + column_gains @ z_patches + (lag_gains[..., None] * lagged_patches).sum(3)
        # The adjoint of the map from `z` to `steps` converts a gradient with respect to the steps into a velocity.
        step_gradient = self._join_patches(step_shift + step_gain * step_patches)[:, 1:] / self.step_scales
        level_gradient = F.pad(step_gradient, (0, 0, 1, 0)) - F.pad(step_gradient, (0, 0, 0, 1))
        step_velocity = apply_spectral_matrices(level_gradient, self.coloring.mT, self.basis)
        return OUTPUT_SCALE * (self._join_patches(velocity) + step_velocity)

    def _embed_window(self, z: Tensor, levels: Tensor, steps: Tensor, angle: Tensor) -> Tensor:
        phases = angle[:, None] * torch.arange(1, ANGLE_HARMONIC_COUNT + 1, device=angle.device)
        means = levels.mean(1, keepdim=True)
        energies = torch.cat([levels - means, z, steps], -1).square().mean(1)
        return self.window_embed(torch.cat([phases.sin(), phases.cos(), means[:, 0], (energies + 1e-3).log()], 1))

    def _split_into_patches(self, x: Tensor) -> Tensor:
        """Map (windows, length, channels) to (windows, patches, channels, patch_size), padded with zeros."""
        config = self.config
        padding = config.patch_count * config.patch_size - config.window_length
        return F.pad(x, (0, 0, 0, padding)).unflatten(1, (config.patch_count, config.patch_size)).mT.contiguous()

    def _join_patches(self, patches: Tensor) -> Tensor:
        return patches.mT.flatten(1, 2)[:, : self.config.window_length]


def _compress(x: Tensor) -> Tensor:
    """Linear near 0 and a square root far from it. It is much faster than `asinh`."""
    return x * (1 + x.abs()).rsqrt()
