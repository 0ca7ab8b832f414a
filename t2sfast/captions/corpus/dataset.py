"""The bundled model's corpus: an infinite, seeded stream of synthetic, real and TRUCE examples."""

from collections.abc import Sequence
from contextlib import suppress
from random import Random

import numpy as np

from t2sfast.captions.analysis.phase import estimate_history_periodicities, estimate_initial_phase
from t2sfast.captions.corpus.augmentation import augment_caption
from t2sfast.captions.corpus.example import Example
from t2sfast.captions.corpus.real import caption_window, draw_window
from t2sfast.captions.corpus.seasonality import draw_implied_length
from t2sfast.captions.corpus.slots import draw_scale_and_offset
from t2sfast.captions.corpus.synthetic import draw_caption_template, synthesize_example
from t2sfast.captions.corpus.synthetic_spec import InfeasibleSpecError
from t2sfast.captions.corpus.truce import TruceSampler
from t2sfast.captions.description.describe import TaggedCaption, write_tagged_caption
from t2sfast.data.public import PublicData
from t2sfast.models.t2s.constants import PERIODICITIES
from t2sfast.models.t2s.known_context import get_context_limit
from t2sfast.tokenization.number_parser import find_numbers
from t2sfast.tokenization.number_roles import Role

MAX_LENGTH = 16384
# "grammar": a synthetic series with the caption that specified it. "described": one with a caption from `describe`.
SOURCE_WEIGHTS = {"grammar": 68, "described": 12, "real": 18, "truce": 2}
COMMON_LENGTHS = (24, 24, 30, 48, 48, 50, 60, 64, 72, 96, 96, 96, 100, 100, 120, 128, 144, 168, 192, 200, 256, 365)
LENGTH_RANGE_WEIGHTS = {
    (2, 12): 4,
    (12, 48): 14,
    (48, 128): 22,
    (128, 384): 18,
    (384, 2048): 11,
    (2048, 1.15 * MAX_LENGTH): 5,
}


def _draw_length(random: Random) -> int:
    if random.random() < 0.26:
        return random.choice(COMMON_LENGTHS)
    low, high = random.choices(list(LENGTH_RANGE_WEIGHTS), list(LENGTH_RANGE_WEIGHTS.values()))[0]
    return min(MAX_LENGTH, round(low * (high / low) ** random.random()))


