"""Token limits and word vectors of the bundled model's vocabulary, available without loading the model."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from t2sfast.tokenization.tokenizer import MAX_TOKENS, Tokenizer
from t2sfast.utils.validation import MAX_CAPTION_CHARACTERS

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"


@cache
def _load_tokenizer() -> Tokenizer:
    return Tokenizer((WEIGHTS_DIRECTORY / "words.txt").read_text("utf-8").split())


@cache
def _load_word_vectors() -> np.ndarray:
    return load_file(WEIGHTS_DIRECTORY / "words.safetensors")["table"]


def is_valid_caption(text: str) -> bool:
    tokenizer = _load_tokenizer()
    return len(text) <= MAX_CAPTION_CHARACTERS and tokenizer.find_invalid_caption(tokenizer([text])) is None


def split_to_token_limit(text: str) -> list[str]:
    """Bisect `text` until each chunk has at most MAX_TOKENS tokens, at sentence boundaries where possible."""
    if len(text) <= MAX_CAPTION_CHARACTERS and _load_tokenizer()([text]).lengths[0] - 1 <= MAX_TOKENS:
        return [text]
    boundaries = (
        [match.end() for match in re.finditer(pattern, text) if 0.1 < match.end() / len(text) < 0.9]
        for pattern in (r"[.!?;]\s", r"\s", ".")
    )
    split_index = min(next(filter(None, boundaries)), key=lambda index: abs(index - len(text) / 2))
    return split_to_token_limit(text[:split_index].strip()) + split_to_token_limit(text[split_index:].strip())


def embed_bag_of_words(texts: Sequence[str]) -> np.ndarray:
    """Return the sum of the normalized token vectors of each text."""
    tokens = _load_tokenizer()(texts)
    vectors = _load_word_vectors()[tokens.ids].astype(np.float64)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)
    starts = tokens.lengths.cumsum() - tokens.lengths
    vectors[starts] = 0  # excludes [CLS]
    return np.add.reduceat(vectors, starts)
