import numpy as np
import pytest

import t2sfast
from t2sfast.generation.composition import join_fragments
from t2sfast.generation.request import GenerationResult

HISTORY = 5 + np.sin(np.arange(60) / 2)
KNOWN = np.append(HISTORY, np.full(20, np.nan))


@pytest.mark.parametrize("caption", ["a sudden surge", "falls to 0"])
@pytest.mark.parametrize(("scale", "dtype"), [(5e37, np.float32), (1e38, float), (1e299, float), (1e-300, float)])
def test_continuation_is_invariant_to_scale(caption, scale, dtype):
    known = (scale * KNOWN).astype(dtype)
    actual = t2sfast.generate(caption, 80, seed=0, known=known)
    assert np.array_equal(actual[:60], known[:60])
    np.testing.assert_allclose(actual / scale, t2sfast.generate(caption, 80, seed=0, known=KNOWN), atol=0.05)


def test_caption_values_are_kept_after_tiny_history():
    assert t2sfast.generate("rises to 20", 80, seed=0, known=1e-300 * KNOWN)[-1] == pytest.approx(20, rel=0.2)


@pytest.mark.parametrize(("scale", "dtype"), [(5.6e37, np.float32), (1e299, float)])
def test_edit_is_invariant_to_scale(scale, dtype):
    actual = t2sfast.edit((scale * HISTORY).astype(dtype), "a sudden surge", 1, (20, 60), seed=0)
    np.testing.assert_allclose(actual / scale, t2sfast.edit(HISTORY, "a sudden surge", 1, (20, 60), seed=0), rtol=1e-5)


def test_composition_grows_beyond_float32():
    result = GenerationResult([np.float32([[0, 1]])] * 3, np.array([True, False, False]), np.full(3, 1.5e38))
    np.testing.assert_allclose(join_fragments(result, None, None), [0, 1, 1, 3e38, 3e38, 6e38], rtol=1e-6)


def test_values_beyond_limit_are_refused():
    with pytest.raises(ValueError, match=r"row 0: known has -1e\+305 at index 1; the limit is ±1e\+300"):
        t2sfast.generate("rises", 3, known=[1, -1e305, np.nan])
    with pytest.raises(ValueError, match=r"series has 1e\+305 at index 2"):
        t2sfast.edit([1, 2, 1e305], "rises")
