"""Checks of what a GPU supports: the Triton kernels, and bf16 matrix products."""

import os
from importlib import import_module
from importlib.util import find_spec

import torch

AMPERE_CAPABILITY = (8, 0)
# The smallest per-block limit of the architectures for which tests/kernels/test_compilation.py compiles the kernels.
MIN_SHARED_MEMORY_BYTES = 99 * 1024


def has_bf16_products(device: torch.device) -> bool:
    """Whether `device` is an NVIDIA GPU with bf16 tensor cores. On ROCm, the capability does not indicate them."""
    is_nvidia_gpu = device.type == "cuda" and not torch.version.hip
    return is_nvidia_gpu and torch.cuda.get_device_capability(device) >= AMPERE_CAPABILITY


def find_triton_problem(device: torch.device) -> str | None:
    """Return the reason why the Triton kernels cannot run on `device`, which must exist, or None if they can."""
    is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    if device.type == "cuda":
        if problem := _find_hardware_problem(device):
            return problem
    elif not (device.type == "cpu" and is_interpreted):
        return "it needs a CUDA device, or TRITON_INTERPRET=1 on a CPU"
    if find_spec("triton") is None:
        return "Triton is not installed (`pip install triton`)"
    if not is_interpreted:
        try:
            import_module("triton").runtime.driver.active.get_current_target()  # builds Triton's C extension
        except Exception as error:  # Triton reports a missing compiler, header or library with several types
            return f"Triton failed to initialize, which needs a C compiler, Python.h and libcuda ({error})"
    return None


def _find_hardware_problem(device: torch.device) -> str | None:
    if torch.version.hip:
        return "its kernels use NVIDIA instructions, and this PyTorch build is for ROCm"
    if (capability := torch.cuda.get_device_capability(device)) < AMPERE_CAPABILITY:
        return "it needs compute capability {}.{} or higher, and the GPU has {}.{}".format(
            *AMPERE_CAPABILITY, *capability
        )
    if (
        shared_bytes := torch.cuda.get_device_properties(device).shared_memory_per_block_optin
    ) < MIN_SHARED_MEMORY_BYTES:
        return (
            f"it needs {MIN_SHARED_MEMORY_BYTES:,} bytes of shared memory per block, and the GPU has {shared_bytes:,}"
        )
    return None
