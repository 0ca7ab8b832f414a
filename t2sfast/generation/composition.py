"""Join generated fragments into one series."""

from collections.abc import Callable

import numpy as np

from t2sfast.generation.float_range import promote_on_overflow
from t2sfast.generation.request import GenerationResult
from t2sfast.models.t2s.known_context import get_context_limit


def join_fragments(
    result: GenerationResult,
    generate_continuation: Callable[[int, np.ndarray], np.ndarray],
    bounds: tuple[float, float] | None,
) -> np.ndarray:
    """Concatenate the independently generated fragments in `result`.

    A fragment without an explicit scale is shifted to meet its neighbour, and inherits the last explicit scale. A
    fragment with one must keep its values, so `generate_continuation(row, history)` regenerates it from the preceding
    points. If no fragment has one, the series is mapped into `bounds`, the range of a fine-tuned model's data.
    """
    fragments, has_explicit_scale = [series[0] for series in result.series], result.has_explicit_scale
    stops = np.cumsum([len(fragment) for fragment in fragments])
    out = np.empty(stops[-1], np.result_type(*{fragment.dtype for fragment in fragments}))
    reference_row = int(has_explicit_scale.argmax())  # the fragment that is neither shifted nor scaled
    amplitude, level = (2 * result.scales[reference_row] if has_explicit_scale[reference_row] else 1.0), 0.0
    for row, (fragment, stop) in enumerate(zip(fragments, stops, strict=True)):
        start = stop - len(fragment)
        if row == reference_row:
            out[:start] += fragment[0] - level
            values = fragment
        elif has_explicit_scale[row]:
            history = out[max(0, start - get_context_limit(0)) : start]
            values, amplitude = generate_continuation(row, history), 2 * result.scales[row]
        else:
            values = level + amplitude * (fragment.astype(np.float64) - fragment[0])
        out = promote_on_overflow(out, values)
        out[start:stop], level = values, float(values[-1])
    if bounds and not has_explicit_scale.any():
        low, high = min(0, out.min()), max(1, out.max())
        return bounds[0] + (bounds[1] - bounds[0]) * (out.astype(np.float64) - low) / (high - low)
    return out
