import numpy as np
import pytest

from t2sfast.diffusion.solvers import SamplerConfig
from t2sfast.generation.batching import gather_outputs, split_into_batches
from t2sfast.generation.request import BatchOutput, GenerationRequest
from t2sfast.models.t2s.config import COMPACT_CONFIG

GRID, LENGTHS, SAMPLE_COUNT = COMPACT_CONFIG.grid, np.array([96, 7, 3000, 96, 500, 2]), 3
REQUEST = GenerationRequest(np.zeros((len(LENGTHS), 1)), LENGTHS, "flow", SamplerConfig(1), 0, SAMPLE_COUNT)


@pytest.mark.parametrize("padded", [False, True])
def test_split_into_batches_yields_each_series_once_within_token_limit(padded):
    batches = list(split_into_batches(REQUEST, GRID, 100, padded))
    pairs = [pair for rows, samples in batches for pair in zip(rows, samples, strict=True)]
    assert sorted(pairs) == list(np.ndindex(len(LENGTHS), SAMPLE_COUNT))
    assert 1 < len(batches) < len(pairs)
    for rows, _ in batches:
        sizes = GRID.compute_sizes(LENGTHS[rows])
        assert len(rows) == 1 or sizes.token_count.sum() <= 100
        assert not padded or len(set(sizes.patch_size)) == 1


@pytest.mark.parametrize("progress", [False, True])
def test_gather_outputs_restores_row_order_and_removes_padding(progress):
    def build_output(rows, samples):
        padded_lengths = LENGTHS[rows] + 3
        points = np.repeat(10.0 * rows + samples, padded_lengths)
        offsets = np.append(0, padded_lengths.cumsum())
        points[offsets[1:, None] - [1, 2, 3]] = np.nan
        return BatchOutput(rows, samples, points, offsets, np.stack([1e9 * rows, 1 + rows, rows % 2]))

    result = gather_outputs(
        REQUEST, (build_output(*batch) for batch in split_into_batches(REQUEST, GRID, 100)), progress
    )
    for row, series in enumerate(result.series):
        expected = 1e9 * row + 10 * row + np.arange(SAMPLE_COUNT)
        np.testing.assert_array_equal(series, np.tile(expected[:, None], LENGTHS[row]))
    assert result.scales.tolist() == [1, 2, 3, 4, 5, 6]
    assert result.has_explicit_scale.tolist() == [False, True] * 3
