"""Time and memory of `generate --scenario`. Run it with `python -m pytest bench/speed/test_scenario.py -s`."""

from pathlib import Path

from bench.speed.test_scale import ResourceUsage, measure_command

SCENARIO_PATH = Path(__file__).parents[2] / "examples" / "scenarios" / "servers.toml"  # 4 columns, with labels
MAX_SECONDS, MAX_PEAK_BYTES = 60, 2e9


def run_scenario(directory: Path, entity_count: int, length: int) -> ResourceUsage:
    arguments = ["--scenario", str(SCENARIO_PATH), "--samples", str(entity_count), "--length", str(length)]
    return measure_command(arguments, directory, entity_count * length, f"{entity_count:,} x 4 x {length:,}")


def test_entities_take_linear_time_and_bounded_memory(tmp_path: Path) -> None:
    small_usage, large_usage = (run_scenario(tmp_path, entity_count, 2016) for entity_count in (500, 5000))
    assert small_usage.seconds < MAX_SECONDS
    assert large_usage.cpu_seconds <= 11 * small_usage.cpu_seconds
    assert max(small_usage.peak_bytes, large_usage.peak_bytes) < MAX_PEAK_BYTES


def test_points_take_linear_time(tmp_path: Path) -> None:
    small_usage, large_usage = (run_scenario(tmp_path, 1, length) for length in (10**6, 10**7))
    assert large_usage.cpu_seconds <= 11 * small_usage.cpu_seconds
