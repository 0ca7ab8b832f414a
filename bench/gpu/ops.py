"""Time the Triton sublayers against SDPA, eager and compiled: `python -m bench.gpu.ops [WORKLOAD ...]`.

All inference is replayed from CUDA graphs, so the results are device time. The PyTorch baselines run their fastest
case: dense batches of equal lengths, and weights that are cast to bf16 in advance.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bench.gpu.harness import capture_graph, enter_setup_phase, time_on_gpu
from t2sfast import ops
from t2sfast.ops.weight_cache import create_weight_cache

CALL_COUNT = 5
MIXED_LENGTHS = np.random.default_rng(0).integers(10, 61, 2048)
MIXED_LENGTHS[::16] = np.random.default_rng(1).integers(61, 401, 128)

# The width, the head count and the token count of each sequence.
WORKLOADS = {
    "bundled 8192x16": (192, 6, [16] * 8192),
    "bundled 2048x48": (192, 6, [48] * 2048),
    "bundled 1x12": (192, 6, [12]),
    "bundled 2x24": (192, 6, [24] * 2),
    "bundled mixed": (192, 6, MIXED_LENGTHS.tolist()),
    "tagger 4096x20": (96, 3, [20] * 4096),
    "paper 256x480": (128, 4, [480] * 256),
    "paper 2x480": (128, 4, [480] * 2),
}


def run_dense_block(x: Tensor, modulation: Tensor, weights: list[Tensor], heads: int) -> Tensor:
    """Apply the attention and MLP sublayers to `x` (batch, tokens, width) in standard PyTorch."""
    shift, scale, gate = modulation[:, None].unbind(2)

    def apply_modulation(x: Tensor) -> Tensor:
        return (F.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale) + shift).to(weights[0].dtype)

    q, k, v = F.linear(apply_modulation(x), *weights[:2]).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    x = x + gate * F.linear(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2), *weights[2:4])
    return x + gate * F.linear(F.gelu(F.linear(apply_modulation(x), *weights[4:6]), approximate="tanh"), *weights[6:])


class BlockWorkload:
    """One transformer block with random weights, and a random input batch."""

    def __init__(self, workload: str, device: str = "cuda") -> None:
        width, self.heads, lengths = WORKLOADS[workload]
        self.packing = ops.Packing(lengths, device)
        self.weight_cache = create_weight_cache("triton")
        self.has_equal_lengths = len(set(lengths)) == 1
        self.x = torch.randn(self.packing.total, width, device=device)
        self.modulation = 0.5 * torch.randn(len(lengths), 3, width, device=device)
        self.weights = [
            torch.randn(shape, device=device) / width**0.5
            for rows, columns in ((3, 1), (1, 1), (2, 1), (1, 2))
            for shape in ((rows * width, columns * width), (rows * width,))
        ]

    def run_attention(self, x: Tensor, backend: str = "triton") -> Tensor:
        runtime = ops.Runtime(backend, "bf16", self.weight_cache)
        return ops.adaln_attention(x, self.modulation, self.packing, *self.weights[:4], self.heads, runtime)

    def run_mlp(self, x: Tensor, backend: str = "triton") -> Tensor:
        return ops.adaln_mlp(
            x, self.modulation, self.packing, *self.weights[4:], ops.Runtime(backend, "bf16", self.weight_cache)
        )

    def run_block(self, backend: str = "triton") -> Tensor:
        return self.run_mlp(self.run_attention(self.x, backend), backend)

    def build_baseline(self, use_compile: bool) -> Callable[[], Tensor]:
        function = torch.compile(run_dense_block, dynamic=False) if use_compile else run_dense_block
        x, weights = self.x.unflatten(0, (len(self.packing), -1)), [weight.bfloat16() for weight in self.weights]
        return partial(function, x, self.modulation, weights, self.heads)

    def compute_gradients(self, backend: str = "triton") -> tuple[Tensor, ...]:
        leaves = [tensor.requires_grad_() for tensor in (self.x, self.modulation, *self.weights)]
        return torch.autograd.grad(self.run_block(backend), leaves, self.x.detach())


def repeat_call(function: Callable[[], object]) -> list[object]:
    return [function() for _ in range(CALL_COUNT)]


def build_calls(block: BlockWorkload) -> dict[str, Callable[[], object]]:
    """Each function makes `CALL_COUNT` calls.

    Mixed lengths have no dense baseline, and the packed PyTorch back end cannot be captured in a CUDA graph.
    """
    graph_functions = {
        "attention": partial(block.run_attention, block.x),
        "mlp": partial(block.run_mlp, block.x),
        "block": block.run_block,
    }
    eager_functions = {"train": block.compute_gradients, "train eager": partial(block.compute_gradients, "torch")}
    if block.has_equal_lengths:
        graph_functions |= {"eager": block.build_baseline(False), "compiled": block.build_baseline(True)}
    else:
        eager_functions["eager"] = torch.no_grad()(lambda: block.run_block("torch"))
    calls = {name: capture_graph(function, CALL_COUNT) for name, function in graph_functions.items()}
    for function in eager_functions.values():
        function()
    return calls | {name: partial(repeat_call, function) for name, function in eager_functions.items()}


def main(*workloads: str) -> None:
    with enter_setup_phase():
        calls_by_workload = {workload: build_calls(BlockWorkload(workload)) for workload in workloads or WORKLOADS}
    columns = ("attention", "mlp", "block", "eager", "compiled", "train", "train eager")
    print(f"{'bf16, microseconds':18}" + "".join(f"{name:>12}" for name in columns))
    for workload, calls in calls_by_workload.items():
        times = time_on_gpu(calls, 3)
        cells = (f"{times.get(name, float('nan')) / CALL_COUNT * 1e6:12.1f}" for name in columns)
        print(f"{workload:18}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
