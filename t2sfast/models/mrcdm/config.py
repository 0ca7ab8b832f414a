"""Hyperparameters of the forecasting network, including the paper's ablation switches."""

from dataclasses import dataclass

# If either limit is exceeded, all variables share one linear map.
MAX_LINEAR_MAPS, MAX_LINEAR_WEIGHTS = 32, 20_000_000
FEATURE_COUNT = 4  # level and scale features per window, from `ForecastScaler.normalize`


@dataclass(frozen=True)
class Architecture:
    """The field names are the keys of `architecture` in a saved forecaster's `config.json`."""

    windows: tuple[int, ...] = (5, 25, 51)  # moving-average lengths; () disables the decomposition
    dropped: int | None = None  # index of a component to zero: 0 is the residual, and 1 to 3 are the trends
    conditioned: bool = True  # whether the networks are conditioned on the history; the linear path always is
    gated: bool = True  # whether fusion weights the scales per pixel, or only concatenates them
    steps: int = 2  # midpoint solver steps; 0 skips the denoiser
    width: int = 48  # encoder width for each of four scales
    depth: int = 2  # residual layers in the encoder
    channels: int = 16  # U-Net channels at the finer level

    @property
    def scale_count(self) -> int:
        return len(self.windows) + 1


@dataclass(frozen=True)
class MRCDMConfig:
    horizon: int
    context: int
    variable_count: int
    architecture: Architecture

    @property
    def linear_map_count(self) -> int:
        weight_count = self.variable_count * (self.context + self.horizon) ** 2
        return (
            self.variable_count if self.variable_count <= MAX_LINEAR_MAPS and weight_count <= MAX_LINEAR_WEIGHTS else 1
        )

    @property
    def padded_horizon(self) -> int:
        """`horizon` rounded up to a multiple of the STFT hop, and to more than half of the STFT window."""
        return max(48, -(-self.horizon // 16) * 16)
