"""Selection of the back end and the precision."""

import sys
from unittest.mock import PropertyMock

import pytest
import torch

from t2sfast.ops import Runtime, native
from tests.support.mock_gpu import mock_gpu

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def test_cpu_default_is_native_with_fastest_precision(isa: str) -> None:
    assert native.get_isa() == isa
    expected_precisions = {"avx512_bf16": "bf16", "avx512": "int16", "avx2": "int16", "portable": "fp32"}
    assert Runtime.resolve(CPU) == Runtime("native", expected_precisions[isa])


@pytest.mark.parametrize("name", ["A100", "RTX 4090"])
def test_supported_gpu_defaults_to_triton(monkeypatch: pytest.MonkeyPatch, name: str) -> None:
    pytest.importorskip("triton")
    mock_gpu(monkeypatch, name)
    assert Runtime.resolve(CUDA) == Runtime("triton", "bf16")


@pytest.mark.parametrize(
    ("name", "precision", "reason"),
    [
        ("T4", "fp16", "compute capability 8.0 or higher, and the GPU has 7.5"),
        ("V100", "fp16", "the GPU has 7.0"),
        ("MI250", "fp16", "ROCm"),
        ("small shared memory", "bf16", "101,376 bytes of shared memory per block, and the GPU has 65,536"),
    ],
)
def test_unsupported_gpu_defaults_to_torch_and_rejects_triton(
    monkeypatch: pytest.MonkeyPatch, name: str, precision: str, reason: str
) -> None:
    mock_gpu(monkeypatch, name)
    assert Runtime.resolve(CUDA) == Runtime("torch", precision)
    with pytest.raises(ValueError, match=f"{reason}.*'auto' or 'torch'"):
        Runtime.resolve(CUDA, backend="triton")


def test_gpu_without_triton_defaults_to_torch(monkeypatch: pytest.MonkeyPatch) -> None:
    mock_gpu(monkeypatch, "A100")
    monkeypatch.setitem(sys.modules, "triton", None)
    assert Runtime.resolve(CUDA) == Runtime("torch", "bf16")
    with pytest.raises(ValueError, match="pip install triton"):
        Runtime.resolve(CUDA, backend="triton")


def test_gpu_without_c_compiler_defaults_to_torch(monkeypatch: pytest.MonkeyPatch) -> None:
    driver = pytest.importorskip("triton").runtime.driver
    mock_gpu(monkeypatch, "A100")
    monkeypatch.setattr(type(driver), "active", PropertyMock(side_effect=RuntimeError("Failed to find C compiler")))
    assert Runtime.resolve(CUDA) == Runtime("torch", "bf16")
    with pytest.raises(ValueError, match="Failed to find C compiler"):
        Runtime.resolve(CUDA, backend="triton")


def test_absent_gpu_index_is_rejected(monkeypatch: pytest.MonkeyPatch) -> None:
    mock_gpu(monkeypatch, "T4")
    with pytest.raises(ValueError, match="the last GPU is 'cuda:0'"):
        Runtime.resolve(torch.device("cuda:1"))


def test_transforms_do_not_use_cuda_module_on_rocm(monkeypatch: pytest.MonkeyPatch) -> None:
    mock_gpu(monkeypatch, "MI250")
    assert "ROCm" in native.cuda_problem.__wrapped__(0)


def test_triton_on_cpu_requires_interpreter(monkeypatch: pytest.MonkeyPatch) -> None:
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert Runtime.resolve(CPU, backend="triton") == Runtime("triton", "fp32")
    monkeypatch.delenv("TRITON_INTERPRET")
    with pytest.raises(ValueError, match="TRITON_INTERPRET"):
        Runtime.resolve(CPU, backend="triton")


@pytest.mark.parametrize(
    ("device", "precision", "backend", "message"),
    [
        ("cpu", "int4", "auto", "no precision 'int4'"),
        ("cpu", "auto", "jax", "unknown backend 'jax'"),
        ("cpu", "fp16", "auto", "'native' has no precision 'fp16'"),
        ("cpu", "int16", "torch", "'torch' has no precision 'int16'"),
        ("meta", "auto", "native", "runs on the CPU"),
        ("cuda", "auto", "auto", "no CUDA GPU"),
    ],
)
def test_resolve_rejects_unsupported_configuration(
    monkeypatch: pytest.MonkeyPatch, device: str, precision: str, backend: str, message: str
) -> None:
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match=message):
        Runtime.resolve(torch.device(device), precision, backend)
