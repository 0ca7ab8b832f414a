"""The shared table reader: header detection, column lookup and number parsing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pyarrow import compute

from t2sfast.data.cells import HEAD_ROW_COUNT, Source
from t2sfast.data.io.delimited import apply_header_separator, normalize_name, split_text
from t2sfast.data.io.dtypes import TEXT_DTYPE, move_index_to_columns, normalize_dtypes
from t2sfast.data.io.structured import read_json_lines, read_parquet, read_sheet
from t2sfast.data.messages import InputError, Location, Message, MessagePart, Option, format_names

MISSING_VALUE_STRINGS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>")
NUMBER_OR_DATE_PATTERN = r"[-+]?[.,]?\d[\d\s.,:/+\-etz]*"


def _normalize_text(cells: pd.Series) -> pd.Series:
    if cells.str.contains(r"[^\x00-\x7f]").any():
        cells = cells.str.normalize("NFKC").str.replace("−", "-")
    return cells.str.lower()


def _build_number_pattern(decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+)"
    return rf"[-+]?(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


_NUMBER_REGEX = re.compile("|".join(map(_build_number_pattern, ".,")), re.ASCII)


def _parse_floats(cells: pd.Series, decimal: str) -> np.ndarray:
    numbers = cells.mask(cells == "")
    if not numbers.str.fullmatch(rf"-?\d+(?:[{decimal}]\d+)?(?:e[-+]?\d+)?", na=True).all():
        numbers = cells.where(cells.str.fullmatch(_build_number_pattern(decimal)))
        numbers = numbers.str.replace(rf"[^-+\deE{decimal}]|^\+", "", regex=True)
    numbers = numbers.str.replace(",", ".", regex=False) if decimal == "," else numbers
    return numbers.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan, copy=True)


@dataclass
class Table:
    """`frame` is indexed by the source's line numbers. The `row` parameters are positions in `frame`.

    A column has `TEXT_DTYPE`, a numeric or datetime dtype if the format is typed, or `object` if its cells are lists.
    Rows may be removed from `frame`, but its column names must not change.
    """

    source: Source
    frame: pd.DataFrame
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def _columns_by_normalized_name(self) -> dict[str, list[str]]:
        columns = defaultdict(list)
        for column in self.frame.columns:
            columns[normalize_name(column)].append(column)
        return columns

    def find_column(self, names: Iterable[str]) -> str | None:
        """The column that matches the first possible one of `names`, exactly or else case-insensitively."""
        for name in names:
            matches = self._columns_by_normalized_name.get(normalize_name(name), [])
            matches = [column for column in matches if column == name] or matches
            if len(matches) > 1:
                raise InputError(self.source.locate(), f" has {len(matches)} columns named {name!r}; rename one")
            if matches:
                return str(matches[0])
        return None

    def resolve_column(self, name: str) -> str:
        if column := self.find_column([name]):
            return column
        if name.isdecimal() and 1 <= int(name) <= self.frame.shape[1]:
            return self.frame.columns[int(name) - 1]
        raise InputError(
            self.source.locate(), f" has no column {name!r}; its columns are {format_names(self.frame.columns)}"
        )

    def resolve_columns(self, names: str) -> list[str]:
        """`names` is one column, or several separated by commas."""
        return [
            self.resolve_column(name.strip()) for name in ([names] if self.find_column([names]) else names.split(","))
        ]

    def locate(self, row: int, column: str | None = None) -> Location:
        return self.source.locate(int(self.frame.index[row]), column)

    def reject_cells(self, column: str, is_invalid: ArrayLike, *parts: MessagePart) -> None:
        """Raise an error with the location and content of the first invalid cell, if any, followed by `parts`.

        `is_invalid` has one entry for each row, or is one value for all rows.
        """
        if np.any(is_invalid):
            row = int(np.argmax(is_invalid))
            raise InputError(self.locate(row, column), f": {str(self.frame[column].iloc[row])[:60]!r} ", *parts)

    def is_numeric(self, column: str) -> bool:
        """For a text column: whether over half of its first non-missing cells are numbers."""
        if (cells := self.frame[column]).dtype != TEXT_DTYPE:
            return cells.dtype.kind in "fiu"
        texts = pa.array(cells)
        is_missing = compute.is_in(compute.utf8_lower(texts), pa.array(MISSING_VALUE_STRINGS))
        head = texts.filter(compute.invert(is_missing))[:HEAD_ROW_COUNT].to_pylist()
        return 2 * sum(
            bool(_NUMBER_REGEX.fullmatch(normalize_name(text or "").replace("−", "-"))) for text in head
        ) > len(head)

    def read_numbers(self, column: str, strict: bool = True) -> np.ndarray:
        """The column as float64, with NaN for an empty cell or a missing-value marker.

        Any other text that is not a number is an error if `strict`, and otherwise NaN.
        """
        cells = self.frame[column]
        self.reject_cells(
            column,
            cells.dtype.kind == "M" or cells.dtype == object,
            f"is a {'list' if cells.dtype == object else 'time'}, not a number",
        )
        if cells.dtype.kind in "fiu":
            values = cells.to_numpy(np.float64, na_value=np.nan, copy=True)
        else:
            values = self._parse_numbers(column, strict)
        values[np.isin(values, self._numeric_markers)] = np.nan
        self.reject_cells(column, np.isinf(values) & strict, "is not a finite number")
        return values

    @cached_property
    def _numeric_markers(self) -> np.ndarray:
        return _parse_floats(pd.Series(self.source.na, dtype="string").str.replace(",", "."), ".")

    def _parse_numbers(self, column: str, strict: bool) -> np.ndarray:
        if self.source.decimal != "," and self.source.separator != ";":
            with suppress(pa.ArrowInvalid):  # the fast path, for a column of plain numbers
                if np.isfinite(values := np.array(pa.array(self.frame[column]).cast(pa.float64()))).all():
                    return values
        cells = _normalize_text(self.frame[column])
        is_missing = cells.isin([*MISSING_VALUE_STRINGS, *map(normalize_name, self.source.na)]).to_numpy()
        cells = cells.mask(is_missing, "")
        # With no commas, "." is the decimal mark, unless the separator is ";": such locales use "." for thousands.
        try_comma = cells.str.contains(",", regex=False).any() or self.source.separator == ";"
        candidates = [_parse_floats(cells, decimal) for decimal in self.source.decimal or (".," if try_comma else ".")]
        values = min(candidates, key=lambda candidate: np.isnan(candidate).sum())
        if not strict:
            return values
        self.reject_cells(
            column,
            np.isnan(values) & ~is_missing,
            "is not a number; if it marks a missing value, pass it to ",
            Option("na"),
            ", and if the decimal mark is wrong, set ",
            Option("decimal"),
        )
        is_ambiguous = (candidates[0] != candidates[-1]) & ~is_missing
        if is_ambiguous.any() and not np.isnan(np.array(candidates))[:, ~is_missing].any():
            row = int(is_ambiguous.argmax())
            self.reject_cells(
                column,
                is_ambiguous,
                f"is {candidates[0][row]:g} with ",
                Option("decimal", "."),
                f" and {candidates[1][row]:g} with ",
                Option("decimal", ","),
                " so pass one of them",
            )
        return values


def _find_header_line(head: pd.DataFrame, expected_names: Collection[str]) -> int | None:
    """The line that contains one of `expected_names`, or else a full-width line of text above numeric columns."""
    names = {normalize_name(name) for name in expected_names if not name.isdecimal()}
    cells = _normalize_text(pd.Series(head.to_numpy().ravel(), dtype=TEXT_DTYPE))  # one pass for any number of columns

    def to_mask(is_match: pd.Series) -> pd.DataFrame:
        return pd.DataFrame(is_match.to_numpy(bool).reshape(head.shape), head.index)

    is_nonempty = to_mask(cells != "")
    if names and (lines := head.index[to_mask(cells.map(normalize_name).isin(names)).any(axis=1)].tolist()):
        # A title can match too, so prefer the widest line, and then one with no blank line after it.
        return max(lines, key=lambda line: (is_nonempty.loc[line].sum(), line + 1 in head.index))
    if head.iloc[0, :2].tolist() == ["", "0"]:  # the header that pandas writes for unnamed columns
        return int(head.index[0])
    is_data = to_mask(cells.str.fullmatch(NUMBER_OR_DATE_PATTERN))
    is_text = ~is_data & ~to_mask(cells.isin(MISSING_VALUE_STRINGS))
    is_numeric_column = is_data.any() & (is_data.sum() >= is_text.iloc[1:].sum() / 2)
    widths = is_nonempty.iloc[:, 1:].sum(axis=1)  # the first column may be an unnamed index
    has_names = (is_text.loc[:, is_numeric_column] if is_numeric_column.any() else is_text).any(axis=1)
    header_line, previous_line = None, 0
    for line in head.index[widths >= widths.mode().max()]:
        if not has_names[line] and (header_line is None or is_data.loc[line].any()):
            break
        if header_line is None or line > previous_line + 1:  # a blank line separates export metadata from the table
            header_line = int(line)
        previous_line = line
    return header_line


def _strip_text_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Strip whitespace, and empty the cells that are null or contain only separators, as re-exported files do."""
    columns = dict(enumerate(cells.array for _, cells in frame.items()))
    for index in np.flatnonzero([dtype == TEXT_DTYPE for dtype in frame.dtypes]).tolist():
        texts = compute.utf8_trim_whitespace(pa.array(columns[index]).fill_null(""))
        has_content = compute.cast(compute.binary_length(compute.ascii_ltrim(texts, ",;")), pa.bool_())
        columns[index] = pd.array(compute.if_else(has_content, texts, ""), TEXT_DTYPE)
    return pd.DataFrame(columns, frame.index, copy=False).set_axis(frame.columns, axis=1)


