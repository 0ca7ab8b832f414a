"""The transforms under autograd and torch.compile, on non-contiguous and empty tensors, and without their kernels."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from t2sfast.ops import native
from tests.support.transforms import SMALL_CASES, TransformCase, create_packed_case, needs_gpu

pytestmark = pytest.mark.usefixtures("threads")
parametrize_ops = pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case.op)


class OpRecorder(TorchDispatchMode):
    """Records the calls of ops in the t2sfast namespace."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[torch._ops.OpOverload, tuple[object, ...]]] = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):  # type: ignore[no-untyped-def]
        if op.namespace == "t2sfast":
            self.calls.append((op, args))
        return op(*args, **(kwargs or {}))


@parametrize_ops
def test_gradcheck(case: TransformCase, device: str) -> None:
    x = case.create_input(device, torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(case.build_function(device), x, fast_mode=True)
    assert torch.autograd.gradgradcheck(case.build_function(device), x, fast_mode=True)


@parametrize_ops
def test_opcheck(case: TransformCase, device: str) -> None:
    x = case.create_input(device).requires_grad_()
    with OpRecorder() as recorder:
        case.build_function(device)(x)
    ((op, args),) = recorder.calls
    torch.library.opcheck(op, (x, *args[1:]))


@parametrize_ops
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_as_one_graph(case: TransformCase, dynamic: bool, device: str) -> None:
    torch.compiler.reset()
    function, x = case.build_function(device), case.create_input(device).requires_grad_()
    compiled = torch.compile(function, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    actual, expected = compiled(x), function(x)
    assert torch.equal(actual, expected)
    assert torch.equal(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (actual, expected)))
    with torch.inference_mode():
        assert torch.equal(compiled(x), expected)


@parametrize_ops
def test_supports_func_grad_and_forward_ad(case: TransformCase, device: str) -> None:
    function, x = case.build_function(device), case.create_input(device).requires_grad_()
    y = function(x)
    torch.testing.assert_close(torch.func.grad(lambda x: function(x).sum())(x), torch.autograd.grad(y.sum(), x)[0])
    with torch.autograd.forward_ad.dual_level():
        dual = function(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()))
        torch.testing.assert_close(torch.autograd.forward_ad.unpack_dual(dual).tangent, y)


@parametrize_ops
def test_strided_inputs_equal_contiguous_inputs(case: TransformCase, device: str) -> None:
    function, x = case.build_function(device), case.create_input(device)
    for view in (torch.stack([x, -x], -1)[..., 0], x.mT.contiguous().mT, x[:1].expand_as(x), torch._neg_view(x)):
        assert torch.equal(function(view), function(view.clone(memory_format=torch.contiguous_format)))


@parametrize_ops
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_are_rounded_once(case: TransformCase, dtype: torch.dtype, device: str) -> None:
    function, x = case.build_function(device), case.create_input(device, dtype).requires_grad_()
    y = function(x)
    assert y.dtype == torch.autograd.grad(y.sum(), x)[0].dtype == dtype
    assert torch.equal(y, function(x.float()).to(dtype))


@parametrize_ops
@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_empty_batch_returns_empty_output(case: TransformCase, backend: str, device: str) -> None:
    empty_case = (
        create_packed_case([], [], 3) if case.op == "resample_packed" else replace(case, shape=(0, *case.shape[1:]))
    )
    x = empty_case.create_input(device).requires_grad_()
    y = empty_case.build_function(device, backend)(x)
    assert y.shape == (0, *case.build_function()(case.create_input()).shape[1:])
    assert torch.autograd.grad(y.sum(), x)[0].shape == x.shape


@parametrize_ops
def test_backward_runs_after_inference_mode_call(case: TransformCase, device: str) -> None:
    function, x = case.build_function(device), case.create_input(device).requires_grad_()
    with torch.inference_mode():
        expected = function(x)
    y = function(x)
    y.sum().backward()
    assert torch.equal(y, expected)


@pytest.mark.parametrize(
    "case",
    [
        TransformCase("stft", (2, 99), (24, 6)),
        TransformCase("stft", (2, 3000), (2048, 512)),
        TransformCase("istft", (2, 2, 13, 17), (99, 6)),
        TransformCase("decompose", (2, 30), ((3,) * 9,)),
        TransformCase("decompose", (2, 4000), ((4001,),)),
    ],
    ids=str,
)
def test_sizes_beyond_kernel_limits_match_reference(case: TransformCase, device: str) -> None:
    x = case.create_input(device, torch.float64)
    torch.testing.assert_close(case.build_function()(x).cpu(), case.build_function(backend="torch")(x.cpu()))


@parametrize_ops
@needs_gpu
def test_gpu_without_cuda_module_runs_reference(case: TransformCase, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(native, "cuda_problem", lambda _: "not built")
    with OpRecorder() as recorder:
        y = case.build_function("cuda")(case.create_input("cuda"))
    assert not recorder.calls
    torch.testing.assert_close(y.cpu(), case.build_function()(case.create_input()))


@parametrize_ops
def test_meta_device_runs_reference(case: TransformCase) -> None:
    if case.op == "istft":
        pytest.skip("torch.istft reads the window's values, which a meta tensor lacks")
    assert (
        case.build_function("meta")(case.create_input("meta")).shape == case.build_function()(case.create_input()).shape
    )
