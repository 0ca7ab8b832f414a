"""Data-parallel training under `torchrun`. Every function is a no-op outside `open_process_group`."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

# A rank may wait for hours while another generates a chunk, or evaluates between two fits. A process that exits is
# still detected immediately, because its connections close.
COLLECTIVE_TIMEOUT = timedelta(days=1)

# The group outlives `open_process_group`, and other training, such as `Forecaster.fit`, must stay local to its rank.
_is_distributed = ContextVar("is_distributed", default=False)


def get_rank() -> int:
    return dist.get_rank() if _is_distributed.get() else 0


def get_world_size() -> int:
    return dist.get_world_size() if _is_distributed.get() else 1


def broadcast_object[Value](value: Value) -> Value:
    """Return rank 0's `value` on every rank, so that all ranks take the same branch, such as after a timeout."""
    objects = [value]
    if get_world_size() > 1:
        dist.broadcast_object_list(objects)
    return objects[0]


def all_reduce_mean(values: torch.Tensor) -> torch.Tensor:
    if get_world_size() > 1:
        dist.all_reduce(values)
    return values / get_world_size()


def replicate_module(module: nn.Module) -> nn.Module:
    if get_world_size() == 1:
        return module
    # The layers of a patch size that a batch does not contain get no gradient.
    replica = nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)
    replica.forward_sync_buffers = False  # the buffers are constant; PyTorch before 2.13 has no such keyword
    return replica


@contextmanager
def open_process_group(device: torch.device) -> Iterator[None]:
    """Use the default process group in the block. Each rank needs a distinct `device`, unless it is the CPU.

    Under `torchrun`, the group is initialized unless it exists. It is destroyed only at exit, because PyTorch does not
    support initializing it again.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if not dist.is_initialized():
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            dist.init_process_group(backend, timeout=COLLECTIVE_TIMEOUT)
            atexit.register(_destroy_process_group, os.getpid())
    token = _is_distributed.set(dist.is_initialized())
    try:
        yield
    finally:
        _is_distributed.reset(token)


def _destroy_process_group(owner_pid: int) -> None:
    if os.getpid() == owner_pid and dist.is_initialized():  # a forked child inherits exit handlers
        dist.destroy_process_group()
