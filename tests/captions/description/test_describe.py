"""These tests parse the numbers and verbs of a caption, and compare them with the series."""

import re
import subprocess
import sys
from collections.abc import Iterator
from itertools import pairwise
from random import Random
from typing import Any

import numpy as np
import pandas as pd
import pytest

from t2sfast.captions.analysis.features import extract_features
from t2sfast.captions.description.chronological import write_chronological_caption
from t2sfast.captions.description.context import (
    BAND_NAMES,
    REGION_NAMES,
    CaptionContext,
    get_band_name,
    get_region_name,
)
from t2sfast.captions.description.describe import describe, describe_batch, write_tagged_caption
from t2sfast.tokenization.number_parser import find_numbers
from t2sfast.tokenization.number_roles import TAG_PATTERN, Role, strip_tags

NUMBER_PATTERN = r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)"
RISE_VERBS_PATTERN = "rises|climbs|surges|shoots up|jumps|edges up"
FALL_VERBS_PATTERN = "falls|drops|declines|sinks|plunges|eases|dips|slips"
# The relative position and the height that each named bin denotes.
REGION_CENTERS = dict(zip(REGION_NAMES, (0.05, 0.15, 0.25, 0.33, 0.42, 0.5, 0.58, 0.67, 0.75, 0.85, 0.95), strict=True))
BAND_CENTERS = dict(zip(BAND_NAMES, (0.05, 0.2, 0.36, 0.5, 0.64, 0.8, 0.95), strict=True))


def generate_random_series(
    count: int, lengths: tuple[int, ...] = (2, 3, 7, 12, 24, 48, 96, 161, 700)
) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    for _ in range(count):
        n = int(rng.choice(lengths))
        t, noise = np.linspace(0, 1, n), rng.normal(size=n)
        components = [
            rng.normal(size=n).cumsum() / n**0.5,
            np.sin(rng.uniform(1, 60) * t),
            rng.normal() * t,
            t > rng.random(),
            3 * rng.choice([-1, 1]) * (rng.random(n) < 2 / n),
            0.3 * noise * t,
        ]
        x = sum(component for component in components if rng.random() < 0.4) + rng.choice([0.001, 0.03, 0.3]) * noise
        yield (x + rng.choice([0, 5, -50])) * 10.0 ** rng.integers(-4, 7)


def count_numerals(text: str) -> int:
    return len(re.findall(NUMBER_PATTERN, text))


def test_default_caption_is_deterministic_and_within_limits() -> None:
    for x in generate_random_series(300):
        text = describe(x)
        assert 3 <= len(text.split()) <= 100 and count_numerals(text) <= 12, text
        assert text == describe(x) and not re.search(TAG_PATTERN, text)


@pytest.mark.parametrize("words", [3, 5, 12, 30, 60])
def test_word_limit_applies_to_every_style(words: int) -> None:
    for seed, x in enumerate(generate_random_series(60)):
        for text in (describe(x, words=words), describe(x, words=words, seed=seed)):
            assert len(text.split()) <= words and count_numerals(text) <= 12, text


def test_seeded_captions_are_diverse_and_reproducible() -> None:
    x = next(generate_random_series(1, (96,)))
    texts = [describe(x, seed=seed) for seed in range(30)]
    assert len(set(texts)) >= 28
    assert texts[7] == describe(x, seed=7)


def test_stated_values_positions_and_directions_match_series() -> None:
    checked_count = 0
    for x in generate_random_series(400, (12, 24, 48, 96)):
        text, tolerance = describe(x), np.ptp(x) / 100
        for value, position in re.findall(rf"(?:to|of|reaches) {NUMBER_PATTERN} (?:at|by) point (\d+)", text):
            assert abs(x[int(position) - 1] - float(value)) <= tolerance, text
            checked_count += 1
        for kind, value in re.findall(rf"(peak|maximum|low|minimum) of {NUMBER_PATTERN}", text):
            assert abs(float(value) - (x.max() if kind in ("peak", "maximum") else x.min())) <= tolerance, text
        for value in re.findall(rf"(?:starts|begins|opens) at {NUMBER_PATTERN}", text):
            assert abs(float(value) - x[0]) <= tolerance, text
        for value in re.findall(rf"(?:end|finish) at {NUMBER_PATTERN}", text):
            assert abs(float(value) - x[-1]) <= tolerance, text
        clauses = [re.search(r"(?:at|by) point (\d+)$", clause) for clause in re.split(r"[,.] | and ", text)]
        for previous_match, next_match in pairwise(clauses):
            if (
                previous_match
                and next_match
                and (verb := re.search(f"({RISE_VERBS_PATTERN})|{FALL_VERBS_PATTERN}", next_match.string))
            ):
                assert (x[int(next_match[1]) - 1] > x[int(previous_match[1]) - 1]) == bool(verb[1]), text
    assert checked_count > 300


