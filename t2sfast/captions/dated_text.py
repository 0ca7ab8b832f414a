"""Point-level pairs: each dated text becomes the caption of the window that ends at its date."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from t2sfast.captions.vocabulary import is_valid_caption, split_to_token_limit
from t2sfast.data.caption_windows import (
    CaptionWindows,
    describe_empty_splits,
    to_numeric_times,
    validate_window_lengths,
)
from t2sfast.data.io.dtypes import TEXT_DTYPE
from t2sfast.data.io.schema import CAPTION_COLUMNS
from t2sfast.data.io.table import MISSING_VALUE_STRINGS, Table
from t2sfast.data.io.timestamps import find_time_columns, read_times
from t2sfast.data.messages import InputError, Message, Option, format_names
from t2sfast.data.panel import Segment
from t2sfast.data.windows import Windows, compute_split_boundaries

TEXT_COLUMN_NAMES = ("fact", *CAPTION_COLUMNS, "note", "notes", "comment", "event", "headline", "news", "report")


class DatedTexts(NamedTuple):
    captions: list[list[str]]  # the valid chunks of each row's text
    times: pd.Index
    ids: np.ndarray | None


def _warn_about_rows(table: Table, mask: np.ndarray, message: str) -> None:
    if mask.any():
        table.warnings.append(Message(table.locate(int(mask.argmax())), f" {message} ({mask.sum():,} in total)"))


def _resolve_text_columns(table: Table, requested_names: Sequence[str], time_columns: Sequence[str]) -> list[str]:
    if requested_names:
        return [column for name in requested_names for column in table.resolve_columns(name)]
    prose_columns = [
        name
        for name in table.frame.columns
        if name not in time_columns and table.frame[name].astype(TEXT_DTYPE).str.contains(r"\pL\pL.* .*\pL\pL").any()
    ]
    if (
        column := table.find_column(TEXT_COLUMN_NAMES) or (prose_columns[0] if len(prose_columns) == 1 else None)
    ) is None:
        raise InputError(
            table.source.locate(),
            f" has the columns {format_names(table.frame.columns)}; select the text with ",
            Option("text_columns"),
        )
    if ignored_columns := [name for name in prose_columns if name != column]:
        table.warnings.append(
            Message(
                table.source.locate(),
                f": using the text in {column} and ignoring {format_names(ignored_columns)}; see ",
                Option("text_columns"),
            )
        )
    return [column]


def _read_dated_texts(table: Table, text_columns: Sequence[str]) -> DatedTexts:
    end_column, id_column = table.find_column(["end_date", "end"]), table.find_column(["unique_id"])
    if not (time_columns := [end_column] if end_column else find_time_columns(table)):
        raise InputError(table.source.locate(), " has no date column; name one `date` or `end_date`")
    columns = [
        table.frame[name].astype(TEXT_DTYPE).fillna("")
        for name in _resolve_text_columns(table, text_columns, time_columns)
    ]
    columns = [column.mask(column.str.strip().str.lower().isin(MISSING_VALUE_STRINGS), "") for column in columns]
    texts = [" ".join(" ".join(row).split()) for row in zip(*columns, strict=True)]
    if (is_empty := np.array([not text for text in texts])).all():
        raise InputError(table.source.locate(), " contains no text")
    _warn_about_rows(table, is_empty, "has no text")
    table.frame = table.frame[~is_empty]
    chunks = [split_to_token_limit(text) for text in texts if text]
    _warn_about_rows(
        table, np.array([len(row) > 1 for row in chunks]), "has over 512 tokens, and is split into several captions"
    )
    captions = [list(filter(is_valid_caption, row)) for row in chunks]
    has_invalid_chunk = np.array([valid_chunks != row for valid_chunks, row in zip(captions, chunks, strict=True)])
    _warn_about_rows(
        table, has_invalid_chunk, "has text that is outside the model's English vocabulary, which is dropped"
    )
    return DatedTexts(
        captions, read_times(table, time_columns), None if id_column is None else table.frame[id_column].to_numpy(str)
    )


def _match_texts(table: Table, texts: DatedTexts, segment: Segment) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the texts that belong to `segment` and the index of each one's time step, sorted by index."""
    times, steps = texts.times, segment.times.append(segment.future(1))
    if isinstance(times, pd.DatetimeIndex) != isinstance(steps, pd.DatetimeIndex):
        raise InputError(table.source.locate(), " and the series must both have dates, or both have numeric times")
    if isinstance(times, pd.DatetimeIndex) and isinstance(steps, pd.DatetimeIndex) and not (times.tz and steps.tz):
        times, steps = times.tz_localize(None), steps.tz_localize(None)
    indices = to_numeric_times(steps).searchsorted(to_numeric_times(times), "right") - 1
    matches_id = True if texts.ids is None or segment.id is None else texts.ids == segment.id
    rows = np.flatnonzero(
        (indices >= 0) & (indices < len(segment.values)) & matches_id & np.array(list(map(bool, texts.captions)))
    )
    rows = rows[indices[rows].argsort(kind="stable")]
    return rows, indices[rows]


def extract_dated_windows(
    segments: list[Segment],
    table: Table,
    text_columns: Sequence[str],
    lengths: Sequence[int],
    split_ratios: Sequence[float],
) -> CaptionWindows:
    """A window ends at its text's date or, if the split has too few earlier points, starts at the split's start."""
    lengths, texts = validate_window_lengths(lengths), _read_dated_texts(table, text_columns)
    matches = [(to_numeric_times(segment.times), *_match_texts(table, texts, segment)) for segment in segments]
    text_times = np.concatenate([times[indices] for times, _, indices in matches])
    if not len(text_times):
        raise InputError(table.source.locate(), ": no text has a date within the series")

    def get_spans(length: int) -> tuple[np.ndarray, np.ndarray]:
        ends = [(t, indices.clip(length - 1) if len(t) >= length else indices[:0]) for t, _, indices in matches]
        return np.concatenate([t[end - length + 1] for t, end in ends]), np.concatenate([t[end] for t, end in ends])

    boundaries = compute_split_boundaries(text_times, get_spans, lengths, split_ratios)
    pairs: dict[tuple[int, int, int, int, str], None] = {}  # an insertion-ordered set
    is_unmatched = np.array(list(map(bool, texts.captions)))
    for length in lengths:
        for segment_index, (times, rows, indices) in enumerate(matches):
            edges = np.array([0, *times.searchsorted(boundaries), len(times)])
            splits = boundaries.searchsorted(times[indices], "right")
            starts = np.maximum(indices - length + 1, edges[splits])
            is_within_split = starts + length <= edges[splits + 1]
            is_unmatched[rows[is_within_split]] = False
            for row, start, split in np.column_stack((rows, starts, splits))[is_within_split].tolist():
                pairs |= dict.fromkeys((segment_index, start, length, split, text) for text in texts.captions[row])
    _warn_about_rows(table, is_unmatched, "is dated outside the series, or where no window fits, and is dropped")
    windows = Windows(*np.array([pair[:4] for pair in pairs]).T)
    warnings = table.warnings + describe_empty_splits(windows, lengths, split_ratios)
    return CaptionWindows(segments, windows, warnings, [pair[4] for pair in pairs])
