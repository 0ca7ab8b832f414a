"""Test cases for the linear transforms, and their accuracy check."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from torch import Tensor

from t2sfast import ops

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@dataclass(frozen=True)
class TransformCase:
    """`ops.<op>(x, *args)` for an `x` of this shape. For resample_packed, `args` are the two lists of lengths."""

    op: str
    shape: tuple[int, ...]
    args: tuple[object, ...] = ()

    def __str__(self) -> str:
        return f"{self.op}-{self.shape}-{self.args}".replace(" ", "")[:60]

    def build_function(self, device: str = "cpu", backend: str = "auto") -> Callable[[Tensor], Tensor]:
        op, args = getattr(ops, self.op), self.args
        if self.op == "resample_packed":
            args = tuple(ops.Packing(lengths, device) for lengths in args)  # type: ignore[arg-type]
        return lambda x: op(x, *args, backend=backend)

    def create_input(self, device: str = "cpu", dtype: torch.dtype = torch.float32) -> Tensor:
        return create_noise(self.shape).to(device, dtype)


def create_noise(shape: tuple[int, ...]) -> Tensor:
    """Seeded float32 normals, so that every precision has the same input values."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def create_packed_case(source: list[int], target: list[int], channels: int) -> TransformCase:
    return TransformCase("resample_packed", (sum(source), channels), (source, target))


def _build_reference(case: TransformCase) -> Callable[[Tensor], Tensor]:
    if case.op != "resample":
        return case.build_function(backend="torch")
    # F.interpolate rounds positions to float32, even for float64, which would inflate the tolerance for long series.
    resample_columns = TransformCase("resample_packed", (), (case.shape[-1:], case.args)).build_function(
        backend="torch"
    )
    return lambda x: resample_columns(x.T).T


def _compute_value_and_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> list[Tensor]:
    y = function(x.requires_grad_())
    assert y.dtype == x.dtype and y.device == x.device
    return [tensor.detach().cpu().double() for tensor in (y, *torch.autograd.grad(y, x, create_noise(y.shape).to(y)))]


def assert_accurate(case: TransformCase, device: str) -> None:
    """The value and the gradient are within twice PyTorch's own error, plus a few ulps."""
    exact_results, baseline_results, float64_results, float32_results = (
        _compute_value_and_gradient(function, case.create_input(input_device, dtype))
        for function, input_device in ((_build_reference(case), "cpu"), (case.build_function(device), device))
        for dtype in (torch.float64, torch.float32)
    )
    for expected, baseline, actual64, actual32 in zip(
        exact_results, baseline_results, float64_results, float32_results, strict=True
    ):
        assert actual64.shape == actual32.shape == expected.shape
        tolerance = 2 * (baseline - expected).abs().max() + 4 * torch.finfo().eps * expected.abs().max().clamp(min=1)
        assert (actual32 - expected).abs().max() <= tolerance, case
        # float64 has 29 more significand bits. 3 of them allow for the rounding error of the reference.
        assert (actual64 - expected).abs().max() <= tolerance * 2**-26, case


SMALL_CASES = [
    TransformCase("delay_embed", (3, 14), (2, 5)),
    TransformCase("delay_unembed", (3, 5, 6), (14, 2)),
    TransformCase("stft", (3, 13), (8, 3)),
    TransformCase("istft", (3, 2, 5, 5), (13, 3)),
    TransformCase("resample", (3, 7), (12,)),
    create_packed_case([3, 1, 6, 4], [7, 3, 2, 4], 3),
    TransformCase("decompose", (3, 11), ((3, 13, 5),)),
]
