"""Tokenized captions on a device, with the per-token features that need no learned weights."""

from functools import cached_property

import torch
from torch import Tensor

from t2sfast.models.layers.unfold import SequenceUnfold
from t2sfast.models.t2s.batch_layout import encode_position_ids
from t2sfast.ops.packing import Packing, SequenceBatch
from t2sfast.tokenization.tokenizer import Tokens, is_number

SMALL_INTEGER_COUNT = 64  # each integer from 0 to 63 has a learned embedding
ORDER_FEATURE_COUNT = 17


class TokenBatch:
    def __init__(
        self, packing: SequenceBatch, has_numbers: bool, ids: Tensor, numbers: Tensor, is_number: Tensor
    ) -> None:
        self.packing, self.has_numbers = packing, has_numbers
        self.ids, self.numbers, self.is_number = ids, numbers, is_number

    @classmethod
    def from_tokens(cls, tokens: Tokens, device: torch.device | str) -> "TokenBatch":
        mask = is_number(tokens.ids)
        tensors = (torch.from_numpy(x).to(device, non_blocking=True) for x in (tokens.ids, tokens.numbers, mask))
        return cls(Packing(tokens.lengths, device), bool(mask.any()), *tensors)

    @cached_property
    def unfold(self) -> SequenceUnfold:
        return SequenceUnfold(self.packing, 2, zero_padding=True)

    @cached_property
    def order_features(self) -> Tensor:
        positions, lengths = self.packing.position_ids, self.packing.device_lengths[self.packing.sequence_ids]
        return torch.cat([encode_position_ids(positions), (2 * positions / lengths - 1)[:, None]], 1)

    @cached_property
    def integer_ids(self) -> Tensor:
        """`n + 1` for an integer `n` from 0 to `SMALL_INTEGER_COUNT - 1`, and 0 for every other token."""
        n = self.numbers
        return (n + 1).where(self.is_number & (n % 1 == 0) & (n >= 0) & (n < SMALL_INTEGER_COUNT), 0).long()

    @cached_property
    def log_magnitude(self) -> Tensor:
        return (self.numbers.abs().clamp(min=1e-4).log10() / 2).float() * self.is_number
