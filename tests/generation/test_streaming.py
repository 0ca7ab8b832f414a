from itertools import count, islice

import numpy as np
import pandas as pd
import pytest

from t2sfast.generation import streaming
from t2sfast.generator import Generator
from tests.support.random_models import compute_max_relative_error


@pytest.fixture(scope="module")
def generator():
    return Generator.from_pretrained(precision="fp32")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(streaming, "MAX_CHUNK_SERIES", 4)


@pytest.mark.parametrize("options", [{}, {"samples": 3, "steps": 2, "first_row": 5}])
def test_stream_matches_generate(generator, options):
    captions, lengths = ["a noisy rise", "three spikes", "from 20 to 80"] * 3, [24, 7, 50, 130, 9, 24, 24, 96, 33]
    expected = generator.generate(captions, lengths, seed=0, **options)
    for rows in (zip(captions, lengths, strict=True), pd.DataFrame({"caption": captions, "length": lengths})):
        assert compute_max_relative_error(list(generator.stream(rows, **options)), expected) < 1e-3


def test_stream_reads_infinite_iterable_one_chunk_ahead(generator):
    counter = count()
    first, *rest = islice(generator.stream((("a random walk", 8) for _ in counter), seed=None), 5)
    assert next(counter) == 8 and first.base is None and not any(np.array_equal(first, x) for x in rest)


def test_split_into_chunks_limits_point_count(monkeypatch):
    monkeypatch.setattr(streaming, "MAX_CHUNK_POINTS", 100)
    chunks = streaming.split_into_chunks(("flat", length) for length in (500, 60, 60, 2, 2, 2, 2, 2))
    assert [(chunk.first_row, len(chunk.lengths)) for chunk in chunks] == [(0, 1), (1, 2), (3, 4), (7, 1)]


@pytest.mark.parametrize("invalid_row", ["no pair", ("rises", 1), ("rises", 10**6), (None, 8), ("急速に上昇する", 8)])
def test_stream_error_reports_global_row_index(generator, invalid_row):
    with pytest.raises((TypeError, ValueError), match=r"^row 5: "):
        list(generator.stream([("rises", 8)] * 5 + [invalid_row]))
