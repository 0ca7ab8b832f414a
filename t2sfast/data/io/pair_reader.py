"""Read captions and series from a table in list format (a series in each cell), wide format or long format."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from t2sfast.data.cells import Source
from t2sfast.data.io.dtypes import TEXT_DTYPE
from t2sfast.data.io.schema import CAPTION_COLUMNS, ID_COLUMNS
from t2sfast.data.io.structured import translate_parquet_errors
from t2sfast.data.io.table import Table, read_table, read_text_table
from t2sfast.data.io.timestamps import find_time_columns, read_times
from t2sfast.data.messages import InputError, format_names
from t2sfast.utils.validation import MIN_LENGTH

METADATA_KEY, FORMAT_VERSION = b"t2sfast", 1
SERIES_COLUMNS = ("series", "values", "OT", "y", "value", "target", "time_series", "timeseries", "ts", "data")
EMBEDDING_COLUMNS = ("embedding", "TextEmbedding")
ORIGIN_COLUMNS = ("unique_id", "column", "start", "end")
SPLIT_ALIASES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)
TSFRAGMENT_HEADER = b"SampleID,SampleNumID,TimeInterval,Text,TextEmbedding,OT"
CHUNK_ROW_COUNT = 4096


class NoCaptionColumnError(InputError):
    """The table has no captions, so it may be a plain table of values."""


class PairChunk(NamedTuple):
    """The fields of `Pairs`, in order, followed by `start_times`."""

    captions: list[str]
    series: list[np.ndarray]
    splits: np.ndarray  # empty strings if the table has no split column
    embeddings: np.ndarray | None
    origins: pd.DataFrame | None
    warnings: list[str]
    start_times: np.ndarray | None  # of each row, if the table has times and no split column


def read_pair_chunks(source: Source) -> list[PairChunk]:
    """Parse one chunk at a time, so that the file's full text is never in memory together with its values."""
    if not (chunks := list(map(_parse_chunk, _iter_tables(source)))):
        raise InputError(source.locate(), " has no rows of data")
    return chunks


def _iter_tables(source: Source) -> Iterator[Table]:
    if source.format == "parquet" and not source.is_gzip:
        return _iter_parquet_tables(source)
    csv.field_size_limit(2**24)  # a cell may contain a whole series
    if source.format == "text" and source.path.is_file() and not (source.sep or source.encoding):
        with source.open("rb") as file:
            if file.readline(100).strip() == TSFRAGMENT_HEADER:
                return _iter_tsfragment_tables(source)
    return iter([read_text_table(source, CAPTION_COLUMNS)])


