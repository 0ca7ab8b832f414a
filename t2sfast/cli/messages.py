"""Errors, warnings and status messages on standard error."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from t2sfast.data.messages import Message, format_for_cli
from t2sfast.utils.strings import to_printable


def print_message(message: str) -> None:
    print(f"t2sfast: {to_printable(message)}", file=sys.stderr)


def print_warnings(messages: Iterable[str]) -> None:
    """Print each distinct warning once, with its options spelled as command-line flags."""
    for message in dict.fromkeys(map(format_for_cli, messages)):
        print_message(f"note: {message}")


def print_written_paths(*paths: Path | None) -> None:
    """If standard error is a terminal, list `paths`, except for None and "-"."""
    if sys.stderr.isatty() and (names := [str(path) for path in paths if path and str(path) != "-"]):
        print_message(f"wrote {' and '.join(names)}")


def format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory; request fewer rows or samples at a time"
    return format_for_cli(error)


def should_show_progress(point_count: int) -> bool:
    """The threshold is higher when standard error is not a terminal, to keep progress bars out of short logs."""
    return point_count > 1000 if sys.stderr.isatty() else point_count >= 500_000


def _locate_message(message: str, row: int, locate_row: Callable[[int], object] | None) -> str:
    return Message(f"{locate_row(row)}: ", message) if locate_row else message


@contextmanager
def locate_row_errors(locate_row: Callable[[int], object] | None = None) -> Iterator[None]:
    """Re-raise a `RowError` with `locate_row(error.row)` as its location, or without a location if that is None."""
    from t2sfast.utils.validation import RowError

    try:
        yield
    except RowError as error:
        raise ValueError(_locate_message(error.message, error.row, locate_row)) from None


@contextmanager
def print_row_warnings(locate_row: Callable[[int], object] | None = None, first_row: int = 0) -> Iterator[None]:
    """Print the block's warnings as notes if it succeeds. A `RowWarning` is at `locate_row(first_row + row)`."""
    from t2sfast.utils.validation import RowWarning

    with warnings.catch_warnings(record=True) as records:
        yield
    print_warnings(
        _locate_message(x.message, first_row + x.row, locate_row) if isinstance(x, RowWarning) else str(x)
        for x in (record.message for record in records)
    )
