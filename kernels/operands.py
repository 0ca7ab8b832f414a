"""Validation of a sublayer's inputs, and conversion to the layout and precision that the kernels require.

Without a weight cache, one kernel casts the weights on every call. Neither a call nor a CUDA graph replay can then
read stale values, regardless of how the weights were updated.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from t2sfast.kernels.launch import count_blocks, launch_kernel
from t2sfast.kernels.protocols import PackedBatch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_BLOCK_SIZE = 1024


@triton.jit
def _copy_block(source: tl.tensor, target: tl.tensor, index: tl.tensor, size: int) -> None:
    tl.store(target + index, tl.load(source + index, index < size), index < size)


@triton.jit
def _cast_kernel(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor,
    a_out: tl.tensor, b_out: tl.tensor, c_out: tl.tensor, d_out: tl.tensor,
    a_size: int, b_size: int, c_size: int, d_size: int, BLOCK_SIZE: tl.constexpr,
) -> None:  # fmt: skip
    index = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    _copy_block(a, a_out, index, a_size)
    _copy_block(b, b_out, index, b_size)
    _copy_block(c, c_out, index, c_size)
    _copy_block(d, d_out, index, d_size)


def validate_inputs(tensors: tuple[Tensor, ...], packing: PackedBatch, projection_count: int) -> tuple[Tensor, ...]:
    """Returns `tensors` (x, modulation, and each layer's weight and bias) in fp32, after checking shapes and devices.

    The first layer has `projection_count` outputs for each input of the second.
    """
    x, modulation, _, _, out_weight, _ = tensors
    if x.dtype != torch.float32:
        raise TypeError(f"backend 'triton' requires x in float32, not {x.dtype}")
    width, hidden_size, modulation_rows = (
        x.shape[-1],
        out_weight.shape[-1],
        1 if modulation.shape[0] == 1 else packing.batch_size,
    )
    projection_size = projection_count * hidden_size
    expected = [
        (packing.total, width),
        (modulation_rows, 3, width),
        (projection_size, width),
        (projection_size,),
        (width, hidden_size),
        (width,),
    ]
    if [tensor.shape for tensor in tensors] != expected:
        actual = [tuple(tensor.shape) for tensor in tensors]
        raise ValueError(f"x, the modulation and the layers must have shapes {expected}, not {actual}")
    device = x.device
    if packing.offsets.device != device or any(tensor.device != device for tensor in tensors):
        raise ValueError(f"the packing, the modulation and the layers must be on the device of x, '{device}'")
    return tuple([tensor if tensor.dtype == torch.float32 else tensor.float() for tensor in tensors])


def cast_parameters(precision: str, *parameters: Tensor) -> list[Tensor]:
    """Contiguous copies at `precision` of a sublayer's two weights and two biases."""
    sources = [parameter.contiguous() for parameter in parameters]
    copies = [torch.empty_like(source, dtype=DTYPES[precision]) for source in sources]
    sizes = [source.numel() for source in sources]
    launch_kernel(_cast_kernel, count_blocks(max(sizes), _BLOCK_SIZE), *sources, *copies, *sizes, _BLOCK_SIZE)
    return copies


def get_cached_weights(weight_cache: Any, precision: str, *parameters: Tensor) -> list[Tensor]:
    """The two weights that `cast_parameters` returns. `weight_cache` is a dict, or None to disable caching."""
    if weight_cache is None:
        return cast_parameters(precision, *parameters)[::2]
    key = parameters[0].data_ptr(), parameters[2].data_ptr(), precision
    if key not in weight_cache:
        weights = cast_parameters(precision, *parameters)[::2]
        if weights[0].is_cuda:  # other streams can read the cached weights
            torch.cuda.current_stream(weights[0].device).synchronize()
        weight_cache.setdefault(key, (weights, parameters))
    return weight_cache[key][0]


def get_modulation_layout(modulation: Tensor) -> tuple[Tensor, int]:
    """`modulation` with contiguous (3, width) rows, and the stride between rows, which is 0 if one row is broadcast."""
    if modulation.stride()[1:] != (modulation.shape[2], 1):
        modulation = modulation.contiguous()
    return modulation, modulation.stride(0) if modulation.shape[0] > 1 else 0
