"""`generate --input` for more than one chunk: saves each finished chunk, resumes, and runs under `torchrun`."""

import argparse
import hashlib
import io
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from t2sfast.cli.bulk.shard_store import ShardedRows, ShardStore, compute_shard_name, open_shard_store
from t2sfast.cli.messages import print_warnings, should_show_progress
from t2sfast.cli.model_options import is_onnx_export
from t2sfast.cli.output import OutputWriter
from t2sfast.data.io.writers import SeriesBatch, write_parquet
from t2sfast.generation.streaming import Chunk
from t2sfast.utils.model_directory import compute_file_digest
from t2sfast.utils.progress import create_progress_bar

# The `dest` and the `repr` of every other argument of `generate` are hashed into shard names. Renaming an argument or
# changing its default therefore invalidates stored shards.
UNHASHED_ARGUMENTS = {"run_command", "version", "input", "output", "plot", "model", "revision", "seed"}
UNHASHED_ARGUMENTS |= {"absent", "id_column"}  # these only affect --known, which a bulk run does not take
UNHASHED_ARGUMENTS |= {
    "explain",
    "spec",
    "save_spec",
    "scenario",
}  # a bulk run takes only the first, which changes no row
MODEL_SUFFIXES = (".json", ".txt", ".safetensors", ".onnx")
# Maps the SHA-256 of the bundled config.json to that of the same configuration in format 1, so that shards generated
# with the format 1 directory stay valid.
DIGEST_ALIASES = {
    "910214fa916cf9956c774325d17d8befe924b9adaa9ab0aab3bb464ed4832907": (
        "cf660bad7c1823775e0c72bd8ee92d86d57d9628c8f953a6aed427a0f41575f9"
    ),
}


def compute_model_digest(model: str | None, revision: str | None) -> str:
    """Hash the contents of the model's files, because retraining can overwrite a directory under the same name."""
    if model is None or revision is not None or not (directory := Path(model).expanduser()).is_dir():
        from t2sfast.models.t2s.serialization import resolve_model_directory

        directory = resolve_model_directory(model, revision)
    digests = (compute_file_digest(path) for path in sorted(directory.iterdir()) if path.suffix in MODEL_SUFFIXES)
    return hashlib.sha256(bytes.fromhex("".join(DIGEST_ALIASES.get(digest, digest) for digest in digests))).hexdigest()


def compute_spec_network_digests(args: argparse.Namespace) -> list[str]:
    """Hash the bundled caption parser and texture model, if the run uses them. An ONNX export has its own copies."""
    if args.endpoint or is_onnx_export(args):
        return []
    from t2sfast.models.t2s.caption_parser import PARSER_DIRECTORY
    from t2sfast.models.t2s.texture_model import TEXTURE_DIRECTORY

    return [compute_model_digest(str(directory), None) for directory in (PARSER_DIRECTORY, TEXTURE_DIRECTORY)]


