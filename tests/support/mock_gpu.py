"""Makes PyTorch report one GPU, for tests of the selection logic. No tensor can be allocated on it."""

import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

# The compute capability, the shared memory per block in KiB, and the HIP version.
GPUS = {
    "V100": ((7, 0), 96, None),
    "T4": ((7, 5), 64, None),
    "A100": ((8, 0), 163, None),
    "RTX 4090": ((8, 9), 99, None),
    "MI250": ((9, 0), 64, "7.0"),
    "small shared memory": ((13, 0), 64, None),
}


def mock_gpu(monkeypatch: pytest.MonkeyPatch, name: str) -> None:
    capability, shared_kib, hip_version = GPUS[name]
    properties = SimpleNamespace(shared_memory_per_block_optin=shared_kib * 1024)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(torch.version, "hip", hip_version)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: name)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    if triton := sys.modules.get("triton"):
        monkeypatch.setattr(type(triton.runtime.driver), "active", Mock())