def _is_list_type(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _iter_parquet_tables(source: Source) -> Iterator[Table]:
    with source.path.open("rb") as handle:
        with translate_parquet_errors(source):
            file = parquet.ParquetFile(handle)
        version = json.loads((file.schema_arrow.metadata or {}).get(METADATA_KEY, "{}")).get("format_version", 1)
        if version != FORMAT_VERSION:
            raise InputError(source.locate(), f" has format_version {version}; upgrade t2sfast to read it")
        list_dtypes = {dtype: pd.ArrowDtype(dtype) for dtype in file.schema_arrow.types if _is_list_type(dtype)}
        if not list_dtypes:
            yield read_table(source)
            return
        for index, batch in enumerate(file.iter_batches(CHUNK_ROW_COUNT)):
            frame = batch.to_pandas(ignore_metadata=True, types_mapper=list_dtypes.get)
            yield Table(source, frame.set_axis(frame.index + 1 + index * CHUNK_ROW_COUNT))


def _iter_tsfragment_tables(source: Source) -> Iterator[Table]:
    with source.open("rt", encoding="utf-8", newline="") as file:
        reader = csv.reader(file)
        names = next(reader)
        # `line_num` is the last line of the row, and a quoted cell may span several lines.
        numbered_rows = ((reader.line_num - "".join(row).count("\n"), row) for row in reader if row)
        while chunk := dict(islice(numbered_rows, CHUNK_ROW_COUNT)):
            if ragged_lines := [line for line, row in chunk.items() if len(row) != len(names)]:
                raise InputError(
                    source.locate(ragged_lines[0]), f": the row does not have the header's {len(names)} cells"
                )
            yield Table(source, pd.DataFrame(list(chunk.values()), list(chunk), names, TEXT_DTYPE))


def _flatten_lists(table: Table, column: str) -> tuple[np.ndarray, np.ndarray]:
    cells = table.frame[column]
    if isinstance(cells.dtype, pd.ArrowDtype) and _is_list_type(cells.dtype.pyarrow_dtype):
        lists = pa.array(cells)
        items = compute.list_flatten(lists)
    else:
        if cells.dtype == object:
            cells = cells.map(lambda cell: str(np.asarray(cell, object).tolist()))
        cells = cells.astype(TEXT_DTYPE).fillna("").str.strip("[](){} \t\r\n")
        is_space_separated = cells.head(50).str.contains(r"[\d.]\s+[-+.\d]").any()
        separator = ";" if cells.str.contains(";", regex=False).any() else None if is_space_separated else ","
        text = pa.array(cells)
        lists = compute.split_pattern(text, separator) if separator else compute.utf8_split_whitespace(text)
        items = compute.utf8_trim(compute.list_flatten(lists), " \t\r\n'\"")
    lengths = compute.list_value_length(lists).fill_null(0).to_numpy()
    try:
        values = items.cast(pa.float64()).to_numpy(zero_copy_only=False).copy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # `read_numbers` parses decimal commas and locates errors
        points = pd.DataFrame({column: pd.array(items.to_pylist(), TEXT_DTYPE)}, table.frame.index.repeat(lengths))
        values = Table(table.source, points.fillna("")).read_numbers(column)
    nonfinite_counts = np.bincount(np.repeat(np.arange(len(lengths)), lengths), ~np.isfinite(values), len(lengths))
    table.reject_cells(column, nonfinite_counts > 0, "has a missing or infinite value")
    return values, lengths


def _read_list_format(table: Table, column: str) -> list[np.ndarray]:
    values, lengths = _flatten_lists(table, column)
    table.reject_cells(column, lengths < MIN_LENGTH, f"is not a list of at least {MIN_LENGTH} numbers")
    series = [values[start:stop] for start, stop in pairwise([0, *lengths.cumsum().tolist()])]
    if table.find_column(["TimeInterval"]):  # TSFragment-600K pads some rows of 48 points to 96 with their last value
        return [x[:48] if len(x) == 96 and np.ptp(x[47:]) == 0 < np.ptp(x) else x for x in series]
    return series


def _read_long_format(table: Table, caption_column: str, column: str) -> list[np.ndarray]:
    """Read one point from each row, and reduce `table.frame` to the first row of each series."""
    values, id_column = table.read_numbers(column), table.find_column(ID_COLUMNS) or caption_column
    table.reject_cells(column, np.isnan(values), "is a missing value")
    groups = pd.factorize(table.frame[id_column], use_na_sentinel=False)[0]
    captions = table.frame[caption_column].mask(table.frame[caption_column] == "")
    first_captions = captions.groupby(groups).transform("first")
    is_conflict = (captions != first_captions).fillna(False).to_numpy(bool)
    table.reject_cells(caption_column, is_conflict, f"is a second caption for one {id_column}")
    time_columns = find_time_columns(table, [column])
    times = pd.factorize(read_times(table, time_columns), sort=True)[0] if time_columns else np.arange(len(values))
    is_duplicate = pd.MultiIndex.from_arrays([groups, times]).duplicated()
    table.reject_cells(id_column, is_duplicate, "repeats a time; give each series a distinct unique_id")
    order, lengths = np.lexsort((times, groups)), np.bincount(groups)
    table.frame = table.frame.assign(**{caption_column: first_captions}).iloc[order[lengths.cumsum() - lengths]]
    table.reject_cells(id_column, lengths < MIN_LENGTH, f"has one value, and a series needs at least {MIN_LENGTH}")
    return np.split(values[order], lengths.cumsum()[:-1])


def _read_wide_format(table: Table) -> list[np.ndarray]:
    """Read numbered columns such as 1, 2, 3 or t0, t1, t2. The trailing cells of a shorter series are empty."""
    matches = [match for name in table.frame.columns if (match := re.fullmatch(r"(\D*)(\d+)", name))]
    prefixes = pd.Series([match[1] for match in matches], dtype=object)
    names = [match[0] for match in sorted(matches, key=lambda match: int(match[2])) if match[1] == prefixes.mode()[0]]
    if len(names) < MIN_LENGTH:
        raise InputError(
            table.source.locate(),
            " has no column named series, and no numbered columns such as v1, v2; "
            f"its columns are {format_names(table.frame.columns)}",
        )
    values = np.column_stack([table.read_numbers(name) for name in names])
    lengths = (~np.isnan(values)).sum(1)
    for index, name in enumerate(names):
        table.reject_cells(name, np.isnan(values[:, index]) & (index < lengths.clip(MIN_LENGTH)), "is a missing value")
    return [row[:length] for row, length in zip(values, lengths.tolist(), strict=True)]


def _read_splits(table: Table) -> np.ndarray:
    if (column := table.find_column(["split"])) is None:
        return np.full(len(table.frame), "")
    splits = table.frame[column].astype(TEXT_DTYPE).str.strip().str.lower().map(SPLIT_ALIASES)
    table.reject_cells(column, splits.isna(), "is not train, validation or test")
    return splits.to_numpy(str)


def _read_embeddings(table: Table) -> np.ndarray | None:
    if (column := table.find_column(EMBEDDING_COLUMNS)) is None:
        return None
    values, lengths = _flatten_lists(table, column)
    table.reject_cells(column, lengths != np.bincount(lengths).argmax(), "differs in size from the other embeddings")
    return values.astype(np.float32).reshape(len(lengths), -1)


def _read_start_times(table: Table) -> np.ndarray | None:
    name = table.source.time or table.find_column(["start", "start_date", "ds", "date", "timestamp"])
    if name is None or name.lower() == "none":
        return None
    times = read_times(table, [table.resolve_column(name)])
    return times.to_numpy("datetime64[us]" if isinstance(times, pd.DatetimeIndex) else None)


def _parse_chunk(table: Table) -> PairChunk:
    if (caption_column := table.find_column(CAPTION_COLUMNS)) is None:
        raise NoCaptionColumnError(
            table.source.locate(),
            f" has no column named caption; its columns are {format_names(table.frame.columns)}. "
            "To make pairs from a table of values, run t2sfast caption",
        )
    table.frame[caption_column] = table.frame[caption_column].astype(TEXT_DTYPE).fillna("")
    if (series_column := table.find_column(SERIES_COLUMNS)) is None:
        series = _read_wide_format(table)
    elif isinstance(table.frame[series_column].dtype, pd.ArrowDtype) or not table.is_numeric(series_column):
        series = _read_list_format(table, series_column)
    else:
        series = _read_long_format(table, caption_column, series_column)
    captions = table.frame[caption_column].fillna("")
    table.reject_cells(caption_column, captions.str.strip() == "", "is an empty caption")
    splits = _read_splits(table)
    origins = table.frame[list(ORIGIN_COLUMNS)] if set(ORIGIN_COLUMNS) <= set(table.frame.columns) else None
    start_times = None if splits[0] else _read_start_times(table)
    return PairChunk(captions.tolist(), series, splits, _read_embeddings(table), origins, table.warnings, start_times)
