"""The native AdaLN sublayers under autograd and torch.compile, and their argument validation."""

from dataclasses import replace

import pytest
import torch
from torch import Tensor

from t2sfast.ops import Packing
from tests.support.sublayers import SUBLAYER_KINDS, SublayerCase

pytestmark = pytest.mark.parametrize("kind", SUBLAYER_KINDS)


def enable_gradients(case: SublayerCase) -> SublayerCase:
    return case.replace_tensors(*(tensor.clone().requires_grad_() for tensor in case.tensors))


def build_op_arguments(case: SublayerCase) -> tuple[object, ...]:
    return *case.tensors, case.packing.offsets, case.heads, "fp32"


def test_gradcheck(kind: str) -> None:
    case = enable_gradients(SublayerCase.create_random(kind, [3, 1, 18], 4, 2, 5).to_float64())
    op = getattr(torch.ops.t2sfast, f"adaln_{kind}")
    assert torch.autograd.gradcheck(lambda *tensors: case.replace_tensors(*tensors).run(), case.tensors, fast_mode=True)
    assert torch.autograd.gradcheck(op, build_op_arguments(case), fast_mode=True)


@pytest.mark.parametrize("index", range(6))
def test_single_input_gradient_matches_reference(kind: str, index: int) -> None:
    case = SublayerCase.create_random(kind, [3, 20])
    tensor = case.tensors[index].requires_grad_()
    actual, baseline = (torch.autograd.grad(case.run(backend).sum(), tensor) for backend in ("native", "torch"))
    torch.testing.assert_close(actual, baseline)


def test_opcheck(kind: str) -> None:
    op = getattr(torch.ops.t2sfast, f"adaln_{kind}")
    torch.library.opcheck(op, build_op_arguments(enable_gradients(SublayerCase.create_random(kind, [3, 20]))))


def test_compiles_as_one_graph(kind: str) -> None:
    torch.compiler.reset()
    compiled = torch.compile(SublayerCase.run, fullgraph=True, backend="aot_eager")
    for lengths in ([3, 20], [20, 3], [4, 5, 6]):
        case = SublayerCase.create_random(kind, lengths)
        assert torch.equal(compiled(case), case.run())
    case = enable_gradients(case)
    actual, baseline = (
        torch.autograd.grad(run(case).square().sum(), case.tensors) for run in (compiled, SublayerCase.run)
    )
    torch.testing.assert_close(actual, baseline, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("index", range(6))
def test_rejects_invalid_shape(kind: str, index: int) -> None:
    case = SublayerCase.create_random(kind, [3, 20])
    tensor: Tensor = case.tensors[index]
    for invalid_tensor in (tensor[..., 1:], tensor[None]):
        with pytest.raises(ValueError, match=f"adaln_{kind}: expected x"):
            case.replace_tensors(*case.tensors[:index], invalid_tensor).run()


@pytest.mark.parametrize(
    ("lengths", "message"), [([3, 19], "sum to the 23"), ([24, -1], "negative"), ([3, 10, 10], r"\(3 or 1, 3")]
)
def test_rejects_inconsistent_packing(kind: str, lengths: list[int], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        replace(SublayerCase.create_random(kind, [3, 20]), packing=Packing(lengths)).run()


def test_rejects_invalid_device_dtype_and_head_count(kind: str) -> None:
    case = SublayerCase.create_random(kind, [3, 20])
    for index, tensor in enumerate(case.tensors):
        with pytest.raises(ValueError, match="CPU tensors"):
            case.replace_tensors(*case.tensors[:index], tensor.to("meta")).run()
    with pytest.raises(TypeError, match="float32"):
        case.replace_tensors(case.tensors[0].half()).run()
    for heads in (0, 5) if kind == "attention" else ():
        with pytest.raises(ValueError, match=f"into {heads} heads"):
            replace(case, heads=heads).run()
