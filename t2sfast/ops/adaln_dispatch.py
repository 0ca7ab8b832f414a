"""The native back end of both AdaLN sublayers: validation, kernel launch, and registration with torch.library."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from t2sfast.ops import native
from t2sfast.ops.modulation import EPS, Layers
from t2sfast.ops.packing import Packing

Reference = Callable[[Tensor, Tensor, Packing, Layers, int, str], Tensor]

_SCHEMA_ARGUMENTS = (
    "Tensor x, Tensor modulation, Tensor first_weight, Tensor first_bias, Tensor second_weight, Tensor second_bias, "
    "Tensor offsets, int heads, str precision"
)


def _to_contiguous_float32(tensor: Tensor) -> Tensor:
    if not tensor.is_cpu:
        raise ValueError(f"backend 'native' requires CPU tensors, but got a tensor on '{tensor.device}'")
    return tensor if tensor.dtype is torch.float32 and tensor.is_contiguous() else tensor.float().contiguous()


class SublayerOp:
    """The operator `t2sfast::<name>`. Its first layer has `projection_count` outputs for each input of the second."""

    def __init__(self, name: str, projection_count: int, reference: Reference) -> None:
        self.name, self.projection_count, self.reference = name, projection_count, reference
        self.op = torch.library.custom_op(
            f"t2sfast::{name}", self._forward, mutates_args=(), schema=f"({_SCHEMA_ARGUMENTS}) -> Tensor"
        )
        self.op.register_fake(lambda x, *_: x.new_empty(x.shape))
        self.op.register_autograd(self._backward, setup_context=self._setup_context)
        # A separate op, because the reference branches on the sequence lengths, which a traced backward pass cannot do.
        schema = f"(Tensor grad, {_SCHEMA_ARGUMENTS}) -> Tensor[]"
        self.backward_op = torch.library.custom_op(
            f"t2sfast::{name}_backward", self._compute_gradients, mutates_args=(), schema=schema
        )
        self.backward_op.register_fake(lambda _, *inputs: [tensor.new_empty(tensor.shape) for tensor in inputs[:6]])

    def __call__(
        self, x: Tensor, modulation: Tensor, packing: Packing, layers: Layers, heads: int, precision: str
    ) -> Tensor:
        """Eager calls bypass the dispatcher, whose overhead exceeds the kernel time for a short sequence."""
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return self.op(x, modulation, *layers, packing.host_offsets, heads, precision)
        if x.dtype is torch.float64 or (
            torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, modulation, *layers))
        ):
            return self.reference(x, modulation, packing, layers, heads, precision)
        return self._launch_kernel(x, modulation, packing.cu_seqlens, layers, heads, precision)

    def _launch_kernel(
        self, x: Tensor, modulation: Tensor, cu_seqlens: np.ndarray, layers: Layers, heads: int, precision: str
    ) -> Tensor:
        if x.dtype is not torch.float32:
            raise TypeError(f"{self.name}: x must be float32 (or float64), not {x.dtype}")
        x, w1, b1, w2, b2 = map(_to_contiguous_float32, (x, *layers))
        width, hidden = w2.shape if w2.dim() == 2 else (0, 0)
        batch_size, projection_size = len(cu_seqlens) - 1, self.projection_count * hidden
        if not (
            width > 0
            and hidden > 0
            and x.dim() == 2
            and x.shape[1] == width
            and modulation.shape in ((batch_size, 3, width), (1, 3, width))
            and (w1.shape, b1.shape, b2.shape) == ((projection_size, width), (projection_size,), (width,))
        ):
            size_name = "hidden" if self.projection_count == 1 else f"{self.projection_count} * hidden"
            raise ValueError(
                f"{self.name}: expected x (tokens, width), modulation ({batch_size} or 1, 3, width) and layers of "
                f"shapes ({size_name}, width), ({size_name},), (width, hidden), (width,), but got "
                + ", ".join(str(tuple(tensor.shape)) for tensor in (x, modulation, *layers))
            )
        if heads < 1 or hidden % heads:
            raise ValueError(f"{self.name}: {hidden} features do not divide into {heads} heads")
        sublayer = w1, b1, w2, b2, heads if self.projection_count > 1 else 0
        if not (modulation.stride()[1:] == (width, 1) and modulation.dtype is torch.float32 and modulation.is_cpu):
            modulation = _to_contiguous_float32(modulation)
        output = native.load_cpu_module().adaln_stack(
            x, modulation.unsqueeze(1), cu_seqlens, [sublayer], EPS, precision, None
        )
        if output is None:
            raise ValueError(f"{self.name}: backend 'native' requires tensors with materialized storage")
        return output

    def _forward(self, *inputs: Any) -> Tensor:
        x, modulation, w1, b1, w2, b2, offsets, heads, precision = inputs
        if x.dtype is torch.float64:
            return self.reference(
                x, modulation, Packing(offsets.diff().numpy()), (w1, b1, w2, b2), heads, precision
            ).contiguous()
        return self._launch_kernel(x, modulation, offsets.numpy(), (w1, b1, w2, b2), heads, precision)

    def _compute_gradients(self, grad: Tensor, *inputs: Any) -> list[Tensor]:
        *tensors, offsets, heads, precision = inputs
        packing = Packing(offsets.diff().numpy())

        def forward(x: Tensor, modulation: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
            return self.reference(x, modulation, packing, (w1, b1, w2, b2), heads, precision)

        return [gradient.contiguous() for gradient in torch.func.vjp(forward, *tensors)[1](grad)]

    @staticmethod
    def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:7])
        ctx.options = inputs[7:]

    def _backward(self, ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *self.backward_op(grad, *ctx.saved_tensors, *ctx.options), None, None, None
