"""Checks the behaviour of each private PyTorch name, so that a change in PyTorch fails here."""

import ctypes
from collections.abc import Callable
from pathlib import Path

import pytest
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.jit._trace import trace as jit_trace  # PyTorch 2.16 does not export torch.jit.trace
from torch.nn.utils import parametrizations, prune
from torch.utils.flop_counter import FlopCounterMode

from t2sfast.ops import torch_compat
from tests.support.transforms import needs_gpu


@pytest.mark.usefixtures("threads")
def test_extension_library_exports_thread_pool_functions() -> None:
    library = ctypes.CDLL(torch_compat.TORCH_EXTENSION_PATH)
    assert library.torch_parallel_for
    thread_count = ctypes.c_uint32()
    for expected in (1, 3):
        torch.set_num_threads(expected)
        assert library.torch_get_num_threads(ctypes.byref(thread_count)) == 0
        assert thread_count.value == expected


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize(
    ("predicate", "transform"),
    [
        (torch_compat.is_jit_tracing, lambda function, x: jit_trace(function, x, check_trace=False)),
        (torch_compat.is_functorch_active, lambda function, x: torch.func.grad(function)(x)),
        (torch_compat.is_functorch_active, lambda function, x: torch.vmap(function)(x)),
    ],
    ids=["jit.trace", "func.grad", "vmap"],
)
def test_predicate_is_true_only_inside_transform(predicate: Callable[[], bool], transform: Callable) -> None:
    results = []

    def record_predicate(x: Tensor) -> Tensor:
        results.append(predicate())
        return x.sum()

    record_predicate(torch.ones(2))
    transform(record_predicate, torch.ones(2))
    record_predicate(torch.ones(2))
    assert results == [False, True, False]


def test_dispatch_mode_count_follows_nested_modes() -> None:
    assert torch_compat.get_dispatch_mode_count() == 0
    with FlopCounterMode(display=False):
        assert torch_compat.get_dispatch_mode_count() == 1
        with FlopCounterMode(display=False):
            assert torch_compat.get_dispatch_mode_count() == 2
    assert torch_compat.get_dispatch_mode_count() == 0


def test_forward_ad_is_active_only_inside_dual_level() -> None:
    assert not torch_compat.is_forward_ad_active()
    with forward_ad.dual_level():
        assert torch_compat.is_forward_ad_active()
    assert not torch_compat.is_forward_ad_active()


def test_avx512_bf16_support_matches_cpu_flags() -> None:
    cpuinfo_path = Path("/proc/cpuinfo")
    if not cpuinfo_path.exists():
        pytest.skip("needs /proc/cpuinfo")
    assert torch_compat.has_avx512_bf16() is ("avx512_bf16" in cpuinfo_path.read_text().split())


def test_check_symbolic_raises_for_false_condition() -> None:
    torch_compat.check_symbolic(True)
    with pytest.raises(RuntimeError):
        torch_compat.check_symbolic(False)


def test_check_symbolic_resolves_data_dependent_branch_in_export() -> None:
    class CreateOnes(nn.Module):
        def forward(self, x: Tensor) -> Tensor:
            length = x.item()
            torch_compat.check_symbolic(length >= 2)
            return torch.ones(length if length >= 2 else 1)

    assert torch.export.export(CreateOnes(), (torch.tensor(3),)).module()(torch.tensor(5)).shape == (5,)


def test_foreach_functions_update_each_tensor_in_place() -> None:
    tensors = [torch.tensor([1.0, 2.0]), torch.tensor([3.0])]
    torch_compat.foreach_mul_(tensors, 2)
    torch_compat.foreach_add_(tensors, [torch.tensor([2.0, 4.0]), torch.tensor([8.0])], alpha=-0.25)
    assert [tensor.tolist() for tensor in tensors] == [[1.5, 3.0], [4.0]]


def test_raw_cuda_stream_getter_exists_in_cuda_builds() -> None:
    assert callable(torch_compat.get_raw_cuda_stream) == torch.backends.cuda.is_built()


