"""The end-to-end time of `t2sfast caption`, and the total peak memory of its processes.

The full run is `python -m bench.speed.test_captioning 600000`. It captions ETTm1, whose windows have long captions.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from pyarrow import parquet

from bench.paths import SHARED_DIRECTORY
from t2sfast.captions.description.describe import describe, describe_batch

LENGTHS = (24, 48, 96)


def measure_command(shared_directory: Path, min_window_count: int) -> dict[str, float]:
    """Caption at least `min_window_count` windows, a third at each length, from all seven columns at stride 1."""
    table = pd.read_csv(
        shared_directory / "data" / "ett" / "ETTm1.csv.gz", nrows=min_window_count // 21 + 1 + sum(LENGTHS)
    )
    with tempfile.TemporaryDirectory() as directory:
        table.to_csv(Path(directory, "load.csv"), index=False)
        command = "-m t2sfast caption load.csv --lengths 24,48,96 --stride 1 --workers 2 -o pairs.parquet"
        start, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, *command.split()], cwd=directory, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        assert process.returncode == 0
        window_count = parquet.read_metadata(Path(directory, "pairs.parquet")).num_rows
    assert window_count >= min_window_count
    return {"windows": window_count, "seconds": round(seconds, 1), "peak_megabytes": round(peak_bytes / 1e6)}


def test_command(benchmark, shared_directory):
    benchmark.extra_info.update(benchmark.pedantic(measure_command, (shared_directory, 10_000), rounds=1))


@pytest.mark.parametrize("length", LENGTHS)
def test_describe_batch(comparison, length):
    series = list(np.random.default_rng(0).normal(size=(64, length)).cumsum(1))
    comparison(lambda: describe_batch(series), {"one at a time": lambda: list(map(describe, series))}, rounds=3)


if __name__ == "__main__":
    print(measure_command(SHARED_DIRECTORY, int(sys.argv[1])))
