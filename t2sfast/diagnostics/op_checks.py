"""Compare each op, and a model, with its fp32 PyTorch reference on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from t2sfast.generator import Generator
from t2sfast.ops import (
    Packing,
    Runtime,
    adaln_attention,
    adaln_mlp,
    adaln_stack,
    decompose,
    delay_embed,
    delay_unembed,
    guided_step,
    istft,
    native,
    resample,
    resample_packed,
    sample_normal,
    stft,
)
from t2sfast.ops.gpu_support import has_bf16_products
from t2sfast.ops.runtime import PRECISIONS

SEQUENCE_LENGTHS = (5, 48, 1, 97)  # multiples and non-multiples of the tile sizes, and one that spans two tiles
TOKEN_COUNT, BATCH_SIZE, WIDTH, HEADS = sum(SEQUENCE_LENGTHS), len(SEQUENCE_LENGTHS), 96, 3
OP_TOLERANCES = {"fp32": 1e-4, "fp16": 5e-3, "int16": 5e-3, "bf16": 2e-2, "int8": 5e-2}
MODEL_TOLERANCES = {"fp32": 1e-3, "fp16": 2e-2, "int16": 2e-2, "mixed": 2e-2, "bf16": 5e-2, "int8": 5e-2}
CAPTIONS = ("rises, then drops sharply", "a noisy cycle", "flat with one spike", "falls slowly", "from 20 to 80")
SERIES_LENGTHS = (96, 500, 24, 131, 48)

type OpCase = Callable[[torch.device, Runtime], Tensor]


class CheckResult(NamedTuple):
    subject: str  # the name of the op or the model
    runtime: str  # the backend and the precision
    passed: bool
    detail: str  # the relative error, or the message of an exception


def run_all_checks(
    device: torch.device, source: str | None, precision: str, backend: str, revision: str | None = None
) -> Iterator[CheckResult]:
    yield from check_ops(device, backend)
    yield check_model(source, device, precision, backend, revision)


def check_ops(device: torch.device, backend: str = "auto") -> Iterator[CheckResult]:
    """Check each op on the back end that `backend` selects, at every precision and instruction set of `device`."""
    backend, precisions = Runtime.resolve(device, backend=backend).backend, ["fp32"]
    if backend == "native":
        precisions = list(PRECISIONS[backend])
    elif device.type == "cuda":
        precisions = ["fp32", "fp16", *["bf16"] * has_bf16_products(device)]
    for name, case in (SUBLAYER_CASES | TRANSFORM_CASES | (GPU_ONLY_CASES if backend == "triton" else {})).items():
        for precision in precisions if name in SUBLAYER_CASES else ["fp32"]:
            yield _check_op(name, case, device, Runtime(backend, precision))


def check_model(
    source: str | None, device: torch.device, precision: str, backend: str, revision: str | None = None
) -> CheckResult:
    subject, runtime_name = "model" if source else "bundled model", ""
    try:
        generator = Generator.from_pretrained(source, device, precision, backend, revision=revision)
        runtime_name = f"{generator.backend} {generator.precision}"
        reference = Generator.from_pretrained(source, "cpu", "fp32", "torch", revision=revision)
        actual, expected = (map(torch.tensor, _generate_test_series(model)) for model in (generator, reference))
        # Use the median, because rounding can change a discrete sample in a row, such as the position of a spike.
        error = float(np.median(list(map(_compute_relative_error, actual, expected))))
    except Exception as exception:
        return CheckResult(subject, runtime_name, False, str(exception))
    return CheckResult(subject, runtime_name, error <= MODEL_TOLERANCES[generator.precision], f"{error:.0e}")


def _generate_test_series(generator: Generator) -> list[np.ndarray]:
    if generator.config.encoder:
        return generator.generate(CAPTIONS, SERIES_LENGTHS, seed=0)
    embeddings = np.random.default_rng(0).normal(0, 0.1, (len(SERIES_LENGTHS), generator.config.dit.condition_dim))
    return generator.generate_from_embeddings(embeddings, SERIES_LENGTHS, steps=2, seed=0)


def _check_op(name: str, run_case: OpCase, device: torch.device, runtime: Runtime) -> CheckResult:
    runtime_name, errors = f"{runtime.backend} {runtime.precision}", {}
    try:
        expected = run_case(torch.device("cpu"), Runtime())
        for target in native.supported_isas() if runtime.backend == "native" else [str(device)]:
            with native.forced_isa(target) if runtime.backend == "native" else nullcontext():
                errors[target] = _compute_relative_error(run_case(device, runtime), expected)
    except Exception as exception:  # report any exception as a failure, so that the remaining checks run
        return CheckResult(name, runtime_name, False, str(exception))
    failures = [
        f"{error:.0e} on {target}" for target, error in errors.items() if not error <= OP_TOLERANCES[runtime.precision]
    ]
    return CheckResult(name, runtime_name, not failures, ", ".join(failures) or f"{max(errors.values()):.0e}")


def _compute_relative_error(actual: Tensor, expected: Tensor) -> float:
    return float((actual.cpu() - expected).norm() / expected.norm())


def _create_random_tensors(device: torch.device, *shapes: tuple[int, ...]) -> list[Tensor]:
    """The values are identical on every device. Matrices are scaled so that their products have a magnitude near 1."""
    generator = torch.Generator().manual_seed(0)
    tensors = (torch.randn(shape, generator=generator) for shape in shapes)
    return [(x / x.shape[1] ** 0.5 if x.dim() == 2 else x).to(device) for x in tensors]


def _run_sublayer(
    op: Callable[..., Tensor], projection_count: int, arguments: list[int], device: torch.device, runtime: Runtime
) -> Tensor:
    shapes = (projection_count * WIDTH, WIDTH), (projection_count * WIDTH,), (WIDTH, WIDTH), (WIDTH,)
    x, modulation, *weights = _create_random_tensors(device, (TOKEN_COUNT, WIDTH), (BATCH_SIZE, 3, WIDTH), *shapes)
    return op(x, modulation / 2, Packing(SEQUENCE_LENGTHS, device), *weights, *arguments, runtime)


@torch.no_grad()
def _run_stack(device: torch.device, runtime: Runtime) -> Tensor:
    shapes = (TOKEN_COUNT, WIDTH), (BATCH_SIZE, 2, 3, WIDTH), (3 * WIDTH, WIDTH), (3 * WIDTH,), (WIDTH, WIDTH), (WIDTH,)
    x, modulation, qkv_weight, qkv_bias, weight, bias = _create_random_tensors(device, *shapes)
    sublayers = [(qkv_weight, qkv_bias, weight, bias, HEADS), (weight, bias, weight, bias, 0)]
    return adaln_stack(x, modulation / 2, Packing(SEQUENCE_LENGTHS, device), sublayers, runtime)


def _build_transform_case(op: Callable[..., Tensor], shape: tuple[int, ...], *arguments: int) -> OpCase:
    """On a GPU, the forecaster's transforms use the CUDA module if it can run, even if Triton cannot."""
    return lambda device, runtime: op(
        *_create_random_tensors(device, shape), *arguments, backend="auto" if device.type == "cuda" else runtime.backend
    )


