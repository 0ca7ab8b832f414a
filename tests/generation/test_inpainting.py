import numpy as np
import pandas as pd
import pytest

import t2sfast


def append_nans(history, length):
    return np.append(history, np.full(length, np.nan))


@pytest.mark.parametrize(("level", "amplitude"), [(0, 1), (-300, 50), (1e9, 1), (4e-6, 1e-6)])
def test_generate_preserves_known_history_and_continues_at_its_scale(level, amplitude):
    history = level + amplitude * (np.sin(np.arange(96) / 30) + np.random.default_rng(0).normal(0, 0.02, 96))
    x = t2sfast.generate("falls steadily", 144, samples=8, seed=0, known=append_nans(history, 48))
    assert (x[:, :96] == history).all()
    assert np.abs(x[:, 96] - history[-1]).max() < 0.15 * amplitude
    assert (0.2 * amplitude < history[-1] - x[:, -1]).all()
    assert (history[-1] - x[:, -1] < 8 * amplitude).all()


def test_generate_continues_periodic_history_in_phase():
    wave = 10 * np.sin(2 * np.pi * np.arange(20_096) / 24 + 1)
    history = 100 + wave[:20_000] + np.random.default_rng(0).normal(0, 0.5, 20_000)
    x = t2sfast.generate("trends upward", len(wave), seed=0, known=append_nans(history, 96))[-96:]
    assert np.corrcoef(np.diff(x), np.diff(wave[-96:]))[0, 1] > 0.6
    assert x[-24:].mean() > x[:24].mean()


def test_generate_interpolates_sparse_known_points_smoothly():
    known = pd.Series(np.nan, range(100), dtype="Float64")
    known[[0, 50, 99]] = 10, 30, 12
    x = t2sfast.generate("a smooth rise and then a fall", 100, seed=0, known=known)
    assert x[[0, 50, 99]].tolist() == [10, 30, 12]
    assert np.abs(np.diff(x)).max() < 3


def test_generate_broadcasts_known_to_all_rows():
    known, captions = append_nans(np.arange(10), 20), ["rises", "falls"]
    shared, per_row = (t2sfast.generate(captions, 30, seed=0, known=value) for value in (known, [known, known.copy()]))
    assert np.array_equal(shared, per_row)
    assert not np.shares_memory(*shared)


def test_generate_accepts_known_per_row():
    first, second = t2sfast.generate(["rises", "falls"], [30, 20], seed=0, known=[append_nans(np.arange(10), 20), None])
    assert first[:10].tolist() == list(range(10))
    np.testing.assert_allclose(second, t2sfast.generate(["rises", "falls"], [30, 20], seed=0)[1], atol=0.05)


@pytest.mark.parametrize(
    ("known", "error", "message"),
    [
        ([1, np.nan], ValueError, "row 0: known has 2 points but the length is 3"),
        ([1, 2, 3], ValueError, "nothing to generate"),
        ([1, np.inf, np.nan], ValueError, "infinite value at index 1"),
        (["a", "b", "c"], TypeError, "row 0: known must hold real numbers"),
        ([[1, 2, np.nan]] * 2, ValueError, "1 captions but 2 known"),
    ],
)
def test_generate_rejects_invalid_known(known, error, message):
    with pytest.raises(error, match=message):
        t2sfast.generate("rises", 3, known=known)
