"""Measure time, memory and the processor's peak throughput."""

import ctypes
import math
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from t2sfast.ops import native

MIN_ROUND_SECONDS = 0.04


def _time_calls(function: Callable[[], object], call_count: int) -> float:
    start = time.perf_counter()
    for _ in range(call_count):
        function()
    return (time.perf_counter() - start) / call_count


def compute_calls_per_round(seconds_per_call: float) -> int:
    """A fast function is repeated for `MIN_ROUND_SECONDS`, so that it runs with warm caches."""
    return math.ceil(MIN_ROUND_SECONDS / seconds_per_call)


def time_interleaved(functions: Mapping[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """Return the seconds per call of each function in its fastest round.

    The rounds are interleaved, so that background load affects all functions equally. A function that takes at least
    10 times as long as the first one runs for one round only.
    """
    for function in functions.values():
        function()
    min_seconds = {name: _time_calls(function, 1) for name, function in functions.items()}
    for round_index in range(rounds):
        for name, function in functions.items():
            if round_index == 0 or min_seconds[name] < 10 * next(iter(min_seconds.values())):
                seconds = _time_calls(function, compute_calls_per_round(min_seconds[name]))
                min_seconds[name] = min(min_seconds[name], seconds)
    return min_seconds


def measure_peak_memory(function: Callable[[], object]) -> int:
    """Return the peak increase in resident memory, in bytes, during one call. Requires Linux with glibc."""

    def read_status_bytes(field: str) -> int:
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    initial_bytes = read_status_bytes("VmRSS")
    function()
    return max(0, read_status_bytes("VmHWM") - initial_bytes)


@cache
def measure_peak_flops(precision: str, threads: int, isa: str) -> float:
    """Return the FLOP/s of `threads` threads that run only multiply-adds with the instruction set `isa`."""
    precision = "int8" if precision == "mixed" else precision  # most products in mixed precision are int8
    with native.forced_isa(isa), ThreadPoolExecutor(threads) as pool:

        def run_loops() -> int:
            return sum(pool.map(native.load_cpu_module().run_peak_flops_loop, [10**7] * threads, [precision] * threads))

        return run_loops() / time_interleaved({"peak": run_loops})["peak"]
