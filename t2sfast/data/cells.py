"""`Source`: an input file and the options for reading it."""

import csv
import gzip
import io
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from t2sfast.data.messages import InputError, Location, Option

SEPARATORS = "\t;|,"  # in order of priority; the comma is last because it also occurs in numbers and in prose
NO_SEPARATOR = "\x1f"  # a control character that does not occur in tables, so each line is one cell
HEAD_ROW_COUNT = 50  # rows from which the separator, the header and the column types are inferred
ABSENT_CHOICES = ("zero", "missing")
FORMATS = {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx", ".xlsm": "xlsx"} | dict.fromkeys(
    (".jsonl", ".ndjson"), "jsonl"
)


@dataclass(frozen=True)
class Source:
    """An input file and the options for reading it.

    Args:
        path: The file, as a `Path` or a string, or "-" for standard input. The suffix selects the format.
        sep: The separator of delimited text, one character. Default: detected.
        decimal: The decimal mark, "." or ",". Default: detected for each column.
        na: One additional missing-value marker or several; "none" disables sentinel detection. Default: ().
        time: The time column, several joined by commas, or "none" to keep the row order. Default: detected.
        dayfirst: Whether 01/02/2024 is the 1st of February. Default: detected; ambiguous dates are an error.
        encoding: The text encoding. Default: UTF-8.
        sheet: The name of an xlsx sheet. Default: the only sheet that contains numbers.
        absent: What a time step with no row means, "zero" or "missing". Default: missing, but an error for counts
            that have many such steps.
    """

    path: Path
    sep: str | None = None
    decimal: str | None = None
    na: tuple[str, ...] = ()
    time: str | None = None
    dayfirst: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    absent: str | None = None

    def __post_init__(self) -> None:
        markers: Any = () if self.na is None else self.na
        markers = markers if isinstance(markers, Iterable) and not isinstance(markers, str) else [markers]
        object.__setattr__(self, "na", tuple(map(str, markers)))
        # Unlike `Path.expanduser`, this accepts a name such as ~$book.xlsx.
        object.__setattr__(self, "path", Path(os.path.expanduser(self.path)))
        if self.absent not in (None, *ABSENT_CHOICES):
            raise InputError(Option("absent", self.absent), f" must be {' or '.join(ABSENT_CHOICES)}")

    def __str__(self) -> str:
        return "standard input" if str(self.path) == "-" else str(self.path)

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @property
    def format(self) -> str:
        return FORMATS.get(self.suffix, "text")

    @property
    def is_gzip(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    def locate(self, line: int | None = None, column: str | None = None) -> Location:
        return Location(str(self), line, column, "line" if self.format in ("text", "jsonl") else "row")

    def open(self, mode: str, **options: Any) -> Any:
        """Open the file for streaming, with decompression. Standard input is not supported."""
        return (gzip.open if self.is_gzip else open)(self.path, mode, **options)

    def read_bytes(self) -> bytes:
        data = sys.stdin.buffer.read() if str(self.path) == "-" else self.path.read_bytes()
        try:
            return gzip.decompress(data) if self.is_gzip else data
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(self.locate(), f" is not a valid gzip file: {error}") from None

    @cached_property
    def text(self) -> str:
        if self.suffix in (".xls", ".ods", ".json", ".npy", ".zip"):
            raise InputError(
                self.locate(), f": cannot read {self.suffix} files; use CSV, TSV, Parquet, JSON Lines or xlsx"
            )
        try:
            return self.read_bytes().decode(self.encoding or "utf-8").removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            raise InputError(
                self.locate(error.object.count(b"\n", 0, error.start) + 1),
                f": not valid {error.encoding} text; specify the encoding, such as cp1252 or utf-16, with ",
                Option("encoding"),
            ) from None

    def iter_lines(self) -> Iterator[str]:
        return io.StringIO(self.text, newline=None)

    @cached_property
    def head_lines(self) -> list[str]:
        lines = (match[0].strip() for match in re.finditer(r"[^\r\n]+", self.text))
        return list(islice(filter(None, lines), HEAD_ROW_COUNT))

    @cached_property
    def separator(self) -> str:
        if self.sep or self.format != "text" or not (lines := self.head_lines):
            return self.sep or NO_SEPARATOR
        if declaration := re.fullmatch(r"sep=(.)", lines[0]):
            return declaration[1]
        # A single column of numbers with decimal commas also parses as two columns.
        matches = [re.fullmatch(r"[-+]?[\d.]+(,[\d.]+([eE][-+]?\d+)?)?|[A-Za-z/]*|\"\"", line) for line in lines]
        if all(matches[1:]) and any("," in line for line in lines[1:]):
            if "," not in lines[0] or self.decimal:
                return NO_SEPARATOR
            if matches[0] and not any("." in line for line in lines):
                raise InputError(
                    self.locate(),
                    f": {lines[0]!r} could be one number or two; pass ",
                    Option("decimal", ","),
                    " or ",
                    Option("sep", ","),
                )
        return max((*SEPARATORS, NO_SEPARATOR), key=self._score_separator)

    def _score_separator(self, separator: str) -> float:
        """The largest number of head lines that `separator` splits into the same number of cells, at least 2."""
        if separator == NO_SEPARATOR:
            return len(self.head_lines) / 4
        widths = Counter(len(next(csv.reader([line[:100_000]], delimiter=separator))) for line in self.head_lines)
        return max((count for width, count in widths.items() if width > 1), default=0)


class DataFrameSource(Source):
    """The reading options of an in-memory DataFrame. Its rows count from 0, as in `iloc`."""

    format = "dataframe"

    def __str__(self) -> str:
        return "the DataFrame"
