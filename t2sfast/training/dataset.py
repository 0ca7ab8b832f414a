"""A user's caption-series pairs, validated against the model to be trained."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from t2sfast.models.t2s.model import T2S
from t2sfast.tokenization.number_roles import strip_tags
from t2sfast.utils.validation import (
    RowError,
    is_iterable_argument,
    to_finite_array,
    to_list,
    to_series,
    validate_caption,
    validate_length,
)

# Validation tokenizes only the first PRECHECK_ROWS captions and those of more than PRECHECK_CHARACTERS characters.
PRECHECK_ROWS, PRECHECK_CHARACTERS = 2000, 1200
MAX_MAGNITUDE = 1e30


@dataclass
class PairDataset:
    captions: list[str]  # empty if `embeddings` is set
    series: list[np.ndarray]
    embeddings: np.ndarray | None

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def ranges(self) -> np.ndarray:
        """(rows, 2): the minimum and maximum of each series."""
        return np.array([(x.min(), x.max()) for x in self.series], np.float64)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = float(self.ranges.min()), float(self.ranges.max())
        return low, high if high > low else low + 1e-6 * (abs(low) or 1)

    def compute_digest(self) -> bytes:
        digest = hashlib.sha256("\0".join(self.captions).encode(errors="replace"))
        for array in [*self.series, *([] if self.embeddings is None else [self.embeddings])]:
            digest.update(len(array).to_bytes(8) + array.tobytes())
        return digest.digest()

    def select_subset(self, count: int) -> np.ndarray:
        """Return up to `count` distinct row indices, from a fixed random permutation."""
        return np.random.default_rng(0).permutation(len(self))[:count]


def _validate_series(series: Any, row: int, max_length: int) -> np.ndarray:
    try:
        values = to_series(series, "the series")
    except ValueError as error:
        raise RowError(row, str(error)) from None
    except TypeError as error:
        raise TypeError(f"row {row}: {error}") from None
    validate_length(len(values), row, max_length)
    if not (is_valid := np.abs(values) <= MAX_MAGNITUDE).all():
        index = is_valid.argmin()
        reason = "is missing a value" if np.isnan(values[index]) else f"has a value larger than {MAX_MAGNITUDE:g}"
        raise RowError(row, f"the series {reason} at index {index}")
    return values


def build_dataset(model: T2S, captions: Any, series: Any, embeddings: Any = None) -> PairDataset:
    if not is_iterable_argument(series):
        raise TypeError(f"series must be a list of series, not {type(series).__name__}")
    rows = np.asarray(series) if getattr(series, "ndim", 1) == 2 else series  # a DataFrame iterates over column names
    values = [_validate_series(x, row, model.config.grid.max_length) for row, x in enumerate(rows)]
    if not values:
        raise ValueError("there are no series to train on")
    if not model.config.encoder:
        if embeddings is None:
            raise ValueError("this model takes embeddings, not captions: pass one embedding per series")
        return PairDataset(
            [], values, to_finite_array(embeddings, "embeddings", (len(values), model.config.dit.condition_dim))
        )
    if embeddings is not None:
        raise ValueError("this model has a caption encoder; embeddings require a model in the paper's configuration")
    if not is_iterable_argument(captions):
        raise TypeError(f"captions must be a list with one caption per series, not {type(captions).__name__}")
    texts = [strip_tags(validate_caption(text, row)) for row, text in enumerate(to_list(captions, "captions"))]
    checked_rows = [row for row, text in enumerate(texts) if row < PRECHECK_ROWS or len(text) > PRECHECK_CHARACTERS]
    tokenizer = model.word_embedding.tokenizer
    if checked_rows and (error := tokenizer.find_invalid_caption(tokenizer([texts[row] for row in checked_rows]))):
        raise RowError(checked_rows[error[0]], f"the caption {error[1]}")
    if len(texts) != len(values):
        raise ValueError(f"got {len(texts)} captions but {len(values)} series; expected one caption per series")
    return PairDataset(texts, values, None)
