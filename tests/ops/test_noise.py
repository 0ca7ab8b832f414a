import subprocess
import sys

import numpy as np
import pytest
import torch

from t2sfast import ops
from t2sfast.ops import noise
from t2sfast.utils import philox


# The philox4x32-10 rows of Random123's kat_vectors: counter, key, result.
@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ([0, 0, 0, 0], [0, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_matches_known_answer_vectors(counter: list[int], key: list[int], expected: list[int]) -> None:
    assert (
        philox.encrypt_counters(np.array(counter, np.uint32)[:, None], key[0] | key[1] << 32)[:, 0].tolist() == expected
    )


def sample_sequences(seed: int, rows: list[int], samples: list[int], lengths: list[int]) -> tuple[torch.Tensor, ...]:
    return ops.sample_normal(seed, np.array(rows), np.array(samples), ops.Packing(lengths), "torch").split(lengths)


def test_element_depends_only_on_keys_and_position() -> None:
    expected = sample_sequences(3, [7], [2], [50])[0]
    assert torch.equal(sample_sequences(3, [1, 7, 4], [0, 2, 0], [40001, 13, 8])[1], expected[:13])
    for seed, row, sample in [(4, 7, 2), (3 + 2**32, 7, 2), (3, 8, 2), (3, 7 + 2**32, 2), (3, 7, 3), (3, 2, 7)]:
        assert not (sample_sequences(seed, [row], [sample], [50])[0] == expected).any()


def test_noise_is_standard_normal_and_uncorrelated() -> None:
    z = torch.stack(sample_sequences(0, list(range(20000)), [0] * 20000, [9] * 20000))
    assert z.dtype == torch.float32
    torch.testing.assert_close(z.T @ z / len(z), torch.eye(9), atol=0.04, rtol=0)
    quantiles = torch.special.ndtr(z.flatten().sort().values)
    assert (quantiles - torch.linspace(0, 1, z.numel())).abs().max() < 0.005


def test_uniform_is_in_open_interval_and_independent_of_normal() -> None:
    rows, samples = np.arange(20000), np.zeros(20000, int)
    u = philox.sample_uniform(5, rows, samples, 7)
    assert (u.shape, u.dtype) == ((20000, 7), np.float32)
    assert 0 < u.min() < 1e-3 and 1 - 1e-3 < u.max() < 1
    assert np.array_equal(philox.sample_uniform(5, rows[9:10], samples[:1], 3), u[9:10, :3])
    radius = np.hypot(*philox.sample_normal(5, rows, samples, np.full(20000, 2)).reshape(-1, 2).T)
    assert abs(np.corrcoef(radius, u[:, 0])[0, 1]) < 0.03


def test_native_generator_matches_numpy() -> None:
    keys, packing = (
        (2**63 + 5, np.array([0, 2**40 + 3, 7, 1]), np.array([9, 0, 2**32 - 1, 1])),
        ops.Packing([5, 0, 9000, 2]),
    )
    torch.testing.assert_close(
        *(ops.sample_normal(*keys, packing, backend) for backend in ("native", "torch")), atol=2e-6, rtol=0
    )
    assert np.array_equal(noise.sample_uniform(*keys, 29, "native"), philox.sample_uniform(*keys, 29))


def test_empty_request_returns_empty_array() -> None:
    assert philox.sample_normal(0, [], [], []).shape == (0,)
    assert philox.sample_uniform(0, [], [], 3).shape == (0, 3)
    assert philox.sample_uniform(0, [1], [0], 0).shape == (1, 0)


@pytest.mark.parametrize(
    ("seed", "rows", "samples"),
    [(-1, [0], [0]), (2**64, [0], [0]), (0, [-1], [0]), (0, [0], [2**32]), (0, [0, 1], [0])],
)
def test_rejects_invalid_keys(seed: int, rows: list[int], samples: list[int]) -> None:
    with pytest.raises(ValueError, match=r"seed|rows"):
        sample_sequences(seed, rows, samples, [4])


def test_philox_does_not_import_torch() -> None:
    subprocess.run(
        [sys.executable, "-c", "import sys, t2sfast.utils.philox; assert 'torch' not in sys.modules"], check=True
    )
