"""Shared code of the linear transforms: validation, back-end selection, kernel launch and autograd."""

import math
import operator
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from t2sfast.ops import native
from t2sfast.ops.runtime import BACKENDS
from t2sfast.ops.torch_compat import (
    get_dispatch_mode_count,
    get_raw_cuda_stream,
    is_forward_ad_active,
    is_functorch_active,
    is_jit_tracing,
)

Shape = tuple[int, ...]
Parameters = tuple[Any, ...]

_KERNEL_DTYPES = (torch.float32, torch.float64)
_BACKENDS = ("auto", *BACKENDS)
_MIN_HUGE_PAGE_BYTES = 4 * 2**20  # the same threshold as NumPy's


def validate_positive_integer(op: str, name: str, value: int) -> int:
    if type(value) is not int and not isinstance(value, torch.SymInt):
        try:
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"{op}: {name} must be an integer, not {value!r}") from None
    if value < 1:
        raise ValueError(f"{op}: {name} must be at least 1, not {value}")
    return value


def get_trailing_shape(op: str, x: Tensor, *axis_names: str) -> Shape:
    """The sizes of the last `len(axis_names)` axes of `x`, which must exist and be nonzero."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{op}: expected a tensor, not {type(x).__name__}")
    sizes = tuple(x.shape)[-len(axis_names) :]
    if len(sizes) < len(axis_names) or 0 in sizes:
        raise ValueError(
            f"{op}: expected shape (..., {', '.join(axis_names)}) with nonzero sizes, not {tuple(x.shape)}"
        )
    return sizes


def run_transform(
    op: str, x: Tensor, backend: str, kernel: Callable[..., Tensor] | None, reference: Callable[..., Tensor], *args: Any
) -> Tensor:
    """Call `kernel(x, *args)` if it can run, else `reference(x, *args)`. 16-bit inputs are computed in float32."""
    if backend not in _BACKENDS:
        raise ValueError(f"{op}: unknown backend {backend!r}: choose from {', '.join(_BACKENDS)}")
    if x.dtype not in _KERNEL_DTYPES:
        if not x.is_floating_point():
            raise TypeError(f"{op}: expected a real floating-point tensor, not {x.dtype}")
        return run_transform(op, x.float(), backend, kernel, reference, *args).to(x.dtype)
    if kernel is None or backend == "torch" or not (x.is_cpu or native.has_kernels(x.device)):
        return reference(x, *args)
    # A custom op would silently drop forward-mode tangents, and does not support torch.func.grad.
    if is_forward_ad_active() or (not is_compiling() and is_functorch_active()):
        return reference(x, *args)
    return kernel(x, *args)


class LinearOperator:
    """The native kernel `name`, registered as the op `t2sfast::<name>(x, transposed, *parameters)`.

    `get_shapes(*parameters)` returns the trailing shapes of the operator's input and output. The backward pass applies
    the transposed operator, so gradients of any order are supported.
    """

    def __init__(self, name: str, parameters: str, get_shapes: Callable[..., tuple[Shape, Shape]]) -> None:
        self.name, self.get_shapes = name, get_shapes
        schema = f"(Tensor x, bool transposed, {parameters}) -> Tensor"
        self.op = torch.library.custom_op(f"t2sfast::{name}", self._launch_kernel, mutates_args=(), schema=schema)
        self.op.register_fake(lambda x, transposed, *parameters: self._allocate_output(x, transposed, parameters)[0])
        self.op.register_autograd(self._backward, setup_context=self._setup_context)

    def __call__(self, x: Tensor, *parameters: Any, transposed: bool = False) -> Tensor:
        """Eager calls without autograd bypass the dispatcher, whose overhead dominates for a short series."""
        if (
            is_compiling()
            or type(x) is not Tensor
            or (x.requires_grad and torch.is_grad_enabled())
            or get_dispatch_mode_count()
            or is_jit_tracing()
        ):
            return self.op(x, transposed, *parameters)
        return self._launch_kernel(x, transposed, *parameters)

    def get_kernel_arguments(self, x: Tensor, parameters: Parameters) -> Parameters:
        return parameters

    def get_workspace_size(self, transposed: bool, parameters: Parameters) -> int:
        """The number of scratch elements that the CUDA kernel needs per row."""
        return 0

    def _allocate_output(self, x: Tensor, transposed: bool, parameters: Parameters) -> tuple[Tensor, int]:
        input_shape, output_shape = self.get_shapes(*parameters)
        if transposed:
            input_shape, output_shape = output_shape, input_shape
        shape, axis_count = tuple(x.shape), len(input_shape)
        if shape[-axis_count:] != input_shape or x.dtype not in _KERNEL_DTYPES:
            raise ValueError(f"{self.name}: expected float32 or float64 ending in {input_shape}, not {x.dtype} {shape}")
        batch_shape = shape[:-axis_count]
        return x.new_empty(*batch_shape, *output_shape), math.prod(batch_shape)

    def _launch_kernel(self, x: Tensor, transposed: bool, *parameters: Any) -> Tensor:
        output, row_count = self._allocate_output(x, transposed, parameters)
        byte_count = output.nbytes
        if not (byte_count and x.numel()):
            return output.zero_()
        if x.is_neg() or not x.is_contiguous():
            x = x.resolve_neg().contiguous()
        is_float64, arguments = x.dtype is torch.float64, self.get_kernel_arguments(x, parameters)
        if x.is_cpu:
            module, address = native.load_cpu_module(), output.data_ptr()
            if byte_count >= _MIN_HUGE_PAGE_BYTES:
                module.advise_huge_pages(address, byte_count)
            getattr(module, self.name)(address, x.data_ptr(), 0, 0, row_count, is_float64, transposed, *arguments)
            return output
        if not x.is_cuda:
            raise ValueError(f"{self.name}: there is no kernel for '{x.device}'")
        workspace_size, device_index = row_count * self.get_workspace_size(transposed, parameters), x.get_device()
        workspace = x.new_empty(workspace_size) if workspace_size else output
        with nullcontext() if device_index == torch.cuda.current_device() else torch.cuda.device(device_index):
            addresses = output.data_ptr(), x.data_ptr(), workspace.data_ptr(), get_raw_cuda_stream(device_index)
            getattr(native.load_cuda_module(), self.name)(*addresses, row_count, is_float64, transposed, *arguments)
        return output

    @staticmethod
    def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        # save_for_backward rejects inference tensors, and the offsets of a Packing may be inference tensors.
        ctx.options = inputs[1:]

    def _backward(self, ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        transposed, *parameters = ctx.options
        return self.op(grad, not transposed, *parameters), *(None for _ in ctx.options)


class InvertibleOperator(LinearOperator):
    """An operator whose last parameter is a flag that normalizes the transposed kernel into the inverse."""

    def apply_forward(self, x: Tensor, *sizes: int) -> Tensor:
        return self(x, *sizes, False)

    def apply_inverse(self, x: Tensor, *sizes: int) -> Tensor:
        return self(x, *sizes, True, transposed=True)
