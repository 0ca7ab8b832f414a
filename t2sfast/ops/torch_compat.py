"""Every private PyTorch name that t2sfast uses. tests/ops/test_torch_compat.py checks the behaviour of each one.

Functions are bound directly where possible, because they run several times in each op call.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.utils import dlpack

# The shared library whose dependencies export `torch_parallel_for` and `torch_get_num_threads`.
TORCH_EXTENSION_PATH: str = torch._C.__file__

# Exports tensors without writable access, which would clear their copy-on-write flag. Older PyTorch has only the
# writable API.
DLPACK_EXCHANGE_API: object = getattr(dlpack, "ReadOnlyTensorWrapper", Tensor).__dlpack_c_exchange_api__  # type: ignore[union-attr]

is_copy_on_write = torch._C._is_cow_tensor  # type: ignore[attr-defined]
is_jit_tracing = torch._C._is_tracing
is_functorch_active = torch._C._are_functorch_transforms_active
get_dispatch_mode_count = torch._C._len_torch_dispatch_stack
has_avx512_bf16 = torch.cpu._is_avx512_bf16_supported
check_symbolic = torch._check
foreach_add_, foreach_mul_ = torch._foreach_add_, torch._foreach_mul_
# Maps a device index to the address of its current stream. It is None in a CPU-only build of PyTorch.
get_raw_cuda_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)


def is_forward_ad_active() -> bool:
    return forward_ad._current_level >= 0


def mark_compile_constant[Function: Callable[..., Any]](function: Function) -> Function:
    """Equivalent to `torch.compiler.assume_constant_result`, which takes a second to import TorchDynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def get_weight_and_bias(layer: Any) -> tuple[Tensor, Tensor]:
    """Avoids `nn.Module.__getattr__`, which would add 10% to the latency of one caption.

    Parametrized and pruned layers compute these tensors, so their attributes are read instead.
    """
    parameters = layer._parameters
    if "weight" in parameters and "bias" in parameters:
        return parameters["weight"], parameters["bias"]
    return layer.weight, layer.bias


def get_submodules(module: nn.Module) -> dict[str, Any]:
    """The children of `module` by name. A lookup through `nn.Module.__getattr__` takes a microsecond."""
    return module._modules


def mark_copy_on_write(tensor: Tensor) -> bool:
    """Set the copy-on-write flag of the storage of `tensor`, without moving its data. Return whether it was set.

    It is not set if a write could bypass PyTorch: through a live alias, such as a NumPy view, or in memory that PyTorch
    did not allocate or shares with other processes.
    """
    storage = tensor.untyped_storage()
    if tensor._use_count() > 1 or torch._C._storage_Use_Count(storage._cdata) > 2 or storage.is_shared():
        return False
    try:
        torch._lazy_clone(tensor)  # the flag outlives the discarded clone
    except RuntimeError:  # the storage has a foreign deleter
        return False
    return True


def get_tensor_version(tensor: Tensor) -> int:
    """A counter that in-place operations increment. Inference tensors have no counter, and return 0."""
    return 0 if tensor.is_inference() else tensor._version
