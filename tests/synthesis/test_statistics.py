import numpy as np
import pytest

from t2sfast.models.table.whitening import apply_spectral_matrices, build_cosine_basis, fit_coloring_matrices
from t2sfast.synthesis.imputation import impute_missing_values
from t2sfast.synthesis.marginals import fit_marginal


@pytest.mark.parametrize("seed", range(8))
def test_marginal_round_trips_its_values_and_stays_in_their_support(seed):
    rng = np.random.default_rng(seed)
    values = (rng.lognormal(size=6000) * 10.0 ** (seed % 4) * (rng.random(6000) < 0.7)).round(seed % 3)
    marginal = fit_marginal(values)
    np.testing.assert_allclose(marginal.decode(marginal.encode(values)), values, rtol=1e-9)
    decoded = marginal.decode(np.linspace(-100, 100, 5001))
    assert marginal.decimals == seed % 3 and (np.diff(decoded) >= 0).all()
    assert (decoded[0], decoded[-1]) == (values.min(), values.max())


def test_whitened_random_walks_are_uncorrelated():
    rng = np.random.default_rng(0)
    windows = rng.normal(size=(4000, 7, 3)) @ rng.normal(size=(3, 3))
    windows = windows.cumsum(1) - windows.cumsum(1).mean(1, keepdims=True) + rng.normal(size=(4000, 1, 3))
    whitened = apply_spectral_matrices(windows, np.linalg.inv(fit_coloring_matrices(windows)), build_cosine_basis(7))
    np.testing.assert_allclose(np.cov(whitened.reshape(4000, -1).T), np.eye(21), atol=0.08)


def test_imputed_values_keep_the_relation_and_the_noise():
    rng = np.random.default_rng(0)
    source = rng.normal(size=2000)
    values = np.column_stack([source, 2 * source + 0.3 * rng.normal(size=2000)])
    values[500:900, 1] = np.nan
    filled = impute_missing_values(values)
    assert np.array_equal(filled[:500], values[:500])
    assert (filled[500:900, 1] - 2 * source[500:900]).std() == pytest.approx(0.3, rel=0.15)
