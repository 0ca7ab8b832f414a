import numpy as np
import pytest

from t2sfast.evaluation import metrics

pytestmark = pytest.mark.filterwarnings("error")


def test_mse_and_wape_pool_all_points():
    targets, predictions = [np.array([1.0, 3]), np.array([2.0, 2, -2])], [np.array([2.0, 3]), np.array([2.0, 0, -2])]
    assert metrics.compute_mse(targets, predictions) == 1
    assert metrics.compute_wape(targets, predictions) == 0.3
    assert np.isnan(metrics.compute_wape([np.zeros(2)], [np.ones(2)]))


@pytest.mark.parametrize(("match_index", "expected"), [(0, 1), (3, 0.25), (9, 0.1), (10, 0)])
def test_mrr_ranks_first_match_instead_of_most_similar_sample(match_index, expected):
    target, samples = np.array([1.0, 0]), np.tile([0.4, 1.0], (12, 1))
    samples[match_index:] = target
    samples[match_index] = [1, 1]
    assert metrics.compute_mrr([target], [samples]) == expected


def test_flat_line_has_maximum_mrr_and_zero_shape_mrr():
    target = 0.1 + np.random.default_rng(0).random(24) / 10
    scores = metrics.compute_metrics([target], [np.full((1, 24), target.mean())])
    assert (scores["mrr"], scores["shape_mrr"], scores["diversity"]) == (1, 0, 0)
    assert scores["mse"] == pytest.approx(target.var())


def test_diversity_equals_rmse_for_samples_from_true_distribution():
    noise = np.random.default_rng(0).normal(size=(300, 11, 24))
    calibrated, underdispersed = (
        metrics.compute_metrics(list(noise[:, 0]), list(noise[:, 1:] * std)) for std in (1, 0.2)
    )
    assert calibrated["diversity"] == pytest.approx(calibrated["mse"] ** 0.5, rel=0.03)
    assert underdispersed["mse"] < calibrated["mse"] and underdispersed["diversity"] < underdispersed["mse"] ** 0.5 / 3
    assert all(underdispersed[name] > 10 * calibrated[name] for name in ("value_distance", "step_distance"))


def test_wasserstein_distance_equals_constant_offset():
    values = np.random.default_rng(0).normal(size=99)
    assert metrics.compute_wasserstein(values, values[::-1] + 0.25) == pytest.approx(0.25)


@pytest.mark.parametrize("length", [2, 37])
def test_autocorrelation_matches_direct_sum(length):
    x = np.random.default_rng(0).normal(size=length).cumsum()
    z = x - x.mean()
    expected = [z[lag:] @ z[:-lag] / (z @ z) for lag in range(1, length // 2 + 1)]
    assert metrics.compute_autocorrelation([x]) == pytest.approx(expected)