@dataclass
class BulkRunner:
    args: argparse.Namespace
    batch: SeriesBatch  # the captions, ids and timestamps of the output; its `rows` is empty
    chunks: list[Chunk]  # without their captions, which are loaded from `batch` on demand
    generate_chunk: Callable[[Chunk, int], list[np.ndarray]]  # takes a chunk and the seed
    seed: int = 0
    shard_names: list[str] = field(default_factory=list)
    # The names that the same chunks had before captions were parsed. Such shards are resumed, but never written.
    legacy_names: list[str] = field(default_factory=list)

    def write_output(self, writer: OutputWriter, is_distributed: bool) -> None:
        """Generate the chunks that have no shard yet, and then merge all shards into the output."""
        with ExitStack() as stack:
            if is_distributed:
                store = self._generate_distributed(writer.output_path, stack)
            else:
                store = stack.enter_context(open_shard_store(writer.output_path))
                pending_indices = self._find_pending_chunks(store)
                self._save_shards(store, pending_indices, ((i, self._encode_chunk(i)) for i in pending_indices))
            if store:
                paths = [store.path / name for name in self._select_names(store.list_shards())]
                rows = ShardedRows(self.chunks, paths, self.args.samples)
                writer.write_batch(replace(self.batch, rows=rows))

    def _generate_distributed(self, output_path: Path | None, stack: ExitStack) -> ShardStore | None:
        from t2sfast.cli.bulk.distributed import map_round_robin, open_gloo_group
        from t2sfast.training.distributed import broadcast_object

        with open_gloo_group() as rank:
            store = stack.enter_context(open_shard_store(output_path)) if rank == 0 else None
            pending_indices = self._find_pending_chunks(store) if store else []
            seed, expected_names, pending_indices = broadcast_object((self.seed, self.shard_names, pending_indices))
            if not store:
                self._assign_shard_names(seed)
            if self.shard_names != expected_names:
                raise ValueError(f"rank {rank} has a different input, model, release or setting from rank 0")
            self._save_shards(store, pending_indices, map_round_robin(self._encode_chunk, pending_indices))
        return store

    def _load_chunk(self, chunk: Chunk) -> tuple[Chunk, list[str]]:
        rows = slice(chunk.first_row, chunk.first_row + len(chunk.lengths))
        return chunk._replace(captions=list(self.batch.captions[rows])), (self.batch.ids or [])[rows]

    def _assign_shard_names(self, seed: int) -> None:
        arguments = {
            name: repr(value) for name, value in sorted(vars(self.args).items()) if name not in UNHASHED_ARGUMENTS
        }
        settings = [version("t2sfast"), compute_model_digest(self.args.model, self.args.revision), seed, arguments]
        network_digests = compute_spec_network_digests(self.args)
        self.seed, self.shard_names, self.legacy_names = seed, [], []
        for chunk, ids in map(self._load_chunk, self.chunks):
            self.shard_names.append(compute_shard_name(chunk, ids, settings + network_digests))
            self.legacy_names.append(compute_shard_name(chunk, ids, settings))

    def _select_names(self, stored_names: set[str]) -> list[str]:
        """Return the shard name of each chunk, which is its legacy name if only that one is stored."""
        return [
            legacy_name if legacy_name in stored_names and name not in stored_names else name
            for name, legacy_name in zip(self.shard_names, self.legacy_names, strict=True)
        ]

    def _find_pending_chunks(self, store: ShardStore) -> list[int]:
        self._assign_shard_names(store.seed if self.args.seed is None else self.args.seed)
        stored_names = store.list_shards()
        names = self._select_names(stored_names)
        pending_indices = [index for index, name in enumerate(names) if name not in stored_names]
        if legacy_count := len({*names}.difference(self.shard_names)):
            print_warnings(
                [
                    f"{store.path} has {legacy_count:,} parts from a version without the caption parser, which are "
                    "used as they are; to regenerate them, stop this run and remove that directory"
                ]
            )
        if stale_count := len(stored_names.difference(names)):
            print_warnings(
                [f"{store.path} has {stale_count:,} parts from another input, model or setting, which are not used"]
            )
        if completed_count := self._count_completed_rows(pending_indices):
            print_warnings(
                [f"resuming: {completed_count:,} of {len(self.batch.captions):,} rows are already in {store.path}"]
            )
        return pending_indices

    def _count_completed_rows(self, pending_indices: list[int]) -> int:
        return len(self.batch.captions) - sum(len(self.chunks[index].lengths) for index in pending_indices)

    def _encode_chunk(self, index: int) -> bytes:
        (chunk, ids), buffer = self._load_chunk(self.chunks[index]), io.BytesIO()
        write_parquet(SeriesBatch(self.generate_chunk(chunk, self.seed), chunk.captions, ids, self.batch.times), buffer)
        return buffer.getvalue()

    def _save_shards(
        self, store: ShardStore | None, pending_indices: list[int], shards: Iterable[tuple[int, bytes]]
    ) -> None:
        point_count = sum(sum(chunk.lengths) for chunk in self.chunks) * (self.args.samples or 1)
        with create_progress_bar(
            total=len(self.batch.captions),
            initial=self._count_completed_rows(pending_indices),
            unit=" rows",
            delay=1,
            leave=False,
            disable=not (store and should_show_progress(point_count)),
        ) as progress_bar:
            for index, data in shards:
                assert store
                store.write_file(self.shard_names[index], data)
                progress_bar.update(len(self.chunks[index].lengths))