@pytest.mark.parametrize("length", [24, 48, 96])
def test_reconstruction_from_caption_correlates_with_series(length: int) -> None:
    rng, t, correlations = np.random.default_rng(1), np.arange(length), []
    for _ in range(40):
        x = (
            rng.normal(size=length).cumsum()
            + 2 * np.sin(t * np.pi / 12 + rng.uniform(0, 7))
            + rng.normal(0, 0.7, length)
        )
        result = write_chronological_caption(CaptionContext(extract_features(x[None])[0], Random(0)), 100, 12)
        assert result
        plans = result[1]
        times = [
            plan.segment.end
            if plan.has_position
            else REGION_CENTERS[get_region_name(plan.segment.end, length)] * (length - 1)
            for plan in plans[:-1]
        ]
        heights = [
            plan.segment.end_height if plan.has_value else BAND_CENTERS[get_band_name(plan.segment.end_height)]
            for plan in plans
        ]
        reconstruction = np.interp(
            t, np.maximum.accumulate([0, *times, length - 1]), [plans[0].segment.start_height, *heights]
        )
        correlations.append(np.corrcoef(reconstruction, x)[0, 1])
    assert np.mean(correlations) > 0.92


@pytest.mark.parametrize("length", [96, 5000, 1_000_000])
def test_step_and_spike_positions_are_exact(length: int) -> None:
    noise = np.random.default_rng(0).normal(0, 0.01, length)
    step = length * 3 // 7
    assert re.search(rf"until point {step}\b.*jumps", describe(noise + (np.arange(length) >= step)))
    noise[[9, 40, 70]] += 5
    assert re.search(r"(three|3) .*at points 10, 41 and 71", describe(noise))


