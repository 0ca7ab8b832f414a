"""The configuration of a T2S model, and the sizes derived from it. This module must not import PyTorch.

The `repr` of a configuration is hashed into checkpoint file names, so class names and field order must not change.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from t2sfast.models.t2s.stored_names import from_stored_keys, to_stored_keys

STRIDE = 4  # points per frame, the LA-VAE's downsampling factor


class GridSizes(NamedTuple):
    """Each field is an array or a tensor with one value per series."""

    patch_size_index: Any  # index into `GridConfig.patches`
    patch_size: Any
    frame_count: Any
    upsample_factor: Any
    grid_length: Any
    token_count: Any


@dataclass(frozen=True)
class GridConfig:
    # The paper resamples every series to `fixed_length` latent positions. If it is None, each frame is one position,
    # and a series of fewer than `min_frames` frames is upsampled by an integer factor, which is exactly invertible.
    fixed_length: int | None = None
    min_frames: int = 8
    # (maximum series length, latent positions per token), in ascending order.
    patches: tuple[tuple[int, int], ...] = ((48, 1), (128, 2), (384, 4), (2048, 8), (16384, 16))
    bands: int = 1  # the number of tokens across which the latent channels of a patch are split

    @property
    def max_length(self) -> int:
        return self.patches[-1][0]

    def compute_sizes(self, lengths: Any, to_array: Callable[[Any], Any] = np.array) -> GridSizes:
        """`lengths` is a NumPy array, or a tensor if `to_array` returns tensors."""
        index = (lengths[:, None] > to_array([max_length for max_length, _ in self.patches])).sum(1)
        frame_count = (lengths + (STRIDE - 1)) // STRIDE
        patch_size = to_array([size for _, size in self.patches])[index]
        interval_count, has_multiple_frames = (frame_count - 1).clip(min=1), frame_count.clip(max=2) - 1
        factor = (interval_count + (self.min_frames - 1) - has_multiple_frames) // interval_count
        grid_length = (
            0 * frame_count + self.fixed_length if self.fixed_length else interval_count * factor + has_multiple_frames
        )
        return GridSizes(
            index,
            patch_size,
            frame_count,
            factor,
            grid_length,
            (grid_length + patch_size - 1) // patch_size * self.bands,
        )


@dataclass(frozen=True)
class LAVAEConfig:
    channels: int = 4
    width: int = 32
    hidden: int = 32
    depth: int = 1
    zero_padding: bool = False  # the paper pads with zeros, which distorts the ends of a series; else replicate
    linear_path: bool = True  # a linear skip connection that preserves high frequencies lost in the convolutions


@dataclass(frozen=True)
class DiTConfig:
    width: int = 192
    depth: int = 4
    heads: int = 6
    hidden: int = 384
    condition_dim: int = 128
    # If false, as in the paper, the DiT is conditioned on the pooled caption embedding only and predicts velocity.
    # If true, it also takes per-token embeddings and per-point control signals, and predicts the clean latent.
    use_token_conditioning: bool = True
    ddpm: bool = False  # train with DDPM instead of flow matching
    attention: bool = True  # if false, both sublayers of each block are MLPs
    # With `ddpm`: the schedule, timesteps and sampler of the official T2S code. Stored only if true.
    official_ddpm: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class EncoderConfig:
    word_dim: int = 192
    width: int = 192
    heads: int = 6
    hidden: int = 384
    text_depth: int = 3
    joint_depth: int = 3
    tagger_width: int = 96
    tagger_heads: int = 3
    tagger_depth: int = 3


def _build_section(section_type: type[Any], stored: Mapping[str, Any]) -> Any:
    return section_type(**from_stored_keys(stored, (entry.name for entry in fields(section_type))))


@dataclass(frozen=True)
class T2SConfig:
    """The defaults are the compact configuration."""

    grid: GridConfig = field(default_factory=GridConfig)
    vae: LAVAEConfig = field(default_factory=LAVAEConfig)
    dit: DiTConfig = field(default_factory=DiTConfig)
    encoder: EncoderConfig | None = field(default_factory=EncoderConfig)  # None: the model takes embeddings
    steps: int = 32
    guidance: float = 1.5
    distilled_steps: int = 0  # sampling steps of the distilled denoiser; 0 if the model has none
    bounds: tuple[float, float] | None = None  # the minimum and maximum of the training data, in a fitted model

    def to_dict(self) -> dict[str, Any]:
        stored = asdict(self, dict_factory=lambda items: to_stored_keys(dict(items)))
        if not self.dit.official_ddpm:  # so that earlier releases, which reject the key, open every other model
            del stored["dit"]["official_ddpm"]
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "T2SConfig":
        """Invert `to_dict`, also after a round trip through JSON. Absent settings take their defaults."""
        grid, encoder, bounds = stored["grid"], stored["encoder"], stored.get("bounds")
        sections = {
            "grid": _build_section(GridConfig, grid | {"patches": tuple(map(tuple, grid["patches"]))}),
            "vae": _build_section(LAVAEConfig, stored["vae"]),
            "dit": _build_section(DiTConfig, stored["dit"]),
            "encoder": encoder and _build_section(EncoderConfig, encoder),
            "bounds": bounds and tuple(bounds),
        }
        return _build_section(cls, stored | sections)


COMPACT_CONFIG = T2SConfig()
PAPER_CONFIG = T2SConfig(
    GridConfig(fixed_length=30, patches=((16384, 2),), bands=32),
    LAVAEConfig(channels=64, width=128, hidden=256, depth=2, zero_padding=True, linear_path=False),
    DiTConfig(width=128, depth=4, heads=4, hidden=256, condition_dim=128, use_token_conditioning=False),
    encoder=None,
    steps=10,
    guidance=9.0,
)
# 100 is the official trainer's default `--total_step`.
OFFICIAL_DDPM_CONFIG = replace(PAPER_CONFIG, dit=replace(PAPER_CONFIG.dit, ddpm=True, official_ddpm=True), steps=100)
