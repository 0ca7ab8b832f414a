import json
import subprocess
import sysconfig
import venv
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
import tokenizers

import t2sfast
from t2sfast.cli import main
from t2sfast.deploy import OnnxForecaster
from t2sfast.deploy.export import tracing
from tests.support.tiny_models import CAPTIONS, assert_series_close

SERVICE_SCRIPT = """
import importlib.util, json, sys
import numpy as np
from t2sfast.deploy import OnnxForecaster, OnnxGenerator

assert not any(map(importlib.util.find_spec, ["torch", "pandas", "psutil", "tqdm", "safetensors", "onnx"]))
generator, forecaster = OnnxGenerator(sys.argv[1], threads=1), OnnxForecaster(sys.argv[2], threads=1)
caption = sys.argv[3]
try:
    generator.generate(caption, 16384, samples=10**9)
except ValueError as error:
    assert "too large for memory" in str(error)
else:
    raise AssertionError("the oversized request was accepted")
outputs = [generator.compose([(caption, 30)] * 2, seed=0, steps=2), *generator.stream([(caption, 9)])]
outputs.append(forecaster.predict(np.eye(9, 2)).mean)
print(json.dumps([x.tolist() for x in outputs]))
"""


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_graphs_use_standard_operators_and_dynamic_axes(generator_export, forecaster_export):
    for path in [*generator_export.directory.glob("*.onnx"), *forecaster_export.directory.glob("*.onnx")]:
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert [opset.domain for opset in model.opset_import] == [""] and not model.functions
        op_types = {node.op_type for node in model.graph.node}
        has_loop = path == generator_export.directory / "flow.onnx"
        assert op_types & {"Loop", "If", "Scan"} == ({"Loop"} if has_loop else set())
        assert "ScatterND" not in op_types, "ONNX Runtime's ScatterND has a data race on duplicate indices"
        dynamic_inputs = [value.name for value in model.graph.input if value.type.tensor_type.shape.dim[0].dim_param]
        expected_inputs = {"parser.onnx": {"tokens", "features"}, "texture.onnx": {"kinds", "noise"}}
        is_forecaster = path.parent == forecaster_export.directory
        assert is_forecaster or expected_inputs.get(path.name, {"lengths", "noise"}) <= set(dynamic_inputs)
        assert str(Path(t2sfast.__file__).parent).encode() not in path.read_bytes()


def test_exports_run_in_venv_without_torch(generator_export, forecaster_export, tmp_path):
    venv.create(tmp_path, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path}))
    for module in (np, onnxruntime, tokenizers, t2sfast):
        package = Path(module.__file__).parent
        for path in filter(Path.exists, [package, package.with_suffix(".libs")]):
            (site_packages / path.name).symlink_to(path)
    command = [
        tmp_path / "bin/python",
        "-I",
        "-c",
        SERVICE_SCRIPT,
        generator_export.directory,
        forecaster_export.directory,
        CAPTIONS[0],
    ]
    actual = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    generator, forecaster = generator_export.torch, forecaster_export.torch
    expected = [generator.compose([(CAPTIONS[0], 30)] * 2, seed=0, steps=2), *generator.stream([(CAPTIONS[0], 9)])]
    expected.append(forecaster.predict(np.eye(9, 2)).mean)
    assert_series_close([np.array(x, reference.dtype) for x, reference in zip(actual, expected, strict=True)], expected)


def test_failed_verification_keeps_previous_export(forecaster_export, export_copy, monkeypatch):
    original_files = read_files(export_copy)
    corrupted = onnx.ModelProto.FromString(forecaster_export.traces[0].SerializeToString())
    next(node for node in corrupted.graph.node[::-1] if node.op_type == "Add").op_type = "Sub"
    monkeypatch.setattr(tracing, "trace_module", Mock(side_effect=[corrupted, forecaster_export.traces[1]]))
    with pytest.raises(RuntimeError, match="differs from PyTorch"):
        forecaster_export.torch.export_onnx(export_copy)
    assert read_files(export_copy) == original_files and list(export_copy.parent.iterdir()) == [export_copy]


def test_export_command_replaces_previous_export(forecaster_export, export_copy, tmp_path, monkeypatch):
    monkeypatch.setattr(tracing, "trace_module", Mock(side_effect=forecaster_export.traces))
    forecaster_export.torch.save_pretrained(tmp_path / "saved")
    assert main(["export", "--model", str(tmp_path / "saved"), "-o", str(export_copy)]) == 0
    assert read_files(export_copy).keys() == read_files(forecaster_export.directory).keys()
    assert OnnxForecaster(export_copy).horizon == 20


@pytest.mark.parametrize("file_names", [["notes.txt"], ["model.onnx"], ["model.onnx", "config.json"]])
def test_export_rejects_directory_with_unrelated_files(tmp_path, capsys, file_names):
    for name in file_names:
        (tmp_path / name).write_text("{}")
    assert main(["export", "-o", str(tmp_path)]) == 1
    assert "not part of a t2sfast ONNX export" in capsys.readouterr().err
    assert read_files(tmp_path) == dict.fromkeys(file_names, b"{}")
