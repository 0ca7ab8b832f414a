"""An ONNX Runtime inference session that raises an error instead of falling back to another execution provider."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from t2sfast.utils.validation import validate_integer

CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
CPU_HINT = f"check its libraries, driver and device, or use {CPU_PROVIDER} (`--device cpu` on the command line)"

type Providers = str | Sequence[str | tuple[str, dict[str, Any]]] | None


def select_providers(device: str | None) -> Providers:
    """Return the execution provider for `device`: "cpu", "cuda", "cuda:N", or None for the default."""
    if device is None:
        return None
    if device == "cpu":
        return CPU_PROVIDER
    if not (match := re.fullmatch(r"cuda(?::([0-9]+))?", device)):
        raise ValueError(f"unknown device {device!r}: choose cpu, cuda or cuda:N")
    return [(CUDA_PROVIDER, {"device_id": int(match[1])} if match[1] else {})]


@cache
def _preload_cuda_libraries() -> None:
    """Load CUDA and cuDNN from their pip packages, which are not on the library path. A CPU build loads nothing."""
    with redirect_stdout(sys.stderr):  # ONNX Runtime prints its failures, and stdout may carry the series
        onnxruntime.preload_dlls()


class ProviderConfig:
    def __init__(self, providers: Providers, threads: int | None) -> None:
        requested = [providers] if isinstance(providers, str) else providers or []
        self.providers = dict((item, {}) if isinstance(item, str) else item for item in requested)
        if not self.providers or CUDA_PROVIDER in self.providers:
            _preload_cuda_libraries()
        available = onnxruntime.get_available_providers()
        self.providers = self.providers or {CUDA_PROVIDER if CUDA_PROVIDER in available else CPU_PROVIDER: {}}
        if missing := [name for name in self.providers if name not in available]:
            hint = (
                "; for CUDA, replace onnxruntime with onnxruntime-gpu[cuda,cudnn]" if CUDA_PROVIDER in missing else ""
            )
            raise ValueError(f"this ONNX Runtime has no {missing[0]}, only {', '.join(available)}{hint}")
        self.uses_cuda = CUDA_PROVIDER in self.providers
        if self.uses_cuda:  # TF32 rounding could change the outcome of a discrete sampling step
            defaults = {"use_tf32": 0, "device_id": int(os.environ.get("LOCAL_RANK", 0))}
            self.providers[CUDA_PROVIDER] = defaults | self.providers[CUDA_PROVIDER]
        self.thread_count = 0 if threads is None else validate_integer(threads, "threads", 1, 4096)


class OnnxSession:
    """A thread-safe session for the graph at `path`, whose description must equal `export_hash`.

    The graph was optimized at export. On a CPU, more optimization only slows loading, unless it `has_convolutions`.
    """

    def __init__(self, path: Path, export_hash: str, config: ProviderConfig, has_convolutions: bool = False) -> None:
        options, providers = onnxruntime.SessionOptions(), config.providers
        options.intra_op_num_threads, options.log_severity_level = config.thread_count, 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # no busy-waiting between calls
        if list(providers) == [CPU_PROVIDER] and not has_convolutions:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            self._session = onnxruntime.InferenceSession(path, options, list(providers.items()), enable_fallback=False)
        except Exception as error:  # ONNX Runtime's exceptions have no narrower base class
            hint = f" on {CUDA_PROVIDER}; {CPU_HINT}" if config.uses_cuda else ""
            raise ValueError(f"ONNX Runtime cannot load {path.name}{hint}: {error}") from error
        if failed := [name for name in providers if name not in self._session.get_providers()]:
            raise ValueError(f"{failed[0]} failed to initialize: {CPU_HINT}")
        if self._session.get_modelmeta().description != export_hash:
            raise ValueError(f"{path.name} belongs to another export; reload the directory")
        self._device = ("cuda", int(providers[CUDA_PROVIDER]["device_id"])) if config.uses_cuda else ("cpu", 0)
        self._output_names = [value.name for value in self._session.get_outputs()]

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        binding, arrays = self._session.io_binding(), [np.ascontiguousarray(x) for x in inputs.values()]
        for name, array in zip(inputs, arrays, strict=True):
            binding.bind_cpu_input(name, array)
        for name in self._output_names:
            binding.bind_output(name, *self._device)
        self._session.run_with_iobinding(binding)
        return dict(zip(self._output_names, binding.copy_outputs_to_cpu(), strict=True))
