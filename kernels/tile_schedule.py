"""Partitions packed sequences into the tiles of the fused attention kernels."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from t2sfast.kernels.protocols import PackedBatch

# A table has the lifetime of its packing, so it remains valid for a CUDA graph that references the packing.
_TABLE_CACHE: WeakKeyDictionary[PackedBatch, dict[tuple[int, int], tuple[Tensor, Tensor]]] = WeakKeyDictionary()


def schedule_short_tiles(cu_seqlens: np.ndarray, tile_size: int) -> np.ndarray:
    """(tiles, 2) start offsets and token counts. Consecutive sequences are grouped greedily, up to `tile_size`."""
    group_ends = (np.searchsorted(cu_seqlens, cu_seqlens[:-1] + tile_size, side="right") - 1).tolist()
    groups: list[int] = []
    sequence_id = 0
    while sequence_id < len(group_ends):
        groups += (sequence_id, group_ends[sequence_id])
        sequence_id = max(group_ends[sequence_id], sequence_id + 1)
    start, end = cu_seqlens[np.array(groups, np.int64)].reshape(-1, 2).T
    return np.stack([start, end - start], axis=1)[end > start]


def schedule_long_tiles(cu_seqlens: np.ndarray, length_threshold: int, tile_size: int) -> np.ndarray:
    """(tiles, 2) start offsets and token counts. Sequences above `length_threshold` are split every `tile_size`."""
    lengths = np.diff(cu_seqlens)
    tile_counts = np.where(lengths > length_threshold, -(-lengths // tile_size), 0)
    positions = (np.arange(tile_counts.sum()) - np.repeat(tile_counts.cumsum() - tile_counts, tile_counts)) * tile_size
    return np.stack(
        [
            np.repeat(cu_seqlens[:-1], tile_counts) + positions,
            np.minimum(np.repeat(lengths, tile_counts) - positions, tile_size),
        ],
        axis=1,
    )


def get_tile_tables(packing: PackedBatch, short_tile_size: int, long_tile_size: int) -> tuple[Tensor, Tensor]:
    """The short and long tile tables, on `packing.device`. Every token is in exactly one tile."""
    tables, key = _TABLE_CACHE.setdefault(packing, {}), (short_tile_size, long_tile_size)
    if key not in tables:
        short_table, long_table = (
            torch.from_numpy(table).to(packing.device, non_blocking=True)
            for table in (
                schedule_short_tiles(packing.cu_seqlens, short_tile_size),
                schedule_long_tiles(packing.cu_seqlens, short_tile_size, long_tile_size),
            )
        )
        tables.setdefault(key, (short_table, long_table))
    return tables[key]
