"""Selection of the PyTorch device."""

import os

import torch

Device = torch.device | str | None


def get_default_device() -> torch.device:
    """Return the GPU (`LOCAL_RANK` under torchrun), or the CPU if there is none or this is a DataLoader worker."""
    if torch.utils.data.get_worker_info() is not None or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if "LOCAL_RANK" in os.environ else "cuda")


def resolve_device(device: Device) -> torch.device:
    try:
        return get_default_device() if device is None else torch.device(device)
    except RuntimeError:
        raise ValueError(f"unknown device {device!r}: choose cpu, cuda or cuda:N") from None
