import pytest

from t2sfast.evaluation import retrieval

pytestmark = pytest.mark.filterwarnings("error")


def test_similarity_uses_words_and_number_magnitudes(monkeypatch):
    monkeypatch.setattr(retrieval, "QUERY_BATCH_SIZE", 2)
    training_captions = ["rises to 80", "rises to 12.5", "rises to -12", "falls to 12.5", "a noisy wave", "急"]
    queries = ["Rises to 12.1", "falls to 13", "rises to 75", "the wave is noisy", "rises to -11", "?", "1e999"]
    indices = retrieval.find_nearest_captions(queries, training_captions)
    assert indices.shape == (7, 6) and indices[:5, 0].tolist() == [1, 3, 0, 4, 2]
