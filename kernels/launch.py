"""Launch helpers that let the same kernel source run on any GPU and in the Triton interpreter."""

from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


def _iterate_interpreted_range(start: tl.tensor, stop: tl.tensor, step: int) -> Iterator[tl.tensor]:
    while start < stop:
        yield start
        start += step


# In the interpreter, `tl.range` fails on run-time bounds. The compiler does not pipeline a `while` loop.
runtime_range = _iterate_interpreted_range if INTERPRETED else tl.range


@triton.jit
def dot(a: tl.tensor, b: tl.tensor, accumulator: tl.tensor = None) -> tl.tensor:
    """`accumulator + a @ b` in fp32. fp32 operands use tf32x3, because a single TF32 product loses accuracy."""
    if INTERPRETED:  # the interpreter would multiply the bit patterns of bf16 operands
        a, b = a.to(tl.float32), b.to(tl.float32)
    return tl.dot(a, b, accumulator, input_precision="tf32x3" if a.dtype == tl.float32 else None)


def count_blocks(size: int, block_size: int) -> int:
    """Ceiling division. A call to `triton.cdiv` takes microseconds on the host."""
    return -(-size // block_size)


def compute_block_size(size: int) -> int:
    """The smallest power of two that is at least `size` and at least 16, the minimum for a matrix instruction."""
    return max(16, 1 << (size - 1).bit_length())


def launch_kernel(kernel: Any, program_count: int, first_tensor: Tensor, *args: Any, **options: Any) -> None:
    """Launch `program_count` programs on the device of `first_tensor`. Triton defaults to the current device."""
    if not program_count:
        return
    if first_tensor.is_cuda and first_tensor.get_device() != torch.cuda.current_device():
        with torch.cuda.device(first_tensor.device):
            return launch_kernel(kernel, program_count, first_tensor, *args, **options)
    try:
        kernel.run(first_tensor, *args, grid=(program_count,), warmup=False, enable_fp_fusion=True, **options)
    except triton.OutOfResources:  # consumer GPUs have less shared memory, so retry with fewer pipeline stages
        if options.get("num_stages", 1) == 1:
            raise
        launch_kernel(kernel, program_count, first_tensor, *args, **options | {"num_stages": options["num_stages"] - 1})
