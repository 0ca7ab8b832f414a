"""im2col over packed sequences, which turns a convolution over mixed lengths into one matrix product."""

from functools import cached_property

import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops.neighbors import compute_neighbor_indices
from t2sfast.ops.packing import SequenceBatch


class SequenceUnfold:
    """Concatenates each row with `radius` rows on each side. Sequences are zero-padded or else replicate-padded."""

    def __init__(self, packing: SequenceBatch, radius: int = 1, zero_padding: bool = False) -> None:
        self.packing, self.radius, self.zero_padding = packing, radius, zero_padding

    @cached_property
    def indices(self) -> Tensor:
        """(rows, 2 * radius + 1). The index `rows` denotes a row of zeros."""
        return compute_neighbor_indices(self.packing, self.radius, self.zero_padding)

    @cached_property
    def native_indices(self) -> Tensor:
        return compute_neighbor_indices(self.packing, self.radius, self.zero_padding, "native")

    def __call__(self, x: Tensor) -> Tensor:
        """Map (rows, channels) to (rows, (2 * radius + 1) * channels)."""
        neighbors = (F.pad(x, (0, 0, 0, 1)) if self.zero_padding else x).index_select(0, self.indices.flatten())
        return neighbors.view(-1, (2 * self.radius + 1) * x.shape[1])
