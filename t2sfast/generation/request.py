"""The input and the outputs of a pipeline. This module does not import PyTorch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from t2sfast.diffusion.solvers import SamplerConfig
from t2sfast.generation.inpainting import InpaintingContext
from t2sfast.models.t2s.config import T2SConfig
from t2sfast.tokenization.tokenizer import Tokens


@dataclass
class GenerationRequest:
    source: Tokens | np.ndarray  # tokenized captions, or embeddings of shape (rows, condition)
    lengths: np.ndarray
    denoiser: str  # the attribute of the model: "flow" or "distilled"
    sampler_config: SamplerConfig
    seed: int
    samples: int = 1
    first_row: int = 0  # the row index that keys the first row's noise
    inpainting: list[InpaintingContext] | None = None
    noise: np.ndarray | None = None  # (rows, grid, channels); overrides the seeded noise
    unit_scale: bool = False  # if set, a caption without values gives the unit scale even in a fine-tuned model
    row_indices: np.ndarray | None = None  # of each row in the caller's list, if the request has only some of its rows

    def get_noise_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the row coordinates that key the noise of `rows`."""
        return self.first_row + (rows if self.row_indices is None else self.row_indices[rows])

    def get_spans(self, rows: np.ndarray) -> np.ndarray:
        """Return (rows, 2): the start index and the length of the span that each caption describes."""
        if self.inpainting:
            return np.array([self.inpainting[row].span for row in rows], np.int64)
        return self.lengths[rows, None] * np.array([0, 1])


class BatchOutput(NamedTuple):
    rows: np.ndarray  # (series,): the row index of each series in the request
    samples: np.ndarray  # (series,): the sample index of each series
    points: np.ndarray  # flat and padded; consecutive series of equal length have equal padding
    offsets: np.ndarray  # (series + 1,): the start index of each series in `points`
    scaling: np.ndarray | None  # (3, series): the level to add in float64, the scale, and `has_explicit_scale`


class GenerationResult(NamedTuple):
    series: list[np.ndarray]  # one (samples, length) array per row
    has_explicit_scale: np.ndarray  # (rows,): whether the caption's numbers set the scale
    scales: np.ndarray  # (rows,): half of the range that the caption implies


def get_default_sampler(config: T2SConfig) -> tuple[str, SamplerConfig]:
    """Return the `denoiser` and the `sampler_config` of a request without sampler options."""
    if config.distilled_steps:
        return "distilled", SamplerConfig(config.distilled_steps)
    return "flow", SamplerConfig(config.steps, config.guidance)
