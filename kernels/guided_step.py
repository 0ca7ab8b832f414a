"""Guidance and the Euler update in one pass."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from t2sfast.kernels.launch import count_blocks, launch_kernel

_BLOCK_SIZE = 512


# `conditional` and `unconditional` are usually two halves of one tensor, so their alignment depends on the size.
@triton.jit(
    do_not_specialize=["element_count"], do_not_specialize_on_alignment=["z", "conditional", "unconditional", "dt"]
)
def _guided_step_kernel(
    out: tl.tensor, z: tl.tensor, conditional: tl.tensor, unconditional: tl.tensor, dt: tl.tensor, guidance: float,
    element_count: int, BLOCK_SIZE: tl.constexpr,
) -> None:  # fmt: skip
    index = tl.program_id(0).to(tl.int64) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = index < element_count
    unconditional_velocity = tl.load(unconditional + index, mask)
    velocity = unconditional_velocity + guidance * (tl.load(conditional + index, mask) - unconditional_velocity)
    tl.store(out + index, tl.load(z + index, mask) + tl.load(dt + index, mask) * velocity, mask)


def guided_step(z: Tensor, conditional: Tensor, unconditional: Tensor, guidance: float, dt: Tensor) -> Tensor:
    """`z + dt * (unconditional + guidance * (conditional - unconditional))` for fp32 tensors of one shape."""
    inputs = [tensor.contiguous() for tensor in (z, conditional, unconditional, dt)]
    out = torch.empty_like(inputs[0])
    launch_kernel(
        _guided_step_kernel, count_blocks(z.numel(), _BLOCK_SIZE), out, *inputs, float(guidance), z.numel(), _BLOCK_SIZE
    )
    return out
