"""Changes over time of an amplitude, a frequency or a standard deviation."""

import numpy as np

from t2sfast.specification.labels import is_routine, mark_event
from t2sfast.specification.moments import Duration
from t2sfast.specification.series_spec import Component
from t2sfast.specification.state import RenderState

DEFAULT_BURST = Duration(0.15, "length")


def _draw_spans(change: Component, state: RenderState) -> list[slice]:
    """Return when a change without a stated time applies: throughout, from about the middle, or in bursts."""
    length = state.length
    is_immediate = state.plan.history and change.has("times", "to") and not change.has("then", "for")
    start = 0 if "slow" in change.flags or is_immediate else round(length * state.draw_uniform(0.4, 0.6))
    if not change.has("for") and (change.kind != "volatility" or change.has("slow", "then", "to", "times")):
        return [slice(start, length)]
    count = max(1, min(length, round(change.get("count", default=3 if change.has("few", "many", "repeat") else 1))))
    width = state.timeline.to_steps(change.get("for", default=DEFAULT_BURST)) * (
        1 if change.has("for") else min(1, 2 / count)
    )
    starts = [start] if count == 1 else [int(length * (i + state.draw_uniform(0.2, 0.5)) / count) for i in range(count)]
    return [slice(x, min(length, x + max(2, round(width)))) for x in starts]


def _find_spans(change: Component, state: RenderState) -> list[slice]:
    spans = []
    for occurrence in (x for x in state.plan.get_occurrences(change) if x.start < state.length):
        indices = occurrence.to_slice(state.length)
        is_lasting = occurrence.extent == "instant" or (occurrence.extent == "region" and "slow" in change.flags)
        spans.append(slice(indices.start, state.length) if is_lasting else indices)
    return spans if state.plan.get_occurrences(change) else _draw_spans(change, state)


def _compute_target(change: Component, current: float, original: float, default_factor: float) -> float:
    if change.has("zero", "back"):
        return original if "back" in change.flags else 0.0
    if change.has("by"):
        return max(0.0, float(current + change.get("by") * (change.sign or 1)))
    factor = change.get("times", default=default_factor)
    return float(current / factor if change.sign < 0 and factor > 1 else current * factor)


def apply_changes(values: np.ndarray, changes: list[Component], default_factor: float, state: RenderState) -> None:
    """Apply `changes` to the per-point `values`, in place. A change without a size multiplies by `default_factor`."""
    for change in changes:
        initial, stated_target = change.get("initial"), change.get("to")
        if change.kind == "frequency":
            initial, stated_target = (x and 1 / state.timeline.to_steps(x) for x in (initial, stated_target))
        is_labelled = not is_routine(change, state)
        for index, indices in enumerate(_find_spans(change, state)):
            if initial is not None and not index:
                values[:] = initial
            current = float(values[min(indices.start, state.length - 1)])
            target = (
                _compute_target(change, current, values[0], default_factor) if stated_target is None else stated_target
            )
            if "slow" in change.flags:
                values[indices] = np.linspace(current, target, len(values[indices]))
                values[indices.stop :] = target
            else:
                values[indices] = target
                if is_labelled:  # a lasting change has a label at its first point
                    is_lasting = indices.stop >= state.length and not change.has("for", "until", "last")
                    mark_event(change.kind, slice(indices.start, indices.start + 1) if is_lasting else indices, state)
