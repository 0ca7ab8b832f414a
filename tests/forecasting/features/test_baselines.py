import numpy as np
import pytest

from t2sfast.forecasting.features.baselines import _solve_positive_definite, fit_direct_regression


@pytest.mark.parametrize("size", [1, 2, 6])
def test_solve_positive_definite_matches_numpy(size):
    rng = np.random.default_rng(size)
    factors, vectors = rng.normal(size=(5, 3, size, 9)), rng.normal(size=(5, 3, size))
    expected = np.linalg.solve(factors @ factors.mT, vectors[..., None])[..., 0]
    actual = _solve_positive_definite((factors @ factors.mT).transpose(2, 3, 0, 1), vectors.transpose(2, 0, 1))
    np.testing.assert_allclose(actual.transpose(1, 2, 0), expected, rtol=1e-9)


def test_recent_error_follows_change_of_noise():
    noise = np.random.default_rng(0).normal(size=(2, 600)) * np.where(np.arange(600) < 500, [[1], [5]], [[5], [1]])
    steps = np.array([[1, 4], [1, 4]])
    result = fit_direct_regression(noise.astype(np.float32), np.ones((2, 600), bool), np.full((2, 1), 600), steps)
    assert (result.recent_error[0] > 1.3 * result.error[0]).all()
    assert (result.recent_error[1] < 0.7 * result.error[1]).all()
