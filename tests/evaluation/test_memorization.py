import numpy as np
import pytest

from t2sfast.evaluation import memorization

pytestmark = pytest.mark.filterwarnings("error")


def test_rescaled_copy_is_detected_across_chunks(monkeypatch):
    monkeypatch.setattr(memorization, "CHUNK_SIZE", 16)
    random_walks = np.random.default_rng(0).normal(size=(150, 30)).cumsum(1)
    training_windows, real_windows = list(random_walks[:100]), list(random_walks[100:])
    queries = [1e6 + 5 * random_walks[77], np.full(30, 0.1), *real_windows]
    distances, indices = memorization.find_nearest_windows(queries, training_windows, 30)
    threshold = memorization.compute_copy_threshold(distances[2:])
    assert indices[0] == 77 and np.flatnonzero(distances < threshold).tolist() == [0]
    assert np.array_equal(indices[2:], np.corrcoef(real_windows, training_windows)[:50, 50:].argmax(1))
