"""Read captions to generate from: a text file with one on each line, or a table of caption, length and id."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd

from t2sfast.data.cells import NO_SEPARATOR, SEPARATORS, Source
from t2sfast.data.io.chunked import DiskBackedList, iter_parquet_chunks, iter_text_chunks, should_read_in_chunks
from t2sfast.data.io.delimited import normalize_name, split_text
from t2sfast.data.io.schema import CAPTION_COLUMNS, ID_COLUMNS
from t2sfast.data.io.table import Table, read_table
from t2sfast.data.messages import InputError, Message, Option, format_names

LENGTH_COLUMNS = ("length", "lengths", "len")
DELIMITED_SUFFIXES = (".csv", ".tsv")


@dataclass
class Prompts:
    captions: Sequence[str]
    line_numbers: Sequence[int]
    lengths: Sequence[float] | None = None  # NaN where a cell is empty
    ids: list[str] | None = None
    id_column: str | None = None
    warnings: list[str] = field(default_factory=list)


def _is_delimited_line(line: str) -> bool:
    """Prose has a space after each comma outside a number, and does not end in a separator and an integer."""
    line = re.sub(r"(?<=\d),(?=\d{3}\b|\d+[ ,])", "", re.sub(r'"[^"]*"', "q", line))
    return bool(re.search(r"\t|[,;|]\S|[^\d\s][,;|] +\d+$", line))


def _is_table(source: Source) -> bool:
    if source.format != "text" or source.sep:
        return source.sep != NO_SEPARATOR or source.format != "text"
    for line in (lines := source.head_lines):
        cells = [normalize_name(cell).strip('"') for cell in re.split(f"[{SEPARATORS}]", line)]
        if set(cells) & set(CAPTION_COLUMNS):
            return len(cells) > 1
    # "up to 80,120" ends in one number or in a length. If every line ends that way, one unambiguous line decides.
    threshold = 0 if all(re.search(r",\d+$", line) for line in lines) else len(lines) // 2
    return sum(map(_is_delimited_line, lines)) > threshold


def _parse_lines(source: Source) -> Prompts:
    if source.suffix in DELIMITED_SUFFIXES:  # a single column, whose cells may be quoted
        frame = split_text(source, NO_SEPARATOR).fillna("")
        texts = [" ".join(cells).strip() for cells in frame.to_numpy()]
        all_line_numbers: Iterable[int] = frame.index
    else:
        texts = [text.strip() for text in re.split(r"\r\n?|\n", source.text)]
        all_line_numbers = range(1, len(texts) + 1)
    captions, line_numbers = list(filter(None, texts)), list(compress(all_line_numbers, texts))
    if captions and normalize_name(captions[0]) in CAPTION_COLUMNS:
        del captions[0], line_numbers[0]
    return Prompts(captions, line_numbers)


def _find_caption_and_length_columns(table: Table) -> tuple[str, str | None]:
    if caption_column := table.find_column(CAPTION_COLUMNS):
        return caption_column, table.find_column(LENGTH_COLUMNS)
    source, names = table.source, table.frame.columns.tolist()
    is_declared_table = source.sep or source.suffix in (*DELIMITED_SUFFIXES, ".xlsx")
    if is_declared_table and names == ["1", "2"] and table.is_numeric("2"):
        return "1", "2"
    raise InputError(
        source.locate(),
        f" looks like a table, but none of its columns ({format_names(names)}) is named caption; "
        "add a header such as caption,length",
        Message("; if each line is one caption, pass ", Option("sep", "none")) if source.format == "text" else "",
    )


def _parse_table(table: Table, with_ids: bool) -> Prompts:
    caption_column, length_column = _find_caption_and_length_columns(table)
    if table.frame.shape[1] == 1:
        table = Table(table.source, table.frame[table.frame[caption_column] != ""])
    id_column = table.find_column(ID_COLUMNS) if with_ids else None
    unused_columns = [name for name in table.frame.columns if name not in (caption_column, id_column)]
    if unused_columns and length_column is None:
        table.warnings.append(
            Message(table.source.locate(), f" has no column named length; not used: {format_names(unused_columns)}")
        )
    return Prompts(
        table.frame[caption_column].astype(str).tolist(),
        table.frame.index.tolist(),
        None if length_column is None else table.read_numbers(length_column).tolist(),
        None if id_column is None else table.frame[id_column].astype("string").fillna("").tolist(),
        id_column,
        table.warnings,
    )


def _read_in_memory(source: Source, with_ids: bool) -> Prompts:
    return _parse_table(read_table(source, CAPTION_COLUMNS), with_ids) if _is_table(source) else _parse_lines(source)


def _iter_text_prompts(source: Source, with_ids: bool) -> Iterator[Prompts]:
    head_row_count = 0  # every chunk repeats these rows
    for chunk in iter_text_chunks(source, lambda head: head.suffix in DELIMITED_SUFFIXES or _is_table(head)):
        prompts, new_rows = _read_in_memory(chunk, with_ids), slice(head_row_count, None)
        yield replace(
            prompts,
            captions=prompts.captions[new_rows],
            line_numbers=[chunk.to_file_line(line) for line in prompts.line_numbers[new_rows]],
            lengths=prompts.lengths and prompts.lengths[new_rows],
            ids=prompts.ids and prompts.ids[new_rows],
        )
        head_row_count = head_row_count or len(prompts.captions)


def _read_in_chunks(source: Source, with_ids: bool) -> Prompts:
    """Only ids, lengths and line numbers stay in memory. In JSON Lines, a field may first appear in any chunk."""
    captions, line_numbers, lengths, ids = DiskBackedList(), array("q"), array("d"), list[str]()
    prompts = Prompts(captions, line_numbers)
    chunks = (
        (_parse_table(table, with_ids) for table in iter_parquet_chunks(source))
        if source.format == "parquet"
        else _iter_text_prompts(source, with_ids)
    )
    for chunk in chunks:
        captions.extend(chunk.captions)
        line_numbers.extend(chunk.line_numbers)
        lengths.extend(chunk.lengths or [np.nan] * len(chunk.captions))
        ids += chunk.ids or [""] * len(chunk.captions)
        prompts.warnings += chunk.warnings
        if chunk.lengths:
            prompts.lengths = lengths
        if chunk.ids:
            prompts.ids, prompts.id_column = ids, chunk.id_column
    return prompts


def read_prompts(source: Source, with_ids: bool = True) -> Prompts:
    prompts = (_read_in_chunks if should_read_in_chunks(source) else _read_in_memory)(source, with_ids)
    if not prompts.captions:
        raise InputError(source.locate(), " has no captions")
    ids = pd.Index(prompts.ids or [], dtype=object)
    for problem, is_invalid in (("is an empty id", ids == ""), ("is a duplicate id", ids.duplicated())):
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise InputError(
                source.locate(prompts.line_numbers[row], prompts.id_column), f": {ids[row][:60]!r} {problem}"
            )
    return prompts
