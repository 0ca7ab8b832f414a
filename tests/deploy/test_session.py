import argparse
from unittest.mock import Mock

import onnxruntime
import pytest

from t2sfast.cli.model_options import add_model_arguments, load_generator
from t2sfast.deploy import OnnxGenerator, session
from t2sfast.deploy.session import CPU_PROVIDER, CUDA_PROVIDER, ProviderConfig


@pytest.fixture
def preload_dlls(monkeypatch):
    """Mocks the GPU build of ONNX Runtime on a machine where CUDA fails to initialize."""
    create_session, mock = onnxruntime.InferenceSession, Mock(side_effect=lambda: print("Failed to load libcudart"))
    monkeypatch.setattr(onnxruntime, "preload_dlls", mock)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA_PROVIDER, CPU_PROVIDER])
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda path, options, *_, **__: create_session(path, options, [CPU_PROVIDER])
    )
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    session._preload_cuda_libraries.cache_clear()
    return mock


def load_export(directory, *arguments):
    add_model_arguments(parser := argparse.ArgumentParser())
    return load_generator(parser.parse_args(["--model", str(directory), *arguments]))


def test_unavailable_provider_raises():
    with pytest.raises(ValueError, match="has no NoSuchExecutionProvider"):
        OnnxGenerator("export", ["NoSuchExecutionProvider", CPU_PROVIDER])


@pytest.mark.parametrize(
    ("device", "local_rank", "device_id"), [(None, None, 0), (None, "2", 2), ("cuda", "2", 2), ("cuda:1", "2", 1)]
)
def test_cuda_device_follows_option_then_local_rank(preload_dlls, monkeypatch, capsys, device, local_rank, device_id):
    if local_rank:
        monkeypatch.setenv("LOCAL_RANK", local_rank)
    config = ProviderConfig(session.select_providers(device), None)
    assert config.providers == {CUDA_PROVIDER: {"use_tf32": 0, "device_id": device_id}}
    assert preload_dlls.call_count == 1 and capsys.readouterr().out == ""


def test_cuda_failure_recommends_an_option_that_works(generator_export, preload_dlls):
    assert load_export(generator_export.directory, "--device", "cpu").generate("flat", 8).shape == (8,)
    assert not preload_dlls.called
    with pytest.raises(ValueError, match=r"CUDAExecutionProvider failed to initialize.*--device cpu"):
        load_export(generator_export.directory)


def test_unknown_device_is_rejected():
    with pytest.raises(ValueError, match="unknown device 'cuda:x'"):
        session.select_providers("cuda:x")
