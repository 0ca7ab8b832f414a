"""Build training batches: collate examples on the host, normalize them on the device, and echo recent batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from t2sfast.captions.corpus.dataset import Corpus
from t2sfast.captions.corpus.example import Example
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import GridConfig
from t2sfast.models.t2s.constants import MAX_EVENTS
from t2sfast.models.t2s.control_signals import ControlVariables, build_control_signals, build_position_mask
from t2sfast.models.t2s.known_context import compute_context_range
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.normalization import compute_normalization, resolve_point_indices
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.tokenization.tokenizer import Tokenizer, Tokens, is_number
from t2sfast.training.dataset import PairDataset

MAX_NORMALIZED_VALUE = 8.0  # a series with a larger magnitude after normalization gets a loss weight of 0


@dataclass
class CollatedBatch:
    """Examples on the host, sorted by length."""

    tokens: Tokens
    lengths: np.ndarray
    spans: np.ndarray
    series: Tensor  # (frames, STRIDE) float64, not normalized
    known_mask: Tensor  # (frames, STRIDE) bool
    context_ranges: Tensor
    control_indices: Tensor
    periodicity: Tensor
    event_positions: Tensor


class TrainingBatch(NamedTuple):
    """A batch for the compact configuration, on the model's device."""

    layout: PackedLayout
    text: TokenBatch
    roles: Tensor
    context_ranges: Tensor
    control_indices: Tensor
    series: Tensor  # (frames, STRIDE), normalized
    latent: Tensor
    control_signals: Tensor
    weights: Tensor  # (rows,) loss weights that sum to 1


class ScaledBatch(NamedTuple):
    """A batch for the paper's configuration, on the model's device. `series` is min-max scaled."""

    layout: PackedLayout
    source: TokenBatch | Tensor  # captions or embeddings
    series: Tensor
    weights: Tensor


def collate_examples(examples: list[Example], tokenizer: Tokenizer, grid: GridConfig) -> CollatedBatch:
    examples = sorted(examples, key=lambda example: len(example.values))
    layout = PackedLayout(grid, [len(e.values) for e in examples], [e.span for e in examples])
    known_masks = [np.zeros(len(e.values), bool) if e.known is None else e.known for e in examples]
    context_ranges = [
        (np.nan, np.nan) if e.known is None else compute_context_range(np.where(e.known, e.values, np.nan))
        for e in examples
    ]
    tokens = tokenizer([e.caption for e in examples])
    has_role_list = np.repeat([e.roles is not None for e in examples], tokens.lengths)  # otherwise tags give the roles
    tokens.roles[is_number(tokens.ids) & has_role_list] = [role for e in examples for role in e.roles or ()]
    return CollatedBatch(
        tokens,
        layout.lengths,
        layout.spans,
        torch.from_numpy(layout.pack_series([e.values for e in examples])),
        torch.from_numpy(layout.pack_series(known_masks)),
        torch.tensor(context_ranges, dtype=torch.float64),
        torch.tensor([e.control_indices for e in examples]),
        torch.tensor([e.periodicity for e in examples], dtype=torch.float32),
        torch.tensor([e.event_positions + [-1] * (MAX_EVENTS - len(e.event_positions)) for e in examples]),
    )


