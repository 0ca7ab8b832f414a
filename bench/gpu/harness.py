"""Timing on a GPU that several benchmark processes share during compilation."""

import fcntl
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch

from bench.speed.harness import time_interleaved


@contextmanager
def enter_setup_phase() -> Iterator[None]:
    """Under bench/gpu.sh, apply a timeout to the block, and then acquire the exclusive lock for timing."""
    lock_descriptor = os.environ.get("T2SFAST_BENCH_LOCK")
    if lock_descriptor:
        signal.alarm(int(os.environ["T2SFAST_BENCH_SECONDS"]))
    yield
    torch.cuda.synchronize()
    if lock_descriptor:
        signal.alarm(0)
        fcntl.flock(int(lock_descriptor), fcntl.LOCK_EX)


def capture_graph(function: Callable[[], object], call_count: int = 1) -> Callable[[], None]:
    """Capture `call_count` calls of `function` in a CUDA graph, and return a function that replays it."""
    function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(call_count):
            function()

    def replay_graph(_: object = function) -> None:  # the default keeps the tensors that the graph accesses allocated
        graph.replay()

    return replay_graph


def wrap_with_synchronize(function: Callable[[], object]) -> Callable[[], None]:
    def call_and_synchronize() -> None:
        function()
        torch.cuda.synchronize()

    return call_and_synchronize


def time_on_gpu(functions: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Return the seconds from the call of each function until the device is idle."""
    return time_interleaved({name: wrap_with_synchronize(function) for name, function in functions.items()}, rounds)


def measure_matmul_flops() -> float:
    """Return the FLOP/s of a large bf16 product of random matrices."""
    a, b = torch.randn(2, 8192, 8192, device="cuda", dtype=torch.bfloat16)
    return 4 * 2 * 8192**3 / time_on_gpu({"peak": lambda: [a @ b for _ in range(4)]}, 3)["peak"]
