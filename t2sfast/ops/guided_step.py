"""Classifier-free guidance and an Euler step, as one op."""

import torch
from torch import Tensor


def guided_step(
    z: Tensor, conditional: Tensor, unconditional: Tensor | None, guidance: float, dt: Tensor | float, backend: str
) -> Tensor:
    """`z + dt * (unconditional + guidance * (conditional - unconditional))`, or `z + dt * conditional` if unguided."""
    if backend == "native" or not isinstance(dt, Tensor):
        # Fused ops round the tail of a tensor differently, so a row's result would depend on its index in the batch.
        return z + dt * (
            conditional if unconditional is None else unconditional + guidance * (conditional - unconditional)
        )
    if unconditional is None:
        return torch.addcmul(z, dt, conditional)
    # The kernel saves one launch per sampler step. Broadcasting, gradients and tracing use the PyTorch ops.
    if (
        backend == "triton"
        and not torch.compiler.is_compiling()
        and all(
            (tensor.shape, tensor.dtype, tensor.requires_grad) == (z.shape, torch.float32, False)
            for tensor in (z, conditional, unconditional, dt)
        )
    ):
        from t2sfast.kernels.guided_step import guided_step as kernel

        return kernel(z, conditional, unconditional, guidance, dt)
    return torch.addcmul(z, dt, torch.lerp(unconditional, conditional, guidance))
