"""Scale the texture model's residual to the stated or the default size of the noise."""

import numpy as np

from t2sfast.models.t2s.texture_kinds import TextureKind
from t2sfast.specification.envelopes import apply_changes
from t2sfast.specification.processes import filter_autoregressive, shape_innovations, standardize_values
from t2sfast.specification.series_spec import Component, SeriesSpec
from t2sfast.specification.state import RenderState

# domain: (its residual, its deviation as a fraction of the level when the caption states little else)
RESIDUAL_BY_DOMAIN = {
    "road": (TextureKind.ROAD, 0.05),
    "web": (TextureKind.WEB, 0.05),
    "server": (TextureKind.SERVER, 0.05),
    "latency": (TextureKind.LATENCY, 0.1),
    "load": (TextureKind.LOAD, 0.025),
    "solar": (TextureKind.CLOUD, 0.04),
    "wind": (TextureKind.WIND, 0.5),
    "temperature": (TextureKind.TEMPERATURE, 0.03),
    "sales": (TextureKind.SALES, 0.06),
}
_STATED_SIZES = ("std", "spread", "variance")
_DISTRIBUTIONS = ("heavy", "clustered", "uniform", "coefficient", "correlated")
DEFAULT_FRACTION = 0.02  # of the level: the standard deviation of light noise
WEATHER_FRACTION = 0.08  # of the yearly range: the standard deviation between days
SPREAD_DEVIATIONS = 2.3  # a stated ± bound, in standard deviations


def merge_noise(spec: SeriesSpec) -> Component:
    """Return everything that `spec` states about the noise of the whole series, as one component."""
    noise = Component("noise")
    for component in spec.select("noise", "level"):
        roles = component.arguments.keys() & {*_STATED_SIZES, "coefficient"}
        noise.arguments |= {role: component.arguments[role] for role in roles}
        noise.flags |= component.flags if component.kind == "noise" else component.flags & {"relative", *_DISTRIBUTIONS}
    if (
        any("constant" in x.flags for x in spec.select("level"))
        and not noise.arguments
        and not spec.find("noise", "volatility")
    ):
        noise.flags.add("zero")
    return noise


def select_residual_kind(spec: SeriesSpec) -> TextureKind:
    if merge_noise(spec).has(*_STATED_SIZES, *_DISTRIBUTIONS) or spec.find("volatility", "intermittent"):
        return TextureKind.WHITE
    if spec.domain in RESIDUAL_BY_DOMAIN:
        return RESIDUAL_BY_DOMAIN[spec.domain][0]
    return TextureKind.WHITE if spec.find("noise") else TextureKind.GENERIC


def _choose_fraction(noise: Component, state: RenderState) -> float:
    """Return the standard deviation of noise without a stated size, as a fraction of the level."""
    spec = state.spec
    gain = (
        4 if "large" in noise.flags else 1 if "small" in noise.flags else 2 if spec.find("noise", "volatility") else 0.8
    )
    gain *= state.draw_uniform(0.75, 1.25)
    if spec.domain not in RESIDUAL_BY_DOMAIN or "small" in noise.flags:
        return DEFAULT_FRACTION * gain
    domain_fraction = RESIDUAL_BY_DOMAIN[spec.domain][1] * (0.4 if spec.has("to", "by", "times") else 1)
    return max(DEFAULT_FRACTION * gain, domain_fraction * max(1, gain / 2))


