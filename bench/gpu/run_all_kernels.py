"""Launch every kernel on unaligned shapes, for compute-sanitizer.

python -m bench.gpu.run_all_kernels [cuda] [triton]
"""

import sys

import numpy as np
import torch
from torch import nn

from t2sfast import ops
from t2sfast.models.layers.transformer import Transformer
from t2sfast.ops import native
from t2sfast.ops.fused_linear import fused_linear
from tests.support.transforms import SMALL_CASES, TransformCase

MULTI_BLOCK_CASES = [
    TransformCase("stft", (3, 1001)),
    TransformCase("istft", (3, 2, 33, 63), (1001,)),
    TransformCase("decompose", (2, 5003)),
]


def launch_cuda_kernels(device: str) -> None:
    if device == "cuda" and (cuda_error := native.cuda_problem()):
        raise RuntimeError(cuda_error)
    for case in (*SMALL_CASES, *MULTI_BLOCK_CASES):
        for dtype in (torch.float32, torch.float64):
            case.build_function(device)(case.create_input(device, dtype).requires_grad_()).sum().backward()


def launch_triton_kernels(device: str) -> None:
    packing, runtime = ops.Packing([5, 59, 1, 131, 17], device), ops.Runtime("triton", "bf16")
    transformer, condition = Transformer(192, 6, 384, 1, 128).to(device), torch.randn(len(packing), 128, device=device)
    x = torch.randn(packing.total, 192, device=device)
    transformer(x, packing, runtime, condition).sum().backward()
    with torch.no_grad():
        transformer(x, packing, runtime, condition)
        projection = fused_linear(x, x[:20], x[0, :20], "triton", norm=nn.LayerNorm(192, device=device))
        fused_linear(projection, x[:192, :20], x[0], "triton", residual=x)
    z = ops.sample_normal(0, np.arange(len(packing)), np.arange(len(packing)), packing, "triton")
    ops.guided_step(z, z, z, 2.0, z, "triton")


if __name__ == "__main__":
    launchers = {"cuda": launch_cuda_kernels, "triton": launch_triton_kernels}
    for backend in sys.argv[1:] or launchers:
        launchers[backend]("cuda")
        torch.cuda.synchronize()
        print(f"launched the {backend} kernels", flush=True)
