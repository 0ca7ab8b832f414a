"""Pack the public data sets that are licensed for training the bundled model into one small file, and load it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

MINUTE, HOUR, DAY, WEEK, MONTH, QUARTER = 60, 3600, 86_400, 604_800, 2_629_800, 7_889_400
MIN_SERIES_LENGTH = 24
MAX_CODE = 65_535  # values are stored as 16-bit codes

WEATHER_DOMAINS = {
    "p (": "pressure", "T (": "temperature", "Tdew": "dew-point", "rh (": "humidity", "VPdef": "sensor",
    "sh (": "sensor", "rho (": "sensor", "wv (": "wind", "SWDR": "solar", "Tlog": "machine-temperature", "OT": "co2",
}  # fmt: skip
NAB_DOMAINS = {
    "cpu_util": "cpu", "disk_write": "disk", "network": "network", "request_count": "requests", "grok": "server",
    "latency": "latency", "cpc": "ad-cost", "cpm": "ad-cost", "ambient": "room-temperature", "nyc_taxi": "taxi",
    "machine_temp": "machine-temperature", "traveltime": "travel-time", "occupancy": "occupancy", "speed": "speed",
    "twitter": "tweets",
}  # fmt: skip
MONASH_DATASETS = {
    "ausgrid_weekly": ("electricity", WEEK), "electricity_weekly": ("electricity", WEEK),
    "cif_2016": ("business", MONTH), "m1_monthly": ("business", MONTH), "tourism_quarterly": ("tourism", QUARTER),
}  # fmt: skip
TIME_MMD_DATASETS = {
    "Agriculture": ("food-price", MONTH), "Climate": ("drought", WEEK), "Economy": ("trade", MONTH),
    "Energy": ("fuel-price", WEEK), "Health_US": ("flu", WEEK), "SocialGood": ("unemployment", MONTH),
}  # fmt: skip


class PublicSeries(NamedTuple):
    values: np.ndarray
    domain: str
    interval: int  # seconds between points
    start: pd.Timestamp | None = None  # of the first point, if the data set gives it; `pack` does not store it


@dataclass
class PublicData:
    series: list[PublicSeries]
    truce: list[tuple[str, np.ndarray]]

    @cached_property
    def series_by_domain(self) -> dict[str, list[PublicSeries]]:
        """Each list is sorted by descending length."""
        groups: dict[str, list[PublicSeries]] = {}
        for series in sorted(self.series, key=lambda series: -len(series.values)):
            groups.setdefault(series.domain, []).append(series)
        return groups


def read_truce(directory: str | Path, split: str) -> list[tuple[str, np.ndarray]]:
    """TRUCE's (caption, series) pairs. Its JSON files are in `directory`, or in a `truce` subdirectory."""
    if split not in ("train", "val"):
        raise ValueError(f"split must be 'train' or 'val', not {split!r}")
    pattern = f"pilot*{split}.json"
    if not (paths := sorted(Path(directory).glob(pattern)) or sorted(Path(directory, "truce").glob(pattern))):
        raise FileNotFoundError(f"no TRUCE {split} files in {directory}")
    return [
        ((annotation if isinstance(annotation, str) else annotation[0]).strip(), np.array(entry["series"], np.float64))
        for path in paths
        for entry in json.loads(path.read_text(encoding="utf-8")).values()
        for annotation in entry["annotations"]
    ]


def pack(source_directory: str | Path, output_path: str | Path) -> None:
    """Clean and quantize the public data sets, and write them to one compressed .npz file.

    Args:
        source_directory: The directory with a subdirectory for each data set. Absent data sets are skipped, and so are
            those whose licence does not allow bundling.
        output_path: The file to write. Missing parent directories are created.
    """
    directory = Path(source_directory)
    segments = [segment for series in read_datasets(directory) for segment in _split_at_gaps(series)]
    truce = read_truce(directory, "train") if (directory / "truce").is_dir() else []
    if not segments:
        raise FileNotFoundError(f"none of the public data sets is in {directory}")
    series, domains, intervals, _ = zip(*segments, strict=True)
    grids = [_choose_quantization(values) for values in series]
    codes = np.concatenate([np.rint((x - minimum) / step) for x, (minimum, step) in zip(series, grids, strict=True)])
    # The deltas are small, and compress best with their high bytes stored separately from their low bytes.
    deltas = np.diff(codes.astype(np.int64), prepend=0).astype("<u2")
    Path(output_path).parent.mkdir(parents=True, exist_ok=True)
    with open(output_path, "wb") as file:
        np.savez_compressed(
            file,
            steps=deltas.view(np.uint8).reshape(-1, 2).T.copy(),
            grids=np.array(grids),
            lengths=np.array([len(values) for values in series]),
            domains=np.array(domains),
            intervals=np.array(intervals),
            truce_captions=np.array([caption for caption, _ in truce], dtype=str),
            truce_series=np.array([values for _, values in truce]),
        )


