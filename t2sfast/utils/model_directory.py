"""The `config.json` header, checksums, atomic writing and load errors that every kind of model directory shares."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2sfast.utils.filesystem import (
    STAGING_PATTERN,
    atomic_write,
    check_writable,
    lock_directory_contents,
    recover_directory,
)

CONFIG_FILE = "config.json"
CHECKSUMS_KEY = "sha256"  # in config.json: maps each other file's name to its digest
CHECKPOINT_SUFFIX = ".checkpoints"
# Subdirectories that a destination may contain, and that saving keeps. The root of an ext4 volume has lost+found.
PRESERVED_DIRECTORIES = (CHECKPOINT_SUFFIX, "lost+found")

type PathLike = str | os.PathLike[str]


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Re-raise any exception in the block as a one-line `ValueError` that starts with `prefix`.

    The parsers of JSON, safetensors, NumPy, ONNX and PyTorch files share no narrower base class than `Exception`.
    """
    try:
        yield
    except Exception as error:
        message = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:400]
        raise ValueError(f"{prefix}: {message}") from error


def read_kind(directory: PathLike) -> str | None:
    """Return the `kind` in the header of `directory`, or None if it has no readable header."""
    try:
        return str(json.loads((Path(directory).expanduser() / CONFIG_FILE).read_bytes())["kind"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class DirectoryFormat:
    """A family of directories that have one file layout and may overwrite one another."""

    name: str  # in error messages: "model", "forecaster" or "ONNX export"
    kinds: tuple[str, ...]  # the allowed values of the header's `kind`
    version: int  # the `format_version` that is written; every version from 1 up to it is read
    files: Set[str]  # every file name that the directory may contain, besides `config.json`

    def check_destination(self, directory: PathLike) -> Path:
        """Return `directory` as a path. It must be writable, and absent, empty or already of this format."""
        path, names = Path(directory).expanduser(), set()
        if path.is_dir():
            recover_directory(path)
            with lock_directory_contents(path):
                names = {entry.name for entry in path.iterdir() if not _is_preserved_directory(entry)}
        if (path.exists() and not path.is_dir()) or (
            names and (names - {CONFIG_FILE, *self.files} or read_kind(path) not in self.kinds)
        ):
            raise ValueError(
                f"{path} holds files that are not part of a t2sfast {self.name}; choose a new or empty directory"
            )
        try:
            check_writable(path)
        except OSError as error:
            raise ValueError(f"{path}: cannot write there: {error.strerror}") from error
        return path

    @contextmanager
    def write(self, directory: PathLike, kind: str, config: Mapping[str, Any]) -> Iterator[Path]:
        """Yield a temporary directory that contains the header and `config`. On success it replaces `directory`."""
        with atomic_write(self.check_destination(directory)) as temporary_path:
            temporary_path.mkdir()
            config = {"format_version": self.version, "kind": kind, **config}
            (temporary_path / CONFIG_FILE).write_text(json.dumps(config))  # the block may load the directory
            yield temporary_path
            paths = (path for path in sorted(temporary_path.iterdir()) if path.name != CONFIG_FILE)
            config = {**config, CHECKSUMS_KEY: {path.name: compute_file_digest(path) for path in paths}}
            (temporary_path / CONFIG_FILE).write_text(json.dumps(config, indent=2) + "\n")
            self.check_destination(directory)  # another process may have added files while the block ran

    @contextmanager
    def read(self, directory: Path, kind: str) -> Iterator[dict[str, Any]]:
        """Verify the checksums, and yield the configuration without them or its header.

        An error here or in the block names `directory`. A missing file is an error only if the block opens it.
        """
        if not directory.is_dir():
            raise ValueError(f"there is no {self.name} directory at {directory}")
        recover_directory(directory)
        with prefix_errors(f"cannot load the {self.name} in {directory}"), lock_directory_contents(directory):
            with prefix_errors(CONFIG_FILE):
                config = json.loads((directory / CONFIG_FILE).read_bytes())
                actual_kind, version = config.pop("kind"), config.pop("format_version")
                checksums = dict(config.pop(CHECKSUMS_KEY, {}))
            if actual_kind != kind or version not in range(1, self.version + 1):
                raise ValueError(
                    f"it is a {actual_kind!r} model of format {version}; expected {kind!r} up to format {self.version}"
                )
            for name in sorted(self.files & checksums.keys()):
                if (directory / name).is_file() and compute_file_digest(directory / name) != checksums[name]:
                    raise ValueError(
                        f"{name} is damaged: it does not match its checksum in {CONFIG_FILE}; restore the file, or "
                        f'if you changed it deliberately, remove it from "{CHECKSUMS_KEY}"'
                    )
            yield config


def _is_preserved_directory(path: Path) -> bool:
    return bool(STAGING_PATTERN.fullmatch(path.name)) or (path.name in PRESERVED_DIRECTORIES and path.is_dir())
