"""Render one sample of a table's column, from the samples of the columns to which it refers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from t2sfast.models.t2s.texture_kinds import TextureKind
from t2sfast.specification.correlation import correlate_levels, correlate_returns, imitate_series
from t2sfast.specification.moments import SpecError
from t2sfast.specification.operands import Column, collect_operands, evaluate_term, get_lag
from t2sfast.specification.placement import Occurrence
from t2sfast.specification.projection import enforce_limits, project_shape
from t2sfast.specification.renderer import create_plan, is_free_form, list_textures, render_values
from t2sfast.specification.rescaling import rescale_column
from t2sfast.specification.series_spec import EVENT_KINDS, TIMING_ROLES, Component, SeriesSpec
from t2sfast.specification.state import RenderPlan, RenderState
from t2sfast.specification.timeline import Timeline

FOLLOWER_CORRELATION = 0.9  # of a column that follows another and has a random process of its own
MINOR_WEIGHT = 0.4  # of a source with the flag "small", among several
# The deviation of noise without a stated size, as a fraction of that of the derived series.
_NOISE_BY_FLAG = {"zero": 0.0, "small": 0.05, "large": 0.4}
FOLLOWER_NOISE, DEFAULT_NOISE = 0.06, 0.1
_ARITHMETIC = ("times", "by", "subtrahend", "factor", "divisor", "total", "mean", "max", "min", "monotonic")
_EQUATION_FLAGS = ("constant", "mean", "max", "min")
_PROCESS_KINDS = ("walk", "intermittent", "states", "reset")
_LATER_KINDS = (*EVENT_KINDS, "shift", "point", "limit")  # they are applied after a correlation is set
_NOISE_DETAILS = ("std", "spread", "variance", "coefficient", "heavy", "clustered", "uniform", "correlated")


class SampleInputs(NamedTuple):
    rng: np.random.Generator
    textures: dict[str, np.ndarray]
    columns: Mapping[str, Column]  # the same sample of the earlier columns
    phase: float  # in cycles, which all columns of the sample give to a season without a stated peak
    shape: np.ndarray | None = None  # from the DiT
    has_shape_scale: bool = False


def _merge_facts(components: Iterable[Component], kind: str) -> Component:
    merged = Component(kind)
    for component in (x for x in components if x.kind == kind):
        merged.arguments, merged.flags = component.arguments | merged.arguments, merged.flags | component.flags
    return merged


def _find_condition_runs(window: Component, columns: Mapping[str, Column]) -> list[Occurrence]:
    """A threshold at an extreme of the column, as in "when it is 1", is inclusive."""
    values = columns[window.get("when", "unless")].values
    sign = 1 if window.has("when") else -1
    threshold = sign * window.get("threshold", default=(values.min() + values.max()) / 2)
    signed = sign * values
    is_inclusive = (
        window.has("threshold") and threshold == signed.max() and (signed.min() < threshold or threshold != 0)
    )
    mask = signed >= threshold if is_inclusive else signed > threshold
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [Occurrence(start, stop, "range") for start, stop in edges] or [Occurrence(np.inf, np.inf, "range")]


def _render_plan(
    plan: RenderPlan, inputs: SampleInputs, base: np.ndarray | None = None, has_base_scale: bool = False
) -> Column:
    if conditions := [x for x in plan.spec.select("window") if x.references]:
        runs = {id(x): _find_condition_runs(x, inputs.columns) for x in conditions}
        plan = replace(plan, occurrences=plan.occurrences | runs)
    state = RenderState(plan, inputs.rng, inputs.textures, phase=inputs.phase)
    return Column(render_values(state, base, has_base_scale), state.labels, plan.timeline.cycle_length)


class ColumnPlan:
    """What all samples of a column share. Raises `SpecError` if `spec` is impossible on `timeline`.

    A column with relations has three stages: `own` is the series that a correlation mixes with its sources, the
    relations give a baseline, and `remainder` holds the components that are placed on that baseline.
    """

    def __init__(self, spec: SeriesSpec, timeline: Timeline) -> None:
        self.spec, self.timeline, self.terms = spec, timeline, spec.select("relation")
        self.has_ranges = any(x.has_ranges for x in spec.components)
        self.own: RenderPlan | None = None
        facts = [x for x in spec.components if x.kind != "relation"]
        self.remainder = create_plan(replace(spec, components=facts), timeline)
        self.textures = list_textures(self.remainder)
        if self.terms:
            self._check_terms()
            self._split_facts(facts)

    def _check_terms(self) -> None:
        if self.spec.find("shape"):
            raise SpecError("a column cannot have both a shape and a relation")
        for term in self.terms:
            if not term.has("source", "subtrahend"):
                raise SpecError(f'"{term}" has no source')
            if any(abs(x) > 1 for x in term.arguments.get("coefficient", ())):
                raise SpecError(f'"{term}" is impossible: a correlation is from -1 to 1')
            lags = [abs(get_lag(term, index, self.timeline)) for index in range(len(term.references))]
            if max(lags) > self.timeline.length - 1:
                raise SpecError(
                    f"a lag of {max(lags):g} steps does not fit in a series of length {self.timeline.length}"
                )

    def _split_facts(self, facts: list[Component]) -> None:
        terms, spec = self.terms, self.spec
        has_arithmetic = any(x.has(*_ARITHMETIC) for x in terms)
        is_equation = any(x.has(*_EQUATION_FLAGS) and (has_arithmetic or "negative" not in x.flags) for x in terms)
        self.is_formula = has_arithmetic or is_equation
        self.keeps_units = any(x.has("times", "by") for x in terms) or (is_equation and has_arithmetic)
        self.is_correlation = any(x.has("coefficient") for x in terms) or (
            bool(spec.find(*_PROCESS_KINDS)) and not self.is_formula
        )
        levels = [x for x in facts if x.kind == "level" and not x.has(*TIMING_ROLES, "for", "times")]
        self.level, self.limit = _merge_facts(levels, "level"), _merge_facts(facts, "limit")
        if "returns" in terms[0].flags and (walk := spec.find("walk")) and walk.has("initial"):
            self.level.arguments["initial"] = walk.arguments["initial"]
        if is_equation and has_arithmetic:  # the level then only describes the result
            self.level.arguments.pop("value", None)
        self.noise_fraction = (
            0.0 if self.is_correlation or (self.is_formula and not spec.has("returns")) else FOLLOWER_NOISE
        )
        later = [x for x in facts if not any(x is level for level in levels)]
        if self.is_correlation:
            earlier = [x for x in facts if x.kind not in _LATER_KINDS]
            later = [x for x in later if x.kind in _LATER_KINDS]
            if any(x.kind != "level" for x in earlier):
                self.own = create_plan(replace(spec, components=earlier), self.timeline)
            else:
                self.textures = {"noise": (TextureKind.WHITE, self.timeline.length)}
        elif noise := spec.find("noise"):
            is_detailed = noise.has(*_NOISE_DETAILS)
            flagged_fraction = next((x for flag, x in _NOISE_BY_FLAG.items() if flag in noise.flags), DEFAULT_NOISE)
            self.noise_fraction = 0 if is_detailed else flagged_fraction
            later = [x for x in later if x is not noise or is_detailed]
        if process := next((x for x in later if x.kind in _PROCESS_KINDS and x.kind != "walk"), None):
            raise SpecError(f'"{process}" contradicts "{terms[0]}", which gives all values')
        later = [x for x in later if x.kind != "walk"]
        if self.level.has("low") and self.level.has("high"):
            bounds = {role: self.level.arguments[role] for role in ("low", "high")}
            is_fitted = not self.keeps_units and any(x.kind != "limit" for x in later)
            later.append(Component("level" if is_fitted else "limit", arguments=bounds))
        later += [Component("limit", {"integer"})] * spec.has("integer")
        self.remainder = create_plan(replace(spec, components=later), self.timeline)
        self.remainder.has_scale = True
        self.has_only_limits = all(x.kind == "limit" for x in later)
        if self.has_only_limits and not self.noise_fraction and not self.is_correlation:
            self.textures = {}

    def _evaluate_formula(self, operands: list[list[Column]]) -> np.ndarray:
        total = np.zeros(self.timeline.length)
        for term, columns in zip(self.terms, operands, strict=True):
            is_negated = "negative" in term.flags and term.get("times", default=1) > 0
            total += evaluate_term(term, columns) * (-1 if is_negated else 1) + sum(term.arguments.get("by", ()))
        if initial := self.level.get("initial"):
            total *= initial / (total[0] or initial)
        return total

    def _combine_shapes(self, operands: list[list[Column]]) -> np.ndarray:
        """Return the sum of the standardized sources, on the range of the first. An opposite source is mirrored."""
        first, total = operands[0][0].values, np.zeros(self.timeline.length)
        for term, columns in zip(self.terms, operands, strict=True):
            weight = (-1 if "negative" in term.flags else 1) * (MINOR_WEIGHT if "small" in term.flags else 1)
            for column in columns:
                total += column.values * (weight / (column.values.std() or 1))
        return np.asarray(first.min() + (total - total.min()) * (np.ptp(first) / (np.ptp(total) or 1)))

    def _correlate(self, operands: list[list[Column]], inputs: SampleInputs) -> Column:
        """The labels of the result are those of the column's own events."""
        sources, coefficients = [], []
        for term, columns in zip(self.terms, operands, strict=True):
            is_formula = term.has(*_ARITHMETIC)
            for index, values in enumerate(
                [evaluate_term(term, columns)] if is_formula else [x.values for x in columns]
            ):
                coefficient = term.get("coefficient", index=index, default=FOLLOWER_CORRELATION)
                coefficients.append(-abs(coefficient) if "negative" in term.flags else coefficient)
                sources.append(values)
        uses_returns = self.spec.has("returns")
        if self.own:
            own = _render_plan(self.own, inputs)
        else:
            imitation = imitate_series(sources[0], inputs.textures["noise"], uses_returns)
            own = Column(imitation, np.zeros(len(imitation), np.int8))
        values = (correlate_returns if uses_returns else correlate_levels)(own.values, sources, coefficients)
        if self.own and self.spec.find("walk"):
            values += own.values[0] - values[0]
        elif not self.own and sources[0].min() >= 0 > values.min():  # it stays nonnegative, like its source
            values = values.mean() + (values - values.mean()) * (values.mean() / (values.mean() - values.min()))
        return own._replace(values=values)

    def _derive_baseline(self, inputs: SampleInputs) -> Column:
        operands = [collect_operands(term, inputs.columns, self.timeline) for term in self.terms]
        labels = np.zeros(self.timeline.length, np.int8)
        for term, columns in zip(self.terms, operands, strict=True):
            for column in columns if term.get("coefficient") != 0 else []:
                labels = np.where(labels, labels, column.labels)
        if self.is_correlation:
            values, own_labels, _ = self._correlate(operands, inputs)
            labels = np.where(own_labels, own_labels, labels)
        else:
            values = self._evaluate_formula(operands) if self.is_formula else self._combine_shapes(operands)
        baseline = Column(values, labels, operands[0][0].period)
        if self.noise_fraction:
            noise = inputs.textures["noise"].clip(-3, 3) * (self.noise_fraction * baseline.select_usual_values().std())
            values = values + noise * (values != 0)  # an outage stays exact
            baseline = baseline._replace(values=values.clip(0) if baseline.values.min() >= 0 else values)
        if self.own and self.own.has_scale and not self.level.has("low"):
            return baseline
        keeps_units = self.keeps_units and not self.spec.has("returns")
        return baseline._replace(values=rescale_column(baseline, self.level, self.limit, keeps_units))

    @np.errstate(over="ignore", invalid="ignore")  # the caller rejects values that are not finite
    def render_sample(self, inputs: SampleInputs) -> Column:
        """Return one sample, for which each range is drawn anew."""
        if self.has_ranges:
            return ColumnPlan(self.spec.draw_ranges(inputs.rng), self.timeline).render_sample(inputs)
        if inputs.shape is not None and is_free_form(self.spec):
            return Column(project_shape(self.remainder, inputs.shape), np.zeros(len(inputs.shape), np.int8))
        if not self.terms:
            return _render_plan(self.remainder, inputs, inputs.shape, inputs.has_shape_scale)
        baseline = self._derive_baseline(inputs)
        if self.has_only_limits:
            return baseline._replace(values=enforce_limits(baseline.values, self.remainder))
        values, labels, period = _render_plan(self.remainder, inputs, baseline.values, True)
        return Column(values, np.where(labels, labels, baseline.labels), period or baseline.period)
