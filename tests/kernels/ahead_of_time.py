"""Compile every kernel that the shipped models launch, with no GPU, and print its resource usage as JSON Lines.

    python tests/kernels/ahead_of_time.py CAPABILITY WIDTH,HEADS,PRECISION,MODE ... [--kernel NAME]

MODE is "train" or "infer". The configurations "bundled" and "paper" compile that denoiser's fused linear layers.
The real wrappers are called, so the variants are exactly those that a GPU would get.
"""

import argparse
import json
import re
import subprocess
import tempfile
from functools import partial
from typing import Any

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from t2sfast import ops
from t2sfast.kernels.adaln_attention import adaln_attention
from t2sfast.kernels.adaln_mlp import adaln_mlp
from t2sfast.models.t2s.config import PAPER_CONFIG, T2SConfig
from t2sfast.models.t2s.dit import DiT
from t2sfast.ops.fused_linear import fused_linear
from t2sfast.ops.runtime import DTYPES


class FakeGpuDriver:
    """The subset of the Triton driver interface that compilation uses."""

    def __init__(self, capability: int) -> None:
        self.capability = capability

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


def enable_compile_only_mode(capability: int, kernel_name: str | None) -> dict[str, Any]:
    """Patch Triton to compile kernels without launching them. Returns the dict that collects them, keyed by hash."""
    triton.runtime.driver.set_active(FakeGpuDriver(capability))
    compiled_kernels, run = {}, triton.JITFunction.run

    def compile_only(self: triton.JITFunction, *args: Any, **options: Any) -> None:
        if kernel_name in (None, self.__name__):
            kernel = run(self, *args, **options | {"warmup": True})
            compiled_kernels[kernel.hash] = kernel

    triton.JITFunction.run = compile_only
    return compiled_kernels


def get_resource_usage(kernel: Any) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    spill_bytes = int(usage["STACK"]) + int(usage["LOCAL"])
    return {
        "name": kernel.name,
        "registers": int(usage["REG"]),
        "spill_bytes": spill_bytes,
        "shared_bytes": kernel.metadata.shared,
        "tensor_memory_columns": getattr(kernel.metadata, "tmem_size", None) or 0,
    }


@torch.no_grad()
def call_linear_kernels(config: T2SConfig, lengths: list[int], broadcast: bool) -> None:
    dit, token_count = DiT(config.dit, config.grid, config.vae.channels), sum(lengths)
    x = torch.zeros(token_count, config.dit.width)
    for embed, unembed in zip(dit.embed, dit.unembed, strict=True):
        fused_linear(torch.zeros(token_count, embed.in_features), embed.weight, embed.bias, "triton", residual=x)
        fused_linear(x, unembed.weight, unembed.bias, "triton", norm=dit.norm)
    condition, transformer = torch.zeros(len(lengths), config.dit.condition_dim), dit.transformer
    for precision in DTYPES:
        fused_linear(
            condition, transformer.modulation_projection.weight, transformer.modulation.flatten(), "triton", precision
        )


def call_sublayer_kernels(configuration: str, lengths: list[int], broadcast: bool) -> None:
    *sizes, precision, mode = configuration.split(",")
    (width, heads), is_training = map(int, sizes), mode == "train"
    packing = ops.Packing(lengths)
    x = torch.zeros(packing.total, width, requires_grad=is_training)
    modulation = torch.zeros(1 if broadcast else len(lengths), 2, 3, width)[:, 1]
    qkv, out, up, down = (
        (torch.zeros(rows * width, columns * width), torch.zeros(rows * width))
        for rows, columns in ((3, 1), (1, 1), (2, 1), (1, 2))
    )
    x = adaln_attention(x, modulation, packing, *qkv, *out, heads, precision)
    x = adaln_mlp(x, modulation, packing, *up, *down, precision)
    if is_training:
        x.sum().backward()
    else:
        z = ops.sample_normal(len(lengths), np.arange(len(lengths)), np.arange(len(lengths)), packing, "triton")
        ops.guided_step(z, *torch.cat([z, z]).chunk(2), len(lengths), z, "triton")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capability", type=int)
    parser.add_argument("configurations", nargs="+")
    parser.add_argument("--kernel", help="compile only the kernel with this name")
    args = parser.parse_args()
    compiled_kernels = enable_compile_only_mode(args.capability, args.kernel)
    for configuration in args.configurations:
        model_config = {"bundled": T2SConfig(), "paper": PAPER_CONFIG}.get(configuration)
        call_kernels = (
            partial(call_linear_kernels, model_config)
            if model_config
            else partial(call_sublayer_kernels, configuration)
        )
        # Sizes that Triton would specialise on: 1, multiples of 16, and neither.
        for batch, (lengths, broadcast) in enumerate([([5, 40, 300], False), ([1], True), ([16] * 15 + [160], True)]):
            previous_hashes = set(compiled_kernels)
            call_kernels(lengths, broadcast)
            for kernel in (kernel for key, kernel in compiled_kernels.items() if key not in previous_hashes):
                print(
                    json.dumps({"configuration": configuration, "batch": batch, **get_resource_usage(kernel)}),
                    flush=True,
                )


if __name__ == "__main__":
    main()