@torch.no_grad()
def build_training_batch(model: T2S, batch: CollatedBatch) -> TrainingBatch:
    device = next(model.parameters()).device
    layout = PackedLayout(model.config.grid, batch.lengths, batch.spans, device)
    text = TokenBatch.from_tokens(batch.tokens, device)
    roles, series, known_mask, context_ranges, control_indices, periodicity, event_positions = (
        tensor.to(device, non_blocking=True)
        for tensor in (
            torch.from_numpy(batch.tokens.roles),
            batch.series,
            batch.known_mask,
            batch.context_ranges,
            batch.control_indices,
            batch.periodicity,
            batch.event_positions,
        )
    )
    center, scale, *_ = compute_normalization(text.numbers, roles, text.packing, context_ranges)
    rows = layout.frames.sequence_ids
    series = ((series - center[rows, None]) / scale[rows, None]).float().nan_to_num(torch.inf)
    outlier_count = series.new_zeros(len(layout)).index_add(
        0, rows, (series.abs() > MAX_NORMALIZED_VALUE).any(1).float()
    )
    series = series.clamp(-MAX_NORMALIZED_VALUE, MAX_NORMALIZED_VALUE)
    latent = model.vae.encode(series, layout)
    # Weights grow sublinearly with length and shrink with magnitude, so that a few rows cannot dominate the loss.
    magnitude = layout.compute_row_means(latent.square()).clamp(min=1).sqrt()
    weights = (outlier_count == 0) * layout.tokens.offsets.diff() ** 0.3 / magnitude
    points = resolve_point_indices(text.numbers, roles, text.packing, layout)
    control_signals = build_control_signals(
        layout,
        ControlVariables(periodicity, event_positions),
        build_position_mask(layout, text.packing.sequence_ids, points),
        series.where(known_mask, torch.nan),
    )
    weights = weights / weights.sum().clamp(min=1e-9)
    return TrainingBatch(layout, text, roles, context_ranges, control_indices, series, latent, control_signals, weights)


def build_scaled_batch(model: T2S, dataset: PairDataset, rows: np.ndarray) -> ScaledBatch:
    assert model.config.bounds
    (low, high), device = model.config.bounds, next(model.parameters()).device
    series = [(dataset.series[row].astype(np.float64) - low) / (high - low) for row in rows]
    layout = PackedLayout(model.config.grid, [len(x) for x in series], None, device)
    source: Any = (
        TokenBatch.from_tokens(model.word_embedding.tokenizer([dataset.captions[row] for row in rows]), device)
        if dataset.embeddings is None
        else torch.from_numpy(dataset.embeddings[rows]).to(device)
    )
    weights = torch.full((len(rows),), 1 / len(rows), device=device)
    return ScaledBatch(layout, source, torch.from_numpy(layout.pack_series(series)).to(device, torch.float32), weights)


def sample_corpus_batch(
    corpus: Corpus, tokenizer: Tokenizer, grid: GridConfig, batch_size: int, seed: int, index: int
) -> CollatedBatch:
    return collate_examples(corpus.draw_batch(batch_size, seed, index), tokenizer, grid)


def iterate_with_echoing[HostBatch, DeviceBatch](
    sample_batch: Callable[[int], HostBatch],
    prepare_batch: Callable[[HostBatch, int], DeviceBatch],
    steps: range,
    echo_factor: int,
    workers: int,
    buffer_size: int = 40,
) -> Iterator[DeviceBatch]:
    """Yield a new batch every `echo_factor` steps, and otherwise one of the last `buffer_size` (Choi et al. 2019).

    Sampling a batch takes longer than a step. Each step's batch depends only on the step index, so a resumed run gets
    the same batches as an uninterrupted one.
    """
    buffer_size = buffer_size if echo_factor > 1 else 1
    indices = range(max(0, steps.start // echo_factor - buffer_size + 1), steps.stop // echo_factor + 1)
    loader = (
        DataLoader(cast(Any, indices), batch_size=None, collate_fn=cast(Any, sample_batch), num_workers=workers)
        if workers
        else map(sample_batch, indices)
    )
    batches, buffer = enumerate(loader, indices.start), dict[int, DeviceBatch]()
    for step in steps:
        latest_index, echo_index = divmod(step, echo_factor)
        while latest_index not in buffer:
            index, batch = next(batches)
            buffer[index] = prepare_batch(batch, index)
            buffer.pop(index - buffer_size, None)
        yield buffer[
            Random(step).randint(max(0, latest_index - buffer_size + 1), latest_index) if echo_index else latest_index
        ]
