"""Atomic, durable replacement of files and of flat directories.

A writer stages its output in a hidden, private directory, which it locks. The next writer of the same destination
removes any staging directory that is not locked, because its writer was killed.

An existing directory is never renamed, since it may be a mount point or have a read-only parent. Its replacement is
staged inside it and committed by one rename, and the files are then moved into position. If that is interrupted,
`recover_directory` completes it.
"""

import errno
import fcntl
import json
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from t2sfast.utils.locks import claim_directory, lock_path

STAGING_PATTERN = re.compile(r"(.*)\.t2sfast-[0-9a-f]{16}\.tmp", re.DOTALL)  # the group is the destination's prefix
# The entries of a staging directory: the output being written, a committed directory, and the file names it removes.
PENDING_DIRECTORY, COMMITTED_DIRECTORY, OBSOLETE_FILE = "pending", "committed", "obsolete.json"
READ_ONLY_ERRORS = (errno.EROFS, errno.EACCES, errno.EPERM)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a flat directory, which replaces `path` only if the block succeeds.

    Replaced files and directories keep their permissions, and subdirectories of `path` are kept. A file that cannot be
    renamed, because it is a mount point or its directory is read-only, is overwritten in place after the block.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name[:50]}"  # at most 201 bytes, so that the staging directory's name is within NAME_MAX
    recover_directory(path.parent, prefix)
    with ExitStack() as stack:
        if is_directory := path.is_dir():
            recover_directory(path)
        location = (path, "") if is_directory else (path.parent, prefix)
        try:
            staging = stack.enter_context(_create_staging_directory(*location))
        except OSError as error:
            if error.errno not in READ_ONLY_ERRORS or not path.is_file():
                raise OSError(error.errno, error.strerror, str(path)) from None
            recover_directory(Path(tempfile.gettempdir()), prefix)
            staging = stack.enter_context(_create_staging_directory(Path(tempfile.gettempdir()), prefix))
        yield (temporary_path := staging / PENDING_DIRECTORY / path.name)

        for entry in [*temporary_path.rglob("*"), temporary_path]:
            _sync_path(entry)
        if not temporary_path.is_dir():
            _replace_file(temporary_path, path)
        elif is_directory:
            _commit_directory(temporary_path, staging, path)
        else:
            _create_directory(temporary_path, path)
        _sync_path(path if is_directory else path.parent)


def check_writable(path: Path) -> None:
    """Raise `OSError` if `atomic_write(path)` would fail, or `path` is a read-only file. Nothing is created.

    Permission bits do not reflect read-only mounts, so this attempts a write.
    """
    path = path.resolve()
    try:
        is_directory = stat.S_ISDIR(path.stat().st_mode)
    except FileNotFoundError:
        tempfile.TemporaryFile(dir=next(parent for parent in path.parents if parent.exists())).close()
        return
    if not is_directory:
        path.open("ab").close()
        return
    tempfile.TemporaryFile(dir=path).close()
    for entry in path.iterdir():
        if entry.is_file() and not entry.is_symlink() and os.statvfs(entry).f_flag & os.ST_RDONLY:
            raise OSError(errno.EROFS, f"{entry.name} is mounted read-only", str(entry))


def recover_directory(directory: Path, prefix: str | None = "") -> None:
    """Complete or discard what killed writers staged in `directory`, where permissions allow.

    `prefix` selects the destination: ".NAME" for an entry, "" (the default) for `directory` itself, or None for all.
    """
    with suppress(OSError):
        for name in os.listdir(directory):
            if (match := STAGING_PATTERN.fullmatch(name)) and prefix in (match[1], None):
                with suppress(OSError):  # includes the `BlockingIOError` from a running writer's lock
                    _recover_staging_directory(directory / name)


@contextmanager
def lock_directory_contents(directory: Path, operation: int = fcntl.LOCK_SH) -> Iterator[None]:
    """Wait until no writer is moving files into `directory`, and exclude writers. `LOCK_EX` also excludes readers."""
    with ExitStack() as stack:
        with suppress(PermissionError):  # files can be opened by name in a directory without read permission
            stack.enter_context(lock_path(directory, operation))
        yield


