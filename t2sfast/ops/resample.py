"""Linear resampling with aligned corners."""

import torch
import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops.linear_operator import (
    LinearOperator,
    Parameters,
    get_trailing_shape,
    run_transform,
    validate_positive_integer,
)
from t2sfast.ops.packing import Packing, SequenceBatch


class _PackedOperator(LinearOperator):
    def get_kernel_arguments(self, x: Tensor, parameters: Parameters) -> Parameters:
        source, target, source_total, target_total, channels = parameters
        if not (x.is_cpu and source.is_cpu and target.is_cpu) and not x.device == source.device == target.device:
            raise ValueError(f"resample_packed: source and target must be on the device of x, '{x.device}'")
        offset_count = source.numel()
        if not (
            x.dim() == 2
            and target.numel() == offset_count
            and source.dtype is target.dtype is torch.int64
            and source.is_contiguous()
            and target.is_contiguous()
        ):
            raise ValueError(
                "resample_packed: expected x (rows, channels) and two contiguous int64 offset vectors of equal size"
            )
        return source.data_ptr(), target.data_ptr(), offset_count - 1, source_total, target_total, channels


_operator = LinearOperator("resample", "SymInt source, SymInt target", lambda source, target: ((source,), (target,)))
_packed_operator = _PackedOperator(
    "resample_packed",
    "Tensor source, Tensor target, SymInt source_total, SymInt target_total, SymInt channels",
    lambda source, target, source_total, target_total, channels: ((source_total, channels), (target_total, channels)),
)


def _run_reference(x: Tensor, source_length: int, target_length: int) -> Tensor:
    output = F.interpolate(x.reshape(-1, 1, source_length), target_length, mode="linear", align_corners=True)
    return output.reshape(*x.shape[:-1], target_length)


def resample(x: Tensor, length: int, backend: str = "auto") -> Tensor:
    """Resample a series as `F.interpolate(mode="linear", align_corners=True)` does, with no anti-aliasing filter.

    Args:
        x: The series, of shape (..., time).
        length: The length of the result.
        backend: "torch" for the PyTorch reference; "auto", "native" or "triton" for the kernel. Default: "auto".

    Returns:
        A tensor of shape (..., length).
    """
    (source_length,) = get_trailing_shape("resample", x, "time")
    length = validate_positive_integer("resample", "length", length)
    return run_transform("resample", x, backend, _operator, _run_reference, source_length, length)


def _run_packed_reference(x: Tensor, source: SequenceBatch, target: SequenceBatch) -> Tensor:
    last_position = (source.device_lengths - 1)[target.sequence_ids]
    denominator = (target.device_lengths - 1).clamp(min=1)[target.sequence_ids]
    numerator = torch.minimum(target.position_ids, denominator) * last_position  # padding repeats the last point
    left, weight = numerator // denominator, (numerator % denominator).to(x.dtype) / denominator
    start = source.offsets[target.sequence_ids]
    return torch.lerp(x[start + left], x[start + torch.minimum(left + 1, last_position)], weight[:, None])


def _run_packed_kernel(x: Tensor, source: Packing, target: Packing) -> Tensor:
    if torch.compiler.is_compiling():  # torch.compile cannot trace a cached_property
        offsets = source.host_offsets.to(x.device), target.host_offsets.to(x.device)
    else:
        offsets = source.offsets, target.offsets
    return _packed_operator(x, *offsets, source.total, target.total, x.shape[1])


def resample_packed(x: Tensor, source: SequenceBatch, target: SequenceBatch, backend: str = "auto") -> Tensor:
    """Resample each sequence along the first axis. A sequence whose length does not change is copied exactly.

    Args:
        x: The packed sequences, of shape (source.total, channels).
        source: The `Packing` of `x`, on the device of `x`, with no empty sequence.
        target: The `Packing` of the result, on the same device, with the same batch size and no empty sequence.
        backend: "torch" for the PyTorch reference; "auto", "native" or "triton" for the kernel. Default: "auto".

    Returns:
        A tensor of shape (target.total, channels).
    """
    if x.dim() != 2 or x.shape[0] != source.total:
        raise ValueError(f"resample_packed: expected x of shape ({source.total}, channels), not {tuple(x.shape)}")
    if source.batch_size != target.batch_size:
        raise ValueError(f"resample_packed: source has {len(source)} sequences, but target has {len(target)}")
    if (source.min_length < 1 or target.min_length < 1) and len(source):
        raise ValueError("resample_packed: every sequence needs at least one point, in source and in target")
    kernel = _run_packed_kernel if isinstance(source, Packing) and isinstance(target, Packing) else None
    return run_transform("resample_packed", x, backend, kernel, _run_packed_reference, source, target)
