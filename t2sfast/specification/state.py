"""The inputs and the intermediate arrays of rendering one sample."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from t2sfast.specification.placement import Occurrence
from t2sfast.specification.series_spec import Component, SeriesSpec
from t2sfast.specification.timeline import Timeline

MAX_REFERENCE_LENGTH = 2**14  # the default counts and widths of events grow with the length up to this
_LEVEL_ROLES = ("value", "initial", "to", "low", "high", "threshold")
_SIZE_KINDS = ("amplitude", "frequency", "volatility")  # their `initial` and `to` are not levels


class History(NamedTuple):
    """What the known points before a span imply for it."""

    level: float
    noise: float  # the standard deviation of the white noise
    step_noise: float  # the standard deviation of one step
    season: np.ndarray  # the continuation of their cycle, around 0
    last_value: float
    value_range: float
    slope: float  # per step, or 0 if there is no clear trend
    change: float  # the latest move, which a recovery reverses
    is_positive: bool


@dataclass
class RenderPlan:
    """What all samples of one specification share."""

    spec: SeriesSpec
    timeline: Timeline
    occurrences: dict[int, list[Occurrence]]  # by `id` of the component; empty if it does not say when it occurs
    history: History | None = None

    def __post_init__(self) -> None:
        self.levels: list[float] = [
            value
            for component in self.spec.components
            if component.kind not in _SIZE_KINDS
            for role in _LEVEL_ROLES
            if role != "threshold" or component.kind != "window"  # that one is a value of another column
            for value in component.arguments.get(role, [])
        ]
        self.has_scale = bool(any(self.levels) or self.history or self.get_stated_size())
        self.has_ranges = any(x.has_ranges for x in self.spec.components)

    def get_occurrences(self, component: Component) -> list[Occurrence]:
        return self.occurrences[id(component)]

    def get_stated_deviation(self) -> float:
        """Return the stated absolute size of the noise, or 0."""
        components = [x for x in self.spec.select("noise", "level") if "relative" not in x.flags]
        return float(max((x.get("std", "spread", default=0) for x in components), default=0))

    def get_stated_size(self) -> float:
        """Return the largest stated difference of values, such as an amplitude, or 0."""
        roles = ("by", "amplitude", "swing", "std", "spread", "variance", "slope")
        components = [x for x in self.spec.components if not x.has("relative", "sigmas")]
        sizes = [abs(x.get(role, default=0)) for x in components for role in roles]
        sizes += [x.get("to", "initial", default=0) for x in self.spec.select("amplitude", "volatility")]
        return float(max(sizes, default=0))


@dataclass
class RenderState:
    plan: RenderPlan
    rng: np.random.Generator
    textures: dict[str, np.ndarray]  # from the texture model, by use
    level: float = 0.0  # the level before any move
    phase: float | None = None  # in cycles, of a season without a stated peak; by default it is drawn
    labels: np.ndarray = field(init=False)  # int8 indices into `labels.LABEL_NAMES`
    signal: np.ndarray = field(init=False)  # the series without noise
    fixed: np.ndarray = field(init=False)  # the values that hold exactly, and NaN elsewhere
    is_event: np.ndarray = field(init=False)  # the points of stated events, to which the usual range does not apply
    noise_gain: np.ndarray = field(init=False)
    usual_range: float = 0.0  # of the signal outside events, when they are sized
    minimum: float = 0.0  # of the signal at that time
    knots: list[int] = field(default_factory=list)  # the indices at which the baseline has a stated value
    slots: dict[int, Occurrence] = field(default_factory=dict)  # by `id`: the time that a sequence leaves for an event
    stuck_slices: list[slice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.spec, self.timeline, self.length = self.plan.spec, self.plan.timeline, self.plan.timeline.length
        self.signal, self.fixed = np.zeros(self.length), np.full(self.length, np.nan)
        self.is_event, self.noise_gain = np.zeros(self.length, bool), np.ones(self.length)
        self.reference_length = min(self.length, MAX_REFERENCE_LENGTH)
        self.labels = np.zeros(self.length, np.int8)

    def draw_phase(self) -> float:
        return self.rng.random() if self.phase is None else self.phase

    def draw_uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def get_reference_size(self, level: float) -> float:
        """Return the size against which to measure a move from `level` whose own size is not stated."""
        levels = self.plan.levels
        spread = max(levels) - min(levels) if levels else 0
        return abs(level) or spread or 4 * self.plan.get_stated_size() or 1.0

    def draw_size_factor(self, component: Component) -> float:
        factor = 0.35 if "small" in component.flags else 1.7 if "large" in component.flags else 1
        return factor * self.draw_uniform(0.8, 1.2)
