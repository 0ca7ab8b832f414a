import errno
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

from t2sfast.utils.filesystem import atomic_write, lock_directory_contents, recover_directory
from tests.support.mock_mounts import simulate_mount_point

OLD_FILES, NEW_FILES = {"a": "old", "b": "old", "obsolete": "old"}, {"a": "new", "b": "new", "c": "new"}
# Writes NEW_FILES to argv[1], and is killed before rename number argv[2].
KILLED_WRITER_SCRIPT = """
import itertools, os, pathlib, signal, sys
from t2sfast.utils.filesystem import atomic_write
replace, counter = os.replace, itertools.count()
os.replace = lambda *args: signal.raise_signal(signal.SIGKILL) if next(counter) == int(sys.argv[2]) else replace(*args)
with atomic_write(pathlib.Path(sys.argv[1])) as path:
    path.mkdir()
    for name in "abc":
        (path / name).write_text("new")
"""


def write_file(path, text):
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text)


def write_directory(path, files):
    with atomic_write(path) as temporary_path:
        temporary_path.mkdir()
        for name, text in files.items():
            (temporary_path / name).write_text(text)


def read_directory(path):
    return {entry.name: entry.read_text() for entry in path.iterdir()}


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def run_killed_writer(path, rename_index):
    command = [sys.executable, "-c", KILLED_WRITER_SCRIPT, path, str(rename_index)]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], timeout=600).returncode == -signal.SIGKILL


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_file_keeps_mode_and_is_private_while_staged(tmp_path, mode):
    (path := tmp_path / "out.csv").touch()
    path.chmod(mode)
    os.utime(path, (0, 0))
    with atomic_write(path) as temporary_path:
        temporary_path.write_text("new")
        assert [get_mode(entry) & 0o777 for entry in tmp_path.glob(".*")] == [0o700]
    assert get_mode(path) == mode and path.stat().st_mtime > 0 and read_directory(tmp_path) == {"out.csv": "new"}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs permission to change a file's owner")
@pytest.mark.parametrize("can_change_owner", [True, False])
def test_replaced_file_grants_no_access_to_another_group(tmp_path, monkeypatch, can_change_owner):
    (path := tmp_path / "out.csv").touch(0o640)
    os.chown(path, 1234, 5678)
    if not can_change_owner:
        monkeypatch.setattr(os, "chown", Mock(side_effect=PermissionError))
    write_file(path, "new")
    expected = (1234, 5678, 0o640) if can_change_owner else (0, os.getegid(), 0o600)
    assert (path.stat().st_uid, path.stat().st_gid, get_mode(path)) == expected


def test_replaced_directory_and_its_files_keep_modes(tmp_path):
    write_directory(path := tmp_path / "model", OLD_FILES)
    path.chmod(0o750)
    (path / "a").chmod(0o600)
    write_directory(path, NEW_FILES)
    assert (get_mode(path), get_mode(path / "a")) == (0o750, 0o600) and read_directory(path) == NEW_FILES


@pytest.mark.parametrize("is_replacement", [False, True])
def test_files_are_synced_before_rename_and_directory_after(tmp_path, monkeypatch, is_replacement):
    path, events, replace = tmp_path / "model", [], os.replace
    if is_replacement:
        write_directory(path, OLD_FILES)
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", lambda *paths: events.append("rename") or replace(*paths))
    write_directory(path, NEW_FILES)
    assert {entry.stat().st_ino for entry in path.iterdir()} <= set(events[: events.index("rename")])
    assert events[-1] == (path if is_replacement else tmp_path).stat().st_ino


def test_next_writer_removes_only_killed_writers_files(tmp_path):
    (tmp_path / ".model.backup01").mkdir()
    run_killed_writer(tmp_path / "model", 0)
    assert len(os.listdir(tmp_path)) == 2
    write_directory(tmp_path / "model", NEW_FILES)
    assert sorted(os.listdir(tmp_path)) == [".model.backup01", "model"]


@pytest.mark.parametrize("rename_index", [0, 1, 3])
def test_killed_replacement_recovers_to_old_or_new_files(tmp_path, rename_index):
    write_directory(tmp_path, OLD_FILES)
    run_killed_writer(tmp_path, rename_index)
    recover_directory(tmp_path)
    assert read_directory(tmp_path) == (NEW_FILES if rename_index else OLD_FILES)


@pytest.mark.parametrize("has_locks", [True, False])
def test_running_writer_is_unaffected_by_another(tmp_path, monkeypatch, has_locks):
    if not has_locks:
        monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    with atomic_write(path := tmp_path / "model") as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "a").write_text("last")
        write_directory(path, OLD_FILES)
    assert read_directory(path) == {"a": "last"} and os.listdir(tmp_path) == ["model"]


def test_concurrent_writers_never_mix_files(tmp_path):
    def write_and_read(index):
        write_directory(tmp_path / "model", dict.fromkeys("abc", str(index)))
        with lock_directory_contents(tmp_path / "model"):
            return {(tmp_path / "model" / name).read_text() for name in "abc"}

    with ThreadPoolExecutor(4) as pool:
        assert {len(texts) for texts in pool.map(write_and_read, range(20))} == {1}
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b", "c", "model"]


@pytest.mark.parametrize("has_read_only_parent", [False, True])
def test_mounted_file_is_overwritten_only_on_success(tmp_path, monkeypatch, has_read_only_parent):
    (path := tmp_path / "out.csv").write_text("old and long")
    simulate_mount_point(monkeypatch, path, has_read_only_parent)
    with pytest.raises(TypeError):
        write_file(path, None)
    assert path.read_text() == "old and long"
    write_file(path, "new")
    assert read_directory(tmp_path) == {"out.csv": "new"}


@pytest.mark.parametrize("has_read_only_parent", [False, True])
def test_mounted_directory_is_replaced(tmp_path, monkeypatch, has_read_only_parent):
    write_directory(path := tmp_path / "volume", OLD_FILES)
    simulate_mount_point(monkeypatch, path, has_read_only_parent)
    write_directory(path, NEW_FILES)
    assert read_directory(path) == NEW_FILES and os.listdir(tmp_path) == ["volume"]


def test_name_of_maximum_length_is_written(tmp_path):
    write_file(tmp_path / ("x" * 255), "new")
    assert read_directory(tmp_path) == {"x" * 255: "new"}
