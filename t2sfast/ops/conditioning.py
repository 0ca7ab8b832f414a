"""The scalar CPU kernels (csrc/scalar/) that prepare a T2S denoiser's inputs and denormalize its output.

The first four ops contain their PyTorch reference and dispatch to the kernel themselves. The references of the
`*_native` functions depend on a batch layout and are in models/t2s/, whose code calls them only if
`can_bypass_dispatcher` is true. Their `row_table` is `PackedLayout.row_table`.
"""

from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops import native
from t2sfast.ops.packing import Packing, SequenceBatch

LAYER_NORM_EPS = 1e-5
MIN_RELATIVE_SCALE = 1e-4  # float32 cannot resolve a series whose scale is a smaller fraction of its center


def embed_words(table: Tensor, ids: Tensor, backend: str) -> Tensor:
    """Return the rows `ids` of the int8 `table` as float32, each normalized to unit root mean square."""
    if native.can_bypass_dispatcher(backend):
        return native.load_cpu_module().embed_words(table, ids)
    rows = table.index_select(0, ids).float()
    return F.rms_norm(rows, rows.shape[1:])


def scatter_to_queries(x: Tensor, mask: Tensor, targets: Tensor, queries: SequenceBatch, backend: str) -> Tensor:
    """Add each layer-normalized row of `x` for which `mask` (rows, 1) is true to row `targets` of the result."""
    if native.can_bypass_dispatcher(backend):
        return native.load_cpu_module().scatter_to_queries(x, mask, targets, queries.total, LAYER_NORM_EPS)
    return queries.scatter_add(targets, F.layer_norm(x, x.shape[1:], eps=LAYER_NORM_EPS) * mask)


def add_timestep_embedding(timestep: Tensor | float, pooled_embedding: Tensor) -> Tensor:
    """Return `silu(sinusoidal_embedding(timestep) + pooled_embedding)`. A float `timestep` selects the CPU kernel."""
    if not isinstance(timestep, Tensor):
        return native.load_cpu_module().embed_condition(timestep, pooled_embedding.contiguous())
    angles = 100 * timestep[:, None] / torch.logspace(0, 4, pooled_embedding.shape[1] // 2, device=timestep.device)
    return F.silu(torch.cat([angles.sin(), angles.cos()], 1) + pooled_embedding)


def denormalize(
    series: Tensor,
    frames: SequenceBatch,
    center: Tensor,
    scale: Tensor,
    has_explicit_scale: Tensor,
    exact: bool | Tensor,
    backend: str,
) -> tuple[Tensor, Tensor]:
    """Return `center + scale * series` in float32, and (3, rows) float64: deferred center, scale, `has_explicit_scale`.

    For a row that is `exact`, or whose scale is below `MIN_RELATIVE_SCALE` of its center, the center is not added but
    deferred: the caller must add it in float64. For other rows the deferred center is 0.
    """
    if native.can_bypass_dispatcher(backend):
        return native.load_cpu_module().denormalize(
            series, cast(Packing, frames).cu_seqlens, center, scale, has_explicit_scale, MIN_RELATIVE_SCALE, exact
        )
    deferred_center = center * ((scale < MIN_RELATIVE_SCALE * center.abs()) | exact)
    offset, gain = (x.float().index_select(0, frames.sequence_ids)[:, None] for x in (center - deferred_center, scale))
    return torch.addcmul(offset, gain, series), torch.stack([deferred_center, scale, has_explicit_scale.double()])


def compute_position_features_native(row_table: np.ndarray, tokens: Packing) -> Tensor:
    return native.load_cpu_module().compute_position_features(row_table, tokens.cu_seqlens)


def build_tagger_inputs_native(
    row_table: np.ndarray, words: SequenceBatch, is_number: Tensor, numbers: Tensor
) -> tuple[Tensor, Tensor]:
    return native.load_cpu_module().compute_tagger_inputs(
        row_table, cast(Packing, words).cu_seqlens, is_number, numbers
    )


def build_number_features_native(
    row_table: np.ndarray,
    words: SequenceBatch,
    is_number: Tensor,
    numbers: Tensor,
    roles: Tensor,
    context_ranges: Tensor | None,
    latents: Packing,
    tokens: Packing,
) -> tuple[Tensor, ...]:
    """Return the first six fields of `NumberFeatures`, followed by the four of `Normalization`."""
    return native.load_cpu_module().compute_number_features(
        row_table,
        cast(Packing, words).cu_seqlens,
        is_number,
        numbers,
        roles,
        context_ranges,
        latents.cu_seqlens,
        tokens.cu_seqlens,
    )


def sample_control_variables_native(
    class_tables: tuple[Any, ...],
    logits: Tensor,
    parsed_numbers: Tensor,
    uniform_noise: Tensor,
    row_table: np.ndarray,
    history_periodicity: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """`class_tables` is (factors, sources, chirp rates, regions, maximum event count, minimum relative probability)."""
    return native.load_cpu_module().sample_control_variables(
        *class_tables, logits, parsed_numbers, uniform_noise, row_table, history_periodicity
    )


def build_control_signals_native(
    row_table: np.ndarray,
    latents: Packing,
    frames: Packing,
    periodicity: Tensor,
    event_positions: Tensor,
    position_mask: Tensor,
    known: Tensor | None,
) -> Tensor:
    return native.load_cpu_module().build_control_signals(
        row_table, latents.cu_seqlens, frames.cu_seqlens, periodicity, event_positions, position_mask, known
    )
