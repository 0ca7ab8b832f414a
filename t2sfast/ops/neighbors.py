"""The gather indices that turn a convolution over variable-length sequences into one matrix product (im2col)."""

import torch

from t2sfast.ops import native
from t2sfast.ops.packing import Packing, SequenceBatch


def compute_neighbor_indices(
    packing: SequenceBatch, radius: int, zero_padding: bool, backend: str = "torch"
) -> torch.Tensor:
    """(total, 2 * radius + 1): the indices of the rows within `radius` of each row.

    An index outside the row's sequence is clamped to the sequence. With `zero_padding`, it is set to `packing.total`
    instead, which denotes a row of zeros.
    """
    if backend == "native" and isinstance(packing, Packing):
        return native.load_cpu_module().build_unfold_indices(packing.cu_seqlens, radius, zero_padding)
    sequence_ids = packing.sequence_ids[:, None]
    rows = torch.arange(packing.total, device=packing.device)[:, None]
    indices = rows + torch.arange(-radius, radius + 1, device=packing.device)
    clamped = indices.clamp(packing.offsets[sequence_ids], packing.last_indices[sequence_ids])
    return indices.where(indices == clamped, packing.total) if zero_padding else clamped