def test_staircase_is_described_as_jumps() -> None:
    assert describe(np.arange(2000) // 400).count("jumps") == 4


@pytest.mark.parametrize(
    ("wave", "pattern"), [(np.sin, "sin|rounded"), (lambda t: np.sin(t) > 0, "square|rect|on-off")]
)
def test_caption_names_waveform(wave: np.ufunc, pattern: str) -> None:
    assert re.search(pattern, describe(wave(np.linspace(0, 60, 999))))


def test_caption_states_decaying_amplitude() -> None:
    t = np.linspace(0, 1, 999)
    assert re.search("shrink|smaller|die down", describe(np.sin(90 * t) * np.exp(-3 * t)))


def test_caption_states_period_amplitude_and_phase() -> None:
    text = describe(10 + 3 * np.cos(2 * np.pi * (np.arange(240) - 5) / 24))
    assert re.search(r"24 points .*about 3, .*point 6 .*point 18\. .*around 10 ", text), text


@pytest.mark.parametrize(("level", "amplitude"), [(1e9, 1), (0, 1e-12), (0, 1e-300), (-1e20, 1e19), (0, 1.7e308)])
def test_values_are_accurate_at_extreme_magnitudes(level: float, amplitude: float) -> None:
    x = level + amplitude * np.linspace(-1, 1, 12)
    first, last = map(float, re.findall(NUMBER_PATTERN, describe(x)))
    assert abs(first - x[0]) < amplitude / 50 and abs(last - x[-1]) < amplitude / 50
    for seed in range(20):
        assert not re.search(r"\b(inf|nan)\b", describe(x, seed=seed))


@pytest.mark.parametrize("level", [0, -2.5, 1e9, 1234567.25, 3e-9])
def test_caption_of_constant_series_states_its_value(level: float) -> None:
    for words in (3, 100):
        assert [float(number) for number in re.findall(NUMBER_PATTERN, describe([level] * 50, words=words))] == [level]


def test_container_types_agree_and_positions_count_missing_values() -> None:
    x = np.interp(np.arange(30), [0, 19, 29], [1, 20, 10])
    x[:2] = x[5:9] = np.nan
    text = describe(x)
    assert re.search("20 (at|by) point 20", text)
    items: Any = [None if np.isnan(value) else value for value in x.tolist()]
    masked = np.ma.array(np.nan_to_num(x), mask=np.isnan(x))
    for container in (
        items,
        masked,
        pd.Series(x, index=range(100, 130)),
        pd.Series(items, dtype="Float64"),
        pd.DataFrame(x),
    ):
        assert describe(container) == text


@pytest.mark.parametrize(
    ("series", "error", "message"),
    [
        ([], ValueError, "at least 2"),
        ([1, np.nan], ValueError, "at least 2"),
        ([1, np.inf, 2], ValueError, "infinite"),
        (np.ones((3, 2)), ValueError, "one-dimensional"),
        ([[1, 2], [3]], ValueError, "one-dimensional"),
        ("rises", TypeError, "not str"),
        (None, TypeError, "not NoneType"),
        (["1", "2"], TypeError, "not text"),
        ([1j, 2], TypeError, "real numbers"),
        (pd.date_range("2020", periods=3), TypeError, "real numbers"),
    ],
)
def test_describe_rejects_invalid_series(series: list[float], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        describe(series)


def test_describe_rejects_invalid_options() -> None:
    with pytest.raises(ValueError, match="words must be an integer of at least 3"):
        describe([1, 2], words=2)
    with pytest.raises(ValueError, match="seed must be an integer"):
        describe([1, 2], seed=0.5)  # type: ignore[arg-type]


def test_tagged_numbers_are_consistent_with_their_roles() -> None:
    rng, roles = np.random.default_rng(0), set()
    for x in generate_random_series(1500):
        text, period = write_tagged_caption(x, rng, "CPU load" if rng.random() < 0.3 else None)
        n, tolerance = len(x), np.ptp(x) / 100
        assert not re.search(r"[{}<>\[\]*]|  | [,.;](?!\d)|,[,.]|\b(\w+) \1\b", strip_tags(text)), text
        numbers = find_numbers(re.sub(r"a third|two-thirds|three-quarters?", "", text))
        roles |= set(numbers.roles)
        assert (period is not None) == bool({Role.PERIOD, Role.CYCLES} & set(numbers.roles))
        for value, role in zip(numbers.values, numbers.roles, strict=True):
            if role == Role.OTHER:
                assert value == n, text
            elif role == Role.VALUE:
                assert x.min() - tolerance <= value <= x.max() + tolerance, text
            elif role in (Role.POSITION, Role.SPAN, Role.FROM_END):
                assert 1 <= value <= n, text
            elif role == Role.PERIOD:
                assert value == pytest.approx(period, rel=0.025)
            elif role == Role.CYCLES:
                assert period and abs(value - n / period) <= 0.5
        untagged_text = strip_tags(text)
        for kind, value in re.findall(
            rf"(?<!local )(highest|maximum|lowest|minimum)(?: value)? of {NUMBER_PATTERN}", untagged_text
        ):
            assert abs(float(value) - (x.max() if kind in ("highest", "maximum") else x.min())) <= tolerance, text
        if extract_features(x[None])[0].is_exact:
            for value, position in re.findall(rf"(?:to|of) {NUMBER_PATTERN} at point (\d+)", untagged_text):
                assert abs(x[int(position) - 1] - float(value)) <= tolerance, text
    assert roles == set(Role)


@pytest.mark.parametrize("length", [2, 7, 24, 41, 96, 161, 700])
def test_describe_batch_matches_describe_per_series(length: int) -> None:
    rng, t = np.random.default_rng(length), np.arange(float(length))
    series = [np.ones(length), np.ones(5), t // 9, t % 9, (t % 8 == 3) * 1.0]
    for _ in range(4):
        noise = rng.normal(size=length)
        series += [noise, 1e9 * noise.cumsum(), np.sin(t * rng.random()) + 0.1 * noise, noise + 30 * (noise > 2)]
        series.append(np.where((noise > 1) & (t > 1), np.nan, noise.cumsum()))
    assert describe_batch(series) == [describe(values) for values in series]


def test_describe_does_not_import_torch() -> None:
    script = "import sys, t2sfast; t2sfast.describe([1, 3, 2], seed=0); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