def _choose_deviations(noise: Component, state: RenderState) -> np.ndarray:
    """Return the standard deviation at each point for noise without a stated size. It must not hide a stated fact."""
    spec, signal, history = state.spec, state.signal, state.plan.history
    if history and (history.noise or not spec.find("noise")):
        return np.full(state.length, history.noise * (4 if "large" in noise.flags else 1))
    fraction, magnitudes, signal_range = _choose_fraction(noise, state), np.abs(signal), float(np.ptp(signal))
    if not signal_range:  # around zero, the noise is all that there is
        return np.full(state.length, fraction * state.get_reference_size(float(signal[0])) * (1 if signal[0] else 25))
    usual_range = 0 if state.is_event.all() else float(np.ptp(signal[~state.is_event]))
    range_fraction = fraction * (1.3 if "large" in noise.flags and usual_range else 0.55)
    if (
        spec.domain in ("temperature", "solar")
        and state.timeline.has_calendar
        and not state.timeline.is_intraday
        and not spec.has("to", "by", "times")
    ):
        return np.full(state.length, WEATHER_FRACTION * signal_range)
    if "multiplicative" in noise.flags:
        return np.asarray(fraction * magnitudes)
    if signal.min() >= 0 and not spec.find("noise", "volatility"):  # it vanishes where the signal is zero
        return np.asarray(np.minimum(fraction * magnitudes, range_fraction * signal_range))
    level_deviation = fraction * float(np.median(magnitudes)) or np.inf
    return np.full(state.length, range_fraction * usual_range or min(range_fraction * signal_range, level_deviation))


def _draw_upper_tail(state: RenderState) -> np.ndarray:
    """Return occasional large excesses over a positive level, as slow requests give."""
    is_excess = state.rng.permutation(state.length) < max(2, 0.04 * state.length)
    ratios = 0.6 + 2 * state.rng.pareto(2.2, state.length).clip(max=12)
    return np.asarray(is_excess * ratios * state.signal)


def _raise_to_saturation(deviations: np.ndarray, state: RenderState) -> np.ndarray:
    """Enlarge the noise of a level that is said to reach a bound, so that it does."""
    for limit in state.spec.select("limit"):
        gaps = [np.abs(state.signal - limit.get(role)).min() for role in ("low", "high") if limit.has(role)]
        if "saturating" in limit.flags and gaps and not np.ptp(state.signal):
            deviations = np.maximum(deviations, min(gaps) / 1.4)
    return deviations


def build_noise(state: RenderState, half_range: float | None) -> np.ndarray:
    """Return the noise of the series. `half_range` is that of a stated range that nothing else fills."""
    spec, signal, noise = state.spec, state.signal, merge_noise(state.spec)
    if "zero" in noise.flags and not spec.find("volatility"):
        return np.zeros(state.length)
    if spec.find("noise") and not noise.flags - {"then"} and not state.plan.has_scale:
        noise.flags.add("large")  # with no values to protect, "noisy" must be plain to see
    is_skewed = "heavy" in noise.flags and (noise.sign > 0 or spec.domain not in (None, "price", "temperature"))
    is_skewed = is_skewed and not noise.has("std") and np.median(signal) > 0
    values = shape_innovations(state.textures["noise"], noise.flags - {"heavy"} if is_skewed else noise.flags, state)
    coefficient = noise.get("coefficient", index=-1, default=0.95 if "correlated" in noise.flags else 0)
    if coefficient:
        values = standardize_values(filter_autoregressive(values, max(-1, min(1, coefficient))))
    bound = noise.get("spread", default=half_range)
    size = noise.get("std", default=noise.get("variance", default=0) ** 0.5) or None
    if size is None and bound is not None:
        values = (
            values / np.abs(values).max() if "uniform" in noise.flags else np.tanh(values / SPREAD_DEVIATIONS * 1.3)
        )
        size = bound
    if size is None:
        deviations = _raise_to_saturation(_choose_deviations(noise, state), state)
    else:
        is_ratio = "relative" in noise.flags or ("multiplicative" in noise.flags and size < 1)
        deviations = size * (np.abs(signal) if is_ratio else np.ones(state.length))
    if changes := spec.select("volatility"):
        apply_changes(deviations, changes, 5, state)
        state.noise_gain = np.maximum(state.noise_gain, 0 if spec.find("walk") else 1)
    if size is None and not noise.has("heavy", "clustered") and spec.has("to", "by", "times", "value"):
        # A burst of the texture must not look like a stated event.
        values = values.clip(-3, None if spec.domain == "latency" and not spec.has("to", "by", "times") else 3)
    tail = _draw_upper_tail(state) if is_skewed else 0
    return np.asarray((values * deviations + tail) * state.noise_gain)
