from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import Tensor

from t2sfast import ops

pytest.importorskip("triton", reason="needs Triton")

from t2sfast.kernels import adaln_unfused
from t2sfast.kernels.adaln_attention import adaln_attention
from t2sfast.kernels.adaln_mlp import adaln_mlp

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")


@dataclass(frozen=True)
class KernelCase:
    width: int
    heads: int
    hidden: int
    lengths: tuple[int, ...]
    broadcast: bool = False

    def create_inputs(self, kind: str, device: torch.device) -> list[Tensor]:
        """x, a strided modulation, then both layers' weights and biases."""
        generator = torch.Generator().manual_seed(0)

        def sample_normal(*shape: int) -> Tensor:
            return torch.randn(*shape, generator=generator).to(device)

        width = self.width
        projection_size, hidden_size = (3 * width, width) if kind == "attention" else (self.hidden, self.hidden)
        modulation = (0.5 * sample_normal(1 if self.broadcast else len(self.lengths), 2, 3, width))[:, 1]
        layers = [
            sample_normal(projection_size, width) / width**0.5,
            0.3 * sample_normal(projection_size),
            sample_normal(width, hidden_size) / hidden_size**0.5,
            0.3 * sample_normal(width),
        ]
        return [sample_normal(sum(self.lengths), width) + 0.5, modulation, *layers]

    def build_function(
        self, kind: str, device: torch.device, precision: str, use_reference: bool
    ) -> Callable[..., Tensor]:
        packing = ops.Packing(self.lengths, device)
        _ = packing.sequence_ids  # torch.compile cannot trace the first access to a cached_property
        op, kernel = (ops.adaln_attention, adaln_attention) if kind == "attention" else (ops.adaln_mlp, adaln_mlp)
        function, runtime_argument = (op, ops.Runtime("torch", precision)) if use_reference else (kernel, precision)
        options = (self.heads, runtime_argument) if kind == "attention" else (runtime_argument,)
        return lambda x, modulation, *layers: function(x, modulation, packing, *layers, *options)


CASES = {
    "bundled": KernelCase(192, 6, 384, (5, 59, 1, 131, 17)),
    "tagger": KernelCase(96, 3, 192, (33, 7, 65, 12), broadcast=True),
    "paper": KernelCase(128, 4, 256, (480, 480) if HAS_GPU else (128, 64)),
    "unaligned": KernelCase(30, 3, 50, (3, 70, 1, 9)),
    "wide-heads": KernelCase(160, 2, 96, (19, 2)),
    "large-batch": KernelCase(
        192, 6, 384, (*np.random.default_rng(0).integers(5, 65, 600).tolist(), 800, 128, 129, 400, 9)
    ),
}
parametrize_kinds = pytest.mark.parametrize("kind", ["attention", "mlp"])
parametrize_variants = pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("bundled", "fp32"),
        ("bundled", "fp16"),
        ("tagger", "fp16"),
        ("paper", "fp16"),
        ("unaligned", "fp32"),
        ("unaligned", "fp16"),
        ("wide-heads", "fp16"),
        # The interpreter truncates to bf16 where hardware rounds.
        *(pytest.param(name, "bf16", marks=needs_gpu) for name in ("bundled", "tagger", "paper", "large-batch")),
    ],
)


def compute_output_and_gradients(function: Callable[..., Tensor], inputs: list[Tensor]) -> list[Tensor]:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    out = function(*leaves)
    d_out = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    return [out.detach(), *torch.autograd.grad(out, leaves, d_out)]


def assert_as_accurate(actual: Tensor, baseline: Tensor, exact: Tensor) -> None:
    """At most twice PyTorch's own error at the same precision, plus a few ulps of fp32."""
    assert (actual.shape, actual.dtype) == (exact.shape, torch.float32)
    assert (actual - exact).norm() <= 2 * (baseline - exact).norm() + 4e-7 * exact.norm()
    assert (actual - exact).abs().max() <= 4 * (baseline - exact).abs().max() + 1e-6 * exact.abs().max()


@parametrize_kinds
@parametrize_variants
def test_inference_matches_float64(device: torch.device, kind: str, name: str, precision: str) -> None:
    case = CASES[name]
    inputs, function = case.create_inputs(kind, device), case.build_function(kind, device, precision, False)
    exact = case.build_function(kind, device, "fp32", True)(*(tensor.double() for tensor in inputs))
    actual = function(*inputs)
    assert_as_accurate(actual, case.build_function(kind, device, precision, True)(*inputs), exact)
    if HAS_GPU:  # detects data races
        assert all(torch.equal(function(*inputs), actual) for _ in range(10))