def _draw_context_lengths(length: int, random: Random) -> tuple[int, int]:
    """Return the numbers of context points before and after a span of `length` points."""
    if random.random() > (0.16 if length < 2048 else 0.07):
        return 0, 0
    limit = min(get_context_limit(length), (MAX_LENGTH - length) // 2)
    before, after = (
        random.choice((limit, round(limit * random.random()), int(limit ** random.random()))) for _ in range(2)
    )
    return random.choices(((before, 0), (before, after), (0, after)), (62, 30, 8))[0]


def _draw_known_mask(example: Example, random: Random, rng: np.random.Generator) -> np.ndarray | None:
    """Mark the context as known and, in some examples, random points or blocks inside the span."""
    start, length = example.span
    mask = np.ones(len(example.values), bool)
    mask[start : start + length] = False
    if length > 4 and random.random() < (0.2 if mask.any() else 0.025):
        block_length = random.choice((1, 1, max(1, round(length * random.uniform(0.02, 0.25)))))
        mask[start + 1 : start + length - 1] = (rng.random(length) < 0.03 * 25 ** random.random()).repeat(block_length)[
            : length - 2
        ]
    return mask if mask.any() else None


def _apply_default_scale(example: Example, is_featureless: bool, random: Random) -> np.ndarray:
    """Return the values in the documented default scale, unless the caption's numbers determine the scale."""
    numbers = find_numbers(example.caption)
    x, span_values, roles = example.values, example.span_values, set(numbers.roles)
    value_range = np.ptp(span_values) or 1.0
    levels = {value for value, role in zip(numbers.values, numbers.roles, strict=True) if role == Role.VALUE}
    if len(levels) == 1 and not roles & {Role.SIZE, Role.PERCENT}:
        level = levels.pop()
        relative_range = random.uniform(0.015, 0.08) if is_featureless else random.uniform(0.35, 0.95) if level else 1
        return level + (x - level) * (abs(level) or 1) * relative_range / max(
            value_range, np.abs(span_values - level).max()
        )
    if levels:
        return x
    if Role.SIZE in roles:
        return x - (span_values.mean() if is_featureless or example.periodicity[0] else span_values[0])
    if Role.PERCENT in roles and span_values.max() > 0:
        return x / np.abs(span_values).max()
    return 0.5 + x - span_values.mean() if is_featureless else (x - span_values.min()) / value_range


def set_periodicity(example: Example, period: float | None, roles: Sequence[int], random: Random) -> None:
    """Label `example` as periodic with `period` points per cycle, if PERIODICITIES has an entry for that."""
    source = "quoted period" if Role.PERIOD in roles else "quoted cycles" if Role.CYCLES in roles else None
    entry = (source, 1) if source else ("period", period)
    if period and entry in PERIODICITIES:
        caption_fixes_phase = Role.POSITION in roles or roles.count(Role.VALUE) > 2
        phase = random.random() if caption_fixes_phase else estimate_initial_phase(example.span_values, period)
        example.control_indices, example.periodicity = (PERIODICITIES.index(entry), 0, 0, 0), (1 / period, phase, 0.0)


def _build_example(caption: TaggedCaption, values: np.ndarray, start: int, length: int, random: Random) -> Example:
    example = Example(caption.text, values, (start, length))
    if caption.period:
        set_periodicity(example, caption.period, find_numbers(caption.text).roles, random)
    if start and (history_periodicity := estimate_history_periodicities([values[:start]])[0])[0]:
        example.periodicity = history_periodicity
    return example


def _draw_synthetic_example(random: Random, rng: np.random.Generator) -> tuple[Example, bool]:
    while True:
        expansion = draw_caption_template(random)
        for attempt in range(6):
            # Randomly combined rules can yield a slot that the specification lacks: KeyError or IndexError.
            with suppress(InfeasibleSpecError, KeyError, IndexError):
                length = draw_implied_length(expansion, random)
                if not length or length > MAX_LENGTH or attempt or random.random() >= 0.75:
                    length = _draw_length(random)
                return synthesize_example(expansion, length, random, rng, *_draw_context_lengths(length, random))


class Corpus:
    """Without `public_data`, every example is synthetic. `vocabulary` supplies the distractor words."""

    def __init__(self, public_data: PublicData | None, vocabulary: Sequence[str]) -> None:
        self.public_data = public_data
        self.distractors = [
            word for word in vocabulary if word.isalpha() and len(word) > 3 and not find_numbers(word).values
        ]
        self.truce_sampler = TruceSampler(public_data.truce) if public_data and public_data.truce else None

    def draw_batch(self, count: int, seed: int, index: int) -> list[Example]:
        """Return batch number `index` of the stream for `seed`, with `count` examples."""
        rng = np.random.default_rng([seed, index])
        random, examples = Random(rng.random()), []
        for source in random.choices(list(SOURCE_WEIGHTS), list(SOURCE_WEIGHTS.values()), k=count):
            example, is_featureless = self._draw_example(source, random, rng)
            example.values = _apply_default_scale(example, is_featureless, random)
            example.known = _draw_known_mask(example, random, rng)
            example.caption = augment_caption(example.caption, self.distractors, random)
            examples.append(example)
        return examples

    def _draw_example(self, source: str, random: Random, rng: np.random.Generator) -> tuple[Example, bool]:
        """Return an example, and whether it is featureless (constant apart from weak noise)."""
        if source == "truce" and self.truce_sampler:
            caption, values = self.truce_sampler.draw_pair(random)
            return Example(caption, values, (0, len(values))), False
        if source == "real" and self.public_data:
            length = random.choice((24, 48, 96)) if random.random() < 0.35 else _draw_length(random)
            if window := draw_window(self.public_data, length, _draw_context_lengths(length, random), rng):
                return _build_example(caption_window(window, rng), window.values, window.start, length, random), False
        example, is_featureless = _draw_synthetic_example(random, rng)
        if source == "grammar" or is_featureless:
            return example, is_featureless
        scale, offset = draw_scale_and_offset(example.values, random)
        example.values = scale * example.values + offset
        return _build_example(
            write_tagged_caption(example.span_values, rng), example.values, *example.span, random
        ), False
