"""Hyperparameters of MR-CDM as published. This module does not import PyTorch."""

from dataclasses import dataclass

from t2sfast.models.mrcdm.config import Architecture

IMAGE_SIZE, DELAY = 32, 3  # the paper's appendix I


@dataclass(frozen=True)
class PaperArchitecture(Architecture):
    """The paper gives no network sizes. The inherited `windows`, `dropped`, `conditioned` and `gated` are ablations."""

    steps: int = 20  # ancestral sampling steps, evenly spaced over the DDPM schedule
    width: int = 96  # hidden width of the MLPs in the U-Net's attention blocks
    depth: int = 2  # attention blocks at the U-Net's coarser level
    channels: int = 24  # U-Net channels at the finer level


@dataclass(frozen=True)
class PaperConfig:
    horizon: int
    context: int
    variable_count: int
    architecture: PaperArchitecture

    @property
    def padded_length(self) -> int:
        """The common length of the history's and the future's components. The STFT needs over half of its window."""
        return max(self.horizon, self.context, IMAGE_SIZE + 1)

    @property
    def image_width(self) -> int:
        """32 columns contain 125 points. Longer windows add columns in multiples of 4, as the width is halved twice."""
        column_count = -(-(self.padded_length - IMAGE_SIZE) // DELAY) + 1
        return max(IMAGE_SIZE, -(-column_count // 4) * 4)