@parametrize_kinds
@parametrize_variants
def test_training_matches_float64(device: torch.device, kind: str, name: str, precision: str) -> None:
    case = CASES[name]
    inputs, function = case.create_inputs(kind, device), case.build_function(kind, device, precision, False)
    exact = compute_output_and_gradients(
        case.build_function(kind, device, "fp32", True), [tensor.double() for tensor in inputs]
    )
    baseline = compute_output_and_gradients(case.build_function(kind, device, precision, True), inputs)
    actual = compute_output_and_gradients(function, inputs)
    for results in zip(actual, baseline, exact, strict=True):
        assert_as_accurate(*results)
    if HAS_GPU:
        assert all(map(torch.equal, compute_output_and_gradients(function, inputs), actual))


@parametrize_kinds
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_nan_does_not_propagate_across_sequences(device: torch.device, kind: str, precision: str) -> None:
    case = KernelCase(96, 3, 192, (4, 6, 5))
    inputs, function = case.create_inputs(kind, device), case.build_function(kind, device, precision, False)
    expected = function(*inputs)
    inputs[0][5, 0] = torch.nan
    with np.errstate(invalid="ignore"):
        out = function(*inputs)
    assert out[5].isnan().all()
    assert torch.equal(out[:4], expected[:4])
    assert torch.equal(out[10:], expected[10:])


@parametrize_kinds
def test_supports_strided_inputs_and_weight_updates(device: torch.device, kind: str) -> None:
    case = KernelCase(96, 3, 192, (4, 6))
    inputs, function = case.create_inputs(kind, device), case.build_function(kind, device, "fp16", False)
    original_output = function(*inputs)
    assert torch.equal(function(*(torch.stack([tensor, tensor], -1)[..., 0] for tensor in inputs)), original_output)
    inputs[4].data.neg_()  # an update through .data does not increment the version counter
    inputs[5].data.neg_()
    torch.testing.assert_close(function(*inputs) - inputs[0], inputs[0] - original_output)


@parametrize_kinds
@pytest.mark.parametrize("lengths", [(), (0, 3, 0)])
def test_supports_empty_batches_and_sequences(device: torch.device, kind: str, lengths: tuple[int, ...]) -> None:
    case = KernelCase(96, 3, 192, lengths)
    inputs, function = case.create_inputs(kind, device), case.build_function(kind, device, "fp16", False)
    out, _, d_modulation, *d_layers = compute_output_and_gradients(function, inputs)
    torch.testing.assert_close(function(*inputs), out, atol=5e-3, rtol=0)
    assert not d_modulation[::2].any()
    assert all(gradient.isfinite().all() for gradient in d_layers)


@parametrize_kinds
def test_autocast_does_not_change_the_precision(device: torch.device, kind: str) -> None:
    case = KernelCase(30, 3, 50, (3, 9))
    inputs, function = case.create_inputs(kind, device), case.build_function(kind, device, "fp32", False)
    with torch.autocast(device.type, torch.bfloat16):
        autocast_results = compute_output_and_gradients(function, inputs)
    assert all(map(torch.equal, autocast_results, compute_output_and_gradients(function, inputs)))


@parametrize_kinds
def test_rejects_invalid_shape_device_and_dtype(device: torch.device, kind: str) -> None:
    case = KernelCase(96, 3, 192, (3, 9, 4))
    inputs, function = case.create_inputs(kind, device), case.build_function(kind, device, "fp16", False)
    for i, tensor in enumerate(inputs):
        with pytest.raises(ValueError, match="must have shapes"):
            function(*inputs[:i], tensor[1:], *inputs[i + 1 :])
    with pytest.raises(ValueError, match="device"):
        function(*inputs[:-1], inputs[-1].to("meta"))
    with pytest.raises(TypeError, match="float32"):
        function(inputs[0].double(), *inputs[1:])


@parametrize_kinds
def test_opcheck(device: torch.device, kind: str) -> None:
    case = KernelCase(30, 3, 50, (3, 9))
    packing, heads = ops.Packing(case.lengths, device), case.heads if kind == "attention" else 0
    inputs = [tensor.detach().requires_grad_() for tensor in case.create_inputs(kind, device)]
    torch.library.opcheck(adaln_unfused.forward_op, (*inputs, packing.offsets, packing.sequence_ids, heads, "fp16"))


@parametrize_kinds
def test_compiles_as_one_graph(device: torch.device, kind: str) -> None:
    case = KernelCase(30, 3, 50, (3, 9), broadcast=True)
    inputs, function = case.create_inputs(kind, device), case.build_function(kind, device, "fp16", False)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert all(
        map(torch.equal, compute_output_and_gradients(compiled, inputs), compute_output_and_gradients(function, inputs))
    )
