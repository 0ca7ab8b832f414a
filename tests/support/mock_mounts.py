"""The errors that Linux raises for a mount point, which a test has no privileges to create."""

import errno
import os
from pathlib import Path


def simulate_mount_point(monkeypatch, mount_point, has_read_only_parent=False):
    replace, mkdir, open_descriptor = os.replace, os.mkdir, os.open

    def raise_if(condition, code):
        if condition:
            raise OSError(code, os.strerror(code))

    def check_creation(path):
        is_new_sibling = Path(path).absolute().parent == mount_point.parent and not os.path.exists(path)
        raise_if(has_read_only_parent and is_new_sibling, errno.EROFS)

    def mock_replace(source, destination):
        source, destination = Path(source).absolute(), Path(destination).absolute()
        raise_if((mount_point in source.parents) != (mount_point in destination.parents), errno.EXDEV)
        raise_if(mount_point in (source, destination), errno.EBUSY)
        replace(source, destination)

    def mock_mkdir(path, *args, **kwargs):
        check_creation(path)
        mkdir(path, *args, **kwargs)

    def mock_open(path, flags, *args, **kwargs):
        if flags & os.O_RDWR:  # `tempfile.TemporaryFile` passes the directory with O_TMPFILE
            check_creation(Path(path, "unnamed") if os.path.isdir(path) else path)
        return open_descriptor(path, flags, *args, **kwargs)

    monkeypatch.setattr(os, "replace", mock_replace)
    monkeypatch.setattr(os, "mkdir", mock_mkdir)
    monkeypatch.setattr(os, "open", mock_open)
    monkeypatch.setattr(Path, "is_mount", lambda path: path == mount_point)
