"""Loads the compiled modules, including when a source checkout shadows the installed package."""

import hashlib
import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from threading import Lock
from types import ModuleType

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
_INSTALL_HINT = f"Run `pip install .` in {_PACKAGE_DIRECTORY.parent}."
_LOCK = Lock()
if hasattr(os, "register_at_fork"):  # a child that is forked while another thread holds the lock could never acquire it
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


def compute_source_digest(directory: Path) -> str:
    """The digest that CMakeLists.txt compiles into the CPU module."""
    files = (path for path in directory.rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".cuh"))
    digests = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in files)
    return hashlib.sha256(";".join(digests).encode()).hexdigest()


def _add_installed_modules() -> None:
    spec = PathFinder.find_spec("t2sfast._cpu", [str(Path(entry, "t2sfast")) for entry in sys.path])
    if spec is None or spec.loader is None or spec.origin is None:
        raise ImportError(f"t2sfast's native kernels are not built. {_INSTALL_HINT}")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    if module.source_digest != compute_source_digest(_PACKAGE_DIRECTORY.parent / "csrc"):
        raise ImportError(f"{spec.origin} was built from other sources than this checkout's. {_INSTALL_HINT}")
    sys.modules[spec.name] = module
    sys.modules["t2sfast"].__path__.append(str(Path(spec.origin).parent))


def load_extension(name: str) -> ModuleType:
    """Import `t2sfast.<name>`. Raises ImportError with build instructions if the module is missing or stale."""
    with _LOCK:
        if find_spec("t2sfast._cpu") is None:
            _add_installed_modules()
    if find_spec(f"t2sfast.{name}") is None:
        raise ImportError("t2sfast was built without its CUDA module. Put a working nvcc on PATH and install it again.")
    return import_module(f"t2sfast.{name}")
