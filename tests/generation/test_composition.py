import numpy as np
import pytest

import t2sfast


def test_compose_matches_captions_with_continuous_joins():
    x = t2sfast.compose([("stable", 200), ("collapses", 30), ("recovers slowly", 500)], seed=0)
    assert x.shape == (730,)
    assert np.ptp(x[:200]) < 0.3 * np.ptp(x)
    assert x[199] - x[229] > 0.6 * np.ptp(x) < x[-1] - x[230]
    assert np.abs(np.diff(x)[[199, 229]]).max() < 0.05 * np.ptp(x)


def test_compose_propagates_explicit_scale_to_other_fragments():
    fragments = [("flat", 40), ("rises from 200 to 800", 60), ("falls to 500", 60), ("declines further", 40)]
    x = t2sfast.compose(fragments, seed=0)
    np.testing.assert_allclose(x[[10, 40, 99, 159]], [200, 200, 800, 500], atol=70)
    assert x[-1] < 430
    assert np.abs(np.diff(x)[[39, 99, 159]]).max() < 60


def test_compose_keeps_discontinuity_between_explicit_values():
    x = t2sfast.compose([("rises from 10 to 20", 50), ("falls from 60 to 40", 50)], seed=0)
    np.testing.assert_allclose(x[[49, 50, 99]], [20, 60, 40], atol=6)


@pytest.mark.parametrize(
    ("fragments", "error", "message"),
    [
        ([], ValueError, "no fragments"),
        (["up"], TypeError, "row 0: a fragment"),
        ([("up", 9), ("", 9)], ValueError, "row 1"),
    ],
)
def test_compose_rejects_invalid_fragments(fragments, error, message):
    with pytest.raises(error, match=message):
        t2sfast.compose(fragments)
