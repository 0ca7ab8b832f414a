"""The padded implementation of `SequenceBatch`, for exported graphs, in which all sizes are symbolic.

The AdaLN sublayers have a dense form here, with few enough operators for ONNX Runtime to run efficiently.
"""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops.modulation import EPS, Layers
from t2sfast.ops.packing import SequenceBatch


class PaddedBatch(SequenceBatch):
    """Sequence i occupies `max_length` rows. The first `lengths[i]` are valid, and do not depend on the padding."""

    def __init__(self, lengths: Tensor, max_length: int) -> None:
        self._lengths, self.device = lengths, lengths.device
        self.batch_size, self.min_length, self.max_length = lengths.shape[0], 1, max_length
        self.total = self.batch_size * max_length

    @property
    def device_lengths(self) -> Tensor:
        return self._lengths

    @cached_property
    def offsets(self) -> Tensor:
        return torch.arange(self.batch_size + 1) * self.max_length

    @cached_property
    def last_indices(self) -> Tensor:
        return self.offsets[:-1] + self.device_lengths - 1

    @cached_property
    def sequence_ids(self) -> Tensor:
        return torch.arange(self.batch_size)[:, None].expand(-1, self.max_length).flatten()

    @cached_property
    def position_ids(self) -> Tensor:
        return torch.arange(self.max_length).repeat(self.batch_size)

    @cached_property
    def valid_mask(self) -> Tensor:
        """(batch_size, max_length) bool, false for padding."""
        return torch.arange(self.max_length) < self.device_lengths[:, None]

    @cached_property
    def _attention_mask(self) -> Tensor:
        return torch.where(self.valid_mask, 0.0, -torch.inf)[:, None, None].expand(-1, -1, self.max_length, -1)

    def _unflatten_rows(self, x: Tensor) -> Tensor:
        return x.view(self.batch_size, self.max_length, x.shape[1])

    def scale_lengths(self, factor: int) -> "PaddedBatch":
        return PaddedBatch(factor * self.device_lengths, factor * self.max_length)

    def concatenate_sequences(self, x: Tensor, other: "PaddedBatch", y: Tensor) -> tuple["PaddedBatch", Tensor, Tensor]:
        # The padding of `x` remains between the two sequences, so the mask cannot be derived from the lengths.
        combined = PaddedBatch(self.max_length + other.device_lengths, self.max_length + other.max_length)
        combined.valid_mask = torch.cat([self.valid_mask, other.valid_mask], 1)
        output = torch.cat([self._unflatten_rows(x), other._unflatten_rows(y)], 1).flatten(0, 1)
        return combined, output, torch.arange(other.total) + (other.sequence_ids + 1) * self.max_length

    def mean_pool(self, x: Tensor) -> Tensor:
        return (self._unflatten_rows(x) * self.valid_mask[..., None]).sum(1) / self.device_lengths[:, None]

    def scatter_add(self, index: Tensor, x: Tensor) -> Tensor:
        # index_put exports to an operator that has a data race on duplicate indices in ONNX Runtime.
        return x.new_zeros(self.total, x.shape[1]).scatter_add(0, index[:, None].expand_as(x), x)

    def _compute_hidden(self, x: Tensor, weight: Tensor, bias: Tensor, heads: int) -> Tensor:
        """The first linear layer of a sublayer, followed by attention, or by GELU if `heads` is 0."""
        if not heads:
            return F.gelu(F.linear(x, weight, bias), approximate="tanh")
        projections = zip(weight.chunk(3), bias.chunk(3), strict=True)
        q, k, v = (self._unflatten_rows(F.linear(x, *projection)) for projection in projections)
        outputs = torch.onnx.ops.attention(q, k, v, self._attention_mask, q_num_heads=heads, kv_num_heads=heads)
        return outputs[0].flatten(0, 1)

    def run_sublayer(self, x: Tensor, modulation: Tensor, layers: Layers, heads: int) -> Tensor:
        """The dense form of `adaln_attention` and `adaln_mlp`."""
        in_weight, in_bias, out_weight, out_bias = layers
        if isinstance(modulation.shape[0], int) and modulation.shape[0] == 1:
            # A modulation that all sequences share is folded into the layer norm and the output projection.
            shift, scale, gate = modulation[0].unbind()
            normalized = F.layer_norm(x, x.shape[1:], 1 + scale, shift, EPS)
            hidden = self._compute_hidden(normalized, in_weight, in_bias, heads)
            return x + F.linear(hidden, gate[:, None] * out_weight, gate * out_bias)
        shift, scale, gate = modulation.split(1, 1)
        normalized = self._unflatten_rows(F.layer_norm(x, x.shape[1:], eps=EPS)) * (1 + scale) + shift
        hidden = self._compute_hidden(normalized.flatten(0, 1), in_weight, in_bias, heads)
        return x + (gate * self._unflatten_rows(F.linear(hidden, out_weight, out_bias))).flatten(0, 1)
