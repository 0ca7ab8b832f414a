"""Time launch configurations of the fused Triton kernels: `python -m bench.gpu.sweep [PROCESS_COUNT]`.

The processes compile in parallel, and then take turns on the GPU. Each table lists device time in microseconds, with
the shipped configuration first. A configuration that fails or changes the output is reported as NaN.
"""

import math
import multiprocessing
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import product
from typing import Any
from unittest.mock import patch

import torch

from bench.gpu.harness import capture_graph, time_on_gpu
from bench.gpu.ops import BlockWorkload
from t2sfast.kernels import adaln_attention, adaln_mlp

CALL_COUNT, MAX_RELATIVE_ERROR = 20, 2e-2
ROWS_AND_WARPS = (16, 4), (32, 4), (32, 8), (64, 4), (64, 8), (128, 8)

type Settings = dict[str, Any]  # overrides of a kernel module's constants

# For each kernel: its workloads, and the settings to try. The empty settings are the shipped ones.
SWEEPS: dict[str, tuple[list[str], list[Settings]]] = {
    "mlp": (
        ["bundled 8192x16", "bundled 2x24", "paper 256x480", "paper 2x480"],
        [{}] + [{"MLP_CONFIG": (r, k, w, s)} for (r, w), k, s in product(ROWS_AND_WARPS, (32, 64, 128), (2, 3))],
    ),
    "short attention": (
        ["bundled 8192x16", "bundled 1x12"],
        [{}] + [{"SHORT_CONFIG": (r, w, s)} for (r, w), s in product(ROWS_AND_WARPS, (1, 2, 3))],
    ),
    "long attention": (
        ["paper 256x480", "paper 2x480"],
        [{}]
        + [{"QKV_CONFIG": config} for config in product((32, 64), (4, 8), (2, 3))]
        + [
            {"LONG_ROWS": r, "QKV_CONFIG": (32, w, 3), "LONG_CONFIG": (k, w, s)}
            for (r, w), k, s in product(ROWS_AND_WARPS, (64, 128), (2, 3))
        ],
    ),
}
CASES = [(kernel, settings) for kernel, (_, candidates) in SWEEPS.items() for settings in candidates]


def capture_case(kernel: str, settings: Settings, block: BlockWorkload) -> Callable[[], None] | None:
    module, run = (adaln_mlp, block.run_mlp) if kernel == "mlp" else (adaln_attention, block.run_attention)
    expected = run(block.x, "torch")
    try:
        with patch.multiple(module, **settings) if settings else nullcontext():
            error = (run(block.x) - expected).norm() / expected.norm()
            return capture_graph(partial(run, block.x), CALL_COUNT) if error < MAX_RELATIVE_ERROR else None
    except Exception as error:  # Triton's compilation and resource errors have no narrower base class
        print(f"{kernel} {settings}: {type(error).__name__}", file=sys.stderr)
        return None


def time_cases(case_indices: range, barrier: Any, lock: Any) -> dict[tuple[int, str], float]:
    try:
        blocks = {name: BlockWorkload(name) for workloads, _ in SWEEPS.values() for name in workloads}
        replays = {
            (index, workload): capture_case(*CASES[index], blocks[workload])
            for index in case_indices
            for workload in SWEEPS[CASES[index][0]][0]
        }
        torch.cuda.synchronize()
    except RuntimeError as error:  # a CUDA error invalidates this process's context, but not the other processes'
        print(f"cases {list(case_indices)}: {error}", file=sys.stderr)
        return {}
    finally:
        barrier.wait()
    with lock:
        return {key: time_on_gpu({"": replay}, 2)[""] / CALL_COUNT for key, replay in replays.items() if replay}


def main(process_count: int) -> None:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(process_count) as pool:
        worker = partial(time_cases, barrier=manager.Barrier(process_count), lock=manager.Lock())
        shards = [range(start, len(CASES), process_count) for start in range(process_count)]
        times = {key: seconds for shard in pool.map(worker, shards, 1) for key, seconds in shard.items()}
    for index, (kernel, settings) in enumerate(CASES):
        workloads = SWEEPS[kernel][0]
        if not settings:
            print(f"{kernel}: {', '.join(workloads)}")
        cells = "".join(f"{times.get((index, workload), math.nan) * 1e6:8.1f}" for workload in workloads)
        print(cells, *(f"{name}={value}" for name, value in settings.items()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else os.cpu_count() or 1)
