"""Caption-series pairs, and the Parquet file that stores them. docs/captioning.md specifies the format."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pyarrow import parquet

from t2sfast.data.cells import Source
from t2sfast.data.io.pair_reader import FORMAT_VERSION, METADATA_KEY, PairChunk, read_pair_chunks
from t2sfast.data.messages import InputError, Location, Message
from t2sfast.data.overlap_split import split_chronologically
from t2sfast.data.windows import DEFAULT_SPLIT_RATIOS, SPLITS
from t2sfast.utils.filesystem import atomic_write

PathOrSource = str | PathLike[str] | Source
MIN_ROWS_PER_CLASS = 5  # captions are class labels if they repeat in this many consecutive rows on average
CHUNK_POINT_COUNT = 2**20


@dataclass
class Pairs:
    """`n` caption-series pairs.

    Args:
        captions: `n` strings.
        series: `n` float64 arrays of shape (length,), in the units of the data. The lengths may differ.
        splits: (n,) array of "train", "validation" or "test".
        embeddings: (n, d) float32 caption embeddings. Default: None.
        origins: `n` rows with each window's `unique_id`, `column`, `start` and `end` in its table. Default: None.
        notes: Warnings from creating or reading the pairs. Default: [].
    """

    captions: list[str]
    series: list[np.ndarray]
    splits: np.ndarray
    embeddings: np.ndarray | None = None
    origins: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.captions)

    def __repr__(self) -> str:
        return f"Pairs({', '.join(f'{name}={(self.splits == name).sum()}' for name in SPLITS)})"

    def take(self, indices: ArrayLike) -> "Pairs":
        """Return the pairs at `indices`, which are positions or an (n,) boolean mask."""
        rows = np.arange(len(self))[np.asarray(indices)] if np.size(indices) else np.arange(0)
        return Pairs(
            [self.captions[row] for row in rows.tolist()],
            [self.series[row] for row in rows.tolist()],
            self.splits[rows],
            None if self.embeddings is None else self.embeddings[rows],
            None if self.origins is None else self.origins.iloc[rows].reset_index(drop=True),
            self.notes,
        )

    def part(self, split: str) -> "Pairs":
        """Return the pairs of `split`, which is "train", "validation" or "test"."""
        if split not in SPLITS:
            raise ValueError(f"the split must be train, validation or test, got {split!r}")
        return self.take(self.splits == split)

    def iter_chunks(self) -> Iterator["Pairs"]:
        """Yield consecutive chunks of about `CHUNK_POINT_COUNT` points, which bounds the memory of their copies."""
        chunk_indices = np.cumsum([len(values) for values in self.series]) // CHUNK_POINT_COUNT
        return (self.take(chunk_indices == index) for index in np.unique(chunk_indices))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a pair file atomically to `path`, which must end in .parquet."""
        write_pairs(path, [self])


def concatenate_pairs(chunks: Sequence[Pairs]) -> Pairs:
    embeddings = [chunk.embeddings for chunk in chunks if chunk.embeddings is not None]
    if embeddings and (len(embeddings) < len(chunks) or len({matrix.shape[1] for matrix in embeddings}) > 1):
        raise InputError("either every row must have an embedding of the same size, or no row may have one")
    origins = [chunk.origins for chunk in chunks if chunk.origins is not None]
    return Pairs(
        list(chain.from_iterable(chunk.captions for chunk in chunks)),
        list(chain.from_iterable(chunk.series for chunk in chunks)),
        np.concatenate([chunk.splits for chunk in chunks]),
        np.concatenate(embeddings) if embeddings else None,
        pd.concat(origins, ignore_index=True) if len(origins) == len(chunks) else None,
        list(dict.fromkeys(chain.from_iterable(chunk.notes for chunk in chunks))),
    )


