"""Parse the `known` argument, in which NaN marks the points to generate, and blend generated points into it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from t2sfast.captions.analysis.phase import NO_PERIODICITY, estimate_history_periodicities
from t2sfast.generation.float_range import compute_unit, promote_on_overflow, restore_unit
from t2sfast.models.t2s.known_context import compute_context_range, get_context_limit
from t2sfast.utils.validation import RowError, check_magnitude, is_iterable_argument, to_series


@dataclass
class InpaintingContext:
    """One row's known values, cropped to the window that conditions the denoiser."""

    series: np.ndarray  # the caller's values, uncropped
    window: slice
    span: tuple[int, int]  # the start index in the window and the length of the range from the first NaN to the last
    unit: float  # a power of two, which is 1 unless `series[window]` is outside the range of float32
    known: np.ndarray  # `series[window] / unit` as float64
    context_range: tuple[float, float]
    periodicity: tuple[float, float, float] = NO_PERIODICITY

    @classmethod
    def from_series(cls, series: np.ndarray, max_length: int) -> "InpaintingContext":
        check_magnitude(series, "known")
        gap_indices = np.flatnonzero(np.isnan(series))
        if not len(gap_indices):
            raise ValueError("known has no NaN, so there is nothing to generate")
        start, stop = int(gap_indices[0]), int(gap_indices[-1]) + 1
        context_length = get_context_limit(stop - start)
        if len(series) > max_length:
            if stop - start > (max_span := max_length - 2 * get_context_limit(0)):
                raise ValueError(
                    f"the NaN values of known span {stop - start:,} points; "
                    f"in a series longer than {max_length:,} the limit is {max_span:,}"
                )
            context_length = min(context_length, (max_length - stop + start) // 2)
        window = slice(max(0, start - context_length), stop + context_length)
        known = series[window].astype(np.float64)
        known /= (unit := compute_unit(known))
        return cls(series, window, (start - window.start, stop - start), unit, known, compute_context_range(known))

    def fill_gaps(self, generated: np.ndarray, allow_jumps: bool) -> np.ndarray:
        """Return `series` with its NaN values taken from `generated`, which is (samples, window length).

        The boundaries of each gap are made continuous, except for a large generated step if `allow_jumps` is set.
        """
        known, generated = self.series[self.window], restore_unit(generated, self.unit)
        is_missing = np.isnan(known)
        known_indices, gap_indices = np.flatnonzero(~is_missing), np.flatnonzero(is_missing)
        gap_values = generated[:, gap_indices]
        if known_count := len(known_indices):
            max_step = 1.5 * np.abs(np.diff(generated)).mean(1, keepdims=True)
            min_jump = 0.2 * np.ptp(generated, axis=1, keepdims=True) if allow_jumps else np.inf
            right = known_indices.searchsorted(gap_indices)
            boundaries = known_indices[(right - 1).clip(0)], known_indices[right.clip(max=known_count - 1)]
            distances = np.where([right > 0, right < known_count], np.abs(gap_indices - boundaries) - 1 + 1e-9, np.inf)
            weights = (1 / distances) / (1 / distances).sum(0)
            # Correct the error at each boundary point, and any step from it above `max_step`, with exponential decay.
            for boundary, distance, weight in zip(boundaries, distances, weights, strict=True):
                neighbors = boundary + np.sign(gap_indices - boundary)
                step = generated[:, neighbors] - generated[:, boundary]
                excess = (step - step.clip(-max_step, max_step)) * (np.abs(step) < min_jump)
                decay = np.exp(-distance / max(3, self.span[1] / 12))
                gap_values += weight * decay * (known[boundary] - generated[:, boundary] - excess)
        out = np.tile(promote_on_overflow(self.series, gap_values), (len(generated), 1))
        out[:, self.window.start + gap_indices] = gap_values
        return out


def parse_known(known: Any, lengths: list[int], max_length: int) -> list[InpaintingContext]:
    """`known` is one series for all rows, or a series per row, where None means that no value is known."""
    if hasattr(known, "ndim"):
        rows = list(np.asarray(known)) if known.ndim == 2 and len(known) == len(lengths) else [known] * len(lengths)
    else:
        known = list(known) if is_iterable_argument(known) else [known]
        rows = known if any(map(is_iterable_argument, known)) else [known] * len(lengths)
    if len(rows) != len(lengths):
        raise ValueError(f"got {len(lengths)} captions but {len(rows)} known series; pass one per row, or one for all")
    contexts: list[InpaintingContext] = []
    for row, (values, length) in enumerate(zip(rows, lengths, strict=True)):
        if row and values is rows[row - 1] and length == lengths[row - 1]:  # a shared series is parsed once
            contexts.append(contexts[-1])
            continue
        try:
            series = np.full(length, np.nan) if values is None else to_series(values, "known")
            if len(series) != length:
                raise ValueError(
                    f"known has {len(series)} points but the length is {length}; put NaN at the points to generate"
                )
            contexts.append(InpaintingContext.from_series(series, max_length))
        except ValueError as error:
            raise RowError(row, str(error)) from None
        except TypeError as error:
            raise TypeError(f"row {row}: {error}") from None
    unique_contexts = {id(context): context for context in contexts}.values()
    histories = [context.series[: context.window.start + context.span[0]] for context in unique_contexts]
    for context, periodicity in zip(unique_contexts, estimate_history_periodicities(histories), strict=True):
        context.periodicity = periodicity
    return contexts
