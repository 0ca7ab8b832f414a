import numpy as np
import pytest
import torch

from t2sfast import ops


@pytest.mark.parametrize("seed", [0, 1, 2**32 + 7, 2**64 - 1])
def test_triton_noise_matches_numpy(device: torch.device, seed: int) -> None:
    lengths, rows, samples = (
        [1, 256, 0, 7, 301],
        np.array([0, 2**40 + 1, 3, 2**63 - 1, 9]),
        np.array([0, 1, 2, 3, 2**31]),
    )
    actual = ops.sample_normal(seed, rows, samples, ops.Packing(lengths, device), "triton")
    expected = ops.sample_normal(seed, rows, samples, ops.Packing(lengths), "torch")
    torch.testing.assert_close(actual.cpu(), expected, atol=3e-6, rtol=0)
