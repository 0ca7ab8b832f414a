"""Time and memory as a function of the row count. Run it with `python -m pytest bench/speed/test_scale.py -s`.

The million-row case uses a tiny untrained model, which reduces only the cost of inference. With
T2SFAST_MILLION=1 it also runs with the bundled model.
"""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
from pyarrow import parquet

from bench.speed.harness import time_interleaved
from t2sfast.generation.streaming import MAX_CHUNK_SERIES
from t2sfast.generator import Generator
from t2sfast.models.t2s.config import EncoderConfig, T2SConfig
from tests.support.random_models import create_random_model

LENGTH, MAX_PEAK_BYTES = 96, 1.5e9


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float


def iterate_rows(row_count: int) -> Iterator[tuple[str, int]]:
    return (
        (f"rises from {row % 1000} to {1000 + row // 1000}, then drops sharply", LENGTH) for row in range(row_count)
    )


def save_tiny_model(directory: Path) -> Path:
    config = T2SConfig()
    dit = replace(config.dit, width=32, depth=1, heads=1, hidden=32, condition_dim=32)
    encoder = EncoderConfig(192, 32, 1, 32, 1, 1, tagger_width=32, tagger_heads=1, tagger_depth=1)
    Generator(create_random_model(replace(config, dit=dit, encoder=encoder, distilled_steps=1))).save_pretrained(
        directory
    )
    return directory


def measure_command(arguments: list[str], directory: Path, expected_row_count: int, name: str) -> ResourceUsage:
    """Run `t2sfast generate` with `arguments` in a subprocess, to a Parquet file in `directory`."""
    output_path = directory / "series.parquet"
    command = [sys.executable, "-m", "t2sfast", "generate", *arguments, "-o", str(output_path), "--seed", "0"]
    start_time = time.perf_counter()
    with subprocess.Popen(command) as process:
        _, status, rusage = os.wait4(process.pid, 0)
    peak_bytes = rusage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    usage = ResourceUsage(time.perf_counter() - start_time, rusage.ru_utime + rusage.ru_stime, peak_bytes)
    assert status == 0 and parquet.read_metadata(output_path).num_rows == expected_row_count
    output_path.unlink()
    print(f"\n{name}: {usage.seconds:.1f} s, {usage.cpu_seconds:.1f} s of CPU, peak {peak_bytes / 1e9:.2f} GB")
    return usage


def run_command(directory: Path, row_count: int, model_directory: Path | None) -> ResourceUsage:
    """Generate from a CSV file of `row_count` captions."""
    input_path = directory / "captions.csv"
    with input_path.open("w") as file:
        file.write("id,caption,length\n")
        file.writelines(
            f'row-{row},"{caption}",{length}\n' for row, (caption, length) in enumerate(iterate_rows(row_count))
        )
    arguments = ["--input", str(input_path), *(["--model", str(model_directory)] if model_directory else [])]
    return measure_command(arguments, directory, row_count * LENGTH, f"{row_count:,} rows")


def test_stream_takes_linear_time() -> None:
    generator = Generator.from_pretrained()
    row_counts = {f"{row_count:,} rows": row_count for row_count in (MAX_CHUNK_SERIES, 10 * MAX_CHUNK_SERIES)}
    times = time_interleaved(
        {name: lambda n=n: deque(generator.stream(iterate_rows(n)), 0) for name, n in row_counts.items()}, rounds=1
    )
    small_seconds, large_seconds = times.values()
    print(
        "\n" + ", ".join(f"{name}: {seconds:.2f} s" for name, seconds in times.items()),
        f"({large_seconds / small_seconds:.1f}x)",
    )
    assert large_seconds <= 11 * small_seconds


@pytest.mark.parametrize(("model", "row_count"), [("bundled", 20_000), ("tiny", 10**6), ("bundled", 10**6)])
def test_command_takes_linear_time_and_bounded_memory(tmp_path: Path, model: str, row_count: int) -> None:
    if (model, row_count) == ("bundled", 10**6) and not os.environ.get("T2SFAST_MILLION"):
        pytest.skip("takes about eight minutes on two cores; set T2SFAST_MILLION=1")
    model_directory = save_tiny_model(tmp_path / "model") if model == "tiny" else None
    small_usage, large_usage = (
        run_command(tmp_path, row_count // 10, model_directory),
        run_command(tmp_path, row_count, model_directory),
    )
    assert large_usage.cpu_seconds <= 11 * small_usage.cpu_seconds
    assert large_usage.peak_bytes < MAX_PEAK_BYTES
