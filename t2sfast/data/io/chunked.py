"""Read a large table of text in chunks, and store the text on disk."""

import tempfile
import weakref
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import pandas as pd
from pyarrow import parquet

from t2sfast.data.cells import HEAD_ROW_COUNT, Source
from t2sfast.data.io.structured import translate_parquet_errors
from t2sfast.data.io.table import Table, build_table
from t2sfast.data.messages import Location

LARGE_FILE_BYTES = 2**20
CHUNK_CHARACTER_COUNT, CHUNK_ROW_COUNT = 2**22, 2**14


def should_read_in_chunks(source: Source) -> bool:
    is_streamable = source.format != "xlsx" and not (source.format == "parquet" and source.is_gzip)
    is_file = str(source.path) != "-" and source.path.is_file()
    return is_streamable and is_file and source.path.stat().st_size > LARGE_FILE_BYTES


@dataclass(frozen=True)
class FileChunk(Source):
    """The head of a text file, from which the layout is inferred, followed by a range of later lines."""

    text: str = ""  # replaces the property that reads the file
    head_line_count: int = 0
    skipped_line_count: int = 0  # between the head and the range

    def to_file_line(self, chunk_line: int) -> int:
        return chunk_line + self.skipped_line_count * (chunk_line > self.head_line_count)

    def locate(self, line: int | None = None, column: str | None = None) -> Location:
        return super().locate(line and self.to_file_line(line), column)


def _read_lines(file: Iterable[str], has_quoting: bool, get_size: Callable[[str], int], min_size: int) -> list[str]:
    lines, total_size, quote_count = [], 0, 0
    for line in file:
        lines.append(line)
        total_size, quote_count = total_size + get_size(line), quote_count + line.count('"') * has_quoting
        if total_size >= min_size and quote_count % 2 == 0:
            break
    return lines


def iter_text_chunks(source: Source, uses_quoting: Callable[[Source], bool]) -> Iterator[FileChunk]:
    """Every chunk starts with the file's head. The first is the head alone, and is the argument of `uses_quoting`."""
    try:
        with source.open("rt", encoding=source.encoding or "utf-8", newline="") as file:
            head_lines = _read_lines(file, source.format == "text", lambda line: not line.isspace(), 2 * HEAD_ROW_COUNT)
            head, skipped_count = "".join(head_lines).removeprefix("\ufeff"), 0
            fields: dict[str, Any] = asdict(source) | {"head_line_count": len(head_lines)}
            yield (head_chunk := FileChunk(**fields, text=head))
            has_quoting = source.format == "text" and uses_quoting(head_chunk)
            while lines := _read_lines(file, has_quoting, len, CHUNK_CHARACTER_COUNT):
                yield FileChunk(**fields, text=head + "".join(lines), skipped_line_count=skipped_count)
                skipped_count += len(lines)
    except (UnicodeError, OSError, EOFError, zlib.error):
        source.text  # noqa: B018  (decoding the whole file raises an InputError with the cause and the line)
        raise


def iter_parquet_chunks(source: Source) -> Iterator[Table]:
    with translate_parquet_errors(source):
        index, start = pd.read_parquet(source.path, columns=[]).index, 0  # a single batch can lose the pandas index
    with parquet.ParquetFile(source.path, buffer_size=LARGE_FILE_BYTES) as file:
        for batch in file.iter_batches(CHUNK_ROW_COUNT):
            table = build_table(source, batch.to_pandas().set_axis(index[start : start + len(batch)]))
            table.frame.index += start + 1
            start += len(batch)
            yield table


class DiskBackedList(Sequence[str]):
    """An append-only list of strings in a temporary file."""

    def __init__(self) -> None:
        self._file, self._offsets = tempfile.TemporaryFile(), array("q", [0])  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def extend(self, texts: Iterable[str]) -> None:
        self._file.seek(self._offsets[-1])
        for text in texts:
            self._offsets.append(self._offsets[-1] + self._file.write(text.encode(errors="surrogatepass")))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[str]:
        return (
            text for start in range(0, len(self), CHUNK_ROW_COUNT) for text in self[start : start + CHUNK_ROW_COUNT]
        )

    def __getitem__(self, index: Any) -> Any:
        if isinstance(rows := range(len(self))[index], int):
            return self[rows : rows + 1][0]
        assert rows.step == 1
        self._file.seek(self._offsets[rows.start])
        byte_ranges = pairwise(self._offsets[rows.start : rows.stop + 1])
        return [self._file.read(stop - start).decode(errors="surrogatepass") for start, stop in byte_ranges]
