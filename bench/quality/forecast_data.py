"""The series that the forecasting benchmark runs on."""

from functools import cache

import numpy as np
import pandas as pd

from bench.paths import DATA_DIRECTORY

SERIES_SOURCES = {
    "ETTh1 LUFL": ("ett/ETTh1.csv", "LUFL"),
    "Weather OT": ("weather/weather.csv.gz", "OT"),
    "Victoria Demand": ("vic_electricity/vic_electricity.csv", "Demand"),
}


@cache
def _read_table(file: str) -> pd.DataFrame:
    return pd.read_csv(DATA_DIRECTORY / file, encoding="latin-1").select_dtypes("number").replace(-9999, np.nan)


def load_series(name: str) -> np.ndarray:
    file, column = SERIES_SOURCES[name]
    return _read_table(file)[column].interpolate().dropna().to_numpy(np.float64)


def load_covariate_table(name: str) -> pd.DataFrame:
    """Return a long table with `ds`, `y` and the covariates."""
    if name == "European load":
        table = pd.read_parquet(DATA_DIRECTORY.parent / "forecasting/europe_load.parquet")
        return table.sort_values(["unique_id", "ds"])[["unique_id", "ds", "y", "holiday"]]
    file, columns = {
        "Bike rentals": (
            "bike_sharing/bike_sharing_dataset_clean.csv",
            ["date_time", "users", "holiday", "weather", "temp", "hum", "windspeed"],
        ),
        "Victoria Demand": ("vic_electricity/vic_electricity.csv", ["Time", "Demand", "Holiday", "Temperature"]),
    }[name]
    table = pd.read_csv(DATA_DIRECTORY / file)[columns].set_axis(["ds", "y", *columns[2:]], axis=1)
    times = pd.to_datetime(table["ds"])
    return table.assign(ds=times.dt.tz_convert("Etc/GMT-10").dt.tz_localize(None) if times.dt.tz else times)


def load_path_windows() -> dict[str, tuple[list[np.ndarray], np.ndarray]]:
    """Return the histories and the futures of sets that pretraining does not use."""
    cases = {
        "ETTh1, hourly": (_read_table("ett/ETTh1.csv").to_numpy().T, 48, 20),
        "Victoria, daily": (load_series("Victoria Demand")[: 48 * 1096].reshape(1, -1, 48).mean(2), 14, 70),
        "Exchange rates, daily": (
            pd.read_csv(next(DATA_DIRECTORY.glob("exchange/*")), header=None).to_numpy().T,
            30,
            16,
        ),
    }
    for name, horizon in ("m3_quarterly", 8), ("tourism_monthly", 24), ("carparts", 12):
        table = pd.read_parquet(DATA_DIRECTORY.parent / f"forecasting/{name}.parquet")
        series = [y for _, group in table.groupby("unique_id") if (y := group["y"].to_numpy())[:-horizon].std() > 0]
        series = [y for y in series if not np.isnan(y).any()]
        cases[name] = series[:: len(series) // 180], horizon, 1
    windows = {}
    for name, (series, horizon, count) in cases.items():
        cuts = [(y, len(y) - horizon - index * (len(y) * 3 // 4 // count)) for y in series for index in range(count)]
        windows[name] = (
            [y[max(end - 2048, 0) : end] for y, end in cuts],
            np.array([y[end : end + horizon] for y, end in cuts]),
        )
    return windows
