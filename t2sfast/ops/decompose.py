"""Decomposition of a series into frequency bands by a cascade of moving averages."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops.linear_operator import LinearOperator, get_trailing_shape, run_transform, validate_positive_integer

_MAX_WINDOWS = 8  # kMaxWindows in csrc/common/decompose.h
_MAX_CUDA_WINDOW_SUM = 2048  # with larger windows, a float64 tile does not fit in shared memory

_operator = LinearOperator(
    "decompose", "SymInt length, int[] windows", lambda length, windows: ((length,), (len(windows) + 1, length))
)


def _run_reference(x: Tensor, length: int, windows: list[int]) -> Tensor:
    current, bands = x.reshape(-1, 1, length), []
    for window in windows:
        smoothed = F.avg_pool1d(F.pad(current, (window // 2, window // 2), "replicate"), window, 1)
        bands.append(current - smoothed)
        current = smoothed
    return torch.cat([*bands, current], 1).view(*x.shape[:-1], len(windows) + 1, length)


def decompose(x: Tensor, windows: Sequence[int] = (5, 25, 51), backend: str = "auto") -> Tensor:
    """Split a series into bands that sum to `x`, from the highest frequency to the lowest.

    Each window is a centred moving average of the previous average, with replicate padding. A band is the difference
    between successive averages, starting from `x`. The last band is the last average.

    Args:
        x: The series, of shape (..., time).
        windows: One or more odd window sizes. Default: (5, 25, 51).
        backend: "torch" for the PyTorch reference; "auto", "native" or "triton" for the kernel. Default: "auto".

    Returns:
        A tensor of shape (..., len(windows) + 1, time).
    """
    (length,) = get_trailing_shape("decompose", x, "time")
    sizes = [validate_positive_integer("decompose", "each window", window) for window in windows]
    if not sizes or 0 in [size % 2 for size in sizes]:
        raise ValueError(f"decompose: expected one or more odd windows, not {tuple(sizes)}")
    is_supported = len(sizes) <= _MAX_WINDOWS and (x.is_cpu or sum(sizes) <= _MAX_CUDA_WINDOW_SUM)
    return run_transform("decompose", x, backend, _operator if is_supported else None, _run_reference, length, sizes)