def read_pairs(
    path: PathOrSource | Sequence[PathOrSource], split_ratios: Sequence[float] = DEFAULT_SPLIT_RATIOS
) -> Pairs:
    """Read a pair file, a table of captions and series, or a TSFragment-600K file.

    Args:
        path: A path or a `Source`, or a list of them.
        split_ratios: The training, validation and test ratios for files with no split column. Their rows are split in
            order of time, or else in file order. Default: (70, 10, 20).

    Returns:
        The `Pairs` of all files, without the rows that overlap a later split.
    """
    paths = [path] if isinstance(path, str | PathLike | Source) else path
    sources = [item if isinstance(item, Source) else Source(Path(item).expanduser()) for item in paths]
    files, location = [read_pair_chunks(source) for source in sources], Location(", ".join(map(str, sources)))
    pairs = concatenate_pairs([Pairs(*chunk[:-1]) for chunks in files for chunk in chunks])
    if (pairs.splits != "").all():
        return pairs
    if (pairs.splits != "").any():
        raise InputError(location, ": some of the files have a split column, and some have none")
    ranks = np.concatenate([_compute_time_ranks(chunks) for chunks in files])
    del files  # frees the second copy of the embeddings
    splits = split_chronologically(pairs.series, ranks, split_ratios, location)
    pairs.splits, dropped_count = SPLITS[splits], (splits < 0).sum()
    detail = f", and {dropped_count:,} that overlap a later split are dropped" if dropped_count else ""
    pairs.notes.append(Message(location, f": with no split column, the rows are split in order{detail}"))
    return pairs.take(splits >= 0) if dropped_count else pairs


def _compute_time_ranks(chunks: Sequence[PairChunk]) -> np.ndarray:
    if len(start_times := [chunk.start_times for chunk in chunks if chunk.start_times is not None]) == len(chunks):
        return pd.Series(np.concatenate(start_times)).rank(method="max", pct=True).to_numpy()
    # A file with several window lengths usually covers the time range once for each length.
    lengths = pd.Series([len(values) for chunk in chunks for values in chunk.series])
    groups = lengths.where(lengths.map(lengths.value_counts()) >= 20, 0)
    # A table sorted by class is ranked within each class. Otherwise the last class would have no training rows.
    codes = pd.factorize(pd.Series([caption for chunk in chunks for caption in chunk.captions]))[0]
    if MIN_ROWS_PER_CLASS * (np.count_nonzero(np.diff(codes)) + 1) <= len(codes) and (np.diff(codes) >= 0).all():
        groups = pd.Series(codes)
    return lengths.index.to_series().groupby(groups).rank(pct=True).to_numpy()


def _build_list_array(values: np.ndarray, lengths: ArrayLike) -> pa.Array:
    return pa.ListArray.from_arrays(np.concatenate(([0], np.cumsum(lengths))).astype(np.int32), values)


def _to_arrow_table(pairs: Pairs) -> pa.Table:
    columns = {
        "caption": pa.array(pairs.captions, pa.string()),
        "series": _build_list_array(np.concatenate(pairs.series, dtype=np.float64), list(map(len, pairs.series))),
        "split": pa.array(pairs.splits.tolist(), pa.string()),
    }
    if pairs.origins is not None:
        columns |= {str(name): pa.array(cells) for name, cells in pairs.origins.items()}
    if (matrix := pairs.embeddings) is not None:
        columns["embedding"] = _build_list_array(matrix.astype(np.float32).ravel(), [matrix.shape[1]] * len(matrix))
    return pa.table(columns, metadata={METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION})})


def write_pairs(path: str | PathLike[str], chunks: Iterable[Pairs]) -> Counter[str]:
    """Stream `chunks` to a pair file, which is replaced atomically. Return the row count of each split."""
    target, counts = Source(Path(path).expanduser()), Counter[str]()
    if target.format != "parquet" or target.is_gzip:
        raise InputError(target.locate(), ": the name of a pair file must end in .parquet")
    tables = map(_to_arrow_table, chain.from_iterable(map(Pairs.iter_chunks, chunks)))
    with atomic_write(target.path) as temporary_path:
        if (first_table := next(tables, None)) is None:
            raise InputError("there are no pairs to write")
        with parquet.ParquetWriter(temporary_path, first_table.schema, compression="zstd") as writer:
            for table in chain([first_table], tables):
                writer.write_table(table)
                counts.update(table["split"].to_pylist())
    return counts
