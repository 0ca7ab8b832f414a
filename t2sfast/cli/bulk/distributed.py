"""Distribute chunks over `torchrun` processes. Only rank 0 writes, so they need no shared file system."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.distributed as dist

from t2sfast.training.distributed import open_process_group


@contextmanager
def open_gloo_group() -> Iterator[int]:
    """Initialize the default process group, and yield the rank."""
    with open_process_group(torch.device("cpu")):
        yield dist.get_rank()
        dist.barrier()


def map_round_robin(encode_chunk: Callable[[int], bytes], indices: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    """Assign `indices` to ranks round-robin. Rank 0 yields every (index, result) in order, and other ranks nothing."""
    rank = dist.get_rank()
    for position, index in enumerate(indices):
        worker_rank = position % dist.get_world_size()
        if rank == worker_rank == 0:
            yield index, encode_chunk(index)
        elif rank == worker_rank:
            dist.send_object_list([encode_chunk(index)], 0)
        elif rank == 0:
            dist.recv_object_list(results := [b""], worker_rank)
            yield index, results[0]
