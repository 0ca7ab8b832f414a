"""Advisory locks between processes. The kernel releases them when a process exits, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

LOCK_FILE = ".t2sfast-lock"


@contextmanager
def lock_path(
    path: Path, operation: int = fcntl.LOCK_EX | fcntl.LOCK_NB, flags: int = os.O_RDONLY
) -> Iterator[int | None]:
    """Open `path` with `flags`, and hold the `flock` lock of `operation`: by default exclusive and non-blocking.

    Yield the file descriptor, or None if the file system has no locks. Raise `BlockingIOError` if a non-blocking lock
    is already held.
    """
    with ExitStack() as stack:
        descriptor: int | None
        stack.callback(os.close, descriptor := os.open(path, flags, 0o666))
        try:
            fcntl.flock(descriptor, operation)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child may share the descriptor
        except BlockingIOError:
            raise
        except OSError:
            descriptor = None
        yield descriptor


@contextmanager
def claim_directory(directory: Path, mode: int = 0o777) -> Iterator[bool]:
    """Create `directory` with `mode` if it is absent, and lock it. On exit, remove it if it is empty.

    Yield whether the file system has locks. Raise `BlockingIOError` if another process or thread holds the lock. The
    lock is on a file in `directory`, because NFS does not share directory locks between machines.
    """
    path = directory / LOCK_FILE
    try:
        while True:  # repeats only if the previous holder removes `directory` or the lock file concurrently
            directory.mkdir(mode, parents=True, exist_ok=True)
            with ExitStack() as stack:
                try:
                    descriptor = stack.enter_context(lock_path(path, flags=os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW))
                    if descriptor is not None and not os.path.samestat(os.fstat(descriptor), path.stat()):
                        continue
                except FileNotFoundError:
                    continue
                stack.callback(path.unlink, missing_ok=True)
                yield descriptor is not None
                return
    finally:
        with suppress(OSError):
            directory.rmdir()


@contextmanager
def reject_concurrent_run(output_path: Path | None) -> Iterator[None]:
    """Re-raise a lock's `BlockingIOError` as a `ValueError` that names `output_path`."""
    try:
        yield
    except BlockingIOError:
        raise ValueError(f"another run is writing {output_path}; wait for it, or choose another output") from None