def _apply_header(source: Source, cells: pd.DataFrame, expected_names: Collection[str]) -> Table:
    has_cells = cells.notna().any(axis=1)
    cells = _strip_text_columns(cells)
    if not (has_text := (cells != "").any(axis=1)).any():
        raise InputError(source.locate(), " is empty")
    first_line = cells.index[has_text][0]
    header_line = _find_header_line(cells[has_text].head(HEAD_ROW_COUNT), expected_names)
    names = [""] * cells.shape[1] if header_line is None else list(cells.loc[header_line])
    body = cells[cells.index > (header_line or first_line - 1)]
    is_used = (body != "").any().to_numpy() | np.array(names, bool)
    if header_line is not None:
        header_width = np.flatnonzero(np.array(names, bool))[-1] + 1
        if (has_extra_cells := (body.iloc[:, header_width:] != "").any(axis=1)).any():
            raise InputError(
                source.locate(int(body.index[has_extra_cells][0])),
                ": more cells than the header has names; quote the text that contains the separator, or set ",
                Option("sep"),
            )
    body = body.set_axis([name or str(number) for number, name in enumerate(names, 1)], axis=1).loc[:, is_used]
    # A spreadsheet writes an empty cell of a single column as a blank line, so only trailing blank lines are dropped.
    keep_mask = has_cells[::-1].cummax()[::-1] if body.shape[1] == 1 else has_text
    table = Table(source, body[keep_mask[body.index]])
    if len(blank_lines := table.frame.index[~has_cells[table.frame.index]]):
        table.warnings.append(
            Message(source.locate(int(blank_lines[0])), " is blank; in a single-column table that is an empty cell")
        )
    if header_line is not None and header_line > first_line:
        table.warnings.append(
            Message(source.locate(header_line), " is used as the header; the lines above it are skipped")
        )
    return table