@contextmanager
def _create_staging_directory(parent: Path, prefix: str) -> Iterator[Path]:
    with ExitStack() as stack:
        while True:  # repeats only if another writer's recovery locks the new directory first
            with suppress(BlockingIOError):
                staging = parent / f"{prefix}.t2sfast-{secrets.token_hex(8)}.tmp"
                stack.enter_context(claim_directory(staging, 0o700))
                break
        stack.callback(_clear_staging_directory, staging)
        (staging / PENDING_DIRECTORY).mkdir()
        yield staging


def _recover_staging_directory(staging: Path) -> None:
    if not staging.is_symlink() and staging.stat().st_uid == os.geteuid():
        with claim_directory(staging, 0o700) as is_locked:
            if is_locked:
                _clear_staging_directory(staging)


def _clear_staging_directory(staging: Path) -> None:
    """Discard uncommitted output, and move committed output into the directory that contains `staging`."""
    if (committed := staging / COMMITTED_DIRECTORY).is_dir() and not committed.is_symlink():
        with lock_directory_contents(staging.parent, fcntl.LOCK_EX):
            _apply_commit(staging)
    shutil.rmtree(staging / PENDING_DIRECTORY, ignore_errors=True)
    (staging / OBSOLETE_FILE).unlink(missing_ok=True)


def _create_directory(source: Path, directory: Path) -> None:
    if not directory.is_dir():
        try:
            os.replace(source, directory)
            return
        except OSError:
            if not directory.is_dir():
                raise
    with atomic_write(directory) as temporary_path:  # another process has created `directory`
        shutil.move(source, temporary_path)


def _commit_directory(source: Path, staging: Path, directory: Path) -> None:
    recover_directory(directory)  # an earlier commit must not be completed after this one
    with lock_directory_contents(directory, fcntl.LOCK_EX):
        names = {entry.name for entry in directory.iterdir() if not entry.is_dir()}
        (staging / OBSOLETE_FILE).write_text(json.dumps(sorted(names.difference(os.listdir(source)))))
        _sync_path(staging / OBSOLETE_FILE)
        os.replace(source, staging / COMMITTED_DIRECTORY)
        _sync_path(staging)
        _apply_commit(staging)


def _apply_commit(staging: Path) -> None:
    """Idempotent, so that an interrupted call can be repeated."""
    directory, committed = staging.parent, staging / COMMITTED_DIRECTORY
    for source in sorted(committed.iterdir()):
        _replace_file(source, directory / source.name)
    for name in set(os.listdir(directory)).intersection(json.loads((staging / OBSOLETE_FILE).read_bytes())):
        (directory / name).unlink()
    _sync_path(directory)
    committed.rmdir()


def _replace_file(source: Path, destination: Path) -> None:
    if destination.is_file():
        _copy_permissions(destination, source)
    try:
        os.replace(source, destination)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV, *READ_ONLY_ERRORS) or not destination.is_file():
            raise
        shutil.copyfile(source, destination)
        _sync_path(destination)
        source.unlink()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode, ACL, group and owner, as far as the file system and the process's privileges allow."""
    status = source.stat()
    with suppress(OSError):
        shutil.copystat(source, destination)
        os.utime(destination)
    for owner, group in (-1, status.st_gid), (status.st_uid, -1):
        with suppress(OSError):
            os.chown(destination, owner, group)
    if destination.stat().st_gid != status.st_gid:  # the new group gets no more than other users had
        destination.chmod(stat.S_IMODE(status.st_mode) & (0o707 | (status.st_mode & 0o007) << 3))


def _sync_path(path: Path) -> None:
    """Flush `path` to storage. Otherwise a power failure could persist a rename without the data."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:  # a directory may be unreadable, and some network file systems cannot sync one
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP, errno.EROFS):
            raise
