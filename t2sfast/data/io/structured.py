"""Read xlsx, Parquet and JSON Lines into DataFrames that are indexed by row or line number, from 1."""

import io
import json
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from zipfile import BadZipFile

import pandas as pd

from t2sfast.data.cells import Source
from t2sfast.data.io.dtypes import TEXT_DTYPE, move_index_to_columns, normalize_dtypes
from t2sfast.data.messages import InputError, Option


def read_sheet(source: Source) -> pd.DataFrame:
    """The cells of `source.sheet`, or else of the only sheet that contains numbers, as text with no header."""
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles, which are not read
            workbook = io.BytesIO(source.read_bytes())
            sheets = pd.read_excel(workbook, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (BadZipFile, KeyError, SyntaxError, zlib.error) as error:
        raise InputError(source.locate(), f" is not an xlsx workbook: {error}") from None
    if source.sheet:
        names = [name for name in sheets if name.casefold() == source.sheet.casefold()]
    else:
        names = (
            [name for name, sheet in sheets.items() if any(type(cell) in (int, float) for cell in sheet.values.flat)]
            or [name for name, sheet in sheets.items() if len(sheet) > 1]
            or list(sheets)[:1]
        )
    if len(names) != 1:
        raise InputError(source.locate(), f" has the sheets {', '.join(sheets)}; choose one with ", Option("sheet"))
    sheet = sheets[names[0]].fillna("#ERROR").astype(TEXT_DTYPE)  # with na_filter=False, only error cells are NaN
    return sheet.set_axis(sheet.index + 1)


@contextmanager
def translate_parquet_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(source.locate(), f" is not a Parquet file: {error}") from None


def read_parquet(source: Source) -> pd.DataFrame:
    with translate_parquet_errors(source):
        frame = pd.read_parquet(io.BytesIO(source.read_bytes()))
    return normalize_dtypes(move_index_to_columns(frame).set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _parse_record(source: Source, line: int, text: str) -> dict:
    try:
        if isinstance(record := json.loads(text), dict):
            return record
    except json.JSONDecodeError as error:
        raise InputError(source.locate(line), f": not JSON: {error.msg}") from None
    raise InputError(source.locate(line), ': each line must be a JSON object, such as {"name": value}')


def read_json_lines(source: Source) -> pd.DataFrame:
    lines = enumerate(source.iter_lines(), 1)
    records = {line: _parse_record(source, line, text) for line, text in lines if text.strip()}
    return normalize_dtypes(pd.DataFrame(list(records.values()), index=list(records), dtype=object))
