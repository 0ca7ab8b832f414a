import numpy as np

from t2sfast.captions.corpus.dataset import Corpus
from t2sfast.tokenization.number_parser import find_numbers
from t2sfast.tokenization.number_roles import Role


def test_batches_without_public_data_are_reproducible_and_default_to_unit_range():
    corpus = Corpus(None, ["distractor"])
    batch, repeated_batch, next_batch = (corpus.draw_batch(150, 0, index) for index in (0, 0, 1))
    assert [e.caption for e in batch] == [e.caption for e in repeated_batch] != [e.caption for e in next_batch]
    for example, repeated_example in zip(batch, repeated_batch, strict=True):
        assert np.array_equal(example.values, repeated_example.values)
        assert np.isfinite(example.values).all()
        if not {Role.VALUE, Role.SIZE, Role.PERCENT} & set(find_numbers(example.caption).roles):
            assert example.span_values.min() > -0.01
            assert example.span_values.max() < 1.01
