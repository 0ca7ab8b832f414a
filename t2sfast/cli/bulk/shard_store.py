"""The `.parts` directory, which stores each finished chunk as a Parquet shard until all of them are merged.

A shard's file name is a digest of every input that determines its rows, so a run reuses only the shards that it would
generate itself.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import parquet

from t2sfast.generation.streaming import Chunk
from t2sfast.utils.filesystem import READ_ONLY_ERRORS, STAGING_PATTERN, atomic_write
from t2sfast.utils.locks import claim_directory, lock_path, reject_concurrent_run

FORMAT_VERSION = 1
METADATA_FILE = "_run.json"  # Parquet dataset readers skip names that start with _ or .
SHARD_PATTERN = re.compile(r"\d{12}-[0-9a-f]{32}\.parquet")
# Version 0.1.0 also merged the shards into _joined.SUFFIX, and staged each file NAME in a directory .NAME.RANDOM.
_FILE_PATTERN = rf"(?:{SHARD_PATTERN.pattern}|_run\.json|_joined\.(?i:csv|parquet|npy))"
OWNED_NAME_PATTERN = re.compile(rf"{_FILE_PATTERN}|\.{_FILE_PATTERN}\.\w{{8}}|{STAGING_PATTERN.pattern}")


def compute_shard_name(chunk: Chunk, ids: Sequence[str], settings: object) -> str:
    digest = hashlib.sha256(json.dumps([FORMAT_VERSION, settings, chunk, ids]).encode())
    return f"{chunk.first_row + 1:012}-{digest.hexdigest()[:32]}.parquet"


class ShardStore:
    """`seed` is the default for a run without --seed. It persists until the directory is removed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not all(OWNED_NAME_PATTERN.fullmatch(name) or name.startswith(".") for name in os.listdir(path)):
            raise ValueError(f"{path} is needed for the parts of this run, but contains other files; move or rename it")
        if not (path / METADATA_FILE).exists():
            self.write_file(
                METADATA_FILE, json.dumps({"format_version": FORMAT_VERSION, "seed": secrets.randbits(64)}).encode()
            )
        try:
            metadata = json.loads((path / METADATA_FILE).read_bytes())
            self.seed = {FORMAT_VERSION: int(metadata["seed"])}[metadata["format_version"]]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is corrupt or from another release; remove it to restart") from None

    def list_shards(self) -> set[str]:
        return set(filter(SHARD_PATTERN.fullmatch, os.listdir(self.path)))

    def write_file(self, name: str, data: bytes) -> None:
        with atomic_write(self.path / name) as temporary_path:
            temporary_path.write_bytes(data)

    def remove_files(self) -> None:
        """Remove the shards, the metadata and temporary files, and keep other programs' hidden files."""
        for path in sorted(self.path.iterdir()):  # the shards precede the metadata, which holds their seed
            if OWNED_NAME_PATTERN.fullmatch(path.name):
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


@contextmanager
def open_shard_store(output_path: Path | None) -> Iterator[ShardStore]:
    """Yield a store next to `output_path`, and remove it on exit. Raise `ValueError` if another run is using it.

    After an exception, the store is kept if it contains any shards, so that the run can resume. The store is temporary
    if `output_path` is None or its directory is read-only.
    """
    with ExitStack() as stack:
        directory = _claim_parts_directory(output_path, stack) if output_path else None
        store = ShardStore(directory or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="t2sfast-"))))
        try:
            yield store
        except BaseException:
            if not store.list_shards():
                store.remove_files()
            raise
        store.remove_files()


def _claim_parts_directory(output_path: Path, stack: ExitStack) -> Path | None:
    directory = Path(f"{output_path.resolve()}.parts")
    with reject_concurrent_run(output_path):
        try:
            stack.enter_context(claim_directory(directory))
        except OSError as error:
            if error.errno not in READ_ONLY_ERRORS or directory.exists() or not output_path.is_file():
                raise
            stack.enter_context(lock_path(output_path, flags=os.O_WRONLY))  # it is overwritten in place
            return None
    return directory


class ShardedRows(Sequence[np.ndarray]):
    """The rows of all chunks, read lazily from their shards."""

    def __init__(self, chunks: Sequence[Chunk], paths: Sequence[Path], sample_count: int | None) -> None:
        self.chunks, self.paths, self.sample_count = chunks, paths, sample_count

    def __len__(self) -> int:
        return self.chunks[-1].first_row + len(self.chunks[-1].lengths)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (row for index in range(len(self.chunks)) for row in self._read_shard(index))

    def __getitem__(self, index: Any) -> Any:
        selection = range(len(self))[index]
        if isinstance(selection, range):
            return [self[row] for row in selection]
        chunk_index = bisect_right(self.chunks, selection, key=lambda chunk: chunk.first_row) - 1
        return self._read_shard(chunk_index)[selection - self.chunks[chunk_index].first_row]

    def _read_shard(self, index: int) -> list[np.ndarray]:
        path, stops = self.paths[index], np.cumsum(self.chunks[index].lengths) * (self.sample_count or 1)
        try:
            with parquet.ParquetFile(path) as file:
                values = file.read(["y"])["y"].to_numpy().reshape(stops[-1])
        except (ValueError, KeyError, OSError) as error:
            raise ValueError(f"cannot read {path} ({error}); remove it, and run the command again") from None
        rows = [values[start:stop] for start, stop in zip([0, *stops[:-1].tolist()], stops.tolist(), strict=True)]
        return rows if self.sample_count is None else [row.reshape(self.sample_count, -1) for row in rows]
