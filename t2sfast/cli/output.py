"""The output of `generate`, `compose` and `edit`. Its options are validated before the model is loaded."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from t2sfast.bounds import Bounds
from t2sfast.cli.messages import print_written_paths
from t2sfast.cli.options import OUTPUT_SUFFIXES, PLOT_SUFFIXES, check_output_path
from t2sfast.data.io import writers

if TYPE_CHECKING:
    import pandas as pd

    from t2sfast.data.frequency import TimeGrid


class OutputWriter:
    def __init__(self, args: argparse.Namespace, input_path: Path | None = None) -> None:
        self.prints_table = str(args.output) == "-"
        self.output_path: Path | None = None if self.prints_table else args.output
        self.plot_path: Path | None = args.plot
        check_output_path("-o", self.output_path, OUTPUT_SUFFIXES, input_path)
        check_output_path("--plot", self.plot_path, PLOT_SUFFIXES, input_path)
        self.is_array = self.output_path is not None and self.output_path.suffix.lower() == ".npy"
        self.bounds = Bounds(args.min, args.max, args.integer)
        self._start = self._frequency = None
        if args.start is not None or args.freq is not None:
            from t2sfast.data.io.timestamps import parse_frequency, parse_start

            self._start = None if args.start is None else parse_start(args.start)
            self._frequency = None if args.freq is None else parse_frequency(args.freq)

    def use_default_calendar(self, start: str | None, freq: str | None) -> None:
        """Use `start` if --start is absent, and `freq` if --freq is. Without any frequency, `start` is not used."""
        if start or freq:
            from t2sfast.data.io.timestamps import parse_frequency, parse_start

            if freq and self._frequency is None:
                self._frequency = parse_frequency(freq)
            if start and self._start is None and self._frequency is not None:
                self._start = parse_start(start)

    def build_times(
        self, count: int, input_times: "pd.DatetimeIndex | None" = None, grid: "TimeGrid | None" = None
    ) -> "pd.DatetimeIndex | None":
        """Return `count` timestamps from --start and --freq, or else `input_times` extended to `count` on `grid`."""
        if self._start is None and input_times is None:
            return None
        from t2sfast.data.io.timestamps import build_timestamps, extend_index

        if self._start is None and input_times is not None:
            if count > len(input_times):
                return extend_index(input_times, count - len(input_times), self._frequency, grid)
            if self._frequency is None:
                return input_times
        if self._start is None or self._frequency is None:
            raise ValueError("--start and --freq must be used together, as in --start 2024-01-01 --freq h")
        return build_timestamps(self._start, self._frequency, count)

    def write_batch(self, batch: writers.SeriesBatch) -> None:
        """Save, plot or print `batch`."""
        if self.output_path:
            writers.save_batch(batch, self.output_path)
        if self.plot_path:
            from t2sfast.plotting.common import save_figure
            from t2sfast.plotting.series import plot_series

            figure = plot_series(
                batch.rows, batch.iter_titles(), batch.plot_range, batch.times, batch.known, batch.original
            )
            save_figure(figure, self.plot_path)
        if not self.output_path:
            if sys.stdout.isatty() and not self.prints_table:
                from t2sfast.cli.terminal_chart import print_charts

                print_charts(batch)
            elif self.prints_table or batch.ids or batch.times is not None or batch.rows[0].ndim > 1:
                writers.write_csv(batch, sys.stdout.buffer)
            else:
                writers.write_values(batch.rows[0], sys.stdout.buffer)
        print_written_paths(self.output_path, self.plot_path)
