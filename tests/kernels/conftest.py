"""These tests run on a GPU if one is available, and in the Triton interpreter otherwise."""

import os

import pytest
import torch


@pytest.fixture
def device() -> torch.device:
    pytest.importorskip("triton", reason="needs Triton")
    return torch.device("cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda")
