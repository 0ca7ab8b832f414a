"""The interface that the kernels require of a packed batch. `t2sfast.ops.Packing` implements it."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor


class PackedBatch(Protocol):
    device: torch.device
    batch_size: int
    total: int  # the token count
    cu_seqlens: np.ndarray  # (batch_size + 1,) int64 cumulative sequence lengths, on the host
    offsets: Tensor  # `cu_seqlens` on `device`
    sequence_ids: Tensor  # (total,) int64: the sequence index of each token
