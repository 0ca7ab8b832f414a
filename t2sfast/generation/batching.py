"""Split a request into batches, and gather their outputs in row order. This module does not import PyTorch."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from t2sfast.generation.request import BatchOutput, GenerationRequest, GenerationResult
from t2sfast.models.t2s.config import GridConfig
from t2sfast.tokenization.tokenizer import Tokens
from t2sfast.utils.progress import create_progress_bar

CALL_OVERHEAD_TOKENS = 64  # the fixed cost of a padded batch: this much padding is cheaper than another call


def split_into_batches(
    request: GenerationRequest, grid: GridConfig, max_tokens: int, padded: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the row index and the sample index of each series in a batch. The samples of a row are consecutive.

    If `padded`, `max_tokens` includes the padding, and a batch has one patch size and at most about 10% padding.
    """
    lengths, series_count = request.lengths, len(request.lengths) * request.samples
    if series_count == 1:
        yield np.zeros(1, np.int64), np.zeros(1, np.int64)
        return
    sizes = grid.compute_sizes(lengths)
    series_tokens = sizes.token_count + lengths // 32
    caption_tokens = request.source.lengths if isinstance(request.source, Tokens) else 0 * lengths
    if padded:
        costs = np.stack([series_tokens, caption_tokens / request.samples])
        order = np.lexsort([lengths, costs[1], costs[0], sizes.patch_size_index])
    else:
        costs, order = series_tokens + caption_tokens // request.samples, lengths.argsort(kind="stable")
    start = 0
    while start < series_count:
        positions, samples = np.divmod(np.arange(start, min(series_count, start + max_tokens // 8)), request.samples)
        rows = order[positions]
        if padded:
            batch_size = _get_padded_batch_size(costs[:, rows], sizes.patch_size_index[rows], max_tokens)
        else:
            batch_size = max(1, int(costs[rows].cumsum().searchsorted(max_tokens)))
        yield rows[:batch_size], samples[:batch_size]
        start += batch_size


def _get_padded_batch_size(costs: np.ndarray, patch_size_indices: np.ndarray, max_tokens: int) -> int:
    """`costs` is (2, series): the series tokens and the caption tokens, which are padded separately."""
    padded_tokens = np.maximum.accumulate(costs, 1).sum(0) * np.arange(1, costs.shape[1] + 1)
    token_limits = np.minimum(max_tokens, 1.1 * costs.sum(0).cumsum() + CALL_OVERHEAD_TOKENS)
    is_allowed = (padded_tokens <= token_limits) & (patch_size_indices == patch_size_indices[0])
    return len(is_allowed) if is_allowed.all() else max(1, int(is_allowed.argmin()))


def gather_outputs(request: GenerationRequest, outputs: Iterable[BatchOutput], progress: bool) -> GenerationResult:
    """Copy each output into the result as it is produced, so that a lazy `outputs` holds one batch at a time."""
    row_count, point_counts = len(request.lengths), request.lengths * request.samples
    starts, out = point_counts.cumsum() - point_counts, np.empty(point_counts.sum(), np.float32)
    levels, scales, has_explicit_scale = np.zeros(row_count), np.ones(row_count), np.zeros(row_count, bool)
    if progress:
        outputs = _track_progress(outputs, row_count * request.samples)
    for rows, samples, points, offsets, scaling in outputs:
        if scaling is not None:
            levels[rows], scales[rows], has_explicit_scale[rows] = scaling
        lengths = request.lengths[rows]
        unpad_into(points, offsets, lengths, out, starts[rows] + samples * lengths)
    series = [
        out[start : start + point_count].reshape(request.samples, -1)
        for start, point_count in zip(starts.tolist(), point_counts.tolist(), strict=True)
    ]
    for row in levels.nonzero()[0]:
        series[row] = series[row] + levels[row]
    return GenerationResult(series, has_explicit_scale, scales)


def _track_progress(outputs: Iterable[BatchOutput], series_count: int) -> Iterator[BatchOutput]:
    with create_progress_bar(total=series_count, unit=" series", delay=1, leave=False) as progress_bar:
        for output in outputs:
            yield output
            progress_bar.update(len(output.rows))


def unpad_into(
    points: np.ndarray, offsets: np.ndarray, lengths: np.ndarray, out: np.ndarray, starts: np.ndarray
) -> None:
    """Copy series `i` from `points`, which is laid out as in `BatchOutput`, to index `starts[i]` of the flat `out`."""
    if len(lengths) == 1:
        start, length = int(starts[0]), int(lengths[0])
        out[start : start + length] = points[:length]
        return
    for begin, end in pairwise([0, *(np.flatnonzero(np.diff(lengths)) + 1).tolist(), len(lengths)]):
        length = int(lengths[begin])
        series = points[offsets[begin] : offsets[end]].reshape(end - begin, -1)[:, :length]
        sliding_window_view(out, length, writeable=True)[starts[begin:end]] = series
