"""Convert captions to packed arrays of WordPiece ids and parsed numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import tokenizers

from t2sfast.tokenization.number_parser import NUMBER_PLACEHOLDERS, find_numbers

SPECIAL_TOKENS = ("[UNK]", "[CLS]", *NUMBER_PLACEHOLDERS)
UNKNOWN_ID, CLS_ID, FIRST_NUMBER_ID = 0, 1, 2
MAX_TOKENS = 512
_MAX_CACHE_ENTRIES, _MAX_CACHE_KEY_LENGTH = 2**16, 40


def is_number(ids: Any) -> Any:
    """Mask of the number placeholders in `ids`, an array or a tensor."""
    return (ids >= FIRST_NUMBER_ID) & (ids < len(SPECIAL_TOKENS))


@dataclass
class Tokens:
    """Packed captions, each starting with CLS_ID. `numbers` and `roles` are 0 except at number placeholders."""

    lengths: np.ndarray  # (captions,) tokens per caption
    ids: np.ndarray  # (tokens,)
    numbers: np.ndarray  # (tokens,) float64
    roles: np.ndarray  # (tokens,), from the role tags of corpus captions

    def __getitem__(self, rows: np.ndarray) -> "Tokens":
        if len(rows) == len(self.lengths) == 1:
            return self
        lengths = self.lengths[rows]
        index = np.repeat(self.lengths.cumsum()[rows] - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        return Tokens(lengths, self.ids[index], self.numbers[index], self.roles[index])


class _EncodingCache(dict[str, tuple[int, ...]]):
    """Token ids by space-delimited substring. A WordPiece token never spans a space, so substrings are independent."""

    def __init__(self, encoder: Any) -> None:
        self.encoder = encoder

    def __missing__(self, substring: str) -> tuple[int, ...]:
        # encode_batch starts a thread pool, which is not fork-safe.
        ids = tuple(self.encoder.encode(substring).ids)
        if len(self) >= _MAX_CACHE_ENTRIES:
            self.clear()
        if len(substring) <= _MAX_CACHE_KEY_LENGTH:
            self[substring] = ids
        return ids


class Tokenizer:
    def __init__(self, entries: Sequence[str]) -> None:
        vocabulary = {entry: i for i, entry in enumerate(entries)}
        encoder = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token=SPECIAL_TOKENS[UNKNOWN_ID]))
        encoder.normalizer = tokenizers.normalizers.BertNormalizer()
        encoder.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        # compile() exists only in tokenizers 1.0 and later.
        self._cache = _EncodingCache(encoder.compile() if hasattr(encoder, "compile") else encoder)
        self._is_word = np.array([entry.isalpha() or entry in NUMBER_PLACEHOLDERS for entry in entries])

    def encode_word(self, word: str) -> tuple[int, ...]:
        """Return the token ids of `word`, which has no digits."""
        return self._cache[word]

    def __call__(self, captions: Sequence[str]) -> Tokens:
        parsed = [find_numbers(caption) for caption in captions]
        rows = [[CLS_ID, *chain.from_iterable(map(self._cache.__getitem__, row.text.split(" ")))] for row in parsed]
        ids = np.fromiter(chain.from_iterable(rows), np.int64)
        numbers, roles = np.zeros(len(ids)), np.zeros(len(ids), np.int64)
        if values := [value for row in parsed for value in row.values]:
            number_mask = is_number(ids)
            numbers[number_mask], roles[number_mask] = values, [role for row in parsed for role in row.roles]
        return Tokens(np.array([len(row) for row in rows], np.int64), ids, numbers, roles)

    def find_invalid_caption(self, tokens: Tokens) -> tuple[int, str] | None:
        """Return (row, reason) for the first caption that is not valid model input, or None."""
        if len(tokens.ids) <= MAX_TOKENS and len(tokens.lengths) == 1:  # fast path: one caption
            is_in_vocabulary = not (tokens.ids == UNKNOWN_ID).any()
            if is_in_vocabulary and self._is_word[tokens.ids].any() and np.abs(tokens.numbers).max() <= 1e30:
                return None
        starts = tokens.lengths.cumsum() - tokens.lengths
        masks = self._is_word[tokens.ids], tokens.ids == UNKNOWN_ID, np.abs(tokens.numbers) > 1e30
        word_count, unknown_count, overflow_count = (np.add.reduceat(mask, starts, dtype=np.int64) for mask in masks)
        masks_by_reason = {
            f"is longer than {MAX_TOKENS} tokens": tokens.lengths - 1 > MAX_TOKENS,
            "is mostly outside the model's vocabulary, which is English": unknown_count > word_count,
            "has no words": word_count == 0,
            "holds a number larger than 1e30": overflow_count > 0,
        }
        errors = ((int(mask.argmax()), reason) for reason, mask in masks_by_reason.items() if mask.any())
        return min(errors, key=lambda error: error[0], default=None)
