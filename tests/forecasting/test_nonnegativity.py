import numpy as np
import pytest

from t2sfast.forecasting.marginals import restrict_to_support
from t2sfast.forecasting.nonnegativity import infer_lower_bound

RNG = np.random.default_rng(3)
TEMPERATURE = np.linspace(20, 0.9, 120) + RNG.uniform(-0.3, 0.3, 120)
NONNEGATIVE_SERIES = {
    "sparse counts": RNG.poisson(0.4, 120),
    "counts without zeros": 1 + RNG.poisson(2, 120),
    "rainfall": RNG.normal(size=120).clip(min=0),
}
UNBOUNDED_SERIES = {
    "temperature": TEMPERATURE,
    "integer temperature": TEMPERATURE.round(),
    "negative before the context": np.r_[-1, RNG.poisson(0.4, 119)],
}


@pytest.mark.parametrize("name", NONNEGATIVE_SERIES | UNBOUNDED_SERIES)
def test_lower_bound_is_inferred_from_history(name):
    history = (NONNEGATIVE_SERIES | UNBOUNDED_SERIES)[name][None]
    assert infer_lower_bound(history).item() == (0 if name in NONNEGATIVE_SERIES else -np.inf)


def test_legacy_training_statistics_apply_only_to_matching_histories():
    assert infer_lower_bound(np.array([[0.7, 0.1, 1.2, 0.3]]), 0, False, False).item() == 0
    assert infer_lower_bound(TEMPERATURE[None], 0, False, True).item() == -np.inf
    assert infer_lower_bound(np.array([[4, 0, 3, 1, 5, 0, 2, 6, 1]]), -np.inf, True, True).item() == -np.inf


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([0, 3, 0, 1] * 2, [0, 0, 3]),
        ([0, 0.5, 0, 1.5] * 2, [0, 0, 2.6]),
        ([-1, 3] * 4, [-1, 0, 3]),
        ([1, 2], [-0.8, 0.1, 2.6]),
    ],
)
def test_restrict_to_support_rounds_and_clips(history, expected):
    assert restrict_to_support(np.array([[[-0.8, 0.1, 2.6]]]), np.array([history], float)).tolist() == [[expected]]
