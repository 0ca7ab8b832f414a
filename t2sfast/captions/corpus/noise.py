"""The noise component of a synthetic series."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from t2sfast.captions.corpus.synthetic_spec import SyntheticSpec
from t2sfast.models.t2s.constants import EVENT_REGIONS

# Range of the noise's standard deviation, as a fraction of the signal's, for each `noise=` setting.
RELATIVE_STD_RANGES = {
    "none": (0.0, 0.0),
    "low": (0.04, 0.11),
    "high": (0.2, 0.42),
    "extreme": (0.55, 0.9),
    "wiggle": (0.0, 0.0),
}
FEATURELESS_STD = 0.12  # replaces the zero standard deviation of a constant signal


def draw_random_walk(length: int, rng: np.random.Generator, is_bridge: bool) -> np.ndarray:
    """With `is_bridge`, return a scaled-down Brownian bridge, which does not mask the signal that it is added to."""
    walk = rng.standard_normal(length).cumsum() / math.sqrt(length)
    return rng.uniform(0.2, 0.4) * (walk - np.linspace(walk[0], walk[-1], length)) if is_bridge else walk


def _draw_lowpass_noise(length: int, cutoff_bin: int, rng: np.random.Generator) -> np.ndarray:
    """Return smooth noise with standard deviation 1 and about `cutoff_bin` turning points."""
    spectrum = rng.standard_normal(2 * cutoff_bin + 1) * np.exp(2j * np.pi * rng.random(2 * cutoff_bin + 1))
    spectrum *= np.exp(-((np.arange(len(spectrum)) / cutoff_bin) ** 2)) * (np.arange(len(spectrum)) > 1)
    y = np.interp(np.linspace(0, 0.8 * 1024, length), np.arange(1024), np.fft.irfft(spectrum, 1024))
    return (y - y.mean()) / (y.std() + 1e-12)


@dataclass
class NoiseModel:
    """The sum of truncated AR(1) noise and low-pass drift."""

    std: float  # of the AR(1) noise
    ar_coefficient: float
    drift_std: float
    drift_cutoff_bin: int
    envelope_shape: float  # in [0, 1); sets the exponent or the width of the volatility envelope

    @classmethod
    def draw_parameters(
        cls, spec: SyntheticSpec, length: int, signal_std: float, is_featureless: bool, random: Random
    ) -> "NoiseModel":
        level = spec.settings.get("noise")
        reference_std = FEATURELESS_STD if is_featureless else signal_std
        if spec.events and all(event.kind != "jump" for event in spec.events):
            # Narrow events set the range of the series, but contribute little to `signal_std`.
            reference_std = max(0.7 * reference_std, 0.19 if level else 0.14)
        if level:
            relative_std, relative_drift = (
                random.uniform(*RELATIVE_STD_RANGES[level]),
                random.uniform(0.2, 0.35) * (level == "wiggle"),
            )
        elif is_featureless:
            relative_std, relative_drift = random.uniform(0.04, 0.3), random.uniform(0, 0.08)
        else:
            noiseless_probability = (
                0.6 if spec.settings.get("wave") in ("sine", "square", "saw", "rsaw", "triangle") else 0.2
            )
            relative_std = 0.0 if random.random() < noiseless_probability else random.uniform(0.02, 0.12)
            relative_drift = random.uniform(0, 0.07) * (relative_std > 0)
        if "vol" in spec.settings:
            relative_std = random.uniform(0.35, 0.6)
        if length < 16 and not is_featureless:
            relative_std *= length / 16
        ar_coefficient = random.uniform(0.2, 0.5 if level in ("high", "extreme") else 0.8) * (random.random() < 0.4)
        return cls(
            relative_std * reference_std,
            ar_coefficient,
            relative_drift * reference_std,
            random.randint(6, 20),
            random.random(),
        )

    def draw_noise(self, length: int, rng: np.random.Generator, volatility: str | None = None) -> np.ndarray:
        taps = self.ar_coefficient ** np.arange(8)
        noise = self.std * np.convolve(rng.standard_normal(length + 7), taps / np.linalg.norm(taps), "valid")
        u = np.linspace(0, 1, length)
        if volatility in ("grow", "fade"):
            noise *= 0.08 + 1.2 * (u if volatility == "grow" else 1 - u) ** (1 + self.envelope_shape)
        elif volatility:
            low, high = EVENT_REGIONS[volatility]
            margin = 0.09 + 0.03 * self.envelope_shape
            noise *= np.where((u > low - margin) & (u < high + margin), 1.2, 0.12)
        return (
            noise + self.drift_std * _draw_lowpass_noise(length, self.drift_cutoff_bin, rng)
            if self.drift_std
            else noise
        )
