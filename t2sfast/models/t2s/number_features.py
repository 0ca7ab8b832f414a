"""Input features of a caption's numbers, for the tagger and the encoder. They involve no learned weights.

These are the references for the CPU kernels in csrc/scalar/number_features.h. In shapes, `words` counts caption tokens.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from t2sfast.models.t2s.batch_layout import BatchLayout, PackedLayout, encode_relative_positions
from t2sfast.models.t2s.config import STRIDE
from t2sfast.models.t2s.control_signals import build_position_mask
from t2sfast.models.t2s.normalization import (
    Normalization,
    build_default_normalization,
    compute_normalization,
    compute_role_maxima,
    resolve_point_indices,
)
from t2sfast.models.t2s.token_batch import ORDER_FEATURE_COUNT, TokenBatch
from t2sfast.ops import conditioning, native
from t2sfast.tokenization.number_roles import Role

NUMBER_FEATURE_COUNT, ROW_FEATURE_COUNT = len(Role) + 41, 4
TAGGER_FEATURE_COUNT = ORDER_FEATURE_COUNT + 5
ENCODER_FEATURE_COUNT = ORDER_FEATURE_COUNT + NUMBER_FEATURE_COUNT + ROW_FEATURE_COUNT


class NumberFeatures(NamedTuple):
    features: Tensor  # (words, ENCODER_FEATURE_COUNT)
    integer_ids: Tensor  # (words,): `TokenBatch.integer_ids`, or 0 for values and positions
    is_position: Tensor  # (words, 1): whether the token references a position
    # (words,): the DiT token at that position, or else the row's first. One shared index would serialize atomic adds.
    query_indices: Tensor
    parsed_numbers: Tensor  # (rows, 3): event count, cycle count and period; 0 where absent
    position_mask: Tensor  # (padded latents, STRIDE): 1 at the referenced positions
    normalization: Normalization


def build_tagger_inputs(text: TokenBatch, layout: BatchLayout, backend: str) -> tuple[Tensor, Tensor]:
    """Return the features (words, TAGGER_FEATURE_COUNT) and `text.integer_ids`."""
    if isinstance(layout, PackedLayout) and native.can_bypass_dispatcher(backend):
        return conditioning.build_tagger_inputs_native(layout.row_table, text.packing, text.is_number, text.numbers)
    n, length = text.numbers, layout.span_lengths[text.packing.sequence_ids]
    flags = torch.stack([n < 0, n % 1 != 0, n > length, n == length], 1) * text.is_number[:, None]
    return torch.cat([text.order_features, text.log_magnitude[:, None], flags], 1), text.integer_ids


def build_number_features(
    text: TokenBatch, roles: Tensor, layout: BatchLayout, context_ranges: Tensor | None, backend: str
) -> NumberFeatures:
    words, device = text.packing, roles.device
    if isinstance(layout, PackedLayout) and native.can_bypass_dispatcher(backend):
        outputs = conditioning.build_number_features_native(
            layout.row_table,
            words,
            text.is_number,
            text.numbers,
            roles,
            context_ranges,
            layout.padded_latents,
            layout.tokens,
        )
        return NumberFeatures._make((*outputs[:6], Normalization(*outputs[6:])))
    normalization = (
        build_default_normalization(words.batch_size, device)
        if context_ranges is None and not text.has_numbers
        else compute_normalization(text.numbers, roles, words, context_ranges)
    )
    query_indices = layout.tokens.offsets[words.sequence_ids]
    if text.has_numbers:
        points = resolve_point_indices(text.numbers, roles, words, layout)
        features = _encode_numbers(text, roles, points, normalization, layout)
        position_mask, is_position = build_position_mask(layout, words.sequence_ids, points), points >= 0
        integer_ids = text.integer_ids * ((roles == Role.OTHER) | ((roles >= Role.COUNT) & (roles <= Role.PERIOD)))
        parsed = compute_role_maxima(text.numbers, roles, words)[:, Role.COUNT : Role.PERIOD + 1].clamp(min=0).float()
        query_indices = layout.locate_points(words.sequence_ids, points.clamp(min=0))[1].where(
            is_position, query_indices
        )
    else:
        parsed = torch.zeros(words.batch_size, 3, device=device)
        is_position, integer_ids = text.is_number, torch.zeros_like(roles)
        features = torch.zeros(words.total, NUMBER_FEATURE_COUNT, device=device)
        position_mask = torch.zeros(layout.padded_latents.total, STRIDE, device=device)
    features = torch.cat([text.order_features, features, _encode_rows(text, normalization, layout)], 1)
    return NumberFeatures(
        features, integer_ids, is_position[:, None], query_indices, parsed, position_mask, normalization
    )


def _encode_numbers(
    text: TokenBatch, roles: Tensor, points: Tensor, normalization: Normalization, layout: BatchLayout
) -> Tensor:
    n, rows = text.numbers, text.packing.sequence_ids
    center, scale, length = normalization.center[rows], normalization.scale[rows], layout.span_lengths[rows]
    is_role = roles[:, None] == torch.arange(len(Role), device=n.device)
    is_duration = is_role[:, Role.SPAN] | is_role[:, Role.PERIOD]
    fraction = torch.where(is_duration, (n / length).clamp(0, 2), points / (length - 1).clamp(min=1)).float()
    is_amplitude = is_role[:, Role.VALUE] | is_role[:, Role.SIZE] | is_role[:, Role.PERCENT]
    amplitude = torch.where(is_role[:, Role.PERCENT], n / 100, (n - center * is_role[:, Role.VALUE]) / scale)
    amplitude = amplitude.clamp(-4, 4).float()[:, None]
    angles = amplitude * (torch.pi * torch.logspace(-1, 1, 3, base=2, device=n.device))
    features = [
        2 * is_role * text.is_number[:, None],
        encode_relative_positions(fraction) * (is_duration | (points >= 0))[:, None],
        torch.cat([4 * amplitude, angles.sin(), angles.cos()], 1) * is_amplitude[:, None],
        (text.log_magnitude * ~is_amplitude * (points < 0))[:, None],
    ]
    return torch.cat(features, 1)


def _encode_rows(text: TokenBatch, normalization: Normalization, layout: BatchLayout) -> Tensor:
    length, (_, _, has_explicit_scale, zero_level) = layout.span_lengths, normalization
    has_context = (layout.series_lengths > length).float()
    features = torch.stack([zero_level.float() / 3, has_explicit_scale.float(), length.log() / 3 - 1.5, has_context], 1)
    return features[text.packing.sequence_ids] * (text.packing.position_ids == 0)[:, None]
