"""The benchmark fixtures, and the summary table that is printed at the end of a run."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pytest
import torch

from bench.paths import SHARED_DIRECTORY
from bench.speed.baselines import Implementations
from bench.speed.harness import compute_calls_per_round, measure_peak_flops, measure_peak_memory, time_interleaved
from t2sfast import Generator
from t2sfast.ops import native

RESULTS_KEY = pytest.StashKey[dict[str, dict[str, Any]]]()


@pytest.fixture(scope="session")
def shared_directory() -> Path:
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip(f"needs the reference data: {SHARED_DIRECTORY} does not exist (set T2SFAST_SHARED)")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def bundled(pytestconfig: pytest.Config) -> Implementations:
    return Implementations(Generator.from_pretrained(device="cpu").model, pytestconfig.cache.mkdir("onnx-bundled"))


@pytest.fixture(scope="session")
def paper(pytestconfig: pytest.Config, shared_directory: Path) -> Implementations:
    directory = shared_directory / "t2s-reference"
    generator = Generator.from_t2s(directory / "dit_random.pth", directory / "lavae_exchangerate.pth", device="cpu")
    return Implementations(generator.model, pytestconfig.cache.mkdir("onnx-paper"))


@pytest.fixture
def comparison(benchmark: Any, request: pytest.FixtureRequest) -> Callable[..., dict[str, Any]]:
    """The function `run_comparison`, whose results go into the summary table and into `--benchmark-json`."""

    def run_comparison(
        function: Callable[[], object],
        baselines: Mapping[str, Callable[[], object]],
        flops: float | None = None,
        precision: str = "fp32",
        rounds: int = 7,
        copy: Callable[[], object] | None = None,
        variants: Mapping[str, Callable[[], object]] | None = None,
    ) -> dict[str, Any]:
        """Time `function` interleaved with the other callables, and return the results.

        The speed-up is relative to the fastest of `baselines`. It excludes `variants`, such as another precision, and
        `copy`, which moves as many bytes as `function`.
        """
        peak_bytes, variants = measure_peak_memory(function) if sys.platform == "linux" else None, variants or {}
        times = time_interleaved(
            {"t2sfast": function, **baselines, **variants} | ({"copy": copy} if copy else {}), rounds
        )
        seconds, threads, isa = times.pop("t2sfast"), torch.get_num_threads(), native.get_isa()
        benchmark.pedantic(function, rounds=rounds if seconds < 0.1 else 1, iterations=compute_calls_per_round(seconds))
        result = {"seconds": seconds, "baselines": times, "isa": isa, "threads": threads, "precision": precision}
        result |= {"variants": {name: times.pop(name) for name in variants}, "peak_bytes": peak_bytes}
        if copy:
            result["time_over_copy"] = seconds / times.pop("copy")
        if times:
            fastest_name = min(times, key=times.__getitem__)
            result |= {"fastest_baseline": fastest_name, "ratio": times[fastest_name] / seconds}
        if flops:
            peak_flops = measure_peak_flops(precision, threads, isa)
            result |= {"peak_flops": peak_flops, "fraction_of_peak": flops / seconds / peak_flops}
        benchmark.extra_info.update(result)
        request.config.stash.setdefault(RESULTS_KEY, {})[request.node.name] = benchmark.extra_info
        return benchmark.extra_info

    return run_comparison


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    results = config.stash.get(RESULTS_KEY, {})
    if not results:
        return
    terminalreporter.section(
        f"t2sfast against the fastest baseline ({native.get_isa()}, {torch.get_num_threads()} threads)"
    )
    for name, result in results.items():
        line = f"{name:{max(map(len, results))}} {result['seconds'] * 1e3:11.4f} ms"
        if result["peak_bytes"] is not None:
            line += f" {result['peak_bytes'] / 1e6:+5.0f} MB"
        if "fraction_of_peak" in result:
            line += f" {result['fraction_of_peak']:5.0%} of {result['peak_flops'] / 1e9:4.0f} GFLOP/s"
        if "time_over_copy" in result:
            line += f" {result['time_over_copy']:6.2f}x copy time"
        if "ratio" in result:
            line += f" {result['ratio']:6.2f}x {result['fastest_baseline']}"
        line += "".join(f"; {variant} {seconds * 1e3:.4g} ms" for variant, seconds in result["variants"].items())
        terminalreporter.line(line)
