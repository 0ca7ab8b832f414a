"""Place a specification on a timeline, and render one sample of it from the texture model's outputs."""

import math

import numpy as np

from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH, TextureKind
from t2sfast.specification.baseline import apply_moves, choose_initial_level
from t2sfast.specification.event_timing import check_event_count
from t2sfast.specification.events import apply_events, is_pattern
from t2sfast.specification.moments import DAY, SpecError
from t2sfast.specification.noise import build_noise, merge_noise, select_residual_kind
from t2sfast.specification.placement import Occurrence, find_occurrences
from t2sfast.specification.processes import build_intermittent, build_states, build_walk
from t2sfast.specification.projection import enforce_limits, enforce_points, get_stated_points
from t2sfast.specification.resets import accumulate_baseline, build_sawtooth
from t2sfast.specification.seasons import PROFILE_BY_DOMAIN, build_seasons, get_period, uses_profile
from t2sfast.specification.series_spec import DURATION_ROLES, EVENT_KINDS, SIGNED_DOMAINS, Component, SeriesSpec
from t2sfast.specification.state import History, RenderPlan, RenderState
from t2sfast.specification.timeline import Timeline

TEXTURE_USES = ("noise", "walk", "profile")  # the index of each is its noise stream
MAX_EVENTS, MIN_POINTS_PER_EVENT = 2**15, 50  # a long series may have more events, up to this density
MAX_PROFILE_BLOCKS = 8  # a longer series repeats these 16 weeks
MAX_POISSON_RATE = 1e4  # above this, counts get the default noise


def _check_bounds(spec: SeriesSpec) -> None:
    for component in spec.components:
        if component.get("low", default=-np.inf) > component.get("high", default=np.inf):
            raise SpecError(f'"{component}" has its low above its high')
    for limit in (limits := spec.select("limit")):
        low = limit.get("low", default=0 if "positive" in limit.flags else -np.inf)
        high = limit.get("high", default=np.inf)
        if other := next((x for x in limits if x.get("high", default=np.inf) < low), None):
            raise SpecError(f'"{other}" contradicts "{limit}"')
        for point in spec.select("point"):
            if outside := [x for x in point.arguments.get("value", []) if not low <= x <= high]:
                raise SpecError(f'the value {outside[0]:g} contradicts "{limit}"')


