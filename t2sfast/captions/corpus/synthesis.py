"""Synthesize a random series from its specification, scaled so that its main component has a range of about 1."""

from dataclasses import dataclass
from random import Random

import numpy as np

from t2sfast.captions.corpus.events import draw_events
from t2sfast.captions.corpus.noise import NoiseModel, draw_random_walk
from t2sfast.captions.corpus.seasonality import Wave
from t2sfast.captions.corpus.synthetic_spec import SyntheticSpec
from t2sfast.captions.corpus.trend import draw_trend


@dataclass
class SyntheticSeries:
    spec: SyntheticSpec
    values: np.ndarray
    baseline: np.ndarray  # trend plus level shifts
    noise: np.ndarray
    wave: Wave | None
    noise_model: NoiseModel
    is_featureless: bool  # constant apart from weak noise, so it must not be rescaled to the unit range


def synthesize_series(
    spec: SyntheticSpec, length: int, slots: set[str], random: Random, rng: np.random.Generator
) -> SyntheticSeries:
    """`slots` names the numbers that the caption states. Those are drawn from wider ranges than unstated ones."""
    settings = spec.settings
    baseline = draw_trend(spec.segments, length, slots, random)
    wave = Wave.draw_parameters(spec, length, slots, random) if "wave" in settings else None
    if wave and spec.has_trend:
        baseline *= wave.trend_scale
    values = baseline + wave.evaluate_at(np.arange(length)) if wave else baseline.copy()
    if "walk" in settings:
        values += draw_random_walk(length, rng, is_bridge=spec.has_trend or wave is not None)

    signal_std = float(values.std())
    level_shifts, transients = draw_events(spec.events, length, signal_std, slots, random)
    values += level_shifts + transients
    is_constant = signal_std == 0 and not spec.events
    noise_model = NoiseModel.draw_parameters(spec, length, float(values.std()), is_constant, random)
    noise = noise_model.draw_noise(length, rng, settings.get("vol"))
    has_strong_noise = settings.get("noise") in ("high", "extreme", "wiggle") or "vol" in settings
    return SyntheticSeries(
        spec, values + noise, baseline + level_shifts, noise, wave, noise_model, is_constant and not has_strong_noise
    )
