"""The cycles of a series: their periods, phases, waveforms and amplitudes."""

import numpy as np

from t2sfast.models.t2s.texture_kinds import BEAT_LENGTH, TextureKind
from t2sfast.specification.envelopes import apply_changes
from t2sfast.specification.moments import DAY, Duration, Moment, SpecError
from t2sfast.specification.series_spec import Component, SeriesSpec
from t2sfast.specification.state import RenderState
from t2sfast.specification.timeline import Timeline

PROFILE_BY_DOMAIN = {
    "road": TextureKind.ROAD_WEEK,
    "load": TextureKind.LOAD_WEEK,
    "solar": TextureKind.SOLAR_WEEK,
    "temperature": TextureKind.TEMPERATURE_WEEK,
    "ecg": TextureKind.HEARTBEAT,
    **dict.fromkeys(("web", "server", "latency", "sales"), TextureKind.WEB_WEEK),
}
WAVEFORMS = ("sine", "cosine", "square", "sawtooth", "triangle", "pulse")
FIRST_MONDAY = 4 * DAY  # in seconds since 1970
# The usual peak of a cycle of each calendar period, in cycles after midnight, Monday or the first of January.
_PEAK_BY_SECONDS = {DAY: 14 / 24, 7 * DAY: 2.5 / 7}
# The extremes that are not at the center of their part of the day.
_HOURS_BY_EXTREME = {
    (role, Moment(part=part)): Moment(time=hours)
    for role, part, hours in (("peak", "night", 3.5), ("trough", "night", 3.5), ("trough", "morning", 5.0))
}
_YEAR = Duration(1, "year").seconds
_SOLAR_NIGHT_THRESHOLD = 0.04


def get_period(season: Component, timeline: Timeline) -> float | None:
    """Return the stated period in steps. Raises `SpecError` if a cycle would have fewer than two points."""
    every, count = season.get("every"), season.get("count")
    if every is None and count is None:
        return None
    period = timeline.length if every is None else timeline.to_steps(every)
    if count and (every is None or (every.count == 1 and every.seconds)):  # "three cycles per day"
        period /= count
    if period < 2 - 1e-9:
        subject = (
            f"a period of {every} is" if every else f"{count:g} cycles in a series of length {timeline.length} are"
        )
        raise SpecError(f"{subject} impossible: a cycle needs at least 2 points")
    return float(period)


def uses_profile(season: Component, spec: SeriesSpec) -> bool:
    """Return whether the texture model draws the waveform of `season`."""
    if spec.domain not in PROFILE_BY_DOMAIN or season.has(*WAVEFORMS[:-1]):
        return False
    every = season.get("every")
    if spec.domain == "ecg":
        return season is spec.find("season")
    is_daily = every.seconds == DAY and not season.has("count") if every else spec.domain == "solar"
    return is_daily and (spec.domain == "solar" or not season.has("peak", "trough", "amplitude", "swing", "pulse"))


def _find_phase(role: str, moment: Moment, cycles: np.ndarray, timeline: Timeline) -> float | None:
    """Return the phase of `cycles` at the center of the first occurrence of `moment`."""
    moment = _HOURS_BY_EXTREME.get((role, moment), moment)
    starts, stops = timeline.find_spans(moment, True)
    first_indices, last_indices = np.ceil(starts - 1e-6), np.ceil(stops - 1e-6) - 1
    centers = np.where(last_indices >= first_indices, (first_indices + last_indices) / 2, starts)
    if not len(centers):
        return None
    center, step = centers[np.abs(centers - timeline.length / 2).argmin()], cycles[1] - cycles[0]
    index = min(max(round(center), 0), len(cycles) - 1)
    return float(cycles[index] + (center - index) * step) % 1


