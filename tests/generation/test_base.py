import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

import t2sfast
from t2sfast import Generator

CAPTIONS = ["a slow climb", "three spikes", "from 5 down to -2 at point 9", "a wave with a period of 6", "very noisy"]
LENGTHS = [96, 700, 13, 50, 96]


@pytest.fixture(scope="module")
def fp32_generator():
    return Generator.from_pretrained(device="cpu", precision="fp32")


def assert_series_close(actual_series, expected_series, tolerance=2e-3):
    for actual, expected in zip(actual_series, expected_series, strict=True):
        np.testing.assert_allclose(actual, expected, atol=tolerance * max(1, np.ptp(expected)))


def test_generate_returns_requested_lengths():
    lengths = [*range(2, 135), 383, 384, 385, 2047, 2048, 2049, 16383, 16384]
    series = t2sfast.generate("goes up", lengths, seed=0)
    assert [x.shape for x in series] == [(length,) for length in lengths]
    assert all(x.dtype == np.float32 and x[-1] > x[0] for x in series)


def test_generate_output_shapes():
    assert t2sfast.generate("goes up", 10).shape == (10,)
    assert t2sfast.generate("goes up", 10, samples=1).shape == (1, 10)
    assert [x.shape for x in t2sfast.generate(["up", "down"], 10, samples=3)] == [(3, 10)] * 2
    assert t2sfast.generate([], 10) == []


@pytest.mark.parametrize("options", [{}, {"steps": 3}, {"steps": 2, "solver": "midpoint", "guidance": 1}])
def test_row_is_independent_of_batch(fp32_generator, options, monkeypatch):
    full_batch = fp32_generator.generate(CAPTIONS, LENGTHS, samples=3, seed=7, **options)
    for row_count in (1, 3):
        subset = fp32_generator.generate(CAPTIONS[:row_count], LENGTHS[:row_count], samples=2, seed=7, **options)
        assert_series_close(subset, [x[:2] for x in full_batch[:row_count]])
    monkeypatch.setattr(fp32_generator._pipeline, "max_batch_tokens", 40)
    assert_series_close(fp32_generator.generate(CAPTIONS, LENGTHS, samples=3, seed=7, **options), full_batch)


def test_native_backend_matches_pytorch_on_every_isa(fp32_generator, isa):
    reference = Generator.from_pretrained(device="cpu", precision="fp32", backend="torch")
    assert_series_close(
        fp32_generator.generate(CAPTIONS, LENGTHS, seed=0), reference.generate(CAPTIONS, LENGTHS, seed=0)
    )


def test_solvers_converge_to_same_series(fp32_generator):
    euler, midpoint = (
        fp32_generator.generate("goes up", 40, 4, 0, steps=steps, solver=solver)
        for steps, solver in ((128, "euler"), (32, "midpoint"))
    )
    assert np.abs(euler - midpoint).mean() < 0.01


def test_seed_is_reproducible_and_global_rng_state_is_unchanged():
    initial_states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    generator = Generator.from_pretrained()
    first, repeated, other_seed, unseeded, other_unseeded = (
        generator.generate("noisy", 30, seed=seed) for seed in (1, 1, 2, None, None)
    )
    assert np.array_equal(first, repeated)
    assert not np.allclose(first, other_seed)
    assert not np.allclose(unseeded, other_unseeded)
    assert torch.equal(initial_states[0], torch.get_rng_state())
    assert np.array_equal(initial_states[1], np.random.get_state()[1])
    assert initial_states[2] == random.getstate()


def test_generate_accepts_columns_arrays_and_iterators():
    expected = t2sfast.generate(CAPTIONS, LENGTHS, seed=0)
    dataframe = pd.DataFrame({"caption": CAPTIONS, "length": np.array(LENGTHS, float)}, index=[9, 3, 5, 1, 0])
    for columns in (
        (dataframe.caption, dataframe.length),
        map(np.array, (CAPTIONS, LENGTHS)),
        map(iter, (CAPTIONS, LENGTHS)),
    ):
        assert_series_close(t2sfast.generate(*columns, seed=np.int64(0)), expected, 0)


def test_generate_is_thread_safe():
    def generate_rows(seed):
        return t2sfast.generate(CAPTIONS, LENGTHS, seed=seed)

    with ThreadPoolExecutor(4) as pool:
        for seed, series in enumerate(pool.map(generate_rows, range(12))):
            assert_series_close(series, generate_rows(seed), 0.05)


@pytest.mark.parametrize(
    ("captions", "lengths", "options", "error", "message"),
    [
        (["up", " \n"], 9, {}, ValueError, "row 1: the caption is empty"),
        (["up", float("nan")], 9, {}, TypeError, "row 1: the caption must be text"),
        (None, 9, {}, TypeError, "must be text"),
        (["up", "?!"], 9, {}, ValueError, "row 1: the caption has no words"),
        (["up", "up " * 513], 9, {}, ValueError, "row 1: the caption is longer than 512 tokens"),
        ("x" * 10**6, 9, {}, ValueError, "512 tokens"),
        (["up", "先上升，然后下降"], 9, {}, ValueError, "row 1: .*outside the model's vocabulary"),
        ("растёт от 20 до 80", 9, {}, ValueError, "outside the model's vocabulary"),
        ("steigt zuerst langsam und fällt danach", 9, {}, ValueError, "not an English description"),
        ("rises to 1e99", 9, {}, ValueError, "number larger than"),
        (["up", "down"], [9], {}, ValueError, "2 captions but 1 lengths"),
        (["up", "down"], [9, 1], {}, ValueError, "row 1: the length must be an integer from 2 to 16,384"),
        ("up", 16385, {}, ValueError, "16,384"),
        ("up", 9.5, {}, ValueError, "must be an integer"),
        ("up", float("nan"), {}, ValueError, "must be an integer"),
        ("up", "9", {}, TypeError, "row 0: the length"),
        ("up", True, {}, TypeError, "must be an integer"),
        ({"up"}, 9, {}, TypeError, "not a set"),
        (pd.DataFrame({"caption": ["up"]}), 9, {}, TypeError, "not a DataFrame"),
        ("up", 9, {"samples": 0}, ValueError, "samples"),
        ("up", 16384, {"samples": 10**9}, ValueError, "too large for memory"),
        ("up", 9, {"seed": -1}, ValueError, "seed"),
        ("up", 9, {"steps": 0}, ValueError, "steps"),
        ("up", 9, {"guidance": float("nan")}, ValueError, "guidance"),
        ("up", 9, {"solver": "rk4"}, ValueError, "unknown solver"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_generate_rejects_invalid_input(captions, lengths, options, error, message):
    with pytest.raises(error, match=message):
        t2sfast.generate(captions, lengths, **options)


def test_generate_accepts_caption_of_maximum_length():
    assert np.isfinite(t2sfast.generate("up " * 512, 9)).all()
