"""Build caption-series pairs from a table of values, at the T2S paper's fragment, instance or point level."""

import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from t2sfast.captions.dated_text import TEXT_COLUMN_NAMES, extract_dated_windows
from t2sfast.captions.description.describe import describe_batch
from t2sfast.captions.llm.captioner import LLMCaptioner
from t2sfast.data.caption_windows import CaptionWindows, extract_fragments, extract_instances
from t2sfast.data.cells import DataFrameSource, Source
from t2sfast.data.io.table import Table, build_table, read_text_table
from t2sfast.data.messages import InputError, Message, Option
from t2sfast.data.pairs import Pairs, concatenate_pairs
from t2sfast.data.panel import Panel, panel_of, read_panel
from t2sfast.data.windows import DEFAULT_SPLIT_RATIOS, TARGET_WINDOW_COUNT
from t2sfast.utils.progress import create_progress_bar
from t2sfast.utils.validation import is_iterable_argument, to_series, validate_integer

DEFAULT_LENGTHS = (24, 48, 96)
POINTS_PER_TASK = 2**16
PAIRS_PER_CHUNK = 8192
MIN_PARALLEL_WINDOWS = 5000  # below this count, starting worker processes takes longer than captioning


def _to_panel(data: Any, columns: str | Sequence[str] | None) -> Panel:
    if isinstance(data, Panel):
        return data
    if isinstance(data, str | PathLike):
        return read_panel(Path(data), columns)
    if isinstance(data, pd.DataFrame | pd.Series):
        return panel_of(data, columns)
    if isinstance(data, list | tuple) and data and is_iterable_argument(data[0]):
        frames = [pd.DataFrame({"unique_id": row, "y": to_series(x, f"series {row}")}) for row, x in enumerate(data)]
        return panel_of(pd.concat(frames, ignore_index=True))
    return panel_of(pd.Series(to_series(data, "data")))


def _to_text_table(text: Any, columns: Sequence[str]) -> Table:
    if isinstance(text, pd.DataFrame):
        return build_table(DataFrameSource(Path()), text)
    return read_text_table(
        text if isinstance(text, Source) else Source(Path(text).expanduser()), (*columns, *TEXT_COLUMN_NAMES)
    )


def select_windows(
    panel: Panel,
    level: str | None,
    lengths: Sequence[int] | None,
    stride: int | None,
    split_ratios: Sequence[float],
    text: Any,
    text_columns: Sequence[str],
    uses_llm: bool,
) -> CaptionWindows:
    """Select the windows to caption. With `uses_llm`, `stride` defaults to the window length, as in the paper."""
    level = level or ("fragment" if text is None else "point")
    if level not in ("fragment", "instance", "point"):
        raise ValueError(f"level must be fragment, instance or point, got {level!r}")
    if (level == "point") != (text is not None) or (text_columns and text is None):
        raise InputError(
            Option("level", "point"), " requires ", Option("text"), ", and no other level accepts dated text"
        )
    if (stride is not None and level != "fragment") or (lengths is not None and level == "instance"):
        raise InputError(f"the {level} level takes no ", Option("lengths" if stride is None else "stride"))
    if level == "instance":
        return extract_instances(panel.series, split_ratios)
    lengths = DEFAULT_LENGTHS if lengths is None else lengths
    if level == "fragment":
        return extract_fragments(panel.series, lengths, stride, split_ratios, 1 if uses_llm else TARGET_WINDOW_COUNT)
    if uses_llm:
        raise InputError("the point level takes no ", Option("llm"), ", because the dated text is the caption")
    return extract_dated_windows(panel.series, _to_text_table(text, text_columns), text_columns, lengths, split_ratios)


