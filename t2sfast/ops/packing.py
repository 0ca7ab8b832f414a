"""The interface of a batch of variable-length sequences, and its packed implementation."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


class SequenceBatch(ABC):
    """Maps the sequences of a batch to the rows of a (total, channels) tensor. Its tensors are int64, on `device`."""

    device: torch.device
    batch_size: int
    total: int  # the row count, including any padding
    min_length: int  # a lower bound on the lengths
    max_length: int  # an upper bound on the lengths

    def __len__(self) -> int:
        return self.batch_size

    @property
    @abstractmethod
    def device_lengths(self) -> Tensor:
        """(batch_size,): the length of each sequence, excluding padding."""

    @property
    @abstractmethod
    def offsets(self) -> Tensor:
        """(batch_size + 1,): sequence i occupies rows `offsets[i]:offsets[i + 1]`."""

    @property
    @abstractmethod
    def last_indices(self) -> Tensor:
        """(batch_size,): the last row of each sequence, excluding padding."""

    @property
    @abstractmethod
    def sequence_ids(self) -> Tensor:
        """(total,): the sequence index of each row."""

    @property
    @abstractmethod
    def position_ids(self) -> Tensor:
        """(total,): the position of each row within its sequence."""

    @abstractmethod
    def scale_lengths(self, factor: int) -> "SequenceBatch":
        """A batch in which every length is multiplied by `factor`."""

    @abstractmethod
    def concatenate_sequences(self, x: Tensor, other: Self, y: Tensor) -> tuple["SequenceBatch", Tensor, Tensor]:
        """Append each sequence of `y`, which `other` describes, to the corresponding sequence of `x`.

        Returns the combined batch, the combined tensor, and the indices of the rows of `y` in that tensor.
        """

    @abstractmethod
    def mean_pool(self, x: Tensor) -> Tensor:
        """Average each sequence: (total, channels) to (batch_size, channels)."""

    @abstractmethod
    def scatter_add(self, index: Tensor, x: Tensor) -> Tensor:
        """Add row i of `x` to row `index[i]` of a (total, channels) tensor of zeros."""


class Packing(SequenceBatch):
    """Sequences concatenated without padding. Lengths are stored on the host, so reading them never synchronizes a GPU.

    Args:
        counts: The length of each sequence, of shape (batch_size,).
        device: The device of the tensors that the packing describes. Default: "cpu".

    Attributes:
        total: The sum of the lengths.
        lengths: `counts` as an int64 array of shape (batch_size,).
        cu_seqlens: The cumulative lengths, starting at 0, as an int64 array of shape (batch_size + 1,).
    """

    def __init__(self, counts: ArrayLike, device: torch.device | str = "cpu") -> None:
        self.lengths = np.asarray(counts, dtype=np.int64)
        self.cu_seqlens = np.zeros(len(self.lengths) + 1, np.int64)
        self.lengths.cumsum(out=self.cu_seqlens[1:])
        # For torch.compile, whose guards on NumPy arrays fail in inference mode.
        self.host_offsets = torch.from_numpy(self.cu_seqlens)
        self.batch_size, self.total = len(self.lengths), int(self.cu_seqlens[-1])
        lengths = self.lengths.tolist()  # NumPy's reductions are slower for small batches
        self.max_length, self.min_length = max(lengths, default=0), min(lengths, default=0)
        self.device = torch.device(device)
        self._concatenation_cache: dict[Packing, Packing] = {}

    @cached_property
    def offsets(self) -> Tensor:
        return self.host_offsets.to(self.device, non_blocking=True)

    @cached_property
    def device_lengths(self) -> Tensor:
        return self.offsets.diff()

    @cached_property
    def last_indices(self) -> Tensor:
        return self.offsets[1:] - 1

    @cached_property
    def sequence_ids(self) -> Tensor:
        return torch.repeat_interleave(self.device_lengths, output_size=self.total)

    @cached_property
    def position_ids(self) -> Tensor:
        return torch.arange(self.total, device=self.device) - self.offsets[self.sequence_ids]

    def scale_lengths(self, factor: int) -> "Packing":
        return Packing(factor * self.lengths, self.device)

    def concatenate_sequences(self, x: Tensor, other: "Packing", y: Tensor) -> tuple["Packing", Tensor, Tensor]:
        if other not in self._concatenation_cache:  # CUDA graph capture cannot upload the offsets of a new packing
            self._concatenation_cache[other] = Packing(self.lengths + other.lengths, self.device)
        combined = self._concatenation_cache[other]
        x_indices = torch.arange(self.total, device=self.device) + other.offsets[self.sequence_ids]
        y_indices = torch.arange(other.total, device=self.device) + self.offsets[1:][other.sequence_ids]
        output = x.new_empty(combined.total, x.shape[1])
        return combined, output.index_copy_(0, x_indices, x).index_copy_(0, y_indices, y), y_indices

    def mean_pool(self, x: Tensor) -> Tensor:
        sums = x.new_zeros(self.batch_size, x.shape[1]).index_add(0, self.sequence_ids, x)
        return sums / self.device_lengths[:, None]

    def scatter_add(self, index: Tensor, x: Tensor) -> Tensor:
        return x.new_zeros(self.total, x.shape[1]).index_put((index,), x, accumulate=True)
