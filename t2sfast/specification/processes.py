"""Random processes that a caption names: walks, intermittent values and switching between states."""

import numpy as np

from t2sfast.specification.envelopes import apply_changes
from t2sfast.specification.moments import Duration
from t2sfast.specification.series_spec import Component
from t2sfast.specification.state import RenderState

MAX_STATES = 1000
DEFAULT_REVERSION = 0.93  # the lag-1 autocorrelation of a mean-reverting walk


def filter_autoregressive(innovations: np.ndarray, coefficient: float) -> np.ndarray:
    """Return x with x[t] = coefficient * x[t - 1] + innovations[t], by doubling the lag at each pass."""
    values, lag = innovations.copy(), 1
    while lag < len(values) and abs(coefficient) > 1e-9:
        values[lag:] += coefficient * values[:-lag]
        lag, coefficient = 2 * lag, coefficient**2
    return values


def standardize_values(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean()) / (values.std() or 1)) if len(values) > 8 else values


def shape_innovations(innovations: np.ndarray, flags: set[str], state: RenderState) -> np.ndarray:
    """Give unit `innovations` the stated distribution, with mean 0 and standard deviation 1."""
    length, rng = len(innovations), state.rng
    if "uniform" in flags:
        innovations = innovations.argsort().argsort() + rng.random(length)
    if "clustered" in flags:
        persistence = 1 - 1 / min(40, max(4, length / 12))
        log_volatility = standardize_values(filter_autoregressive(rng.normal(size=length), persistence))
        innovations = innovations * np.exp(0.75 * log_volatility)
    if "heavy" in flags and flags & {"up", "down"}:  # log-normal
        innovations = np.exp(0.6 * innovations) * (1 if "up" in flags else -1)
    elif "heavy" in flags:  # Student's t with 3 degrees of freedom
        innovations = innovations / np.sqrt(rng.chisquare(3, length) / 3).clip(0.08)
    return standardize_values(innovations)


def _choose_step_deviation(baseline: np.ndarray, is_reverting: bool, state: RenderState) -> float:
    """Return the standard deviation of one step of a walk that does not state it."""
    history, level, root_length = state.plan.history, float(baseline[0]), state.length**0.5
    if history and history.step_noise:
        return history.step_noise
    for bounds in state.spec.select("limit", "level"):
        if bounds.has("low") and bounds.has("high"):
            return float(0.5 * (bounds.get("high") - bounds.get("low")) / root_length)
    deviation = min(0.008 if is_reverting else 0.015, 0.3 / root_length) * abs(level) or 1.0
    return float(min(deviation, 0.08 * np.ptp(baseline) / root_length or deviation))  # it must not hide a stated move


def _get_drift(walk: Component, steps: np.ndarray, unit: float, state: RenderState) -> float:
    """Return the mean of a walk's `steps`, which are in multiples of `unit`."""
    if (slope := walk.get("slope")) is None:
        # Standardizing removed the mean of the steps, which would make every walk end where it starts.
        return float((state.rng.normal() + 4 * walk.sign) * steps.std() / state.length**0.5)
    is_ratio = walk.has("relative", "multiplicative") and abs(slope) < 0.1
    interval = state.timeline.to_steps(walk.get("every", default=Duration(1)))
    return float((walk.sign * abs(slope) or slope) / (1 if is_ratio else unit) / interval)


def build_walk(walk: Component, baseline: np.ndarray, state: RenderState) -> np.ndarray:
    """Return `baseline` plus a walk, which is 0 at the first point and wherever the baseline has a stated value."""
    spec, length, history, level = state.spec, state.length, state.plan.history, float(baseline[0])
    noise = spec.find("noise") or Component("noise")
    coefficient = max(-1, walk.get("coefficient", default=DEFAULT_REVERSION if "reverting" in walk.flags else 1))
    is_relative = "relative" in walk.flags or ("multiplicative" in walk.flags and walk.get("std", default=0) < 0.5)
    stays_positive = not walk.has("std") and (spec.domain == "price" or bool(history and history.is_positive))
    is_geometric = bool(baseline.min() > 0) and (is_relative or stays_positive)
    unit = level if is_geometric else 1.0
    if walk.has("std"):
        deviations = np.full(length, walk.get("std") * unit, float)
    else:
        deviations = np.full(
            length, _choose_step_deviation(baseline, coefficient < 1, state) * state.draw_size_factor(noise)
        )
    apply_changes(deviations, spec.select("volatility"), 4, state)
    steps = shape_innovations(state.textures["walk"], walk.flags - {"up", "down"} | noise.flags, state) * (
        deviations / unit
    )
    steps += _get_drift(walk, steps, unit, state)
    steps[0] *= bool(history)
    path = filter_autoregressive(steps, coefficient) if coefficient < 1 else steps.cumsum()
    if np.ptp(baseline):
        knots = sorted({0, *state.knots, length - 1})
        path -= np.interp(np.arange(length), knots, path[knots])
    if coefficient < 1 and walk.has("value"):
        baseline = baseline + (walk.get("value") - level) * (1 - coefficient ** np.arange(length))
    state.noise_gain *= noise.has("std", "spread", "variance")
    return np.asarray(baseline * np.exp(path) if is_geometric else baseline + path)


