import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from t2sfast.bounds import Bounds

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("bounds", "unit_scale", "series", "expected"),
    [
        (Bounds(0, 100), False, [0.2, 0.5, 0.8], [0.2, 0.5, 0.8]),
        (Bounds(0, 100), False, [20, 70, 120], [20, 60, 100]),
        (Bounds(0, 100), False, [-100, 0, 300], [0, 25, 100]),
        (Bounds(0, 100), False, [150, 160, 170], [80, 90, 100]),
        (Bounds(0, 100), False, [150, 150], [100, 100]),
        (Bounds(0), False, [-9, -4, 1], [0, 5, 10]),
        (Bounds(0.5, 3.5, True), False, [0, 2, 4], [1, 2, 3]),
        (Bounds(0, 100), True, [0.5, 0.5], [50, 50]),
        (Bounds(-5, 5), True, [0, 0.25, 1], [-5, -2.5, 5]),
        (Bounds(integer=True), True, [0.1, 0.504, 0.9], [10, 50, 90]),
        (Bounds(0), True, [0.1, 0.9], [0.1, 0.9]),
        (Bounds(1000), True, [0.25, 0.75], [1250, 1750]),
        (Bounds(high=8, integer=True), True, [0.25, 0.75], [2, 6]),
        (Bounds(high=0), True, [0.25, 0.75], [-0.75, -0.25]),
    ],
)
def test_apply_maps_series_into_bounds(bounds, unit_scale, series, expected):
    assert bounds.apply(np.array(series, float), unit_scale).tolist() == expected


@settings(deadline=None, derandomize=True)
@given(st.floats(-1e9, 1e9), st.floats(0.01, 1e6), st.floats(-1e3, 1e3), st.booleans())
def test_apply_satisfies_bounds_and_preserves_shape(low, width, offset, unit_scale):
    series = (offset + np.random.default_rng(0).normal(size=(3, 50))).astype(np.float32)
    actual = Bounds(low, low + width).apply(series, unit_scale).astype(np.float64)
    assert low <= actual.min() and actual.max() <= low + width
    assert all(np.corrcoef(original, scaled)[0, 1] > 0.999 for original, scaled in zip(series, actual, strict=True))


def test_apply_between_preserves_known_points_and_scales_each_gap():
    known = np.array([80, np.nan, np.nan, 80, np.nan, 80, 130.5])
    series = np.array([[80, 100, 120, 80, 90, 80, 130.5], [80, 70, 60, 80, -80, 80, 130.5]])
    actual = Bounds(0, 100).apply_between(series, known)
    assert actual.tolist() == [[80, 90, 100, 80, 90, 80, 130.5], [80, 70, 60, 80, 0, 80, 130.5]]


@pytest.mark.parametrize("arguments", [(1, 1), (np.nan, 1), (0.2, 0.8, True)])
def test_infeasible_bounds_are_rejected(arguments):
    with pytest.raises(ValueError):
        Bounds(*arguments)
