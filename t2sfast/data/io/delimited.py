"""Split delimited text into a DataFrame of cells that is indexed by line number and has no header."""

import csv
import unicodedata
from collections.abc import Collection
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from t2sfast.data.cells import SEPARATORS, Source
from t2sfast.data.io.dtypes import TEXT_DTYPE
from t2sfast.data.messages import InputError


def normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def apply_header_separator(source: Source, expected_names: Collection[str]) -> Source:
    """Set `sep` to the separator that delimits one of `expected_names` in the first line, if there is one.

    This is for tables of prose, whose punctuation can be mistaken for the separator.
    """
    if source.format == "text" and not source.sep and source.path.is_file():
        header = "".join(source.head_lines[:1])
        for separator in SEPARATORS:
            names = {normalize_name(cell).strip('"') for cell in header.split(separator)}
            if len(names) > 1 and names & set(map(normalize_name, expected_names)):
                source = replace(source, sep=separator)
    return source


def _split_with_arrow(text: str, separator: str) -> pd.DataFrame | None:
    """The vectorized path. None unless every quote pair encloses one cell with no separator, quote or line break."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    lines = compute.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    lines = lines[: len(lines) - text.endswith("\n")]
    is_nonempty = compute.binary_length(lines).to_numpy() > 0
    if '"' in text:
        separator_pattern = rf"\x{{{ord(separator):x}}}"
        cell_pattern = f'("[^"{separator_pattern}]*"|[^"{separator_pattern}]*)'
        line_pattern = f"^{cell_pattern}(?:{separator_pattern}{cell_pattern})*$"
        if not compute.all(compute.match_substring_regex(lines, line_pattern)).as_py():
            return None
        lines = compute.replace_substring(lines, '"', "")
    rows = compute.split_pattern(lines, separator)
    cells, offsets = rows.flatten(), rows.offsets.to_numpy()
    widths = np.diff(offsets) * is_nonempty
    columns = {
        index: pd.array(cells.take(pa.array(offsets[:-1] + index, mask=widths <= index)), TEXT_DTYPE)
        for index in range(max(widths.max(), 1))
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(rows) + 1))


def _build_frame(rows_by_line: dict[int, list]) -> pd.DataFrame:
    columns = (pd.array(cells, TEXT_DTYPE) for cells in zip_longest(*rows_by_line.values()))
    return pd.DataFrame(dict(enumerate(columns)), index=list(rows_by_line))


def split_text(source: Source, separator: str) -> pd.DataFrame:
    """Unlike `pandas.read_csv`, this accepts ragged rows and indexes each row by the line on which it starts."""
    if separator != " " and (frame := _split_with_arrow(source.text, separator)) is not None:
        return frame
    reader = csv.reader(source.iter_lines(), delimiter=separator, skipinitialspace=True, strict=True)
    chunks, rows_by_line, line = [], dict[int, list](), 1
    try:
        for row in reader:
            rows_by_line[line], line = row or [None], reader.line_num + 1
            if len(rows_by_line) == 2**16:  # Arrow strings need a tenth of the memory of Python strings
                chunks.append(_build_frame(rows_by_line))
                rows_by_line = {}
    except csv.Error as error:
        raise InputError(source.locate(line), f": a quotation mark is unclosed or misplaced ({error})") from None
    return pd.concat([*chunks, _build_frame(rows_by_line)]).astype(TEXT_DTYPE)
