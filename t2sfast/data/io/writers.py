"""Write series in chunks, as a long table or as an array."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from t2sfast.utils.filesystem import atomic_write

if TYPE_CHECKING:
    import pandas as pd

CHUNK_POINT_COUNT = 2**18


@dataclass
class SeriesBatch:
    """Series to write or to plot."""

    rows: Sequence[np.ndarray]  # each (length,) or (samples, length)
    captions: Sequence[str]
    ids: list[str] | None = None  # None for a single row that was not read from a list of captions
    times: "pd.DatetimeIndex | None" = None  # with the length of the longest row
    known: np.ndarray | None = None  # NaN at the generated points
    original: np.ndarray | None = None  # the input of an edit
    default_id: str = "1"  # used if `ids` is None

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(*{row.dtype for row in self.rows})

    @property
    def plot_range(self) -> slice:
        """The generated points, with a margin of known points on each side."""
        if self.known is None:
            return slice(0, None)
        generated_indices = np.flatnonzero(np.isnan(self.known))
        margin = max(100, 3 * int(generated_indices[-1] - generated_indices[0]))
        return slice(max(0, int(generated_indices[0]) - margin), int(generated_indices[-1]) + margin)

    def iter_titles(self) -> Iterator[str]:
        return iter(self.captions) if self.ids is None else map("{}: {}".format, self.ids, self.captions)

    def iter_series(self) -> Iterator[tuple[str, np.ndarray]]:
        for row_id, row in zip(self.ids or [self.default_id], self.rows, strict=True):
            if row.ndim == 1:
                yield row_id, row
            else:
                yield from ((f"{row_id}_s{number}", sample) for number, sample in enumerate(row, 1))


def _iter_chunks(batch: SeriesBatch) -> Iterator[list[tuple[str, int, np.ndarray]]]:
    chunk, point_count = [], 0
    for series_id, values in batch.iter_series():
        for start in range(0, len(values), CHUNK_POINT_COUNT):
            chunk.append((series_id, start, values[start : start + CHUNK_POINT_COUNT]))
            point_count += len(chunk[-1][2])
            if point_count >= CHUNK_POINT_COUNT:
                yield chunk
                chunk, point_count = [], 0
    if chunk:
        yield chunk


def _to_arrow(values: np.ndarray) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than writing a small file."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def _to_arrow_strings(texts: list[str]) -> pa.Array:
    encoded_texts = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded_texts)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded_texts)))


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if re.match(r"\s*[-+=@]", text) and not re.fullmatch(r"[-+][\d.]+", text) else text


def _select_time_type(times: "pd.DatetimeIndex") -> pa.DataType:
    """The coarsest lossless type, so that CSV timestamps have no trailing zeros."""
    if times.tz is None and times.is_normalized:
        return pa.date32()
    unit = next(unit for unit in ("s", "ms", "us", "ns") if (times.as_unit(unit) == times).all())  # type: ignore[arg-type]
    return pa.timestamp(unit, times.tz)


def _iter_tables(batch: SeriesBatch, for_csv: bool) -> Iterator[pa.Table]:
    times, dtype = None, batch.dtype
    if batch.times is not None:
        times = pa.array(batch.times).cast(_select_time_type(batch.times)) if for_csv else pa.array(batch.times)
    for chunk in _iter_chunks(batch):
        ids, starts, series = zip(*chunk, strict=True)
        lengths = np.array([len(values) for values in series])
        series_indices = np.repeat(np.arange(len(lengths)), lengths)
        steps = np.arange(len(series_indices)) + (starts + lengths - lengths.cumsum())[series_indices]
        columns = [
            _to_arrow_strings(list(map(escape_formula, ids) if for_csv else ids)).take(_to_arrow(series_indices)),
            _to_arrow(steps + 1) if times is None else times.take(_to_arrow(steps)),
            _to_arrow(np.concatenate(series, dtype=dtype)),
        ]
        yield pa.Table.from_arrays(columns, ["unique_id", "step" if times is None else "ds", "y"])


def write_csv(batch: SeriesBatch, file: BinaryIO) -> None:
    """Each value is written as the shortest decimal that round-trips."""
    file.write(b"unique_id,%s,y\n" % (b"step" if batch.times is None else b"ds"))
    quoting_style = "needed" if re.search(r'[",\r\n]', "".join(batch.ids or [batch.default_id])) else "none"
    options = csv.WriteOptions(include_header=False, batch_size=2**14, quoting_style=quoting_style)
    for table in _iter_tables(batch, for_csv=True):
        csv.write_csv(table, file, options)


def write_values(values: np.ndarray, file: BinaryIO) -> None:
    """Write one series, with one value on each line."""
    table = pa.Table.from_arrays([_to_arrow(np.ascontiguousarray(values))], ["y"])
    csv.write_csv(table, file, csv.WriteOptions(include_header=False, batch_size=2**14))


def _write_parquet_tables(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    from pyarrow import parquet

    schema = (first_table := next(tables)).schema
    repetitive_columns = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(file, schema, use_dictionary=repetitive_columns) as writer:
        writer.write_table(first_table)
        del first_table
        for table in tables:
            writer.write_table(table)


def write_parquet(batch: SeriesBatch, file: BinaryIO) -> None:
    _write_parquet_tables(_iter_tables(batch, for_csv=False), file)


def write_frames_csv(frames: "Iterator[pd.DataFrame]", times: "pd.Index", file: BinaryIO) -> None:
    """Write consecutive parts of a long table whose second column has values of `times`. No cell needs quotes."""
    time_type = _select_time_type(times) if times.dtype.kind == "M" else pa.int64()  # type: ignore[arg-type]
    for index, frame in enumerate(frames):
        if not index:
            names = [escape_formula(name) for name in frame.columns]
            cells = ['"' + x.replace('"', '""') + '"' if re.search(r'[",\r\n]', x) else x for x in names]
            file.write(",".join(cells).encode(errors="replace") + b"\n")
        table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
        table = table.set_column(1, "time", table.column(1).cast(time_type))
        csv.write_csv(table, file, csv.WriteOptions(include_header=False, batch_size=2**14, quoting_style="none"))


def save_frames(frames: "Iterator[pd.DataFrame]", times: "pd.Index", path: Path) -> None:
    """Atomically write a .csv or .parquet file. The arguments are those of `write_frames_csv`."""
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        if path.suffix.lower() == ".csv":
            write_frames_csv(frames, times, file)
        else:
            _write_parquet_tables((pa.Table.from_pandas(x, preserve_index=False, nthreads=1) for x in frames), file)


def _write_npy(batch: SeriesBatch, file: BinaryIO) -> None:
    """All rows must have the same shape. They are written one at a time, because stacking would double the memory."""
    row_shape, dtype = batch.rows[0].shape, batch.dtype
    shape = row_shape if batch.ids is None else (len(batch.rows), *row_shape)
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    for row in batch.rows:
        file.write(np.ascontiguousarray(row, dtype).data)


def save_batch(batch: SeriesBatch, path: Path) -> None:
    write = {".csv": write_csv, ".parquet": write_parquet, ".npy": _write_npy}[path.suffix.lower()]
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        write(batch, file)
