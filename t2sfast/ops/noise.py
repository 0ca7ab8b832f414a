"""Counter-based random numbers that are independent of the batching and of the device."""

import numpy as np
import torch
from torch import Tensor

from t2sfast.ops import native
from t2sfast.ops.packing import Packing
from t2sfast.utils import philox


def sample_normal(seed: int, rows: np.ndarray, samples: np.ndarray, packing: Packing, backend: str) -> Tensor:
    """(packing.total,) fp32 standard normals. Element j of sequence i depends only on seed, rows[i], samples[i], j.

    The keys are uploaded on each call, so sample the noise outside a CUDA graph and pass it as an input.
    """
    seed, (rows, samples) = philox.validate_keys(seed, rows, samples, len(packing))
    return sample_latent_noise(seed, rows, samples, packing, 1, backend).view(-1)


def sample_latent_noise(
    seed: int, rows: np.ndarray, samples: np.ndarray, packing: Packing, channels: int, backend: str
) -> Tensor:
    """`sample_normal` with shape (packing.total, channels), for keys that have already been validated."""
    if backend == "native":
        return native.load_cpu_module().generate_philox(seed, rows, samples, packing.cu_seqlens, channels, True)
    if backend != "triton":
        values = philox.sample_normal(seed, rows, samples, packing.lengths * channels).reshape(packing.total, channels)
        return torch.from_numpy(values).to(packing.device, non_blocking=True)
    from t2sfast.kernels.noise import sample_normal as kernel

    keys = np.concatenate([np.array([seed], np.uint64).view(np.int64), np.column_stack([rows, samples]).ravel()])
    return kernel(
        torch.from_numpy(keys).to(packing.device, non_blocking=True), packing.offsets, packing.sequence_ids, channels
    )


def sample_uniform(seed: int, rows: np.ndarray, samples: np.ndarray, count: int, backend: str) -> Tensor:
    """(len(rows), count) float32 in (0, 1), on the host. Uses the keys of `sample_normal`, but another stream."""
    if backend == "torch":
        return torch.from_numpy(philox.sample_uniform(seed, rows, samples, count))
    return native.load_cpu_module().generate_philox(seed, rows, samples, np.arange(len(rows) + 1), count, False)
