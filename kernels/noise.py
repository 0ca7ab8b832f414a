"""The Philox normal generator of `t2sfast.utils.philox`, on the GPU."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from t2sfast.kernels.launch import INTERPRETED, count_blocks, launch_kernel

_BLOCK_SIZE = 256


@triton.jit
def _convert_to_uniform(bits: tl.tensor) -> tl.tensor:
    return ((bits >> 9).to(tl.float32) + 0.5) * 1.1920928955078125e-07  # 2**-23


@triton.jit(do_not_specialize=["element_count"])
def _normal_kernel(
    out: tl.tensor, keys: tl.tensor, offsets: tl.tensor, sequence_ids: tl.tensor, element_count: int,
    CHANNELS: tl.constexpr, BLOCK_SIZE: tl.constexpr,
) -> None:  # fmt: skip
    index = tl.program_id(0).to(tl.int64) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    sequence_id = tl.load(sequence_ids + index // CHANNELS, index < element_count, 0)
    position = index - tl.load(offsets + sequence_id) * CHANNELS
    row, sample = tl.load(keys + 1 + 2 * sequence_id), tl.load(keys + 2 + 2 * sequence_id)
    a, b, c, d = tl.philox(
        tl.load(keys), (position >> 2).to(tl.uint32), sample.to(tl.uint32), row.to(tl.uint32), (row >> 32).to(tl.uint32)
    )
    is_first_pair = (position & 2) == 0
    radius = tl.sqrt(-2 * tl.log(_convert_to_uniform(tl.where(is_first_pair, a, c))))
    half_turns = 2 * _convert_to_uniform(tl.where(is_first_pair, b, d))
    if INTERPRETED:
        cosine, sine = tl.cos(3.141592653589793 * half_turns), tl.sin(3.141592653589793 * half_turns)
    else:  # cospi needs no range reduction, whose lookup table would be placed in local memory
        cosine, sine = libdevice.cospi(half_turns), libdevice.cospi(half_turns - 0.5)
    tl.store(out + index, radius * tl.where((position & 1) == 0, cosine, sine), index < element_count)


def sample_normal(keys: Tensor, offsets: Tensor, sequence_ids: Tensor, channels: int) -> Tensor:
    """(tokens, channels) standard normals. `keys` is int64: the seed's bits, then each sequence's row and sample."""
    out = sequence_ids.new_empty(sequence_ids.shape[0], channels, dtype=torch.float32)
    launch_kernel(
        _normal_kernel,
        count_blocks(out.numel(), _BLOCK_SIZE),
        out,
        keys,
        offsets,
        sequence_ids,
        out.numel(),
        channels,
        _BLOCK_SIZE,
    )
    return out
