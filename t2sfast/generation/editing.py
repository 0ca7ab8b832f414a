"""Blend a series toward one that was generated from a caption.

A generated series lacks every feature that its caption omits, so noising a series and denoising it with the caption
"a spike" would flatten it. Instead, the edit changes the projection of the original onto the generated shape, and
attenuates the residual only as `strength` approaches 1.
"""

import numpy as np

from t2sfast.generation.float_range import promote_on_overflow
from t2sfast.models.t2s.known_context import compute_context_range, get_context_limit

CANDIDATE_COUNT = 8  # generated shapes per edit; the one most correlated with the original needs the smallest change


def apply_edit(
    original: np.ndarray, start: int, stop: int, candidates: np.ndarray, has_explicit_scale: bool, strength: float
) -> np.ndarray:
    """`candidates` is (samples, stop - start): in the caption's units if `has_explicit_scale`, else from 0 to 1."""
    x = original[start:stop].astype(np.float64)
    shapes = candidates - candidates.mean(1, dtype=np.float64, keepdims=True)
    best_index = (shapes @ (x - x.mean()) / np.linalg.norm(shapes, axis=1).clip(1e-12)).argmax()
    if has_explicit_scale:
        delta = strength * (candidates[best_index] - x)
    else:
        context_length = get_context_limit(len(x))
        low, high = compute_context_range(
            original[max(0, start - context_length) : stop + context_length].astype(np.float64)
        )
        delta = _blend_shape(x, shapes[best_index], high - low or abs(low) / 2 or 1, strength) - x
        if start or stop < len(original):  # the caption sets no level, so match the adjacent unedited point
            delta -= delta[0 if start else -1]

    # Taper `delta` to zero at each end of the span that borders unedited points, to avoid a discontinuity.
    taper = np.exp(-np.arange(len(x)) / max(1, len(x) / 16))
    taper = (taper - taper[-1]) / (1 - taper[-1])
    delta -= (start > 0) * delta[0] * taper + (stop < len(original)) * delta[-1] * taper[::-1]
    edited = promote_on_overflow(original, x + delta).copy()
    edited[start:stop] = x + delta
    return edited


def _blend_shape(x: np.ndarray, shape: np.ndarray, amplitude: float, strength: float) -> np.ndarray:
    """`shape` has zero mean and is on the unit scale. `amplitude` is its target range in the units of `x`."""
    centered = x - x.mean()
    coefficient = centered @ shape / max(shape @ shape, 1e-12)
    target = amplitude + min(max(coefficient - amplitude / 2, 0), amplitude)  # amplifies a shape that `x` already has
    residual = centered - coefficient * shape
    return x + strength * (target - coefficient) * shape - strength**4 * residual
