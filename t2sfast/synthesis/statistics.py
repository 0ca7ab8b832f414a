"""All that a table model holds besides its network's weights, and the two files that store it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from t2sfast.data.frequency import to_sort_keys
from t2sfast.models.table.config import CONFIG_FILE, STATISTICS_FILE, TableDiTConfig
from t2sfast.synthesis.calendar import Cycles, TableCalendar
from t2sfast.synthesis.marginals import Marginal
from t2sfast.utils.model_directory import prefix_errors

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TableStatistics:
    config: TableDiTConfig
    marginals: dict[str, Marginal]  # by column name, in the table's order
    calendar: TableCalendar | None  # None for a table without timestamps
    cycles: Cycles
    profile_weights: np.ndarray  # (regressors, columns): the mean latent is `cycles.build_regressors` times this
    coloring: np.ndarray  # from `fit_coloring_matrices`, for the latents less that mean

    def compute_profile(self, days: np.ndarray) -> np.ndarray:
        """Return the mean latent of each column at `days`, as float32 of shape (..., columns)."""
        return (self.cycles.build_regressors(days) @ self.profile_weights).astype(np.float32)

    def save(self, directory: Path) -> None:
        """Write `CONFIG_FILE` and `STATISTICS_FILE` into the staged model or export `directory`."""
        arrays = {"profile_weights": self.profile_weights, "coloring": self.coloring}
        columns = []
        for index, (name, marginal) in enumerate(self.marginals.items()):
            arrays[f"knots_{index}"] = np.stack([marginal.values, marginal.latents])
            columns.append({"name": name, "decimals": marginal.decimals, "is_discrete": marginal.is_discrete})
        time_zone: str | None = None
        if calendar := self.calendar:
            time_zone = None if calendar.grid_times.tz is None else str(calendar.grid_times.tz)
            for name, times in ("grid_times", calendar.grid_times), ("start_times", calendar.start_times):
                arrays[name] = to_sort_keys(times).view(f"M8[{times.unit}]")
        settings = {"format_version": FORMAT_VERSION, "dit": asdict(self.config), "columns": columns}
        settings |= {"cycles": asdict(self.cycles), "time_zone": time_zone}
        (directory / CONFIG_FILE).write_text(json.dumps(settings, indent=2) + "\n")
        np.savez_compressed(directory / STATISTICS_FILE, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, directory: Path) -> "TableStatistics":
        """Read what `save` wrote into `directory`."""
        with prefix_errors(f"{CONFIG_FILE} or {STATISTICS_FILE}"), np.load(directory / STATISTICS_FILE) as arrays:
            settings = json.loads((directory / CONFIG_FILE).read_bytes())
            if settings["format_version"] != FORMAT_VERSION:
                raise ValueError(f"the format is {settings['format_version']}; expected {FORMAT_VERSION}")
            marginals = {}
            for index, column in enumerate(settings["columns"]):
                values, latents = arrays[f"knots_{index}"]
                marginals[column["name"]] = Marginal(values, latents, column["decimals"], column["is_discrete"])
            calendar = None
            if "grid_times" in arrays:
                indexes = (pd.DatetimeIndex(arrays[name], tz="UTC") for name in ("grid_times", "start_times"))
                calendar = TableCalendar(*(times.tz_convert(settings["time_zone"]) for times in indexes))
            config, cycles = TableDiTConfig(**settings["dit"]), Cycles(**settings["cycles"])
            return cls(config, marginals, calendar, cycles, arrays["profile_weights"], arrays["coloring"])