def _run_resample_packed(device: torch.device, runtime: Runtime) -> Tensor:
    source, target = Packing(SEQUENCE_LENGTHS, device), Packing(SEQUENCE_LENGTHS[::-1], device)
    return resample_packed(_create_random_tensors(device, (TOKEN_COUNT, 4))[0], source, target, runtime.backend)


def _run_sample_normal(device: torch.device, runtime: Runtime) -> Tensor:
    indices = np.arange(BATCH_SIZE)
    return sample_normal(7, indices, indices, Packing(SEQUENCE_LENGTHS, device), runtime.backend)


def _run_guided_step(device: torch.device, runtime: Runtime) -> Tensor:
    z, conditional, unconditional, dt = _create_random_tensors(device, *[(TOKEN_COUNT, 4)] * 4)
    return guided_step(z, conditional, unconditional, 1.5, dt, runtime.backend)


SUBLAYER_CASES: dict[str, OpCase] = {
    "adaln_attention": partial(_run_sublayer, adaln_attention, 3, [HEADS]),
    "adaln_mlp": partial(_run_sublayer, adaln_mlp, 1, []),
    "adaln_stack": _run_stack,
}
TRANSFORM_CASES: dict[str, OpCase] = {
    "resample": _build_transform_case(resample, (3, 125), 77),
    "resample_packed": _run_resample_packed,
    "delay_embed": _build_transform_case(delay_embed, (3, 131)),
    "delay_unembed": _build_transform_case(delay_unembed, (3, 32, 32), 125),
    "stft": _build_transform_case(stft, (3, 131)),
    "istft": _build_transform_case(istft, (3, 2, 33, 7), 96),
    "decompose": _build_transform_case(decompose, (3, 131)),
    "sample_normal": _run_sample_normal,
}
GPU_ONLY_CASES: dict[str, OpCase] = {"guided_step": _run_guided_step}  # on a CPU, the op is the reference itself
