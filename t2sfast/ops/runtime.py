"""Selection of the back end and the precision of the ops."""

from dataclasses import dataclass, field, replace

import torch

from t2sfast.ops import native
from t2sfast.ops.gpu_support import find_triton_problem, has_bf16_products
from t2sfast.ops.torch_compat import has_avx512_bf16

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
PRECISIONS = {"native": ("fp32", "bf16", "int16", "int8"), "triton": tuple(DTYPES), "torch": tuple(DTYPES)}
BACKENDS = tuple(PRECISIONS)


def _select_fastest_precision(device: torch.device, backend: str) -> str:
    """bf16 if the hardware has bf16 dot products. Other x86 processors use int16, which has a lower rounding error."""
    if device.type == "cuda":
        return "bf16" if has_bf16_products(device) else "fp16"
    if backend == "native":
        return {"avx512_bf16": "bf16", "portable": "fp32"}.get(native.get_isa(), "int16")
    return "bf16" if (device.type, backend) == ("cpu", "torch") and has_avx512_bf16() else "fp32"


@dataclass(frozen=True)
class Runtime:
    """`precision` applies to the operands of matrix products. Accumulators, norms and the residual stream use fp32."""

    backend: str = "torch"
    precision: str = "fp32"
    # From `create_weight_cache`. The caller must not modify the weights while the cache is in use.
    weight_cache: object = field(default=None, compare=False, repr=False)
    # For the transformers whose rounding error has a negligible effect on the generated series.
    low_precision_runtime: "Runtime | None" = None

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise ValueError(f"unknown backend {self.backend!r}: choose from {', '.join(BACKENDS)}")
        if self.precision not in PRECISIONS[self.backend]:
            choices = ", ".join(PRECISIONS[self.backend])
            raise ValueError(f"backend {self.backend!r} has no precision {self.precision!r}: choose from {choices}")

    @classmethod
    def resolve(cls, device: torch.device, precision: str = "auto", backend: str = "auto") -> "Runtime":
        """Replace "auto" with the fastest setting that runs on `device`. Raises ValueError if `backend` cannot."""
        if device.type == "cuda" and not torch.cuda.is_available():
            raise ValueError(f"device '{device}' was requested, but PyTorch finds no CUDA GPU")
        if device.type == "cuda" and device.index and device.index >= (gpu_count := torch.cuda.device_count()):
            raise ValueError(f"device '{device}' was requested, but the last GPU is 'cuda:{gpu_count - 1}'")
        if backend == "triton" and (problem := find_triton_problem(device)):
            raise ValueError(f"backend 'triton' cannot run on '{device}': {problem}; use backend 'auto' or 'torch'")
        if backend == "auto" and device.type == "cpu":
            backend = "native"
        elif backend == "auto":
            backend = "torch" if find_triton_problem(device) else "triton"
        if backend == "native":
            if device.type != "cpu":
                raise ValueError(f"backend 'native' runs on the CPU, not on '{device}'")
            native.load_cpu_module()
        return cls(backend, _select_fastest_precision(device, backend) if precision == "auto" else precision)

    def to_training_runtime(self) -> "Runtime":
        """Replace fp16 with fp32. Training has no loss scaling, so fp16 gradients would underflow."""
        return replace(self, precision="fp32") if self.precision == "fp16" else self
