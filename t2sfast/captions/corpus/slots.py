"""Draw the scale and offset of a synthetic series, and fill the slots of its caption template with its numbers."""

import math
import re
from dataclasses import dataclass
from random import Random

import numpy as np

from t2sfast.captions.corpus.synthesis import SyntheticSeries
from t2sfast.captions.corpus.synthetic_spec import (
    SLOT_REGEX,
    EventSpec,
    InfeasibleSpecError,
    SegmentSpec,
    SyntheticSpec,
)
from t2sfast.captions.templates.grammar import Expansion, Scope
from t2sfast.captions.templates.inflection import format_ordinal
from t2sfast.models.t2s.constants import PERIODICITIES
from t2sfast.tokenization.number_parser import ONES
from t2sfast.tokenization.number_roles import Role, tag_number

CURRENCY_PREFIXES = ("$", "$", "€", "£")
UNIT_SUFFIXES = (
    "%", "%", "°C", "°F", " degrees", " units", "ms", " ms", " MW", " kW", " kWh", " dollars", " USD", " euros",
    " percent", " kg", " V", " users", " mm", " GB", " km/h", " rpm", " points", " ppm",
)  # fmt: skip
PERCENT_CHANGES = (5, 10, 15, 20, 20, 25, 30, 30, 35, 40, 45, 50, 50, 60, 70, 75, 80, 90)


def _find_component[T: (SegmentSpec, EventSpec)](
    component_type: type[T], spec: SyntheticSpec, scope: Scope, skip_flat: bool = False
) -> T | None:
    """Return the last component of this type in the innermost production of `scope` that has one."""
    components = (spec.components.get(item) for items in scope for item in reversed(items))
    return next((c for c in components if isinstance(c, component_type) and (c.sign or not skip_flat)), None)


def _evaluate_slot(name: str, scope: Scope, series: SyntheticSeries, random: Random) -> tuple[Role, float]:
    """Return the role and the number of a slot, before scaling. Positions are 0-based."""
    spec, x, wave = series.spec, series.values, series.wave
    levels = series.baseline if wave and spec.has_trend else x
    if name == "zero":
        name = spec.settings["zero"]
    if name in ("start", "end"):
        return Role.VALUE, levels[0 if name == "start" else -1]
    if name in ("max", "min", "mean", "base"):
        return Role.VALUE, float(np.median(x) if name == "base" else getattr(x, name)())
    if name in ("pmax", "pmin"):
        return Role.POSITION, int(x.argmax() if name == "pmax" else x.argmin())
    if name in ("length", "year", "id"):
        return Role.OTHER, {"length": len(x), "year": random.randint(1990, 2030)}.get(name, int(500 ** random.random()))
    if name == "sigma":
        if not series.noise_model.std:
            raise InfeasibleSpecError("{sigma} requires a series with noise")
        return Role.SIZE, series.noise_model.std
    if wave and name == "amplitude":
        return Role.SIZE, np.ptp(wave.evaluate_at(np.arange(len(x)))) / 2
    if wave and name == "period" and PERIODICITIES[wave.periodicity_index][0] == "quoted cycles":
        return Role.PERIOD, round(len(x) / wave.cycle_count)
    if wave and name in ("cycles", "period"):
        return Role.CYCLES if name == "cycles" else Role.PERIOD, wave.caption_number

    segment = _find_component(SegmentSpec, spec, scope, skip_flat=name == "change")
    if re.fullmatch(r"[vp]\d", name):
        name, segment = name[0], spec.segments[int(name[1]) - 1]
    if segment and name in ("u", "v", "p", "q", "span", "change"):
        return {
            "u": (Role.VALUE, levels[segment.start]),
            "v": (Role.VALUE, levels[segment.end]),
            "q": (Role.POSITION, segment.start),
            "p": (Role.POSITION, segment.end),
            "span": (Role.SPAN, segment.end - segment.start + 1),
            "change": (Role.SIZE, abs(series.baseline[segment.end] - series.baseline[segment.start])),
        }[name]
    if not (event := _find_component(EventSpec, spec, scope)):
        raise KeyError(name)
    if name.startswith("at"):
        if (occurrence := int(name[2:] or 1)) > len(event.positions):
            raise InfeasibleSpecError(f"{{{name}}} requires {occurrence} events")
        return Role.POSITION, event.positions[occurrence - 1]
    return {
        "until": (Role.POSITION, min(len(x), event.positions[0] + event.width) - 1),
        "peak": (Role.VALUE, x[event.positions[0]]),
        "trough": (Role.VALUE, x[event.positions[0]]),
        "count": (Role.COUNT, len(event.positions)),
        "width": (Role.SPAN, event.width),
        "height": (Role.SIZE, event.height),
        "change": (Role.SIZE, event.height),
    }[name]


