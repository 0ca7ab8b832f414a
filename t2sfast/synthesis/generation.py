"""`generate_df` for a generator that was fitted to a table. This module must not import PyTorch."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from t2sfast.data.long_table import ID_COLUMN, STEP_COLUMN, TIME_COLUMN, build_long_table, build_time_index
from t2sfast.data.messages import format_names
from t2sfast.synthesis.calendar import to_days
from t2sfast.synthesis.marginals import Marginal
from t2sfast.synthesis.sampler import TableModel, TableSampler
from t2sfast.utils.philox import sample_uniform
from t2sfast.utils.progress import create_progress_bar
from t2sfast.utils.validation import check_magnitude, check_memory, to_series, validate_integer

# From (captions, length, start, freq) to their long table, and whether each caption states its own scale.
type DrawCaptions = Callable[[dict[str, Any], int, str | None, str | None], tuple[pd.DataFrame, Iterable[bool]]]

WORKING_COPIES = 4  # of the result, in float64
MAX_WHOLE_NUMBER = 2**53


def generate_fitted_table(
    model: TableModel,
    captions: Any,
    known: Any,
    length: int | None,
    sample_count: int,
    seed: int,
    start: str | None,
    freq: str | None,
    draw_captions: DrawCaptions,
    progress: bool,
) -> pd.DataFrame:
    """Return the long table of `generate_df`, whose docstring gives the arguments."""
    statistics, window_length = model.statistics, model.statistics.config.window_length
    marginals, calendar = statistics.marginals, statistics.calendar
    captions, known = _to_column_mapping(captions, "captions", marginals), _parse_known(known, marginals, sample_count)
    if overlap := captions.keys() & known.keys():
        raise ValueError(f"column {min(overlap)!r} has both a caption and known values; give one of them")
    known_length = max((values.shape[1] for values in known.values()), default=0)
    length = validate_integer(known_length or window_length if length is None else length, "length", 2)
    if known_length > length:
        raise ValueError(f"known has {known_length:,} points, which exceeds length={length}")
    padded_length = max(length, window_length)
    check_memory(WORKING_COPIES * sample_count * padded_length * (len(marginals) + 2))

    sample_ids = np.arange(sample_count)
    if calendar and freq:
        calendar.check_frequency(freq)
    if calendar and not start and not captions:
        times = calendar.draw_times(padded_length, sample_uniform(seed, 0 * sample_ids, sample_ids, 1)[:, 0])
    else:
        if calendar:  # captions need one calendar for all samples
            times = calendar.build_times(padded_length, start, freq)
            start, freq = str(times[0].tz_localize(None)), freq or calendar.infer_frequency()
        else:
            times = build_time_index(padded_length, start, freq)
        times = times.take(np.tile(np.arange(padded_length), sample_count))
    days, sampler = to_days(times).reshape(sample_count, padded_length), TableSampler(model, seed)

    def sample_columns(given: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        latents = np.full((sample_count, padded_length, len(marginals)), np.nan)
        latents_by_name = dict(zip(marginals, latents.transpose(2, 0, 1), strict=True))
        for name, values in given.items():
            latents_by_name[name][:, : values.shape[1]] = marginals[name].encode(values)
        with create_progress_bar(total=days.size, unit=" points", leave=False, disable=not progress) as progress_bar:
            sampler.fill_latents(latents, days, sample_ids, progress_bar.update)
        columns = {name: marginals[name].decode(x[:, :length]) for name, x in latents_by_name.items()}
        for name, values in given.items():
            np.copyto(columns[name][:, : values.shape[1]], values, where=~np.isnan(values))
        return columns

    drawn, labels = {}, dict[str, Any]()
    if captions:
        table, scale_flags = draw_captions(captions, length, start, freq)
        has_scale = dict(zip(captions, scale_flags, strict=True))
        reference = {} if all(has_scale.values()) else sample_columns(known)
        for name in captions:
            values = table[name].to_numpy(float).reshape(sample_count, length)
            values = values if has_scale[name] else _rescale_shapes(values, reference[name], marginals[name])
            drawn[name] = marginals[name].round_values(values)
        labels = {
            str(name): x.array for name, x in table.items() if name not in (ID_COLUMN, TIME_COLUMN, STEP_COLUMN, *drawn)
        }
    columns = sample_columns(known | drawn)
    for name, values in columns.items():
        if marginals[name].decimals == 0 and name not in known and np.abs(values).max() <= MAX_WHOLE_NUMBER:
            columns[name] = values.astype(np.int64)
    times = times[np.arange(len(times)) % padded_length < length]
    table = build_long_table(columns | labels, times[:length])
    return table.assign(**{table.columns[1]: times})


def _to_column_mapping(argument: Any, argument_name: str, marginals: dict[str, Marginal]) -> dict[str, Any]:
    """A model with one column also takes that column's value without its name."""
    if argument is None:
        return {}
    if not isinstance(argument, Mapping | pd.DataFrame):
        if len(marginals) > 1:
            raise TypeError(f"{argument_name} must be a dictionary by column name: {format_names(marginals)}")
        return dict.fromkeys(marginals, argument)
    mapping = {str(name): value for name, value in argument.items()}
    if unknown := [name for name in mapping if name not in marginals]:
        raise ValueError(f"{argument_name} has the column {unknown[0]!r}; the model has {format_names(marginals)}")
    return mapping


def _parse_known(known: Any, marginals: dict[str, Marginal], sample_count: int) -> dict[str, np.ndarray]:
    """Return (1 or sample_count, points) by column name."""
    arrays = {}
    for name, values in _to_column_mapping(known, "known", marginals).items():
        label = f"known[{name!r}]"
        if is_per_sample := isinstance(values, np.ndarray) and values.ndim == 2:
            if len(values) != sample_count:
                raise ValueError(f"{label} has shape {values.shape}; expected (points,) or ({sample_count}, points)")
            values = values.ravel()
        check_magnitude(series := to_series(values, label), label)
        arrays[name] = series.astype(float).reshape(sample_count if is_per_sample else 1, -1)
    return arrays


def _rescale_shapes(shapes: np.ndarray, reference: np.ndarray, marginal: Marginal) -> np.ndarray:
    """Map each row of `shapes` from the unit scale to the range of the same row of `reference`, a free sample."""
    low, high = reference.min(1, keepdims=True), reference.max(1, keepdims=True)
    # A free sample of a sparse column may be constant, which would erase the shape.
    minimum, maximum = marginal.values[[0, -1]]
    span = np.where(high > low, high - low, (maximum - minimum) / 4)
    return marginal.decode(marginal.encode(np.minimum(low, maximum - span) + shapes * span))
