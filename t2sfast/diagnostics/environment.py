"""Report the package versions, the device, the backends and the instruction sets of this machine."""

import platform
from collections.abc import Callable
from functools import partial
from importlib.metadata import PackageNotFoundError, version

import torch

from t2sfast.ops import native
from t2sfast.ops.runtime import BACKENDS, Runtime
from t2sfast.utils.devices import resolve_device


def select_device(name: str | None) -> torch.device:
    device = resolve_device(name)
    Runtime.resolve(device, backend="torch")  # raises ValueError if the device is unavailable
    return device


def describe_environment(device: torch.device) -> dict[str, str]:
    def check_backend(backend: str) -> str:
        Runtime.resolve(device, backend=backend)
        return "yes"

    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    return {
        "versions": ", ".join(f"{name} {_get_version(name)}" for name in ("t2sfast", "torch", "numpy", "triton")),
        "system": f"Python {platform.python_version()}, {platform.system()} {platform.machine()}",
        "device": f"{device} ({hardware})",
        **{f"back end {backend}": _run_probe(partial(check_backend, backend)) for backend in BACKENDS},
        "back end auto": _run_probe(lambda: Runtime.resolve(device).backend),
        "instruction sets": _run_probe(lambda: f"{', '.join(native.supported_isas())} (using {native.get_isa()})"),
        "CUDA module": f"no: {error}" if (error := native.cuda_problem(device.index or 0)) else "yes",
    }


def _get_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _run_probe(probe: Callable[[], str]) -> str:
    try:
        return probe()
    except (ImportError, ValueError) as error:
        return f"no: {error}"
