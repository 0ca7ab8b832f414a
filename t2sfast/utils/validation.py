"""Validation of public arguments. Errors name the argument and the zero-based row."""

import math
import os
import secrets
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from typing import Any

import numpy as np

MIN_LENGTH = 2
MAX_CAPTION_CHARACTERS = 20_000  # well above the token limit, so that oversized captions fail before tokenization
MAX_KNOWN_MAGNITUDE = 1e300  # sums over a series, and values generated from it, are still finite in float64


class RowError(ValueError):
    """An error in one row of a batch. A caller that read the batch from a file maps `row` to a line number."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(row, message)
        self.row, self.message = row, message

    def __str__(self) -> str:
        return f"row {self.row}: {self.message}"


class RowWarning(UserWarning):
    """A warning about one row of a batch of `row_count` rows, with the fields of `RowError`."""

    def __init__(self, row: int, message: str, row_count: int) -> None:
        super().__init__(row, message, row_count)
        self.row, self.message, self.row_count = row, message, row_count

    def __str__(self) -> str:
        return f"row {self.row}: {self.message}" if self.row_count > 1 else self.message


def is_iterable_argument(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def to_list(value: Any, name: str) -> list[Any]:
    if isinstance(value, Mapping | Set) or getattr(value, "ndim", 1) > 1:
        raise TypeError(f"{name} must be one value, a list or one column, not a {type(value).__name__}")
    return value.tolist() if hasattr(value, "tolist") else list(value)


def validate_prompt(prompt: Any, row: int) -> Any:
    """Return a valid caption, or a `SeriesSpec`, which is validated when it is placed."""
    return prompt if hasattr(prompt, "components") else validate_caption(prompt, row)


def validate_caption(caption: object, row: int) -> str:
    if not isinstance(caption, str):
        raise TypeError(f"row {row}: the caption must be text, got {caption!r:.40} ({type(caption).__name__})")
    if not caption.strip():
        raise RowError(row, "the caption is empty")
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise RowError(row, f"the caption has {len(caption):,} characters; the limit is 512 tokens")
    return caption


def _is_real(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def validate_integer(value: Any, name: str, minimum: int, maximum: float = math.inf) -> int:
    """Return `value` as an int. Integral floats are accepted, since pandas columns often store them."""
    if not _is_real(value):
        raise TypeError(f"{name} must be an integer, got {value!r:.40} ({type(value).__name__})")
    if not (isinstance(value, Integral) or float(value).is_integer()) or not minimum <= int(value) <= maximum:
        bounds = f"from {minimum} to {maximum:,}" if maximum < math.inf else f"of at least {minimum}"
        raise ValueError(f"{name} must be an integer {bounds}, got {value}")
    return int(value)


def validate_float(value: Any, name: str, minimum: float, maximum: float) -> float:
    if not _is_real(value):
        raise TypeError(f"{name} must be a number, got {value!r:.40} ({type(value).__name__})")
    if not minimum <= float(value) <= maximum:
        raise ValueError(f"{name} must be from {minimum:g} to {maximum:g}, got {value}")
    return float(value)


def validate_length(length: Any, row: int, max_length: float) -> int:
    if type(length) is int and MIN_LENGTH <= length <= max_length:
        return length
    try:
        return validate_integer(length, "the length", MIN_LENGTH, max_length)
    except TypeError as error:
        raise TypeError(f"row {row}: {error}") from None
    except ValueError as error:
        raise RowError(row, str(error)) from None


def broadcast_arguments(captions: Any, lengths: Any) -> tuple[list[Any], list[Any]]:
    """Return `captions` and `lengths` as lists of equal size, repeating a scalar argument."""
    if not is_iterable_argument(captions):
        lengths = to_list(lengths, "lengths") if is_iterable_argument(lengths) else [lengths]
        return [captions.item() if isinstance(captions, np.ndarray) else captions] * len(lengths), lengths
    captions = to_list(captions, "captions")
    return captions, broadcast_lengths(lengths, len(captions), "captions")


def broadcast_lengths(lengths: Any, row_count: int, item_name: str) -> list[Any]:
    lengths = to_list(lengths, "lengths") if is_iterable_argument(lengths) else [lengths] * row_count
    if len(lengths) != row_count:
        raise ValueError(
            f"got {row_count} {item_name} but {len(lengths)} lengths; give one length each, or one for all"
        )
    return lengths


def resolve_seed(seed: object) -> int:
    return secrets.randbits(64) if seed is None else validate_integer(seed, "seed", 0, 2**64 - 1)


def _get_available_memory() -> float:
    try:
        import psutil
    except ImportError:  # psutil is optional in an ONNX deployment, which uses total physical memory instead
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else math.inf
    return psutil.virtual_memory().available


def check_memory(point_count: int) -> None:
    required_bytes = 8 * point_count  # the float32 result plus one working copy
    if required_bytes > 2**26 and required_bytes > (available_bytes := _get_available_memory()):
        raise ValueError(
            f"the request is too large for memory: {point_count:,} points need {required_bytes / 1e9:,.1f} GB and "
            f"{available_bytes / 1e9:,.1f} GB is free; reduce the row count or samples per call"
        )


def validate_fragments(fragments: Any, max_length: int) -> tuple[list[Any], list[int]]:
    if not is_iterable_argument(fragments) or isinstance(fragments, Mapping | Set):
        raise TypeError(f"fragments must be a list of (caption, length) pairs, not a {type(fragments).__name__}")
    pairs = list(fragments.itertuples(index=False) if hasattr(fragments, "itertuples") else fragments)
    if not pairs:
        raise ValueError("there are no fragments")
    for row, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise TypeError(f"row {row}: a fragment must be a (caption, length) pair, got {pair!r:.40}")
    lengths = [validate_length(length, row, max_length) for row, (_, length) in enumerate(pairs)]
    check_memory(2 * sum(lengths))
    return [caption for caption, _ in pairs], lengths


def to_series(series: Any, name: str) -> np.ndarray:
    """Return a 1-D copy with NaN for missing values: float32 for float32 input, otherwise float64."""
    if np.ma.isMaskedArray(series):
        series = np.ma.filled(series.astype(np.result_type(series, np.float32)), np.nan)
    try:
        values = np.asarray(series.detach().cpu() if hasattr(series, "detach") else series)
    except ValueError:
        raise ValueError(f"{name} must be one-dimensional, but its items differ in length") from None
    if values.ndim == 0:
        raise TypeError(f"{name} must be a list, an array or a column of numbers, not {type(series).__name__}")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {values.shape}; give one column at a time")
    if values.dtype == object and not any(isinstance(item, str | bytes) for item in values):
        try:
            values = np.array([np.nan if item is None or str(item) == "<NA>" else float(item) for item in values])
        except TypeError:
            raise TypeError(f"{name} must hold real numbers, and holds other objects") from None
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {'text' if values.dtype.kind in 'OSU' else values.dtype}")
    if (is_infinite := np.isinf(values)).any():
        raise ValueError(
            f"{name} holds an infinite value at index {is_infinite.argmax()}; mark a missing point with NaN"
        )
    return values.astype(np.float32 if values.dtype == np.float32 else np.float64)


def check_magnitude(series: np.ndarray, name: str) -> None:
    if (is_too_large := np.abs(series, dtype=np.float64) > MAX_KNOWN_MAGNITUDE).any():
        index = is_too_large.argmax()
        raise ValueError(f"{name} has {series[index]:g} at index {index}; the limit is ±{MAX_KNOWN_MAGNITUDE:g}")


def to_finite_array(values: Any, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """Return `values` as a finite float32 array of `shape`, where None matches any size."""
    array = np.array(np.asarray(values.detach().cpu() if hasattr(values, "detach") else values), np.float32)
    if array.ndim != len(shape) or any(
        size not in (None, actual) for size, actual in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{name} must have shape {str(shape).replace('None', 'n')}, got {array.shape}")
    if not (is_finite := np.isfinite(array).all(tuple(range(1, array.ndim)))).all():
        raise RowError(int(is_finite.argmin()), f"{name} must be finite")
    return array


def validate_span(span: Any, series: np.ndarray, max_length: int) -> tuple[int, int]:
    if (is_missing := np.isnan(series)).any():
        raise ValueError(
            f"series is missing a value at index {is_missing.argmax()}; fill gaps first, as with generate(known=...)"
        )
    if span is not None and (not is_iterable_argument(span) or len(span) != 2):
        raise TypeError(f"span must be a (start, stop) pair, got {span!r:.40}")
    start, stop = (
        (0, len(series))
        if span is None
        else (validate_integer(end, "each end of span", 0, len(series)) for end in span)
    )
    if not MIN_LENGTH <= stop - start <= max_length:
        raise ValueError(f"the span to edit must have {MIN_LENGTH} to {max_length:,} points, got {stop - start:,}")
    return start, stop
