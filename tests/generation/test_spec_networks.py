"""The statistics of the bundled texture model's output, and the loading of that model and the caption parser."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import torch

from t2sfast import Generator, SeriesSpec
from t2sfast.generation import spec_networks
from t2sfast.generation.spec_networks import TorchSpecNetworks
from t2sfast.generation.texture import sample_textures
from t2sfast.models.t2s.texture_kinds import BEAT_LENGTH, BLOCK_LENGTH, R_PEAK_INDEX, RESIDUAL_COUNT, TextureKind
from t2sfast.ops import Runtime

CPU = torch.device("cpu")
NETWORKS = TorchSpecNetworks(CPU, Runtime.resolve(CPU))


@cache
def sample_kind(kind, length=BLOCK_LENGTH, count=64):
    zeros = np.zeros(count, int)
    return np.stack(sample_textures(NETWORKS.denoise, zeros + kind, zeros + length, 0, zeros, np.arange(count), zeros))


def compute_autocorrelation(values, lag=1):
    return np.corrcoef(values[:, lag:].ravel(), values[:, :-lag].ravel())[0, 1]


def compute_mean_days(kind):
    """Return the mean weekday and the mean weekend day."""
    week = sample_kind(kind).reshape(-1, 7, 24).mean(0)
    return week[:5].mean(0), week[5:].mean(0)


@pytest.mark.parametrize("kind", list(TextureKind)[:RESIDUAL_COUNT], ids=lambda kind: kind.name)
def test_residual_is_standardized(kind):
    assert abs(sample_kind(kind).mean()) < 0.06
    assert sample_kind(kind).std() == pytest.approx(1, abs=0.07)


def test_white_noise_is_gaussian_and_sums_to_random_walk():
    values = sample_kind(TextureKind.WHITE, 1024, 256)
    assert (values**4).mean() == pytest.approx(3, abs=0.15)
    assert max(abs(compute_autocorrelation(values, lag)) for lag in (1, 2, 3, 4, 24)) < 0.01
    for length in (4, 64, 1024):
        assert values.reshape(-1, length).sum(1).std() == pytest.approx(length**0.5, rel=0.12)


def test_returns_are_uncorrelated_with_fat_tails_and_volatility_clusters():
    values = sample_kind(TextureKind.RETURNS)
    assert abs(compute_autocorrelation(values)) < 0.04
    assert compute_autocorrelation(np.abs(values), 5) > 0.1
    assert (values**4).mean() > 4.5


def test_latency_is_right_skewed():
    assert (sample_kind(TextureKind.LATENCY) ** 3).mean() > 1


@pytest.mark.parametrize(
    ("kind", "peak_hours"),
    [
        (TextureKind.WEB_WEEK, range(10, 22)),
        (TextureKind.LOAD_WEEK, range(12, 21)),
        (TextureKind.SOLAR_WEEK, range(11, 14)),
        (TextureKind.TEMPERATURE_WEEK, range(14, 17)),
    ],
)
def test_profile_is_low_at_night_and_peaks_at_expected_hour(kind, peak_hours):
    weekday, _ = compute_mean_days(kind)
    assert weekday.argmax() in peak_hours
    assert weekday[3] < 0.25 < 0.8 < weekday.max() < 1.1


def test_road_profile_has_two_rush_hours_only_on_weekdays():
    weekday, weekend = compute_mean_days(TextureKind.ROAD_WEEK)
    assert min(weekday[7:9].max(), weekday[16:18].max()) > weekday[11] + 0.15
    assert weekend[7] < weekend[11]


def test_solar_profile_is_near_zero_at_night():
    assert np.abs(sample_kind(TextureKind.SOLAR_WEEK).reshape(-1, 24)[:, [22, 23, 0, 1, 2]]).mean() < 0.01


def test_heartbeat_peaks_at_fixed_index():
    beats = sample_kind(TextureKind.HEARTBEAT).reshape(-1, BEAT_LENGTH)
    assert (beats.argmax(1) == R_PEAK_INDEX).all()
    np.testing.assert_allclose(beats.max(1), 1)


def test_native_back_end_matches_pytorch_and_is_independent_of_batch():
    kinds = np.arange(len(TextureKind))
    noise = np.random.default_rng(0).standard_normal((len(kinds), BLOCK_LENGTH), np.float32)
    native = TorchSpecNetworks(CPU, Runtime("native", "fp32"))
    blocks = native.denoise(kinds, noise)
    np.testing.assert_allclose(blocks, TorchSpecNetworks(CPU, Runtime()).denoise(kinds, noise), atol=1e-3)
    assert np.array_equal(copy.deepcopy(native).denoise(kinds[3:4], noise[3:4]), blocks[3:4])


def test_parser_shares_tokenizer_with_bundled_model():
    pipeline = Generator.from_pretrained(device="cpu")._pipeline
    assert pipeline.spec_networks.tokenizer is pipeline.tokenizer


def test_concurrent_first_calls_agree_and_leave_global_rng_state_unchanged():
    spec_networks._load_shared_network.cache_clear()
    generator, rng_state = Generator.from_pretrained(device="cpu"), torch.get_rng_state()
    prompts = ["rises", SeriesSpec.from_dict({"components": [{"kind": "noise", "std": 2}]})]
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: generator.generate(prompts, 48, seed=0), range(3))
    assert all(np.array_equal(first, other) for other in others)
    assert torch.equal(torch.get_rng_state(), rng_state)
