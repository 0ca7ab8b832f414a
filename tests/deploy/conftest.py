"""Tracing is slow, so each kind of model is tiny and is exported once."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pytest

pytest.importorskip("onnxruntime", reason="needs the onnx extra")

from t2sfast import Forecaster, Generator
from t2sfast.deploy import OnnxForecaster, OnnxGenerator
from t2sfast.deploy.export import tracing
from tests.support.tiny_models import TINY_COMPACT_CONFIG, TINY_ENCODER_CONFIG, create_perturbed_model


class ExportedModel(NamedTuple):
    torch: Any
    onnx: Any
    directory: Path
    traces: list[Any]


def export_model(model, onnx_class, directory):
    traces, trace_module = [], tracing.trace_module
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracing, "trace_module", lambda *arguments: traces.append(trace_module(*arguments)) or traces[-1])
        model.export_onnx(directory)
    return ExportedModel(model, onnx_class(directory, threads=1), directory, traces)


@pytest.fixture(scope="session")
def generator_export(tmp_path_factory):
    # The joint transformer covers the operators of the other two.
    config = replace(TINY_COMPACT_CONFIG, encoder=replace(TINY_ENCODER_CONFIG, text_depth=0, tagger_depth=0))
    return export_model(
        Generator(create_perturbed_model(config), "cpu", "fp32"), OnnxGenerator, tmp_path_factory.mktemp("generator")
    )


@pytest.fixture(scope="session")
def forecaster_export(tmp_path_factory):
    return export_model(Forecaster(20, device="cpu"), OnnxForecaster, tmp_path_factory.mktemp("forecaster"))


@pytest.fixture
def export_copy(generator_export, tmp_path):
    return shutil.copytree(generator_export.directory, tmp_path / "export")
