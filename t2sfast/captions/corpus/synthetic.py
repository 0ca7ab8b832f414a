"""Corpus examples from the phrase grammar: a caption template is drawn first, then a series that matches it."""

from random import Random

import numpy as np

from t2sfast.captions.corpus.events import EVENT_POSITION_SLOTS
from t2sfast.captions.corpus.example import Example
from t2sfast.captions.corpus.noise import draw_random_walk
from t2sfast.captions.corpus.seasonality import Wave
from t2sfast.captions.corpus.slots import fill_slots
from t2sfast.captions.corpus.synthesis import SyntheticSeries, synthesize_series
from t2sfast.captions.corpus.synthetic_spec import InfeasibleSpecError, SegmentSpec, SyntheticSpec, get_slot_names
from t2sfast.captions.corpus.trend import draw_trend
from t2sfast.captions.templates.expander import Expander
from t2sfast.captions.templates.grammar import PHRASES_DIRECTORY, Expansion, SpecItem, load_grammar
from t2sfast.models.t2s.constants import CHIRP_RATES, EVENT_REGIONS, PARSED_COUNT_INDEX

PHASE_DETERMINING_SLOTS = {"start", "end", "pmax", "pmin"}


def draw_caption_template(random: Random) -> Expansion:
    (verb_form,) = random.choices(("s", "ed", "base"), (80, 17, 3))
    return Expander(load_grammar(PHRASES_DIRECTORY), random).expand_template("caption", verb_form)


def _draw_context(
    series: SyntheticSeries, wave: Wave | None, indices: np.ndarray, random: Random, rng: np.random.Generator
) -> np.ndarray:
    """Extend `series` to `indices`, ordered outward from one end, with a new trend, `wave` and the same noise model."""
    length = len(indices) + 1
    segments = [SegmentSpec(random.choice((-1, 0, 1))) for _ in range(min(length - 1, random.choice((0, 1, 1, 2, 3))))]
    trend = draw_trend(segments, length, set(), random) * random.uniform(0.1, 1)
    if random.random() < 0.3:
        trend += draw_random_walk(length, rng, is_bridge=False) * random.uniform(0.05, 0.3)
    edge = 0 if indices[0] < 0 else len(series.values) - 1
    signal = trend + wave.evaluate_at(np.append(edge, indices)) if wave else trend
    return (signal - signal[0] + series.values[edge] - series.noise[edge] + series.noise_model.draw_noise(length, rng))[
        1:
    ]


def synthesize_example(
    expansion: Expansion,
    length: int,
    random: Random,
    rng: np.random.Generator,
    left_context: int = 0,
    right_context: int = 0,
) -> tuple[Example, bool]:
    """Return an example with a span of `length` points between the given context lengths, and `is_featureless`."""
    spec, slots = SyntheticSpec(expansion.items), get_slot_names(expansion)
    if spec.events and "count" in slots and (event := spec.events[-1]).max_count == 1:
        event.min_count = event.max_count = round(1.6 * (6 if random.random() < 0.85 else 12) ** random.random())
    if len(spec.events) == 1:
        event = spec.events[0]
        event.min_count = max(event.min_count, 3 * ("at3" in slots), 2 * ("at2" in slots))
        event.max_count = max(event.max_count, event.min_count)
    series = synthesize_series(spec, length, slots, random, rng)
    wave = context_wave = series.wave
    if wave and random.random() < 0.25:
        context_wave = None
    elif left_context and not wave and random.random() < 0.35:  # a cycle that continues from the history into the span
        period = round(4 * max(1.0, left_context / 10) ** random.random())
        context_wave = Wave.draw_parameters(SyntheticSpec([SpecItem("cycles=2")]), 2 * period, set(), random)
        context_wave.cycle_count, context_wave.length, context_wave.scale = (
            length / period,
            length,
            random.uniform(0.2, 0.7),
        )
        series.values += context_wave.evaluate_at(np.arange(length))
    caption, scale, offset = fill_slots(expansion, series, random)

    arrays = [series.values]
    if left_context:
        history = _draw_context(series, context_wave, -1 - np.arange(left_context), random, rng)[::-1]
        states_start_level = bool(slots & {"start", "u"} or (series.is_featureless and slots & {"mean", "base"}))
        arrays.insert(0, history + states_start_level * (random.random() < 0.5) * random.uniform(-1, 1))
    if right_context:
        arrays.append(_draw_context(series, context_wave, length + np.arange(right_context), random, rng))
    example = Example(caption, scale * np.concatenate(arrays) + offset, (left_context, length))

    if control_wave := wave or context_wave:
        # Inference samples the phase, so training uses the true phase only if the caption does not determine it.
        caption_fixes_phase = "phase" in spec.settings or (slots & PHASE_DETERMINING_SLOTS and not spec.has_trend)
        phase = random.random() if caption_fixes_phase and not left_context else control_wave.phase
        example.periodicity = control_wave.cycle_count / length, phase, CHIRP_RATES[control_wave.chirp_index]
    count_index = region_index = 0
    if spec.events and not slots & {*EVENT_POSITION_SLOTS, "pmax", "pmin"}:
        event = min(spec.events, key=lambda event: (-event.max_count, event.kind != "spike", event.sign))
        count_index = PARSED_COUNT_INDEX if "count" in slots and len(spec.events) == 1 else len(event.positions)
        region_index, example.event_positions = list(EVENT_REGIONS).index(event.sampling_region), event.positions
    example.control_indices = (
        *((wave.periodicity_index, wave.chirp_index) if wave else (0, 0)),
        count_index,
        region_index,
    )
    if not np.isfinite(example.values).all():
        raise InfeasibleSpecError("the series has non-finite values")
    return example, series.is_featureless
