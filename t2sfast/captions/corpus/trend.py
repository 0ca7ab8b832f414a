"""The piecewise trend of a synthetic series."""

from itertools import pairwise
from random import Random

import numpy as np

from t2sfast.captions.corpus.synthetic_spec import InfeasibleSpecError, SegmentSpec
from t2sfast.models.t2s.constants import EVENT_REGIONS

DURATION_RANGES = {None: (0.7, 1.3), "fast": (0.13, 0.3), "slow": (1.3, 2.2), "step": (0.0, 0.0)}
MAGNITUDE_RANGES = {None: (0.65, 1.1), "big": (1.2, 1.7), "small": (0.36, 0.5)}
RETRACEMENT_RANGES = {"back": (0.85, 1.05), "part": (0.42, 0.65), "past": (1.3, 1.8)}  # of the last opposite change


def _draw_easing_curve(segment: SegmentSpec, u: np.ndarray, random: Random) -> np.ndarray:
    """Evaluate a random curve from (0, 0) to (1, 1) at `u`."""
    if segment.curve in ("accel", "decel"):
        v = u if segment.curve == "accel" else 1 - u
        rate = random.uniform(2.8, 6)
        y = np.expm1(rate * v) / np.expm1(rate) if random.random() < 0.75 else v ** random.uniform(2, 3.2)
        return y if segment.curve == "accel" else 1 - y
    if segment.curve == "s":
        y = np.tanh(random.uniform(5, 9) * (u - random.uniform(0.44, 0.56)))
        return (y - y[0]) / (y[-1] - y[0])
    if segment.curve == "line":
        return u
    easing, curvature = random.uniform(0, 0.9) * (random.random() < 0.6), random.uniform(-0.4, 0.4)
    return u - easing * np.sin(2 * np.pi * u) / (2 * np.pi) + curvature * (1 - easing) * u * (1 - u)


def _draw_breakpoints(segments: list[SegmentSpec], length: int, states_positions: bool, random: Random) -> list[int]:
    """A segment with an `end_region` ends there; the others divide the remaining time according to `speed`."""
    durations = np.array([random.uniform(*DURATION_RANGES[segment.speed]) + 1e-6 for segment in segments])
    if states_positions:
        durations *= [random.uniform(0.2, 1.8) for _ in segments]
    end_times = durations.cumsum()
    knots = [
        (0.0, 0.0),
        *(
            (end_times[i], random.uniform(*EVENT_REGIONS[segment.end_region]))
            for i, segment in enumerate(segments[:-1])
            if segment.end_region
        ),
        (end_times[-1], 1.0),
    ]
    if length <= len(segments) or any(right[1] <= left[1] for left, right in pairwise(knots)):
        raise InfeasibleSpecError("the segments outnumber the points, or their end regions are out of order")
    breakpoints = [0, *(round(u * (length - 1)) for u in np.interp(end_times, *np.transpose(knots)))]
    for i in range(1, len(breakpoints) - 1):
        breakpoints[i] = min(max(breakpoints[i], breakpoints[i - 1] + 1), length - len(breakpoints) + i)
    return breakpoints


def draw_trend(segments: list[SegmentSpec], length: int, slots: set[str], random: Random) -> np.ndarray:
    """Return the trend, with a range of 1 unless it is constant. Sets `start` and `end` of each segment."""
    x = np.zeros(length)
    if not segments:
        return x
    padded_segments, first = segments, segments[0]
    if len(segments) == 1 and first.speed == "step":
        padded_segments = [SegmentSpec(0, first.end_region), first, SegmentSpec(0)]
    elif segments[-1].end_region not in (None, "end") and segments[-1].sign:
        padded_segments = [*segments, SegmentSpec(0)]
    elif len(segments) == 1 and first.speed == "fast" and not first.curve and not slots and random.random() < 0.5:
        first.curve = "s"  # a single segment fills the series, so "fast" can only mean a steep center
    states_positions = any(slot[0] in "pq" or slot == "span" for slot in slots - {"period", "peak", "percent"})
    states_values = len({slot for slot in slots if slot[0] in "uv" or slot in ("start", "end", "max", "min")}) > 1
    breakpoints = _draw_breakpoints(padded_segments, length, states_positions, random)

    locates_extremes = len(segments) == 3 and (
        slots >= {"pmax", "pmin"} or (first.end_region and segments[1].end_region)
    )
    if (
        locates_extremes
        and first.sign == -segments[1].sign == segments[2].sign
        and not any(segment.magnitude for segment in segments)
    ):
        first.magnitude = segments[2].magnitude = "small"  # makes the two turning points the global extremes

    run_magnitudes = {1: 0.0, -1: 0.0}  # total change in each direction since the last reversal
    for segment, (start, end) in zip(padded_segments, pairwise(breakpoints), strict=True):
        segment.start, segment.end = start, end
        if segment.magnitude in RETRACEMENT_RANGES and run_magnitudes.get(-segment.sign):
            magnitude = run_magnitudes[-segment.sign] * random.uniform(*RETRACEMENT_RANGES[segment.magnitude])
        else:
            magnitude = random.uniform(
                *(
                    (0.25, 1.3)
                    if states_values and not segment.magnitude
                    else MAGNITUDE_RANGES.get(segment.magnitude, MAGNITUDE_RANGES[None])
                )
            )
        if segment.sign:
            run_magnitudes = {segment.sign: run_magnitudes[segment.sign] + magnitude, -segment.sign: 0.0}
        u = np.linspace(0, 1, end - start + 1)
        x[start : end + 1] = x[start] + segment.sign * magnitude * (
            u > 0 if segment.speed == "step" else _draw_easing_curve(segment, u, random)
        )
    if (
        len(padded_segments) > 1
        and length > 40
        and all(segment.speed != "step" and segment.curve != "line" for segment in segments)
    ):
        # A moving average smooths the breakpoints.
        radius = int(min(np.diff(breakpoints)) * random.uniform(0, 0.12 if states_positions else 0.3))
        prefix_sums = np.concatenate([[0], np.pad(x, radius, "reflect", reflect_type="odd").cumsum()])
        x = (prefix_sums[2 * radius + 1 :] - prefix_sums[: -2 * radius - 1]) / (2 * radius + 1)
    return x / (np.ptp(x) or 1)
