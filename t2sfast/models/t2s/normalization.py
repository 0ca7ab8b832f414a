"""Derive each series' normalization and referenced positions from its caption's numbers and their roles.

The normalization maps the caption's values to [-1, 1], which makes the networks invariant to the unit of measurement.
"""

from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from t2sfast.models.t2s.batch_layout import BatchLayout
from t2sfast.ops.packing import SequenceBatch
from t2sfast.tokenization.number_roles import Role


class Normalization(NamedTuple):
    """A series is `center + scale * x` for a normalized `x`. Each field is (rows,), and float64 unless it is a flag."""

    center: Tensor
    scale: Tensor
    has_explicit_scale: Tensor  # whether the caption's numbers contributed to `center` or `scale`
    zero_level: Tensor  # the normalized value of 0, which the model needs to keep a series positive


def build_default_normalization(row_count: int, device: torch.device) -> Normalization:
    """Return the result of `compute_normalization` for captions without numbers or context: the range [0, 1]."""
    half = torch.full((row_count,), 0.5, dtype=torch.float64, device=device)
    return Normalization(half, half, torch.zeros_like(half, dtype=torch.bool), torch.full_like(half, -1))


def compute_role_maxima(numbers: Tensor, roles: Tensor, packing: SequenceBatch) -> Tensor:
    """Return (rows, roles): each caption's maximum number in each role, or -inf."""
    maxima = numbers.new_full((packing.batch_size * len(Role),), -torch.inf)
    return maxima.scatter_reduce(0, packing.sequence_ids * len(Role) + roles, numbers, "amax").view(-1, len(Role))


def compute_center_and_scale(low: Any, high: Any, size: Any, xp: ModuleType = torch) -> tuple[Any, Any]:
    """Apply the scale formula in the array library `xp`, PyTorch or NumPy. csrc/scalar/number_features.h mirrors it.

    `low` and `high` are the extremes of a caption's values, with `high < low` if it has none. `size` is the maximum
    magnitude of its `Role.SIZE` numbers, or 0.
    """
    center = xp.where(high >= low, (low + high) / 2, 0.5 * (size == 0))
    # A single value defines no range, so the scale is a quarter of its magnitude. With no value, the range is [0, 1].
    fallback_scale = xp.where((high >= low) & (center != 0), abs(center) / 4, 0.5)
    return center, xp.where(high > low, xp.maximum(high - low, size) / 2, xp.where(size > 0, size, fallback_scale))


def compute_normalization(
    numbers: Tensor, roles: Tensor, packing: SequenceBatch, context_ranges: Tensor | None
) -> Normalization:
    """`context_ranges` (rows, 2) is the range of each row's known values, which must also map into [-1, 1], or NaN."""
    maxima, minima = compute_role_maxima(numbers, roles, packing), -compute_role_maxima(-numbers, roles, packing)
    low, high = minima[:, Role.VALUE], maxima[:, Role.VALUE]
    size = torch.maximum(maxima, -minima)[:, Role.SIZE].clamp(min=0)
    has_explicit_scale = (high >= low) | (size > 0)
    is_absolute = (high >= low) | (maxima[:, Role.PERCENT] > -torch.inf)
    if context_ranges is not None:
        low = context_ranges[:, 0].where(context_ranges[:, 0] < low, low)
        high = context_ranges[:, 1].where(context_ranges[:, 1] > high, high)
    center, scale = compute_center_and_scale(low, high, size)
    # In training, a series with known values but none in its caption is min-max scaled, so the true zero level would
    # leak its minimum.
    zero_level = (-center / scale).clamp(-6, 6).where(is_absolute | (high < low), -1)
    return Normalization(center, scale, has_explicit_scale, zero_level)


def resolve_point_indices(numbers: Tensor, roles: Tensor, packing: SequenceBatch, layout: BatchLayout) -> Tensor:
    """Return, for each caption token, the zero-based index in the span that it references, or -1."""
    length = layout.span_lengths[packing.sequence_ids]
    indices = torch.where(roles == Role.FROM_END, length - numbers, numbers - 1)
    indices = torch.where(roles == Role.POSITION_PERCENT, numbers / 100 * (length - 1), indices).round()
    is_position = (roles == Role.POSITION) | (roles == Role.FROM_END) | (roles == Role.POSITION_PERCENT)
    return torch.minimum(indices.clamp(min=0), length - 1).long().where(is_position, -1)
