"""Score a generator on held-out pairs, per length, against baselines."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from t2sfast.data.overlap_split import find_overlapping_rows
from t2sfast.data.pairs import Pairs
from t2sfast.evaluation.classifier import FOLD_COUNT, Fold, build_folds, compute_classifier_auc
from t2sfast.evaluation.length_result import (
    FLAT_LINE_METHOD,
    HELD_OUT_SOURCE,
    MODEL_METHOD,
    NEAREST_CAPTION_METHOD,
    REAL_METHOD,
    REAL_SOURCE,
    TRAINING_SOURCE,
    UNTUNED_METHOD,
    UNTUNED_SOURCE,
    ColumnWindows,
    PairLengthResult,
    Rows,
)
from t2sfast.evaluation.memorization import CHUNK_SIZE, MAX_COMPARISON_LENGTH, find_nearest_windows, resample_window
from t2sfast.evaluation.metrics import (
    MRR_CUTOFF,
    Windows,
    compute_column_statistics,
    compute_distribution_distances,
    compute_metrics,
    compute_mse,
    sample_stratified,
)
from t2sfast.evaluation.result import EvaluationResult
from t2sfast.evaluation.retrieval import find_nearest_captions, find_nearest_embeddings
from t2sfast.evaluation.utility import compute_error_ratios, compute_forecast_errors
from t2sfast.generation import streaming
from t2sfast.generation.base import BaseGenerator
from t2sfast.utils.progress import create_progress_bar
from t2sfast.utils.validation import RowError

DEFAULT_WINDOW_COUNT, PAPER_WINDOW_COUNT = 500, 32  # per length; the paper's network is much slower
MAX_DEFAULT_POINTS = 2**20  # per length; lowers the default window count for long windows
MAX_DISTINCT_LENGTHS = 8  # above this, lengths are grouped into power-of-two buckets
MAX_RETRIEVAL_CANDIDATES = 20_000  # training captions per length, for the nearest caption baseline
BLOCKS_PER_FOLD = 3
DEFAULT_COLUMN_NAME = "series"


def evaluate_pairs(
    generator: BaseGenerator,
    untuned_generator: BaseGenerator | None,
    pairs: Pairs,
    split: str,
    windows: int | None,
    seed: int,
    sampler_options: dict[str, Any],
    progress: bool,
) -> EvaluationResult:
    """Generate from the captions of `split`, and compare with the real windows. See `t2sfast.evaluate`."""
    if split not in ("test", "validation"):
        raise ValueError(f"the split to score must be test or validation, got {split!r}")
    held_out_rows, training_rows = np.flatnonzero(pairs.splits == split), np.flatnonzero(pairs.splits == "train")
    if not len(held_out_rows):
        raise ValueError(f"the pairs have no {split} rows to score; choose another split, or hold out some rows")
    if not len(training_rows):
        raise ValueError("the pairs have no train rows, which the scaling and the baselines require")
    if not generator.config.encoder and pairs.embeddings is None:
        raise ValueError("this model takes embeddings, and the pairs have none")
    lengths = np.array([len(x) for x in pairs.series])
    if windows is None:
        default_count = PAPER_WINDOW_COUNT if generator.config.grid.fixed_length else DEFAULT_WINDOW_COUNT
        windows = min(default_count, MAX_DEFAULT_POINTS // int(lengths[held_out_rows].max()) or 1)

    buckets = list(_group_by_length(lengths, held_out_rows, training_rows))
    series_count = (1 + bool(untuned_generator)) * sum(
        MRR_CUTOFF * min(len(held_out), windows) + min(len(training), windows) for held_out, training in buckets
    )
    with create_progress_bar(
        total=series_count, unit=" series", delay=1, leave=False, disable=not progress
    ) as progress_bar:
        offsets, scales = _fit_min_max_scaling(pairs, training_rows)
        evaluator = Evaluator(generator, pairs, offsets, scales, seed, sampler_options, progress_bar)
        if untuned_generator:
            evaluator.untuned = replace(evaluator, generator=untuned_generator, sampler_options={})
        results = [evaluator.evaluate_bucket(*bucket, windows) for bucket in buckets]
    methodology = _describe_methodology(results, split, seed, sampler_options, pairs.embeddings is not None)
    if untuned_generator and any(UNTUNED_METHOD not in result.samples for result in results):
        methodology += " The untuned model has no row at a length where it rejects a caption."
    return EvaluationResult.from_length_results(results, methodology)


@dataclass
class Evaluator:
    generator: BaseGenerator
    pairs: Pairs
    offsets: np.ndarray  # per pair: the value that is scaled to 0
    scales: np.ndarray  # per pair: the range that is scaled to 1
    seed: int
    sampler_options: dict[str, Any]
    progress_bar: tqdm
    untuned: "Evaluator | None" = None
    generated_row_count: int = 0  # the `first_row` of the next call, so that every row gets independent noise

    def evaluate_bucket(
        self, held_out_rows: np.ndarray, training_rows: np.ndarray, max_windows: int
    ) -> PairLengthResult:
        rng = np.random.default_rng(self.seed)
        target_rows = sample_stratified(held_out_rows, max_windows, rng)
        sampled_training_rows = sample_stratified(training_rows, max_windows, rng)
        candidate_rows = sample_stratified(training_rows, MAX_RETRIEVAL_CANDIDATES, rng)
        targets, training_targets = (
            [self._normalize_series(self.pairs.series[row], row) for row in rows]
            for rows in (target_rows, sampled_training_rows)
        )
        samples: dict[str, Windows] = {}
        training_samples: dict[str, Windows] = {}
        rows = target_rows, sampled_training_rows
        samples[MODEL_METHOD], training_samples[MODEL_METHOD] = self._sample_both_splits(*rows)
        if self.untuned:
            # It may reject, or warn of, a caption that the fine-tuned model accepts.
            with suppress(RowError), warnings.catch_warnings(action="ignore", category=UserWarning):
                samples[UNTUNED_METHOD], training_samples[UNTUNED_METHOD] = self.untuned._sample_both_splits(*rows)
        first_samples: dict[str, Windows] = {method: [x[0] for x in windows] for method, windows in samples.items()}
        samples[NEAREST_CAPTION_METHOD] = self._retrieve_samples(target_rows, candidate_rows)
        samples[FLAT_LINE_METHOD] = [np.full((1, len(x)), x.mean()) for x in targets]

        lengths = sorted(len(self.pairs.series[row]) for row in held_out_rows)
        queries = {
            REAL_SOURCE: self._restore_units(targets, target_rows),
            HELD_OUT_SOURCE: self._restore_units(first_samples[MODEL_METHOD], target_rows),
        }
        for source, method in ((TRAINING_SOURCE, MODEL_METHOD), (UNTUNED_SOURCE, UNTUNED_METHOD)):
            if method in training_samples:
                queries[source] = self._restore_units(training_samples[method], sampled_training_rows)
        columns, column_scores = self._score_columns(target_rows, targets, first_samples[MODEL_METHOD])
        return PairLengthResult(
            str(lengths[0]) if lengths[0] == lengths[-1] else f"{lengths[0]} to {lengths[-1]}",
            {method: compute_metrics(targets, windows) for method, windows in samples.items()},
            _score_realism(targets, first_samples, training_targets, training_samples),
            column_scores,
            columns,
            *self._find_copies(queries, training_rows, min(lengths[len(lengths) // 2], MAX_COMPARISON_LENGTH)),
            held_out_count=len(held_out_rows),
            captions=[self.pairs.captions[row] for row in target_rows],
            targets=targets,
            samples=samples,
            offsets=self.offsets[target_rows],
            scales=self.scales[target_rows],
        )

    def _sample_both_splits(self, target_rows: np.ndarray, training_rows: np.ndarray) -> tuple[Windows, Windows]:
        samples = self._generate_samples(target_rows, MRR_CUTOFF)
        return samples, [x[0] for x in self._generate_samples(training_rows, 1)]

    def _find_copies(
        self, queries: dict[str, list[np.ndarray]], training_rows: np.ndarray, length: int
    ) -> tuple[dict[str, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """Return the distances of `queries` by source, and the model's nearest sample with its training window."""
        training_windows = [self.pairs.series[row] for row in training_rows]
        windows, sources = list(chain(*queries.values())), np.repeat(list(queries), list(map(len, queries.values())))
        distances, indices = find_nearest_windows(windows, training_windows, length)
        is_candidate = np.isin(sources, [HELD_OUT_SOURCE, TRAINING_SOURCE])
        row = np.flatnonzero(is_candidate)[np.nan_to_num(distances[is_candidate], nan=np.inf).argmin()]
        nearest_pair = resample_window(windows[row], length), resample_window(training_windows[indices[row]], length)
        return {source: distances[sources == source] for source in queries}, nearest_pair

    def _score_columns(
        self, rows: np.ndarray, targets: Windows, predictions: Windows
    ) -> tuple[list[ColumnWindows], Rows]:
        """Group `rows` by the table column that they were cut from. Pairs of unknown origin form one column."""
        origins = self.pairs.origins
        names = pd.Series(DEFAULT_COLUMN_NAME, rows) if origins is None else origins["column"].iloc[rows]
        codes, unique_names = pd.factorize(names.fillna(DEFAULT_COLUMN_NAME).astype(str))
        columns, scores = [], {}
        for code, name in enumerate(unique_names):
            indices = np.flatnonzero(codes == code)
            real, synthetic = ([windows[index] for index in indices.tolist()] for windows in (targets, predictions))
            values: dict[str, Windows] = {
                REAL_METHOD: self._restore_units(real, rows[indices]),
                MODEL_METHOD: self._restore_units(synthetic, rows[indices]),
            }
            columns.append(ColumnWindows(name, values))
            scores[name] = {
                **compute_column_statistics(*values.values()),
                "mse": compute_mse(real, synthetic),
                **compute_distribution_distances(real, synthetic),
            }
        return columns, scores

    def _restore_units(self, windows: Windows, rows: np.ndarray) -> list[np.ndarray]:
        return [x * self.scales[row] + self.offsets[row] for x, row in zip(windows, rows, strict=True)]

    def _normalize_series(self, x: np.ndarray, row: int) -> np.ndarray:
        return (x - self.offsets[row]) / self.scales[row]

    def _generate_samples(self, rows: np.ndarray, sample_count: int) -> list[np.ndarray]:
        """Return scaled samples. Output without an explicit scale is on the unit scale, and is not scaled again."""
        pairs, generator, first_row = self.pairs, self.generator, self.generated_row_count
        options = {"seed": self.seed, "samples": sample_count, **self.sampler_options}
        prompts, samples = [(pairs.captions[row], len(pairs.series[row])) for row in rows], []
        try:
            for chunk in streaming.split_into_chunks(prompts, sample_count, first_row):
                chunk_rows = rows[chunk.first_row - first_row :][: len(chunk.lengths)]
                if generator.config.encoder:
                    generated = streaming.generate_chunk(generator.generate, chunk, **options)
                else:
                    assert pairs.embeddings is not None
                    generated = streaming.generate_chunk_from_embeddings(
                        generator.generate_from_embeddings, pairs.embeddings[chunk_rows], chunk, **options
                    )
                scale_mask = streaming.get_explicit_scale_mask(generator.states_values, generator.config, chunk)
                for row, x, has_explicit_scale in zip(chunk_rows, generated, scale_mask, strict=True):
                    samples.append(self._normalize_series(x, row) if has_explicit_scale else x.astype(np.float64))
                self.progress_bar.update(sample_count * len(generated))
        except RowError as error:
            raise RowError(int(rows[error.row - first_row]), error.message) from None
        self.generated_row_count += len(rows)
        return samples

    def _retrieve_samples(self, rows: np.ndarray, candidate_rows: np.ndarray) -> list[np.ndarray]:
        captions, series, embeddings = self.pairs.captions, self.pairs.series, self.pairs.embeddings
        if embeddings is None:
            indices = find_nearest_captions([captions[i] for i in rows], [captions[i] for i in candidate_rows])
        else:
            indices = find_nearest_embeddings(embeddings[rows], embeddings[candidate_rows])
        return [
            np.array([resample_window(self._normalize_series(series[i], row), len(series[row])) for i in neighbor_rows])
            for row, neighbor_rows in zip(rows, candidate_rows[indices], strict=True)
        ]


