import numpy as np
import pytest

import t2sfast


@pytest.fixture
def ramp():
    return 500 + 2 * np.arange(120) + np.random.default_rng(0).normal(0, 3, 120)


def test_edit_leaves_points_outside_span_unchanged(ramp):
    original = ramp.copy()
    x = t2sfast.edit(ramp, "a sharp spike", span=(40, 80), seed=0)
    assert np.array_equal(ramp, original)
    assert np.array_equal(np.delete(x, slice(40, 80)), np.delete(ramp, slice(40, 80)))
    assert (x - ramp).max() > 40
    assert np.abs(x - ramp)[[40, 79]].max() < 20


def test_edit_preserves_features_absent_from_caption(ramp):
    x = t2sfast.edit(ramp, "a spike near the end", seed=0)
    assert (x - ramp).argmax() > 80
    assert (x - ramp).max() > 60
    assert np.median(np.abs(x - ramp)) < 25


def test_edit_distance_increases_with_strength(ramp):
    edits = [t2sfast.edit(ramp, "falls", strength, seed=0) for strength in (0, 0.3, 0.6, 1)]
    distances = [np.abs(x - ramp).mean() for x in edits]
    assert distances[0] == 0
    assert distances == sorted(set(distances))
    assert np.corrcoef(edits[-1], ramp)[0, 1] < -0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [({"span": (5, 500)}, "span"), ({"span": (9, 9)}, "to edit must have"), ({"strength": 2}, "strength")],
)
def test_edit_rejects_invalid_options(ramp, options, message):
    with pytest.raises(ValueError, match=message):
        t2sfast.edit(ramp, "falls", **options)
