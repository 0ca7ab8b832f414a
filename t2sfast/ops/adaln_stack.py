"""Consecutive AdaLN sublayers. On a CPU they run as one call, which keeps each chunk of tokens in cache throughout."""

from collections.abc import Sequence

from torch import Tensor

from t2sfast.ops import native
from t2sfast.ops.adaln_attention import adaln_attention
from t2sfast.ops.adaln_mlp import adaln_mlp
from t2sfast.ops.modulation import EPS
from t2sfast.ops.packing import Packing, SequenceBatch
from t2sfast.ops.padded import PaddedBatch
from t2sfast.ops.runtime import Runtime

# The weight and bias of the first and second linear layer, and the head count, which is 0 for an MLP.
Sublayer = tuple[Tensor, Tensor, Tensor, Tensor, int]


def adaln_stack(
    x: Tensor, modulation: Tensor, packing: SequenceBatch, sublayers: Sequence[Sublayer], runtime: Runtime
) -> Tensor:
    """Apply `adaln_attention` or `adaln_mlp` for each sublayer in order.

    Args:
        x: The tokens, of shape (packing.total, width).
        modulation: The shift, scale and gate of each sublayer, of shape (batch_size or 1, len(sublayers), 3, width).
        packing: The sequences of `x`. A `PaddedBatch` runs the dense form for ONNX export, and ignores `runtime`.
        sublayers: The weights, biases and head count of each sublayer.
        runtime: The back end, precision and weight cache.

    Returns:
        A tensor with the shape of `x`.
    """
    if native.can_bypass_dispatcher(runtime.backend) and isinstance(packing, Packing):
        output = native.load_cpu_module().adaln_stack(
            x, modulation, packing.cu_seqlens, sublayers, EPS, runtime.precision, runtime.weight_cache
        )
        if output is not None:  # None denotes an unsupported tensor, which the ops below convert or reject
            return output
    for sublayer, sublayer_modulation in zip(sublayers, modulation.unbind(1), strict=True):
        layers, heads = sublayer[:4], sublayer[4]
        match packing:
            case Packing() if heads:
                x = adaln_attention(x, sublayer_modulation, packing, *layers, heads, runtime)
            case Packing():
                x = adaln_mlp(x, sublayer_modulation, packing, *layers, runtime)
            case PaddedBatch():
                x = packing.run_sublayer(x, sublayer_modulation, layers, heads)
            case _:
                raise TypeError(
                    f"adaln_stack: packing must be a Packing or a PaddedBatch, not {type(packing).__name__}"
                )
    return x


def adaln_joint(
    x: Tensor,
    y: Tensor,
    modulation: Tensor,
    packings: tuple[SequenceBatch, SequenceBatch],
    sublayers: Sequence[Sublayer],
    runtime: Runtime,
) -> tuple[Tensor, Tensor]:
    """Apply `adaln_stack` to the concatenation of each sequence of `x` with the corresponding sequence of `y`.

    The CPU kernel does not copy its inputs, and does not compute the outputs that are not returned.

    Args:
        x: The leading tokens of each sequence, of shape (packings[0].total, width).
        y: The trailing tokens of each sequence, of shape (packings[1].total, width).
        modulation: The shift, scale and gate of each sublayer, of shape (batch_size or 1, len(sublayers), 3, width).
        packings: The sequences of `x` and of `y`, with the same type and batch size.
        sublayers: The weights, biases and head count of each sublayer.
        runtime: The back end, precision and weight cache.

    Returns:
        The outputs for the first token of each sequence, of shape (batch_size, width), and the outputs for `y`.
    """
    x_packing, y_packing = packings
    if (
        native.can_bypass_dispatcher(runtime.backend)
        and isinstance(x_packing, Packing)
        and isinstance(y_packing, Packing)
    ):
        cu_seqlens = x_packing.cu_seqlens, y_packing.cu_seqlens
        if outputs := native.load_cpu_module().adaln_joint(
            x, y, modulation, *cu_seqlens, sublayers, EPS, runtime.precision, runtime.weight_cache
        ):
            return outputs
    packing, tokens, y_indices = x_packing.concatenate_sequences(x, y_packing, y)
    tokens = adaln_stack(tokens, modulation, packing, sublayers, runtime)
    return tokens.index_select(0, packing.offsets[:-1]), tokens.index_select(0, y_indices)
