"""The periodic component of a synthetic series."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from t2sfast.captions.corpus.synthetic_spec import InfeasibleSpecError, SyntheticSpec, get_slot_names
from t2sfast.captions.templates.grammar import Expansion
from t2sfast.models.t2s.constants import CHIRP_RATES, CYCLE_COUNTS, PERIODICITIES, PERIODS

INITIAL_PHASES = {"zero": 0.0, "peak": 0.25, "trough": 0.75}
ACTIVE_INTERVALS = {"half1": (-math.inf, 0.5), "middle": (0.3, 0.7), "half2": (0.5, math.inf)}
TREND_SCALE_RANGES = {None: (1.1, 2.4), "small": (3.0, 6.0), "large": (0.8, 1.2)}
MIN_PERIODS = {"sine": 3.0, "triangle": 4.0, "season": 3.5, "square": 4.0, "saw": 5.0, "rsaw": 5.0, "pulse": 5.0}


def _parse_range(setting: str) -> tuple[float, float]:
    low, _, high = setting.partition("-")
    return float(low), float(high or low)


def _draw_log_uniform(low: float, high: float, random: Random) -> float:
    if low > high:
        raise InfeasibleSpecError(f"the range {low} to {high} is empty")
    return low * (high / low) ** random.random()


def draw_implied_length(expansion: Expansion, random: Random) -> int | None:
    """Return cycles * period if the specification fixes both, such as 168 for a week of hourly data, else None."""
    settings = SyntheticSpec(expansion.items).settings
    cycles, period = (settings.get(name, "-") for name in ("cycles", "period"))
    if "cycles" in get_slot_names(expansion):
        multiplier = int(settings.get("per", 1))
        low, high = _parse_range(settings.get("cycles", "2-30" if multiplier == 1 else "2-8"))
        cycles = str(multiplier * round(_draw_log_uniform(low, high, random)))
    return None if "-" in cycles + period else round(float(cycles) * float(period))


def _draw_periodicity(spec: SyntheticSpec, length: int, slots: set[str], random: Random) -> tuple[str, float, float]:
    """Return the (source, factor) of an entry in PERIODICITIES, and the number that the caption states, or 0."""
    settings, multiplier = spec.settings, int(spec.settings.get("per", 1))
    if "cycles" in slots:
        cycle_count = length / _parse_range(settings.get("period", "inf"))[0] / multiplier
        if not cycle_count or not cycle_count.is_integer():
            max_cycles = min(length / 5, 400 if random.random() < 0.6 else 12) / multiplier
            low, high = _parse_range(settings["cycles"]) if "cycles" in settings else (1.6, max_cycles)
            cycle_count = _draw_log_uniform(low, high, random)
        return "quoted cycles", multiplier, max(1, round(cycle_count))
    if "period" in slots:
        low, high = (
            _parse_range(settings["period"])
            if "period" in settings
            else (max(4, length / 500) / multiplier, length / 2 / multiplier)
        )
        return "quoted period", multiplier, max(1, round(_draw_log_uniform(low, high, random)))
    source, factors = (
        ("period", PERIODS) if "period" in settings and "cycles" not in settings else ("cycles", CYCLE_COUNTS)
    )
    min_cycles = 5 if settings.keys() & {"swing", "chirp", "during", "slowwave"} or spec.segments else 3
    default_range = (14, 28) if "weekend" in settings else (min_cycles, min_cycles + 4 + min(20, length // 150))
    low, high = _parse_range(settings[source]) if source in settings else default_range
    candidates = [factor for factor in factors if low <= factor <= high]
    return source, random.choice(candidates) if candidates else min(factors, key=lambda factor: abs(factor - low)), 0


@dataclass
class Wave:
    waveform: str
    length: int
    cycle_count: float
    phase: float  # at index 0, in cycles; the fundamental is a sine
    periodicity_index: int  # into PERIODICITIES
    caption_number: float  # the value of {cycles} or {period}, or 0
    harmonics: list[tuple[float, float]]  # (amplitude, phase), from the second harmonic
    shape_parameter: float  # in [0, 1); sets the duty cycle, the envelope and the secondary cycles
    trend_scale: float
    settings: dict[str, str]
    scale: float = 1.0

    @classmethod
    def draw_parameters(cls, spec: SyntheticSpec, length: int, slots: set[str], random: Random) -> "Wave":
        settings = spec.settings
        waveform = random.choice(("sine", "sine", "season")) if settings["wave"] == "any" else settings["wave"]
        source, factor, caption_number = _draw_periodicity(spec, length, slots, random)
        cycles_or_period = factor * (caption_number or 1)
        cycle_count = cycles_or_period if "cycles" in source else length / cycles_or_period
        if cycle_count < 0.9 or length / cycle_count < MIN_PERIODS[waveform]:
            raise InfeasibleSpecError(f"{cycle_count} {waveform} cycles are too few or too many for {length} points")
        harmonics = [
            (random.uniform(0.1, 0.9) / k, random.random()) for k in range(2, 6) if k < length / cycle_count / 2
        ]
        phase = INITIAL_PHASES.get(settings.get("phase", ""), random.random())
        trend_scale = random.uniform(*TREND_SCALE_RANGES[settings.get("wavesize")])
        index = PERIODICITIES.index((source, factor))
        return cls(
            waveform,
            length,
            cycle_count,
            phase,
            index,
            caption_number,
            harmonics,
            random.random(),
            trend_scale,
            settings,
        )

    @property
    def chirp_index(self) -> int:
        return {"up": 1, "down": 2}.get(self.settings.get("chirp", ""), 0)

    def _evaluate_waveform(self, phase: np.ndarray) -> np.ndarray:
        sine = np.sin(2 * np.pi * phase)
        if self.waveform == "season":
            return 0.8 * (
                sine + sum(a * np.sin(2 * np.pi * (k * phase + b)) for k, (a, b) in enumerate(self.harmonics, 2))
            )
        if self.waveform == "square":
            return np.where(phase % 1 < 0.5, 1.0, -1.0)
        if self.waveform in ("saw", "rsaw"):
            return 2 * ((phase + 0.5) % 1) - 1 if self.waveform == "saw" else 1 - 2 * (phase % 1)
        peak_distance = np.abs((phase + 0.25) % 1 - 0.5)
        if self.waveform == "pulse":
            half_width = max(0.04 + 0.07 * self.shape_parameter, 0.6 * self.cycle_count / self.length)
            return 2 * np.exp(-((peak_distance / half_width) ** 4)) - 1
        return 1 - 4 * peak_distance if self.waveform == "triangle" else sine

    def evaluate_at(self, indices: np.ndarray) -> np.ndarray:
        """Return the wave, with a range of about `scale`, at `indices`, which may lie outside [0, length)."""
        settings, u = self.settings, indices / self.length
        clipped_u = u.clip(0, 1)
        phase = self.phase + self.cycle_count * (u + CHIRP_RATES[self.chirp_index] * clipped_u * (clipped_u - 1))
        y = 0.5 * self._evaluate_waveform(phase)
        if "weekend" in settings:
            y = (y + 0.5) * np.where(
                (phase - np.floor(self.phase + 0.25) + 0.25) % 7 >= 5, 0.4 + 0.3 * self.shape_parameter, 1
            ) - 0.5
        if "slowwave" in settings:
            y += 0.35 * np.sin(2 * np.pi * (u * np.clip(self.cycle_count / 7, 1, 4) + self.shape_parameter))
        if modulation := settings.get("swing"):
            envelope = {"grow": clipped_u, "fade": 1 - clipped_u, "swell": np.sin(np.pi * clipped_u) ** 2}[modulation]
            y *= (
                np.exp((2 + 2 * self.shape_parameter) * (envelope - 1))
                if self.shape_parameter < 0.6
                else 0.06 + 0.94 * envelope
            )
        low, high = ACTIVE_INTERVALS.get(settings.get("during", ""), (-math.inf, math.inf))
        return self.scale * y * ((u >= low) & (u < high))
