"""The patchified diffusion transformer (Ge et al. 2025, section 3.1)."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from t2sfast.models.layers.linear import apply_linear
from t2sfast.models.layers.transformer import Transformer
from t2sfast.models.t2s.batch_layout import POSITION_FEATURE_COUNT, BatchLayout
from t2sfast.models.t2s.config import STRIDE, DiTConfig, GridConfig
from t2sfast.models.t2s.control_signals import CONTROL_CHANNELS
from t2sfast.ops.conditioning import add_timestep_embedding
from t2sfast.ops.fused_linear import fused_linear
from t2sfast.ops.gated_skip import apply_gated_skip
from t2sfast.ops.runtime import Runtime
from t2sfast.ops.torch_compat import get_weight_and_bias

SKIP_FEATURE_COUNT = 8  # per latent channel


class DiTContext(NamedTuple):
    """The inputs that are constant across sampling steps."""

    pooled_embedding: Tensor  # (rows, condition_dim)
    token_embeddings: Tensor  # (tokens, width)
    skip_features: Tensor  # (padded latents, channels * SKIP_FEATURE_COUNT); 0 columns without token conditioning


class DiT(nn.Module):
    def __init__(self, config: DiTConfig, grid: GridConfig, channels: int) -> None:
        super().__init__()
        self.config, self.channels, self.bands = config, channels, grid.bands
        self.patch_sizes = [size for _, size in grid.patches]
        self.gate_count = (channels + SKIP_FEATURE_COUNT) * config.use_token_conditioning
        width, patch_dims = config.width, [size * channels // self.bands for size in self.patch_sizes]
        self.embed = nn.ModuleList(nn.Linear(patch_dim, width) for patch_dim in patch_dims)
        self.transformer = Transformer(
            width, config.heads, config.hidden, config.depth, config.condition_dim, config.attention
        )
        self.norm = nn.LayerNorm(width)
        self.unembed = nn.ModuleList(nn.Linear(width, patch_dim + self.gate_count) for patch_dim in patch_dims)
        for parameter in self.unembed.parameters():
            nn.init.zeros_(parameter)
        if config.use_token_conditioning:
            control_dim = STRIDE * CONTROL_CHANNELS
            self.position_embed = nn.Linear(POSITION_FEATURE_COUNT, width)
            self.control_embed = nn.ModuleList(
                nn.Linear(size * control_dim, width, bias=False) for size in self.patch_sizes
            )
            self.skip_mlp = nn.Sequential(
                nn.Linear(control_dim, 48), nn.ReLU(), nn.Linear(48, channels * SKIP_FEATURE_COUNT)
            )
            self.condition_projection = nn.Linear(config.condition_dim, config.condition_dim)
        else:
            token_count = (grid.fixed_length or 0) // self.patch_sizes[0] * self.bands
            self.position_table = nn.Parameter(nn.init.normal_(torch.empty(token_count, width), std=0.02))

    def forward(
        self, z: Tensor, timestep: Tensor | float, context: DiTContext, layout: BatchLayout, runtime: Runtime
    ) -> Tensor:
        """Return the prediction for `z`; both are (padded latents, channels).

        `timestep` runs from 0 (noise) to 1 (data). It is (rows or 1,), or a float for the native CPU kernels.
        """
        condition = add_timestep_embedding(timestep, context.pooled_embedding)
        if self.config.use_token_conditioning:
            condition = apply_linear(self.condition_projection, condition, runtime.backend, activation="silu")
        x = self._embed_patches(z, self.embed, layout, context.token_embeddings, runtime.backend)
        x = self.transformer(x, layout.tokens, runtime, condition)
        return self._unembed_patches(x, z, context.skip_features, layout, runtime.backend)

    def build_context(
        self,
        layout: BatchLayout,
        pooled_embedding: Tensor,
        token_embeddings: Tensor | None = None,
        control_signals: Tensor | None = None,
        *,
        backend: str = "torch",
    ) -> DiTContext:
        """An unconditional row has zeros in `pooled_embedding` and `token_embeddings`."""
        if token_embeddings is None or control_signals is None:
            positions = self.position_table.repeat(layout.tokens.batch_size, 1)
            return DiTContext(pooled_embedding, positions, pooled_embedding.new_empty(layout.padded_latents.total, 0))
        backend = backend if backend == "native" else "torch"
        x = apply_linear(self.position_embed, layout.get_position_features(backend), backend, residual=token_embeddings)
        up, _, down = self.skip_mlp
        skip_features = apply_linear(down, apply_linear(up, control_signals, backend, activation="relu"), backend)
        x = self._embed_patches(control_signals, self.control_embed, layout, x, backend)
        return DiTContext(pooled_embedding, x, skip_features)

    def _embed_patches(
        self, x: Tensor, layers: nn.ModuleList, layout: BatchLayout, residual: Tensor, backend: str
    ) -> Tensor:
        outputs, bands, band_channels = [], self.bands, x.shape[1] // self.bands
        for size_index, patch_size, run, run_residual in zip(
            layout.run_patch_size_indices,
            layout.run_patch_sizes,
            _split_runs(x, layout.run_latent_counts),
            _split_runs(residual, layout.run_token_counts),
            strict=True,
        ):
            patches = run if bands == 1 else run.view(-1, patch_size, bands, band_channels).transpose(1, 2)
            weight, bias = _select_weights(layers, size_index, patch_size * band_channels, 1)
            patches = patches.reshape(run_residual.shape[0], patch_size * band_channels)
            outputs.append(fused_linear(patches, weight, bias, backend, residual=run_residual))
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)

    def _unembed_patches(
        self, x: Tensor, z: Tensor, skip_features: Tensor, layout: BatchLayout, backend: str
    ) -> Tensor:
        outputs, bands, band_channels = [], self.bands, self.channels // self.bands
        for size_index, patch_size, run, run_z, run_features in zip(
            layout.run_patch_size_indices,
            layout.run_patch_sizes,
            _split_runs(x, layout.run_token_counts),
            _split_runs(z, layout.run_latent_counts),
            _split_runs(skip_features, layout.run_latent_counts),
            strict=True,
        ):
            weight, bias = _select_weights(self.unembed, size_index, patch_size * band_channels + self.gate_count, 0)
            y = fused_linear(run, weight, bias, backend, norm=self.norm)
            if self.config.use_token_conditioning:
                # One token cannot represent 64 points of noise or a sharp edge, so it also predicts gates for a skip
                # connection from `z` and `skip_features`.
                outputs.append(apply_gated_skip(y, run_z, run_features, patch_size, backend))
            else:
                outputs.append(y.view(-1, bands, patch_size, band_channels).transpose(1, 2).reshape(-1, self.channels))
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)


def _split_runs(x: Tensor, counts: list[int]) -> Sequence[Tensor]:
    return (x,) if len(counts) == 1 else x.split(counts)


def _select_weights(layers: Any, index: int | Tensor, size: int, axis: int) -> tuple[Tensor, Tensor | None]:
    """Return the weight and bias of `layers[index]`, whose weight has `size` elements along `axis`.

    In an exported graph `index` is a tensor, so that one graph supports every patch size.
    """
    if isinstance(index, int):
        return get_weight_and_bias(layers[index])
    weight = _select_tensor([layer.weight.transpose(0, axis) for layer in layers], index, size).transpose(0, axis)
    biases = [layer.bias for layer in layers]
    return weight, None if biases[0] is None else _select_tensor(biases, index, weight.shape[0])


def _select_tensor(tensors: list[Tensor], index: Tensor, row_count: int) -> Tensor:
    """Return `tensors[index]`, which has `row_count` rows, without data-dependent control flow."""
    starts = torch.tensor([0, *accumulate(tensor.shape[0] for tensor in tensors)])
    return torch.cat(tensors).index_select(0, starts[index] + torch.arange(row_count))