@needs_gpu
def test_raw_cuda_stream_is_current_stream() -> None:
    stream = torch.cuda.Stream(0)
    with torch.cuda.stream(stream):
        assert torch_compat.get_raw_cuda_stream(0) == stream.cuda_stream
    assert torch_compat.get_raw_cuda_stream(0) == torch.cuda.current_stream(0).cuda_stream


def test_compile_constant_is_evaluated_once_at_trace_time(tmp_path: Path) -> None:
    factor_path = tmp_path / "factor.txt"

    @torch_compat.mark_compile_constant
    def read_factor() -> int:
        return int(factor_path.read_text())  # file access cannot be traced

    compiled = torch.compile(lambda x: x * read_factor(), fullgraph=True, backend="eager")
    for text in ("2", "5"):
        factor_path.write_text(text)
        assert compiled(torch.ones(())) == 2


@pytest.mark.parametrize(
    "create_layer",
    [
        lambda: nn.Linear(3, 2),
        lambda: nn.Linear(3, 2, bias=False),
        lambda: parametrizations.weight_norm(nn.Linear(3, 2)),
        lambda: prune.l1_unstructured(nn.Linear(3, 2), "bias", 1),
    ],
    ids=["default", "no bias", "parametrized weight", "pruned bias"],
)
def test_weight_and_bias_equal_layer_attributes(create_layer: Callable[[], nn.Linear]) -> None:
    layer = create_layer()
    weight, bias = torch_compat.get_weight_and_bias(layer)
    assert torch.equal(weight, layer.weight)
    assert bias is layer.bias


def test_weight_and_bias_are_read_without_getattr(monkeypatch: pytest.MonkeyPatch) -> None:
    layer = nn.Linear(3, 2)
    expected = layer.weight = nn.Parameter(torch.ones(2, 3))
    monkeypatch.delattr(nn.Module, "__getattr__")
    assert torch_compat.get_weight_and_bias(layer)[0] is expected


def test_submodules_follow_attribute_assignment() -> None:
    module = nn.Module()
    module.up, module.down = nn.Linear(1, 2), nn.Linear(2, 1)
    module.up = nn.Identity()
    assert torch_compat.get_submodules(module) == {"up": module.up, "down": module.down}


def test_parameter_lookups_compile_as_one_graph() -> None:
    module = nn.Sequential(nn.Linear(3, 2))

    def apply_layer(x: Tensor) -> Tensor:
        return nn.functional.linear(x, *torch_compat.get_weight_and_bias(torch_compat.get_submodules(module)["0"]))

    x = torch.ones(4, 3)
    assert torch.equal(torch.compile(apply_layer, fullgraph=True, backend="eager")(x), module(x))


def test_tensor_version_increments_only_on_in_place_update() -> None:
    tensor = torch.ones(3)
    initial_version = torch_compat.get_tensor_version(tensor)
    tensor.add(1)
    assert torch_compat.get_tensor_version(tensor) == initial_version
    tensor[1:].add_(1)
    assert torch_compat.get_tensor_version(tensor) > initial_version


@torch.inference_mode()
def test_tensor_version_is_zero_for_inference_tensor() -> None:
    assert torch_compat.get_tensor_version(torch.ones(3).add_(1)) == 0


def test_copy_on_write_flag_is_cleared_only_by_writable_access() -> None:
    weight = torch.ones(4, 4)
    address = weight.data_ptr()
    assert not torch_compat.is_copy_on_write(weight)
    assert torch_compat.mark_copy_on_write(weight)
    weight.sum()
    assert torch_compat.is_copy_on_write(weight)
    weight.data.add_(1)
    assert not torch_compat.is_copy_on_write(weight)
    assert weight.data_ptr() == address


def test_shared_memory_is_not_marked_copy_on_write() -> None:
    assert not torch_compat.mark_copy_on_write(torch.ones(4).share_memory_())


@pytest.mark.skipif(torch.__version__ < "2.16", reason="needs the read-only DLPack exchange API")
def test_dlpack_exchange_api_is_not_the_writable_one() -> None:
    assert torch_compat.DLPACK_EXCHANGE_API is not Tensor.__dlpack_c_exchange_api__