def build_table(source: Source, frame: pd.DataFrame | pd.Series) -> Table:
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("y" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"expected a pandas DataFrame or Series, got {type(frame).__module__}.{type(frame).__name__}")
    if frame.empty:
        raise InputError(source.locate(), " has no rows of data")
    if frame.columns.nlevels > 1:
        frame = frame.set_axis(["/".join(filter(None, map(str, name))) for name in frame.columns], axis=1)
    return Table(source, _strip_text_columns(normalize_dtypes(move_index_to_columns(frame).infer_objects())))


def read_table(source: Source, expected_names: Collection[str] = ()) -> Table:
    """`expected_names` are column names that identify the header. Unnamed columns are called 1, 2 and so on."""
    if read_records := {"parquet": read_parquet, "jsonl": read_json_lines}.get(source.format):
        table = Table(source, _strip_text_columns(read_records(source)))
    else:
        cells = read_sheet(source) if source.format == "xlsx" else split_text(source, source.separator)
        table = _apply_header(source, cells, expected_names)
    if table.frame.empty:
        raise InputError(source.locate(), " has no rows of data")
    return table


def read_text_table(source: Source, expected_names: Collection[str]) -> Table:
    """`read_table` for a table that contains prose: the separator is detected in the header line if possible."""
    return read_table(apply_header_separator(source, expected_names), expected_names)