def _compute_cycles(season: Component, period: float, is_first: bool, state: RenderState) -> tuple[np.ndarray, bool]:
    """Return the cycles elapsed at each point, and whether they follow the calendar."""
    every, timeline = season.get("every"), state.timeline
    changes = state.spec.select("frequency") if is_first else []
    if every and every.seconds in (DAY, 7 * DAY, _YEAR) and not changes and not season.has("count"):
        origin = 0 if every.seconds == _YEAR else FIRST_MONDAY
        if every.seconds != _YEAR or timeline.step_seconds < 20 * DAY:
            return (timeline.seconds[:-1] - origin) / every.seconds, True
        first_cycle = round(timeline.seconds[0] / every.seconds * period) / period
        return first_cycle + np.arange(state.length) / period, True
    frequencies = np.full(state.length, 1 / period)
    apply_changes(frequencies, changes, 2.5, state)
    return frequencies.clip(max=0.5).cumsum() - min(0.5, frequencies[0]), False


def _sample_profile(cycles: np.ndarray, state: RenderState) -> np.ndarray:
    """Return the texture model's profile at `cycles`, which count days from a Monday, or heartbeats."""
    spec, profile = state.spec, state.textures["profile"]
    if spec.domain == "ecg":
        positions = cycles * BEAT_LENGTH
        values = np.interp(positions, np.arange(len(profile)), profile, period=len(profile))
        # The R peak is narrower than a step at low sampling rates, so its nearest point takes its height.
        peak_positions = profile[:BEAT_LENGTH].argmax() + BEAT_LENGTH * np.arange(int(cycles[-1]) + 1)
        peak_positions = peak_positions[(peak_positions >= positions[0]) & (peak_positions <= positions[-1])]
        values[np.interp(peak_positions, positions, np.arange(len(values))).round().astype(int)] = 1
        return np.asarray(values)
    days = profile.reshape(-1, 7, 24)
    if spec.domain != "solar" and spec.has("at", "from", "to", "by", "times", "low", "std"):
        # Stated sizes and days must stand out, so the weekend and most of the variation between days are removed.
        weekdays = days[:, [0, 1, 2, 3, 4, 1, 3]]
        days = 0.85 * weekdays.mean((0, 1)) + 0.15 * weekdays
    hours = 24 * (cycles - 7 * (cycles[0] // 7))
    values = np.interp(hours, np.arange(days.size), days.ravel(), period=days.size)
    if spec.domain == "solar":
        typical_day = np.interp(hours, np.arange(24), days.mean((0, 1)), period=24)
        values = np.where(typical_day < _SOLAR_NIGHT_THRESHOLD, 0, values.clip(0))
    return np.asarray(values)


def _evaluate_waveform(season: Component, phases: np.ndarray) -> np.ndarray:
    """Return values from -1 to 1. The peak of a smooth waveform is at phase 0."""
    phases = (phases + 1e-9) % 1
    if season.has("square", "pulse"):
        return np.where(phases < season.get("share", default=0.5 if "square" in season.flags else 0.15), 1.0, -1.0)
    if "sawtooth" in season.flags:
        return np.asarray((2 * phases / phases.max() - 1) * (season.sign or 1))
    return np.asarray(np.abs(4 * phases - 2) - 1 if "triangle" in season.flags else np.cos(2 * np.pi * phases))


def _build_waveform(season: Component, is_first: bool, state: RenderState) -> np.ndarray:
    spec, timeline = state.spec, state.timeline
    period = get_period(season, timeline) or max(2, state.length / state.draw_uniform(4, 9))
    cycles, is_on_calendar = _compute_cycles(season, period, is_first, state)
    peak, trough = (
        season.get(role) and _find_phase(role, season.get(role), cycles, timeline) for role in ("peak", "trough")
    )
    if uses_profile(season, spec):
        values = _sample_profile(cycles + (0 if peak is None else 12.5 / 24 - peak), state)
        return values if spec.domain == "ecg" else 2 * (values - values.min()) / (np.ptp(values) or 1) - 1
    if peak is not None and trough is not None and peak != trough:
        return _evaluate_waveform(season, np.interp((cycles - peak) % 1, [0, (trough - peak) % 1, 1], [0, 0.5, 1]))
    if peak is None and trough is not None:
        peak = trough + 0.5
    if peak is not None:
        return _evaluate_waveform(season, cycles - peak)
    is_sharp = season.has("square", "pulse", "sawtooth")
    if is_sharp and (duration := season.get("for")) and not season.has("share"):
        season = Component("season", season.flags, {"share": [timeline.to_steps(duration) / period]})
    if is_sharp or "cosine" in season.flags or spec.find("point"):
        return _evaluate_waveform(season, cycles - cycles[0] - (0 if is_sharp or "cosine" in season.flags else 0.25))
    if not is_on_calendar or "sine" in season.flags:
        return _evaluate_waveform(season, cycles + state.draw_phase())
    is_summer_peak = spec.domain in ("temperature", "solar")
    peak = _PEAK_BY_SECONDS.get(season.get("every").seconds, 0.53 if is_summer_peak else state.draw_phase())
    return _evaluate_waveform(season, cycles - peak - state.draw_uniform(-0.04, 0.04))


def _draw_amplitude(season: Component, baseline: np.ndarray, state: RenderState) -> float:
    """Return the amplitude of a cycle without a stated size. It must not hide the stated events and moves."""
    spec, level, magnitudes = state.spec, float(baseline[0]), np.abs(baseline)
    if spec.domain in ("solar", "ecg") and uses_profile(season, spec):
        return abs(level) or 1.0
    if not state.plan.has_scale:
        is_activity = spec.domain in ("road", "web", "sales") and uses_profile(season, spec)
        size = abs(level) * (0.7 if is_activity else 0.3) / len(spec.select("season")) ** 0.5
        return float(size * state.draw_size_factor(season))
    size = 0.2 * state.get_reference_size(float(magnitudes.min() or magnitudes.mean() / 2))
    if spec.find("trend"):
        size = max(size, min(0.06 * float(np.ptp(baseline)), 2 * size))
    else:
        size = min([size, *(0.35 * abs(x - level) for x in state.plan.levels if x and x != level)])
    return max(size, 2.5 * state.plan.get_stated_deviation()) * state.draw_size_factor(season)


def _choose_amplitude(season: Component, baseline: np.ndarray, state: RenderState) -> float:
    level, low, high = float(baseline[0]), season.get("low"), season.get("high")
    if size := season.get("amplitude", default=season.get("swing", default=0) / 2):
        is_ratio = "relative" in season.flags or ("multiplicative" in season.flags and size < 1 and abs(level) > 10)
        return float(size * abs(level) if is_ratio else size)
    if low is not None and high is not None:
        return float(high - low) / 2
    return (
        float(abs(season.get("low", "high") - level))
        if season.has("low", "high")
        else _draw_amplitude(season, baseline, state)
    )


def build_seasons(baseline: np.ndarray, state: RenderState) -> np.ndarray:
    """Return the sum of the cycles around `baseline`, including the continuation of a cycle in the known values."""
    seasons, history = state.spec.select("season"), state.plan.history
    total, relative_baseline = np.zeros(state.length), baseline / baseline[0] if baseline[0] else np.ones(state.length)
    if history and history.season.any() and not any(x.has("every", "count") for x in seasons):
        amplitudes = np.full(state.length, size := np.ptp(history.season) / 2)
        apply_changes(amplitudes, state.spec.select("amplitude"), 2.5, state)
        return np.asarray(history.season * (amplitudes / size) * (relative_baseline if history.is_positive else 1))
    for index, season in enumerate(seasons):
        waveform = _build_waveform(season, not index, state)
        if (
            uses_profile(season, state.spec)
            and not season.has("low", "high")
            and state.spec.domain not in ("solar", "ecg")
        ):
            waveform = (waveform - waveform.mean()) / (1 + abs(waveform.mean()) / 2)
        amplitudes = np.full(state.length, _choose_amplitude(season, baseline, state))
        changes = [] if index else state.spec.select("amplitude")
        apply_changes(amplitudes, changes, 4 if any("slow" in x.flags for x in changes) else 2.5, state)
        if "multiplicative" in season.flags and baseline[0]:
            amplitudes *= (baseline + total) / baseline[0]
        elif "relative" in season.flags or (state.spec.domain == "solar" and uses_profile(season, state.spec)):
            amplitudes *= relative_baseline
        if occurrences := state.plan.get_occurrences(season):
            mask = np.zeros(state.length)
            for occurrence in (x for x in occurrences if x.start < np.inf):
                indices = occurrence.to_slice(state.length)
                mask[indices.start : None if occurrence.extent == "instant" else indices.stop] = 1
            amplitudes *= mask
        total += amplitudes * waveform
    return total