def _fit_min_max_scaling(pairs: Pairs, training_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, per pair, the minimum and the range over the training rows of the same source series.

    A source series that has no training rows or is constant uses the statistics of all training rows.
    """
    extrema = np.full((len(pairs), 2), np.nan)
    for start in range(0, len(training_rows), CHUNK_SIZE):
        rows = training_rows[start : start + CHUNK_SIZE]
        series = [pairs.series[row] for row in rows.tolist()]
        values, starts = np.concatenate(series), np.cumsum([0, *map(len, series[:-1])])
        extrema[rows] = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)])
    series_ids: np.ndarray = np.zeros(len(pairs), int)
    if pairs.origins is not None:
        series_ids = pairs.origins.groupby(["unique_id", "column"], dropna=False).ngroup().to_numpy()
    groups = pd.DataFrame(extrema).groupby(series_ids)
    low, high = groups[0].transform("min").to_numpy(), groups[1].transform("max").to_numpy()
    global_min, global_max = np.nanmin(low), np.nanmax(high)
    return np.where(high > low, low, global_min), np.where(high > low, high - low, global_max - global_min or 1)


def _group_by_length(
    lengths: np.ndarray, held_out_rows: np.ndarray, training_rows: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each bucket's held-out rows and training rows. A bucket without training rows uses all `training_rows`."""
    keys = lengths if len(np.unique(lengths[held_out_rows])) <= MAX_DISTINCT_LENGTHS else np.ceil(np.log2(lengths))
    for key in np.unique(keys[held_out_rows]):
        matching_rows = training_rows[keys[training_rows] == key]
        yield held_out_rows[keys[held_out_rows] == key], matching_rows if len(matching_rows) else training_rows


def build_purged_folds(windows: Windows) -> list[Fold]:
    """Assign blocks of consecutive rows to folds, and drop each training window that overlaps a test window."""
    folds = build_folds(np.arange(len(windows)) * (BLOCKS_PER_FOLD * FOLD_COUNT) // len(windows))
    for train, test in folds:
        rows = np.flatnonzero(train)
        train[rows] = ~find_overlapping_rows(list(windows), rows, np.flatnonzero(test))
    return folds


def _score_realism(
    targets: Windows, samples: dict[str, Windows], training_targets: Windows, training_samples: dict[str, Windows]
) -> Rows:
    """Run the classifier on the held-out rows. Fit forecasters to the training rows, and test them on `targets`.

    A sample is in the fold of its target. Otherwise the classifier would see one of two similar windows in training,
    and predict the wrong class for the other.
    """
    length = min(MAX_COMPARISON_LENGTH, *map(len, targets), *map(len, training_targets))
    training_values = np.concatenate(training_targets)
    mean, std = training_values.mean(), training_values.std() or 1

    def stack_windows(windows: Windows) -> np.ndarray:
        return (np.stack([x[:length, None] for x in windows]) - mean) / std

    real, folds, rows = stack_windows(targets), build_purged_folds(targets), {}
    real_errors = compute_forecast_errors(stack_windows(training_targets), real)
    for method, windows in samples.items():
        errors = compute_forecast_errors(stack_windows(training_samples[method]), real)
        rows[method] = {
            "auc": compute_classifier_auc(real, stack_windows(windows), folds, folds),
            "tstr": float(compute_error_ratios(errors, real_errors)[0]),
        }
    return rows


def _describe_methodology(
    results: list[PairLengthResult], split: str, seed: int, sampler_options: Mapping[str, object], has_embeddings: bool
) -> str:
    counts = ", ".join(
        f"{len(result.targets):,} of {result.held_out_count:,} at length {result.length}" for result in results
    )
    settings = "".join(f", {name} {value}" for name, value in sampler_options.items() if value is not None)
    return (
        f"Scored on {split} windows: {counts}; seed {seed}{settings}. Each series is min-max scaled by its training "
        f"rows. The nearest caption is found by {'embeddings' if has_embeddings else 'TF-IDF'} among up to "
        f"{MAX_RETRIEVAL_CANDIDATES:,} training captions of that length. The flat line is the mean of each real "
        "window, which is not an input to the model."
    )
