"""Score multi-column scenarios (model-written data).

python -m bench.quality.columns bench/quality/scenarios/columns-test.jsonl

Each expression is evaluated on one sample. It may use `np`, the functions in `FUNCTIONS`,
NAME (float array), NAME_event (boolean array) and NAME_means (the mean of every sample).
Steps are 1-based and spans are inclusive.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import t2sfast

type Values = NDArray[np.float64]
type Mask = NDArray[np.bool_]

SAMPLE_COUNT = 16


def shift_values(values: Values, lag: int) -> Values:
    """Delay `values` by `lag` steps; undefined points are NaN."""
    index = np.arange(len(values)) - lag
    return np.where((index >= 0) & (index < len(values)), np.roll(values, lag), np.nan)


def build_mask(length: int, first: int, last: int) -> Mask:
    return (np.arange(1, length + 1) >= first) & (np.arange(1, length + 1) <= last)


def dilate_mask(mask: Mask, radius: int = 1) -> Mask:
    return np.convolve(mask, np.ones(2 * radius + 1), "same") > 0


def exclude_points(values: Values, mask: Mask) -> Values:
    return np.where(dilate_mask(mask), np.nan, values)


def compute_correlation(left: Values, right: Values) -> float:
    valid = np.isfinite(left + right)
    return float(np.corrcoef(left[valid], right[valid])[0, 1])


def has_correlation(left: Values, right: Values, expected: float) -> bool:
    """Either the levels or the first differences correlate within 0.15 of `expected`."""
    pairs = (left, right), (np.diff(left), np.diff(right))
    return any(abs(compute_correlation(*pair) - expected) <= 0.15 for pair in pairs)


def has_lag(values: Values, source: Values, lag: int, minimum: float) -> bool:
    """The cross-correlation reaches `minimum` and peaks at `lag` (within 1 step from lag 4)."""
    radius = min(max(lag, 3), 10)
    candidates = range(lag - radius, lag + radius + 1)
    scores = [compute_correlation(values, shift_values(source, candidate)) for candidate in candidates]
    return scores[radius] >= minimum and abs(int(np.argmax(scores)) - radius) <= int(lag >= 4)


def is_close(values: Values, expected: Values, noise: float = 0.0) -> bool:
    """The RMS error is at most 1.5 * `noise` plus 15% of the standard deviation of `expected`."""
    return bool(np.sqrt(np.nanmean((values - expected) ** 2)) <= 1.5 * noise + 0.15 * np.nanstd(expected))


def is_within(values: Values, low: float, high: float) -> bool:
    tolerance = 0.005 * (high - low)
    return bool(low - tolerance <= np.min(values) and np.max(values) <= high + tolerance)


def has_excursion(values: Values, mask: Mask, sign: int) -> bool:
    """The median inside `mask` is over one standard deviation from the median outside it."""
    return bool(sign * (np.median(values[mask]) - np.median(values[~mask])) > values[~mask].std())


def match_masks(labels: Mask, expected: Mask, skip: int = 0) -> bool:
    """`labels` equals `expected` to one point, ignoring `skip` points at each end."""
    errors = (labels & ~dilate_mask(expected)) | (expected & ~dilate_mask(labels))
    return not errors[skip : len(errors) - skip].any()


def find_spans(mask: Mask) -> NDArray[np.intp]:
    """Return 0-based (start, stop) pairs, with `stop` exclusive."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def compute_residual(values: Values) -> Values:
    return values - np.median(sliding_window_view(np.pad(values, 15, mode="reflect"), 31), axis=1)


def match_spikes(values: Values, labels: Mask, sign: int, count: int) -> bool:
    """There are `count` labelled spans, each on a visible spike, and no unlabelled spike."""
    residual, spans = sign * compute_residual(values), find_spans(labels)
    if len(spans) != count:
        return False
    peak = min(residual[start:stop].max() for start, stop in spans)
    deviation = residual[~labels].std()
    unlabelled = (residual > max(0.6 * peak, 5 * deviation)) & ~dilate_mask(labels)
    # Radius 2 allows one point of error plus a tail below the noise floor.
    invisible = labels & ~dilate_mask(residual > 0.05 * peak, 2)
    return bool(peak > 3 * deviation and not unlabelled.any() and not invisible.any())


def match_zeros(values: Values, labels: Mask, count: int) -> bool:
    """There are `count` labelled spans, and they coincide with the near-zero values."""
    return len(find_spans(labels)) == count and match_masks(labels, np.abs(values) < 0.1 * np.median(values))


FUNCTIONS = (
    shift_values, build_mask, exclude_points, compute_correlation, has_correlation, has_lag, is_close,
    is_within, has_excursion, match_masks, compute_residual, match_spikes, match_zeros,
)  # fmt: skip


def evaluate_check(expression: str, sample: dict[str, Any]) -> bool:
    namespace = {"np": np} | {function.__name__: function for function in FUNCTIONS} | sample
    try:
        with np.errstate(all="ignore"):
            return bool(eval(expression, namespace))
    except (ValueError, IndexError):
        return False


def generate_samples(scenario: dict[str, Any]) -> list[dict[str, Any]]:
    options = {key: scenario[key] for key in ("length", "start", "freq") if key in scenario}
    frame = t2sfast.generate_df(scenario["columns"], samples=SAMPLE_COUNT, seed=0, labels=True, **options)
    groups = [group for _, group in frame.groupby("unique_id", sort=False, observed=True)]
    if [len(group) for group in groups] != [scenario["length"]] * SAMPLE_COUNT:
        raise ValueError(f"expected {SAMPLE_COUNT} samples of length {scenario['length']}")
    samples: list[dict[str, Any]] = [{} for _ in groups]
    for name in scenario["columns"]:
        values = np.array([group[name].to_numpy(dtype=float) for group in groups])
        if not np.isfinite(values).all():
            raise ValueError(f"column {name!r} has non-finite values")
        for sample, group, row in zip(samples, groups, values, strict=True):
            events = group[f"{name}_event"].astype("string").fillna("")
            sample[name], sample[f"{name}_means"] = row, values.mean(axis=1)
            sample[f"{name}_event"] = (events != "").to_numpy(dtype=bool)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    scenarios = [json.loads(line) for line in parser.parse_args().file.read_text().splitlines()]
    rates = np.zeros((len(scenarios), 2))
    for index, scenario in enumerate(scenarios):
        failures: Counter[str] = Counter()
        try:
            samples = generate_samples(scenario)
        except Exception as error:
            samples = []
            failures[f"{type(error).__name__}: {error}"] = SAMPLE_COUNT
        for sample in samples:
            for key_index, key in enumerate(("checks", "label_checks")):
                failed = [check for check in scenario[key] if not evaluate_check(check, sample)]
                failures.update(failed)
                rates[index, key_index] += (not failed) / SAMPLE_COUNT
        if failures:
            print(f"line {index + 1}: {json.dumps(scenario['columns'])}")
            for check, count in failures.items():
                print(f"    {count}/{SAMPLE_COUNT} failed: {check}")
    has_events = [any("match_" in check for check in scenario["label_checks"]) for scenario in scenarios]
    print(f"relations hold: {rates[:, 0].mean():.1%}")
    print(f"labels match: {rates[:, 1].mean():.1%}")
    if any(has_events):
        print(f"labels match in the {sum(has_events)} scenarios with events: {rates[has_events, 1].mean():.1%}")


if __name__ == "__main__":
    main()
