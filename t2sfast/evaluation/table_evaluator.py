"""Score a model from `fit_df` against its table."""

import warnings
from contextlib import suppress

import numpy as np

from t2sfast.captions.description.describe import describe_batch
from t2sfast.data.long_table import TIME_COLUMN
from t2sfast.data.messages import InputError, Option, format_names
from t2sfast.data.panel import Panel
from t2sfast.evaluation.classifier import FOLD_COUNT
from t2sfast.evaluation.length_result import MODEL_METHOD, UNTUNED_METHOD
from t2sfast.evaluation.metrics import sample_stratified
from t2sfast.evaluation.result import EvaluationResult
from t2sfast.evaluation.table_scores import score_windows
from t2sfast.evaluation.table_windows import RealTable, WindowSet, get_median_step, select_dense_columns, to_local_times
from t2sfast.generation.base import BaseGenerator
from t2sfast.utils.validation import RowError

DEFAULT_WINDOW_COUNT = 1000
MAX_UNTUNED_SERIES = 4096  # windows times columns; each needs a caption


def evaluate_table(
    generator: BaseGenerator,
    untuned_generator: BaseGenerator | None,
    panel: Panel,
    held_out_panel: Panel | None,
    length: int | None,
    windows: int | None,
    seed: int,
    progress: bool,
) -> EvaluationResult:
    """Compare windows of `length` that `generator` samples without a caption with those of `panel`."""
    if unknown_names := [name for name in panel.columns if name not in (generator.columns or ())]:
        raise InputError(f"the model has no column {unknown_names[0]}; see ", Option("columns"))
    columns, rng, max_count = select_dense_columns(panel), np.random.default_rng(seed), windows or DEFAULT_WINDOW_COUNT
    table = RealTable(panel, columns)
    frame = generator.generate_df(length=length, samples=max_count, seed=seed, progress=progress)
    length = len(frame) // max_count
    times = to_local_times(frame[TIME_COLUMN]) if TIME_COLUMN in frame else None
    times = None if times is None else times.reshape(max_count, length)
    real = table.sample_windows(length, max_count, rng)
    held_out = RealTable(held_out_panel, columns).sample_windows(length, max_count, rng) if held_out_panel else None
    for window_set in filter(None, (real, held_out)):
        _check_time_step(window_set.times, times)

    template = real.take(np.arange(max_count) * len(real.values) // max_count)
    values = frame[columns].to_numpy(np.float64).reshape(max_count, length, len(columns))
    synthetic = {MODEL_METHOD: template.replace_values(values, times)}
    if untuned_generator:
        rows = sample_stratified(np.arange(len(real.values)), MAX_UNTUNED_SERIES // len(columns), rng)
        # The parser may reject, or warn of, a description.
        with suppress(RowError), warnings.catch_warnings(action="ignore", category=UserWarning):
            synthetic[UNTUNED_METHOD] = _generate_from_descriptions(untuned_generator, real.take(rows), seed, progress)

    sentences = [
        f"{max_count:,} samples without a caption are compared with {len(real.values):,} windows of the table, at "
        f"length {length}; seed {seed}. Distances are in standard deviations of each column. The windows lie in "
        f"{real.block_ids.max() + 1:,} blocks that do not overlap, which form {FOLD_COUNT} folds. The real row "
        "compares the even blocks with the odd ones.",
        f"Forecasters are tested on {len(held_out.values):,} windows of the held-out table."
        if held_out
        else "Forecasters are cross-validated on the table. The model has seen it, so TSTR may be optimistic.",
    ]
    if UNTUNED_METHOD in synthetic:
        sentences.append(
            "The untuned row is the bundled model, which generates each column separately from the descriptions of "
            f"{len(synthetic[UNTUNED_METHOD].values):,} real windows."
        )
    elif untuned_generator:
        sentences.append("The untuned model has no row, because it rejects the description of a window.")
    if real.is_missing.any():
        sentences.append("Missing values are interpolated, and each sample gets the gaps of a real window.")
    if sparse_columns := [name for name in panel.columns if name not in columns]:
        sentences.append(f"Mostly missing, and not scored: {format_names(sparse_columns)}.")
    return EvaluationResult.from_length_results([score_windows(table, real, synthetic, held_out)], " ".join(sentences))


def _check_time_step(real_times: np.ndarray | None, synthetic_times: np.ndarray | None) -> None:
    if real_times is None or synthetic_times is None:
        return
    real_step, model_step = (get_median_step(times) for times in (real_times, synthetic_times))
    if not 0.8 < real_step / model_step < 1.25:  # months differ in length
        raise InputError(
            f"the table's step is {real_step}, and the model's is {model_step}; resample with ", Option("freq")
        )


def _generate_from_descriptions(generator: BaseGenerator, real: WindowSet, seed: int, progress: bool) -> WindowSet:
    count, length, column_count = real.values.shape
    captions = describe_batch(list(real.values.transpose(0, 2, 1).reshape(-1, length)))
    series = np.asarray(generator.generate(captions, length, seed=seed, progress=progress))
    return real.replace_values(series.reshape(count, column_count, length).transpose(0, 2, 1), real.times)