def _iterate_builtin_captions(selection: CaptionWindows, worker_count: int) -> Iterator[list[str]]:
    edges = np.flatnonzero(np.diff(selection.windows.length.cumsum() // POINTS_PER_TASK)) + 1
    tasks = (selection.get_values(rows) for rows in map(slice, [0, *edges], [*edges, None]))
    if worker_count == 1 or len(selection) < MIN_PARALLEL_WINDOWS:
        yield from map(describe_batch, tasks)
        return
    context = multiprocessing.get_context("spawn")  # Arrow's thread pool is not fork-safe
    worker_count = min(worker_count, len(edges) + 1)
    pool = ProcessPoolExecutor(worker_count, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        yield from pool.map(describe_batch, tasks, buffersize=2 * worker_count)
    except BrokenProcessPool:
        raise RuntimeError(
            "a captioning process died: it ran out of memory, or a script that sets workers > 1 "
            'lacks `if __name__ == "__main__":`'
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _iterate_llm_captions(selection: CaptionWindows, llm: LLMCaptioner) -> Iterator[list[str | None]]:
    batch_size = 8 * llm.endpoint.concurrency
    for start in range(0, len(selection), batch_size):
        yield llm(selection.get_values(slice(start, start + batch_size)))


def iterate_captioned_pairs(
    selection: CaptionWindows, llm: LLMCaptioner | None, worker_count: int, progress: bool
) -> Iterator[Pairs]:
    """Yield the pairs in chunks, which bounds memory use. Appends to `selection.warnings`."""
    batches: Iterator[Sequence[str | None]]
    if selection.captions is not None:
        batches = iter([selection.captions])
    else:
        batches = (
            _iterate_builtin_captions(selection, worker_count) if llm is None else _iterate_llm_captions(selection, llm)
        )
    start, failure_count, buffer = 0, 0, list[str]()
    with create_progress_bar(
        total=len(selection), unit=" captions", delay=1, leave=False, disable=not progress
    ) as progress_bar:
        for batch in batches:
            buffer += [text or "" for text in batch]
            progress_bar.update(len(batch))
            if len(buffer) >= PAIRS_PER_CHUNK or start + len(buffer) == len(selection):
                yield selection.build_pairs(slice(start, start + len(buffer)), buffer).take(list(map(bool, buffer)))
                start, failure_count, buffer = start + len(buffer), failure_count + buffer.count(""), []
    if llm and failure_count:
        if failure_count == len(selection):
            raise RuntimeError(Message("no usable caption for any window: ", llm.last_failure))
        summary = f"{failure_count:,} windows got no usable reply and are dropped; the next run retries them"
        selection.warnings.append(Message(summary, ". Last failure: ", llm.last_failure))


def caption(
    data: Any,
    columns: str | Sequence[str] | None = None,
    lengths: int | Sequence[int] | None = None,
    *,
    level: str | None = None,
    stride: int | None = None,
    split: Sequence[float] = DEFAULT_SPLIT_RATIOS,
    text: Any = None,
    text_columns: str | Sequence[str] = (),
    llm: LLMCaptioner | None = None,
    workers: int = 1,
    progress: bool = False,
) -> Pairs:
    """Extract windows from time series and caption them.

    Args:
        data: A file path, a DataFrame, a pandas Series, a `Panel`, an array of shape (length,) or a list of arrays.
        columns: The value columns of a file or DataFrame. Default: all numeric columns.
        lengths: One window length or several. Default: (24, 48, 96).
        level: "fragment" (windows), "instance" (entire series) or "point" (windows that end at dated texts).
            Default: "point" if `text` is set, else "fragment".
        stride: The distance between fragment starts. Default: the smallest that yields at most about 20,000 windows
            per length, up to the window length; with `llm`, the window length.
        split: The ratios of the training, validation and test splits, in time order. Default: (70, 10, 20).
        text: A file path or DataFrame with a date column and a text column. Default: None.
        text_columns: The columns of `text` to concatenate. Default: detected.
        llm: The captioner to use. Default: None, for `describe`.
        workers: The number of processes for `describe`. Above 1, the calling script needs
            `if __name__ == "__main__":`. Default: 1.
        progress: Whether to show a progress bar. Default: False.

    Returns:
        The pairs. Their `notes` attribute lists the warnings about cleaned or dropped data.
    """
    panel, workers = _to_panel(data, columns), validate_integer(workers, "workers", 1)
    window_lengths: Any = lengths if lengths is None or is_iterable_argument(lengths) else [lengths]
    text_columns = [text_columns] if isinstance(text_columns, str) else text_columns
    selection = select_windows(panel, level, window_lengths, stride, split, text, text_columns, llm is not None)
    pairs = concatenate_pairs(list(iterate_captioned_pairs(selection, llm, workers, progress)))
    return replace(pairs, notes=panel.notes + selection.warnings)
