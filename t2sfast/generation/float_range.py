"""Keep values of extreme magnitude within the range of float32, in which the pipelines return series."""

import math

import numpy as np

FLOAT32_MIN, FLOAT32_MAX = float(np.finfo(np.float32).smallest_normal), float(np.finfo(np.float32).max)
# The binary exponents to which extreme values are scaled. They leave room for generated values, and are far enough
# from 1 that a caption's numbers, which are not scaled, stay negligible beside large values and dominate small ones.
MIN_EXPONENT, MAX_EXPONENT = -115, 120
MAX_UPSCALED_OUTPUT = 2.0**-100


def compute_unit(known: np.ndarray) -> float:
    """Return the power of two by which to divide `known`, which may contain NaN. It is 1 for ordinary values."""
    magnitude = np.fmax.reduce(np.abs(known), initial=0)
    exponent = math.frexp(magnitude)[1]
    return 2.0 ** (exponent - MIN_EXPONENT if 0 < magnitude < FLOAT32_MIN else max(0, exponent - MAX_EXPONENT))


def restore_unit(generated: np.ndarray, unit: float) -> np.ndarray:
    """Return `generated` in float64, multiplied by `unit` unless its scale came from the caption's numbers."""
    is_in_caption_units = unit < 1 and np.abs(generated).max() > MAX_UPSCALED_OUTPUT
    return generated.astype(np.float64) * (1 if is_in_caption_units else unit)


def promote_on_overflow(array: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `array`, converted to float64 if `values` would overflow float32."""
    return array.astype(np.float64, copy=False) if np.abs(values).max() > FLOAT32_MAX else array