def _draw_nonzero_count(component: Component, state: RenderState) -> int:
    is_rare = "few" in component.flags and state.spec.domain != "rain"
    default_chance = 0.08 if is_rare else 0.4 if "many" in component.flags else 0.2
    chance = component.get("chance", default=1 - component.get("share", default=1 - default_chance))
    interval = state.timeline.to_steps(component.get("every", default=Duration(1)))
    if interval > 1 and not component.has("chance", "share"):  # an interval of one step only names the sampling
        chance = component.get("count", default=1) / interval
    elif component.has("count"):
        return int(component.get("count"))
    return round(state.length * min(1.0, float(chance)) * state.draw_uniform(0.95, 1.05))


def _draw_nonzero_values(component: Component, count: int, state: RenderState) -> np.ndarray:
    level, is_rain = state.spec.find("level") or Component("level"), state.spec.domain == "rain"
    low, high, typical = (component.get(role, default=level.get(role)) for role in ("low", "high", "value"))
    is_integer = state.spec.has("integer")
    if low is not None and high is not None:
        is_whole = low % 1 == high % 1 == 0 and (is_integer or not is_rain)
        sizes = low + (high - low + is_whole) * state.rng.random(count)
        return np.floor(sizes) if is_whole else sizes
    if typical == 1 and not high:  # a flag
        return np.ones(count)
    sizes = state.rng.gamma(0.6 if is_rain else 12 if typical else 2, size=count) + 0.02
    sizes *= high / sizes.max() if high else (typical or (6 if is_rain or is_integer else 1)) / sizes.mean()
    sizes = np.maximum(sizes.round(), 1) if is_integer else sizes
    return np.asarray(sizes.clip(low) if low else sizes)


def build_intermittent(component: Component, state: RenderState) -> np.ndarray:
    # The largest values of a score are the nonzero points. Rain comes in spells, so its score is autocorrelated.
    persistence = 0 if state.spec.domain != "rain" else 0.85 if state.timeline.is_intraday else 0.4
    scores = filter_autoregressive(state.textures["noise"], persistence)
    indices = np.argsort(-scores)[: max(1, _draw_nonzero_count(component, state))]
    values = np.zeros(state.length)
    values[indices] = _draw_nonzero_values(component, len(indices), state)
    state.noise_gain *= 0
    return values


def _get_mean_dwell_times(component: Component, levels: list[float], state: RenderState) -> np.ndarray:
    """Return the mean number of steps in each of `levels`."""
    count, high_share = len(levels), component.get("share", "chance", default=0)
    durations = component.arguments.get("for") or component.arguments.get("every", [])
    steps = [state.timeline.to_steps(x) for x in durations] or [max(2, min(state.length / (5 * count), 40))]
    means = np.resize(np.array(steps, float), count)
    if len(steps) == 1 and 0 < high_share < 1:
        means *= [count * (high_share if x == max(levels) else (1 - high_share) / (count - 1)) for x in levels]
    return means.clip(0.1, 1e9)


def build_states(component: Component, state: RenderState) -> np.ndarray:
    rng, length = state.rng, state.length
    default_count = round(min(MAX_STATES, max(2, component.get("count", default=2))))
    levels = component.arguments.get("value") or list(range(default_count))
    levels = levels if len(levels) > 1 else [0, levels[0] or state.level or 1]
    count, means = len(levels), _get_mean_dwell_times(component, levels, state)
    run_count = int(2 * length / means.mean()) + 2 * count
    indices = (rng.integers(count) + rng.integers(1, count, run_count).cumsum()) % count
    if count > 2:  # every level occurs early
        indices[:count] = rng.permutation(count)
    run_lengths = rng.gamma(4, means[indices] / 4).round().clip(1, length).astype(int)
    state.noise_gain *= bool(state.spec.find("noise"))
    values = np.array(levels, float)[indices]
    return np.resize(values.repeat(run_lengths), length)
