"""Rectified flow (Liu et al. 2022): the linear path `z = t * data + (1 - t) * noise`, and its time warp."""

from typing import Any

import torch
from torch import Tensor


def compute_flow_time(timestep: Any, length: Any) -> Any:
    """Map `timestep` to the path time `t` for series of `length` points. Both are tensors, arrays or numbers.

    Noise averages out over a long series, so its global shape is determined at a smaller `t`. The time warp shifts the
    solver's steps toward that range.
    """
    warped = timestep**1.25
    return warped / (warped + 1.2 * (length / 96) ** 0.25 * (1 - timestep) ** 1.25)


def interpolate_path(data: Tensor, noise: Tensor, t: Tensor) -> Tensor:
    return torch.lerp(noise, data, t)
