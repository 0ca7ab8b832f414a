import numpy as np
import pytest

from t2sfast.generation.time_warp import warp_series


@pytest.mark.parametrize("length", [2, 3, 24, 97, 1000])
def test_warp_keeps_the_ends_and_the_direction(length):
    ramps = np.tile(np.linspace(3, 8, length, dtype=np.float32), (50, 1))
    warped = warp_series(ramps, 0, np.arange(50), np.zeros(50, int))
    assert warped.dtype == np.float32 and (np.diff(warped) > 0).all()
    np.testing.assert_allclose(warped[:, [0, -1]], ramps[:, [0, -1]], rtol=1e-6)


def test_warp_varies_by_sample_and_not_by_batch():
    ramps, rows = np.tile(np.linspace(0, 1, 96), (200, 1)), np.zeros(200, int)
    warped = warp_series(ramps, 7, rows, np.arange(200))
    assert 0.04 < warped[:, 48].std() < 0.07
    np.testing.assert_array_equal(warp_series(ramps[:1], 7, rows[:1], np.array([5]))[0], warped[5])
