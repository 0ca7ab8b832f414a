"""Caption adherence of the bundled model."""

import json
import runpy
from collections import defaultdict

import numpy as np
import pytest

import t2sfast


def test_reference_prompts_meet_pass_rate(shared):
    is_passing = runpy.run_path(str(shared / "adherence" / "check.py"))["passes"]
    prompts = [json.loads(line) for line in (shared / "adherence" / "prompts.jsonl").read_text().splitlines()]
    captions, lengths = ([prompt[key] for prompt in prompts] for key in ("caption", "length"))
    batches = t2sfast.generate(captions, lengths, samples=16, seed=0)
    groups = defaultdict(list)
    for prompt, batch in zip(prompts, batches, strict=True):
        groups[prompt["group"]] += [is_passing(x, prompt) for x in batch]
    assert np.mean(np.concatenate(list(groups.values()))) >= 0.92
    assert min(map(np.mean, groups.values())) >= 0.8


@pytest.mark.parametrize(("start", "end"), [(20, 80), (0.004, 0.001), (-4e6, 9e6), (-7, -3), (10**9, 10**9 + 10)])
def test_endpoints_match_caption_at_any_magnitude(start, end):
    x = t2sfast.generate(f"goes from {start:,} to {end:,}", 60, samples=8, seed=0)
    assert np.abs(x[:, [0, -1]] - [start, end]).max() < 0.12 * abs(end - start)


@pytest.mark.parametrize(("point", "length"), [(3, 20), (77, 100), (1234, 5000)])
def test_caption_positions_are_one_based(point, length):
    x = t2sfast.generate(f"a single spike at point {point}", length, samples=5, seed=0)
    assert np.median(x.argmax(1)) == point - 1


def test_caption_without_values_gives_unit_scale():
    for x in t2sfast.generate(["declines", "a square wave", "a noisy hump"], 200, seed=0):
        np.testing.assert_allclose([x.min(), x.max()], [0, 1], atol=0.15)
    assert abs(t2sfast.generate("constant", 200, seed=0).mean() - 0.5) < 0.1


def test_long_series_keep_cycles_noise_and_spikes():
    wave, noisy, spiky = t2sfast.generate(
        ["a sine wave with 100 cycles", "a noisy climb", "five spikes"], 16384, seed=0
    )
    assert np.abs(np.fft.rfft(wave))[1:].argmax() + 1 == 100
    assert np.diff(noisy).std() > 0.1 * noisy.std()
    assert 5 <= (spiky > spiky.min() + 0.5 * np.ptp(spiky)).sum() <= 10


def test_samples_differ_in_shape():
    peaks = t2sfast.generate("goes up and comes back down", 200, samples=32, seed=0).argmax(1)
    assert peaks.std() > 6


def test_describe_then_generate_correlates_with_original():
    walks = np.random.default_rng(0).normal(size=(20, 48)).cumsum(1) + 100
    generated = t2sfast.generate([t2sfast.describe(walk) for walk in walks], 48, seed=0)
    assert np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(walks, generated, strict=True)]) > 0.85