def _measure_change(scope: Scope, series: SyntheticSeries) -> tuple[float, float]:
    """Return the initial level and the signed change that a `{percent}` slot refers to."""
    baseline = series.baseline
    if segment := _find_component(SegmentSpec, series.spec, scope, skip_flat=True):
        return baseline[segment.start], baseline[segment.end] - baseline[segment.start]
    if event := _find_component(EventSpec, series.spec, scope):
        return baseline[max(0, event.positions[0] - 1)], event.height * (-1 if event.sign == "-" else 1)
    raise KeyError("percent")


def draw_scale_and_offset(x: np.ndarray, random: Random, bounds: str | None = None) -> tuple[float, float]:
    """Map `x` into `bounds` ("low:high") or, by default, to a random magnitude and sign typical of real data."""
    if bounds:
        low, high = map(float, bounds.split(":"))
        value_range = (high - low) * random.uniform(0.3, 1)
        minimum = random.uniform(low, high - value_range)
    else:
        value_range = 10 ** (random.uniform(-0.3, 3.3) if random.random() < 0.75 else random.uniform(-4, 9))
        relative_minima = (
            random.uniform(0, 1),
            0,
            10 ** random.uniform(0, 2),
            random.uniform(-1, 0),
            -0.5,
            -random.uniform(1, 4),
        )
        minimum = value_range * random.choices(relative_minima, (45, 10, 18, 14, 7, 6))[0]
    scale = value_range / (np.ptp(x) or 1)
    return scale, minimum - scale * x.min()