def load_public_data(file: str | Path) -> PublicData:
    with np.load(file, allow_pickle=False) as arrays:
        all_codes = arrays["steps"].T.copy().view("<u2").ravel().cumsum(dtype=np.uint16)
        rows = zip(
            np.split(all_codes, arrays["lengths"].cumsum()[:-1]),
            arrays["grids"],
            arrays["domains"].tolist(),
            arrays["intervals"].tolist(),
            strict=True,
        )
        return PublicData(
            [
                PublicSeries(minimum + step * codes, domain, interval)
                for codes, (minimum, step), domain, interval in rows
            ],
            list(zip(arrays["truce_captions"].tolist(), arrays["truce_series"], strict=True)),
        )


def _choose_quantization(values: np.ndarray) -> tuple[float, float]:
    minimum, value_range = float(values.min()), float(np.ptp(values))
    # Only 90% of the values must be multiples of the step, because interpolated values are not.
    for step in (1.0, 0.1, 0.01, 0.001):
        if value_range / step <= MAX_CODE and np.mean(np.abs(values / step - np.rint(values / step)) < 1e-6) > 0.9:
            return minimum, step
    return minimum, value_range / MAX_CODE


def _split_at_gaps(series: PublicSeries) -> Iterator[PublicSeries]:
    observed = np.flatnonzero(np.isfinite(series.values))
    # Interpolation is linear, so filling many long gaps would change the noise statistics of the series.
    max_gap = 10 if len(observed) > 0.999 * len(series.values) else 3
    for run in np.split(observed, np.flatnonzero(np.diff(observed) > max_gap + 1) + 1):
        if len(run) >= MIN_SERIES_LENGTH and np.ptp(series.values[run]) > 0:
            values = np.interp(np.arange(run[0], run[-1] + 1), run, series.values[run])
            yield PublicSeries(values, series.domain, series.interval)


def _resample_series(times: pd.Series, values: pd.Series, domain: str, interval: int | None = None) -> PublicSeries:
    timestamps = pd.to_datetime(times)
    seconds = (timestamps - timestamps.min()).dt.total_seconds().to_numpy()
    interval = interval or int(np.median(np.diff(np.unique(seconds))))
    means = pd.to_numeric(values, errors="coerce").groupby(np.rint(seconds / interval).astype(int)).mean()
    regular_values = means.reindex(range(means.index.max() + 1)).to_numpy(dtype=np.float64)
    return PublicSeries(regular_values, domain, interval, timestamps.min())


def read_datasets(directory: Path) -> Iterator[PublicSeries]:
    """Yield the series in `directory`, with NaN in gaps. Only data sets whose licences allow bundling are read."""
    for path in directory.glob("weather/weather.csv*"):
        table = pd.read_csv(path, encoding="latin-1").replace(-9999, np.nan)
        for prefix, domain in WEATHER_DOMAINS.items():
            for column in (name for name in table if str(name).startswith(prefix)):
                yield _resample_series(table["date"], table[column], domain, 10 * MINUTE)
    for path in sorted(directory.glob("nab/real*/*.csv")):
        if domains := [domain for keyword, domain in NAB_DOMAINS.items() if keyword in path.name.lower()]:
            table = pd.read_csv(path)
            yield _resample_series(table["timestamp"], table["value"], domains[0])
    for name, domain, interval in (("Hourly", "demand", HOUR), ("Weekly", "market", WEEK)):
        for path in directory.glob(f"m4/{name}-train.csv"):
            yield from (
                PublicSeries(row, domain, interval) for row in pd.read_csv(path, index_col=0).to_numpy(np.float64)
            )
    for name, (domain, interval) in MONASH_DATASETS.items():
        for path in directory.glob(f"monash/{name}.tsf"):
            for line in path.read_text(encoding="latin-1").partition("@data")[2].strip().splitlines():
                yield PublicSeries(
                    np.array(line.rpartition(":")[2].replace("?", "nan").split(","), float), domain, interval
                )
    for table in map(pd.read_csv, directory.glob("bike_sharing/bike_sharing_dataset_clean.csv")):
        table["hum"] = table["hum"].replace(0, np.nan)
        for column, domain in (("users", "bikes"), ("temp", "temperature"), ("hum", "humidity")):
            yield _resample_series(table["date_time"], table[column], domain, HOUR)
    for table in map(pd.read_csv, directory.glob("beijing_pm25/pollution.csv")):
        for column, domain in {
            "pm2.5": "pollution",
            "DEWP": "dew-point",
            "TEMP": "temperature",
            "PRES": "pressure",
        }.items():
            yield _resample_series(pd.to_datetime(table[["year", "month", "day", "hour"]]), table[column], domain, HOUR)
    for table in map(pd.read_csv, directory.glob("metro_traffic/Metro_Interstate_Traffic_Volume.csv")):
        yield _resample_series(table["date_time"], table["traffic_volume"], "traffic", HOUR)
        yield _resample_series(table["date_time"], table["temp"].replace(0, np.nan) - 273.15, "temperature", HOUR)
    for name, (domain, interval) in TIME_MMD_DATASETS.items():
        for table in map(pd.read_csv, directory.glob(f"time_mmd/{name}.csv")):
            yield _resample_series(table["start_date"], table["OT"], domain, interval)
