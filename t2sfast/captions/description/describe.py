"""Series to text: `describe` for users, and `write_tagged_caption` for the training corpus."""

from collections.abc import Sequence
from itertools import batched, groupby
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from t2sfast.captions.analysis.features import SeriesFeatures, extract_features
from t2sfast.captions.description.chronological import write_chronological_caption
from t2sfast.captions.description.context import CaptionContext, join_sentences
from t2sfast.captions.description.paragraph import write_paragraph_caption
from t2sfast.captions.description.short import write_minimal_caption, write_short_caption
from t2sfast.tokenization.number_parser import find_numbers
from t2sfast.tokenization.number_roles import Role, strip_tags, tag_number
from t2sfast.utils.validation import to_series, validate_integer

DEFAULT_MAX_WORDS, MAX_NUMBERS = 100, 12
MAX_BATCH_SIZE = 32  # larger batches exceed the CPU cache
STYLE_WEIGHTS = {
    "chronological": 25, "paragraph": 40, "note": 7, "casual": 7, "analyst": 7, "fields": 4, "request": 6, "gist": 4,
}  # fmt: skip


class TaggedCaption(NamedTuple):
    text: str  # each number is tagged with its role
    period: float | None  # set only if `text` states a period or a cycle count


def describe(series: ArrayLike, words: int = DEFAULT_MAX_WORDS, seed: int | None = None) -> str:
    """Write a caption for a series, with at most 12 numbers. Uses no model, and does not import PyTorch.

    Args:
        series: A list, array or pandas column of shape (length,), with at least 2 finite values. NaN marks a
            missing value.
        words: The maximum number of words, at least 3. Default: 100.
        seed: Selects a random caption style and wording. Default: None, for a deterministic chronological caption.

    Returns:
        The caption. Its positions are 1-based, and count missing values too.
    """
    words = validate_integer(words, "words", 3)
    features = _analyze_series(series)
    if seed is not None:
        random = Random(validate_integer(seed, "seed", 0))
        for _ in range(20):
            text = _write_random_style(CaptionContext(features, random))
            if len(text.split()) <= words and len(find_numbers(text).values) <= MAX_NUMBERS:
                return strip_tags(text)
    return strip_tags(_write_default_style(CaptionContext(features, Random(0)), words))


def describe_batch(series: Sequence[np.ndarray]) -> list[str]:
    """Return `describe(x)` for each float64 vector. Consecutive vectors of equal length are analyzed in batches."""
    return [
        strip_tags(_write_default_style(CaptionContext(features, Random(0)), DEFAULT_MAX_WORDS))
        for length, group in groupby(series, len)
        for batch in batched(group, min(MAX_BATCH_SIZE, 1 + 2**16 // length))
        for features in extract_features(np.stack(batch))
    ]


def write_tagged_caption(series: ArrayLike, rng: np.random.Generator, subject: str | None = None) -> TaggedCaption:
    """Write a caption in a random style. `subject` is a singular noun phrase, such as "CPU load"."""
    features = _analyze_series(series)
    text = _write_random_style(CaptionContext(features, Random(rng.random()), subject))
    states_period = tag_number("", Role.PERIOD) in text or tag_number("", Role.CYCLES) in text
    return TaggedCaption(text, features.period if states_period else None)


def _write_random_style(context: CaptionContext) -> str:
    (style,) = context.random.choices(list(STYLE_WEIGHTS), list(STYLE_WEIGHTS.values()))
    if style == "chronological" or context.features.is_constant:
        return _write_default_style(
            context, DEFAULT_MAX_WORDS if context.draw_bernoulli(0.8) else context.random.randint(8, 90)
        )
    return write_paragraph_caption(context) if style == "paragraph" else write_short_caption(context, style)


def _write_default_style(context: CaptionContext, max_words: int) -> str:
    if context.features.is_constant:
        return join_sentences([context.render_rule("constant" if max_words >= 10 else "briefest-constant")])
    result = write_chronological_caption(context, max_words, MAX_NUMBERS)
    return result[0] if result else write_minimal_caption(context, max_words)


def _analyze_series(series: ArrayLike) -> SeriesFeatures:
    values = to_series(series, "series").astype(np.float64, copy=False)
    if (finite_count := np.isfinite(values).sum()) < 2:
        raise ValueError(f"series must have at least 2 non-missing values, got {finite_count}")
    return extract_features(values[None])[0]
