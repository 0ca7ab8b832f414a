"""Access to the compiled modules, and selection of the CPU instruction set."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType

import numpy as np
import torch
from torch.compiler import is_compiling

from t2sfast.ops.extension import load_extension
from t2sfast.ops.torch_compat import (
    DLPACK_EXCHANGE_API,
    TORCH_EXTENSION_PATH,
    get_dispatch_mode_count,
    is_forward_ad_active,
    is_functorch_active,
    is_jit_tracing,
    mark_compile_constant,
)


@cache
def load_cpu_module() -> ModuleType:
    """The CPU module, configured to run on PyTorch's thread pool."""
    module, library = load_extension("_cpu"), ctypes.CDLL(TORCH_EXTENSION_PATH)
    functions = (library.torch_parallel_for, library.torch_get_num_threads)
    module.register_thread_pool(*(ctypes.cast(function, ctypes.c_void_p).value for function in functions))
    module.register_tensor_api(torch.Tensor, DLPACK_EXCHANGE_API)
    # Freeing a 31 MiB block raises glibc's dynamic mmap threshold, so that smaller blocks are reused. Otherwise each
    # batch's tensors are unmapped, and the page faults take 10% of the run time. The block's pages are never accessed.
    np.empty(31 << 20, np.uint8)
    if isa_name := os.environ.get("T2SFAST_ISA"):
        try:
            module.set_isa(isa_name)
        except ValueError as error:
            raise ValueError(f"T2SFAST_ISA: {error}") from None
    return module


@cache
def load_cuda_module() -> ModuleType:
    """The CUDA module, which is built only if nvcc is available at install time."""
    return load_extension("_cuda")


@cache
def cuda_problem(index: int = 0) -> str | None:
    """Check whether the CUDA kernels can run. If they cannot, the transforms use their PyTorch references.

    Args:
        index: The index of the GPU. Default: 0.

    Returns:
        The reason why the kernels cannot run on that GPU, or None if they can.
    """
    if torch.version.hip:
        return "The CUDA module needs an NVIDIA GPU, and this PyTorch build is for ROCm."
    try:
        module = load_cuda_module()
    except ImportError as error:
        return str(error)
    if index >= torch.cuda.device_count():
        return f"The CUDA module is built, but PyTorch finds no GPU {index}."
    with torch.cuda.device(index):
        cuda_error = module.get_cuda_error()
    return f"The CUDA module cannot run on GPU {index}: {cuda_error}." if cuda_error else None


@mark_compile_constant
def has_kernels(device: torch.device) -> bool:
    """Check whether the transforms run compiled kernels on a device.

    Args:
        device: The device of the input tensors.

    Returns:
        True for the CPU, and for a GPU on which `cuda_problem` returns None.
    """
    return device.type == "cpu" or (device.type == "cuda" and cuda_problem(device.index or 0) is None)


def can_bypass_dispatcher(backend: str) -> bool:
    """Whether a CPU kernel can be called directly: `backend` is "native", and no autograd or tracing is active."""
    return backend == "native" and not (
        torch.is_grad_enabled()
        or is_compiling()
        or is_jit_tracing()
        or get_dispatch_mode_count()
        or is_functorch_active()
        or is_forward_ad_active()
    )


def supported_isas() -> list[str]:
    """List the instruction sets for which the CPU kernels are built and that this processor supports.

    Returns:
        Their names, fastest first.
    """
    return load_cpu_module().get_supported_isas()


def get_isa() -> str:
    return load_cpu_module().get_isa()


@contextmanager
def forced_isa(name: str) -> Iterator[None]:
    """Run the CPU kernels with one instruction set, on every thread, until the `with` block exits.

    Args:
        name: One of `supported_isas()`. Any other name raises ValueError.
    """
    previous_isa = get_isa()
    load_cpu_module().set_isa(name)
    try:
        yield
    finally:
        load_cpu_module().set_isa(previous_isa)