@dataclass
class ValueFormat:
    """The format of all Role.VALUE numbers in one caption."""

    decimals: int
    prefix: str
    suffix: str
    notation: str

    @classmethod
    def draw_parameters(cls, value_range: float, random: Random) -> "ValueFormat":
        decimals = random.choice((1, 1, 2, 2, 3)) - math.floor(math.log10(value_range))
        unit_draw = random.random()
        notation = random.choices(("plain", "commas", "short", "long", "words", "scientific"), (40, 35, 12, 7, 4, 2))[0]
        return cls(
            decimals,
            random.choice(CURRENCY_PREFIXES) * (unit_draw < 0.1),
            random.choice(UNIT_SUFFIXES) * (unit_draw > 0.85),
            notation,
        )

    def format_value(self, value: float, omit_unit: bool) -> str:
        value = round(float(value), self.decimals) + 0.0
        magnitude, scale_suffix = abs(value), ""
        if self.notation == "words" and value == int(value) and magnitude < len(ONES):
            return "minus " * (value < 0) + ONES[int(magnitude)]
        if self.notation in ("short", "long") and magnitude >= 1e3:
            power = min(3, int(math.log10(magnitude)) // 3)
            scale_suffixes = ("k", "M", "bn") if self.notation == "short" else (" thousand", " million", " billion")
            magnitude, scale_suffix = magnitude / 1000**power, scale_suffixes[power - 1]
        digits = format(magnitude, {"commas": ",.12g", "scientific": ".3e"}.get(self.notation, ".12g"))
        prefix, suffix = ("", "") if omit_unit or scale_suffix else (self.prefix, self.suffix)
        return "-" * (value < 0) + prefix + digits + scale_suffix + suffix


def _format_integer(role: Role, number: int, modifier: str | None, length: int, random: Random) -> str:
    if role == Role.POSITION and modifier == "%":
        percent = 100 * number / max(1, length - 1)
        return tag_number(
            str(5 * round(percent / 5) if random.random() < 0.6 else round(percent)), Role.POSITION_PERCENT
        )
    if role == Role.POSITION and modifier == "left":
        return tag_number(str(length - number), Role.FROM_END)
    number += role == Role.POSITION
    if modifier == "th":
        return tag_number(format_ordinal(number), role)
    if number < len(ONES) and random.random() < (0.55 if role in (Role.COUNT, Role.CYCLES) else 0.1):
        return tag_number(ONES[number], role)
    digits = f"{number:,}" if random.random() < 0.3 and role else f"{number}"
    return tag_number(digits, role) + ".0" * (role == Role.POSITION and random.random() < 0.05)


def fill_slots(expansion: Expansion, series: SyntheticSeries, random: Random) -> tuple[str, float, float]:
    """Return the tagged caption, and the scale and offset that map `series.values` to the numbers in it."""
    slots = list(zip(SLOT_REGEX.finditer(expansion.text), expansion.scopes, strict=True))
    if not slots:
        return expansion.text, 1.0, 0.0
    x, settings = series.values, series.spec.settings
    scale, offset = draw_scale_and_offset(x, random, settings.get("range"))
    # A percentage depends on the final scale and offset, so it is computed from `changes` below.
    numbers = [
        (Role.PERCENT, 0.0) if slot[1] == "percent" else _evaluate_slot(slot[1], scope, series, random)
        for slot, scope in slots
    ]
    changes = [_measure_change(scope, series) for slot, scope in slots if slot[1] == "percent"]
    levels = [number for role, number in numbers if role == Role.VALUE]
    if not any(role in (Role.VALUE, Role.SIZE, Role.PERCENT) for role, _ in numbers):
        scale, offset = 1.0, 0.0
    elif "zero" in settings:
        offset = -scale * _evaluate_slot("zero", (), series, random)[1]
    elif changes:
        offset = scale * (abs(changes[0][1]) * 100 / random.choice(PERCENT_CHANGES) - changes[0][0])
    elif levels and random.random() < 0.6:  # map the extreme levels to round numbers, as in typical prompts
        step = 10 ** math.floor(math.log10(scale * (np.ptp(x) or 1))) / random.choice((1, 2, 2, 10))
        low, high = (step * round((scale * level + offset) / step) for level in (min(levels), max(levels)))
        if high > low and max(levels) - min(levels) > 0.2 * np.ptp(x):
            scale = (high - low) / (max(levels) - min(levels))
        offset = low - scale * min(levels)

    value_format = ValueFormat.draw_parameters(scale * (np.ptp(x) or 1), random)

    def format_slot(slot: re.Match[str]) -> str:
        role, number = numbers.pop(0)
        if role == Role.PERCENT:
            level, change = changes.pop(0)
            if scale * level + offset <= 0:
                raise InfeasibleSpecError("{percent} requires a positive initial level")
            return tag_number(f"{100 * abs(scale * change) / (scale * level + offset):.0f}", role)
        if slot[1] == "zero":
            return tag_number(random.choice(("zero", "0")), role)
        if role == Role.VALUE:
            return tag_number(value_format.format_value(scale * number + offset, bool(slot[2])), role)
        if role == Role.SIZE:
            return tag_number(f"{float(f'{scale * number:.2g}'):.12g}", role)
        return _format_integer(role, int(number), slot[3], len(x), random)

    return SLOT_REGEX.sub(format_slot, expansion.text), scale, offset
