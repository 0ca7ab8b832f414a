import json

import pytest

from t2sfast.utils.model_directory import DirectoryFormat

FORMAT = DirectoryFormat("model", ("first", "second"), 2, {"weights.bin"})


def save_directory(path, kind="first", weights=b"old"):
    with FORMAT.write(path, kind, {"width": 3}) as temporary_path:
        (temporary_path / "weights.bin").write_bytes(weights)


def test_read_returns_written_config_without_header(tmp_path):
    save_directory(tmp_path / "model")
    with FORMAT.read(tmp_path / "model", "first") as config:
        assert config == {"width": 3}


def test_write_replaces_directory_of_same_format(tmp_path):
    save_directory(tmp_path / "model")
    save_directory(tmp_path / "model", "second", b"new")
    assert (tmp_path / "model" / "weights.bin").read_bytes() == b"new"
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    "files",
    [{"notes.txt": "text"}, {"weights.bin": "text"}, {"config.json": '{"kind": "other"}'}, {"config.json": "[1]"}],
)
def test_write_rejects_directory_with_unrelated_files(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match="not part of a t2sfast model"):
        save_directory(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_write_keeps_file_added_during_write(tmp_path):
    directory = tmp_path / "model"
    save_directory(directory)
    with pytest.raises(ValueError, match="not part of a t2sfast model"), FORMAT.write(directory, "first", {}):
        (directory / "notes.txt").write_text("text")
    assert sorted(path.name for path in directory.iterdir()) == ["config.json", "notes.txt", "weights.bin"]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"kind": "second", "format_version": 2}, "'second' model of format 2; expected 'first'"),
        ({"kind": "first", "format_version": 3}, "format 3; expected 'first' up to format 2"),
        ({"kind": "first"}, "config.json: 'format_version' is missing"),
    ],
)
def test_read_rejects_unsupported_header(tmp_path, header, message):
    (tmp_path / "config.json").write_text(json.dumps(header))
    with pytest.raises(ValueError, match=message), FORMAT.read(tmp_path, "first"):
        pass
