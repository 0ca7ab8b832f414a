"""Generate any number of rows one chunk at a time, in bounded memory. This module does not import PyTorch."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from t2sfast.models.t2s.config import T2SConfig
from t2sfast.utils.validation import (
    RowError,
    validate_length,
    validate_prompt,
)

MAX_CHUNK_SERIES, MAX_CHUNK_POINTS = 2048, 2**21  # a chunk ends with the row that reaches either limit

type GenerateFunction = Callable[..., list[np.ndarray]]  # a generator's bound method


class Chunk(NamedTuple):
    # The file names of a bulk run's shards include a hash of these fields, in this order.
    first_row: int
    captions: list[Any]  # text, or `SeriesSpec`s outside a bulk run
    lengths: list[int]


def split_into_chunks(rows: Iterable[Any], samples: int = 1, first_row: int = 0) -> Iterator[Chunk]:
    """Group (caption, length) rows. A chunk boundary depends only on `samples` and the preceding lengths."""
    chunk, point_count = Chunk(first_row, [], []), 0
    for row, pair in enumerate(rows, first_row):
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise TypeError(f"row {row}: expected a (caption, length) pair, got {pair!r:.40}")
        chunk.captions.append(validate_prompt(pair[0], row))
        chunk.lengths.append(validate_length(pair[1], row, np.inf))
        point_count += chunk.lengths[-1] * samples
        if len(chunk.lengths) * samples >= MAX_CHUNK_SERIES or point_count >= MAX_CHUNK_POINTS:
            yield chunk
            chunk, point_count = Chunk(row + 1, [], []), 0
    if chunk.lengths:
        yield chunk


def generate_chunk(generate: GenerateFunction, chunk: Chunk, seed: int, **options: Any) -> list[np.ndarray]:
    """Return the series that one call on the full list gives for `chunk`. `RowError.row` indexes the full list."""
    try:
        return generate(chunk.captions, chunk.lengths, seed=seed, first_row=chunk.first_row, **options)
    except RowError as error:
        raise RowError(chunk.first_row + error.row, error.message) from None


def generate_chunk_from_embeddings(
    generate_from_embeddings: GenerateFunction,
    embeddings: np.ndarray,
    chunk: Chunk,
    seed: int,
    samples: int | None = None,
    **options: Any,
) -> list[np.ndarray]:
    """Like `generate_chunk`, for a model that takes embeddings. The noise also depends on `chunk.first_row`."""
    sample_count = samples or 1
    if chunk.first_row:
        seed = int(np.random.SeedSequence([seed, chunk.first_row]).generate_state(1, np.uint64)[0])
    vectors, lengths = embeddings.repeat(sample_count, 0), np.repeat(chunk.lengths, sample_count)
    try:
        series = generate_from_embeddings(vectors, lengths, seed=seed, **options)
    except RowError as error:
        raise RowError(chunk.first_row + error.row // sample_count, error.message) from None
    starts = range(0, len(series), sample_count)
    return series if samples is None else [np.stack(series[start : start + sample_count]) for start in starts]


def get_explicit_scale_mask(states_values: Callable[..., np.ndarray], config: T2SConfig, chunk: Chunk) -> np.ndarray:
    """Return `states_values` for `chunk`, extended to models that take embeddings."""
    if config.encoder:
        return states_values(chunk.captions, chunk.lengths)
    return np.full(len(chunk.lengths), config.bounds is not None)
