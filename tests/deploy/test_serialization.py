import pytest

from t2sfast.deploy import OnnxGenerator
from tests.support.damaged_files import remove_checksums


def test_load_without_checksums_reports_truncated_graph(export_copy):
    remove_checksums(export_copy)
    (export_copy / "model.onnx").write_bytes((export_copy / "model.onnx").read_bytes()[:1000])
    with pytest.raises(ValueError, match=r"cannot load model\.onnx"):
        OnnxGenerator(export_copy)


@pytest.mark.parametrize(
    ("file_name", "corrupt_file", "message"),
    [
        ("model.onnx", lambda data: data[:1000], "model.onnx is damaged"),
        ("flow.onnx", lambda data: data[:-100] + bytes(100), "flow.onnx is damaged"),
        ("parser.onnx", lambda data: data[:-100] + bytes(100), "parser.onnx is damaged"),
        ("texture.onnx", lambda data: data[:-100] + bytes(100), "texture.onnx is damaged"),
        ("parser-words.txt", lambda data: data[:-100], "parser-words.txt is damaged"),
        ("words.txt", lambda data: data[:-100], "words.txt is damaged"),
        ("config.json", lambda data: data[:10], "cannot load the ONNX export in .*config.json"),
        ("config.json", lambda data: data.replace(b'"format_version": 2', b'"format_version": 3'), "of format 3"),
        (
            "config.json",
            lambda data: data.replace(b"onnx-generator", b"onnx-forecaster"),
            "it is a 'onnx-forecaster' model",
        ),
        ("config.json", lambda data: data.replace(b'"stamp": "', b'"stamp": "0'), "another export"),
    ],
)
def test_load_reports_corrupt_file(export_copy, file_name, corrupt_file, message):
    (export_copy / file_name).write_bytes(corrupt_file((export_copy / file_name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        OnnxGenerator(export_copy)
