"""The index structure of a batch of series of mixed lengths.

A series passes through these representations: points; frames of `STRIDE` points; the latent grid, to which the frames
are resampled; padded latents, which extend the grid to a multiple of the patch size; and one DiT token per patch.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from t2sfast.models.layers.unfold import SequenceUnfold
from t2sfast.models.t2s.config import STRIDE, GridConfig
from t2sfast.ops.conditioning import compute_position_features_native
from t2sfast.ops.native import can_bypass_dispatcher
from t2sfast.ops.packing import Packing, SequenceBatch
from t2sfast.ops.padded import PaddedBatch

POSITION_FEATURE_COUNT = 53


class BatchLayout(ABC):
    """A row is one series, and its span is the part of it that its caption describes.

    A run is a range of consecutive rows with one patch size. Each `run_*` argument has one entry per run.
    """

    is_single_series = False  # true only if the batch is known to have one row

    def __init__(
        self,
        config: GridConfig,
        frames: SequenceBatch,
        latent_grid: SequenceBatch,
        padded_latents: SequenceBatch,
        tokens: SequenceBatch,
        run_patch_size_indices: Sequence[int | Tensor],
        run_patch_sizes: list[int],
        run_token_counts: list[int],
        run_latent_counts: list[int],
    ) -> None:
        self.config, self.device = config, frames.device
        self.frames, self.latent_grid, self.padded_latents, self.tokens = frames, latent_grid, padded_latents, tokens
        self.is_upsampled, self.is_resampled = latent_grid is not frames, padded_latents is not frames
        self.run_patch_size_indices, self.run_patch_sizes = run_patch_size_indices, run_patch_sizes
        self.run_token_counts, self.run_latent_counts = run_token_counts, run_latent_counts
        self._unfolds: dict[bool, tuple[SequenceUnfold, SequenceUnfold]] = {}

    @property
    @abstractmethod
    def doubled_layout(self) -> "BatchLayout":
        """The layout of this batch concatenated with itself, for the two branches of classifier-free guidance."""

    @property
    @abstractmethod
    def _row_tensors(self) -> tuple[Tensor, ...]:
        """Five (rows,) int64 tensors: series length, span start, span length, upsampling factor and patch size."""

    def __len__(self) -> int:
        return self.frames.batch_size

    @property
    def series_lengths(self) -> Tensor:
        return self._row_tensors[0]

    @property
    def span_starts(self) -> Tensor:
        return self._row_tensors[1]

    @property
    def span_lengths(self) -> Tensor:
        return self._row_tensors[2]

    def compute_row_means(self, x: Tensor) -> Tensor:
        """Reduce `x` (padded latents, channels) to (rows,)."""
        latents = self.padded_latents
        return x.new_zeros(len(self)).index_add(0, latents.sequence_ids, x.mean(1)) / latents.offsets.diff()

    def get_unfolds(self, zero_padding: bool) -> tuple[SequenceUnfold, SequenceUnfold]:
        if zero_padding not in self._unfolds:
            self._unfolds[zero_padding] = (
                SequenceUnfold(self.frames, 1, zero_padding),
                SequenceUnfold(self.frames.scale_lengths(2), 1, zero_padding),
            )
        return self._unfolds[zero_padding]

    @cached_property
    def grid_indices(self) -> Tensor:
        """(padded latents,): indices into the latent grid. Padding repeats the last position of its row."""
        rows, grid = self.padded_latents.sequence_ids, self.latent_grid
        return torch.minimum(grid.offsets[rows] + self.padded_latents.position_ids, grid.last_indices[rows])

    @cached_property
    def latent_indices(self) -> Tensor:
        """(grid positions,): indices into the padded latents."""
        return self.padded_latents.offsets[self.latent_grid.sequence_ids] + self.latent_grid.position_ids

    @cached_property
    def point_indices(self) -> Tensor:
        """(padded latents, STRIDE): each latent's points within its series; -1 for padding and interpolated latents."""
        rows, positions = self.padded_latents.sequence_ids, self.padded_latents.position_ids
        factor = self._row_tensors[3][rows]
        points = (positions // factor * STRIDE)[:, None] + torch.arange(STRIDE, device=self.device)
        return points.where((positions % factor == 0)[:, None] & (points < self.series_lengths[rows, None]), -1)

    def locate_points(self, rows: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """For `points` relative to each row's span, return indices into `point_indices.flatten()` and into tokens."""
        points = points + self.span_starts[rows]
        positions = points // STRIDE * self._row_tensors[3][rows]
        flat_indices = (self.padded_latents.offsets[rows] + positions) * STRIDE + points % STRIDE
        return flat_indices, self.tokens.offsets[rows] + positions // self._row_tensors[4][rows]

    def get_position_features(self, backend: str) -> Tensor:
        """Return (tokens, POSITION_FEATURE_COUNT): each token's position and size relative to its row's span."""
        return self._position_features

    @cached_property
    def _position_features(self) -> Tensor:
        _, start, span_length, factor, patch_size = (x[self.tokens.sequence_ids].float() for x in self._row_tensors)
        center = (self.tokens.position_ids * patch_size + (patch_size - 1) / 2) / factor * STRIDE + (STRIDE - 1) / 2
        u = (center - start) / (span_length - 1).clamp(min=1)
        scalars = [
            span_length.log() / 3 - 1.5,
            (span_length * factor / patch_size).log() - 4,
            factor.log(),
            ((u < 0) | (u > 1)).float(),
        ]
        return torch.cat(
            [encode_relative_positions(u), encode_position_ids(self.tokens.position_ids), torch.stack(scalars, 1)], 1
        )


class PackedLayout(BatchLayout):
    """Rows concatenated without padding, with sizes on the host. Sorting the rows by length minimizes the runs.

    `spans` (rows, 2) gives each span's first point and length. By default a span is the entire series.
    """

    frames: Packing
    padded_latents: Packing
    tokens: Packing

    def __init__(
        self, config: GridConfig, lengths: ArrayLike, spans: ArrayLike | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.lengths = np.asarray(lengths, np.int64)
        self.spans = np.stack([0 * self.lengths, self.lengths], 1) if spans is None else np.asarray(spans, np.int64)
        size_indices, patch_sizes, frame_counts, factors, grid_lengths, token_counts = config.compute_sizes(
            self.lengths
        )
        self.row_table = np.array([self.lengths, *self.spans.T, factors, patch_sizes])  # `_row_tensors` on the host
        self.is_single_series = len(frame_counts) == 1
        latent_counts = token_counts // config.bands * patch_sizes
        frames, tokens = Packing(frame_counts, device), Packing(token_counts, device)
        is_resampled = config.fixed_length is not None or int(latent_counts.sum()) != frames.total
        latents = Packing(latent_counts, device) if is_resampled else frames
        run_starts = ((size_indices[1:] != size_indices[:-1]).nonzero()[0] + 1).tolist()
        runs = list(pairwise([0, *run_starts, len(size_indices)]))
        super().__init__(
            config,
            frames,
            frames if grid_lengths.tobytes() == frame_counts.tobytes() else Packing(grid_lengths, device),
            latents,
            tokens,
            [int(size_indices[start]) for start, _ in runs],
            [int(patch_sizes[start]) for start, _ in runs],
            [int(tokens.cu_seqlens[stop] - tokens.cu_seqlens[start]) for start, stop in runs],
            [int(latents.cu_seqlens[stop] - latents.cu_seqlens[start]) for start, stop in runs],
        )

    @cached_property
    def doubled_layout(self) -> "PackedLayout":
        return PackedLayout(self.config, np.tile(self.lengths, 2), np.tile(self.spans, (2, 1)), self.device)

    @cached_property
    def _row_tensors(self) -> tuple[Tensor, ...]:
        return torch.from_numpy(self.row_table).to(self.device, non_blocking=True).unbind()

    @cached_property
    def _native_position_features(self) -> Tensor:
        return compute_position_features_native(self.row_table, self.tokens)

    def get_position_features(self, backend: str) -> Tensor:
        return self._native_position_features if can_bypass_dispatcher(backend) else self._position_features

    def pack_series(self, series: list[np.ndarray]) -> np.ndarray:
        """Return `series` as (frames, STRIDE). An incomplete last frame repeats the last point."""
        starts, counts = self.lengths.cumsum() - self.lengths, self.frames.lengths * STRIDE
        positions = np.arange(counts.sum()) - np.repeat(self.frames.cu_seqlens[:-1] * STRIDE, counts)
        indices = np.repeat(starts, counts) + np.minimum(positions, np.repeat(self.lengths - 1, counts))
        return np.concatenate(series)[indices].reshape(-1, STRIDE)


class PaddedLayout(BatchLayout):
    """Rows of one `patch_size`, each padded to `patch_count` patches and `frame_count` frames, for graph export."""

    def __init__(
        self, config: GridConfig, lengths: Tensor, spans: Tensor, patch_count: int, patch_size: int, frame_count: int
    ) -> None:
        sizes = config.compute_sizes(lengths, torch.tensor)
        self._lengths, self._spans, self._padded_sizes = lengths, spans, (patch_count, patch_size, frame_count)
        self._upsample_factors, self.patch_sizes = sizes.upsample_factor, sizes.patch_size
        frames = PaddedBatch(sizes.frame_count, frame_count)
        latents = PaddedBatch(sizes.grid_length, patch_count * patch_size)
        tokens = PaddedBatch(sizes.token_count, patch_count * config.bands)
        size_index = sizes.patch_size_index[0] if len(config.patches) > 1 else 0
        super().__init__(
            config, frames, latents, latents, tokens, [size_index], [patch_size], [tokens.total], [latents.total]
        )

    @cached_property
    def doubled_layout(self) -> "PaddedLayout":
        return PaddedLayout(self.config, self._lengths.repeat(2), self._spans.repeat(2, 1), *self._padded_sizes)

    @cached_property
    def _row_tensors(self) -> tuple[Tensor, ...]:
        return self._lengths, self._spans[:, 0], self._spans[:, 1], self._upsample_factors, self.patch_sizes


def encode_relative_positions(u: Tensor) -> Tensor:
    """Map fractions of a length, (n,), to (n, 33) features: `u` and sinusoids of 1/4 to 32 cycles per length."""
    angles = u[:, None] * (torch.pi * torch.logspace(-1, 6, 16, base=2, device=u.device))
    return torch.cat([angles.sin(), angles.cos(), (2 * u - 1).clamp(-3, 3)[:, None]], 1)


def encode_position_ids(position_ids: Tensor) -> Tensor:
    """Map indices within a sequence, (n,), to (n, 16) sinusoidal features, so that attention can select neighbors."""
    angles = position_ids[:, None] * torch.logspace(0.5, -6.5, 8, base=2, device=position_ids.device)
    return torch.cat([angles.sin(), angles.cos()], 1)