def create_plan(spec: SeriesSpec, timeline: Timeline, history: History | None = None) -> RenderPlan:
    """Place `spec` on `timeline`. Raises `SpecError` if it is impossible there."""
    _check_bounds(spec)
    periods = [get_period(season, timeline) for season in spec.select("season")]
    timeline.cycle_length = periods[0] if periods else None
    occurrences: dict[int, list[Occurrence]] = {}
    previous_end, event_count = 0.0, 0.0
    for component in spec.components:
        occurrences[id(component)] = found = find_occurrences(component, timeline, previous_end)
        for role in DURATION_ROLES:
            for duration in component.arguments.get(role, []) if component.kind != "level" or role != "every" else []:
                timeline.to_steps(duration)
        for moment in (*component.arguments.get("peak", []), *component.arguments.get("trough", [])):
            timeline.find_spans(moment, True)
        if component.kind in (*EVENT_KINDS, "shift", "reset"):
            check_event_count(component, timeline)
        count = component.get("count", default=0) * (component.kind not in ("season", "states"))
        if count > timeline.length:
            raise SpecError(f"{count:g} events do not fit in a series of length {timeline.length}")
        event_count += max(len(found), count, timeline.length * min(0.5, component.get("chance", default=0)))
        if event_count > (max_count := max(MAX_EVENTS, timeline.length // MIN_POINTS_PER_EVENT)):
            raise SpecError(f"the specification has more than {max_count:,} events")
        if found and found[-1].start < np.inf:
            previous_end = found[-1].stop if found[-1].extent in ("range", "until") else found[-1].start
        elif duration := component.get("for"):
            previous_end += timeline.to_steps(duration)
    return RenderPlan(spec, timeline, occurrences, history)


def is_free_form(spec: SeriesSpec) -> bool:
    """Return whether the DiT draws all of the series from text, so that only exact values and limits are left."""
    return bool(spec.find("shape")) and all(x.kind in ("shape", "point", "limit") for x in spec.components)


def modifies_series(spec: SeriesSpec) -> bool:
    """Return whether `spec` only changes whatever series it is given, as an event or a relative move does."""
    moves = [
        x for x in spec.select("trend", "shift") if x.has("by", "times", "slope") or (x.kind == "shift" and x.has("to"))
    ]
    others = [
        x
        for x in spec.components
        if x.kind not in (*EVENT_KINDS, "limit") and not (x.kind == "level" and not x.arguments)
    ]
    return bool(spec.components) and len(moves) == len(others) and not spec.has("initial")


def list_textures(plan: RenderPlan) -> dict[str, tuple[TextureKind, int]]:
    """Return the kind and the length of each texture that `render_sample` needs, by use."""
    spec, timeline = plan.spec, plan.timeline
    if is_free_form(spec):
        return {}
    textures = {"noise": (select_residual_kind(spec), timeline.length)}
    if spec.find("walk"):
        is_price = spec.domain == "price" and not spec.has("heavy", "clustered", "std")
        textures["walk"] = TextureKind.RETURNS if is_price else TextureKind.WHITE, timeline.length
    if any(uses_profile(season, spec) for season in spec.select("season")):
        day_count = timeline.length * timeline.step_seconds / DAY if timeline.has_calendar else 0
        block_count = min(MAX_PROFILE_BLOCKS, math.ceil((day_count + 6) / 14))
        textures["profile"] = PROFILE_BY_DOMAIN[spec.domain or ""], BLOCK_LENGTH * block_count
    return textures


def _get_range_level(spec: SeriesSpec) -> Component | None:
    """Return the level that gives the usual range, unless a process sets the values."""
    levels = (x for x in spec.select("level") if x.has("low") and x.has("high"))
    return None if spec.find("intermittent", "states", "reset") else next(levels, None)


def _leaves_range(spec: SeriesSpec) -> bool:
    has_stated_moves = any(x.has("to", "by", "times", "initial") for x in spec.select("trend", "shift"))
    return has_stated_moves or (len(spec.select("level")) > 1 and spec.has("then", "until"))


def _fit_level(state: RenderState, baseline: np.ndarray) -> float | None:
    """Scale the usual pattern to the stated range or level. Return half of that range if the noise must fill it."""
    spec, signal, level = state.spec, state.signal, _get_range_level(state.spec)
    if level and (_leaves_range(spec) or not np.ptp(signal)):
        half_range = (level.get("high") - level.get("low") + spec.has("integer")) / 2
        return None if spec.find("season", "walk") else float(half_range)
    if level:
        margin = 0.01 * (level.get("high") - level.get("low"))
        targets = level.get("low") + margin, level.get("high") - margin
        state.signal = np.interp(signal, [signal.min(), signal.max()], targets)
    elif (level := spec.find("level")) and level.has("value") and signal.mean() > 0 and not spec.has("monotonic"):
        patterns = [x for x in spec.select(*EVENT_KINDS) if is_pattern(x)]
        if "mean" in level.flags and not spec.has("to", "then", "times"):
            signal *= level.get("value") / signal.mean()
        elif any(x.moments[0].has_time_of_day for x in patterns) and baseline.min() > 0:
            signal *= 2 * baseline.mean() / (signal.mean() + np.median(signal))  # the level stays typical
    return None


def _apply_rate_events(state: RenderState) -> None:
    """In a series that only accumulates, events change the rate of accumulation."""
    baseline, fixed = state.signal, state.fixed
    state.signal, state.fixed = np.ones(state.length), np.full(state.length, np.nan)
    apply_events([x for x in state.spec.select(*EVENT_KINDS) if not x.get("to")], state)
    rates = state.signal.clip(0)
    for indices in state.stuck_slices:
        rates[indices] = 0
    state.fixed, state.stuck_slices, state.noise_gain = fixed, [], np.zeros(state.length)
    state.signal = accumulate_baseline(baseline, rates, state)


def _apply_level_events(state: RenderState) -> float | None:
    """Apply the usual calendar pattern, fit it to the stated level, then apply the other events. See `_fit_level`."""
    events, baseline = state.spec.select(*EVENT_KINDS), state.signal.copy()
    apply_events([x for x in events if is_pattern(x)], state)
    half_range = _fit_level(state, baseline)
    apply_events([x for x in events if not is_pattern(x)], state)
    return half_range


def _is_nonnegative(state: RenderState) -> bool:
    """Return whether noise must not take the series below zero where its signal is not."""
    spec, history = state.spec, state.plan.history
    if spec.domain not in SIGNED_DOMAINS or spec.has("integer") or (history and history.is_positive):
        return bool(state.signal.max() > 0)
    has_stated_noise = merge_noise(spec).has("std", "spread", "variance")
    return spec.domain is None and not has_stated_noise and bool(np.median(state.signal) > 0)


def _build_signal(state: RenderState, base: np.ndarray | None, has_base_scale: bool) -> None:
    spec = state.spec
    state.level = float(base[0]) if base is not None and has_base_scale else choose_initial_level(state)
    if base is not None and not has_base_scale:
        base = state.level + (base - base[0]) * 0.5 * state.get_reference_size(state.level)
    baseline = np.full(state.length, state.level) if base is None else base.astype(np.float64)
    if reset := spec.find("reset"):
        baseline = build_sawtooth(reset, state)
    elif process := spec.find("intermittent", "states"):
        baseline = (build_states if process.kind == "states" else build_intermittent)(process, state)
        if spec.find("trend", "shift") and state.level:
            factors = np.full(state.length, state.level)
            apply_moves(factors, state)
            state.fixed[:], baseline = np.nan, baseline * factors / state.level
    else:
        apply_moves(baseline, state)
    if walk := spec.find("walk"):
        baseline = build_walk(walk, baseline, state)
    seasons = build_seasons(baseline, state)
    state.signal = (baseline if spec.domain != "ecg" or spec.find("level") or base is not None else 0) + seasons


def _draw_counts(state: RenderState) -> np.ndarray | None:
    """Return Poisson counts around the signal, if the series has whole numbers and nothing else sets its noise."""
    spec, signal = state.spec, state.signal
    is_specified = (
        spec.find("noise", "volatility")
        or merge_noise(spec).has("spread", "std", "variance", "zero")
        or spec.has("monotonic")
    )
    is_ranged = any(x.has("low", "high") for x in spec.select("level"))
    if not spec.has("integer") or is_specified or is_ranged or not state.noise_gain.all() or state.plan.history:
        return None
    is_rate = signal.min() >= 0 and signal.max() < MAX_POISSON_RATE and (spec.has("mean") or np.median(signal) < 25)
    return state.rng.poisson(signal).astype(np.float64) if is_rate else None


def _scale_to_unit(values: np.ndarray, spec: SeriesSpec) -> np.ndarray:
    """A series without stated values spans about 0 to 1. Zero stays in place wherever ratios have a meaning."""
    keeps_ratios = spec.domain or spec.has("times", "to", "value", "relative", "repeat", "negative", "positive")
    if keeps_ratios or spec.find("intermittent", "states") or not np.ptp(values):
        return values / (np.abs(values).max() or 1)
    if all(x.kind in ("level", "noise") for x in spec.components) and not spec.has("large", "heavy", "clustered"):
        return values / 2
    return np.asarray((values - values.min()) / np.ptp(values))


@np.errstate(over="ignore", invalid="ignore")  # the caller rejects values that are not finite
def render_values(state: RenderState, base: np.ndarray | None, has_base_scale: bool) -> np.ndarray:
    """Return one float64 series, and set `state.labels`. The plan has no ranges. See `render_sample`."""
    plan, spec = state.plan, state.spec
    _build_signal(state, base, has_base_scale)
    state.noise_gain *= base is None or bool(spec.find("noise", "volatility"))
    half_range = None
    if spec.has("monotonic"):
        _apply_rate_events(state)
    else:
        half_range = _apply_level_events(state)
    values = _draw_counts(state)
    values = state.signal + build_noise(state, half_range) if values is None else values
    if (level := _get_range_level(spec)) and not _leaves_range(spec):
        values = np.where(state.is_event, values, values.clip(level.get("low"), level.get("high")))
    if _is_nonnegative(state):
        values = np.where(state.signal >= 0, values.clip(0), values)
    enforce_points(values, plan, 1 if state.noise_gain.any() else max(1, state.length / 50), state.fixed)
    for indices in state.stuck_slices:
        stated = [x for index, x in get_stated_points(plan).items() if indices.start <= index < indices.stop]
        values[indices] = stated[0] if stated else values[indices.start]
    if not plan.has_scale and not spec.has("integer") and not has_base_scale:
        values = _scale_to_unit(values, spec)
    return enforce_limits(values, plan)


def render_sample(
    plan: RenderPlan,
    rng: np.random.Generator,
    textures: dict[str, np.ndarray],
    base: np.ndarray | None = None,
    has_base_scale: bool = False,
) -> np.ndarray:
    """Return one float64 series.

    `base`, a generated shape or an existing series, replaces the level and its noise. Unless `has_base_scale`, it runs
    from about 0 to 1, and is moved to the stated level.
    """
    if plan.has_ranges:
        plan = create_plan(plan.spec.draw_ranges(rng), plan.timeline, plan.history)
    return render_values(RenderState(plan, rng, textures), base, has_base_scale)
