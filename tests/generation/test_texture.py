"""Joining and keying of texture blocks, with stand-in networks."""

import subprocess
import sys

import numpy as np
import pytest

from t2sfast.generation.texture import BATCH_BLOCKS, OVERLAP, sample_textures
from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH, TextureKind
from t2sfast.utils.philox import sample_normal


def return_noise(kinds, noise):
    return noise


def sample_entries(kinds, lengths, denoise=return_noise, seed=0, rows=0, samples=0, streams=0):
    kinds, lengths, *keys = np.broadcast_arrays(np.atleast_1d(kinds), lengths, rows, samples, streams)
    return sample_textures(denoise, kinds, lengths, seed, *keys)


def test_entry_is_independent_of_its_batch():
    kinds, lengths = np.arange(18), np.array([0, 1, 320, 321, 336, 337, 9000, 150_000, 5] * 2)
    rows, streams = np.arange(18) // 2, np.arange(18) % 3
    textures = sample_entries(kinds, lengths, rows=rows, streams=streams)
    assert [len(texture) for texture in textures] == lengths.tolist()
    for index, texture in enumerate(textures):
        (expected,) = sample_entries(kinds[index], lengths[index], rows=rows[index], streams=streams[index])
        assert np.array_equal(texture, expected)
    assert sample_entries([], []) == []


@pytest.mark.parametrize("kind", [TextureKind.WHITE, TextureKind.ROAD_WEEK])
def test_longer_entry_extends_shorter_entry(kind):
    short, long = sample_entries(kind, [330, 1000])
    assert np.array_equal(short, long[:330])


def test_each_key_selects_independent_noise():
    keys = [{}, {"seed": 1}, {"rows": 1}, {"samples": 1}, {"streams": 1}]
    textures = [sample_entries(TextureKind.ROAD_WEEK, 336, **key)[0] for key in keys]
    correlations = np.corrcoef([*textures, sample_normal(0, [0], [0], [336])])
    assert np.abs(correlations - np.eye(6)).max() < 0.2


def test_crossfade_preserves_variance_and_removes_discontinuity():
    def return_constant(kinds, noise):
        return noise[:, :1].repeat(BLOCK_LENGTH, 1)

    textures = np.stack(sample_entries(TextureKind.LOAD, 700, return_constant, samples=np.arange(2000)))
    assert np.allclose(textures.std(0), 1, atol=0.06)
    assert np.diff(textures).std(0).max() < 2 / OVERLAP


def test_bias_does_not_accumulate_in_white_noise():
    (texture,) = sample_entries(TextureKind.WHITE, 200_000, lambda kinds, noise: noise + 0.1)
    assert abs(texture.mean()) < 0.02


def test_network_batches_are_bounded():
    batch_sizes = []
    sample_entries(TextureKind.ROAD, [200_000, 50], lambda kinds, noise: batch_sizes.append(len(kinds)) or noise)
    assert max(batch_sizes) == BATCH_BLOCKS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kinds": [0, 18], "lengths": 5}, r"kinds\[1\] must be in \[0, 18\), got 18"),
        ({"kinds": 0, "lengths": -1}, r"lengths\[0\]"),
        ({"kinds": 0, "lengths": 5, "streams": 2**32}, r"streams\[0\]"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sample_entries(**arguments)


def test_module_does_not_import_torch():
    code = "import sys, t2sfast.generation.texture; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
