"""Either AdaLN sublayer as separate Triton kernels and PyTorch matrix products, with its backward pass.

The steps are modulation, a linear layer, attention (or GELU if `heads` is 0), a linear layer and the gated residual.
This path runs in training, which must save the intermediate results, and for inputs that the fused kernels reject.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from t2sfast.kernels.attention import attention_backward, attention_forward
from t2sfast.kernels.modulation import apply_gate, apply_modulation, gate_backward, modulation_backward
from t2sfast.kernels.operands import DTYPES, cast_parameters


def _apply_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    # Ops with an `out` argument ignore autocast, so the caller's autocast cannot change the precision.
    return torch.addmm(bias, x, weight.t(), out=x.new_empty(x.shape[0], weight.shape[0]))


def _multiply_matrices(a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a, b, out=a.new_empty(a.shape[0], b.shape[1]))


def _compute_weight_gradient(d_out: Tensor, x: Tensor) -> Tensor:
    """Computed in fp32, because a sum over all tokens can overflow fp16."""
    if x.is_cuda and x.dtype != torch.float32 and x.shape[0]:
        return torch.mm(d_out.t(), x, out_dtype=torch.float32)
    return _multiply_matrices(d_out.t().float(), x.float())


def _forward(
    x: Tensor,
    modulation: Tensor,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    offsets: Tensor,
    sequence_ids: Tensor,
    heads: int,
    precision: str,
) -> list[Tensor]:
    """Returns the output, followed by the intermediate tensors that `_backward` needs."""
    x = x.contiguous()
    in_weight, in_bias, out_weight, out_bias = cast_parameters(precision, in_weight, in_bias, out_weight, out_bias)
    modulated = apply_modulation(x, modulation, sequence_ids, in_weight.dtype)
    projected = _apply_linear(modulated, in_weight, in_bias)
    if heads:
        hidden, logsumexp = attention_forward(projected, offsets, sequence_ids, heads)
    else:
        hidden, logsumexp = F.gelu(projected, approximate="tanh"), x.new_empty(0, x.shape[0])
    update = _apply_linear(hidden, out_weight, out_bias)
    return [
        apply_gate(x, update, modulation, sequence_ids),
        in_weight,
        out_weight,
        modulated,
        projected,
        hidden,
        logsumexp,
        update,
    ]


def _backward(
    d_out: Tensor, x: Tensor, modulation: Tensor, offsets: Tensor, sequence_ids: Tensor, intermediates: list[Tensor]
) -> list[Tensor]:
    """The gradients of the first six arguments of `_forward`."""
    in_weight, out_weight, modulated, projected, hidden, logsumexp, update = intermediates
    d_out, x = d_out.contiguous(), x.contiguous()
    d_modulation = x.new_empty(offsets.shape[0] - 1, 3, x.shape[1])
    d_update, d_out_bias = gate_backward(d_out, update, modulation, offsets, d_modulation)
    d_out_weight, d_hidden = _compute_weight_gradient(d_update, hidden), _multiply_matrices(d_update, out_weight)
    if logsumexp.shape[0]:
        d_projected = attention_backward(d_hidden, projected, hidden, logsumexp, offsets, sequence_ids)
    else:
        d_projected = torch.ops.aten.gelu_backward.default(d_hidden, projected, approximate="tanh")
    d_in_weight, d_in_bias = _compute_weight_gradient(d_projected, modulated), d_projected.sum(0, dtype=torch.float32)
    d_x = modulation_backward(d_out, _multiply_matrices(d_projected, in_weight), x, modulation, offsets, d_modulation)
    if modulation.shape[0] == 1:
        d_modulation = d_modulation.sum(0, keepdim=True)
    return [d_x, d_modulation, d_in_weight, d_in_bias, d_out_weight, d_out_bias]


forward_op = torch.library.custom_op("t2sfast::triton_sublayer", _forward, mutates_args=())
backward_op = torch.library.custom_op("t2sfast::triton_sublayer_backward", _backward, mutates_args=())


@forward_op.register_fake
def _fake_forward(x: Tensor, *args: Any) -> list[Tensor]:
    _, in_weight, _, out_weight, _, _, _, heads, precision = args
    token_count = x.shape[0]
    shapes = (
        in_weight.shape,
        out_weight.shape,
        x.shape,
        (token_count, in_weight.shape[0]),
        (token_count, out_weight.shape[1]),
    )
    intermediates = [x.new_empty(shape, dtype=DTYPES[precision]) for shape in shapes]
    return [x.new_empty(x.shape), *intermediates, x.new_empty(heads, token_count), torch.empty_like(intermediates[2])]


@backward_op.register_fake
def _fake_backward(d_out: Tensor, x: Tensor, modulation: Tensor, *args: Any) -> list[Tensor]:
    in_shape, out_shape = (weight.shape for weight in args[-1][:2])
    return [
        x.new_empty(shape) for shape in (x.shape, modulation.shape, in_shape, in_shape[:1], out_shape, out_shape[:1])
    ]


def _save_tensors(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.save_for_backward(*inputs[:2], *inputs[6:8], *output[1:])


def _compute_gradients(backward: Any, ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
    x, modulation, offsets, sequence_ids, *intermediates = ctx.saved_tensors
    return *backward(d_out, x, modulation, offsets, sequence_ids, intermediates), None, None, None, None


def _setup_op_context(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    _save_tensors(ctx, inputs, output)


forward_op.register_autograd(
    lambda ctx, grads: _compute_gradients(backward_op, ctx, grads[0]), setup_context=_setup_op_context
)


class _EagerFunction(torch.autograd.Function):
    """`forward_op` without the dispatcher, which adds host overhead and is needed only by torch.compile."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        output = _forward(*inputs)
        _save_tensors(ctx, inputs, output)
        return output[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return _compute_gradients(_backward, ctx, d_out)


def adaln_unfused(
    tensors: tuple[Tensor, ...], offsets: Tensor, sequence_ids: Tensor, heads: int, precision: str
) -> Tensor:
    """`tensors` are x, the modulation, then the weight and bias of each linear layer."""
    if torch.compiler.is_compiling():
        return forward_op(*tensors, offsets, sequence_ids, heads, precision)[0]
    return _EagerFunction.apply(*tensors, offsets, sequence_ids, heads, precision)
